"""Calls to awaitable tools."""

import _isolet_core as core
import asyncio
import sys
import types
from collections.abc import Coroutine, Generator
from typing import Any, NoReturn

from . import FOLDER

_Call = tuple[core.Tool, tuple[Any, ...], dict[str, Any]]

# What is in flight, by handle, and what waits for a handle, in order.
started: dict[int, tuple[core.Tool, asyncio.Future[Any]]] = {}
_queued: dict[asyncio.Future[Any], _Call] = {}

# For each tool and line that called it in this turn: where, or None once one of those calls has been awaited.
_forgotten: dict[tuple[str, str, int], types.TracebackType | None] = {}


def _start(future: asyncio.Future[Any], call: _Call) -> int | None:
    handle = core.start(*call)
    if handle is not None:
        started[handle] = call[0], future
    return handle


def _start_queued() -> None:
    while _queued:
        future, call = next(iter(_queued.items()))
        try:
            if not future.done() and _start(future, call) is None:
                return
        except Exception as error:
            future.set_exception(error)
        del _queued[future]


def deliver(handle: int) -> None:
    tool, future = started.pop(handle)
    if future.done() or future.get_loop().is_closed():
        core.drop(handle)
    else:
        try:
            future.set_result(core.take(tool, handle))
        except Exception as error:
            future.set_exception(error)
    _start_queued()


def _cancel(future: asyncio.Future[Any]) -> None:
    _queued.pop(future, None)
    for handle, (_, owner) in started.items():
        if owner is future:
            del started[handle]
            core.drop(handle)
            _start_queued()
            return


async def perform(call: _Call) -> Any:
    future = asyncio.get_running_loop().create_future()
    core.close_later()
    try:
        if _queued or _start(future, call) is None:
            _queued[future] = call
    except TypeError as error:
        if not core.is_scout():
            raise
        return await sys.modules["_isolet.scout"].unsent(call[0], error)
    try:
        return await future
    except BaseException:
        _cancel(future)
        raise


def abandon() -> None:
    """Handles die with their turn, but a session's tasks live on."""
    futures = [future for _, future in started.values()] + list(_queued)
    started.clear()
    _queued.clear()
    for future in futures:
        if not future.done() and not future.get_loop().is_closed():
            future.set_exception(core.ToolError("the turn ended before the tool answered"))


def missing_await(name: str) -> str:
    call = f"{name}(...)" if name.isidentifier() else f"tool({name!r}, ...)"
    return f"the tool {name!r} is async and this call was never awaited: write `await {call}`"


def forgotten() -> dict[str, types.TracebackType]:
    """The tools that this turn called from a line whose calls it never once awaited."""
    return {name: place for (name, _, _), place in _forgotten.items() if place}


def take_forgotten() -> TypeError | None:
    errors = [TypeError(missing_await(name)).with_traceback(place) for name, place in forgotten().items()]
    _forgotten.clear()
    return errors[0] if errors else None


class UnawaitedToolCall(Coroutine[Any, Any, Any]):
    """A coroutine that, when it is used as if it were the answer, says what is missing."""

    __slots__ = ("__weakref__", "_call", "_coroutine", "_site")

    def __init__(self, tool: core.Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._call = tool, args, kwargs
        self._coroutine: Any = None
        caller = sys._getframe().f_back or sys._getframe()
        self._site = tool.__name__, caller.f_code.co_filename, caller.f_lineno
        if self._site not in _forgotten and not caller.f_code.co_filename.startswith(FOLDER):
            core.close_later()
            _forgotten[self._site] = types.TracebackType(None, caller, caller.f_lasti, caller.f_lineno)

    def _begin(self) -> Any:
        if self._coroutine is None:
            self._coroutine = perform(self._call)
            _forgotten[self._site] = None
        return self._coroutine

    def __await__(self) -> Generator[Any, Any, Any]:
        return self._begin().__await__()  # type: ignore[no-any-return]

    def send(self, value: Any) -> Any:
        return self._begin().send(value)

    def throw(self, *error: Any) -> Any:
        return self._begin().throw(*error)

    def close(self) -> None:
        self._begin().close()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Satisfies `inspect.iscoroutine`."""
        return types.CoroutineType

    def __repr__(self) -> str:
        return f"<{'unawaited ' * (self._coroutine is None)}call of the tool {self._call[0].__name__!r}>"

    def __getattr__(self, name: str) -> Any:
        if name in ("__name__", "__qualname__"):
            return self._call[0].__name__
        # With `cr_code`, a task's repr would name this file.
        if name.startswith("cr_") and name != "cr_code" and self._coroutine:
            return getattr(self._coroutine, name)
        raise AttributeError(missing_await(self._call[0].__name__))

    def _misused(self, *_args: object) -> NoReturn:
        raise TypeError(missing_await(self._call[0].__name__))


for _operation in "getitem setitem iter len contains int float neg round lt le gt ge str format".split():
    setattr(UnawaitedToolCall, f"__{_operation}__", UnawaitedToolCall._misused)
for _operation in "add sub mul truediv floordiv mod pow".split():
    setattr(UnawaitedToolCall, f"__{_operation}__", UnawaitedToolCall._misused)
    setattr(UnawaitedToolCall, f"__r{_operation}__", UnawaitedToolCall._misused)
# Defining __len__ would otherwise make asyncio's own truth tests fail.
setattr(UnawaitedToolCall, "__bool__", lambda _call: True)  # noqa: B010
