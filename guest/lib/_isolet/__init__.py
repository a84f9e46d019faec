"""The guest's own Python: what a run needs only off its hot path. The rest is in C, as `_isolet_core`."""

from typing import Any

FOLDER = __file__.removesuffix("__init__.py")


def replace(owner: Any, name: str, function: Any) -> None:
    """Puts `function` in the place of one of the library's, under that one's name and description."""
    original = getattr(owner, name)
    for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(function, attribute, getattr(original, attribute, None))
    setattr(owner, name, function)
