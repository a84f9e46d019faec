"""The servers whose tools `isolet-mcp` offers to programs."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from ._mcp_config import ServerConfig
from ._mcp_tools import as_tool, list_tools
from ._schemas import identifier
from ._tools import Tool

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
