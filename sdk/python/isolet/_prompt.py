"""What the adapters say to a model: how to use the sandbox, and how its program ended."""

from __future__ import annotations

import weakref
from typing import Any

from ._engine import Engine, default_engine
from ._grants import Mounts, Network, mount_rows
from ._result import Result
from ._stubs import stubs
from ._tools import Tools, as_tools

# Characters of each part of a report. The sandbox's own limits are far more than a model can read.
LONGEST_PART = 20_000
_MOST_IMAGES, _LARGEST_IMAGE = 4, 1 << 20
_IMAGE_TYPES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}

SANDBOX = (
    "The code runs in a sandbox, in CPython 3.13 with its standard library. It has no network, subprocesses "
    "or host files, and cannot install packages; its working directory is in memory."
)
KEPT = "Variables and files last from call to call."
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


_LIST_PACKAGES = """
import pkgutil, sys
found = pkgutil.iter_modules([path for path in sys.path if path.endswith("/site-packages")])
names = [name for _, name, _ in found if not name.startswith("_") and name not in sys.stdlib_module_names]
names, any(path.endswith("/bundled") for path in sys.path)
"""
_packages: weakref.WeakKeyDictionary[Engine, tuple[list[str], bool]] = weakref.WeakKeyDictionary()


def sandbox(
    engine: Engine | None = None, mounts: Mounts | None = None, network: Network | None = None
) -> str:
    """What a program has, and what it lacks."""
    engine = engine or default_engine()
    if engine not in _packages:
        _packages[engine] = engine.run(_LIST_PACKAGES).value or ([], False)
    names, has_bundle = _packages[engine]
    names = [*names, *["pytest"] * (has_bundle and "pytest" not in names)]
    lacks = ["network"] * (network is None) + ["subprocesses"] + ["host files"] * (not mounts)
    listed = " or ".join(filter(None, [", ".join(lacks[:-1]), lacks[-1]]))
    sentences = [
        f"The code runs in a sandbox, in CPython 3.13 with its standard library. It has no {listed}, and cannot "
        "install packages; its working directory is in memory."
    ]
    if names:
        sentences.append(f"These packages are installed: {', '.join(names)}.")
    for name, _, is_read_only in mount_rows(mounts or {}):
        place = "The working directory" if name == "." else f"The folder {name}"
        sentences.append(
            f"{place} holds the user's files, which it can {'only read' if is_read_only else 'read and edit'}."
        )
    if network is not None:
        sentences.append(
            f"With requests, httpx or urllib it can make {', '.join(network.methods).upper()} requests to URLs that "
            f"start with {', '.join(network.allow)}."
            + " The host adds the credentials."
            * bool(network.headers)
        )
    return " ".join(sentences)


def describe(tools: Tools | None, about: str, state: str) -> str:
    text = f"Runs a Python program, and returns what it prints and the value of its last expression. {about} {state}"
    listed = as_tools(tools)
    if not listed:
        return text
    text += (
        "\n\nThe program can call the functions below, which are already defined. One that fails raises "
        "ToolError. Make all the calls that you can in one program, and return only what you need to see."
    )
    if any(tool.awaitable for tool in listed):
        text += " Use `await` for the async ones, at the top level too; `asyncio.gather` overlaps them."
    source = stubs(listed)
    if source.startswith("from "):
        text += " Only the functions are defined: import anything else yourself."
    if "TypedDict" in source:
        text += " A TypedDict is a plain dict."
    return f"{text}\n\n```python\n{source}```"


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
