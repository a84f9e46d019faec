"""Drives a run on the caller's thread."""

from __future__ import annotations

import contextlib
import queue

from . import _native, _threads
from ._driver import BaseDriver
from ._job import PATIENCE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Iterator
    from typing import Any

    from ._job import Job
    from ._stragglers import Started


class Driver(BaseDriver):
    def __init__(self, job: Job, inline: tuple[Callable[..., Any] | None, ...]) -> None:
        super().__init__(job)
        if job.chunks is not None and not hasattr(job.chunks, "__iter__"):
            raise TypeError("a source that is an async iterator needs arun")
        self._inline = inline
        self._chunks: Iterator[str | bytes] | None = None if job.chunks is None else iter(job.chunks)
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wake(self) -> None:
        if self._wakes.empty():
            self._wakes.put(None)

    def start_task(self, number: int, function: Callable[[], Awaitable[object]]) -> Started:
        return _threads.PrivateTask(self.await_tool(number, function))

    def finish(self, event: tuple[int, Any] | None) -> tuple[Any, bytes | None]:
        """Goes on from `event`, if there has been one."""
        try:
            self.job.watch_cancel(self.cancel)
            kind, data = event or self.run.advance(self._inline, PATIENCE)
            while kind != _native.EVENT_DONE:
                self._on_event(kind, data)
                self.read_inbox()
                kind, data = self.run.advance(self._inline, PATIENCE)
            return self.on_done(data)
        finally:
            self.close()

    def _on_event(self, kind: int, data: Any) -> None:
        self.tend_calls(kind, data)
        if kind == _native.EVENT_OUTPUT and self.job.on_output is not None:
            self.job.on_output(*data)
        elif kind != _native.EVENT_WAIT:
            return
        elif self._chunks is None:
            with contextlib.suppress(queue.Empty):
                self._wakes.get(timeout=data)
        elif not self._inbox:
            self._feed(self._chunks)

    def _feed(self, chunks: Iterator[str | bytes]) -> None:
        try:
            chunk = next(chunks)
        except StopIteration:
            chunk, self._chunks = "", None
        self.run.feed(chunk, self._chunks is None)
