"""Engines, and the functions that use the default one."""

from __future__ import annotations

import os

import isolet

from . import _native, _options
from ._job import PATIENCE, Job, plain_tools, restart, start
from ._programs import reply_text, start_isolated, start_wasm
from ._result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterable
    from typing import Any

    from typing_extensions import Self, Unpack

    from ._batch import Program
    from ._records import CacheStats, EngineInfo, Limits
    from ._session import Session
    from ._tools import Tools
    from ._types import (
        Answers,
        AsyncSource,
        IsolatedOptions,
        Restore,
        ResumeOptions,
        RunOptions,
        Source,
        Text,
        WasmOptions,
    )

# A thread that was decoding does not exist in the child, so it cannot end its pause there.
os.register_at_fork(after_in_child=_native.resume_collector)


class Engine:
    """An image and a pool of isolates. Threads may share one, and it works after `os.fork`.

    `restore` is how an isolate is made fresh, and `image` is an installed image's name or a path.
    With `verify`, every restored isolate is compared with the image, and a difference raises VerifyError.
    `program_cache` is the bytes of compiled programs to keep.
    """

    def __init__(
        self,
        *,
        restore: Restore = "reset",
        image: str | os.PathLike[str] | None = None,
        verify: bool = False,
        program_cache: int = 256 << 20,
    ) -> None:
        if isinstance(image, os.PathLike):
            image = os.path.abspath(image)
        self._handle: _native.Engine | None = _native.new_engine(restore, image, verify, program_cache)
        self._is_slow = verify or restore in ("copy", "cold")

    @property
    def info(self) -> EngineInfo:
        return isolet.EngineInfo(*self._open().describe())

    def run(self, source: Source, **options: Unpack[RunOptions]) -> Result:
        """As `isolet.run`."""
        return _run_here("Engine.run", self._open(), source, options)

    async def arun(self, source: AsyncSource, **options: Unpack[RunOptions]) -> Result:
        """As `isolet.arun`."""
        _options.check("Engine.arun", options, _options.RUN)
        return await self._afinish(lambda: start(self._open(), source, **options), bool(options.get("files")))

    def resume(self, data: bytes, answers: Answers, **options: Unpack[ResumeOptions]) -> Result:
        """As `isolet.resume`."""
        _options.check("Engine.resume", options, _options.RESUME)
        return Result(*restart(self._open(), data, answers, **options).finish())

    async def aresume(self, data: bytes, answers: Answers, **options: Unpack[ResumeOptions]) -> Result:
        """As `isolet.aresume`."""
        _options.check("Engine.aresume", options, _options.RESUME)
        return await self._afinish(lambda: restart(self._open(), data, answers, **options), True)

    def run_wasm(self, module: bytes, **options: Unpack[WasmOptions]) -> Result:
        """As `isolet.run_wasm`."""
        _options.check("Engine.run_wasm", options, _options.WASM)
        return Result(*start_wasm(self._open(), module, **options).finish())

    async def arun_wasm(self, module: bytes, **options: Unpack[WasmOptions]) -> Result:
        """As `isolet.arun_wasm`."""
        _options.check("Engine.arun_wasm", options, _options.WASM)
        return Result(*await start_wasm(self._open(), module, **options).afinish())

    def run_isolated(
        self,
        runner: Text,
        scope: Text,
        digest: Text,
        program: Text,
        input: Text,
        **options: Unpack[IsolatedOptions],
    ) -> str:
        """As `isolet.run_isolated`."""
        _options.check("Engine.run_isolated", options, _options.ISOLATED)
        job = start_isolated(self._open(), runner, scope, digest, program, input, **options)
        return reply_text(job.finish()[0])

    async def arun_isolated(
        self,
        runner: Text,
        scope: Text,
        digest: Text,
        program: Text,
        input: Text,
        **options: Unpack[IsolatedOptions],
    ) -> str:
        """As `isolet.arun_isolated`."""
        _options.check("Engine.arun_isolated", options, _options.ISOLATED)
        job = start_isolated(self._open(), runner, scope, digest, program, input, **options)
        return reply_text((await job.afinish())[0])

    @property
    def cache(self) -> CacheStats:
        return isolet.CacheStats(*_native.describe_cache(self._open()))

    def is_cached(self, key: str) -> bool:
        """Whether a program is kept under "SCOPE:DIGEST". The scope of `run_wasm` is empty."""
        return _native.cache_contains(self._open(), key)

    def map(self, programs: Iterable[Program], **options: Any) -> list[Result]:
        """As `isolet.map`."""
        _options.check("Engine.map", options, _options.MAP)
        return isolet.map(programs, engine=self, **options)

    def imap(self, programs: Iterable[Program], **options: Any) -> Generator[Result]:
        """As `isolet.imap`."""
        _options.check("Engine.imap", options, _options.MAP)
        return isolet.imap(programs, engine=self, **options)

    def session(self, *, tools: Tools | None = None, limits: Limits | None = None) -> Session:
        return isolet.Session(tools=tools, limits=limits, engine=self)

    def load_session(
        self, data: bytes, *, tools: Tools | None = None, limits: Limits | None = None
    ) -> Session:
        return isolet.Session.load(data, tools=tools, limits=limits, engine=self)

    def close(self) -> None:
        """Frees the engine, once the runs and sessions that use it are gone."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> _native.Engine:
        if self._handle is None:
            raise isolet.StateError("the engine is closed")
        return self._handle

    async def _afinish(self, begin: Callable[[], Job], copies_much: bool) -> Result:
        from ._async import in_thread

        job = await in_thread(begin) if copies_much else begin()
        return Result(*await job.afinish(copies_much or self._is_slow, self._is_slow))


def _run_here(function: str, engine: _native.Engine, source: Source, options: RunOptions) -> Result:
    """`start` and `finish`, or a quicker way to the same end, which no unknown option gets into."""
    begun = _native.run_plainly(engine, source, options, plain_tools, PATIENCE)
    if begun is None:
        _options.check(function, options, _options.RUN)
        return Result(*start(engine, source, **options).finish())
    run, inline, event = begun
    return Result(*(event[1] if event[0] == _native.EVENT_DONE else Job(run).drive(inline, event)))


_default: list[Engine] = []


def default_engine() -> Engine:
    """The engine that the module's functions use, made on first need."""
    if not _default or _default[0]._handle is None:
        _default[:] = [Engine()]
    return _default[0]


