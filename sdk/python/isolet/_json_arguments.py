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


def json_arguments(arguments: dict[str, Any], schema: Schema, *, default: Encoding, allow_nan: bool) -> Any:
    """`default` is for bytes of which the schema says nothing."""

    def convert(value: object, schemas: list[object], path: str) -> object:
        choices = alternatives(schemas, schema)
        if isinstance(value, (bytes, bytearray)):
            return _encode(value, _encoding(choices) or default, path)
        if isinstance(value, (list, tuple, set, frozenset)):
            return [convert(item, child_schemas(choices, n), f"{path}[{n}]") for n, item in enumerate(value)]
        if isinstance(value, dict):
            members = {_key(key, default, path): item for key, item in value.items()}
            if len(members) < len(value):
                raise ValueError(f"{path} has two keys that are the same in JSON")
            return {
                key: convert(item, child_schemas(choices, key), f"{path}[{key[:50]!r}]")
                for key, item in members.items()
            }
        if isinstance(value, float) and not (allow_nan or math.isfinite(value)):
            raise ValueError(f"{path} is {value}, which JSON cannot hold")
        return to_jsonable_python(value)

    return convert(arguments, [schema], "arguments")


def _encoding(choices: list[Schema]) -> Encoding | None:
    names = (str(choice.get(key)) for key in ("contentEncoding", "format") for choice in choices)
    return next((_ENCODINGS[name] for name in names if name in _ENCODINGS), None)


def _key(key: object, default: Encoding, path: str) -> str:
    if isinstance(key, bytes):
        return _encode(key, default, f"a key of {path}")
    [text] = to_jsonable_python({key: None})
    return str(text)


def _encode(data: bytes | bytearray, encoding: Encoding, path: str) -> str:
    if encoding != "text":
        return (base64.b64encode if encoding == "base64" else base64.urlsafe_b64encode)(data).decode()
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise ValueError(
            f"{path} is bytes that are not UTF-8, and the tool takes text there: "
            "pass a str, in Base64 if the tool expects that"
        ) from None
