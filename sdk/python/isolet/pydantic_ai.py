"""Pydantic AI: `Agent(..., capabilities=[IsoletCapability()])`, or `toolsets=[IsoletToolset(toolset)]`.

An agent guards its tools in two places. Its hooks run at each call, and a program's calls get them from a
ToolManager. Its `prepare_tools` hooks and its capabilities' toolset wrappers are layers around all of its
toolsets. The capability sits outside those layers, so a program's calls pass through them. A toolset sits
inside them, where they see only `run_code`, so it builds the same layers again around its own tools.

When a program's call needs approval, `run_code` asks for it, and the paused program goes into the metadata of
the model's message. So it is in the history that the next run is given.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
import itertools
import secrets
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, get_args, get_origin

import anyio
from pydantic import TypeAdapter
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    CallToolsNode,
    ModelRetry,
    RunContext,
    ToolApproved,
    ToolDenied,
    UserError,
)
from pydantic_ai._run_context import ToolNamePath, without_tool_name_path
from pydantic_ai._usage_attribution import record_tool_call
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ConcurrencyLimitExceeded, UsageLimitExceeded
from pydantic_ai.messages import BinaryContent, ModelResponse, ToolCallPart, ToolReturn, ToolReturnPart
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.tools import AgentDepsT, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, ToolsetTool, WrapperToolset
from pydantic_ai.toolsets.function import _exposed_tool_name
from pydantic_core import to_jsonable_python
from typing_extensions import Self, TypedDict

from . import _prompt
from ._adapters import Tripwire
from ._engine import Engine
from ._programs import Paused, Question, Runner, Sessions, conversation, outcome
from ._records import Limits
from ._result import Result
from ._schemas import Returns, returning, returning_as, schema_tool
from ._tools import Tool

try:
    from pydantic_ai._usage_reservations import ToolCallReservation, reserved_tool_calls
except ImportError:  # its name in 2.82
    from pydantic_ai._tool_call_reservations import ToolCallReservation, reserved_tool_calls  # type: ignore[import-not-found,no-redef]

__all__ = ["IsoletCapability", "IsoletToolset"]

_Tools = dict[str, ToolsetTool[Any]]


class _Arguments(TypedDict):
    code: str


_ARGUMENTS = TypeAdapter(_Arguments)
# An approval may replace the arguments with those of the program's call, so `call_tool` checks them.
_VALIDATOR: Any = TypeAdapter(dict[str, Any]).validator


@dataclass(kw_only=True)
class _RunCode(ToolsetTool[AgentDepsT]):
    source: AbstractToolset[AgentDepsT]
    inner: _Tools


def _is_ordinary(tool: ToolDefinition) -> bool:
    """Whether a program may call it. The agent treats each of the others in a way that a program would undo."""
    conditional = tool.defer_loading or tool.unless_native or tool.with_native or tool.unless_tool_kind
    is_public = tool.ui_visibility in (None, "public")
    return tool.kind in ("function", "unapproved") and is_public and not (conditional or tool.tool_kind)


_KEY = "isolet"  # in a message's metadata: the programs of its calls. In an approval's: why it is really a denial


def _programs(
    ctx: RunContext[Any], call_id: str | None
) -> tuple[ModelResponse | None, dict[str, Any] | None]:
    """The latest message of the model's, and what it holds for that call."""
    response = next((each for each in reversed(ctx.messages) if isinstance(each, ModelResponse)), None)
    return response, ((response and response.metadata) or {}).get(_KEY, {}).get(call_id)


def _keep(ctx: RunContext[Any], entry: dict[str, Any]) -> None:
    response, _ = _programs(ctx, None)
    if response is None:
        raise UserError("a program can wait for approval only within an agent's run")
    metadata = response.metadata or {}
    response.metadata = {**metadata, _KEY: {**metadata.get(_KEY, {}), ctx.tool_call_id: entry}}


def _can_wait(ctx: RunContext[Any]) -> bool:
    """Whether DeferredToolRequests is among the run's output types."""
    try:
        return bool(ctx._output_submitter.ctx.deps.output_schema.allows_deferred_tools)  # type: ignore[union-attr]
    except AttributeError:  # then the agent will say so itself
        return True


