"""A program that calls an MCP server's tools. The server is in this process; a command or a URL works too."""

import asyncio

from mcp import Client
from mcp.server import MCPServer

import isolet.mcp

server = MCPServer("shop")


@server.tool()
def price(item: str) -> float:
    return {"tea": 3.5, "cake": 4.0}[item]


async def main() -> None:
    async with Client(server) as client:
        tools = await isolet.mcp.tools(client)
        result = await isolet.arun("price('tea') + price('cake')", tools=tools)
    print(result.value)


asyncio.run(main())
