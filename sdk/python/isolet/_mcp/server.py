"""The MCP server that runs programs: its tools, its sessions, and the questions that it passes on to the user."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import dataclasses
import itertools
import json
import re
import secrets
from collections.abc import AsyncIterator, Iterator
from typing import Any

import jsonschema
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from .. import __version__, _prompt
from .._engine import Engine, Session
from .._errors import ArgumentError, IsoletError
from .._programs import Paused, Runner
from .._records import Limits
from .._result import Result
from .catalogue import Catalogue
from .replies import Files, reply, text_reply
from .upstream import Answers, Upstreams, go_on

Context = ServerRequestContext[Any, Any]

# In seconds: how long after its start a server is waited for, by the list of tools and by a search.
_LIST_PATIENCE, _SEARCH_PATIENCE = 1, 10
_PROGRESS_SECONDS = 1
_MOST_LISTENERS = 1000

_SESSION = {"type": ["string", "null"], "description": 'Optional: "new", or the handle from an earlier call.'}
_SEARCH = types.Tool(
    name="search_tools",
    description="Finds functions that run_python's programs can call, and returns their typed stubs. "
    "An empty query lists the names of all.",
    input_schema={
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "Words for what the function does, or its name."},
            "limit": {"type": "integer", "minimum": 1, "maximum": 50, "default": 8},
        },
        "required": ["query"],
        "additionalProperties": False,
    },
    annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
)


@dataclasses.dataclass
class _Kept:
    session: Session
    users: int = 0
    version: str = ""


class Sessions:
    """Sessions by handles that cannot be guessed, since clients share the server. The stalest makes room."""

    def __init__(self, engine: Engine, most: int) -> None:
        self._engine, self._most = engine, most
        self._open: collections.OrderedDict[str, _Kept] = collections.OrderedDict()

    @contextlib.contextmanager
    def using(self, handle: str | None, *, may_be_new: bool) -> Iterator[None]:
        if handle is None:
            yield
            return
        if handle not in self._open:
            if not may_be_new:
                raise ArgumentError(
                    'that session does not exist, or was closed to make room: pass "new" to start one'
                )
            self._make_room()
            self._open[handle] = _Kept(self._engine.session())
        self._open.move_to_end(handle)
        kept = self._open[handle]
        kept.users += 1
        try:
            yield
        finally:
            kept.users -= 1

    def _make_room(self) -> None:
        if len(self._open) >= self._most:
            stalest = next((handle for handle, kept in self._open.items() if not kept.users), None)
            if stalest is None:
                raise ArgumentError(
                    f"all {self._most} sessions are busy: try again, or run without a session"
                )
            del self._open[stalest]

    def take(self, handle: str) -> Session:
        return self._open[handle].session

    def put(self, handle: str, session: Session) -> None:
        self._open[handle].session, self._open[handle].version = session, secrets.token_hex(8)

    def version(self, handle: str) -> str:
        return self._open[handle].version


class Sandbox(Server[Any]):
    """With `is_shared`, clients come and go, so that none may see what another has made."""

    def __init__(
        self,
        engine: Engine,
        limits: Limits,
        upstreams: Upstreams,
        *,
        check: bool,
        sessions: int,
        is_shared: bool,
    ) -> None:
        self._bus = InMemorySubscriptionBus()
        super().__init__(
            "isolet",
            version=__version__,
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_list_resources=self._list_files,
            on_read_resource=self._read_file,
            on_subscriptions_listen=ListenHandler(self._bus),
        )
        self.middleware.append(self._meet)
        self._upstreams, self._is_shared = upstreams, is_shared
        self._sessions, self._files = Sessions(engine, sessions), Files()
        self._runner = Runner(engine, limits, check, self._sessions)
        self._about = _prompt.sandbox(engine)
        self._listeners: collections.deque[Any] = collections.deque(maxlen=_MOST_LISTENERS)
        self._catalogue = self._new_catalogue()
        upstreams.on_change = self._follow
        if is_shared:
            upstreams.start(may_ask=True)

    def create_initialization_options(self, *_args: Any, **_kwargs: Any) -> Any:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    async def _meet(self, ctx: Context, call_next: Any) -> Any:
        """A server may do without its question if nobody can answer it, so each is told what our client can do."""
        if ctx.method not in ("initialize", "ping"):
            self._upstreams.start(may_ask=bool(_modes(ctx)))
        if ctx.method == "notifications/initialized":  # later protocols subscribe for themselves
            self._listeners.append(ctx.session)
        return await call_next(ctx)

    # ---- The list of tools ----

    def _new_catalogue(self) -> Catalogue:
        upstreams = self._upstreams
        return Catalogue(upstreams.tools(), self._about, upstreams.connecting, upstreams.unreachable)

    async def _follow(self) -> None:
        earlier, self._catalogue = self._catalogue, self._new_catalogue()
        if earlier.description != self._catalogue.description:
            await self._bus.publish(ToolsListChanged())
            for session in list(self._listeners):
                with contextlib.suppress(Exception):  # the client has left
                    await session.send_tool_list_changed()

    def _tools(self, with_search: bool) -> dict[str, types.Tool]:
        harmless = types.ToolAnnotations(destructive_hint=False, open_world_hint=False)
        run_python = types.Tool(
            name="run_python",
            description=self._catalogue.description,
            input_schema=_prompt.code_schema(session=_SESSION),
            annotations=None if self._upstreams else harmless,
        )
        return {tool.name: tool for tool in [run_python, *[_SEARCH] * with_search]}

    async def _list(self, context: Context, params: object) -> types.ListToolsResult:
        await self._upstreams.wait(_LIST_PATIENCE)
        return types.ListToolsResult(tools=list(self._tools(self._catalogue.needs_search).values()))

    async def _list_files(self, context: Context, params: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=[] if self._is_shared else self._files.listed())

    async def _read_file(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        return types.ReadResourceResult(contents=[self._files.read(params.uri)])

    # ---- Calls ----

    async def _call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        tools = self._tools(bool(self._upstreams))  # the client may have an older list
        if params.name not in tools:
            known = ", ".join(tools)
            raise MCPError(
                types.INVALID_PARAMS, f"unknown tool {params.name[:200]!r}: this server has {known}"
            )
        arguments = params.arguments or {}
        try:
            jsonschema.Draft202012Validator(tools[params.name].input_schema).validate(arguments)
            async with _progress(context):
                if params.name == _SEARCH.name:
                    await self._upstreams.wait(_SEARCH_PATIENCE)
                    return text_reply(
                        self._catalogue.search(arguments["query"], int(arguments.get("limit", 8)))
                    )
                return await self._run(context, params, **arguments)
        except jsonschema.ValidationError as error:
            return text_reply(
                f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message}", is_error=True
            )
        except (ArgumentError, IsoletError) as error:
            return text_reply(str(error), is_error=True)

    async def _run(
        self, context: Context, params: types.CallToolRequestParams, code: str, session: str | None = None
    ) -> types.CallToolResult | types.InputRequiredResult:
        handle = secrets.token_hex(16) if session == "new" else session or None
        paused = None
        if params.request_state is not None:
            paused, handle = _unpack(params.request_state)
        await self._upstreams.wait_for_those_in(code)
        with self._sessions.using(handle, may_be_new=session == "new" or paused is not None):
            if paused is None:
                ending = await self._runner.start(code, self._catalogue.tools, handle)
            else:
                ending = await self._answer(paused, params.input_responses or {}, handle)
            while isinstance(ending, Paused):
                questions = _questions(ending)
                if not {each.params.mode for each in questions.values()} <= _modes(context):
                    ending = await self._answer(ending, None, handle)
                elif context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                    state = json.dumps([ending.text, ending.abouts])
                    return types.InputRequiredResult(input_requests={**questions}, request_state=state)
                else:
                    ending = await self._answer(ending, await _ask(context, questions), handle)
        if ending.error and ending.error.type in ("NameError", "CheckError"):
            ending.stderr = _prompt.lines(ending.stderr, self._catalogue.missing.strip())
        return reply(ending, handle, self._files, context.protocol_version)

    async def _answer(self, paused: Paused, answers: Answers | None, handle: str | None) -> Result | Paused:
        """Answers the first call that waits. None means that the user cannot be asked."""
        call, wall = paused.calls[0], (self._runner.limits or Limits()).wall
        await self._upstreams.wait_for_those_in(call.name)
        given = await go_on(call, self._catalogue.tools, paused.abouts[0], answers, wall)
        return await self._runner.resume(paused, {call.id: given}, self._catalogue.tools, handle)


@contextlib.asynccontextmanager
async def _progress(context: Context) -> AsyncIterator[None]:
    async def report() -> None:
        for count in itertools.count(1):
            await asyncio.sleep(_PROGRESS_SECONDS)
            await context.session.report_progress(count, message=f"running for {count * _PROGRESS_SECONDS} s")

    reporting = asyncio.ensure_future(report())
    try:
        yield
    finally:
        reporting.cancel()


# ---- Questions ----


def _modes(context: Context) -> set[str]:
    """The kinds of question that the client can show."""
    declared = getattr(context.session.client_capabilities, "elicitation", None)
    if declared is None:
        return set()
    return {mode for mode in ("form", "url") if getattr(declared, mode) is not None} or {"form"}


def _questions(paused: Paused) -> dict[str, types.ElicitRequest]:
    return {
        key: types.ElicitRequest.model_validate(each) for key, each in paused.abouts[0]["requests"].items()
    }


def _unpack(state: str) -> tuple[Paused, str | None]:
    """The state is not sealed, so that any process can take it. A client that forges one gains nothing: it can
    already run any program, call any of the tools, and give any answer."""
    try:
        paused = Paused(*json.loads(state))
        handle = paused.key
        if (
            paused.is_whole()
            and (handle is None or re.fullmatch("[0-9a-f]{32}", handle))
            and _questions(paused)
        ):
            return paused, handle
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        pass
    raise MCPError(types.INVALID_PARAMS, "requestState is not one that this server gave")


async def _ask(context: Context, questions: dict[str, types.ElicitRequest]) -> Answers | None:
    """In the protocols where the server sends a request of its own."""
    session, answers = context.session, {}
    try:
        for key, question in questions.items():
            asked = question.params
            if isinstance(asked, types.ElicitRequestURLParams):
                name = asked.elicitation_id or secrets.token_hex(16)
                answers[key] = await session.elicit_url(asked.message, asked.url, name, context.request_id)
            else:
                answers[key] = await session.elicit_form(
                    asked.message, asked.requested_schema, context.request_id
                )
    except MCPError:
        return None
    return answers
