"""Where a turn failed, and how its replay is stopped there under an image that would let it go further.

Saved state holds both texts that `locate` returns, so `stop_at` must understand them in every later release.
"""

import _isolet_core as core
import builtins
import sys
import types

from . import system

_MONITOR = 4  # an id that CPython has given to no tool
_LONGEST_TEXT = 300
_LONGEST_CHAIN = 8
_CACHE = 0  # the opcode of the units that follow an instruction


def _place(code: types.CodeType, offset: int) -> str:
    """An instruction's span in the source, and how many before it have the same span."""
    spans = list(code.co_positions())[: offset // 2 + 1]
    opcodes = code.co_code[:offset:2]
    earlier = sum(
        span == spans[-1] and opcode != _CACHE for span, opcode in zip(spans, opcodes, strict=False)
    )
    return f"{code.co_filename[-_LONGEST_TEXT:]}:{':'.join(map(str, spans[-1]))}:{earlier}"


def _is_program(code: types.CodeType) -> bool:
    name = code.co_filename
    return name.startswith(system.HOME + "/") or core.source(name) is not None


def _cause(error: BaseException) -> BaseException:
    """A handler may have raised another error over the one that says what was missing."""
    each: BaseException | None = error
    for _ in range(_LONGEST_CHAIN):
        if each is None or isinstance(each, (NameError, ImportError)):
            break
        each = each.__context__
    return each if isinstance(each, (NameError, ImportError)) else error


def locate(error: BaseException) -> tuple[str, str]:
    """The program's last instruction, or else "start" or "end"; and the error that it gave."""
    error = _cause(error)
    entry, entries = error.__traceback__, []
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    last = next((entry for entry in reversed(entries) if _is_program(entry.tb_frame.f_code)), None)
    message = error.args[0] if len(error.args) == 1 and type(error.args[0]) is str else ""
    cause = f"{type(error).__name__[:_LONGEST_TEXT]}:{message[:_LONGEST_TEXT]}"
    if last:
        return _place(last.tb_frame.f_code, last.tb_lasti), cause
    return "start" if isinstance(error, SyntaxError) else "end", cause


def _revive(cause: str) -> BaseException:
    name, _, message = cause.partition(":")
    kind = vars(builtins).get(name)
    if not (isinstance(kind, type) and issubclass(kind, BaseException)):
        kind = type(name, (Exception,), {})
    return kind.__new__(kind, message)


def stop_at(stop: list[str]) -> None:
    """Raises the error again when the program first comes to its place."""
    place, cause = stop
    if place == "start":
        raise _revive(cause)
    if place == "end":
        return
    monitoring = sys.monitoring
    name, line, *_ = place.rsplit(":", 5)

    def check(code: types.CodeType, offset: int) -> object:
        if not code.co_filename.endswith(name):
            return monitoring.DISABLE
        if not any(start <= offset < end and str(number) == line for start, end, number in code.co_lines()):
            return monitoring.DISABLE
        if _place(code, offset) != place:
            return monitoring.DISABLE
        forget()
        raise _revive(cause)

    core.close_later()
    monitoring.use_tool_id(_MONITOR, __name__)
    monitoring.register_callback(_MONITOR, monitoring.events.INSTRUCTION, check)
    monitoring.restart_events()
    monitoring.set_events(_MONITOR, monitoring.events.INSTRUCTION)


def forget() -> None:
    if sys.monitoring.get_tool(_MONITOR) == __name__:
        sys.monitoring.set_events(_MONITOR, 0)
        sys.monitoring.free_tool_id(_MONITOR)
