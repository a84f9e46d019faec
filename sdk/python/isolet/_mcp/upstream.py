"""The servers whose tools `isolet-mcp` offers to programs: their connections, their lists and their questions."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from .._programs import Question, Waiting, outcome
from .._records import Limits
from .._tools import Tool
from .._typelist import identifier
from .client import as_tool, list_tools, text_of
from .config import ServerConfig

log = logging.getLogger("isolet.mcp")

Answers = Mapping[str, Any]
Step = types.CallToolResult | types.InputRequiredResult

# In characters, which leaves room below the library's limit on a name.
_LONGEST_NAME = 200
# A reply holds its value twice, once as text with escapes.
_LARGEST_EVENT = 4 * Limits().message
_QUESTION_SECONDS = 3600
_RETRY_SECONDS, _LONGEST_RETRY = 0.25, 30
_REFUSALS = {401: "401 Unauthorized", 403: "403 Forbidden"}
_NOBODY = "it asks the user a question, which this client cannot show"

# For a call that is made again: the state that its server gave, and the user's answers.
_continued: contextvars.ContextVar[tuple[str | None, Answers | None]] = contextvars.ContextVar(
    "isolet_continued"
)


def _reason(error: BaseException) -> str:
    while inner := getattr(error, "exceptions", None):
        error = inner[0]
    return str(error) or type(error).__name__


class _OpenCalls:
    """Before 2026-07-28, a server asks while its call stays open. This makes that look like the later protocol, in
    which the call ends with the question and is made again with the answer. Such a call lives in this process."""

    def __init__(self) -> None:
        # For each call that is awaited, where its questions go.
        self._awaited: list[asyncio.Future[Any]] = []
        self._asked: dict[str, tuple[asyncio.Future[Any], asyncio.Future[Any]]] = {}

    async def on_question(self, context: object, params: types.ElicitRequestParams) -> Any:
        """Nothing says which call asks, and a guess could put the question to another user."""
        carriers = [each for each in self._awaited if not each.done()]
        if len(carriers) != 1:
            return types.ErrorData(
                code=types.INVALID_REQUEST, message="cannot tell which of the open calls is asking: try again"
            )
        answer: asyncio.Future[Any] = asyncio.Future()
        carriers[0].set_result((params, answer))
        return await answer

    async def step(self, call: asyncio.Future[Any]) -> Step:
        question: asyncio.Future[Any] = asyncio.Future()
        self._awaited.append(question)
        try:
            await asyncio.wait([call, question], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            call.cancel()
            raise
        finally:
            self._awaited.remove(question)
        if not question.done():
            return call.result()  # type: ignore[no-any-return]
        (params, answer), state = question.result(), secrets.token_hex(16)
        self._asked[state] = call, answer
        asyncio.get_running_loop().call_later(_QUESTION_SECONDS, self.drop, state)
        return types.InputRequiredResult(
            input_requests={"0": types.ElicitRequest(params=params)}, request_state=state
        )

    async def go_on(self, state: str, answers: Answers) -> Step:
        if state not in self._asked:
            raise RuntimeError("the server no longer waits for this answer")
        call, answer = self._asked.pop(state)
        if not answer.done():
            answer.set_result(answers["0"])
        return await self.step(call)

    def drop(self, state: str | None) -> None:
        if state in self._asked:
            call, answer = self._asked.pop(state)
            call.cancel()
            if not answer.done():
                answer.set_result(
                    types.ErrorData(code=types.INVALID_REQUEST, message="the user gave no answer")
                )


@contextlib.asynccontextmanager
async def _watched(transport: Any, on_end: Callable[[], None]) -> AsyncIterator[Any]:
    """A client would notice the end of its stream only at the next call, and then not say whether that was sent."""

    async def relay() -> None:
        with sender, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in reader:
                await sender.send(message)
        on_end()

    sender, receiver = anyio.create_memory_object_stream[Any]()
    async with transport as (reader, writer), anyio.create_task_group() as tasks:
        tasks.start_soon(relay)
        with receiver:
            yield receiver, writer
        tasks.cancel_scope.cancel()


class Upstream:
    """One server. A task of its own holds the connection, so that losing it fails nothing but its calls."""

    def __init__(
        self, config: ServerConfig, tasks: TaskGroup, timeout: float, on_change: Callable[[], Awaitable[None]]
    ) -> None:
        self.config = config
        self.listed: list[types.Tool] | None = None
        self.started = asyncio.Event()  # whether or not it could be reached
        self.may_ask = False
        self.refusal: str | None = None
        self._tasks, self._timeout, self._on_change = tasks, timeout, on_change
        self._connecting = anyio.Lock()
        self._client: Client | None = None
        self._hang_up = anyio.Event()
        self._open_calls = _OpenCalls()

    async def start(self) -> None:
        try:
            await self._connect()
        except ConnectionError as error:
            log.warning("%s", error)
        self.started.set()
        await self._on_change()

    # ---- Calls ----

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        state, answers = _continued.get((None, {}))
        if answers is None:
            self._open_calls.drop(state)
            raise RuntimeError(f"{name} did not finish: {_NOBODY}")
        step = await self._step(name, arguments, state, answers)
        while isinstance(step, types.InputRequiredResult) and not step.input_requests:  # it is not ready yet
            await anyio.sleep(_RETRY_SECONDS)
            step = await self._step(name, arguments, step.request_state, {})
        if isinstance(step, types.InputRequiredResult):
            raise Question({"state": step.request_state, "requests": self._signed(step.input_requests or {})})
        if any(each.action != "accept" for each in answers.values()):
            raise RuntimeError(f"the user did not agree. {name} replied: {text_of(step) or 'nothing'}")
        return step

    def _signed(self, requests: Mapping[str, Any]) -> dict[str, Any]:
        """The user's client would say only that Isolet is asking."""
        if not all(isinstance(each, types.ElicitRequest) for each in requests.values()):
            raise RuntimeError(
                "the server asks for a model or for the client's folders, which programs cannot give"
            )
        dumped = {
            key: each.model_dump(mode="json", by_alias=True, exclude_none=True)
            for key, each in requests.items()
        }
        for each in dumped.values():
            each["params"].pop("_meta", None)
            each["params"]["message"] = f"{self.config.name}: {each['params']['message']}"
        return dumped

    async def _step(
        self, name: str, arguments: dict[str, Any], state: str | None, answers: Answers, is_first: bool = True
    ) -> Step:
        """A call that is cut off is sent again only if the server cannot have taken it."""
        client, self.refusal = await self._connect(), None
        try:
            if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                return await client.session.call_tool(
                    name,
                    arguments,
                    input_responses=dict(answers) or None,
                    request_state=state,
                    allow_input_required=True,
                )
            if state is not None:
                return await self._open_calls.go_on(state, answers)
            return await self._open_calls.step(asyncio.ensure_future(client.call_tool(name, arguments)))
        except MCPError as error:
            if self.refusal:
                raise ConnectionError(
                    f"the MCP server {self.config.name!r} refused the call: {self.refusal}"
                ) from None
            if not isinstance(error, ConnectionClosedError | SessionNotFoundError):
                raise RuntimeError(error.message) from None
            if self._client is client:
                self._disconnect(self._hang_up)
            was_not_sent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            if not (was_not_sent or isinstance(error, SessionNotFoundError)):
                raise ConnectionError(
                    f"the connection to the MCP server {self.config.name!r} was lost ({_reason(error)}), "
                    "so this call may or may not have taken effect; the next call connects again"
                ) from None
            if not is_first:
                raise ConnectionError(
                    f"the MCP server {self.config.name!r} did not take the call: {_reason(error)}"
                ) from None
        return await self._step(name, arguments, state, answers, is_first=False)

    # ---- The connection ----

    async def _connect(self) -> Client:
        async with self._connecting:
            if self._client is None:
                self.refusal = None
                try:
                    return await self._tasks.start(self._hold)  # type: ignore[no-any-return]
                except Exception as error:
                    reason = self.refusal or _reason(error)
                    raise ConnectionError(
                        f"cannot connect to the MCP server {self.config.name!r}: {reason}"
                    ) from None
            return self._client

    def _disconnect(self, hang_up: anyio.Event) -> None:
        if self._hang_up is hang_up:
            self._client = None
        hang_up.set()

    async def _hold(self, task_status: TaskStatus[Client]) -> None:
        self._hang_up = hang_up = anyio.Event()
        changed, is_up = asyncio.Event(), False

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                changed.set()

        try:
            with anyio.move_on_after(self._timeout) as patience:
                async with contextlib.AsyncExitStack() as stack:
                    transport = await self._transport(stack, lambda: self._disconnect(hang_up))
                    on_question = self._open_calls.on_question if self.may_ask else None
                    client = Client(transport, message_handler=on_message, elicitation_callback=on_question)
                    await self._list(await stack.enter_async_context(client))
                    patience.deadline, is_up, self._client = float("inf"), True, client
                    task_status.started(client)
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(self._follow, client, changed)
                        tasks.start_soon(_listen, client, changed)
                        await hang_up.wait()
                        tasks.cancel_scope.cancel()
            if not is_up:
                raise TimeoutError(f"it did not answer within {self._timeout:g} s")
        except Exception as error:
            if not is_up:
                raise
            log.warning("the MCP server %r went away: %s", self.config.name, _reason(error))
        finally:
            self._disconnect(hang_up)

    async def _list(self, client: Client) -> None:
        earlier, self.listed = (
            self.listed,
            [tool for tool in await list_tools(client) if self.config.allows(tool.name)],
        )
        if earlier not in (None, self.listed):
            await self._on_change()

    async def _follow(self, client: Client, changed: asyncio.Event) -> None:
        while await changed.wait():
            changed.clear()
            try:
                with anyio.fail_after(self._timeout):
                    await self._list(client)
            except Exception as error:
                log.warning(
                    "cannot list the tools of the MCP server %r: %s", self.config.name, _reason(error)
                )
            await anyio.sleep(_RETRY_SECONDS)

    async def _transport(self, stack: contextlib.AsyncExitStack, on_end: Callable[[], None]) -> Any:
        config = self.config
        if config.transport == "stdio":
            server = StdioServerParameters(
                command=config.command, args=config.args, env=config.env, cwd=config.cwd or None
            )
            return _watched(stdio_client(server), on_end)

        async def on_response(response: httpx2.Response) -> None:
            """The protocol's library drops the status, and on SSE would go on waiting."""
            status = _REFUSALS.get(response.status_code)
            if response.request.method == "POST" or config.transport == "sse":
                self.refusal = status and f'it answered {status}; check its "headers" in the configuration'
            if response.is_error and config.transport == "sse":
                on_end()

        def new_client(**_ignored: Any) -> httpx2.AsyncClient:
            # A run's own wall limit bounds each call.
            timeout = httpx2.Timeout(self._timeout, read=None)
            return httpx2.AsyncClient(
                headers=config.headers, timeout=timeout, event_hooks={"response": [on_response]}
            )

        if config.transport == "sse":
            factory: Any = new_client
            return _watched(
                sse_client(config.url, httpx_client_factory=factory, max_sse_event_size=_LARGEST_EVENT),
                on_end,
            )
        return streamable_http_client(
            config.url,
            http_client=await stack.enter_async_context(new_client()),
            max_sse_event_size=_LARGEST_EVENT,
            keep_open_on_network_error=True,
        )