def _returns(tool: ToolsetTool[Any]) -> Returns:
    """A function's value reaches the program as it is, and not as the JSON that its schema describes."""
    source: Any = tool
    while source is not None and not hasattr(source, "call_func"):
        source = getattr(source, "source_tool", None)
    function = getattr(getattr(source and source.call_func, "__self__", None), "function", None)
    if function is None:
        return returning(tool.tool_def.return_schema)
    return returning_as(
        function,
        lambda given: (*get_args(given), Any)[0] if ToolReturn in (given, get_origin(given)) else given,
    )


@dataclass
class _CodeToolset(WrapperToolset[AgentDepsT]):
    """Offers `run_code` in place of the ordinary tools of a toolset that is already guarded."""

    _: KW_ONLY
    name: str = "run_code"
    awaitable: bool = False
    max_retries: int = 3
    limits: Limits | None = None
    engine: Engine | None = None
    check: bool = False
    sessions: Sessions | None = None

    @property
    def _runner(self) -> Runner:
        return Runner.of(self.engine, self.limits, self.check, self.sessions)

    async def _guarded(
        self, tools: _Tools, ctx: RunContext[AgentDepsT]
    ) -> tuple[AbstractToolset[AgentDepsT], _Tools]:
        """The toolset through which a program calls `tools`, and what it makes of each, by the same keys."""
        return self.wrapped, tools

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        tools = await self.wrapped.get_tools(ctx)
        source, guarded = await self._guarded(tools, ctx)
        inner = {name: tool for name, tool in guarded.items() if _is_ordinary(tool.tool_def)}
        others = {
            name: tool
            for name, tool in tools.items()
            if name not in inner or inner[name].tool_def.kind == "unapproved"
        }
        if self.name in others:
            raise UserError(f"there is already a tool named {self.name!r}: give Isolet's another `name`")
        definition = ToolDefinition(
            name=self.name,
            description=self._runner.describe(_Calls(source, inner, ctx).tools(self.awaitable)),
            parameters_json_schema=_prompt.code_schema(),
            sequential=self.sessions is not None or any(tool.tool_def.sequential for tool in inner.values()),
        )
        run_code = _RunCode(
            toolset=self,
            tool_def=definition,
            max_retries=self.max_retries,
            args_validator=_VALIDATOR,
            source=source,
            inner=inner,
        )
        await self._follow_denials(run_code, ctx)
        return {self.name: run_code, **others}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        if not isinstance(tool, _RunCode):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        _, entry = _programs(ctx, ctx.tool_call_id)
        if entry and "report" in entry:  # the same history has been approved before
            return entry["report"]
        metadata = ctx.tool_call_metadata
        notes = metadata if isinstance(metadata, dict) else {}
        if entry is None:
            ending = await self._go_on(tool, ctx, dict(_ARGUMENTS.validate_python(tool_args)), None)
        elif not ctx.tool_call_approved or notes.get("question") not in (
            None,
            entry["abouts"][0]["question"],
        ):
            raise UserError("this is not an answer to the question that the program is waiting on")
        else:
            override = None if tool_args == {"code": entry["code"]} else tool_args
            ending = await self._go_on(tool, ctx, entry, notes.get(_KEY), override)
        if isinstance(ending, Paused):
            code = (entry or tool_args)["code"]
            _keep(ctx, {"tool": self.name, "code": code, "paused": ending.text, "abouts": ending.abouts})
            raise ApprovalRequired(ending.abouts[0])
        if entry:
            _keep(ctx, {"report": _prompt.report(ending)})
        if not ending.ok:
            raise ModelRetry(_prompt.report(ending))
        images = [BinaryContent(data, media_type=kind) for kind, data in _prompt.images(ending)]
        return [_prompt.report(ending), *images] if images else _prompt.report(ending)

    async def _go_on(
        self,
        tool: _RunCode[AgentDepsT],
        ctx: RunContext[AgentDepsT],
        entry: dict[str, Any],
        denial: str | None,
        override: dict[str, Any] | None = None,
    ) -> Result | Paused:
        """Starts the program, or gives a paused one the answer to its first question."""
        runner, calls = self._runner, _Calls(tool.source, tool.inner, ctx)
        key = conversation(runner, ctx.conversation_id, "a conversation_id")
        tools, cancel = calls.tools(self.awaitable), calls.tripwire.cancel
        if "paused" in entry:
            paused = Paused(entry["paused"], entry["abouts"])
            call = paused.calls[0]
            approved = calls.tools(self.awaitable, approved=True)
            args, kwargs = (call.args, call.kwargs) if override is None else ((), override)
            answer: object = RuntimeError(denial)
            if denial is None:
                answer = await outcome(lambda: call.among(approved)(*args, **kwargs))
            ending = await runner.resume(paused, {call.id: answer}, tools, key, cancel)
        else:
            ending = await runner.start(entry["code"], tools, key, cancel)
        calls.tripwire.check()
        await calls.wait_for_cancelled()
        return ending

    async def _follow_denials(self, tool: _RunCode[AgentDepsT], ctx: RunContext[AgentDepsT]) -> None:
        """Only a capability hears of a denial in time. A toolset finds it in the history before the model does, and
        lets the program end there. It is then too late to ask anything more."""
        for part in ctx.messages[-1].parts if ctx.messages else ():
            is_denial = isinstance(part, ToolReturnPart) and part.outcome == "denied"
            entry = _programs(ctx, getattr(part, "tool_call_id", None))[1] if is_denial else None
            if not entry or "paused" not in entry or entry["tool"] != self.name:
                continue
            assert isinstance(part, ToolReturnPart)
            own = replace(ctx, tool_call_id=part.tool_call_id)
            ending = await self._go_on(tool, own, entry, str(part.content))
            while isinstance(ending, Paused):
                denial = (
                    "this call needs approval, which a program cannot wait for once another has been denied"
                )
                ending = await self._go_on(
                    tool, own, {"paused": ending.text, "abouts": ending.abouts}, denial
                )
            part.content = _prompt.report(ending)
            _keep(own, {"report": part.content})


