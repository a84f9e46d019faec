"""The repr that stands in for a program's value when that cannot cross the sandbox.

The value may be huge, very deep, or the same list a billion times over. So Python's own containers are written
piece by piece, and the writing stops as soon as there is enough.
"""

import json
from collections.abc import Iterator
from typing import Any

_LONGEST = 10_000  # characters
_DEEPEST = 100
_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    dict: ("{", "}"),
    set: ("{", "}"),
    frozenset: ("frozenset({", "})"),
}


def _whole(value: Any) -> str:
    if type(value) in (str, bytes, bytearray):
        return repr(value[:_LONGEST])
    try:
        return repr(value)
    except (ValueError, RecursionError, MemoryError):  # an integer's digits, or what an object holds
        return object.__repr__(value)


def _pieces(value: Any, around: tuple[int, ...]) -> Iterator[str]:
    """`around` has the ids of the containers that `value` is inside."""
    kind = type(value)
    if kind not in _BRACKETS or not value:
        yield _whole(value)
        return
    opening, closing = _BRACKETS[kind]
    if id(value) in around or len(around) == _DEEPEST:
        yield f"{opening}...{closing}"
        return
    around += (id(value),)
    yield opening
    for index, item in enumerate(value.items() if kind is dict else value):
        yield ", " if index else ""
        yield from _pieces(item[0] if kind is dict else item, around)
        if kind is dict:
            yield ": "
            yield from _pieces(item[1], around)
    yield ",)" if kind is tuple and len(value) == 1 else closing


def bounded_repr(value: Any, message_limit: int) -> str:
    text = ""
    for piece in _pieces(value, ()):
        text += piece[: _LONGEST + 1]
        if len(text) > _LONGEST:
            break
    text = text.encode(errors="backslashreplace").decode()
    longest = min(len(text), _LONGEST)
    while True:
        shown = text if len(text) <= longest else text[: longest - 3] + "..."
        if longest < 6 or len(json.dumps(shown, ensure_ascii=False).encode()) <= message_limit:
            return shown
        longest //= 2
