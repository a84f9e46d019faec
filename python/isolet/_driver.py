"""What the blocking and the asyncio driver share: tools that work elsewhere, and post their answers back."""

from __future__ import annotations

import collections
import functools

from . import _native, _threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any, Protocol

    from ._job import Job

    class Cancellable(Protocol):
        def cancel(self) -> object: ...


class BaseDriver:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.run = job.run
        self._open: dict[int, Cancellable] = {}
        self._inbox: collections.deque[Callable[[], object]] = collections.deque()

    def wake(self) -> None:
        """Ends a wait. It is called from any thread, and from signal handlers."""
        raise NotImplementedError

    def start_task(self, number: int, function: Callable[[], Awaitable[object]]) -> Cancellable:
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

    def cancel(self) -> None:
        self.run.cancel()
        self.wake()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].cancel()
        self._inbox.clear()
        self.job.close(self.cancel)

    def on_call_event(self, kind: int, data: Any) -> None:
        if kind == _native.EVENT_CALL:
            self._start_call(*data)
        elif kind == _native.EVENT_DROP and data in self._open:
            self._open.pop(data).cancel()

    async def await_tool(self, number: int, function: Callable[[], Awaitable[object]]) -> None:
        try:
            outcome, raised = await function(), False
        except GeneratorExit:
            raise
        except BaseException as error:
            outcome, raised = error, True
        self.post(self._answer, number, outcome, raised)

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
