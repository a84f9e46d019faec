"""A driver asks a run for events until it ends. Here is the blocking one, and what it shares with asyncio's.

A tool that works on another thread or on an event loop posts its answer to the driver's inbox.

A call is held back while the program has as many at work as it may, its stragglers included. The driver goes on
asking the library for events meanwhile, so limits and cancelling work as ever.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
import types

from . import _native, _threads
from ._job import PATIENCE, Job
from ._stragglers import Straggler, remember

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Iterator
    from typing import Any

    from ._stragglers import Started


class BaseDriver:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.run = job.run
        self.on_output = job.options.get("on_output")
        self._held: dict[int, Any] = {}  # the events of calls that have yet to start, oldest first
        self._open: dict[int, Started] = {}
        self._stragglers = set() if job.stragglers is None else job.stragglers
        self._inbox: collections.deque[Callable[[], object]] = collections.deque()

    def wake(self) -> None:
        """Ends a wait. It is called from any thread, and from signal handlers."""
        raise NotImplementedError

    def start_task(self, number: int, function: Callable[[], Awaitable[object]]) -> Started:
        """Has an event loop run `await_tool`."""
        raise NotImplementedError

    def post(self, action: Callable[..., object], *args: object) -> None:
        """From any thread, has the driver do something once it has the run to itself."""
        self._inbox.append(functools.partial(action, *args))
        self.run.nudge()
        self.wake()

    def read_inbox(self) -> None:
        while self._inbox:
            self._inbox.popleft()()

    def watch_cancel(self) -> None:
        if self.job.cancel is not None:
            self.job.cancel._callbacks.add(self.cancel)
            if self.job.cancel.cancelled:
                self.cancel()

    def cancel(self) -> None:
        self.run.cancel()
        self.wake()

    def close(self) -> None:
        self._held.clear()
        while self._open:
            self._stragglers.add(Straggler(self._open.popitem()[1]))
        for straggler in self._stragglers.copy():
            straggler.watchers.discard(self._look_again)
        self._inbox.clear()
        if self.job.cancel is not None:
            self.job.cancel._callbacks.discard(self.cancel)
        self.run.close()

    def tend_calls(self, kind: int, data: Any) -> None:
        """Takes every event. A held call starts here and not as soon as a place is free, so that the program
        can first act on its answer. Otherwise an early read that it is about to drop would take its last place.
        """
        if kind == _native.EVENT_DROP:
            self._drop(data)
            return
        if kind == _native.EVENT_CALL:
            self._held[data[0]] = data
        while self._held and (self._has_room() or self._make_room()):
            self._start_call(*self._held.pop(next(iter(self._held))))

    def on_done(self, done: tuple[Any, bytes | None]) -> tuple[Any, bytes | None]:
        if done[1] is not None:
            remember(done[1], self._stragglers)
        return done

    async def await_tool(self, number: int, function: Callable[[], Awaitable[object]]) -> None:
        try:
            outcome, raised = await function(), False
        except GeneratorExit:
            raise
        except BaseException as error:
            outcome, raised = error, True
        self.post(self._answer, number, outcome, raised)

    def _drop(self, number: int) -> None:
        if number in self._open:
            self._stragglers.add(Straggler(self._open.pop(number)))
            self._look_again()
        elif number in self._held:
            _, index, args, _ = self._held.pop(number)
            if index is None and isinstance(args[0], types.CoroutineType):
                args[0].close()  # or Python warns that it was never awaited

    def _has_room(self) -> bool:
        return len(self._open) + len(self._stragglers) < _native.CALLS_IN_FLIGHT

    def _make_room(self) -> bool:
        """Forgets the stragglers that have ended. Each is watched first, so that no end goes unnoticed."""
        for straggler in self._stragglers.copy():
            straggler.watchers.add(self._look_again)
            if not straggler.is_running():
                straggler.watchers.discard(self._look_again)
                self._stragglers.discard(straggler)
        return self._has_room()

    def _look_again(self) -> None:
        """From any thread, brings on an event soon if a call is held."""
        if self._held:
            self.run.nudge()
            self.wake()

    def _start_call(
        self, number: int, index: int | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        if index is None:
            self._open[number] = self.start_task(number, lambda: args[0])
            return
        assert self.job.tools is not None
        call = functools.partial(self.job.tools.functions[index], *args, **kwargs)
        if self.job.tools.layout.is_async[index]:
            self._open[number] = self.start_task(number, call)
        else:
            self._open[number] = _threads.tools.submit(
                call, functools.partial(self.post, self._answer, number)
            )

    def _answer(self, number: int, outcome: Any, raised: bool) -> None:
        if self._open.pop(number, None) is None:
            return
        if raised and isinstance(outcome, (KeyboardInterrupt, SystemExit)):
            raise outcome
        if hasattr(type(outcome), "__await__"):
            self._start_call(number, None, (outcome,), {})
        else:
            self.run.answer(number, outcome)
            self._look_again()


class BlockingDriver(BaseDriver):
    """Drives a run on the caller's thread."""

    def __init__(self, job: Job, inline: tuple[Callable[..., Any] | None, ...]) -> None:
        super().__init__(job)
        if job.chunks is not None and not hasattr(job.chunks, "__iter__"):
            raise TypeError("a source that is an async iterator needs arun")
        self._inline = inline
        self._chunks: Iterator[str | bytes] | None = None if job.chunks is None else iter(job.chunks)
        # Held until there is a wake. Before Python 3.13, SimpleQueue.get can miss a short timeout and wait for ever.
        self._asleep = threading.Lock()
        self._asleep.acquire()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # there is one already
            self._asleep.release()

    def start_task(self, number: int, function: Callable[[], Awaitable[object]]) -> Started:
        return _threads.PrivateTask(self.await_tool(number, function))

    def finish(self, event: tuple[int, Any] | None) -> tuple[Any, bytes | None]:
        """Goes on from `event`, if there has been one."""
        try:
            self.watch_cancel()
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
        if kind == _native.EVENT_OUTPUT and self.on_output is not None:
            self.on_output(*data)
        elif kind != _native.EVENT_WAIT:
            return
        elif self._chunks is None:
            self._asleep.acquire(timeout=data)
        elif not self._inbox:
            self._feed(self._chunks)

    def _feed(self, chunks: Iterator[str | bytes]) -> None:
        try:
            chunk = next(chunks)
        except StopIteration:
            chunk, self._chunks = "", None
        self.run.feed(chunk, self._chunks is None)
