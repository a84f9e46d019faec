"""The SDK's threads: pools for tools and for guests, and a private event loop for async tools.

All are daemons, so that a tool which nobody waits for cannot hold up the exit.
"""

from __future__ import annotations

import contextvars
import os
import queue
import sys
import threading

from . import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable, Coroutine
    from typing import Any

IDLE_SECONDS = 10

# ---- Pools ----


class Work:
    """A function to call on a pool.

    Unless it was cancelled first, `done` gets the outcome, and whether that was raised rather than returned.
    """

    __slots__ = ("_cancelled", "_context", "_done", "_ended", "_function", "_on_end")

    def __init__(self, function: Callable[[], object], done: Callable[[object, bool], object]) -> None:
        self._function = function
        self._done = done
        self._context = contextvars.copy_context()
        self._cancelled = self._ended = False
        self._on_end: Callable[[Work], object] | None = None

    def cancel(self) -> None:
        self._cancelled = True

    def add_done_callback(self, callback: Callable[[Work], object]) -> None:
        """Takes one callback, for when the pool is done with this. If that is just now, it may be called twice."""
        self._on_end = callback
        if self._ended:
            callback(self)

    def get_loop(self) -> None:
        return None

    def perform(self) -> None:
        if not self._cancelled:
            self._call()
        self._ended = True
        if self._on_end is not None:
            self._on_end(self)

    def _call(self) -> None:
        try:
            outcome, raised = self._context.run(self._function), False
        except BaseException as error:
            outcome, raised = error, True
        self._done(outcome, raised)


class Pool:
    """Up to `size` threads, which start when needed and end when idle."""

    def __init__(self, name: str, size: int) -> None:
        self._name = name
        self._size = size
        self._empty()
        os.register_at_fork(after_in_child=self._empty)

    def _empty(self) -> None:
        self._queue: queue.SimpleQueue[Work] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._unfinished = 0

    def submit(self, function: Callable[[], object], done: Callable[[object, bool], object]) -> Work:
        work = Work(function, done)
        with self._lock:
            if self._threads <= self._unfinished and self._threads < self._size:
                threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                self._threads += 1
            self._unfinished += 1
            self._queue.put(work)
        return work

    def _serve(self) -> None:
        while True:
            try:
                self._queue.get(timeout=IDLE_SECONDS).perform()
            except queue.Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return
            else:
                with self._lock:
                    self._unfinished -= 1


tools = Pool("isolet-tool", 256)
guests = Pool("isolet-guest", _native.cores())

# ---- The private event loop ----

_loops: dict[int | None, asyncio.AbstractEventLoop] = {}
_loop_threads: set[int | None] = set()
os.register_at_fork(after_in_child=_loops.clear)
os.register_at_fork(after_in_child=_loop_threads.clear)


def private_loop() -> asyncio.AbstractEventLoop:
    """The loop for the async tools of blocking runs. It lasts, since clients bind to their first loop.

    A tool that makes a blocking run of its own holds up the loop that it is on, so that run gets another.
    """
    key = threading.get_ident() if threading.get_ident() in _loop_threads else None
    if key not in _loops:
        import asyncio

        loop = asyncio.new_event_loop()
        if _loops.setdefault(key, loop) is loop:
            threading.Thread(target=_serve_loop, args=(loop,), name="isolet-loop", daemon=True).start()
        else:
            loop.close()
    return _loops[key]


class PrivateTask:
    """A task on the private loop, for another thread to use.

    The future of `asyncio.run_coroutine_threadsafe` is done once it is cancelled, even if its task goes on.
    """

    def __init__(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._loop = private_loop()
        self._loop.call_soon_threadsafe(self._start, coroutine)

    def _start(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._task = self._loop.create_task(coroutine)

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    def add_done_callback(self, callback: Callable[[Any], object]) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.add_done_callback(callback))

    def get_loop(self) -> asyncio.AbstractEventLoop:
        return self._loop


def _serve_loop(loop: asyncio.AbstractEventLoop) -> None:
    _loop_threads.add(threading.get_ident())
    _hide_loop_from_others()
    loop.run_forever()


def _hide_loop_from_others() -> None:
    """Hides the loop that is about to run here from other greenlets. On a real thread it does nothing.

    Under gevent, the loop's thread is a greenlet on the application's own thread. asyncio records the running loop
    for each real thread, so every other greenlet would seem to be inside ours, and could not start its own.
    We therefore exchange that record whenever control enters or leaves the loop's greenlet and its descendants,
    which a tool may make to call async code from blocking code.

    A real thread would not do: gevent starts no subprocess there, and its sockets belong to the thread that made them.
    """
    greenlet = sys.modules.get("greenlet")
    if greenlet is None or (ours := greenlet.getcurrent()).parent is None:
        return
    import asyncio

    aside: tuple[Any, ...] = (None, None, None)
    is_inside = True

    def exchange() -> None:
        nonlocal aside
        loop, *hooks = aside
        aside = (asyncio._get_running_loop(), *sys.get_asyncgen_hooks())
        asyncio._set_running_loop(loop)
        sys.set_asyncgen_hooks(*hooks)

    def is_ours(one: Any) -> bool:
        while one is not None and one is not ours:
            one = one.parent
        return one is ours

    def on_switch(event: str, between: tuple[object, object]) -> None:
        nonlocal is_inside
        if is_ours(between[1]) != is_inside:
            is_inside = not is_inside
            exchange()
        if earlier is not None:
            earlier(event, between)

    exchange()
    earlier = greenlet.settrace(on_switch)
