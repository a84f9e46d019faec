"""Compiles a program for a scout, so that an error which a placeholder causes loses as little as possible.

An operation that fails gives a placeholder, and a statement that fails binds its names to one. Before the first
placeholder the code does just what the real program does. The real program is never compiled this way.
"""

import _isolet_core as core
import ast
import builtins
import operator
import sys
import types
from collections.abc import Iterable
from typing import Any

from .placeholder import UNKNOWN, Tally, guess

_LOOPED = 2  # a hint of docs/guest-abi.md
_BLIND_ROUNDS = 8  # of a `while` that only a guess keeps going, or as many as it has really gone

# These look at their caller's frame.
_DIRECT = {"super", "locals", "globals", "vars", "dir", "eval", "exec"}
_DIVISIONS = {ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"}
_UNGUARDED = (ast.Pass, ast.Break, ast.Continue, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LEFT_ALONE = {"annotation", "returns", "type_params", "pattern", "ctx", "op", "ops"}


def _is_builtin(function: Any) -> bool:
    if type(function) is types.BuiltinFunctionType:
        return type(function.__self__) is types.ModuleType and function is not core.tool
    return (
        type(function) is type
        and function.__module__ == "builtins"
        and not issubclass(function, BaseException)
    )


def _holds_unknown(args: tuple[Any, ...]) -> bool:
    for arg in args:  # noqa: SIM110 - a generator would cost more than most calls
        if arg is UNKNOWN:
            return True
    return False


def _is_excused(error: BaseException | None) -> bool:
    """A tool's failure is as real to a scout as to the program."""
    if not Tally.answers or isinstance(error, (core.ToolError, core.Finished)):
        return False
    guess()
    return True


def _search(items: Iterable[Any], wanted: bool) -> Any:
    """`any` or `all`, which no guess may cut short."""
    first = before = Tally.guesses
    for item in items:
        if bool(item) is wanted and Tally.guesses == before:
            return wanted
        if Tally.guesses > before:
            core.hint(_LOOPED)
        before = Tally.guesses
    return not wanted if before == first else UNKNOWN


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    # Otherwise `len` or `sum` would make a number up, and a read might be started with it.
    if Tally.answers and _holds_unknown(args) and _is_builtin(function):
        return UNKNOWN
    try:
        if (function is all or function is any) and len(args) == 1 and not kwargs:
            return _search(args[0], function is any)
        return function(*args, **kwargs)
    except (Exception, SystemExit) as error:
        if _is_excused(error):
            return UNKNOWN
        raise


def _call_in_try(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The program expects errors here, so it gets all but those of a placeholder."""
    if Tally.answers and _holds_unknown(args):
        return _call(function, *args, **kwargs)
    if (function is all or function is any) and len(args) == 1 and not kwargs:
        return _search(args[0], function is any)
    return function(*args, **kwargs)


def _excused() -> tuple[type[BaseException], ...]:
    """What the guard around a statement catches."""
    error = sys.exception()
    is_error = isinstance(error, Exception) and not isinstance(error, (StopIteration, StopAsyncIteration))
    return (Exception,) if is_error and _is_excused(error) else ()


class _LastRound:
    sent = unsent = guesses = 0
    known, blind = 0, 0  # rounds of `while True`: real ones since a site last left, and guessed ones


class _Site:
    """A test that decides whether the program stays in a loop or a function."""

    sent = -1  # the calls that had been sent when it last stayed in hope
    stays = hopes = 0  # since it last left
    length: int | None = None  # how often it had stayed when it last really left

    def __init__(self, staying: bool, may_hope: bool, is_in_loop: bool) -> None:
        self.staying, self.may_hope, self.is_in_loop = staying, may_hope, is_in_loop

    def has_hope(self) -> bool:
        """It expects to stay as long as it did last time, and only while that leads to more calls."""
        before, self.sent = self.sent, Tally.answers - Tally.unsent
        if self.length is None or self.stays > self.length:
            most = max(_BLIND_ROUNDS, self.stays)
        else:
            most = self.length - self.stays
        return self.may_hope and self.sent > before and self.hopes < most

    def decide(self, guesses: int, test: Any) -> bool:
        stays = bool(test) is self.staying
        if Tally.guesses == guesses and stays:
            self.stays += 1
        elif Tally.guesses == guesses:
            self.length, self.stays, self.hopes, _LastRound.known = self.stays, 0, 0, 0
        elif stays:
            if self.is_in_loop:
                core.hint(_LOOPED)
        elif stays := self.has_hope():
            self.hopes += 1
            core.hint(_LOOPED)
        elif self.length is not None:
            self.stays = self.hopes = 0
        return stays is self.staying


_sites: list[_Site] = []


def _decide(guesses: int, test: Any, number: int) -> bool:
    """`guesses` is their count before the test."""
    return _sites[number].decide(guesses, test)


def _again(test: Any, is_endless: bool) -> bool:
    """Whether a `while` loop goes round. One whose calls all depend on unknown answers is taken to end."""
    last, sent = _LastRound, Tally.answers - Tally.unsent
    if not Tally.answers:
        last.known += is_endless
        return bool(test)
    is_stuck, has_guessed = sent == last.sent and Tally.unsent > last.unsent, Tally.guesses > last.guesses
    last.sent, last.unsent, last.guesses = sent, Tally.unsent, Tally.guesses
    last.blind += is_endless and has_guessed
    if is_stuck or (is_endless and last.blind > max(_BLIND_ROUNDS, last.known)):
        return guess()
    if not test:
        return False
    if has_guessed:
        core.hint(_LOOPED)
    return True


def _is_in(item: Any, container: Any) -> bool:
    return item in container


# Guarded code finds these among the builtins, under names that no program can write.
_HELPERS = {
    "call": _call,
    "call in try": _call_in_try,
    "excused": _excused,
    "again": _again,
    "decide": _decide,
    "tally": Tally,
    "unknown": UNKNOWN,
    "in": _is_in,
    "getitem": operator.getitem,
    **{name: getattr(operator, name) for name in _DIVISIONS.values()},
}
_PLACE: dict[str, Any] = {"lineno": 1, "col_offset": 0}
_NAMES = {name: ast.Name(f"<{name}>", ast.Load(), **_PLACE) for name in _HELPERS}
_EXCUSED = ast.Call(_NAMES["excused"], **_PLACE)
_GUESSES = ast.Attribute(_NAMES["tally"], "guesses", ast.Load(), **_PLACE)


def _bound_names(statement: ast.stmt) -> list[ast.expr]:
    match statement:
        case ast.Assign(targets):
            pass
        case ast.AugAssign(target) | ast.AnnAssign(target):
            targets = [target]
        case _:
            return []
    names = (node for each in targets for node in ([each] if type(each) is ast.Name else ast.walk(each)))
    return [node for node in names if type(node) is ast.Name and type(node.ctx) is ast.Store]


def _guard_statement(statement: ast.stmt) -> ast.stmt:
    if isinstance(statement, _UNGUARDED + _SCOPES):
        return statement
    if type(statement) is ast.Expr and type(statement.value) is ast.Constant:  # perhaps a docstring
        return statement
    instead: ast.stmt = ast.Pass(**_PLACE)
    if type(statement) is ast.Return and statement.value:
        instead = ast.Return(_NAMES["unknown"], **_PLACE)
    elif names := _bound_names(statement):
        instead = ast.Assign(names, _NAMES["unknown"], **_PLACE)
    return ast.Try([statement], [ast.ExceptHandler(_EXCUSED, None, [instead], **_PLACE)], **_PLACE)


def _guard_operation(node: Any, in_try: bool) -> Any:
    call = _NAMES["call in try" if in_try else "call"]
    kind = type(node)
    if kind is ast.Call and not (type(node.func) is ast.Name and node.func.id in _DIRECT):
        return ast.Call(call, [node.func, *node.args], node.keywords, **_PLACE)
    if kind is ast.Subscript and type(node.ctx) is ast.Load:
        operands = [_NAMES["getitem"], node.value, node.slice]
    elif kind is ast.BinOp and type(node.op) in _DIVISIONS:
        operands = [_NAMES[_DIVISIONS[type(node.op)]], node.left, node.right]
    elif kind is ast.Compare and len(node.ops) == 1 and type(node.ops[0]) is ast.In:
        operands = [_NAMES["in"], node.left, *node.comparators]
    else:
        return node
    return ast.Call(call, operands, **_PLACE)


def _leaves(block: list[ast.stmt]) -> bool:
    return bool(block) and type(block[-1]) in (ast.Break, ast.Return)


def _may_act(block: list[ast.stmt]) -> bool:
    calls = (node.func for each in block for node in ast.walk(each) if type(node) is ast.Call)
    return not all(type(each) is ast.Name and each.id in vars(builtins) for each in calls)


def _site_of(node: ast.AST, in_loop: bool) -> _Site | None:
    if type(node) is ast.While and type(node.test) is not ast.Constant:
        return _Site(True, True, True)
    if type(node) is ast.If and _leaves(node.body) != (staying := _leaves(node.orelse)):
        return _Site(staying, not _may_act(node.orelse if staying else node.body), in_loop)
    return None


def _guard(node: Any, in_try: bool, in_loop: bool = False) -> Any:
    kind = type(node)
    if kind is ast.Name or kind is ast.Constant or not isinstance(node, ast.AST):
        return node
    has_handlers = kind in (ast.Try, ast.TryStar) and bool(node.handlers)  # type: ignore[attr-defined]
    site = _site_of(node, in_loop)
    in_loop = (in_loop and kind not in _SCOPES) or kind in (ast.For, ast.AsyncFor, ast.While)
    for field in node._fields:
        if field in _LEFT_ALONE:
            continue
        child = getattr(node, field, None)
        inside = (in_try and kind not in _SCOPES) or (has_handlers and field == "body")
        if type(child) is list:
            setattr(node, field, [_guard(each, inside, in_loop) for each in child])
        else:
            setattr(node, field, _guard(child, inside, in_loop))
    if site and isinstance(node, (ast.If, ast.While)):
        node.test = ast.Call(
            _NAMES["decide"], [_GUESSES, node.test, ast.Constant(len(_sites), **_PLACE)], **_PLACE
        )
        _sites.append(site)
    if isinstance(node, ast.While):
        node.test = ast.Call(_NAMES["again"], [node.test, ast.Constant(not site, **_PLACE)], **_PLACE)
    if isinstance(node, ast.stmt):
        return node if in_try else _guard_statement(node)
    return _guard_operation(node, in_try)


def offer_helpers() -> None:
    vars(builtins).update({f"<{name}>": helper for name, helper in _HELPERS.items()})


def compile_guarded(tree: ast.Module, name: str, flags: int = 0) -> types.CodeType:
    code: types.CodeType = compile(
        _guard(tree, False), name, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True
    )
    return code
