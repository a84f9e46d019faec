"""Starting compiled programs: WASI commands, and calls of the isolated-run interface."""

from __future__ import annotations

import isolet

from . import _native
from ._job import Job, checked, packed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from ._job import Cancel
    from ._records import Limits
    from ._types import Files, OnOutput, Text


def _entry(name: str, value: str) -> str:
    if not isinstance(name, str) or not isinstance(value, str):
        raise TypeError(f"env must map str to str, not {name!r} to {value!r}")
    if "=" in name:
        raise isolet.ArgumentError(f"the name of an environment variable cannot hold '=': {name!r}")
    return f"{name}={value}"


def start_wasm(
    engine: _native.Engine,
    module: bytes,
    /,
    *,
    args: Sequence[str] | None = None,
    stdin: Text = b"",
    env: Mapping[str, str] | None = None,
    files: Files | None = None,
    limits: Limits | None = None,
    on_output: OnOutput | None = None,
    cancel: Cancel | None = None,
    name: str = "program.wasm",
) -> Job:
    if not isinstance(module, (bytes, bytearray, memoryview)):
        raise TypeError(f"the module must be the bytes of a .wasm file, not {type(module)}")
    entries = None if env is None else [_entry(*item) for item in dict(env).items()]
    flags = 0 if on_output is None else _native.RUN_OUTPUT_EVENTS
    run = _native.start_wasm(engine, module, name, args, entries, stdin, files, packed(limits), flags)
    return Job(run, on_output, checked(cancel))


def start_isolated(
    engine: _native.Engine,
    runner: Text,
    scope: Text,
    digest: Text,
    program: Text,
    input: Text,
    /,
    *,
    runners: Sequence[str] = ("LOADER",),
    bound: Sequence[str] | None = None,
    cpu: float = 1,
    memory: int = 512 << 20,
    cancel: Cancel | None = None,
) -> Job:
    run = _native.start_isolated(engine, runner, scope, digest, program, input, runners, bound, cpu, memory)
    return Job(run, None, checked(cancel))


def reply_text(reply: tuple[str, str]) -> str:
    code, text = reply
    if code != "ok":
        raise isolet.IsolatedRunError(text, code)
    return text
