"""Imports the packages that every image has, and adapts libraries to the sandbox as they are imported.

The packages come last on `sys.path`, so a project's or an image's own copy wins. The clients of HTTP are slow
to import, so the image holds them ready, outside `sys.modules`, until a program asks for one.
"""

import contextlib
import importlib
import sys
import types
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

FOLDER = "/usr/local/lib/python3.13/bundled"
_CLIENTS = ("certifi", "charset_normalizer", "httpx", "idna", "requests", "urllib3")

# What to do to a module of each name, once it has run.
adapters: dict[str, Callable[[Any], None]] = {}
_ready: dict[str, types.ModuleType] = {}


def _are_clients_ours() -> bool:
    specs = (PathFinder.find_spec(name) for name in _CLIENTS if name not in sys.modules)
    return sum(bool(spec and str(spec.origin).startswith(FOLDER)) for spec in specs) == len(_CLIENTS)


class _Loader:
    """Takes the place of a module's own loader, until that has run."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._own: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: types.ModuleType) -> None:
        name = self._spec.name
        module.__loader__ = self._spec.loader = self._own
        if name in _ready:
            sys.modules.update(_ready)
            _ready.clear()
            return
        self._own.exec_module(module)
        if name in adapters:
            # A project's module may only share the name.
            with contextlib.suppress(*[AttributeError] * (not str(self._spec.origin).startswith(sys.prefix))):
                adapters[name](module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if name in _ready and not _are_clients_ours():
            _ready.clear()
        spec = PathFinder.find_spec(name, path) if name in _ready or name in adapters else None
        if spec and spec.loader:
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


def install() -> None:
    sys.path.append(FOLDER)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    if _are_clients_ours():
        for name in _CLIENTS:
            importlib.import_module(name)
        names = [name for name in sys.modules if name.partition(".")[0] in _CLIENTS]
        _ready.update({name: sys.modules.pop(name) for name in names})
