"""A session for the frameworks in which a model writes step after step, until it gives its answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ._engine import Engine, Session
from ._records import Limits
from ._result import Result
from ._tools import Tool


class Repl:
    """The session is opened by the first step, and again by the first after `close`."""

    def __init__(self, engine: Engine | None) -> None:
        self._engine = engine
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
        result = self.open().run(code, tools=tools, limits=limits, inputs=inputs)
        return result, self._answers[:1] if result.ok else []
