"""Starts MCP servers for the tests."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

COMMAND = str(Path(sys.executable).with_name("isolet-mcp"))
SHOP = {"command": sys.executable, "args": [str(Path(__file__).with_name("shop_server.py"))]}
DESK = {"command": sys.executable, "args": [str(Path(__file__).with_name("desk_server.py"))]}


def write_config(folder, **servers):
    path = folder / "mcp.json"
    path.write_text(json.dumps({"mcpServers": servers}))
    return path


def over_stdio(*args, **options):
    """A client of a new isolet-mcp."""
    arguments = [*map(str, args), "--connect-timeout", "200"]
    return Client(StdioServerParameters(command=COMMAND, args=arguments, env=dict(os.environ)), **options)


@contextlib.contextmanager
def listening(*command, **variables):
    """The URL that the command announces, and its process."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | variables) as process:
        try:
            line = process.stderr.readline()
            assert "http://" in line, line
            yield re.search(r"http://\S+", line)[0], process
        finally:
            process.kill()


async def run_python(client, code, **arguments):
    return await client.call_tool("run_python", {"code": code, **arguments})


async def value(client, code, **arguments):
    result = await run_python(client, code, **arguments)
    assert not result.is_error, result.content[0].text
    return result.structured_content["value"]


async def error(client, code, **arguments):
    result = await run_python(client, code, **arguments)
    assert result.is_error
    return result.content[0].text