async def _listen(client: Client, changed: asyncio.Event) -> None:
    """From 2026-07-28, a server tells of a change only to a client that is listening."""
    tools, pause = client.server_capabilities.tools, _RETRY_SECONDS
    while client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
        with contextlib.suppress(Exception):  # it may be restarting
            async with client.listen(tools_list_changed=True) as events:
                changed.set()
                async for _ in events:
                    changed.set()
        await anyio.sleep(pause := min(2 * pause, _LONGEST_RETRY))


class Upstreams:
    """All of the servers. They connect in the background, and `on_change` hears whenever their tools change."""

    on_change: Callable[[], Awaitable[None]]

    def __init__(self, configs: list[ServerConfig], tasks: TaskGroup, timeout: float) -> None:
        self._all = [Upstream(config, tasks, timeout, self._changed) for config in configs]
        self._tasks = tasks
        self._start: float | None = None

    def __bool__(self) -> bool:
        return bool(self._all)

    async def _changed(self) -> None:
        await self.on_change()

    def start(self, *, may_ask: bool) -> None:
        if self._start is None:
            self._start = time.monotonic()
            for upstream in self._all:
                upstream.may_ask = may_ask
                self._tasks.start_soon(upstream.start)

    @property
    def connecting(self) -> list[str]:
        return [each.config.name for each in self._all if not each.started.is_set()]

    @property
    def unreachable(self) -> list[str]:
        """Any other reason is left to the log, since it may quote a secret of the configuration."""
        failed = [each for each in self._all if each.started.is_set() and each.listed is None]
        return [each.config.name + (f" ({each.refusal})" if each.refusal else "") for each in failed]

    async def wait(self, patience: float) -> None:
        """Until all have started, or `patience` seconds after they began to."""
        with anyio.move_on_after((self._start or 0) + patience - time.monotonic()):
            for upstream in self._all:
                await upstream.started.wait()

    async def wait_for_those_in(self, code: str) -> None:
        for upstream in self._all:
            prefix = identifier(f"{upstream.config.name}_"[:_LONGEST_NAME])
            if upstream.started.is_set():
                continue
            uses = re.findall(rf"\b({prefix}\w*)( *=(?!=))?", code)
            if {name for name, _ in uses} - {name for name, is_assigned in uses if is_assigned}:
                await upstream.started.wait()

    def tools(self) -> list[Tool]:
        """Each is named SERVER_TOOL."""
        tools: dict[str, Tool] = {}
        for upstream in self._all:
            for tool in upstream.listed or ():
                name = identifier(f"{upstream.config.name}_{tool.name}"[:_LONGEST_NAME], tools)
                try:
                    tools[name] = as_tool(tool, upstream.call, name=name, trusted=upstream.config.trusted)
                except (RecursionError, ValueError, TypeError, MemoryError) as error:
                    log.warning(
                        "%s is left out, since its schema cannot be read: %.200s", name, _reason(error)
                    )
        return list(tools.values())


async def go_on(
    call: Waiting, tools: list[Tool], about: Any, answers: Answers | None, seconds: float
) -> object:
    """Makes a call again with the answers to its questions, or None if the user cannot be asked."""
    if answers is not None:
        answers = {key: answers.get(key) for key in about["requests"]}
        if not all(isinstance(each, types.ElicitResult) for each in answers.values()):
            return Question(about)
    token = _continued.set((about.get("state"), answers))
    try:
        with anyio.move_on_after(seconds):
            return await outcome(lambda: call.among(tools)(*call.args, **call.kwargs))
        return TimeoutError(f"{call.name} did not finish within {seconds:g} s of the answer")
    finally:
        _continued.reset(token)
