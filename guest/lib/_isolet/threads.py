"""Threads without threads: the work runs on the one stack there is.

A pool runs each job as it is submitted. A started thread runs, to its end, when something first waits or
when the turn ends; by then its queue is usually filled and its stop flag set.
"""

import _isolet_core as core
import _thread
import asyncio
import contextlib
import contextvars
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from . import bundled

# This reaches into the private state of `threading`, which the pinned CPython fixes.
_threading: Any = threading


class _Abandoned(BaseException):
    """Unwinds a daemon thread that waits for something that cannot come."""


class _Handle:
    """What `threading` knows of a thread's life."""

    def __init__(self) -> None:
        self.done = threading.Event()

    def is_done(self) -> bool:
        return self.done.is_set()

    def join(self, timeout: float | None = None) -> None:
        self.done.wait(timeout)


@contextlib.contextmanager
def outside_loop() -> Iterator[None]:
    """Runs its body as another thread would: outside any running loop."""
    running = asyncio._get_running_loop()
    current = getattr(asyncio.get_event_loop_policy(), "_local", None)
    saved = dict(vars(current)) if current else {}
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
        if current:
            vars(current).clear()
            vars(current).update(saved)


def _start(thread: Any) -> None:
    if not thread._initialized:
        raise RuntimeError("thread.__init__() not called")
    if thread._started.is_set():
        raise RuntimeError("threads can only be started once")
    thread._handle = _Handle()
    thread._set_ident()
    thread._started.set()
    _threading._limbo[thread] = thread
    core.waiting_threads.append(thread)


def _is_alive(thread: Any) -> bool:
    if thread in core.waiting_threads and not thread.daemon:
        _run(thread)
    return bool(thread._started.is_set() and not thread._handle.is_done())


def _run(thread: Any) -> None:
    core.waiting_threads.remove(thread)
    outer = threading.current_thread()
    _threading._active[thread.ident] = thread
    try:
        with outside_loop():
            contextvars.Context().run(core.with_own_locals, thread.run)
    except _Abandoned:
        pass
    except core.Finished:
        raise
    except BaseException:
        thread._invoke_excepthook(thread)
    finally:
        _threading._active[thread.ident] = outer
        del _threading._limbo[thread]
        thread._handle.done.set()


def run_waiting() -> None:
    """Runs the started threads that a process would wait for before it exits."""
    while thread := next((each for each in core.waiting_threads if not each.daemon), None):
        _run(thread)


def unblock(timeout: float) -> bool:
    """Runs one thread for a caller that wants a held lock. With none left, sleeps and returns False."""
    if core.waiting_threads:
        # A timer is for later, and is often cancelled once another thread has ended.
        _run(min(core.waiting_threads, key=lambda thread: isinstance(thread, threading.Timer)))
        return True
    if timeout >= 0:
        time.sleep(timeout)
        return False
    if threading.current_thread().daemon:
        raise _Abandoned
    raise RuntimeError(
        "this wait can never end: threads run one after another in this sandbox, and none is left to end it. "
        "Use asyncio for work that takes turns"
    )


def _submit(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
    if pool._shutdown:
        raise RuntimeError("cannot schedule new futures after shutdown")
    future: Future[Any] = Future()
    try:
        with outside_loop():
            initializer, pool._initializer = pool._initializer, None
            if initializer:
                initializer(*pool._initargs)
            future.set_result(function(*args, **kwargs))
    except core.Finished:
        raise
    except BaseException as error:
        future.set_exception(error)
    return future


def _start_new_thread(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Any = None) -> int:
    threading.Thread(target=function, args=args, kwargs=kwargs).start()
    return threading.get_ident()


class _Jobs:
    """Takes the place of a `multiprocessing` pool's queue of jobs, and of the threads behind that."""

    def __init__(self, results: dict[int, Any]) -> None:
        self._results = results

    def put(self, batch: tuple[Any, Callable[[int], None] | None]) -> None:
        jobs, set_length = batch
        count = 0
        for number, index, function, args, kwargs in jobs:
            try:
                with outside_loop():
                    outcome = True, function(*args, **kwargs)
            except Exception as error:
                outcome = False, error
            self._results[number]._set(index, outcome)
            count += 1
        if set_length:
            set_length(count)


def _adapt_pool(module: Any) -> None:
    def start(pool: Any, processes: int | None = None, initializer: Any = None, initargs: Any = ()) -> None:
        pool._state = module.INIT
        if processes is not None and processes < 1:
            raise ValueError("Number of processes must be at least 1")
        pool._processes, pool._pool, pool._cache = processes or 1, [None] * (processes or 1), {}
        pool._taskqueue, pool._change_notifier = _Jobs(pool._cache), None
        if initializer is not None:
            initializer(*initargs)
        pool._state = module.RUN

    def close(pool: Any) -> None:
        pool._state = module.CLOSE

    def join(pool: Any) -> None:
        if pool._state == module.RUN:
            raise ValueError("Pool is still running")

    for name, method in (("__init__", start), ("close", close), ("terminate", close), ("join", join)):
        setattr(module.ThreadPool, name, method)


def install() -> None:
    bundled.adapters["multiprocessing.pool"] = _adapt_pool
    for owner, name, value in (
        (threading.Thread, "start", _start),
        (threading.Thread, "is_alive", _is_alive),
        (threading, "get_native_id", threading.get_ident),
        (ThreadPoolExecutor, "submit", _submit),
        (_thread, "start_new_thread", _start_new_thread),
        # The C class parks without a lock, where no waiting thread could be run.
        (queue, "SimpleQueue", vars(queue)["_PySimpleQueue"]),
    ):
        setattr(owner, name, value)
