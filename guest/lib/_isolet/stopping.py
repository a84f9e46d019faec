"""Where a turn failed, and how its replay is stopped there under an image that would let it go further.

A module or a name that the turn lacked is hidden from it. Any other error is raised again at its place.
Saved state holds both texts that `locate` returns, so `stop_at` must understand them in every later release.
"""

import _isolet_core as core
import builtins
import functools
import itertools
import sys
import types
from collections.abc import Iterator
from typing import Any

_MONITOR = 4  # an id that CPython has given to no tool
_LONGEST_TEXT = 300
_LONGEST_CHAIN = 8
_CACHE = 0  # the opcode of the units that follow an instruction

# What is hidden from this turn: where it was, its name and its value.
_hidden: list[tuple[dict[str, Any], str, Any]] = []


def _span(code: types.CodeType, span: tuple[int | None, ...]) -> str:
    return f"{code.co_filename[-_LONGEST_TEXT:]}:{':'.join(map(str, span))}"


def _offsets(code: types.CodeType) -> Iterator[tuple[int, tuple[int | None, ...]]]:
    """Each instruction's offset, with its span in the source."""
    opcodes = code.co_code
    return ((2 * unit, span) for unit, span in enumerate(code.co_positions()) if opcodes[2 * unit] != _CACHE)


def _place(code: types.CodeType, offset: int) -> str:
    """An instruction's span, and how many before it have the same."""
    spans = [span for _, span in itertools.takewhile(lambda each: each[0] <= offset, _offsets(code))]
    return f"{_span(code, spans[-1])}:{spans.count(spans[-1]) - 1}"


def _is_program(code: types.CodeType) -> bool:
    name = code.co_filename
    return name.startswith("/workspace/") or core.source(name) is not None


def _missing(error: BaseException) -> str:
    name = error.name if isinstance(error, (NameError, ModuleNotFoundError)) else None
    return name if type(name) is str and ":" not in name and len(name) < _LONGEST_TEXT else ""


def _cause(error: BaseException) -> BaseException:
    """A handler may have raised another error over the one that says what was missing."""
    chain = [error]
    while chain[-1].__context__ and len(chain) < _LONGEST_CHAIN:
        chain.append(chain[-1].__context__)
    return next(filter(_missing, chain), error)


def locate(error: BaseException) -> tuple[str, str]:
    """The program's last instruction, or else "start" or "end"; and the error that it gave."""
    first = _cause(error)
    entry, entries = error.__traceback__, []
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    last = next((entry for entry in reversed(entries) if _is_program(entry.tb_frame.f_code)), None)
    message = first.args[0] if len(first.args) == 1 and type(first.args[0]) is str else ""
    cause = f"{type(first).__name__[:_LONGEST_TEXT]}:{_missing(first)}:{message[:_LONGEST_TEXT]}"
    if last:
        return _place(last.tb_frame.f_code, last.tb_lasti), cause
    return "start" if isinstance(error, SyntaxError) else "end", cause


def _revive(cause: str) -> BaseException:
    name, _, message = cause.split(":", 2)
    kind: Any = vars(builtins).get(name)
    if not (isinstance(kind, type) and issubclass(kind, BaseException)):
        kind = type(name, (Exception,), {})
    make: Any = kind.__new__  # some take other arguments than a message
    return make(kind, message)  # type: ignore[no-any-return]


class _Absence:
    def __init__(self, module: str, message: str) -> None:
        self.module, self.message = module, message

    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == self.module:
            raise ModuleNotFoundError(self.message, name=fullname)


def _hide(owner: dict[str, Any], name: str) -> None:
    for key in [key for key in owner if key == name or str(key).startswith(name + ".")]:
        _hidden.append((owner, key, owner.pop(key)))


def stop_at(stop: list[str]) -> None:
    place, cause = stop
    kind, missing, message = cause.split(":", 2)
    core.close_later()
    if missing and kind == "ModuleNotFoundError":
        _hide(sys.modules, missing)
        sys.meta_path.insert(0, _Absence(missing, message))
    elif missing and (missing in vars(builtins) or missing in core.namespace):
        _hide(vars(builtins), missing)
        _hide(core.namespace, missing)
    elif place == "start":
        raise _revive(cause)
    elif place != "end":
        _trap(place, cause)


def _trap(place: str, cause: str) -> None:
    """Raises the error again when the program first comes to its place."""
    monitoring = sys.monitoring
    wanted, _, earlier = place.rpartition(":")
    codes: dict[int, types.CodeType] = {}  # hashing one takes as long as it is

    @functools.cache
    def target(key: int) -> int | None:
        code = codes[key]
        found = (offset for offset, span in _offsets(code) if _span(code, span) == wanted)
        return next(itertools.islice(found, int(earlier), None), None) if _is_program(code) else None

    def check(code: types.CodeType, offset: int) -> object:
        codes[id(code)] = code
        if offset != target(id(code)):
            return monitoring.DISABLE
        forget()
        raise _revive(cause)

    monitoring.use_tool_id(_MONITOR, __name__)
    monitoring.register_callback(_MONITOR, monitoring.events.INSTRUCTION, check)
    monitoring.restart_events()
    monitoring.set_events(_MONITOR, monitoring.events.INSTRUCTION)


def forget() -> None:
    for finder in [finder for finder in sys.meta_path if isinstance(finder, _Absence)]:
        sys.meta_path.remove(finder)
    while _hidden:
        owner, name, value = _hidden.pop()
        owner.setdefault(name, value)
    if sys.monitoring.get_tool(_MONITOR) == __name__:
        sys.monitoring.set_events(_MONITOR, 0)
        sys.monitoring.free_tool_id(_MONITOR)