@dataclass
class IsoletCapability(AbstractCapability[AgentDepsT]):
    """Offers all of an agent's tools as one `run_code` tool. The options are IsoletToolset's."""

    _: KW_ONLY
    name: str = "run_code"
    awaitable: bool = False
    max_retries: int = 3
    limits: Limits | None = None
    engine: Engine | None = None
    check: bool = False
    sessions: Sessions | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec cannot hold limits or an engine."""

    def get_ordering(self) -> CapabilityOrdering:
        """A wrapper outside this one would not see a program's calls."""
        return CapabilityOrdering(position="outermost", wraps=[AbstractCapability])

    async def before_node_run(self, ctx: RunContext[AgentDepsT], *, node: Any) -> Any:
        """The agent would not call `run_code` again after a denial, so that goes to it as an approval with a note."""
        results = node.tool_call_results if isinstance(node, CallToolsNode) else None
        for call_id, result in (results or {}).items():
            waiting = (node.model_response.metadata or {}).get(_KEY, {}).get(call_id, {})
            if results and isinstance(result, ToolDenied) and "paused" in waiting:
                results[call_id] = ToolApproved()
                node.tool_call_metadata = {
                    **(node.tool_call_metadata or {}),
                    call_id: {**(node.tool_call_metadata or {}).get(call_id, {}), _KEY: result.message},
                }
        return node

    def get_wrapper_toolset(self, toolset: AbstractToolset[AgentDepsT]) -> AbstractToolset[AgentDepsT]:
        return _CodeToolset(
            toolset,
            name=self.name,
            awaitable=self.awaitable,
            max_retries=self.max_retries,
            limits=self.limits,
            engine=self.engine,
            check=self.check,
            sessions=self.sessions,
        )


@dataclass
class IsoletToolset(_CodeToolset[AgentDepsT]):
    """Offers a toolset as one `run_code` tool, whose programs call its tools as functions.

    A tool that runs elsewhere or is loaded on demand stays a tool of its own. One that needs approval does too,
    and a program's call of it pauses the program. With `sessions`, each conversation keeps a session there.
    With `awaitable`, programs await the functions. `max_retries` is how many programs in a row may fail.
    """

    _layers: _Layers | None = field(default=None, kw_only=True, repr=False, compare=False)

    async def for_run(self, ctx: RunContext[AgentDepsT]) -> AbstractToolset[AgentDepsT]:
        return replace(self, wrapped=await self.wrapped.for_run(ctx), _layers=await _Layers.for_run(ctx))

    async def for_run_step(self, ctx: RunContext[AgentDepsT]) -> AbstractToolset[AgentDepsT]:
        if self._layers is not None:
            self._layers.outermost = await self._layers.outermost.for_run_step(ctx)
        return await super().for_run_step(ctx)

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self.wrapped)
            if self._layers is not None:
                await self._layers.outermost.__aenter__()
            stack.pop_all()
        return self

    async def __aexit__(self, *args: Any) -> bool | None:
        try:
            return None if self._layers is None else await self._layers.outermost.__aexit__(*args)
        finally:
            await super().__aexit__(*args)

    async def _guarded(
        self, tools: _Tools, ctx: RunContext[AgentDepsT]
    ) -> tuple[AbstractToolset[AgentDepsT], _Tools]:
        layers = self._layers or await _Layers.for_run(ctx)
        listed = layers.innermost
        listed.source, listed.path, listed.owner = (
            self.wrapped,
            ctx._tool_name_path,
            ctx._calling_capability_id(),
        )
        listed.tools = {name: tool for name, tool in tools.items() if _is_ordinary(tool.tool_def)}
        return layers.outermost, listed.by_own_names(
            await layers.outermost.get_tools(without_tool_name_path(ctx))
        )


