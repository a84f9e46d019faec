"""LangChain and LangGraph: `create_agent(model, tools=[python_tool([...])])`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel, Field

from . import _prompt
from ._engine import Engine, arun, run
from ._records import Limits
from ._result import Result
from ._schemas import schema_tool
from ._tools import Tool

__all__ = ["python_tool"]


class _Arguments(BaseModel):
    code: str = Field(description=_prompt.CODE)


def python_tool(
    tools: Iterable[BaseTool | Tool | Callable[..., Any]] = (),
    *,
    name: str = "run_python",
    limits: Limits | None = None,
    engine: Engine | None = None,
) -> BaseTool:
    """A tool that runs each program in a fresh isolate, where it can call `tools`.

    A program's failure comes back as a ToolMessage whose status is "error".
    """
    given = list(tools)
    blocking, awaited = ([_adapt(tool, is_async) for tool in given] for is_async in (False, True))

    def run_blocking(code: str) -> str:
        return _text((engine.run if engine else run)(code, tools=blocking, limits=limits))

    async def run_awaited(code: str) -> str:
        return _text(await (engine.arun if engine else arun)(code, tools=awaited, limits=limits))

    return StructuredTool(
        name=name,
        description=_prompt.describe(blocking),
        args_schema=_Arguments,
        func=run_blocking,
        coroutine=run_awaited,
        handle_tool_error=True,
    )


def _text(result: Result) -> str:
    if not result.ok:
        raise ToolException(_prompt.report(result))
    return _prompt.report(result)


def _adapt(tool: BaseTool | Tool | Callable[..., Any], is_async: bool) -> Tool:
    if not isinstance(tool, BaseTool):
        return tool if isinstance(tool, Tool) else Tool(tool)

    async def call_awaited(arguments: dict[str, Any]) -> Any:
        return await tool.ainvoke(arguments)

    only_async = getattr(tool, "coroutine", None) and not getattr(tool, "func", None)
    return schema_tool(
        call_awaited if is_async or only_async else tool.invoke,
        name=tool.name,
        description=tool.description,
        schema=convert_to_openai_function(tool).get("parameters", {}),
    )
