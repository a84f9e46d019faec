"""What adapters share to run programs: guards that keep a framework's rules, and a session of steps."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _check, _threads
from ._async import in_thread
from ._engine import Engine, Session
from ._options import Cancel
from ._records import Limits
from ._result import Result
from ._tools import Tool


class Tripwire:
    """Carries an error that must end the agent's run past the program, which could catch a ToolError.

    Make each call under `watching`, give `cancel` to the run, and `check` once it has ended.
    """

    def __init__(self, *kinds: type[Exception]) -> None:
        self.cancel = Cancel()
        self._kinds = kinds
        self._error: Exception | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except self._kinds as error:
            self._error = self._error or error
            self.cancel.cancel()
            raise

    def check(self) -> None:
        if self._error is not None:
            raise self._error


def limited(tools: list[Tool], most: int | None, *, inline_wait: float | None = None) -> list[Tool]:
    """The tools for one program, of whose calls at most `most` run at once.

    A blocking run calls most tools on its own thread, where no limit can interrupt them. For such a run,
    `inline_wait` is how many seconds one of those may wait for a slot.
    """
    if not most or not any(tool.awaitable or tool.early for tool in tools):
        return tools
    slots = asyncio.Semaphore(most)

    async def in_a_slot(function: Callable[[], Any]) -> Any:
        async with slots:
            return await function()

    def in_its_place(tool: Tool, function: Callable[..., Any]) -> Callable[..., Any]:
        async def elsewhere(*args: Any, **kwargs: Any) -> Any:
            call = functools.partial(function, *args, **kwargs)
            return await in_a_slot(call if tool._is_async else functools.partial(_to_its_end, call))

        def inline(*args: Any, **kwargs: Any) -> Any:
            loop = _threads.private_loop()
            asyncio.run_coroutine_threadsafe(asyncio.wait_for(slots.acquire(), inline_wait), loop).result()
            try:
                value = function(*args, **kwargs)
            finally:
                loop.call_soon_threadsafe(slots.release)
            return in_a_slot(lambda: value) if inspect.isawaitable(value) else value

        return elsewhere if inline_wait is None or tool._is_async or tool.early else inline

    placed = [tool.function and in_its_place(tool, tool.function) for tool in tools]
    return [
        tool._calling(each, inspect.iscoroutinefunction(each))
        for tool, each in zip(tools, placed, strict=True)
    ]


async def _to_its_end(function: Callable[[], Any]) -> Any:
    """A program can cancel its call but not the thread, so this waits for the thread even when cancelled."""
    thread = asyncio.ensure_future(in_thread(function))
    try:
        value = await asyncio.shield(thread)
    finally:
        await asyncio.wait([thread])
    return await value if inspect.isawaitable(value) else value


# ---- Steps in a session ----


class Repl:
    """A session for the frameworks in which a model writes step after step, until it gives its answer.

    It is opened by the first step, and again by the first after `close`.
    """

    def __init__(self, engine: Engine | None, check: bool) -> None:
        if check:
            _check.require()
        self._engine, self._check = engine, check
        self._session: Session | None = None
        self._answers: list[object] = []

    def open(self) -> Session:
        if self._session is None:
            self._session = Session(engine=self._engine)
        return self._session

    def close(self) -> None:
        self._session = None

    def final_tool(self, function: Callable[..., object], **declaration: Any) -> Tool:
        """A tool that ends the step. Its answer stays on the host, so it may be any object."""

        def answer(*args: Any, **kwargs: Any) -> None:
            self._answers.append(function(*args, **kwargs))

        return Tool(answer, final=True, **declaration)

    def step(
        self, code: str, tools: list[Tool], limits: Limits, inputs: Mapping[str, Any] | None = None
    ) -> tuple[Result, list[object]]:
        """The result, and a list that holds the final answer if there was one."""
        self._answers = []
        result = self.open().run(
            code, tools=tools, limits=limits, inputs=inputs, returns="brief", check=self._check and bool(code)
        )
        return result, self._answers[:1] if result.ok else []
