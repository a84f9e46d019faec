"""Pydantic AI: `Agent(..., toolsets=[IsoletToolset(toolset)])`."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext, ToolDenied, UserError
from pydantic_ai.messages import ToolCallPart, ToolReturn
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.tools import AgentDepsT, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from typing_extensions import TypedDict

from . import _prompt
from ._engine import Engine, arun
from ._records import Limits
from ._schemas import annotation, schema_tool
from ._tools import Tool

__all__ = ["IsoletToolset"]


class _Arguments(TypedDict):
    code: str


_VALIDATOR: Any = TypeAdapter(_Arguments).validator


@dataclass(kw_only=True)
class _RunCode(ToolsetTool[AgentDepsT]):
    inner: dict[str, ToolsetTool[AgentDepsT]]


def _is_ordinary(tool: ToolDefinition) -> bool:
    return tool.kind == "function" and not (tool.defer_loading or tool.unless_native)


@dataclass
class IsoletToolset(WrapperToolset[AgentDepsT]):
    """Offers a toolset as one `run_code` tool, whose programs call its tools as functions.

    A tool that needs approval, runs elsewhere or is loaded on demand stays a tool of its own.
    With `awaitable`, programs await the functions. `max_retries` is how many programs in a row may fail.
    """

    _: KW_ONLY
    name: str = "run_code"
    awaitable: bool = False
    max_retries: int = 3
    limits: Limits | None = None
    engine: Engine | None = None

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        tools = await self.wrapped.get_tools(ctx)
        inner = {name: tool for name, tool in tools.items() if _is_ordinary(tool.tool_def)}
        others = {name: tool for name, tool in tools.items() if name not in inner}
        if self.name in others:
            raise UserError(
                f"the wrapped toolset has a tool named {self.name!r}: give IsoletToolset another name"
            )
        definition = ToolDefinition(
            name=self.name,
            description=_prompt.describe(_Calls(self.wrapped, inner, ctx).tools(self.awaitable)),
            parameters_json_schema=_prompt.code_schema(),
            sequential=any(tool.tool_def.sequential for tool in inner.values()),
        )
        run_code = _RunCode(
            toolset=self,
            tool_def=definition,
            max_retries=self.max_retries,
            args_validator=_VALIDATOR,
            inner=inner,
        )
        return {self.name: run_code, **others}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        if not isinstance(tool, _RunCode):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        run = arun if self.engine is None else self.engine.arun
        tools = _Calls(self.wrapped, tool.inner, ctx).tools(self.awaitable)
        result = await run(tool_args["code"], tools=tools, limits=self.limits)
        if not result.ok:
            raise ModelRetry(_prompt.report(result))
        return _prompt.report(result)


class _Calls:
    """One program's calls. They take the agent's own path, with its validation and hooks."""

    def __init__(
        self, toolset: AbstractToolset[Any], tools: dict[str, ToolsetTool[Any]], ctx: RunContext[Any]
    ) -> None:
        capability = ctx.tool_manager.root_capability if ctx.tool_manager else None
        self._manager = ToolManager(toolset=toolset, root_capability=capability, ctx=ctx, tools=tools)
        self._ids = (f"{ctx.tool_call_id}-{number}" for number in itertools.count(1))
        in_turn = self._manager.get_parallel_execution_mode() == "sequential" or any(
            tool.sequential for tool in self._manager.tool_defs
        )
        self._turn = asyncio.Lock() if in_turn else contextlib.nullcontext()

    def tools(self, awaitable: bool) -> list[Tool]:
        return [self._tool(definition, awaitable) for definition in self._manager.tool_defs]

    def _tool(self, definition: ToolDefinition, awaitable: bool) -> Tool:
        async def call(arguments: dict[str, Any]) -> Any:
            part = ToolCallPart(definition.name, arguments, next(self._ids))
            try:
                async with self._turn:
                    value = await self._manager.handle_call(part, wrap_validation_errors=False)
            except (ApprovalRequired, CallDeferred):
                raise RuntimeError(
                    f"{definition.name} needs approval or a later answer, which a program cannot wait for"
                ) from None
            if isinstance(value, ToolDenied):
                raise RuntimeError(value.message)
            return value.return_value if isinstance(value, ToolReturn) else value

        returns = definition.return_schema or {}
        return schema_tool(
            call,
            name=definition.name,
            description=definition.description,
            schema=definition.parameters_json_schema,
            returns=annotation(returns, returns),
            awaitable=awaitable,
        )
