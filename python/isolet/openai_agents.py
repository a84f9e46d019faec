"""The OpenAI Agents SDK: `Agent(..., tools=[python_tool([...])])`."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable
from typing import Any

from agents import FunctionTool, function_tool
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext
from pydantic_core import to_json

from . import _prompt
from ._engine import Engine, arun
from ._records import Limits
from ._schemas import annotation, schema_tool
from ._tools import Tool

__all__ = ["python_tool"]


def python_tool(
    tools: Iterable[FunctionTool | Tool | Callable[..., Any]] = (),
    *,
    name: str = "run_python",
    limits: Limits | None = None,
    engine: Engine | None = None,
) -> FunctionTool:
    """A tool that runs each program in a fresh isolate, where it can call `tools`.

    A FunctionTool among them gets the run's context. One with approvals, guardrails or `is_enabled` is
    refused, since the runner that enforces those does not see a program's calls.
    """
    given = [tool if isinstance(tool, (FunctionTool, Tool)) else Tool(tool) for tool in tools]

    def bound(context: ToolContext[Any] | None) -> list[Tool]:
        return [_adapt(tool, context) if isinstance(tool, FunctionTool) else tool for tool in given]

    async def run_python(context: ToolContext[Any], code: str) -> str:
        return _prompt.report(
            await (engine.arun if engine else arun)(code, tools=bound(context), limits=limits)
        )

    return function_tool(run_python, name_override=name, description_override=_prompt.describe(bound(None)))


def _adapt(tool: FunctionTool, outer: ToolContext[Any] | None) -> Tool:
    guarded = tool.needs_approval or tool.tool_input_guardrails or tool.tool_output_guardrails
    if guarded or tool.is_enabled is not True:
        raise ValueError(
            f"the tool {tool.name!r} has approvals, guardrails or is_enabled, which a program's calls would "
            "go around: give it to the agent directly"
        )

    async def call(arguments: dict[str, Any]) -> Any:
        assert outer is not None
        text = to_json(arguments).decode()
        context = ToolContext.from_agent_context(
            outer, f"call_{uuid.uuid4().hex}", tool_name=tool.name, tool_arguments=text
        )
        return await invoke_function_tool(function_tool=tool, context=context, arguments=text)

    returns = tool.output_json_schema or {}
    return schema_tool(
        call,
        name=tool.name,
        description=tool.description,
        schema=_with_optional_defaults(tool.params_json_schema),
        returns=annotation(returns, returns),
    )


def _with_optional_defaults(schema: dict[str, Any]) -> dict[str, Any]:
    """A strict schema calls every parameter required, even one that has a default or may be None."""
    required = [
        name
        for name, each in schema.get("properties", {}).items()
        if name in schema.get("required", ())
        and "default" not in each
        and {"type": "null"} not in each.get("anyOf", ())
    ]
    return {**schema, "required": required}