async def _adefault_engine() -> Engine:
    if _default:
        return default_engine()
    from ._async import in_thread
    from ._threads import guests

    return await in_thread(default_engine, guests)


def run(source: Source, **options: Unpack[RunOptions]) -> Result:
    """Runs a program in a fresh isolate. Its failure is in the result; only misuse and host failure raise.

    source       Python text, a file's bytes, or an iterator of chunks that are still being written
    inputs       values that become the program's globals
    tools        functions or `Tool` objects, as a list or as a dict by name
    files        {path: bytes or text} to put in the working directory
    limits       a `Limits`
    on_output    called with ("stdout" or "stderr", text) as the program prints
    cancel       a `Cancel`
    seed         makes all of the program's randomness repeatable
    early_reads  False to start no call before the program reaches it
    clock        returns the time that the program sees, like `time.time`
    argv         the program's `sys.argv`; the first item is also its name in tracebacks

    Plain tools are called on this thread, unless they are early. Async tools run on a private event loop.
    """
    return _run_here("run", default_engine()._open(), source, options)


async def arun(source: AsyncSource, **options: Unpack[RunOptions]) -> Result:
    """`run` for asyncio. Async tools run on this loop and plain ones in threads; cancelling ends the run."""
    _options.check("arun", options, _options.RUN)
    return await (await _adefault_engine()).arun(source, **options)


def resume(data: bytes, answers: Answers, **options: Unpack[ResumeOptions]) -> Result:
    """Continues a paused run from its `dump()`.

    `answers` maps the ids of pending calls to values, or to exceptions that the program gets as ToolError.
    Give the tools again: one that is left out pauses the run when it is called.
    """
    _options.check("resume", options, _options.RESUME)
    return default_engine().resume(data, answers, **options)


async def aresume(data: bytes, answers: Answers, **options: Unpack[ResumeOptions]) -> Result:
    """`resume` for asyncio."""
    _options.check("aresume", options, _options.RESUME)
    return await (await _adefault_engine()).aresume(data, answers, **options)


def run_wasm(module: bytes, **options: Unpack[WasmOptions]) -> Result:
    """Runs a WASI preview 1 command in a fresh isolate. A module that cannot be compiled raises ModuleError.

    args   the command's arguments, after its `name`
    stdin  bytes or text
    env    its whole environment

    `files`, `limits`, `on_output` and `cancel` are as for `run`.
    """
    _options.check("run_wasm", options, _options.WASM)
    return default_engine().run_wasm(module, **options)


async def arun_wasm(module: bytes, **options: Unpack[WasmOptions]) -> Result:
    """`run_wasm` for asyncio."""
    _options.check("arun_wasm", options, _options.WASM)
    return await (await _adefault_engine()).arun_wasm(module, **options)


def run_isolated(
    runner: Text, scope: Text, digest: Text, program: Text, input: Text, **options: Unpack[IsolatedOptions]
) -> str:
    """One call of the isolated-run interface 0.1.0: returns its result JSON, or raises IsolatedRunError.

    runners  the runner names that are permitted; ["LOADER"] by default
    bound    those of them that exist; all by default
    cpu      seconds; 1 by default and at most
    memory   bytes of garbage-collected heap and linear memory together
    cancel   a `Cancel`
    """
    _options.check("run_isolated", options, _options.ISOLATED)
    return default_engine().run_isolated(runner, scope, digest, program, input, **options)


async def arun_isolated(
    runner: Text, scope: Text, digest: Text, program: Text, input: Text, **options: Unpack[IsolatedOptions]
) -> str:
    """`run_isolated` for asyncio."""
    _options.check("arun_isolated", options, _options.ISOLATED)
    engine = await _adefault_engine()
    return await engine.arun_isolated(runner, scope, digest, program, input, **options)
