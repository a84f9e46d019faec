"""The OpenAI Agents SDK: `Agent(..., tools=[python_tool([...])])`."""

from __future__ import annotations

import base64
import uuid
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    RunContextWrapper,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    ToolOutputImage,
    ToolOutputText,
    ToolTimeoutError,
    UserError,
    default_tool_error_function,
    function_tool,
)
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext
from pydantic_core import to_json

from . import _prompt
from ._adapters import Tripwire, limited
from ._engine import Engine, arun
from ._json_arguments import json_arguments
from ._records import Limits
from ._schemas import annotation, schema_tool
from ._tools import Tool

__all__ = ["python_tool"]


class _HookError(UserError):
    """One of the agent's hooks raised during a program's call."""


# When the model calls a tool itself, these end the agent's run.
_FATAL = (
    _HookError,
    InputGuardrailTripwireTriggered,
    OutputGuardrailTripwireTriggered,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    ToolTimeoutError,
)


def python_tool(
    tools: Iterable[FunctionTool | Tool | Callable[..., Any]] = (),
    *,
    name: str = "run_python",
    limits: Limits | None = None,
    engine: Engine | None = None,
) -> FunctionTool:
    """A tool that runs each program in a fresh isolate, where it can call `tools`.

    A FunctionTool among them gets the run's context. One with a guard that only the runner can enforce, such
    as approval, is refused, since the runner does not see a program's calls.
    """
    given = [tool if isinstance(tool, (FunctionTool, Tool)) else Tool(tool) for tool in tools]

    def bound(context: ToolContext[Any] | None, tripwire: Tripwire) -> list[Tool]:
        return [_adapt(tool, context, tripwire) if isinstance(tool, FunctionTool) else tool for tool in given]

    async def run_python(
        context: ToolContext[Any], code: str
    ) -> str | list[ToolOutputText | ToolOutputImage]:
        tripwire = Tripwire(*_FATAL)
        execution = context.run_config.tool_execution if context.run_config else None
        most = execution.max_function_tool_concurrency if execution else None
        result = await (engine.arun if engine else arun)(
            code,
            tools=limited(bound(context, tripwire), most),
            limits=limits,
            cancel=tripwire.cancel,
            returns="brief",
        )
        tripwire.check()
        images = [
            ToolOutputImage(image_url=f"data:{kind};base64,{base64.b64encode(data).decode()}")
            for kind, data in _prompt.images(result)
        ]
        return [ToolOutputText(text=_prompt.report(result)), *images] if images else _prompt.report(result)

    return function_tool(
        run_python,
        name_override=name,
        description_override=_prompt.describe(bound(None, Tripwire())),
        failure_error_function=_text_unless_fatal,
    )


def _text_unless_fatal(context: RunContextWrapper[Any], error: Exception) -> str:
    if isinstance(error, _FATAL):
        raise error
    return default_tool_error_function(context, error)


def _refuse_guarded(tool: FunctionTool) -> None:
    guards = {
        "needs_approval": tool.needs_approval,
        "tool_input_guardrails": tool.tool_input_guardrails,
        "tool_output_guardrails": tool.tool_output_guardrails,
        "is_enabled": tool.is_enabled is not True,
        'allowed_callers without "programmatic"': tool.allowed_callers is not None
        and "programmatic" not in tool.allowed_callers,
    }
    if found := [guard for guard, is_set in guards.items() if is_set]:
        raise ValueError(
            f"the tool {tool.name!r} has {' and '.join(found)}, which a program's calls would go around: "
            "give it to the agent directly"
        )


async def _hook(running: Awaitable[None], tool: FunctionTool) -> None:
    try:
        await running
    except _FATAL:
        raise
    except Exception as error:
        raise _HookError(f"a hook failed for the tool {tool.name!r}: {error}") from error


async def _invoke(tool: FunctionTool, context: ToolContext[Any]) -> Any:
    """Calls the tool as the runner would, between the agent's hooks."""
    agent = context.agent
    if isinstance(agent, Agent) and agent.hooks:
        await _hook(agent.hooks.on_tool_start(context, agent, tool), tool)
    value = await invoke_function_tool(function_tool=tool, context=context, arguments=context.tool_arguments)
    if isinstance(agent, Agent) and agent.hooks:
        await _hook(agent.hooks.on_tool_end(context, agent, tool, value), tool)
    return value


def _adapt(tool: FunctionTool, outer: ToolContext[Any] | None, tripwire: Tripwire) -> Tool:
    _refuse_guarded(tool)
    # The SDK has no public way to tell which tools came from an MCP server.
    is_mcp = tool._mcp_tool_binding is not None

    async def call(arguments: dict[str, Any]) -> Any:
        assert outer is not None
        if is_mcp and outer.agent and outer.agent.mcp_config.get("tool_needs_approval"):
            raise RuntimeError(
                f"{tool.name} falls under the agent's tool_needs_approval, which a program cannot wait for"
            )
        sent = json_arguments(
            arguments, tool.params_json_schema, default="base64" if is_mcp else "text", allow_nan=not is_mcp
        )
        context = ToolContext.from_agent_context(
            outer, f"call_{uuid.uuid4().hex}", tool_name=tool.name, tool_arguments=to_json(sent).decode()
        )
        with tripwire.watching():
            return await _invoke(tool, context)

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
