"""Starting a run of any kind. The Job that comes of it is what a driver takes to its end."""

from __future__ import annotations

from . import _native, _stragglers
from ._errors import ArgumentError, IsolatedRunError
from ._options import Cancel  # pickles of earlier releases look for it here

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from ._stragglers import Straggler
    from ._tools import Tools, ToolSet
    from ._types import Answers, AsyncSource, Text

# Seconds for which the guest may compute before Python gets to handle signals.
PATIENCE = 0.02


class Job:
    """A run that has been started, and all that driving it needs. An `__init__` would cost a run 1%."""

    __slots__ = ("cancel", "chunks", "options", "run", "stragglers", "tools")

    run: _native.Run
    options: Mapping[str, Any]
    cancel: Cancel | None
    tools: ToolSet | None
    chunks: Any  # the source, if it is still being written
    stragglers: set[Straggler] | None  # of the program's earlier parts, if it has any


# ---- Python ----


# _tools.py is slow to import, and even a repeated `import` would slow every run. So the module is kept here.
_tools: Any = None


def _import_tools() -> Any:
    global _tools
    from . import _tools

    return _tools


def tool_set(tools: Tools) -> ToolSet:
    return (_tools or _import_tools()).tool_set(tools)  # type: ignore[no-any-return]


def start(
    owner: _native.Engine | _native.Session,
    source: AsyncSource,
    options: Mapping[str, Any],
    resuming: bool = False,
    saved_flags: int = 0,
) -> Job:
    """Every run and turn of Python starts here. The native module reads the options that the library needs."""
    if isinstance(source, str):
        flags, chunks = saved_flags, None
    elif isinstance(source, (bytes, bytearray, memoryview)):
        flags, chunks = _native.RUN_SOURCE_IS_FILE | saved_flags, None
    elif hasattr(source, "__iter__") or hasattr(source, "__aiter__"):
        flags, chunks, source = _native.RUN_STREAMED_SOURCE, source, ""
    else:
        raise TypeError(f"the source must be str, bytes or an iterator of chunks, not {type(source)}")
    job = Job()
    tools = declared = job.cancel = job.stragglers = None
    if options:
        job.cancel = options.get("cancel")
        if (given := options.get("tools")) is not None:
            tools = (_tools or _import_tools()).tool_set(given)
            declared = tools.layout.declared
    job.options, job.tools, job.chunks = options, tools, chunks
    job.run = _native.start_run(owner, resuming, source, flags, declared, options)
    return job


def restart(
    owner: _native.Engine | _native.Session,
    saved: bytes,
    answers: Answers,
    options: Mapping[str, Any],
    allow_divergence: bool = False,
) -> Job:
    """Resumes a paused run. If an answer is wrong, it stays paused."""
    saved = saved_bytes(saved)
    job = start(owner, saved, options, True, _native.RUN_ALLOW_DIVERGENCE if allow_divergence else 0)
    job.stragglers = _stragglers.recall(saved)
    try:
        for number, answer in answers.items():
            job.run.answer(number, answer, True)
    except BaseException:
        job.run.close()
        raise
    return job


def _entry(name: str, value: str) -> str:
    if not isinstance(name, str) or not isinstance(value, str):
        raise TypeError(f"env must map str to str, not {name!r} to {value!r}")
    if "=" in name:
        raise ArgumentError(f"the name of an environment variable cannot hold '=': {name!r}")
    return f"{name}={value}"


def env_entries(env: Mapping[str, str]) -> list[str]:
    """The native module calls this for the option `env`."""
    return [_entry(*item) for item in dict(env).items()]


def saved_bytes(data: bytes) -> bytes:
    return data if isinstance(data, bytes) else bytes(memoryview(data))


# ---- Compiled programs ----


def _program_job(run: _native.Run, options: Mapping[str, Any]) -> Job:
    job = Job()
    job.run, job.options, job.cancel = run, options, options.get("cancel")
    job.tools = job.chunks = job.stragglers = None
    return job


def start_wasm(engine: _native.Engine, module: bytes, options: Mapping[str, Any]) -> Job:
    if not isinstance(module, (bytes, bytearray, memoryview)):
        raise TypeError(f"the module must be the bytes of a .wasm file, not {type(module)}")
    get = options.get
    flags = 0 if get("on_output") is None else _native.RUN_OUTPUT_EVENTS
    name, stdin = get("name", "program.wasm"), get("stdin", b"")
    run = _native.start_wasm(
        engine, module, name, get("args"), get("env"), stdin, get("files"), get("limits"), flags
    )
    return _program_job(run, options)


def start_isolated(
    engine: _native.Engine, call: tuple[Text, Text, Text, Text, Text], options: Mapping[str, Any]
) -> Job:
    """`call` is the runner, scope, digest, program and input."""
    get = options.get
    runners, cpu, memory = get("runners", ("LOADER",)), get("cpu", 1), get("memory", 512 << 20)
    return _program_job(_native.start_isolated(engine, *call, runners, get("bound"), cpu, memory), options)


def reply_text(reply: tuple[str, str]) -> str:
    code, text = reply
    if code != "ok":
        raise IsolatedRunError(text, code)
    return text
