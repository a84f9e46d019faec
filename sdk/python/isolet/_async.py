"""Drives a run from an asyncio task. A guest that outlasts a slice moves from the loop to a thread."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar

from . import _native, _threads
from ._driver import BaseDriver
from ._job import PATIENCE, Job

T = TypeVar("T")

# Seconds of events after which other tasks get a turn.
TURN = 0.002


def _settle(future: asyncio.Future[Any], outcome: object) -> None:
    if not future.done():
        future.set_result(outcome)


def _settle_soon(future: asyncio.Future[Any], outcome: object) -> None:
    with contextlib.suppress(RuntimeError):  # the loop is closed
        future.get_loop().call_soon_threadsafe(_settle, future, outcome)


async def in_thread(function: Callable[[], T], pool: _threads.Pool = _threads.tools) -> T:
    future: asyncio.Future[tuple[Any, bool]] = asyncio.get_running_loop().create_future()
    work = pool.submit(function, lambda *ending: _settle_soon(future, ending))
    try:
        outcome, raised = await future
    finally:
        work.cancel()
    if raised:
        raise outcome
    return outcome  # type: ignore[no-any-return]


async def _read_in_threads(chunks: Iterable[str | bytes]) -> AsyncIterator[str | bytes]:
    iterator, end = iter(chunks), object()
    while (chunk := await in_thread(lambda: next(iterator, end))) is not end:
        yield chunk  # type: ignore[misc]


class AsyncDriver(BaseDriver):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._woken = False
        self._yielded = time.monotonic()
        self._in_thread = threading.Lock()
        self._on_loop = () if job.tools is None else tuple(job.tools.layout.is_async)
        self.run.deliver_here()

    def wake(self) -> None:
        self._woken = True
        if (waiter := self._waiter) is not None:
            _settle_soon(waiter, None)

    def start_task(self, number: int, function: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        return self._loop.create_task(self.await_tool(number, function))

    async def finish(self, slow_start: bool, slow_end: bool) -> tuple[Any, bytes | None]:
        reader = None if self.job.chunks is None else self._loop.create_task(self._read_source())
        try:
            self.watch_cancel()
            kind, data = await self._advance(slow_start)
            while kind != _native.EVENT_DONE:
                await self._on_event(kind, data)
                self.read_inbox()
                kind, data = await self._advance(slow_end or kind == _native.EVENT_SLICE)
            return self.on_done(data)
        finally:
            if reader is not None:
                reader.cancel()
            self.run.cancel()
            with self._in_thread:
                self.close()

    async def _advance(self, is_slow: bool) -> tuple[int, Any]:
        if not is_slow:
            return self.run.advance(self._on_loop, 0.0)
        event = await in_thread(self._compute, _threads.guests)
        self._yielded = time.monotonic()
        return event

    def _compute(self) -> tuple[int, Any]:
        with self._in_thread:
            return self.run.advance(self._on_loop, PATIENCE)

    async def _on_event(self, kind: int, data: Any) -> None:
        self.tend_calls(kind, data)
        if kind == _native.EVENT_WAIT:
            await self._wait(data)
        elif kind == _native.EVENT_OUTPUT and self.on_output is not None:
            outcome = self.on_output(*data)
            if isinstance(outcome, Awaitable):
                await outcome
        if time.monotonic() - self._yielded > TURN:
            await asyncio.sleep(0)
            self._yielded = time.monotonic()

    async def _wait(self, timeout: float) -> None:
        self._waiter = waiter = self._loop.create_future()
        if not self._woken:
            timer = self._loop.call_later(timeout, _settle, waiter, None)
            try:
                await waiter
            finally:
                timer.cancel()
            self._yielded = time.monotonic()
        self._waiter, self._woken = None, False

    async def _read_source(self) -> None:
        chunks = self.job.chunks
        try:
            async for chunk in chunks if hasattr(chunks, "__aiter__") else _read_in_threads(chunks):
                self.post(self.run.feed, chunk, False)
                await asyncio.sleep(0)
            self.post(self.run.feed, "", True)
        except (Exception, asyncio.CancelledError) as error:
            self.post(_raise, error)


def _raise(error: BaseException) -> None:
    raise error
