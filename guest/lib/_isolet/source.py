"""A program's text: from what arrives to what is compiled, and back to lines for tracebacks and `inspect`."""

import _isolet_core as core
import importlib.util
import inspect
import linecache
import re
from typing import Any

from . import replace

_OPENING_FENCE = re.compile(rb"\s*(`{3,}|~{3,})[ \t]*([^\s`]*)[^\r\n`]*(?=[\r\n]|\Z)")
_PYTHON = re.compile(rb"(|i?py(thon)?[\d.]*|tool_code)([:{,].*)?", re.IGNORECASE)
_ONE_BLOCK = "send plain Python, or one whole block with no text around it"


def prepare(source: bytes, is_file: bool = False, partial: bool = False) -> bytes:
    """Returns UTF-8 without a byte order mark or a Markdown fence. Every line keeps its number.

    A `partial` source is still arriving, so its fence need not be closed.
    """
    if b"\0" in source:
        if source.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise SyntaxError("the source is UTF-16, which Python does not read: save it as UTF-8")
        raise SyntaxError("source code cannot contain null bytes")
    if is_file:
        source = _decode_file(source).encode()
    source = source.removeprefix("\N{BYTE ORDER MARK}".encode())
    opening = _OPENING_FENCE.match(source)
    return _inside_fence(source, opening, partial) if opening else source


def _decode_file(source: bytes) -> str:
    try:
        return importlib.util.decode_source(source)
    except (SyntaxError, UnicodeDecodeError) as error:
        # The lines that may name an encoding fail with a SyntaxError.
        cause = error.__context__ if isinstance(error, SyntaxError) else error
        if not isinstance(cause, UnicodeDecodeError):
            raise
        line = source.count(b"\n", 0, source.find(cause.object) + cause.start) + 1
        raise SyntaxError(
            f"line {line} is not {cause.encoding}: save the file as UTF-8, or name its encoding in a coding line"
        ) from None


def _inside_fence(source: bytes, opening: re.Match[bytes], partial: bool) -> bytes:
    fence, language = opening.groups()
    if not _PYTHON.fullmatch(language):
        raise SyntaxError(
            f"the code block is marked {language.decode(errors='replace')!r}, but only Python runs here"
        )
    blank_lines, body = source[: opening.start(1)], source[opening.end() :]
    trimmed = body.rstrip()
    if trimmed.endswith(fence):
        return blank_lines + trimmed.rstrip(fence[:1]).rstrip(b" \t")
    if partial:
        return blank_lines + body
    raise SyntaxError(
        f"the source starts a code block but does not end with its {fence.decode()}: {_ONE_BLOCK}"
    )


def explain(error: BaseException) -> str | None:
    """Says so if a syntax error comes of prose around a code block, or of a second block."""
    if not isinstance(error, SyntaxError):
        return None
    source = core.source(error.filename or "") or b""
    if re.search(rb"^```(py|python)\s*$", source, re.MULTILINE) or str(error.text).startswith("```"):
        return f"the source looks like Markdown: {_ONE_BLOCK}"
    return None


def _lines(source: bytes) -> list[str]:
    return [line.decode(errors="replace") + "\n" for line in source.splitlines()]


def _updatecache(name: str, module_globals: Any = None, *, _original: Any = linecache.updatecache) -> Any:
    source = core.source(name)
    if source is None:
        return _original(name, module_globals)
    lines = _lines(source)
    linecache.cache[name] = (len(source), None, lines, name)
    return lines


def _turn_that_defined(cls: type) -> str | None:
    """A class records its line but not its file, and every turn of a session is `__main__`."""
    line = vars(cls).get("__firstlineno__", 1)
    definition = re.compile(rf"\s*(@(?s:.*?)\n\s*)?class\s+{re.escape(cls.__name__)}\b")
    for name in (core.namespace.get("__file__", ""), *reversed(core.sources)):
        if definition.match("".join(_lines(core.source(name) or b"")[line - 1 :])):
            return name
    return None


def _getfile(subject: Any, *, _original: Any = inspect.getfile) -> Any:
    if core.sources and isinstance(subject, type) and getattr(subject, "__module__", None) == "__main__":
        return _turn_that_defined(subject) or _original(subject)
    return _original(subject)


def install() -> None:
    replace(linecache, "updatecache", _updatecache)
    replace(inspect, "getfile", _getfile)
