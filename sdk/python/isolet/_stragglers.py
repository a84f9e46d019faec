"""Stragglers: tool calls that were cancelled, but have not ended.

A blocking function cannot be stopped, and a coroutine may refuse to stop. The library forgets such a call at once,
so a program could start and cancel calls until it had every thread. A straggler therefore counts as one of its
program's calls in flight until it really ends.

A program keeps its stragglers in a set. That set passes from turn to turn of a session, and a copy of it goes
to a fork, and to whatever this process loads from the program's saved bytes.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable
    from typing import Any, Protocol

    class Started(Protocol):
        """A call at work: an asyncio task, or something that behaves like one."""

        def cancel(self) -> object: ...
        def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...
        def get_loop(self) -> asyncio.AbstractEventLoop | None: ...


class Straggler:
    """Cancels a call, and calls its `watchers` when that ends, on whichever thread it does."""

    __slots__ = ("_call", "_process", "watchers")

    def __init__(self, call: Started) -> None:
        self._call: Started | None = call
        self._process = os.getpid()
        self.watchers: set[Callable[[], object]] = set()
        call.cancel()
        call.add_done_callback(self._end)

    def is_running(self) -> bool:
        """A call that was left behind by a fork, or whose loop has stopped, will never report its end."""
        if (call := self._call) is None or self._process != os.getpid():
            return False
        return (loop := call.get_loop()) is None or loop.is_running()

    def _end(self, _: object) -> None:
        self._call = None
        for watcher in self.watchers.copy():
            watcher()


def running(stragglers: set[Straggler]) -> set[Straggler]:
    return {each for each in stragglers.copy() if each.is_running()}


# By the hash of the saved bytes. It is empty nearly always.
_saved: dict[int, set[Straggler]] = {}


def remember(saved: bytes, stragglers: set[Straggler]) -> bytes:
    """Notes the stragglers of the program that was just saved, and returns its bytes."""
    for key, earlier in _saved.copy().items():
        if not any(each.is_running() for each in earlier):
            _saved.pop(key, None)
    if stragglers := running(stragglers):
        _saved[hash(saved)] = stragglers
    return saved


def recall(saved: bytes) -> set[Straggler]:
    return running(_saved.get(hash(saved), set())) if _saved else set()
