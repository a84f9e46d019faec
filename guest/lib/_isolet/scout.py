"""Runs a turn as a scout: on past the answers that have not come, to find the reads that lie ahead."""

import __future__

import _isolet_core as core
import ast
import re
import types
from collections.abc import Iterable, Iterator
from typing import Any

from . import loop, source
from .guards import compile_guarded, offer_helpers
from .placeholder import MARK, UNKNOWN, Tally

_COMPOUND = re.compile(rb"(?:\s*#.*\n)*\s*(?:@|(?:async|class|def|for|if|try|while|with)\b)")
_STATEMENT_START = re.compile(rb"^(?![\s#)\]}]|(?:else|elif|except|finally)\b)(?=.)", re.MULTILINE)


def unknown() -> Any:
    Tally.answers += 1
    return UNKNOWN


def unsent(tool: core.Tool, error: BaseException) -> Any:
    """A call holds a placeholder. The host still hears of it, since it stops a scout at a tool that is not early."""
    if not Tally.answers:
        raise error
    Tally.unsent += 1
    return tool(MARK)


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _codes(constant)


def _functions(value: Any) -> list[types.FunctionType]:
    kind = value if type(value) is type else type(value)
    candidates: Iterable[Any] = vars(kind).values() if kind.__module__ == "__main__" else [value]
    return [each for each in candidates if type(each) is types.FunctionType]


def _identity(code: types.CodeType) -> tuple[object, ...]:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


class _Earlier:
    """Gives guards to the functions of a session's earlier turns, as far as this turn names them."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        self.seen: set[str] = set()
        self.turns: dict[str, dict[tuple[object, ...], types.CodeType]] = {}

    def guarded(self, code: types.CodeType) -> types.CodeType | None:
        name = code.co_filename
        if name not in self.turns:
            turn = compile_guarded(ast.parse(core.sources[name]), name)
            self.turns[name] = {_identity(each): each for each in _codes(turn) if each.co_name != "<lambda>"}
        return self.turns[name].get(_identity(code))

    def guard(self, code: types.CodeType) -> None:
        names = {name for each in _codes(code) for name in each.co_names} - self.seen
        self.seen |= names
        for function in [each for name in names for each in _functions(self.namespace.get(name))]:
            if function.__code__.co_filename in core.sources and (guarded := self.guarded(function.__code__)):
                function.__code__ = guarded
                self.guard(guarded)


class _Turn:
    name: str
    earlier: _Earlier
    flags = 0
    arrived = b""  # of a streamed source
    done = 0  # bytes of it that have run, once prepared


def begin(name: str, namespace: dict[str, Any]) -> None:
    offer_helpers()
    _Turn.name, _Turn.earlier = name, _Earlier(namespace)


def _run(tree: ast.Module) -> None:
    code = compile_guarded(tree, _Turn.name, _Turn.flags)
    _Turn.flags |= code.co_flags & __future__.annotations.compiler_flag
    if core.sources:
        _Turn.earlier.guard(code)
    loop.run_code(code, _Turn.earlier.namespace)


def run(text: bytes, name: str, namespace: dict[str, Any]) -> None:
    begin(name, namespace)
    _run(ast.parse(text.decode()))


def _complete(text: bytes) -> tuple[ast.Module, int] | None:
    """The statements that no further line can change, and their size."""
    last = max((start.start() for start in _STATEMENT_START.finditer(text)), default=0)
    for size in (last,) if _COMPOUND.match(text, last) else (len(text), last):
        try:
            tree = ast.parse(text[:size].decode())
        except SyntaxError:
            continue
        if size == last or not (tree.body and {"body", "cases"} & set(tree.body[-1]._fields)):
            return tree, size
    return None


def feed(lines: bytes) -> None:
    _Turn.arrived += lines
    text = source.prepare(_Turn.arrived, partial=True)[_Turn.done :]
    tree, size = _complete(text) or (None, 0)
    _Turn.done += size
    if tree and tree.body:
        _run(tree)
