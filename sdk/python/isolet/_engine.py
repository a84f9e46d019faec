"""What a user calls: engines, sessions, and the functions that use the default engine.

Each call checks its options, starts a Job, and takes that to its end with `_finish` or `_afinish`.
"""

from __future__ import annotations

import os

from . import _native, _options, _stragglers
from ._errors import StateError
from ._job import PATIENCE, Job, reply_text, restart, saved_bytes, start, start_isolated, start_wasm, tool_set
from ._result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterable
    from typing import Any, Literal

    from typing_extensions import Self, Unpack

    from ._batch import Program, Progress
    from ._records import CacheStats, EngineInfo, Limits
    from ._stragglers import Straggler
    from ._tools import Tools
    from ._types import (
        Answers,
        AsyncSource,
        Grants,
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


def _finish(job: Job) -> tuple[Any, bytes | None]:
    """Drives a run on this thread, and returns what its DONE event carries.

    Most runs end within their first `advance`, so the driver is neither made nor imported until one does not.
    """
    try:
        tools = job.tools
        inline = (
            () if tools is None else tools.functions if tools.layout.all_inline else tools.inline(job.options)
        )
        event = None
        if job.cancel is None and not job.stragglers:
            event = job.run.advance(inline, PATIENCE)
            if event[0] == _native.EVENT_DONE:
                return event[1]  # type: ignore[no-any-return]
        from ._driver import BlockingDriver

        return BlockingDriver(job, inline).finish(event)
    except BaseException:
        job.run.close()
        raise


async def _afinish(job: Job, slow_start: bool = False, slow_end: bool = False) -> tuple[Any, bytes | None]:
    """Drives a run from this task. The library cannot slice a large copy, so say if there may be one."""
    from ._async import AsyncDriver

    return await AsyncDriver(job).finish(slow_start, slow_end)


def _refusal(source: object, options: Any, run: Callable[..., Result]) -> Result | None:
    """What `check=True` gives in place of a program that has a fault."""
    from ._check import check
    from ._tools import as_tools

    if options.get("tools") is not None:
        options["tools"] = tool_set(options["tools"])  # an iterator can be read only once
    return check(source, as_tools(options.get("tools")), options.get("inputs") or (), run)


async def _arefusal(source: object, options: Any, run: Callable[..., Result]) -> Result | None:
    from ._async import in_thread

    return await in_thread(lambda: _refusal(source, options, run))


# ---- Engines ----


class Engine:
    """An image and a pool of isolates. Threads may share one, and it works after `os.fork`.

    `restore` is how an isolate is made fresh, and `image` is an installed image's name or a path.
    With `verify`, every restored isolate is compared with the image, and a difference raises VerifyError.
    `program_cache` is the bytes of compiled programs to keep; compiled Python gets a quarter as many.
    With `isolation="process"`, guests run in confined worker processes, and with "thread" in this one.
    The default is $ISOLET_ISOLATION, or else "thread".
    """

    def __init__(
        self,
        *,
        restore: Restore = "reset",
        image: str | os.PathLike[str] | None = None,
        verify: bool = False,
        program_cache: int = 256 << 20,
        isolation: Literal["thread", "process"] | None = None,
    ) -> None:
        if isinstance(image, os.PathLike):
            image = os.path.abspath(image)
        self._handle: _native.Engine | None = _native.new_engine(
            restore, image, verify, program_cache, isolation
        )
        self._is_slow = verify or restore in ("copy", "cold")

    @property
    def info(self) -> EngineInfo:
        from ._records import EngineInfo

        return EngineInfo(*self._open().describe())

    @property
    def workers(self) -> list[int]:
        """The process ids of the workers that it has now."""
        return self._open().workers()

    def run(self, source: Source, **options: Unpack[RunOptions]) -> Result:
        """As `isolet.run`."""
        if not _options.needs_no_check(options):
            _options.check("Engine.run", options, _options.RUN)
            if options.get("check") and (refused := _refusal(source, options, self.run)):
                return refused
        fields, saved = _finish(start(self._handle or self._open(), source, options))
        return Result(fields, saved)

    async def arun(self, source: AsyncSource, **options: Unpack[RunOptions]) -> Result:
        """As `isolet.arun`."""
        _options.check("Engine.arun", options, _options.RUN)
        if options.get("check") and (refused := await _arefusal(source, options, self.run)):
            return refused
        return await self._arun(lambda: start(self._open(), source, options), bool(options.get("files")))

    def resume(
        self,
        data: bytes,
        answers: Answers,
        *,
        allow_divergence: bool = False,
        **options: Unpack[ResumeOptions],
    ) -> Result:
        """As `isolet.resume`."""
        _options.check("Engine.resume", options, _options.RESUME)
        return Result(*_finish(restart(self._open(), data, answers, options, allow_divergence)))

    async def aresume(
        self,
        data: bytes,
        answers: Answers,
        *,
        allow_divergence: bool = False,
        **options: Unpack[ResumeOptions],
    ) -> Result:
        """As `isolet.aresume`."""
        _options.check("Engine.aresume", options, _options.RESUME)
        return await self._arun(lambda: restart(self._open(), data, answers, options, allow_divergence), True)

    def run_wasm(self, module: bytes, **options: Unpack[WasmOptions]) -> Result:
        """As `isolet.run_wasm`."""
        _options.check("Engine.run_wasm", options, _options.WASM)
        return Result(*_finish(start_wasm(self._open(), module, options)))

    async def arun_wasm(self, module: bytes, **options: Unpack[WasmOptions]) -> Result:
        """As `isolet.arun_wasm`."""
        _options.check("Engine.arun_wasm", options, _options.WASM)
        return Result(*await _afinish(start_wasm(self._open(), module, options)))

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
        job = start_isolated(self._open(), (runner, scope, digest, program, input), options)
        return reply_text(_finish(job)[0])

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
        job = start_isolated(self._open(), (runner, scope, digest, program, input), options)
        return reply_text((await _afinish(job))[0])

    @property
    def cache(self) -> CacheStats:
        from ._records import CacheStats

        return CacheStats(*self._open().cache())

    def is_cached(self, key: str) -> bool:
        """Whether a program is kept under "SCOPE:DIGEST". The scope of `run_wasm` is empty."""
        return self._open().is_cached(key)

    def map(self, programs: Iterable[Program], **options: Any) -> list[Result]:
        """As `isolet.map`."""
        _options.check("Engine.map", options, _options.MAP)
        return map(programs, engine=self, **options)

    def imap(self, programs: Iterable[Program], **options: Any) -> Generator[Result]:
        """As `isolet.imap`."""
        _options.check("Engine.imap", options, _options.MAP)
        return imap(programs, engine=self, **options)

    def session(
        self, *, tools: Tools | None = None, limits: Limits | None = None, **grants: Unpack[Grants]
    ) -> Session:
        return Session(tools=tools, limits=limits, engine=self, **grants)

    def load_session(
        self,
        data: bytes,
        *,
        tools: Tools | None = None,
        limits: Limits | None = None,
        allow_divergence: bool = False,
        **grants: Unpack[Grants],
    ) -> Session:
        return Session.load(
            data, tools=tools, limits=limits, engine=self, allow_divergence=allow_divergence, **grants
        )

    def close(self) -> None:
        """Frees the engine, once the runs and sessions that use it are gone."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> _native.Engine:
        if self._handle is None:
            raise StateError("the engine is closed")
        return self._handle

    async def _arun(self, begin: Callable[[], Job], copies_much: bool) -> Result:
        from ._async import in_thread

        job = await in_thread(begin) if copies_much else begin()
        return Result(*await _afinish(job, copies_much or self._is_slow, self._is_slow))


# ---- Sessions ----

# The options that a paused turn keeps when it resumes, unless they are given again.
_LASTING = ("tools", "limits", "early_reads", "clock", "frames", "mounts", "network")


class _Pause:
    """Lets a paused turn's result dump its session, until the session moves on."""

    def __init__(self, handle: _native.Session, options: dict[str, Any], stragglers: set[Straggler]) -> None:
        self.handle: _native.Session | None = handle
        self.options = options
        self.stragglers = stragglers

    def __call__(self, portable: bool) -> bytes:
        if self.handle is None:
            raise StateError("the session has moved on since this turn paused; dump it before resuming")
        return _stragglers.remember(self.handle.dump(portable), self.stragglers)


class Session:
    """An isolate whose variables, imports and files last from turn to turn, as in a REPL.

    `tools`, `limits`, `mounts` and `network` serve the turns that name none, and a turn's `env` adds to this
    one. A turn that ends with a value or an exception is kept; one that hits a limit, crashes or is cancelled
    is rolled back. A session has one turn at a time.
    """

    _handle: _native.Session | None
    _defaults: dict[str, Any]
    _mounts: Any  # the latest that it was given, as rows
    _pause: _Pause | None
    _stragglers: set[Straggler]
    _results = _applied = 0  # how many with changes it has given, and the latest whose changes were applied

    def __init__(
        self,
        *,
        tools: Tools | None = None,
        limits: Limits | None = None,
        engine: Engine | None = None,
        **grants: Unpack[Grants],
    ) -> None:
        _options.check("Session", grants, _options.GRANTS)
        self._create(tools, limits, engine, grants)

    @classmethod
    def load(
        cls,
        data: bytes,
        *,
        tools: Tools | None = None,
        limits: Limits | None = None,
        engine: Engine | None = None,
        allow_divergence: bool = False,
        **grants: Unpack[Grants],
    ) -> Self:
        """Opens the bytes of a `dump`, which may come from another process, machine or release.

        If the state comes out otherwise under this image, that is a DivergenceError, or with `allow_divergence`
        a DivergenceWarning. A dump holds no grant, so give `mounts` and `network` again.
        """
        _options.check("Session.load", grants, _options.GRANTS)
        session = cls.__new__(cls)
        session._create(tools, limits, engine, grants, saved_bytes(data), allow_divergence)
        return session

    @property
    def paused(self) -> bool:
        """A turn is waiting for `resume`."""
        return self._open().is_paused()

    @property
    def portable(self) -> bool:
        """It has its whole history, so its dump can be loaded under any image."""
        return self._open().is_portable()

    def run(self, source: Source, **options: Unpack[RunOptions]) -> Result:
        """Runs a turn, with the options of `isolet.run`."""
        _options.check("Session.run", options, _options.RUN)
        if options.get("check"):
            options = self._with_defaults(options, self._defaults)  # type: ignore[assignment]
            if refused := _refusal(source, options, self._try):
                return refused
        handle, given, job = self._start(source, options)
        return self._ended(handle, given, _finish(job))

    async def arun(self, source: AsyncSource, **options: Unpack[RunOptions]) -> Result:
        _options.check("Session.arun", options, _options.RUN)
        if options.get("check"):
            options = self._with_defaults(options, self._defaults)  # type: ignore[assignment]
            if refused := await _arefusal(source, options, self._try):
                return refused
        handle, given, job = self._start(source, options)
        return self._ended(handle, given, await _afinish(job, slow_start=True))

    def resume(self, answers: Answers, **options: Unpack[ResumeOptions]) -> Result:
        """Continues the paused turn, as `isolet.resume` does a run."""
        _options.check("Session.resume", options, _options.RESUME)
        handle, given, job = self._restart(answers, options)
        return self._ended(handle, given, _finish(job))

    async def aresume(self, answers: Answers, **options: Unpack[ResumeOptions]) -> Result:
        _options.check("Session.aresume", options, _options.RESUME)
        handle, given, job = self._restart(answers, options)
        return self._ended(handle, given, await _afinish(job, slow_start=True))

    def abandon(self) -> None:
        """Rolls back the paused turn, if there is one."""
        if self.paused:
            job = self._restart({}, {})[2]
            job.run.cancel()
            _finish(job)

    def files(self) -> dict[str, int]:
        """The size of each file below the working directory, by its path there."""
        import json

        return dict(sorted(json.loads(self._open().files()).items()))

    def read(self, path: str | os.PathLike[str]) -> bytes:
        """The content of one of those files. Raises FileNotFoundError if there is none."""
        return self._open().read(os.fspath(path))

    def apply(self, *, force: bool = False) -> None:
        """As `Result.apply`, for all that its turns have changed below mounts and that has not been applied."""
        import weakref

        from ._grants import apply

        apply(self._open().changes(), self._mounts, (weakref.ref(self), self._results), force)

    def fork(self) -> Self:
        """An independent copy, with the same tools, limits and grants."""
        twin = type(self).__new__(type(self))
        twin._handle = self._open().fork()
        twin._defaults, twin._mounts = self._defaults, self._mounts
        twin._stragglers = _stragglers.running(self._stragglers)
        twin._pause = self._pause and _Pause(twin._handle, self._pause.options, twin._stragglers)
        return twin

    def dump(self, *, portable: bool = True, after: bytes | None = None) -> bytes:
        """The session as bytes. If not `portable`, they hold no history and load only with the same image.

        With `after`, the bytes saved so far or their last piece, it returns only a piece to append to those.
        """
        earlier = () if after is None else (saved_bytes(after),)
        return _stragglers.remember(self._open().dump(portable, *earlier), self._stragglers)

    def close(self) -> None:
        self._handle = self._pause = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _try(self, source: str, **options: Any) -> Result:
        """Runs a turn that leaves no trace."""
        with self.fork() as twin:
            return twin.run(source, **options)

    def _create(
        self, tools: Tools | None, limits: Limits | None, engine: Engine | None, grants: Grants, *saved: Any
    ) -> None:
        toolset = None if tools is None else tool_set(tools)
        declared = None if toolset is None else toolset.layout.declared
        defaults = {"tools": toolset, "limits": limits, **grants}
        self._defaults = {
            name: value for name, value in defaults.items() if value is not None and name != "env"
        }
        self._mounts = ()
        if (mounts := grants.get("mounts")) is not None:
            from ._grants import Mount, mount_rows

            self._mounts = mount_rows(mounts)
            self._defaults["mounts"] = {name: Mount(*rest) for name, *rest in self._mounts}
        self._pause = None
        self._stragglers = _stragglers.recall(saved[0]) if saved else set()
        self._handle = _native.new_session(
            (engine or default_engine())._open(), declared, limits, grants.get("env"), *saved
        )

    def _open(self) -> _native.Session:
        if self._handle is None:
            raise StateError("the session is closed")
        return self._handle

    @staticmethod
    def _with_defaults(options: Any, defaults: dict[str, Any]) -> dict[str, Any]:
        if options.get("tools") is not None:
            options["tools"] = tool_set(options["tools"])
        for name, value in defaults.items():
            if options.get(name) is None:
                options[name] = value
        return options  # type: ignore[no-any-return]

    def _start(self, source: AsyncSource, options: RunOptions) -> tuple[_native.Session, dict[str, Any], Job]:
        if self._mounts and options.get("mounts"):
            from ._grants import refuse_rebinding

            refuse_rebinding(self._open(), self._mounts, options["mounts"])
        handle, given = self._open(), self._with_defaults(options, self._defaults)
        job = start(handle, source, given)
        job.stragglers = self._stragglers
        return handle, given, job

    def _restart(
        self, answers: Answers, options: ResumeOptions
    ) -> tuple[_native.Session, dict[str, Any], Job]:
        handle, pause = self._open(), self._pause
        given = self._with_defaults(options, self._defaults if pause is None else pause.options)
        job = restart(handle, b"", answers, given)
        job.stragglers = self._stragglers
        if pause is not None:
            pause.handle = self._pause = None
        return handle, given, job

    def _result(self, fields: tuple[Any, ...], pause: _Pause | None) -> Result:
        result = Result(fields, pause)
        if result._changes:
            import weakref

            self._results += 1
            self._mounts, result._session = result._changes[1], (weakref.ref(self), self._results)
        return result

    def _ended(self, handle: _native.Session, options: dict[str, Any], done: tuple[Any, object]) -> Result:
        if not handle.is_paused():
            return self._result(done[0], None)
        lasting = {name: options[name] for name in _LASTING if name in options}
        self._pause = _Pause(handle, lasting, self._stragglers)
        result = self._result(done[0], self._pause)
        if result._outcome != "paused":  # the calls' arguments were refused, so nobody can answer them
            self.abandon()
            result._rolled_back, result._saved = True, None
        return result


# ---- The functions that use the default engine ----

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
    mounts       {name: a `Mount` or its path}: folders of the host; a relative name is in the working directory
    network      a `Network`
    stdin        text or bytes
    env          {name: value} for `os.environ`
    limits       a `Limits`
    on_output    called with ("stdout" or "stderr", text) as the program prints
    cancel       a `Cancel`
    seed         makes all of the program's randomness repeatable
    early_reads  False to start no call before the program reaches it
    clock        returns the time that the program sees, like `time.time`
    argv         the program's `sys.argv`; the first item is also its name in tracebacks
    frames       True to have arrays, Series and DataFrames cross as themselves, both ways
    returns      "text" for the value as a notebook shows it, "brief" for that only if it is large, "display"
                 for a display if it has a richer form and else that text, or "nothing"
    check        True to refuse a program that is certain to misuse a tool or a name, before it starts
    wide_maxsize True to have `sys.maxsize` be 2**63 - 1

    Async tools run on a private event loop. The others are called on this thread, unless they are early.
    """
    if not _options.needs_no_check(options):
        _options.check("run", options, _options.RUN)
        if options.get("check"):
            return default_engine().run(source, **options)
    fields, saved = _finish(start(default_engine()._open(), source, options))
    return Result(fields, saved)


async def arun(source: AsyncSource, **options: Unpack[RunOptions]) -> Result:
    """`run` for asyncio. Async tools run on this loop and others in threads; cancelling ends the run."""
    _options.check("arun", options, _options.RUN)
    return await (await _adefault_engine()).arun(source, **options)


def resume(
    data: bytes, answers: Answers, *, allow_divergence: bool = False, **options: Unpack[ResumeOptions]
) -> Result:
    """Continues a paused run from its `dump()`.

    `answers` maps the ids of pending calls to values, or to exceptions that the program gets as ToolError.
    Give the tools, mounts and network again. A tool that is left out pauses the run when it is called.
    `allow_divergence` is as for `Session.load`.
    """
    _options.check("resume", options, _options.RESUME)
    return default_engine().resume(data, answers, allow_divergence=allow_divergence, **options)


async def aresume(
    data: bytes, answers: Answers, *, allow_divergence: bool = False, **options: Unpack[ResumeOptions]
) -> Result:
    """`resume` for asyncio."""
    _options.check("aresume", options, _options.RESUME)
    return await (await _adefault_engine()).aresume(
        data, answers, allow_divergence=allow_divergence, **options
    )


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


def imap(
    programs: Iterable[Program],
    *,
    workers: int | None = None,
    progress: Progress = None,
    engine: Engine | None = None,
    **options: Unpack[RunOptions],
) -> Generator[Result]:
    """`map` that reads programs and yields results as it goes. Closing it cancels what is running."""
    _options.check("imap", options, _options.MAP)
    from . import _batch

    if workers is None:
        workers = _native.cores()
    if workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    return _batch.run_all(engine or default_engine(), programs, workers, progress, options)


def map(
    programs: Iterable[Program],
    *,
    workers: int | None = None,
    progress: Progress = None,
    engine: Engine | None = None,
    **options: Unpack[RunOptions],
) -> list[Result]:
    """Runs each program in a fresh isolate, on `workers` threads, and returns the results in order.

    A program is source text, or a dict of "source" and options of `run`. These replace the shared `options`,
    except that inputs, files and env add to them. `workers` defaults to the number of cores. `progress` is
    whether to draw a bar on stderr (by default, if that is a terminal), or a function of (done, total).
    """
    _options.check("map", options, _options.MAP)
    return list(imap(programs, workers=workers, progress=progress, engine=engine, **options))
