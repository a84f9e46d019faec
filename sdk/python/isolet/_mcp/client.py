"""Isolet as an MCP client: a server's tools as Isolet's."""

from __future__ import annotations

import base64
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, ClientSession, types

from .._json_arguments import json_arguments
from .._schemas import returning, schema_tool
from .._tools import Tool

Call = Callable[[str, dict[str, Any]], Awaitable[types.CallToolResult]]

_MOST_PAGES = 1_000


async def list_tools(session: Client | ClientSession) -> list[types.Tool]:
    """The tools that are for a model, from every page of the list."""
    if isinstance(session, Client):
        session = session.session
    found: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
        found.update((tool.name, tool) for tool in page.tools if _is_for_model(tool))
        if (cursor := page.next_cursor) is None:
            return list(found.values())
    raise RuntimeError(f"the server's list of tools did not end within {_MOST_PAGES} pages")


def _is_for_model(tool: types.Tool) -> bool:
    """A server may keep a tool for the buttons of its own app, and relies on the client to hide it."""
    ui = (tool.meta or {}).get("ui")
    audiences = ui.get("visibility") if isinstance(ui, dict) else None
    return not isinstance(audiences, list) or "model" in audiences


def as_tool(tool: types.Tool, call: Call, *, name: str, trusted: bool, awaitable: bool = False) -> Tool:
    output = tool.output_schema or {}
    # The Python SDKs send whatever is not an object as {"result": value}.
    properties = output.get("properties")
    wrapped = isinstance(properties, dict) and list(properties) == output.get("required") == ["result"]

    async def function(arguments: dict[str, Any]) -> Any:
        # The protocol's library would send null for a NaN.
        sent = json_arguments(arguments, tool.input_schema, default="base64", allow_nan=False)
        result = await call(tool.name, sent)
        if result.is_error:
            raise RuntimeError(text_of(result) or f"{name} failed, and gave no reason")
        if result.structured_content is not None:
            return result.structured_content["result"] if wrapped else result.structured_content
        blocks = [_content(block) for block in result.content]
        return blocks[0] if len(blocks) == 1 else blocks or None

    return schema_tool(
        function,
        name=name,
        description=tool.description or tool.title,
        schema=tool.input_schema,
        returns=returning(output["properties"]["result"] if wrapped else output, output),
        awaitable=awaitable,
        early=trusted and bool(tool.annotations and tool.annotations.read_only_hint),
    )


def text_of(result: types.CallToolResult) -> str:
    text = "\n".join(block.text for block in result.content if isinstance(block, types.TextContent))
    return text or str(result.structured_content or "")


def _content(block: types.ContentBlock) -> object:
    """Text as a str, and any other block as the protocol's dict, with bytes in place of Base64."""
    if isinstance(block, types.TextContent):
        return block.text
    fields = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    for holder, key in (fields, "data"), (fields.get("resource", {}), "blob"):
        if key in holder:
            holder[key] = _decode(holder[key])
    return fields


def _decode(text: str) -> bytes:
    """Servers send either alphabet of Base64, and Python's lenient decoder drops what it does not know."""
    standard = "".join(text.split()).replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(standard + "=" * (-len(standard) % 4), validate=True)
    except ValueError as error:
        raise ValueError(f"the server sent data that is not Base64: {error}") from None
