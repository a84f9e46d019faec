"""A result as an MCP reply, and the files that programs wrote as resources."""

from __future__ import annotations

import base64
import dataclasses
import json
import mimetypes
import secrets
from urllib.parse import quote

from mcp import MCPError, types

from .. import _prompt
from .._result import Result

# The protocol's libraries refuse a message that is nested deeply.
_MOST_LEVELS = 50
_MOST_LINKS = 100
_KEPT_BYTES, _BYTES_PER_FILE = 256 << 20, 1024
_FIRST_WITH_LINKS = "2025-06-18"
# Python knows these only from the system's list, which a container may lack.
_OFFICE = "application/vnd.openxmlformats-officedocument."
_TYPES = {
    "xlsx": _OFFICE + "spreadsheetml.sheet",
    "docx": _OFFICE + "wordprocessingml.document",
    "pptx": _OFFICE + "presentationml.presentation",
}


class Files:
    """By URIs that cannot be guessed, since clients share the server. The oldest make room."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[types.ResourceLink, bytes]] = {}
        self._size = 0

    def keep(self, files: dict[str, bytes]) -> list[types.ResourceLink]:
        self._size += sum(len(data) + _BYTES_PER_FILE for data in files.values())
        while self._kept and self._size > _KEPT_BYTES:
            self._size -= len(self._kept.pop(next(iter(self._kept)))[1]) + _BYTES_PER_FILE
        folder, links = f"isolet://files/{secrets.token_hex(16)}/", []
        for path, data in files.items():
            kind = _TYPES.get(path.rpartition(".")[2].lower()) or mimetypes.guess_type(f"/{path}")[0]
            uri = folder + quote(path, errors="surrogateescape")
            links.append(
                types.ResourceLink(uri=uri, name=_prompt.shorten(path), mime_type=kind, size=len(data))
            )
            self._kept[uri] = links[-1], data
        return links

    def listed(self) -> list[types.Resource]:
        return [types.Resource(**link.model_dump(exclude={"type"})) for link, _ in self._kept.values()]

    def read(self, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
        if uri not in self._kept:
            raise MCPError(types.INVALID_PARAMS, "there is no such file, or it was dropped to make room")
        link, data = self._kept[uri]
        try:
            if b"\0" not in data:
                return types.TextResourceContents(uri=uri, mime_type=link.mime_type, text=data.decode())
        except UnicodeDecodeError:
            pass
        return types.BlobResourceContents(
            uri=uri, mime_type=link.mime_type, blob=base64.b64encode(data).decode()
        )


def text_reply(text: str, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=_prompt.shorten(text))], is_error=is_error)


def reply(result: Result, handle: str | None, files: Files, version: str) -> types.CallToolResult:
    """Some clients show a model only the text and some only the structure, so each says everything."""
    links = files.keep(result.files)
    named = [f"[file {link.name!r}, {link.size} bytes: {link.uri}]" for link in links[:_MOST_LINKS]]
    if others := [link.name for link in links[_MOST_LINKS:]]:
        named.append(f"[{len(others)} more files, with URIs like those: {others}]")
    text = _prompt.lines(
        _prompt.report(result),
        _prompt.shorten(_prompt.lines(*named)),
        f"[session: {handle}]" if handle else "",
    )
    error = result.error and {
        name: _prompt.shorten(value) for name, value in dataclasses.asdict(result.error).items()
    }
    structure = {
        "ok": result.ok,
        "value": _json_value(result),
        "stdout": _prompt.shorten(result.stdout),
        "stderr": _prompt.shorten(result.stderr),
        "truncated": result.truncated,
        "rolled_back": result.rolled_back,
        "error": error,
        "session": handle,
        "files": [{"name": link.name, "size": link.size, "uri": link.uri} for link in links[:_MOST_LINKS]],
    }
    return types.CallToolResult(
        content=[
            types.TextContent(text=text),
            *_images(result),
            *links[:_MOST_LINKS] * (version >= _FIRST_WITH_LINKS),
        ],
        structured_content=structure,
        is_error=not result.ok,
    )


def _json_value(result: Result) -> object:
    """The value itself if it is short and JSON can hold it, and otherwise its text."""
    try:
        data = json.dumps(result.value, allow_nan=False, ensure_ascii=False).encode()
        if len(data) <= _prompt.LONGEST_PART and _levels(result.value) <= _MOST_LEVELS:
            return json.loads(data, object_pairs_hook=_without_repeats)
    except (TypeError, ValueError, RecursionError):
        pass
    return _prompt.shorten(_prompt.shown(result))


def _without_repeats(members: list[tuple[str, object]]) -> dict[str, object]:
    """The keys 1 and "1" are the same in JSON."""
    if len(unique := dict(members)) < len(members):
        raise ValueError("two keys are the same")
    return unique


def _levels(value: object) -> int:
    items = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_levels, items), default=0) if isinstance(items, (list, tuple)) else 0


def _images(result: Result) -> list[types.ImageContent]:
    return [
        types.ImageContent(data=base64.b64encode(data).decode(), mime_type=kind)
        for kind, data in _prompt.images(result, with_files=True)
    ]
