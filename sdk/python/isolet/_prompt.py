"""What the adapters say to a model: how to use the sandbox, and how its program ended."""

from __future__ import annotations

import weakref
from typing import Any

from ._engine import Engine, default_engine
from ._grants import Mounts, Network, mount_rows
from ._result import Result
from ._tools import Tools
from ._wording import FRESH, KEPT, LIST_PACKAGES, sandbox_with
from ._wording import describe as describe

# Characters of each part of a report. The sandbox's own limits are far more than a model can read.
LONGEST_PART = 20_000
_MOST_IMAGES, _LARGEST_IMAGE = 4, 1 << 20
_IMAGE_TYPES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}

SANDBOX = sandbox_with()
CODE = "The Python program."


def code_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of a tool that takes a program, and perhaps these optional arguments."""
    return {
        "type": "object",
        "properties": {"code": {"type": "string", "description": CODE}, **properties},
        "required": ["code"],
        "additionalProperties": False,
    }


_packages: weakref.WeakKeyDictionary[Engine, list[str]] = weakref.WeakKeyDictionary()


def sandbox(
    engine: Engine | None = None, mounts: Mounts | None = None, network: Network | None = None
) -> str:
    """What a program has, and what it lacks."""
    engine = engine or default_engine()
    if engine not in _packages:
        _packages[engine] = engine.run(LIST_PACKAGES).value or []
    folders = [(name, is_read_only) for name, _, is_read_only in mount_rows(mounts or {})]
    if network is None:
        return sandbox_with(_packages[engine], folders)
    return sandbox_with(_packages[engine], folders, network.allow, network.methods, bool(network.headers))


def prompt(
    tools: Tools | None = None,
    *,
    engine: Engine | None = None,
    mounts: Mounts | None = None,
    network: Network | None = None,
    session: bool = False,
) -> str:
    """What to tell a model that writes programs: the sandbox, its packages, the grants and the tools' stubs.

    It is worded as the description of a tool that runs a program. With `session`, it says that variables last.
    """
    return describe(tools, sandbox(engine, mounts, network), KEPT if session else FRESH)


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
    """What to tell a model of a run: what it printed and displayed, then its value or its error, cut to length."""
    ending = shown(result) if result.ok else failure(result)
    text = lines(shorten(printed(result)), shorten(ending))
    return text or "The program finished with no output and no value."


def lines(*parts: str) -> str:
    """The parts that are not empty, each starting on a new line."""
    *first, last = [*filter(None, parts)] or [""]
    return "".join(part if part.endswith("\n") else f"{part}\n" for part in first) + last
