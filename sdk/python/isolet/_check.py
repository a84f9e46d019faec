"""`check=True`: looks for a wrong use of a tool before the program starts.

The source is hostile, so this process never parses it. The type checker ty reads it in a confined process. If
that finds anything, _check_guest.py reads it in an isolate, and keeps the findings that are certain.
"""

from __future__ import annotations

import functools
import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ._errors import ArgumentError, IsoletError
from ._result import Result, failed
from ._stubs import typed_signature
from ._tools import Tool
from ._typelist import TypeList, identifier

# Past any of these, the program runs unchecked.
_LARGEST_SOURCE, _CPU_SECONDS, _WALL_SECONDS, _MEMORY, _MOST_FINDINGS = 256 << 10, 3, 10, 1 << 30, 2000
_CANNOT_CONFINE = 125
_FENCE = re.compile(r"\A\s*(?:`{3,}|~{3,})[^\r\n`]*|(?<![`~])(?:`{3,}|~{3,})\s*\Z")
_OTHER_GLOBALS = ("tool", "inputs", "display", "__file__", "__builtins__")

Runner = Callable[..., Result]


@functools.cache
def _command() -> list[str]:
    try:
        from ty import find_ty_bin
    except ImportError:
        raise ImportError('check=True needs ty: install Isolet with its "check" extra') from None
    from . import _native

    image = _native.new_engine("reset", None, False, 0, "thread").describe()[0]
    confine = [str(Path(image).with_name("isolet-confine")), str(_CPU_SECONDS), str(_MEMORY)]
    options = "--project . --config-file ty.toml --python env --python-version 3.13 --output-format gitlab"
    return [*confine, find_ty_bin(), "check", *options.split(), "program.py"]


def require() -> None:
    """Raises now if a later check would."""
    _command()


def _declarations(tools: list[Tool], names: Iterable[str]) -> dict[str, str]:
    """The types are in a module apart, since a program has none of their names."""
    plain = {tool.name: tool for tool in tools if identifier(tool.name) == tool.name}
    found = TypeList(exact=True)
    functions = [
        f"{'async ' * tool.awaitable}def tool_{name}{typed_signature(tool, found)[0]}: ..."
        for name, tool in plain.items()
    ]
    unknown = {name for name in (*names, *_OTHER_GLOBALS) if identifier(name) == name}
    globals_ = [f"{name} = _tools.tool_{name}" for name in plain.keys() - unknown]
    return {
        "_tools.pyi": found.module(functions),
        "__builtins__.pyi": "\n".join(
            [
                "import _tools\nimport typing as _typing\nclass ToolError(RuntimeError): ...",
                *sorted(globals_),
                *(f"{name}: _typing.Any" for name in sorted(unknown)),
            ]
        ),
    }


def _findings(source: str, files: dict[str, str]) -> list[Any]:
    with tempfile.TemporaryDirectory(prefix="isolet-check-") as name:
        folder = Path(name)
        (folder / "env/lib/python3.13/site-packages").mkdir(parents=True)
        for file, text in {**files, "program.py": source, "ty.toml": "", "pyproject.toml": ""}.items():
            (folder / file).write_text(text, "utf-8", "replace", newline="")
        try:
            done = subprocess.run(
                _command(),
                cwd=folder,
                env={"TY_MAX_PARALLELISM": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_WALL_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return []
    if done.returncode == _CANNOT_CONFINE or (done.returncode == 2 and not done.stdout):
        raise IsoletError(f"the type checker did not start: {done.stderr.decode(errors='replace')[:500]}")
    try:
        listed = json.loads(done.stdout)
    except ValueError:  # it passed a limit
        return []
    return [
        [each["check_name"], each["description"].partition(": ")[2], each["location"]["positions"]]
        for each in listed[:_MOST_FINDINGS]
        if each["location"]["path"] == "program.py"
    ]


@functools.cache
def _judge() -> str:
    return Path(__file__).with_name("_check_guest.py").read_text()


def check(source: object, tools: list[Tool], names: Iterable[str], run: Runner) -> Result | None:
    """The result of a program that is refused, or None. `run` must start with the globals that it would have."""
    if isinstance(source, bytes | bytearray | memoryview):
        source = bytes(source).decode(errors="replace")
    if not isinstance(source, str):
        raise ArgumentError("check=True needs the whole source, not an iterator of chunks")
    require()
    if len(source) > _LARGEST_SOURCE:
        return None
    text = _FENCE.sub(lambda fence: "\n" * fence[0].count("\n"), source.removeprefix("\ufeff"))
    names = list(names)
    files = _declarations(tools, names)
    findings = _findings(text, files)
    if not findings and "tool(" not in text:
        return None
    declared = [Tool(name=tool.name) for tool in tools]  # these pause, so the judge can call nothing
    given = {
        "source": text,
        "findings": findings,
        "types": files["_tools.pyi"],
        "names": names,
        "program": _judge(),
    }
    launcher = "(lambda names: (__import__('builtins').exec(names['program'], names), names['result'])[1])"
    judged = run(
        f"{launcher}({{**__check__, 'known': __import__('__main__').__dict__}})",
        tools=declared,
        inputs={"__check__": given},
    )
    if not (judged.ok and isinstance(judged.value, list) and judged.value):
        return None
    message = "\n".join(map(str, judged.value))
    return failed(
        "exception", "CheckError", f"the program was not run, since it has these faults:\n{message}"
    )
