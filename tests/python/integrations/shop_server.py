"""An MCP server for the tests, which lists its tools three to a page.

Usage: shop_server.py [NUMBER OF EXTRA TOOLS [stdio | http | sse]]
"""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

READS = types.ToolAnnotations(read_only_hint=True)


class Paged(MCPServer):
    async def _handle_list_tools(self, context, params):
        tools, start = await self.list_tools(), int((params and params.cursor) or 0)
        cursor = str(start + 3) if start + 3 < len(tools) else None
        return types.ListToolsResult(tools=tools[start : start + 3], next_cursor=cursor)


class Item(BaseModel):
    name: str
    price: float


server = Paged("shop", log_level="ERROR")
in_flight = set()


@server.tool(annotations=READS)
def item(name: str) -> Item:
    """Looks up an item."""
    if name != "tea":
        raise ToolError(f"there is no {name}")
    return Item(name=name, price=3.5)


@server.tool(name="add-up")
def add_up(numbers: list[int], start: int = 0) -> int:
    return sum(numbers, start)


@server.tool(annotations=READS)
async def overlap(number: int) -> int:
    """How many calls are in flight, once others have had time to start."""
    in_flight.add(number)
    await asyncio.sleep(0.3)
    count = len(in_flight)
    in_flight.remove(number)
    return count


@server.tool(structured_output=False)
def picture():
    return ["a picture", Image(data=b"\x89PNG", format="png")]


@server.tool(structured_output=False)
def variable(name: str):
    return os.environ.get(name, "unset")


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def die() -> int:
    os._exit(1)


if __name__ == "__main__":
    extra, transport = [*sys.argv[1:], *["0", "stdio"][len(sys.argv) - 1 :]]
    for number in range(int(extra)):
        server.add_tool(lambda: None, name=f"report{number}", description="Makes a report.")
    if transport == "stdio":
        server.run()
    else:
        listener = socket.create_server(("127.0.0.1", 0))
        path, app = ("sse", server.sse_app()) if transport == "sse" else ("mcp", server.streamable_http_app())
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/{path}", file=sys.stderr, flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
