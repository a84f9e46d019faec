"""The end of a turn that left something behind: what a process would do as it exits."""

import _isolet_core as core
import asyncio
import atexit
import contextlib
import gc
import sys
import threading
from typing import IO, Any

from . import calls, displays, loop, stopping


def _open_files() -> list[IO[Any]]:
    files = []
    for reference in core.files:
        with contextlib.suppress(ValueError):  # detached
            if (file := reference()) and not file.closed:
                files.append((reference, file))
    core.files[:] = (reference for reference, _ in files)
    return [file for _, file in files]


def _exit(has_finalizers: bool) -> None:
    loop.close()
    atexit._run_exitfuncs()
    if has_finalizers or _open_files():
        # An archive that was never closed writes its end only when it is freed, and before its file is.
        for name in reversed(list(core.namespace)):
            core.namespace[name] = None
        gc.collect()


def drop_unfinished_work() -> None:
    """After `os._exit`, no later turn may run the threads and tasks that it left. No handler of theirs runs now."""
    while core.waiting_threads:
        thread: Any = core.waiting_threads.pop()
        del vars(threading)["_limbo"][thread]
        thread._handle.done.set()
    top_level = loop._TopLevel.loop
    for _ in range(len(asyncio.all_tasks(top_level)) if top_level else 0):
        with contextlib.suppress(core.Finished):  # each task may raise it again
            loop.close()


def close(last: bool, succeeded: bool, has_finalizers: bool) -> None:
    """What this raises fails a turn that had succeeded."""
    stopping.forget()
    forgotten = calls.take_forgotten()
    try:
        displays.end_turn()
        if last:
            _exit(has_finalizers)
    finally:
        calls.abandon()
        for stream in ("stdout", "stderr"):
            with contextlib.suppress(AttributeError, ValueError):
                getattr(sys, stream).flush()
        for file in _open_files():
            file.flush()
    if forgotten and succeeded:
        raise forgotten
