"""What the adapters say to a model: how to use the sandbox, and how its program ended."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._result import Result
from ._tools import Tool, stubs

# Characters of each part of a report. The sandbox's own limits are far more than a model can read.
LONGEST_PART = 20_000
_MOST_IMAGES, _LARGEST_IMAGE = 4, 1 << 20
_IMAGE_TYPES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}

SANDBOX = (
    "The code runs in a sandbox, in CPython 3.13 with its standard library. It has no network, subprocesses "
    "or host files, and cannot install packages; its working directory is in memory."
)
FRESH = "Every call starts afresh: no variable or file is kept."
CODE = "The Python program."


def code_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of a tool that takes a program, and perhaps these optional arguments."""
    return {
        "type": "object",
        "properties": {"code": {"type": "string", "description": CODE}, **properties},
        "required": ["code"],
        "additionalProperties": False,
    }


def describe(tools: Sequence[Tool] = (), *, state: str = FRESH) -> str:
    """The description of a tool that runs programs which may call `tools`."""
    text = f"Runs a Python program, and returns what it prints and the value of its last expression. {SANDBOX} {state}"
    if not tools:
        return text
    text += (
        "\n\nThe program can call the functions below, which are already defined. One that fails raises "
        "ToolError. Make all the calls that you can in one program, and return only what you need to see."
    )
    if any(tool.awaitable for tool in tools):
        text += " Use `await` for the async ones, at the top level too; `asyncio.gather` overlaps them."
    return f"{text}\n\n```python\n{stubs(tools)}```"


def shorten(text: str, limit: int = LONGEST_PART) -> str:
    """Keeps both ends, and makes the text valid Unicode, which a model's API requires."""
    if len(text) > limit:
        half = limit // 2
        text = f"{text[:half]}\n[... {len(text) - 2 * half} characters left out ...]\n{text[-half:]}"
    return text.encode(errors="backslashreplace").decode()


def printed(result: Result) -> str:
    """Both streams and the text of what was displayed, with a note if some was dropped."""
    texts = [bundle.get("text/plain", "") for bundle in result.displays]
    return lines(
        result.stdout, result.stderr, *texts, "[Output past the limit was dropped.]" * result.truncated
    )


def images(result: Result, *, with_files: bool = False) -> list[tuple[str, bytes]]:
    """The media type and the bytes of each image that was displayed, as far as a model's API takes them."""
    contents = [
        next((bundle[kind] for kind in _IMAGE_TYPES.values() if kind in bundle), b"")
        for bundle in result.displays
    ]
    found = [
        (kind, data)
        for data in dict.fromkeys([*contents, *(result.files.values() if with_files else ())])
        for magic, kind in _IMAGE_TYPES.items()
        if data.startswith(magic) and len(data) <= _LARGEST_IMAGE
    ]
    return found[:_MOST_IMAGES]


def failure(result: Result) -> str:
    """Why a run that is not ok stopped."""
    if result.error is None:
        names = ", ".join(sorted({call.name for call in result.pending}))
        return f"The program called {names}, which cannot be answered here."
    undone = "Variables and files are back as they were before this code ran, but its tool calls were made."
    return lines(str(result.error), undone * result.rolled_back)


def shown(result: Result) -> str:
    """The value as a REPL would show it, but text as itself."""
    value = printable(result)
    return "" if value is None else value if isinstance(value, str) else repr(value)


def printable(result: Result) -> Any:
    """The value, unless turning it into text would raise."""
    try:
        repr(result.value)
    except (ValueError, RecursionError) as error:  # too many digits, or too many levels
        return f"[The value cannot be shown: {error}]"
    return result.value


def report(result: Result) -> str:
    """All that a model should know about a run."""
    ending = shown(result) if result.ok else failure(result)
    text = lines(shorten(printed(result)), shorten(ending))
    return text or "The program finished with no output and no value."


def lines(*parts: str) -> str:
    """The parts that are not empty, each starting on a new line."""
    *first, last = [*filter(None, parts)] or [""]
    return "".join(part if part.endswith("\n") else f"{part}\n" for part in first) + last
