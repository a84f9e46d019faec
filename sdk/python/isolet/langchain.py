"""LangChain and LangGraph: `create_agent(model, tools=[python_tool([...])])`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, get_args, get_type_hints

from langchain_core.messages.tool import ToolMessage, ToolOutputMixin
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, ToolException
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel, Field

from . import _prompt
from ._engine import Engine, arun, run
from ._guards import limited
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

    A program's failure comes back as a ToolMessage whose status is "error". A tool that needs the graph's
    state, store or runtime is refused, since the graph does not see a program's calls.
    """
    given = list(tools)
    blocking, awaited = ([_adapt(tool, is_async) for tool in given] for is_async in (False, True))

    def run_blocking(code: str) -> str:
        return _text((engine.run if engine else run)(code, tools=_limited(blocking), limits=limits))

    async def run_awaited(code: str) -> str:
        return _text(await (engine.arun if engine else arun)(code, tools=_limited(awaited), limits=limits))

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


def _limited(tools: list[Tool]) -> list[Tool]:
    return limited(tools, ensure_config().get("max_concurrency"))


def _injected(tool: BaseTool) -> dict[str, bool]:
    """The arguments that a model may not give, and for each whether a graph would fill it in."""
    annotations = get_all_basemodel_annotations(tool.get_input_schema())
    # The only account that LangChain keeps of them is its filter for callbacks.
    names = dict.fromkeys([*annotations, *tool._injected_args_keys])
    hidden = names.keys() - tool._filter_injected_args(names).keys() - {"callbacks", "run_manager"}
    if hidden - annotations.keys():
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        annotations = get_type_hints(function, include_extras=True) | annotations

    def is_left_to_caller(name: str) -> bool:
        marks = get_args(annotations.get(name))[1:]
        return any(mark is InjectedToolArg or type(mark) is InjectedToolArg for mark in marks)

    return {name: not is_left_to_caller(name) for name in sorted(hidden)}


def _refuse_guarded(tool: BaseTool, injected: dict[str, bool]) -> None:
    guards = [f"the injected argument {name!r}" for name, by_graph in injected.items() if by_graph]
    if set((tool.extras or {}).get("allowed_callers", ["any"])) <= {"direct"}:
        guards.append("allowed_callers that leave out programs")
    if guards:
        raise ValueError(
            f"the tool {tool.name!r} has {' and '.join(guards)}, which a program's calls would go around: "
            "give it to the agent directly"
        )


def _adapt(tool: BaseTool | Tool | Callable[..., Any], is_async: bool) -> Tool:
    if not isinstance(tool, BaseTool):
        return tool if isinstance(tool, Tool) else Tool(tool)
    injected = _injected(tool)
    _refuse_guarded(tool, injected)

    def tool_call(arguments: dict[str, Any]) -> dict[str, Any]:
        if forged := sorted(injected.keys() & arguments):
            raise TypeError(f"{tool.name}() has no argument {forged[0]!r}")
        # Bare arguments with the key "type" could pass for a tool call. Without an id, the answer is bare too.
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
    )
