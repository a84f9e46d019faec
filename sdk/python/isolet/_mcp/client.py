"""Isolet as an MCP client: a server's tools as Isolet's, and the connections that `isolet-mcp` keeps."""

from __future__ import annotations

import base64
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, ClientSession, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from .._json_arguments import json_arguments
from .._schemas import annotation, identifier, schema_tool
from .._tools import Tool
from .config import ServerConfig

Call = Callable[[str, dict[str, Any]], Awaitable[types.CallToolResult]]

_MOST_PAGES = 1_000


async def list_tools(session: Client | ClientSession) -> list[types.Tool]:
    """The tools that are for a model, from every page of the list."""
    if isinstance(session, Client):
        session = session.session
    found: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
        found.update((tool.name, tool) for tool in page.tools if _is_for_model(tool))
        if (cursor := page.next_cursor) is None:
            return list(found.values())
    raise RuntimeError(f"the server's list of tools did not end within {_MOST_PAGES} pages")


def _is_for_model(tool: types.Tool) -> bool:
    """A server may keep a tool for the buttons of its own app, and relies on the client to hide it."""
    ui = (tool.meta or {}).get("ui")
    audiences = ui.get("visibility") if isinstance(ui, dict) else None
    return not isinstance(audiences, list) or "model" in audiences


def as_tool(tool: types.Tool, call: Call, *, name: str, trusted: bool, awaitable: bool = False) -> Tool:
    output = tool.output_schema or {}
    # The Python SDKs send whatever is not an object as {"result": value}.
    properties = output.get("properties")
    wrapped = isinstance(properties, dict) and list(properties) == output.get("required") == ["result"]

    async def function(arguments: dict[str, Any]) -> Any:
        # The protocol's library would send null for a NaN.
        sent = json_arguments(arguments, tool.input_schema, default="base64", allow_nan=False)
        result = await call(tool.name, sent)
        if result.is_error:
            text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
            raise RuntimeError(text or str(result.structured_content or f"{name} failed, and gave no reason"))
        if result.structured_content is not None:
            return result.structured_content["result"] if wrapped else result.structured_content
        blocks = [_content(block) for block in result.content]
        return blocks[0] if len(blocks) == 1 else blocks or None

    return schema_tool(
        function,
        name=name,
        description=tool.description or tool.title,
        schema=tool.input_schema,
        returns=annotation(output["properties"]["result"] if wrapped else output, output),
        awaitable=awaitable,
        early=trusted and bool(tool.annotations and tool.annotations.read_only_hint),
    )


def _content(block: types.ContentBlock) -> object:
    """Text as a str, and any other block as the protocol's dict, with bytes in place of Base64."""
    if isinstance(block, types.TextContent):
        return block.text
    fields = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    for holder, key in (fields, "data"), (fields.get("resource", {}), "blob"):
        if key in holder:
            holder[key] = _decode(holder[key])
    return fields


def _decode(text: str) -> bytes:
    """Servers send either alphabet of Base64, and Python's lenient decoder drops what it does not know."""
    standard = "".join(text.split()).replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)
    except ValueError as error:
        raise ValueError(f"the server sent data that is not Base64: {error}") from None


# ---- The servers whose tools `isolet-mcp` offers to programs ----

log = logging.getLogger("isolet.mcp")

# In characters, which leaves room below the library's limit on a name.
_LONGEST_NAME = 200


def _reason(error: BaseException) -> str:
    while inner := getattr(error, "exceptions", None):
        error = inner[0]
    return str(error) or type(error).__name__


class Upstream:
    """One server. A task of its own holds the connection, so that losing it fails nothing but its calls."""

    def __init__(self, config: ServerConfig, tasks: TaskGroup, timeout: float) -> None:
        self.config = config
        self.listed: list[types.Tool] = []
        self.failure: str | None = None
        self._tasks = tasks
        self._timeout = timeout
        self._connecting = anyio.Lock()
        self._client: Client | None = None
        self._hang_up = anyio.Event()

    async def start(self) -> None:
        try:
            await self._connect()
        except ConnectionError as error:
            self.failure = str(error)
            log.warning("%s", error)

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """A call that is cut off is not sent again, since it may have taken effect. The next one reconnects."""
        client = await self._connect()
        try:
            return await client.call_tool(name, arguments)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            if self._client is client:
                self._client = None
                self._hang_up.set()
            raise ConnectionError(
                f"the connection to the MCP server {self.config.name!r} was lost ({_reason(error)}), "
                "so this call may or may not have taken effect; the next call connects again"
            ) from None

    async def _connect(self) -> Client:
        async with self._connecting:
            if self._client is None:
                try:
                    self._client = await self._tasks.start(self._hold)
                except Exception as error:
                    raise ConnectionError(
                        f"cannot connect to the MCP server {self.config.name!r}: {_reason(error)}"
                    ) from None
            assert self._client is not None
            return self._client

    async def _hold(self, task_status: TaskStatus[Client]) -> None:
        client = None
        self._hang_up = hang_up = anyio.Event()
        try:
            with anyio.move_on_after(self._timeout) as patience:
                async with self._open() as opened:
                    self.listed = [tool for tool in await list_tools(opened) if self.config.allows(tool.name)]
                    patience.deadline = float("inf")
                    task_status.started(client := opened)
                    await hang_up.wait()
            if client is None:
                raise TimeoutError(f"it did not answer within {self._timeout:g} s")
        except Exception as error:
            if client is None:
                raise
            log.warning("the MCP server %r went away: %s", self.config.name, _reason(error))
        finally:
            if self._client is client:
                self._client = None

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[Client]:
        config = self.config
        async with contextlib.AsyncExitStack() as stack:
            server: Any
            if config.transport == "stdio":
                server = StdioServerParameters(
                    command=config.command, args=config.args, env=config.env, cwd=config.cwd or None
                )
            elif config.transport == "sse":
                server = sse_client(config.url, config.headers)
            else:
                # A run's own wall limit bounds each call.
                http = httpx2.AsyncClient(
                    headers=config.headers, timeout=httpx2.Timeout(self._timeout, read=None)
                )
                server = streamable_http_client(config.url, http_client=await stack.enter_async_context(http))
            yield await stack.enter_async_context(Client(server))


@contextlib.asynccontextmanager
async def connected(
    configs: list[ServerConfig], timeout: float
) -> AsyncIterator[tuple[list[Tool], list[str]]]:
    """The servers' tools, each named SERVER_TOOL, and the names of the servers that could not be reached."""
    async with anyio.create_task_group() as connections:
        upstreams = [Upstream(config, connections, timeout) for config in configs]
        async with anyio.create_task_group() as starting:
            for upstream in upstreams:
                starting.start_soon(upstream.start)
        tools: dict[str, Tool] = {}
        for upstream in upstreams:
            for tool in upstream.listed:
                name = identifier(f"{upstream.config.name}_{tool.name}"[:_LONGEST_NAME], tools)
                tools[name] = as_tool(tool, upstream.call, name=name, trusted=upstream.config.trusted)
        yield list(tools.values()), [upstream.config.name for upstream in upstreams if upstream.failure]
        connections.cancel_scope.cancel()
