"""The MCP server that runs programs: its tools, its sessions, and its HTTP side."""

from __future__ import annotations

import asyncio
import base64
import dataclasses
import hmac
import ipaddress
import json
import math
import re
import secrets
import socket
import sys
from collections import OrderedDict, defaultdict
from typing import Any

import jsonschema
import uvicorn
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from .. import __version__, _prompt
from .._engine import Engine, Session
from .._errors import ArgumentError
from .._records import Limits
from .._result import Result
from .._tools import Tool, stubs

# Past either, the stubs leave the description for a search tool.
_MOST_STUBS, _LONGEST_STUBS = 30, 16_000
# The protocol's libraries refuse a message that is nested deeply.
_MOST_LEVELS = 50

_STATE = (
    'Every call starts afresh unless it gives `session`: pass "new" to start a session, and then the handle '
    "that comes back, to keep variables and files between calls. PNG and JPEG files that the program writes, "
    "and images that it displays, are shown to you."
)
_LIST_PACKAGES = """
import pkgutil, sys
found = pkgutil.iter_modules([path for path in sys.path if path.endswith("/site-packages")])
[name for _, name, _ in found if not name.startswith("_") and name not in sys.stdlib_module_names]
"""
_SESSION = {"type": ["string", "null"], "description": 'Optional: "new", or the handle from an earlier call.'}
_SEARCH = types.Tool(
    name="search_tools",
    description="Finds functions that run_python's programs can call, and returns their typed stubs.",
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


class Sessions:
    """Sessions by handles that cannot be guessed, since clients share the server. The stalest makes room."""

    def __init__(self, engine: Engine, most: int) -> None:
        self._engine, self._most = engine, most
        self._open: OrderedDict[str, tuple[Session, asyncio.Lock]] = OrderedDict()

    def new(self) -> str:
        if len(self._open) >= self._most:
            stalest = next((handle for handle, (_, busy) in self._open.items() if not busy.locked()), None)
            if stalest is None:
                raise ArgumentError(
                    f"all {self._most} sessions are busy: try again, or run without a session"
                )
            del self._open[stalest]
        handle = secrets.token_hex(16)
        self._open[handle] = self._engine.session(), asyncio.Lock()
        return handle

    async def run(self, handle: str, code: str, **options: Any) -> Result:
        if handle not in self._open:
            raise ArgumentError(
                'that session does not exist, or was closed to make room: pass "new" to start one'
            )
        self._open.move_to_end(handle)
        session, busy = self._open[handle]
        async with busy:
            return await session.arun(code, **options)


class Sandbox:
    """The server's tools."""

    def __init__(
        self, engine: Engine, limits: Limits, tools: list[Tool], unreachable: list[str], most_sessions: int
    ) -> None:
        self._engine = engine
        self._options: dict[str, Any] = {"tools": tools, "limits": limits, "returns": "brief"}
        self._sessions = Sessions(engine, most_sessions)
        self._index = Index(tools)
        many = len(tools) > _MOST_STUBS or len(stubs(tools)) > _LONGEST_STUBS
        description = _prompt.describe(() if many else tools, state=_STATE)
        if many:
            description += (
                f"\n\nThe program can call {len(tools)} functions, which are already defined and raise "
                "ToolError when they fail. Find them with search_tools first."
            )
        if packages := engine.run(_LIST_PACKAGES).value:
            description += f"\n\nThese packages are installed: {', '.join(packages)}."
        if unreachable:
            description += f"\n\nThese servers could not be reached: {', '.join(unreachable)}."
        run_python = types.Tool(
            name="run_python",
            description=description,
            input_schema=_prompt.code_schema(session=_SESSION),
            annotations=None
            if tools
            else types.ToolAnnotations(destructive_hint=False, open_world_hint=False),
        )
        self._listed = {tool.name: tool for tool in [run_python, *[_SEARCH] * many]}

    def server(self) -> Server[Any]:
        return Server("isolet", version=__version__, on_list_tools=self._list, on_call_tool=self._call)

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(self._listed.values()))

    async def _call(self, context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in self._listed:
            known = ", ".join(self._listed)
            raise MCPError(
                types.INVALID_PARAMS, f"unknown tool {params.name[:200]!r}: this server has {known}"
            )
        arguments = params.arguments or {}
        try:
            jsonschema.Draft202012Validator(self._listed[params.name].input_schema).validate(arguments)
            if params.name == _SEARCH.name:
                return self._search(**arguments)
            return await self._run(**arguments)
        except jsonschema.ValidationError as error:
            return _text(f"{'.'.join(map(str, error.path)) or 'arguments'}: {error.message}", is_error=True)
        except ArgumentError as error:
            return _text(str(error), is_error=True)

    def _search(self, query: str, limit: int = 8) -> types.CallToolResult:
        found = self._index.search(query, int(limit))
        return _text(stubs(found) if found else "No function matches. Try other words.")

    async def _run(self, code: str, session: str | None = None) -> types.CallToolResult:
        if not session:
            return _reply(await self._engine.arun(code, **self._options), None)
        handle = self._sessions.new() if session == "new" else session
        return _reply(await self._sessions.run(handle, code, **self._options), handle)


def _text(text: str, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=_prompt.shorten(text))], is_error=is_error)


