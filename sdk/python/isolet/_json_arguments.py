"""A program's arguments as JSON, for a tool that a JSON Schema describes.

JSON has no bytes, and a tool that decodes them in the wrong way seldom notices. So the schema decides how
they are written, never their content, and what cannot be written without loss is refused.
"""

from __future__ import annotations

import base64
import math
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from ._schemas import Schema, alternatives, child_schemas

Encoding = Literal["base64", "base64url", "text"]

# By `contentEncoding` or `format`. "binary" is pydantic's `bytes`, which takes the UTF-8 of a string.
_ENCODINGS: dict[str, Encoding] = {
    "base64": "base64",
    "byte": "base64",
    "base64url": "base64url",
    "binary": "text",
}
_UNCHANGED = frozenset([str, int, bool, type(None)])


class _Place:
    """Where a value is in the arguments. Few values need their schemas or their path, so both wait for a need."""

    __slots__ = ("_choices", "_key", "_outer", "_root")

    def __init__(self, root: Schema, outer: _Place | None, key: str | int) -> None:
        self._root, self._outer, self._key = root, outer, key
        self._choices: list[Schema] | None = None

    def choices(self) -> list[Schema]:
        if self._choices is None:
            schemas = child_schemas(self._outer.choices(), self._key) if self._outer else [self._root]
            self._choices = alternatives([*schemas], self._root)
        return self._choices

    def __str__(self) -> str:
        key = self._key[:50] if isinstance(self._key, str) else self._key
        return f"{self._outer}[{key!r}]" if self._outer else "arguments"


def json_arguments(arguments: dict[str, Any], schema: Schema, *, default: Encoding, allow_nan: bool) -> Any:
    """`default` is for bytes of which the schema says nothing."""

    def convert(value: object, outer: _Place | None, key: str | int) -> object:
        if type(value) in _UNCHANGED or (isinstance(value, float) and (allow_nan or math.isfinite(value))):
            return value
        place = _Place(schema, outer, key)
        if isinstance(value, (list, tuple, set, frozenset)):
            if _UNCHANGED.issuperset(map(type, value)):
                return list(value)
            return [convert(item, place, n) for n, item in enumerate(value)]
        if isinstance(value, dict):
            members = {
                (name := _key(key, default, place)): convert(item, place, name) for key, item in value.items()
            }
            if len(members) < len(value):
                raise ValueError(f"{place} has two keys that are the same in JSON")
            return members
        if isinstance(value, (bytes, bytearray)):
            return _encode(value, _encoding(place.choices()) or default, place)
        if isinstance(value, float):
            raise ValueError(f"{place} is {value}, which JSON cannot hold")
        return to_jsonable_python(value)

    return convert(arguments, None, "")


def _encoding(choices: list[Schema]) -> Encoding | None:
    names = (str(choice.get(key)) for key in ("contentEncoding", "format") for choice in choices)
    return next((_ENCODINGS[name] for name in names if name in _ENCODINGS), None)


def _key(key: object, default: Encoding, place: _Place) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, bytes):
        return _encode(key, default, place, "a key of ")
    [text] = to_jsonable_python({key: None})
    return str(text)


def _encode(data: bytes | bytearray, encoding: Encoding, place: _Place, part: str = "") -> str:
    if encoding != "text":
        return (base64.b64encode if encoding == "base64" else base64.urlsafe_b64encode)(data).decode()
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ValueError(
            f"{part}{place} is bytes that are not UTF-8, and the tool takes text there: "
            "pass a str, in Base64 if the tool expects that"
        ) from None
