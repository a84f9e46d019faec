"""Describes the exception that ended a turn, as CPython would print it."""

import _isolet_core as core
import collections
import linecache
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any

from . import FOLDER, calls, loop, refusals, replace, source, tools

# In characters. Even if each needs an escape, they fit the reply's status.
_LONGEST_TYPE, _LONGEST_MESSAGE, _LONGEST_TRACEBACK = 1_000, 32_000, 128_000
_MOST_FRAMES = 1_000  # as in CPython
_NOT_AWAITABLE = (
    "can't be used in 'await' expression",
    "an awaitable is required",
    "a coroutine was expected",
)


class _Walk:
    most_frames: int | None = None


def _entries(entry: types.TracebackType | None, most: int | None) -> list[types.TracebackType]:
    """Those of the last `most` that are not ours."""
    last: collections.deque[types.TracebackType] = collections.deque(maxlen=most)
    while entry:
        last.append(entry)
        entry = entry.tb_next
    return [each for each in last if not each.tb_frame.f_code.co_filename.startswith(FOLDER)]


def _walk(first: types.TracebackType | None) -> Iterator[tuple[types.FrameType, Any]]:
    """Stands in for `traceback`'s own walk, so that no one sees our frames."""
    position = vars(traceback)["_get_code_position"]
    for entry in _entries(first, _Walk.most_frames):
        line, *rest = position(entry.tb_frame.f_code, entry.tb_lasti)
        yield entry.tb_frame, (entry.tb_lineno if line is None else line, *rest)


def _walk_tb(tb: types.TracebackType | None) -> Iterator[tuple[types.FrameType, int]]:
    return ((entry.tb_frame, entry.tb_lineno) for entry in _entries(tb, None))


def _walk_stack(f: types.FrameType | None) -> Iterator[tuple[types.FrameType, int]]:
    """Stops at the program, below which top-level `await` has an event loop."""
    frame: types.FrameType | None = f or sys._getframe().f_back.f_back.f_back.f_back  # type: ignore[union-attr]
    while frame and frame.f_code is not loop.outcome.__code__:
        if not frame.f_code.co_filename.startswith(FOLDER):
            yield frame, frame.f_lineno
        frame = frame.f_back


def _needless_await(error: BaseException, message: str) -> str | None:
    entries = _entries(error.__traceback__, _MOST_FRAMES)
    in_gather = bool(entries) and entries[-1].tb_frame.f_code.co_qualname == "gather"
    if not (in_gather or any(sign in message for sign in _NOT_AWAITABLE)):
        return None
    plain = {name: tool for name, tool in tools.by_global().items() if not tool._flags & tools.AWAITABLE}
    for entry in reversed(entries):
        code = entry.tb_frame.f_code
        line = linecache.getline(code.co_filename, entry.tb_lineno or 0)
        if core.source(code.co_filename) is None:
            continue
        used = [
            name for name, tool in plain.items() if name in code.co_names or tool.__name__ in code.co_consts
        ]
        if used:
            name = next((name for name in used if plain[name].__name__ in line), used[0])
            return f"the tool {plain[name].__name__!r} is not async: call it without `await`"
    return None


def _advice(error: BaseException, message: str) -> str | None:
    if "never awaited" in message or isinstance(error, SystemExit):
        return None
    if isinstance(error, TypeError) and (advice := _needless_await(error, message)):
        return advice
    if "UnawaitedToolCall" in message or "coroutine" in message:
        return next(map(calls.missing_await, calls.forgotten()), None)
    return refusals.explain(error) or source.explain(error)


def _shorten(text: str, limit: int) -> str:
    half = limit // 2
    return (
        text
        if len(text) <= limit
        else f"{text[:half]}[... {len(text) - 2 * half} characters ...]{text[-half:]}"
    )


def _exit_code(error: BaseException) -> int | None:
    if not isinstance(error, SystemExit):
        return None
    return int(error.code) if isinstance(error.code, int) and abs(error.code) < 2**31 else 1


def _format(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.text is None and core.source(error.filename or ""):
        error.text = linecache.getline(error.filename or "", error.lineno or 0) or None
    _Walk.most_frames = _MOST_FRAMES
    try:
        return "".join(traceback.format_exception(error, limit=vars(traceback)["BUILTIN_EXCEPTION_LIMIT"]))
    finally:
        _Walk.most_frames = None
        linecache.clearcache()


def describe(error: BaseException) -> tuple[str, str, str, int | None]:
    message: str = vars(traceback)["_safe_string"](error, "exception")
    if advice := _advice(error, message):
        error.add_note(advice[0].upper() + advice[1:])
        message = f"{message}; {advice}"
    return (
        _shorten(type(error).__name__, _LONGEST_TYPE),
        _shorten(message, _LONGEST_MESSAGE),
        _shorten(_format(error), _LONGEST_TRACEBACK),
        _exit_code(error),
    )


def install() -> None:
    replace(traceback, "_walk_tb_with_full_positions", _walk)
    replace(traceback, "walk_tb", _walk_tb)
    replace(traceback, "walk_stack", _walk_stack)