def _reply(result: Result, handle: str | None) -> types.CallToolResult:
    """Some clients show a model only the text and some only the structure, so each says everything."""
    text = _prompt.lines(_prompt.report(result), f"[session: {handle}]" if handle else "")
    error = result.error and {
        name: _prompt.shorten(value) for name, value in dataclasses.asdict(result.error).items()
    }
    structure = {
        "ok": result.ok,
        "value": _json_value(result),
        "stdout": _prompt.shorten(result.stdout),
        "stderr": _prompt.shorten(result.stderr),
        "truncated": result.truncated,
        "rolled_back": result.rolled_back,
        "error": error,
        "session": handle,
    }
    return types.CallToolResult(
        content=[types.TextContent(text=text), *_images(result)],
        structured_content=structure,
        is_error=not result.ok,
    )


def _json_value(result: Result) -> object:
    """The value itself if it is short and JSON can hold it, and otherwise its text."""
    try:
        data = json.dumps(result.value, allow_nan=False, ensure_ascii=False).encode()
        if len(data) <= _prompt.LONGEST_PART and _levels(result.value) <= _MOST_LEVELS:
            return json.loads(data, object_pairs_hook=_without_repeats)
    except (TypeError, ValueError, RecursionError):
        pass
    return _prompt.shorten(_prompt.shown(result))


def _without_repeats(members: list[tuple[str, object]]) -> dict[str, object]:
    """The keys 1 and "1" are the same in JSON."""
    if len(unique := dict(members)) < len(members):
        raise ValueError("two keys are the same")
    return unique


def _levels(value: object) -> int:
    items = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_levels, items), default=0) if isinstance(items, (list, tuple)) else 0


def _images(result: Result) -> list[types.ImageContent]:
    return [
        types.ImageContent(data=base64.b64encode(data).decode(), mime_type=kind)
        for kind, data in _prompt.images(result, with_files=True)
    ]


# ---- Finding tools by the words of their names and descriptions ----

_NAME_WEIGHT = 3


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced.casefold())}


class Index:
    def __init__(self, tools: list[Tool]) -> None:
        self._tools = tools
        self._weights: dict[str, dict[int, int]] = defaultdict(dict)
        for number, tool in enumerate(tools):
            for text, weight in (f"{tool.description} {tool.signature}", 1), (tool.name, _NAME_WEIGHT):
                for word in _words(text):
                    self._weights[word][number] = weight

    def search(self, query: str, limit: int) -> list[Tool]:
        """The best matches first. A rare word counts for more, and a whole name for most."""
        scores: dict[int, float] = defaultdict(float)
        for word in sorted(_words(query) & self._weights.keys()):
            rarity = math.log(1 + len(self._tools) / len(self._weights[word]))
            for number, weight in self._weights[word].items():
                scores[number] += weight * rarity
        named = set(re.findall(r"\w+", query))
        best = sorted(
            scores, key=lambda number: (self._tools[number].name not in named, -scores[number], number)
        )
        return [self._tools[number] for number in best[:limit]]


# ---- Streamable HTTP, under the same rules of access as `isolet serve` ----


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
    app: ASGIApp = server.streamable_http_app(transport_security=security)
    config = uvicorn.Config(
        _with_token(app, token) if token else app, log_level="warning", ws="none", timeout_graceful_shutdown=2
    )
    print(f"isolet-mcp: listening on http://{host}:{port}/mcp", file=sys.stderr, flush=True)
    await uvicorn.Server(config).serve([listener])
