"""The words that describe the sandbox and its tools to a model.

The service runs this module and those that it imports in a guest, so none of them may need an engine.
"""

from __future__ import annotations

from collections.abc import Sequence

from ._stubs import stubs
from ._tools import Tools, as_tools

KEPT = "Variables and files last from call to call."
FRESH = "Every call starts afresh: no variable or file is kept."

# A program for a guest, which leaves their names in `packages`.
LIST_PACKAGES = """
import pkgutil, sys
found = pkgutil.iter_modules([path for path in sys.path if path.endswith("/site-packages")])
packages = [name for _, name, _ in found if not name.startswith("_") and name not in sys.stdlib_module_names]
packages += ["pytest"] * (any(path.endswith("/bundled") for path in sys.path) and "pytest" not in packages)
packages
"""


def sandbox_with(
    packages: Sequence[str] = (),
    folders: Sequence[tuple[str, bool]] = (),
    allow: Sequence[str] = (),
    methods: Sequence[str] = (),
    has_headers: bool = False,
) -> str:
    """What a program has, and what it lacks. A folder is its name, and whether it is read-only."""
    lacks = ["network"] * (not allow) + ["subprocesses"] + ["host files"] * (not folders)
    listed = " or ".join(filter(None, [", ".join(lacks[:-1]), lacks[-1]]))
    sentences = [
        f"The code runs in a sandbox, in CPython 3.13 with its standard library. It has no {listed}, and cannot "
        "install packages; its working directory is in memory."
    ]
    if packages:
        sentences.append(f"These packages are installed: {', '.join(packages)}.")
    for name, is_read_only in folders:
        place = "The working directory" if name == "." else f"The folder {name}"
        sentences.append(
            f"{place} holds the user's files, which it can {'only read' if is_read_only else 'read and edit'}."
        )
    if allow:
        sentences.append(
            f"With requests, httpx or urllib it can make {', '.join(methods).upper()} requests to URLs that "
            f"start with {', '.join(allow)}." + " The host adds the credentials." * has_headers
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
