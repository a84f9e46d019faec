"""asyncio's event loop, which waits on the host's tools instead of sockets, and top-level `await`."""

import _isolet_core as core
import asyncio
import contextlib
import contextvars
import inspect
import types
from collections.abc import Callable, Coroutine
from typing import Any

from . import calls, network, refusals, replace, threads

_NO_DEADLINE = -1
_LATEST_DEADLINE = 2**62
_RESOLUTION = 1e-6  # the clock's float cannot tell nanoseconds apart


class EventLoop(asyncio.BaseEventLoop):
    """Is its own selector."""

    _scheduled: list[asyncio.TimerHandle]

    def __init__(self, selector: object = None) -> None:
        super().__init__()
        self._selector = self
        self._clock_resolution = _RESOLUTION

    def select(self, timeout: float | None) -> None:
        block = timeout != 0
        if block and core.waiting_threads and not (calls.started or self._scheduled):
            threads.unblock(-1)
            return
        if not calls.started:
            if not block:
                return
            if not self._scheduled:
                raise RuntimeError("this wait can never end: no tool call, timer or task is left to end it")
        deadline = _NO_DEADLINE
        if self._scheduled:
            deadline = int(min(max(self._scheduled[0].when() + _RESOLUTION, 0) * 1e9, _LATEST_DEADLINE))
        while handle := core.wait(deadline, block):
            calls.deliver(handle)
            if not calls.started:
                break
            block = False

    def _process_events(self, events: None) -> None:
        pass

    def _write_to_self(self) -> None:
        pass

    def add_signal_handler(self, sig: int, callback: Callable[..., object], *args: Any) -> None:  # type: ignore[override]
        """No signal ever comes."""

    def remove_signal_handler(self, sig: int) -> bool:
        return False

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Its jobs ran as they were submitted."""

    create_connection = create_server = create_datagram_endpoint = network.refuse
    create_unix_connection = create_unix_server = create_connection
    subprocess_exec = subprocess_shell = refusals.refusing(refusals.PROCESSES)


class _TopLevel:
    """The loop of top-level `await`, which lasts as long as a session does."""

    loop: EventLoop | None = None


async def outcome(coroutine: Coroutine[Any, Any, Any]) -> tuple[Any, BaseException | None]:
    """Carries an exception past the loop, whose frames are no part of the program's traceback."""
    try:
        return await coroutine, None
    except core.Finished:
        raise
    except BaseException as error:
        return None, error


def _adopt(context: contextvars.Context) -> None:
    for variable, value in context.items():
        variable.set(value)


def run_code(code: types.CodeType, namespace: dict[str, Any]) -> Any:
    """As `eval`, for code that may have been compiled with top-level `await`."""
    value = eval(code, namespace)
    if not code.co_flags & inspect.CO_COROUTINE:
        return value
    loop = _TopLevel.loop
    if loop is None or loop.is_closed():
        loop = _TopLevel.loop = EventLoop()
    core.close_later()
    asyncio.set_event_loop(loop)
    task = loop.create_task(outcome(value))
    try:
        value, error = loop.run_until_complete(task)
    except BaseException as interruption:
        raise _unwind(loop, task, interruption) from None
    finally:
        _adopt(task.get_context())
    if error:
        raise error
    return value


def _unwind(loop: EventLoop, task: asyncio.Task[Any], interruption: BaseException) -> BaseException:
    """The loop gave up with the program still waiting: the error gets the line where it waited."""
    interruption.__traceback__ = None
    if task.cancel():
        with contextlib.suppress(Exception, core.Finished):
            _, cancelled = loop.run_until_complete(task)
            interruption.__traceback__ = cancelled.__traceback__
    return interruption


def close() -> None:
    """Ends what top-level `await` left running, as `asyncio.run` would."""
    loop: Any = _TopLevel.loop
    if loop and not loop.is_closed():
        vars(asyncio.runners)["_cancel_all_tasks"](loop)
        if loop._asyncgens:
            loop.run_until_complete(loop.shutdown_asyncgens())


def _run(main: Any, *, debug: Any = None, loop_factory: Any = None, _original: Any = asyncio.run) -> Any:
    with (
        threads.outside_loop() if asyncio._get_running_loop() is _TopLevel.loop else contextlib.nullcontext()
    ):
        return _original(main, debug=debug, loop_factory=loop_factory)


def reset() -> None:
    """Forgets the loops and tasks that there have been."""
    if _TopLevel.loop:
        _TopLevel.loop.close()
    _TopLevel.loop = None
    vars(vars(asyncio.get_event_loop_policy())["_local"]).clear()


def install() -> None:
    vars(asyncio).update(EventLoop=EventLoop, SelectorEventLoop=EventLoop)
    type.__setattr__(asyncio.DefaultEventLoopPolicy, "_loop_factory", EventLoop)
    replace(asyncio, "run", _run)
