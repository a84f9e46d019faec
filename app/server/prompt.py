"""The program behind POST /v1/prompt. It runs in a guest, with the Python SDK's own modules as its files."""

import sys
from typing import Any

# Those modules need nothing of the SDK's native part but the flags of a tool.
_native = sys.modules["isolet._native"] = type(sys)("_native")
vars(_native).update(TOOL_AWAITABLE=1, TOOL_EARLY=2, TOOL_FINAL=4, TOOL_PAUSES=8, TOOL_VALIDATES=16)

from isolet import _wording  # noqa: E402
from isolet._schemas import Parameters, returning, schema_tool  # noqa: E402
from isolet._stubs import stubs  # noqa: E402
from isolet._tools import Tool  # noqa: E402
from isolet._typelist import TypeList  # noqa: E402


def read(given: dict[str, Any]) -> tuple[Tool, dict[str, Any] | None]:
    """A tool, and how its arguments map to the keys of its schema. `given` becomes its declaration."""
    schema, returns = given.pop("input_schema", None), returning(given.pop("output_schema", None))
    options = {
        "name": given["name"],
        "description": given.get("description"),
        "awaitable": given.get("async"),
    }
    if schema is None:
        return Tool(signature=given.get("signature"), **options), None
    tool = schema_tool(print, schema=schema, returns=returns, **options)
    parameters = Parameters(schema, returns)
    given.update(signature=tool.signature, description=tool.description)
    if given.get("validate"):
        given["signature"] = parameters.typed_signature(tool.name, TypeList(inline=True, exact=True))
    return tool, parameters.outline()


def answer(
    tools: list[dict[str, Any]], commands: list[dict[str, Any]], grants: dict[str, Any], session: bool
) -> dict[str, Any]:
    names: dict[str, Any] = {}
    exec(_wording.LIST_PACKAGES, names)
    theirs = [read(each) for each in tools]
    listed = [tool for tool, _ in [*map(read, commands), *theirs]]
    about = _wording.sandbox_with(names["packages"], **grants)
    return {
        "prompt": _wording.describe(listed, about, _wording.KEPT if session else _wording.FRESH),
        "stubs": stubs(listed),
        "tools": tools,
        "arguments": [outline for _, outline in theirs],
    }


answer(**globals()["request"])  # the input, which prompt.c has checked
