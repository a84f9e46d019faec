"""What adapters share to keep a framework's rules while a program makes the calls."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from ._job import Cancel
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


def limited(tools: list[Tool], most: int | None) -> list[Tool]:
    """The tools for one program, of whose calls at most `most` run at once."""
    if not most or not any(tool.awaitable or tool.early for tool in tools):
        return tools
    slots = asyncio.Semaphore(most)

    def in_a_slot(function: Callable[..., Any]) -> Callable[..., Any]:
        async def call(*args: Any, **kwargs: Any) -> Any:
            async with slots:
                if inspect.iscoroutinefunction(function):
                    return await function(*args, **kwargs)
                thread = asyncio.ensure_future(asyncio.to_thread(function, *args, **kwargs))
                try:
                    value = await asyncio.shield(thread)
                finally:
                    # A program can cancel its call, but not the thread, which keeps the slot.
                    await asyncio.wait([thread])
                return await value if inspect.isawaitable(value) else value

        return call

    return [
        Tool(
            tool.function and in_a_slot(tool.function),
            name=tool.name,
            description=tool.description,
            signature=tool.signature,
            awaitable=tool.awaitable,
            early=tool.early,
            final=tool.final,
        )
        for tool in tools
    ]
