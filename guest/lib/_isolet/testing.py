"""Testing a project: pytest, and a session that sees the edits to its modules as a new process would."""

import functools
import importlib
import linecache
import pkgutil
import sys
from typing import Any

from . import FOLDER, bundled


def _is_of_project(module: object) -> bool:
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if spec is None:
        return False
    places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or ())
    return any(not _is_library(place) for place in places)


def _is_library(path: str) -> bool:
    return path.startswith(f"{sys.prefix}/lib/")


def _hidden_by_project() -> set[str]:
    """The image has imported these, and a new process would find the project's modules in their place."""
    folders = [each for each in sys.path if isinstance(each, str) and not _is_library(each)]
    specs = {
        each.name: getattr(sys.modules.get(each.name), "__spec__", None)
        for each in pkgutil.iter_modules(folders)
    }
    return {
        name for name, spec in specs.items() if name in sys.stdlib_module_names and spec and spec.has_location
    }


def forget_modules() -> list[str]:
    """Forget every module that came from the program's files, and return their names.

    The next `import` of one reads its file again. A name that an earlier import has bound keeps the old object.
    """
    hidden = _hidden_by_project()
    names = [
        name
        for name, module in list(sys.modules.items())
        if name != "__main__" and (_is_of_project(module) or name.partition(".")[0] in hidden)
    ]
    for name in names:
        del sys.modules[name]
    importlib.invalidate_caches()
    linecache.clearcache()
    return sorted(names)


def _adapt_pytest(pytest: Any) -> None:
    original, depth = pytest.main, 0

    @functools.wraps(original)
    def main(*args: Any, **kwargs: Any) -> Any:
        nonlocal depth
        if not depth:  # a test may itself run pytest
            forget_modules()
        depth += 1
        try:
            return original(*args, **kwargs)
        finally:
            depth -= 1

    pytest.main = main


def _adapt_rewriting(module: Any) -> None:
    """A mount may hold what the host's pytest compiled, with the host's paths in it."""
    module._read_pyc = lambda *_args: None


def _adapt_cache(module: Any) -> None:
    """In the project, the cache would be applied to the host with the edits, and conflict with the host's own."""
    original = module.Cache.cache_dir_from_config

    def folder(config: Any, **options: Any) -> Any:
        is_usual = config.getini("cache_dir") == ".pytest_cache"
        return module.Path("/tmp/.pytest_cache") if is_usual else original(config, **options)

    module.Cache.cache_dir_from_config = staticmethod(folder)


def _adapt_tracebacks(module: Any) -> None:
    """`traceback` hides our frames, and pytest would fail on one that it cannot describe."""
    original = module.Traceback.__init__

    def start(self: Any, entries: Any) -> None:
        original(self, entries)
        self[:] = [each for each in self if not each.frame.code.raw.co_filename.startswith(FOLDER)] or self

    module.Traceback.__init__ = start


def install() -> None:
    bundled.adapters.update(
        {
            "pytest": _adapt_pytest,
            "_pytest.assertion.rewrite": _adapt_rewriting,
            "_pytest.cacheprovider": _adapt_cache,
            "_pytest._code.code": _adapt_tracebacks,
        }
    )
