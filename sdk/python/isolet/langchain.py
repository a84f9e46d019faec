"""LangChain and LangGraph: `create_agent(model, tools=[python_tool([...])])`."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, get_args, get_type_hints

from langchain_core.messages.tool import ToolMessage, ToolOutputMixin
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, ToolException
from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel, Field

from . import _prompt
from ._adapters import limited
from ._engine import Engine
from ._programs import Paused, Runner, Sessions, at_once, conversation
from ._records import Limits
from ._result import Result
from ._schemas import Returns, or_text, returning_as, schema_tool
from ._tools import Tool, inspect_function

__all__ = ["python_tool"]


class _Arguments(BaseModel):
    code: str = Field(description=_prompt.CODE)


def python_tool(
    tools: Iterable[BaseTool | Tool | Callable[..., Any]] = (),
    *,
    name: str = "run_python",
    limits: Limits | None = None,
    engine: Engine | None = None,
    check: bool = False,
    sessions: Sessions | None = None,
) -> BaseTool:
    """A tool that runs each program in a fresh isolate, where it can call `tools`.

    A program's failure comes back as a ToolMessage whose status is "error". A tool that needs the graph's
    state, store or runtime is refused, since the graph does not see a program's calls. A tool's `interrupt()` pauses
    the program and the graph. With `sessions`, which is a dict or the like, each `thread_id` keeps a session there.
    """
    given = list(tools)
    blocking, awaited = ([_adapt(tool, is_async) for tool in given] for is_async in (False, True))

    runner = Runner.of(engine, limits, check, sessions)

    def run_blocking(code: str) -> _Content:
        return at_once(_run(dataclasses.replace(runner, blocking=True), code, blocking))

    async def run_awaited(code: str) -> _Content:
        return await _run(runner, code, awaited)

    return StructuredTool(
        name=name,
        description=runner.describe(blocking),
        args_schema=_Arguments,
        func=run_blocking,
        coroutine=run_awaited,
        handle_tool_error=True,
    )


_Content = str | list[dict[str, str]]


async def _run(runner: Runner, code: str, tools: list[Tool]) -> _Content:
    config = ensure_config()
    key = conversation(runner, config["configurable"].get("thread_id"), "a thread_id in its config")
    wait = (runner.limits or Limits()).wall if runner.blocking else None
    limit = functools.partial(limited, most=config.get("max_concurrency"), inline_wait=wait)
    content: _Content
    if "__pregel_scratchpad" in config["configurable"]:
        from . import _langgraph

        is_ok, content = await _langgraph.run(runner, code, tools, key, config, limit, _reply)
    else:
        result = await runner.start(code, limit(tools), key)
        assert not isinstance(result, Paused)
        is_ok, content = _reply(result)
    if not is_ok:
        raise ToolException(content)
    return content


def _reply(result: Result) -> tuple[bool, _Content]:
    images = [
        {"type": "image", "base64": base64.b64encode(data).decode(), "mime_type": kind}
        for kind, data in _prompt.images(result) * result.ok
    ]
    text = _prompt.report(result)
    return result.ok, [{"type": "text", "text": text}, *images] if images else text


def _injected(tool: BaseTool) -> dict[str, bool]:
    """The arguments that a model may not give, and for each whether a graph would fill it in."""
    annotations = get_all_basemodel_annotations(tool.get_input_schema())
    # The only account that LangChain keeps of them is its filter for callbacks.
    names = dict.fromkeys([*annotations, *tool._injected_args_keys])
    hidden = names.keys() - tool._filter_injected_args(names).keys() - {"callbacks", "run_manager"}
    if hidden - annotations.keys():
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        annotations = get_type_hints(function, include_extras=True) | annotations
    return {name: _is_from_graph(annotations.get(name)) for name in sorted(hidden)}


def _is_from_graph(annotation: object) -> bool:
    if isinstance(annotation, str):
        return "InjectedToolArg" not in annotation
    return not any(
        mark is InjectedToolArg or type(mark) is InjectedToolArg for mark in get_args(annotation)[1:]
    )


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """Annotations stay text if one of them cannot be evaluated. Some built-in functions have no signature."""
    for eval_str in True, False:
        with contextlib.suppress(Exception):
            return inspect.signature(function, eval_str=eval_str)
    return inspect.Signature()


def _without_injected(tool: Tool) -> Tool:
    """LangChain would make a tool of a bare function, so its marks hold here too."""
    if (function := tool.function) is None:
        return tool
    whole = _signature(function)
    injected = {
        name: _is_from_graph(each.annotation)
        for name, each in whole.parameters.items()
        if _is_injected_arg_type(each.annotation)
        or (isinstance(each.annotation, str) and re.search(r"\bInjected|\bToolRuntime\b", each.annotation))
    }
    if not injected:
        return tool
    _refuse_guarded(tool.name, injected, None)

    def checked(*args: Any, **kwargs: Any) -> Any:
        _refuse_forged(tool.name, injected, whole.bind_partial(*args, **kwargs).arguments)
        return function(*args, **kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await checked(*args, **kwargs)

    guarded = tool._calling(awaited if tool._is_async else checked, tool._is_async)
    if callable(guarded._origin):  # and not a signature that was given
        guarded._origin = functools.partial(guarded._origin, **injected)
        guarded._declaration = (
            tool.name,
            inspect_function(guarded._origin).signature,
            *tool._declaration[2:],
        )
    return guarded


def _refuse_forged(name: str, injected: dict[str, bool], arguments: dict[str, Any]) -> None:
    if forged := sorted(injected.keys() & arguments):
        raise TypeError(f"{name}() has no argument {forged[0]!r}")


def _refuse_guarded(name: str, injected: dict[str, bool], callers: list[str] | None) -> None:
    guards = [f"the injected argument {each!r}" for each, by_graph in injected.items() if by_graph]
    if callers is not None and set(callers) <= {"direct"}:
        guards.append("allowed_callers that leave out programs")
    if guards:
        raise ValueError(
            f"the tool {name!r} has {' and '.join(guards)}, which a program's calls would go around: "
            "give it to the agent directly"
        )


def _returns(tool: BaseTool) -> Returns:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    has_artifact = tool.response_format == "content_and_artifact"
    returns = returning_as(function, lambda given: (*get_args(given), Any)[0] if has_artifact else given)
    return or_text(returns) if tool.handle_tool_error or tool.handle_validation_error else returns


def _adapt(tool: BaseTool | Tool | Callable[..., Any], is_async: bool) -> Tool:
    if not isinstance(tool, BaseTool):
        return _without_injected(tool if isinstance(tool, Tool) else Tool(tool))
    injected = _injected(tool)
    _refuse_guarded(tool.name, injected, (tool.extras or {}).get("allowed_callers"))

    def tool_call(arguments: dict[str, Any]) -> dict[str, Any]:
        _refuse_forged(tool.name, injected, arguments)
        if arguments.get("type") != "tool_call":
            return arguments
        # These would pass for a whole tool call, so they go inside one. Without an id, the answer stays bare.
        return {"type": "tool_call", "name": tool.name, "args": arguments, "id": None}

    def checked(value: object) -> object:
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, ToolOutputMixin) and not isinstance(item, ToolMessage):
                raise RuntimeError(
                    f"{tool.name} returned a Command, which a program cannot pass to the graph"
                )
        return value

    def call_blocking(arguments: dict[str, Any]) -> Any:
        return checked(tool.invoke(tool_call(arguments)))

    async def call_awaited(arguments: dict[str, Any]) -> Any:
        return checked(await tool.ainvoke(tool_call(arguments)))

    only_async = getattr(tool, "coroutine", None) and not getattr(tool, "func", None)
    return schema_tool(
        call_awaited if is_async or only_async else call_blocking,
        name=tool.name,
        description=tool.description,
        schema=convert_to_openai_function(tool).get("parameters", {}),
        returns=_returns(tool),
    )