class _Listed(AbstractToolset[Any]):
    """The tools that `source` has listed for this step, with the names and the owner that they would have for
    the agent's layers if Isolet were not in between. The agent already starts, stops and visits `source`.
    """

    source: AbstractToolset[Any]
    tools: _Tools
    path: ToolNamePath  # every renaming between the model and `source`, outermost first
    owner: str | None

    def __init__(self) -> None:
        self._shown: _Tools = {}
        self._own_names: dict[str, str] = {}

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[Any]) -> _Tools:
        # The layers repeat their own renamings, which are the first in `path`.
        path = self.path[len(ctx._tool_name_path) :]
        self._own_names = {_exposed_tool_name(own, path): own for own in self.tools}
        self._shown = {name: self._as(name, self.tools[own]) for name, own in self._own_names.items()}
        return self._shown

    def by_own_names(self, guarded: _Tools) -> _Tools:
        """Leaves out what the layers added. A renamed tool is known by its origin, a rebuilt one by its name."""
        by_origin = {id(self._shown[name]): own for name, own in self._own_names.items()}
        by_name = {_exposed_tool_name(own, self.path): own for own in self.tools}

        def own_name(tool: ToolsetTool[Any] | None) -> str | None:
            if tool is None:
                return None
            return by_origin.get(id(tool)) or own_name(getattr(tool, "source_tool", None))

        return {own: tool for name, tool in guarded.items() if (own := own_name(tool) or by_name.get(name))}

    def _as(self, name: str, tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
        owner = tool.tool_def.capability_id or self.owner
        return replace(tool, tool_def=replace(tool.tool_def, name=name, capability_id=owner))

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        own = self._own_names[name]
        return await self.source.call_tool(own, tool_args, replace(ctx, tool_name=own), self._as(own, tool))

    def apply(self, visitor: object) -> None:
        pass

    def visit_and_replace(self, visitor: object) -> Self:
        return self


@dataclass
class _Layers:
    """What the agent puts around its toolsets, in the same order. Wrappers may keep state, so it lasts a run."""

    innermost: _Listed
    outermost: AbstractToolset[Any]

    @classmethod
    async def for_run(cls, ctx: RunContext[Any]) -> _Layers:
        listed = _Listed()
        toolset: AbstractToolset[Any] = CombinedToolset([listed])
        if (capability := ctx.root_capability) is not None:
            toolset = toolset.prepared(capability.prepare_tools)
            toolset = capability.get_wrapper_toolset(toolset) or toolset
        return cls(listed, await toolset.for_run(ctx))


class _Calls:
    """One program's calls. They take the agent's own path, with its validation, hooks and limits."""

    def __init__(self, toolset: AbstractToolset[Any], tools: _Tools, ctx: RunContext[Any]) -> None:
        self.tripwire = Tripwire(UsageLimitExceeded)
        self._ctx = ctx
        agents = ctx.tool_manager or ToolManager(toolset, ctx.root_capability)
        self._tools = tools
        by_agents_names = {tool.tool_def.name: tool for tool in tools.values()}
        self._manager = replace(agents, toolset=toolset, ctx=ctx, tools=by_agents_names)
        resumed = f"-{secrets.token_hex(4)}" * ctx.tool_call_approved
        self._ids = (f"{ctx.tool_call_id}{resumed}-{number}" for number in itertools.count(1))
        in_turn = self._manager.get_parallel_execution_mode() == "sequential" or any(
            tool.sequential for tool in self._manager.tool_defs
        )
        self._turn = asyncio.Lock() if in_turn else contextlib.nullcontext()
        self._own_slot = asyncio.Lock()

    def tools(self, awaitable: bool, approved: bool = False) -> list[Tool]:
        return [self._tool(name, tool, awaitable, approved) for name, tool in self._tools.items()]

    async def wait_for_cancelled(self) -> None:
        """A cancelled call may run on after its program. It keeps the turn and the slot that `run_code` lent it."""
        is_limited = self._manager._tool_concurrency_limiter is not None
        async with self._turn, self._own_slot if is_limited else contextlib.nullcontext():
            pass

    def _tool(self, name: str, tool: ToolsetTool[Any], awaitable: bool, approved: bool) -> Tool:
        definition = tool.tool_def

        async def call(arguments: dict[str, Any]) -> Any:
            part = ToolCallPart(definition.name, arguments, next(self._ids))
            # Of the `max_tool_concurrency` slots, `run_code` itself holds one, which may be the only one.
            slots = [self._own_slot, self._manager.acquire_tool_call_capacity(definition.name)]
            async with self._turn:
                return await _in_first_free(slots, lambda: self._handle(part, approved))

        return schema_tool(
            call,
            name=name,
            description=definition.description,
            schema=definition.parameters_json_schema,
            returns=_returns(tool),
            awaitable=awaitable,
        )

    async def _handle(self, part: ToolCallPart, approved: bool) -> Any:
        metadata = self._ctx.tool_call_metadata if approved else None
        try:
            with self.tripwire.watching(), self._counted(part):
                value = await self._manager.handle_call(
                    part, approved=approved, metadata=metadata, wrap_validation_errors=False
                )
        except ApprovalRequired as request:
            if not _can_wait(self._ctx):
                raise RuntimeError(
                    f"{part.tool_name} needs approval, which this agent cannot wait for"
                ) from None
            about = {
                **(request.metadata or {}),
                "tool_name": part.tool_name,
                "args": part.args,
                "question": part.tool_call_id,
            }
            raise Question(to_jsonable_python(about, bytes_mode="base64", fallback=repr)) from None
        except CallDeferred:
            raise RuntimeError(
                f"{part.tool_name} needs a later answer, which a program cannot wait for"
            ) from None
        if isinstance(value, ToolDenied):
            raise RuntimeError(value.message)
        return value.return_value if isinstance(value, ToolReturn) else value

    @contextlib.contextmanager
    def _counted(self, part: ToolCallPart) -> Iterator[None]:
        """Checks `tool_calls_limit`. Usage counts a call once it has ended, so until then it is reserved.

        A call that the program cancels may have had its effect, so it counts too.
        """
        usage = self._ctx.usage
        if self._ctx.usage_limits is not None:
            projected = copy.copy(usage)
            projected.tool_calls += reserved_tool_calls(usage) + 1
            self._ctx.usage_limits.check_before_tool_call(projected)
        reservation = ToolCallReservation(usage)
        reservation.hold([part])
        with reservation.running(part):
            try:
                yield
            except asyncio.CancelledError:
                if reservation._held[part.tool_call_id]:
                    record_tool_call(usage)
                raise


async def _in_first_free(
    slots: list[contextlib.AbstractAsyncContextManager[Any]], call: Callable[[], Awaitable[Any]]
) -> Any:
    """Waits for all of the slots at once, and makes the call in the first that it gets.

    When the program cancels a call whose tool is on a thread, the task group keeps the slot until that ends.
    """
    waits = [anyio.CancelScope() for _ in slots]
    outcomes: list[tuple[Any, Exception | None]] = []

    async def attempt(slot: contextlib.AbstractAsyncContextManager[Any], wait: anyio.CancelScope) -> None:
        # A limiter whose queue is full refuses, and then the call waits for another slot.
        with wait, contextlib.suppress(ConcurrencyLimitExceeded):
            async with slot:
                if wait.cancel_called:
                    return
                for other in set(waits) - {wait}:
                    other.cancel()
                try:
                    outcomes.append((await call(), None))
                except Exception as error:
                    outcomes.append((None, error))

    async with anyio.create_task_group() as group:
        for slot, wait in zip(slots, waits, strict=True):
            group.start_soon(attempt, slot, wait)
    [(value, error)] = outcomes
    if error is not None:
        raise error
    return value
