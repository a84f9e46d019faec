"""An MCP server for the tests, which asks questions and changes its tools.

Usage: desk_server.py [stdio | http | sse] [PORT]
With LEGACY it speaks only the protocols before 2026-07-28. With GATE it is silent until that file exists. With
KEY it wants that in the header X-Key. Effects go to the file LOG.
"""

import asyncio
import os
import socket
import sys
import time
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp import MCPError, stdio_server, types
from mcp.server.mcpserver import Context, Elicit, ElicitationResult, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.request_state import RequestStateSecurity
from mcp.server.runner import serve_loop
from pydantic import BaseModel
from starlette.responses import Response

server = MCPServer("desk", log_level="CRITICAL", request_state_security=RequestStateSecurity(keys=["k" * 32]))


def log(line):
    with open(os.environ.get("LOG", os.devnull), "a") as file:
        print(line, file=file)


class Consent(BaseModel):
    extra: int = 0


def consent(dollars: int) -> Elicit[Consent]:
    return Elicit(f"Refund {dollars}?", Consent)


@server.tool()
def email(to: str) -> None:
    log(f"email {to}")


@server.tool()
def refund(dollars: int, answer: Annotated[ElicitationResult[Consent], Resolve(consent)]) -> int:
    if answer.action != "accept":
        raise ToolError("not allowed")
    log(f"refund {dollars}")
    return dollars + answer.data.extra


@server.tool()
def may_ask(context: Context) -> bool:
    return context.session.client_capabilities.elicitation is not None


@server.tool()
def text(size: int) -> str:
    return "x" * size


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
async def grow(context: Context) -> None:
    server.add_tool(lambda: "grown", name="shoot")
    await (
        context.session.send_tool_list_changed() if "LEGACY" in os.environ else context.notify_tools_changed()
    )


async def only_legacy(context, call_next):
    if context.method == "server/discover":
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
    return await call_next(context)


async def with_handshake():
    async with stdio_server() as (reader, writer):
        await serve_loop(server._lowlevel_server, reader, writer, lifespan_state={})


def guarded(app):
    async def check(scope, receive, send):
        given = dict(scope.get("headers", ())).get(b"x-key", b"").decode()
        is_allowed = (
            scope["type"] != "http" or "KEY" not in os.environ or given == Path(os.environ["KEY"]).read_text()
        )
        await (app if is_allowed else Response(status_code=401))(scope, receive, send)

    return check


if __name__ == "__main__":
    transport, port = [*sys.argv[1:], *["stdio", "0"][len(sys.argv) - 1 :]]
    while not os.path.exists(os.environ.get("GATE", "/")):
        time.sleep(0.05)
    if "LEGACY" in os.environ:
        server.middleware.append(only_legacy)
    if transport == "stdio" and "LEGACY" in os.environ:
        asyncio.run(with_handshake())
    elif transport == "stdio":
        server.run()
    else:
        listener = socket.create_server(("127.0.0.1", int(port)))
        path, app = ("sse", server.sse_app()) if transport == "sse" else ("mcp", server.streamable_http_app())
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/{path}", file=sys.stderr, flush=True)
        uvicorn.Server(uvicorn.Config(guarded(app), log_level="critical")).run([listener])
