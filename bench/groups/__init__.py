"""The rows of the benchmark. Each module here is a group: its docstring is its title, and it has `ROWS`."""

import importlib
import pkgutil

from ..rows import Row

# Groups that are not named here follow, in the order of their names.
_FIRST = ("unseen", "fresh", "isolation", "restore", "start", "memory", "sessions", "early", "load", "python")


def names() -> list[str]:
    return list(dict.fromkeys([*_FIRST, *sorted(module.name for module in pkgutil.iter_modules(__path__))]))


def title(name: str) -> str:
    return str(importlib.import_module(f".{name}", __name__).__doc__).split("\n")[0].rstrip(".")


def rows(name: str) -> list[Row]:
    return list(importlib.import_module(f".{name}", __name__).ROWS)
