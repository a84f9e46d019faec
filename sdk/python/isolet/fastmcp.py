"""FastMCP: `CodeMode(sandbox_provider=IsoletSandboxProvider())`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from fastmcp.exceptions import ToolError

from . import _check, _prompt
from ._async import in_thread
from ._engine import Engine, arun, run
from ._records import Limits
from ._tools import Tool

__all__ = ["IsoletSandboxProvider"]

# The guest rewrites the program, so that the host never parses it.
_LAUNCHER = "await __import__('_isolet.returning').returning.run()"
_LAUNCHER_FRAME = re.compile(r'^[ |]*File "<launcher>".*\n(?:[ |]* {4}.*\n)*', re.MULTILINE)
# A program's value may be nested more deeply than the host can recurse.
_MOST_LEVELS = 100


class IsoletSandboxProvider:
    """Runs each program in a fresh isolate. Programs await their functions, and may `return` at the top level."""

    def __init__(
        self, *, limits: Limits | None = None, engine: Engine | None = None, check: bool = False
    ) -> None:
        if check:
            _check.require()
        self._limits, self._check = limits, check
        self._run = run if engine is None else engine.run
        self._arun = arun if engine is None else engine.arun

    async def run(
        self,
        code: str,
        *,
        inputs: dict[str, Any] | None = None,
        external_functions: dict[str, Callable[..., Any]] | None = None,
    ) -> Any:
        """The program's value, or else what it printed. A failure raises FastMCP's ToolError."""
        tools = [
            Tool(function, name=name, awaitable=True) for name, function in (external_functions or {}).items()
        ]
        refused = (
            await in_thread(lambda: _check.check(code, tools, inputs or (), self._run))
            if self._check
            else None
        )
        result = refused or await self._arun(
            _LAUNCHER,
            argv=["<launcher>"],
            inputs={**(inputs or {}), "__source__": code},
            tools=tools,
            limits=self._limits,
        )
        if not result.ok:
            raise ToolError(_LAUNCHER_FRAME.sub("", _prompt.report(result)))
        if result.value is None:
            return _prompt.shorten(_prompt.printed(result)) or None
        return _without_bytearrays(result.value)


def _without_bytearrays(value: Any, levels: int = _MOST_LEVELS) -> Any:
    """FastMCP can send any bytes, but a bytearray only if it is UTF-8."""
    if levels and type(value) in (list, tuple):
        return type(value)(_without_bytearrays(item, levels - 1) for item in value)
    if levels and type(value) is dict:
        return {key: _without_bytearrays(item, levels - 1) for key, item in value.items()}
    return bytes(value) if isinstance(value, bytearray) else value
