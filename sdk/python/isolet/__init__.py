"""Run untrusted Python in a fresh WebAssembly isolate, where it can call only the tools that you give it.

>>> isolet.run("double(n) + 1", inputs={"n": 20}, tools={"double": lambda x: 2 * x}).value
41
"""

from __future__ import annotations

import sys

from . import _engine, _native
from ._engine import (
    Engine,
    Session,
    aresume,
    arun,
    arun_isolated,
    arun_wasm,
    default_engine,
    imap,
    map,
    resume,
    run,
    run_isolated,
    run_wasm,
)
from ._errors import (
    ArgumentError,
    ConflictError,
    DivergenceError,
    DivergenceWarning,
    ImageError,
    IsolatedRunError,
    IsoletError,
    ModuleError,
    SavedStateError,
    StateError,
    VerifyError,
)
from ._options import Cancel
from ._result import Result

# Importing `typing`, `dataclasses` or `inspect` takes longer than a first run, so what needs them is
# imported on first use, here and in the modules above.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._grants import Mount, Network
    from ._prompt import prompt, report
    from ._records import CacheStats, Call, CallRecord, EngineInfo, Failure, Limits, Stats
    from ._stubs import stubs
    from ._tools import Tool
    from ._types import IsolatedOptions, ResumeOptions, RunOptions, WasmOptions

__version__ = _native.VERSION

# Pickles of earlier releases look for Session there.
sys.modules["isolet._session"] = _engine

__all__ = [
    "ArgumentError",
    "CacheStats",
    "Call",
    "CallRecord",
    "Cancel",
    "ConflictError",
    "DivergenceError",
    "DivergenceWarning",
    "Engine",
    "EngineInfo",
    "Failure",
    "ImageError",
    "IsolatedOptions",
    "IsolatedRunError",
    "IsoletError",
    "Limits",
    "ModuleError",
    "Mount",
    "Network",
    "Result",
    "ResumeOptions",
    "RunOptions",
    "SavedStateError",
    "Session",
    "StateError",
    "Stats",
    "Tool",
    "VerifyError",
    "WasmOptions",
    "aresume",
    "arun",
    "arun_isolated",
    "arun_wasm",
    "default_engine",
    "imap",
    "map",
    "prompt",
    "report",
    "resume",
    "run",
    "run_isolated",
    "run_wasm",
    "stubs",
]

_LAZY_MODULES = ("_records", "_grants", "_tools", "_types", "_stubs", "_prompt")
_ADAPTERS = ("dspy", "fastmcp", "langchain", "mcp", "openai_agents", "pydantic_ai", "ray", "smolagents")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _ADAPTERS:
            return __import__(name, globals(), level=1)
        for module in _LAZY_MODULES if name in __all__ else ():
            members = vars(__import__(module, globals(), level=1))
            if name in members:
                return globals().setdefault(name, members[name])
        raise AttributeError(f"module 'isolet' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
