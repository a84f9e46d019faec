"""The OpenAI Agents SDK: `Agent(..., tools=[python_tool([...])])`.

The runner can interrupt a tool in only one way: when the tool is an agent, one of whose own tools needs approval.
So a program that calls such a tool pauses, and goes on inside an agent whose model is `_Clerk`. That makes the
program's calls as its own, and has the paused program in its messages, and so in the run's saved state.
"""

from __future__ import annotations

import base64
import contextvars
import copy
import json
import uuid
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from agents import (
    Agent,
    FunctionTool,
    InputGuardrailTripwireTriggered,
    Model,
    ModelResponse,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    RunContextWrapper,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    ToolOutputImage,
    ToolOutputText,
    ToolTimeoutError,
    Usage,
    UserError,
    default_tool_error_function,
    function_tool,
)
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import invoke_function_tool, resolve_function_tool_failure_error_function
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from pydantic_core import to_json

from . import _prompt
from ._adapters import Tripwire, limited
from ._engine import Engine
from ._json_arguments import json_arguments
from ._programs import Paused, Question, Runner, Sessions, as_text, conversation, from_text, outcome
from ._records import Limits
from ._result import Result
from ._schemas import Returns, or_text, returning, returning_as, schema_tool
from ._tools import Tool, signature_of

__all__ = ["python_tool"]


class _MisuseError(UserError):
    """A hook raised during a program's call, or the run lacks an option. A model could do nothing about it."""


# When the model calls a tool itself, these end the agent's run.
_FATAL = (
    _MisuseError,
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
    check: bool = False,
    sessions: Sessions | None = None,
) -> FunctionTool:
    """A tool that runs each program in a fresh isolate, where it can call `tools`.

    A FunctionTool among them gets the run's context, and one that needs approval interrupts the run. One with
    another guard that only the runner can enforce is refused, since the runner does not see a program's calls.
    With `sessions`, which is a dict or the like, each `RunConfig.group_id` keeps a session there.
    """
    given = [tool if isinstance(tool, (FunctionTool, Tool)) else Tool(tool) for tool in tools]
    runner = Runner.of(engine, limits, check, sessions)
    asking: list[Any] = [
        _for_clerk(tool) for tool in given if isinstance(tool, FunctionTool) and _may_ask(tool)
    ]
    clerk = Agent(f"{name} program", model=_Clerk(), tools=asking)

    def bound(context: ToolContext[Any] | None, tripwire: Tripwire) -> list[Tool]:
        return [_adapt(tool, context, tripwire) if isinstance(tool, FunctionTool) else tool for tool in given]

    async def run_python(
        context: ToolContext[Any], code: str
    ) -> str | list[ToolOutputText | ToolOutputImage]:
        tripwire, config = Tripwire(*_FATAL), context.run_config or RunConfig()
        most = config.tool_execution.max_function_tool_concurrency if config.tool_execution else None
        is_new = _inner_run(context) is None  # a paused program knows its own conversation
        try:
            key = conversation(runner, config.group_id, "RunConfig(group_id=...)") if is_new else None
        except ValueError as error:
            raise _MisuseError(str(error)) from None
        program = _Program(runner, limited(bound(context, tripwire), most), key, context, tripwire)
        if is_new:
            program.ending = await runner.start(code, program.tools, key, tripwire.cancel)
            tripwire.check()
        if not isinstance(program.ending, Result):
            await program.go_on_in(clerk)
        if not isinstance(program.ending, Result):
            return "The program is waiting for approval."  # the runner does not show this
        images = [
            ToolOutputImage(image_url=f"data:{kind};base64,{base64.b64encode(data).decode()}")
            for kind, data in _prompt.images(program.ending)
        ]
        report = _prompt.report(program.ending)
        return [ToolOutputText(text=report), *images] if images else report

    tool = function_tool(
        run_python,
        name_override=name,
        description_override=runner.describe(bound(None, Tripwire())),
        failure_error_function=_text_unless_fatal,
    )
    if asking:  # a saved state names its agents, and finds them again by these
        tool._is_agent_tool, tool._agent_instance = True, clerk
    return tool


def _text_unless_fatal(context: RunContextWrapper[Any], error: Exception) -> str:
    if isinstance(error, _FATAL):
        raise error
    return default_tool_error_function(context, error)


