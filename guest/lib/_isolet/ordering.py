"""`as_completed` goes through a set, whose order depends on addresses and so on the image. Here, work starts in the
order given, and what has finished at the same time comes in that order too."""

import _isolet_core as core
import asyncio
import concurrent.futures
from collections.abc import Iterable, Iterator
from typing import Any

from . import replace

_ORDERED = 4  # a hint, as in docs/guest-abi.md
_Iterator: Any = vars(asyncio.tasks)["_AsCompletedIterator"]


def _watch(self: Any, aws: Iterable[Any], timeout: float | None, _original: Any = _Iterator.__init__) -> None:
    core.hint(_ORDERED)
    loop = asyncio.get_event_loop()
    futures = [asyncio.ensure_future(each, loop=loop) for each in dict.fromkeys(aws)]
    _original(self, (), timeout)
    self._todo, self._todo_left = set(futures), len(futures)
    for future in futures:
        future.add_done_callback(self._handle_completion)
    if futures and timeout is not None:
        self._timeout_handle = loop.call_later(timeout, self._handle_timeout)


def _as_completed(
    fs: Iterable[Any], timeout: float | None = None, *, _original: Any = concurrent.futures.as_completed
) -> Iterator[Any]:
    core.hint(_ORDERED)
    is_done = {future: future.done() for future in fs}
    yield from (future for future, done in is_done.items() if done)
    yield from _original([future for future, done in is_done.items() if not done], timeout)


def install() -> None:
    replace(_Iterator, "__init__", _watch)
    replace(concurrent.futures, "as_completed", _as_completed)
