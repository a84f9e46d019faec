"""Sessions: Python state that lasts from turn to turn."""

from __future__ import annotations

import isolet

from . import _native, _options, _stragglers
from ._engine import default_engine
from ._job import packed, restart, saved_bytes, start
from ._result import Result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from typing_extensions import Self, Unpack

    from ._engine import Engine
    from ._job import Job
    from ._records import Limits
    from ._stragglers import Straggler
    from ._tools import Tools
    from ._types import Answers, AsyncSource, ResumeOptions, RunOptions, Source

# The options that a paused turn keeps when it resumes, unless they are given again.
_LASTING = ("tools", "limits", "early_reads", "clock")


class _Pause:
    """Lets a paused turn's result dump its session, until the session moves on."""

    def __init__(self, handle: _native.Session, options: dict[str, Any], stragglers: set[Straggler]) -> None:
        self.handle: _native.Session | None = handle
        self.options = options
        self.stragglers = stragglers

    def __call__(self) -> bytes:
        if self.handle is None:
            raise isolet.StateError(
                "the session has moved on since this turn paused; dump it before resuming"
            )
        return _stragglers.remember(self.handle.dump(True), self.stragglers)


class Session:
    """An isolate whose variables, imports and files last from turn to turn, as in a REPL.

    `tools` and `limits` serve the turns that name none. A turn that ends with a value or an exception is
    kept; one that hits a limit, crashes or is cancelled is rolled back. A session has one turn at a time.
    """

    _handle: _native.Session | None
    _defaults: dict[str, Any]
    _pause: _Pause | None
    _stragglers: set[Straggler]

    def __init__(
        self, *, tools: Tools | None = None, limits: Limits | None = None, engine: Engine | None = None
    ) -> None:
        self._create(tools, limits, engine)

    @classmethod
    def load(
        cls,
        data: bytes,
        *,
        tools: Tools | None = None,
        limits: Limits | None = None,
        engine: Engine | None = None,
    ) -> Self:
        """Opens the bytes of a `dump`, which may come from another process, machine or release."""
        session = cls.__new__(cls)
        session._create(tools, limits, engine, saved_bytes(data))
        return session

    @property
    def paused(self) -> bool:
        """A turn is waiting for `resume`."""
        return self._open().is_paused()

    def run(self, source: Source, **options: Unpack[RunOptions]) -> Result:
        """Runs a turn, with the options of `isolet.run`."""
        _options.check("Session.run", options, _options.RUN)
        handle, given, job = self._start(source, options)
        return self._ended(handle, given, job.finish())

    async def arun(self, source: AsyncSource, **options: Unpack[RunOptions]) -> Result:
        _options.check("Session.arun", options, _options.RUN)
        handle, given, job = self._start(source, options)
        return self._ended(handle, given, await job.afinish(slow_start=True))

    def resume(self, answers: Answers, **options: Unpack[ResumeOptions]) -> Result:
        """Continues the paused turn, as `isolet.resume` does a run."""
        _options.check("Session.resume", options, _options.RESUME)
        handle, given, job = self._restart(answers, options)
        return self._ended(handle, given, job.finish())

    async def aresume(self, answers: Answers, **options: Unpack[ResumeOptions]) -> Result:
        _options.check("Session.aresume", options, _options.RESUME)
        handle, given, job = self._restart(answers, options)
        return self._ended(handle, given, await job.afinish(slow_start=True))

    def abandon(self) -> None:
        """Rolls back the paused turn, if there is one."""
        if self.paused:
            job = self._restart({}, {})[2]
            job.run.cancel()
            job.finish()

    def fork(self) -> Self:
        """An independent copy, with the same tools and limits."""
        twin = type(self).__new__(type(self))
        twin._handle = self._open().fork()
        twin._defaults = self._defaults
        twin._stragglers = _stragglers.running(self._stragglers)
        twin._pause = self._pause and _Pause(twin._handle, self._pause.options, twin._stragglers)
        return twin

    def dump(self, *, portable: bool = True) -> bytes:
        """The session as bytes. If not `portable`, they hold no history and load only with the same image."""
        return _stragglers.remember(self._open().dump(bool(portable)), self._stragglers)

    def close(self) -> None:
        self._handle = self._pause = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _create(
        self, tools: Tools | None, limits: Limits | None, engine: Engine | None, *saved: bytes
    ) -> None:
        toolset = None if tools is None else isolet.Tool._set(tools)
        declared = None if toolset is None else toolset.layout.declared
        self._defaults = {
            name: value for name, value in (("tools", toolset), ("limits", limits)) if value is not None
        }
        self._pause = None
        self._stragglers = _stragglers.recall(*saved) if saved else set()
        self._handle = _native.new_session(
            (engine or default_engine())._open(), declared, packed(limits), *saved
        )

    def _open(self) -> _native.Session:
        if self._handle is None:
            raise isolet.StateError("the session is closed")
        return self._handle

    @staticmethod
    def _with_defaults(options: Any, defaults: dict[str, Any]) -> dict[str, Any]:
        if options.get("tools") is not None:
            options["tools"] = isolet.Tool._set(options["tools"])
        for name, value in defaults.items():
            if options.get(name) is None:
                options[name] = value
        return options  # type: ignore[no-any-return]

    def _start(self, source: AsyncSource, options: RunOptions) -> tuple[_native.Session, dict[str, Any], Job]:
        handle, given = self._open(), self._with_defaults(options, self._defaults)
        job = start(handle, source, **given)
        job.stragglers = self._stragglers
        return handle, given, job

    def _restart(
        self, answers: Answers, options: ResumeOptions
    ) -> tuple[_native.Session, dict[str, Any], Job]:
        handle, pause = self._open(), self._pause
        given = self._with_defaults(options, self._defaults if pause is None else pause.options)
        job = restart(handle, b"", answers, **given)
        job.stragglers = self._stragglers
        if pause is not None:
            pause.handle = self._pause = None
        return handle, given, job

    def _ended(self, handle: _native.Session, options: dict[str, Any], done: tuple[Any, object]) -> Result:
        if not handle.is_paused():
            return Result(done[0], None)
        lasting = {name: options[name] for name in _LASTING if name in options}
        self._pause = _Pause(handle, lasting, self._stragglers)
        result = Result(done[0], self._pause)
        if result._outcome != "paused":  # the calls' arguments were refused, so nobody can answer them
            self.abandon()
            result._rolled_back, result._saved = True, None
        return result
