"""The `isolet-mcp` command."""

from __future__ import annotations

import argparse
import asyncio
import dataclasses
import importlib.util
import logging
import os
import signal
import socket
import sys
from pathlib import Path

from .. import __version__, _check
from .._engine import Engine
from .._errors import IsoletError
from .._records import Limits
from .config import ServerConfig, load

# The files that this process's ancestors are serving.
_SERVING = "ISOLET_MCP_SERVING"


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="isolet-mcp",
        description="An MCP server whose run_python tool runs each program in a fresh isolate.",
        epilog="With ISOLET_TOKEN in the environment, HTTP clients must send it as a bearer token.",
    )
    limits, add = Limits(), parser.add_argument
    add(
        "--config", type=Path, metavar="FILE", help="a JSON file of mcpServers, whose tools programs may call"
    )
    add("--listen", metavar="[HOST:]PORT", help="serve Streamable HTTP at /mcp, in place of stdio")
    add(
        "--isolation",
        choices=("process", "thread"),
        help="where programs run (default: confined processes, if possible)",
    )
    add("--image", metavar="NAME", help="an installed image, or the path of one")
    add(
        "--check",
        action="store_true",
        help="refuse a program that is certain to misuse a tool, before it starts",
    )
    for flag, unit, default, meaning in (
        ("--cpu", "S", limits.cpu, "a program's CPU time"),
        ("--wall", "S", limits.wall, "a program's whole time, with its tool calls"),
        ("--memory", "MIB", limits.memory >> 20, "a program's memory"),
        ("--sessions", "N", 32, "sessions to keep; the least recently used makes room"),
        ("--connect-timeout", "S", 30, "how long a server of --config may take to start"),
    ):
        add(flag, type=_positive, metavar=unit, default=default, help=f"{meaning} (default: {default})")
    add("--version", action="version", version=f"isolet-mcp {__version__}")
    return parser


def _servers(path: Path | None) -> list[ServerConfig]:
    """A client's own file usually lists this command too, which must not start itself without end."""
    if path is None:
        return []
    serving = [*filter(None, os.environ.get(_SERVING, "").split("\n"))]
    if str(path.resolve()) in serving:
        raise ValueError(f"{path} lists the isolet-mcp that is serving it, so that entry is left out")
    mark = {_SERVING: "\n".join([*serving, str(path.resolve())])}
    return [dataclasses.replace(server, env=server.env | mark) for server in load(path)]


def _engine(options: argparse.Namespace) -> Engine:
    if options.isolation or os.environ.get("ISOLET_ISOLATION"):
        return Engine(image=options.image, isolation=options.isolation)
    try:
        return Engine(image=options.image, isolation="process")
    except IsoletError as error:
        engine = Engine(image=options.image, isolation="thread")
        logging.warning(
            "WARNING: programs will run inside this process, behind one wall and not two: %s", error
        )
        return engine


async def _serve(
    options: argparse.Namespace,
    engine: Engine,
    limits: Limits,
    servers: list[ServerConfig],
    listener: socket.socket | None,
    token: str,
) -> None:
    import anyio
    from mcp import stdio_server

    from .http import serve
    from .server import Sandbox
    from .upstream import Upstreams

    async with anyio.create_task_group() as connections:
        upstreams = Upstreams(servers, connections, options.connect_timeout)
        server = Sandbox(
            engine,
            limits,
            upstreams,
            check=options.check,
            sessions=round(options.sessions),
            is_shared=bool(listener),
        )
        if listener is not None:
            await serve(server, listener, token)
        else:
            async with stdio_server() as (reader, writer):
                await server.run(reader, writer, server.create_initialization_options())
        connections.cancel_scope.cancel()


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if importlib.util.find_spec("mcp") is None:
        sys.exit('isolet-mcp: the MCP SDK is missing: install Isolet with its "mcp" extra')
    logging.basicConfig(format="isolet-mcp: %(message)s")
    token, listener = os.environ.get("ISOLET_TOKEN", ""), None
    try:
        servers = _servers(options.config)
        limits = Limits(cpu=options.cpu, wall=options.wall, memory=round(options.memory * 2**20))
        engine = _engine(options)
        engine.run("", limits=limits)
        if options.check:
            _check.require()
        if options.listen is not None:
            from .http import listen

            listener = listen(options.listen, token)
    except (ValueError, OverflowError, OSError, ImportError, IsoletError) as error:
        parser.exit(2, f"isolet-mcp: {error}\n")
    # Nothing needs saving, and the servers that were started end when their input does.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(_serve(options, engine, limits, servers, listener, token))
