"""Compiles a program for a scout, so that an error which a placeholder causes loses as little as possible.

An operation that fails gives a placeholder, and a statement that fails binds its names to one. Before the first
placeholder the code does just what the real program does. The real program is never compiled this way.
"""

import _isolet_core as core
import ast
import builtins
import itertools
import operator
import sys
import types
from collections import defaultdict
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


class _Site:
    """One `if` or `while` of the program."""

    sent = -1  # the calls that had been sent when a guess last went on here
    known = blind = 0  # rounds


_numbers = itertools.count()
_sites: defaultdict[int, _Site] = defaultdict(_Site)


def _goes_on(site: _Site) -> bool:
    """Going on by a guess is of use only while it leads to more calls."""
    before, site.sent = site.sent, Tally.answers - Tally.unsent
    return site.sent > before


def _stay(guesses: int, test: Any, number: int, staying: bool) -> bool:
    """Decides an `if` that leaves its loop or function unless its test is `staying`."""
    outcome = bool(test)
    return staying if Tally.guesses > guesses and _goes_on(_sites[number]) else outcome


def _again(guesses: int, test: Any, number: int, is_endless: bool) -> bool:
    """Whether a `while` loop goes round. One whose calls all depend on unknown answers is taken to end."""
    site = _sites[number]
    if not Tally.answers:
        site.known += 1
        return bool(test)
    last, sent = _LastRound, Tally.answers - Tally.unsent
    is_stuck = sent == last.sent and Tally.unsent > last.unsent
    is_true = bool(test)
    is_hoped = not is_true and Tally.guesses > guesses and _goes_on(site)
    has_guessed = is_hoped or guesses > last.guesses
    last.sent, last.unsent, last.guesses = sent, Tally.unsent, guesses
    site.blind += is_hoped or (is_endless and has_guessed)
    if is_stuck or site.blind > max(_BLIND_ROUNDS, site.known):
        return guess()
    if has_guessed and (is_true or is_hoped):
        core.hint(_LOOPED)
    return is_true or is_hoped


def _is_in(item: Any, container: Any) -> bool:
    return item in container


# Guarded code finds these among the builtins, under names that no program can write.
_HELPERS = {
    "call": _call,
    "call in try": _call_in_try,
    "excused": _excused,
    "again": _again,
    "stay": _stay,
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


def _decided_by(helper: str, test: ast.expr, detail: bool) -> ast.expr:
    constants = (ast.Constant(each, **_PLACE) for each in (next(_numbers), detail))
    return ast.Call(_NAMES[helper], [_GUESSES, test, *constants], **_PLACE)


def _guard(node: Any, in_try: bool) -> Any:
    kind = type(node)
    if kind is ast.Name or kind is ast.Constant or not isinstance(node, ast.AST):
        return node
    has_handlers = kind in (ast.Try, ast.TryStar) and bool(node.handlers)  # type: ignore[attr-defined]
    exits = (_leaves(node.body), _leaves(node.orelse)) if type(node) is ast.If else (False, False)
    for field in node._fields:
        if field in _LEFT_ALONE:
            continue
        child = getattr(node, field, None)
        inside = (in_try and kind not in _SCOPES) or (has_handlers and field == "body")
        setattr(
            node,
            field,
            [_guard(each, inside) for each in child] if type(child) is list else _guard(child, inside),
        )
    if isinstance(node, ast.While):
        node.test = _decided_by("again", node.test, type(node.test) is ast.Constant)
    elif isinstance(node, ast.If) and exits[0] != exits[1]:
        node.test = _decided_by("stay", node.test, exits[1])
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
