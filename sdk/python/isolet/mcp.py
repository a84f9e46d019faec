"""The Model Context Protocol: a server's tools for programs to call. `python -m isolet.mcp` is `isolet-mcp`."""

from __future__ import annotations

import asyncio

from mcp import Client, ClientSession, types

from ._mcp.client import as_tool, list_tools
from ._tools import Tool

__all__ = ["tools"]


async def tools(
    session: Client | ClientSession, *, prefix: str = "", trusted: bool = False, awaitable: bool = False
) -> list[Tool]:
    """The tools of a connected client or session, for `arun`, or for `run` on another thread.

    A structured result arrives as its value, and `isError` as ToolError. Only if the server is `trusted` does
    its `readOnlyHint` make a tool early. With `awaitable`, programs await the tools.
    """
    loop = asyncio.get_running_loop()

    async def call(name: str, arguments: dict[str, object]) -> types.CallToolResult:
        # A session belongs to its loop, and a blocking run calls from another.
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(session.call_tool(name, arguments), loop)
        )

    return [
        as_tool(tool, call, name=prefix + tool.name, trusted=trusted, awaitable=awaitable)
        for tool in await list_tools(session)
    ]


if __name__ == "__main__":
    from ._mcp.command import main

    main()
