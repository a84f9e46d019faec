"""Streamable HTTP, under the same rules of access as `isolet serve`."""

from __future__ import annotations

import hmac
import ipaddress
import socket
import sys
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# The answer to a question brings the paused program back with it.
LARGEST_REQUEST = 64 << 20


def listen(address: str, token: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        parsed = ipaddress.ip_address(host.strip("[]").replace("localhost", "127.0.0.1") or "127.0.0.1")
        if not 0 <= int(port) <= 65535:
            raise ValueError(port)
    except ValueError:
        raise ValueError(f"--listen takes a numeric HOST:PORT or a port, not {address!r}") from None
    if not (token or parsed.is_loopback):
        raise ValueError(f"listening on {parsed}, which is not a loopback address, needs ISOLET_TOKEN")
    family = socket.AF_INET6 if parsed.version == 6 else socket.AF_INET
    return socket.create_server((str(parsed), int(port)), family=family)


def _with_token(app: ASGIApp, token: str) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        allowed = scheme.lower() == b"bearer" and hmac.compare_digest(given, token.encode())
        refusal = PlainTextResponse("send Authorization: Bearer TOKEN", 401, {"WWW-Authenticate": "Bearer"})
        await (app if allowed or scope["type"] == "lifespan" else refusal)(scope, receive, send)

    return guarded


async def serve(server: Server[Any], listener: socket.socket, token: str) -> None:
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    # Without a token, only these checks keep out the web pages that the user has open.
    own = [f"{name}:{port}" for name in (host, "localhost")]
    security = TransportSecuritySettings(
        validate_host=not token, allowed_hosts=own, allowed_origins=[f"http://{name}" for name in own]
    )
    app: ASGIApp = server.streamable_http_app(
        transport_security=security, max_request_body_size=LARGEST_REQUEST
    )
    config = uvicorn.Config(
        _with_token(app, token) if token else app, log_level="warning", ws="none", timeout_graceful_shutdown=2
    )
    print(f"isolet-mcp: listening on http://{host}:{port}/mcp", file=sys.stderr, flush=True)
    await uvicorn.Server(config).serve([listener])
