"""Starting a run, and the quick way to its end."""

from __future__ import annotations

import isolet

from . import _native, _stragglers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from ._records import Limits
    from ._stragglers import Straggler
    from ._tools import Tools, ToolSet
    from ._types import Answers, AsyncSource, Files, OnOutput

# Seconds for which the guest may compute before Python gets to handle signals.
PATIENCE = 0.02

# The declarations of tools that are all bare, plain functions, by the key of `identify_tools`. Beside each is
# what removes it when one of them dies.
plain_tools: dict[bytes, tuple[_native.Tools, object]] = {}


class Cancel:
    """Ends the runs that it is given to, from any thread or signal handler. It stays cancelled."""

    __slots__ = ("_callbacks", "_cancelled")

    def __init__(self) -> None:
        self._cancelled = False
        self._callbacks: set[Callable[[], object]] = set()

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    def cancel(self) -> None:
        self._cancelled = True
        for callback in self._callbacks.copy():
            callback()


class Job:
    """A run that has been started, and all that driving it needs."""

    __slots__ = ("cancel", "chunks", "early_reads", "on_output", "run", "stragglers", "tools")

    def __init__(
        self,
        run: _native.Run,
        on_output: OnOutput | None = None,
        cancel: Cancel | None = None,
        tools: ToolSet | None = None,
        early_reads: bool = True,
        chunks: Any = None,
    ) -> None:
        self.run = run
        self.on_output = on_output
        self.cancel = cancel
        self.tools = tools
        self.early_reads = early_reads
        self.chunks = chunks
        self.stragglers: set[Straggler] | None = None  # of the program's earlier parts, if it has any

    def watch_cancel(self, callback: Callable[[], object]) -> None:
        if self.cancel is not None:
            self.cancel._callbacks.add(callback)
            if self.cancel.cancelled:
                callback()

    def close(self, callback: Callable[[], object]) -> None:
        if self.cancel is not None:
            self.cancel._callbacks.discard(callback)
        self.run.close()

    def finish(self) -> tuple[Any, bytes | None]:
        """Drives the run on this thread, and returns what its DONE event carries."""
        return self.drive(() if self.tools is None else self.tools.inline(self.early_reads), None)

    def drive(
        self, inline: tuple[Callable[..., Any] | None, ...], event: tuple[int, Any] | None
    ) -> tuple[Any, bytes | None]:
        """Goes on from `event`, if there has been one."""
        try:
            if event is None and self.cancel is None and not self.stragglers:
                event = self.run.advance(inline, PATIENCE)
            if event is not None and event[0] == _native.EVENT_DONE:
                return event[1]  # type: ignore[no-any-return]
            from ._blocking import Driver

            return Driver(self, inline).finish(event)
        except BaseException:
            self.run.close()
            raise

    async def afinish(self, slow_start: bool = False, slow_end: bool = False) -> tuple[Any, bytes | None]:
        """Drives the run from this task. The library cannot slice a large copy, so say if there may be one."""
        from ._async import Driver

        return await Driver(self).finish(slow_start, slow_end)


def checked(cancel: Cancel | None) -> Cancel | None:
    if cancel is not None and not isinstance(cancel, Cancel):
        raise TypeError(f"cancel must be an isolet.Cancel, not {type(cancel)}")
    return cancel


def packed(limits: Limits | None) -> bytes | None:
    if limits is not None and not isinstance(limits, isolet.Limits):
        raise TypeError(f"limits must be an isolet.Limits, not {type(limits)}")
    return None if limits is None else limits._packed


def start(
    owner: _native.Engine | _native.Session,
    source: AsyncSource,
    resuming: bool = False,
    /,
    *,
    inputs: Mapping[str, Any] | None = None,
    tools: Tools | None = None,
    files: Files | None = None,
    limits: Limits | None = None,
    on_output: OnOutput | None = None,
    cancel: Cancel | None = None,
    seed: int | None = None,
    early_reads: bool = True,
    clock: Callable[[], float] | None = None,
    argv: Sequence[str] | None = None,
) -> Job:
    flags = (0 if on_output is None else _native.RUN_OUTPUT_EVENTS) | (
        0 if early_reads else _native.RUN_NO_EARLY_READS
    )
    chunks = None
    if isinstance(source, str):
        pass
    elif isinstance(source, (bytes, bytearray, memoryview)):
        flags |= _native.RUN_SOURCE_IS_FILE
    elif hasattr(source, "__iter__") or hasattr(source, "__aiter__"):
        flags |= _native.RUN_STREAMED_SOURCE
        source, chunks = "", source
    else:
        raise TypeError(f"the source must be str, bytes or an iterator of chunks, not {type(source)}")
    checked(cancel)
    if inputs is not None and not isinstance(inputs, dict):
        inputs = dict(inputs)
    toolset = None if tools is None else isolet.Tool._set(tools)
    declared = None if toolset is None else toolset.layout.declared
    run = _native.start_run(
        owner, resuming, source, declared, packed(limits), flags, inputs, files, argv, seed, clock
    )
    return Job(run, on_output, cancel, toolset, early_reads, chunks)


def restart(
    owner: _native.Engine | _native.Session, saved: bytes, answers: Answers, /, **options: Any
) -> Job:
    """Resumes a paused run. If an answer is wrong, it stays paused."""
    saved = saved_bytes(saved)
    job = start(owner, saved, True, **options)
    job.stragglers = _stragglers.recall(saved)
    try:
        for number, answer in answers.items():
            job.run.answer(number, answer, True)
    except BaseException:
        job.run.close()
        raise
    return job


def saved_bytes(data: bytes) -> bytes:
    return data if isinstance(data, bytes) else bytes(memoryview(data))