def _refuse_guarded(tool: FunctionTool) -> None:
    guards = {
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
        raise _MisuseError(f"a hook failed for the tool {tool.name!r}: {error}") from error


async def _invoke(tool: FunctionTool, context: ToolContext[Any]) -> Any:
    """Calls the tool as the runner would, between the agent's hooks."""
    agent = context.agent
    if isinstance(agent, Agent) and agent.hooks and _inner_run(context) is None:
        await _hook(agent.hooks.on_tool_start(context, agent, tool), tool)
    value = await invoke_function_tool(function_tool=tool, context=context, arguments=context.tool_arguments)
    if getattr(_inner_run(context), "interruptions", None):
        return None
    if isinstance(agent, Agent) and agent.hooks:
        await _hook(agent.hooks.on_tool_end(context, agent, tool, value), tool)
    if tool.output_json_schema and isinstance(value, str):
        try:
            return json.loads(value)
        except ValueError:
            raise RuntimeError(value) from None
    return value


def _returns(tool: FunctionTool) -> Returns:
    function = getattr(tool, "__wrapped__", None)
    if tool.output_json_schema and (function is None or tool._output_type_adapter is None):
        return returning(tool.output_json_schema)
    if function is None or tool._is_agent_tool:
        return returning({})
    adapter = tool._output_type_adapter
    returns = returning_as(function, lambda given: given if adapter is None else adapter._type)
    fails_as_text = resolve_function_tool_failure_error_function(tool) or (
        tool.timeout_seconds is not None and tool.timeout_behavior == "error_as_result"
    )
    return or_text(returns) if fails_as_text and not tool.output_json_schema else returns


def _adapt(tool: FunctionTool, outer: ToolContext[Any] | None, tripwire: Tripwire) -> Tool:
    _refuse_guarded(tool)
    # The SDK has no public way to tell which tools came from an MCP server.
    is_mcp = tool._mcp_tool_binding is not None
    schema, nullable = _with_optional_defaults(tool.params_json_schema)
    signature = signature_of(tool.__wrapped__) if hasattr(tool, "__wrapped__") else None
    defaulted = (
        {each.name for each in signature.parameters.values() if each.default is None} if signature else ()
    )
    nullable = [name for name in nullable if name not in defaulted]

    async def call(arguments: dict[str, Any]) -> Any:
        assert outer is not None
        if is_mcp and outer.agent and outer.agent.mcp_config.get("tool_needs_approval"):
            raise RuntimeError(
                f"{tool.name} falls under the agent's tool_needs_approval, which a program cannot wait for"
            )
        sent = json_arguments(
            dict.fromkeys(nullable) | arguments,
            tool.params_json_schema,
            default="base64" if is_mcp else "text",
            allow_nan=not is_mcp,
        )
        text, call_id = to_json(sent).decode(), f"call_{uuid.uuid4().hex}"
        if _may_ask(tool) and not await _is_exempt(tool, outer, text, call_id):
            raise Question(text)
        context = ToolContext.from_agent_context(outer, call_id, tool_name=tool.name, tool_arguments=text)
        with tripwire.watching():
            return await _invoke(tool, context)

    return schema_tool(
        call,
        name=tool.name,
        description=tool.description,
        schema=schema,
        returns=_returns(tool),
    )


def _with_optional_defaults(schema: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """A strict schema calls every parameter required, and drops a default of None. So one that may be None is made
    optional whether it had that default or none, and is listed, to be sent as None."""
    properties = schema.get("properties", {})
    bare = [name for name in schema.get("required", ()) if "default" not in properties.get(name, {})]
    nullable = [name for name in bare if {"type": "null"} in properties.get(name, {}).get("anyOf", ())]
    properties = {
        name: {**each, "default": None} if name in nullable else each for name, each in properties.items()
    }
    return {
        **schema,
        "properties": properties,
        "required": [name for name in bare if name not in nullable],
    }, nullable


# ---- Approval ----

# These start the output of a call that was made. Any other is a person's words on why it was not.
_VALUE, _ERROR = "\x1eisolet-value:", "\x1eisolet-error:"


async def _is_exempt(tool: FunctionTool, context: ToolContext[Any], arguments: str, call_id: str) -> bool:
    """A pause for each call that turns out to need no approval would replay the program each time."""
    if not callable(tool.needs_approval) or tool._is_agent_tool:
        return False
    return (await evaluate_function_tool_approval(tool, context, arguments, call_id)).outcome == "invoke"


def _may_ask(tool: object, seen: frozenset[int] = frozenset()) -> bool:
    if getattr(tool, "needs_approval", False) or hasattr(tool, "on_approval_request"):
        return True
    agent = getattr(tool, "_agent_instance", None)
    if not isinstance(agent, Agent) or id(agent) in seen:
        return False
    return bool(agent.mcp_servers or agent.handoffs) or any(
        _may_ask(each, seen | {id(agent)}) for each in agent.tools
    )


def _inner_run(context: ToolContext[Any]) -> object:
    """What the SDK keeps of the agent that this call has run. Before the call, it means that the call is resumed."""
    scope = get_agent_tool_state_scope(context)
    return context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)


@dataclass
class _Program:
    runner: Runner
    tools: list[Tool]
    key: str | None
    context: ToolContext[Any]
    tripwire: Tripwire
    ending: Result | Paused | None = None

    async def go_on_in(self, clerk: Agent[Any]) -> None:
        """Until the program ends, or the clerk's run is interrupted."""
        outer = self.context.run_config or RunConfig()
        config = RunConfig(
            tracing_disabled=outer.tracing_disabled,
            trace_include_sensitive_data=outer.trace_include_sensitive_data,
            tool_error_formatter=outer.tool_error_formatter,
            tool_execution=outer.tool_execution,
        )
        tool = clerk.as_tool(
            self.context.tool_name, "", run_config=config, max_turns=1 << 30, failure_error_function=None
        )
        token = _program.set(self)
        try:
            text = _as_message(self.ending) if isinstance(self.ending, Paused) else ""
            await tool.on_invoke_tool(self.context, json.dumps({"input": text}))
        finally:
            _program.reset(token)
        self.tripwire.check()


_program: contextvars.ContextVar[_Program] = contextvars.ContextVar("isolet_program")


def _as_message(paused: Paused) -> str:
    return json.dumps([paused.text, paused.abouts])


def _for_clerk(tool: FunctionTool) -> FunctionTool:
    """With its need for approval, but with an output that is text, since a saved state keeps only that."""

    async def invoke(context: ToolContext[Any], _arguments: str) -> str:
        program = _program.get()
        context.agent, context.run_config = program.context.agent, program.context.run_config

        async def call() -> Any:
            with program.tripwire.watching():
                return await _invoke(tool, context)

        value = await outcome(call)
        if isinstance(value, BaseException):
            return _ERROR + as_text([type(value).__name__, str(value)])
        return _VALUE + as_text(value)

    twin = copy.copy(tool)
    twin.on_invoke_tool = invoke
    twin.output_json_schema = twin._output_type_adapter = twin.timeout_seconds = twin.allowed_callers = None
    twin.defer_loading = False
    return twin


class _Clerk(Model):
    """Each of its messages is a paused program, and the calls that follow are those that the program waits for."""

    async def get_response(
        self, system_instructions: object, input: Any, *_args: Any, **_kwargs: Any
    ) -> ModelResponse:
        program = _program.get()
        last = max(place for place, item in enumerate(input) if "role" in item)
        content = input[last]["content"]
        ending: Result | Paused = Paused(
            *json.loads(content if isinstance(content, str) else content[0]["text"])
        )
        answers = {
            int(item["call_id"].rpartition("_")[2]): _answer(item["output"])
            for item in input[last:]
            if item.get("type") == "function_call_output"
        }
        if answers and isinstance(ending, Paused):
            ending = await program.runner.resume(
                ending, answers, program.tools, program.key, program.tripwire.cancel
            )
        program.ending = ending
        text = ResponseOutputText(
            type="output_text",
            text=_as_message(ending) if isinstance(ending, Paused) else "ended",
            annotations=[],
        )
        output: list[Any] = [
            ResponseOutputMessage(
                id=f"msg_{uuid.uuid4().hex}",
                type="message",
                role="assistant",
                status="completed",
                content=[text],
            )
        ]
        for call, arguments in (
            zip(ending.calls, ending.abouts, strict=True) if isinstance(ending, Paused) else ()
        ):
            call_id = f"call_{uuid.uuid4().hex}_{call.id}"
            output.append(
                ResponseFunctionToolCall(
                    type="function_call", call_id=call_id, name=call.name, arguments=arguments
                )
            )
        return ModelResponse(output=output, usage=Usage(), response_id=None)

    def stream_response(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise NotImplementedError("its run is never streamed")


def _answer(output: object) -> object:
    text = str(output)
    if text.startswith(_ERROR):
        kind, message = from_text(text.removeprefix(_ERROR))
        return (
            RuntimeError(message)
            if kind in ("RuntimeError", "Exception")
            else type(kind, (Exception,), {})(message)
        )
    return from_text(text.removeprefix(_VALUE)) if text.startswith(_VALUE) else RuntimeError(text)
