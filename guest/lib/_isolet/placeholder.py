"""What a scout has in the place of an answer that has not come."""

import _isolet_core as core
import opcode
import sys
from collections.abc import Generator, Iterator
from typing import Any

# How it formats. The host starts no call that holds this; src/session/scout/scout.c has it too.
MARK = "\ue000?"
_GUESSED = 1  # a hint of docs/guest-abi.md
_UNPACK, _UNPACK_STARRED = opcode.opmap["UNPACK_SEQUENCE"], opcode.opmap["UNPACK_EX"]


class Tally:
    """How often this scout has done without knowledge. Until `answers` is above 0, it is the real program."""

    answers = 0  # placeholders given for answers
    unsent = 0  # those of them whose calls held a placeholder themselves
    guesses = 0  # branches taken on a placeholder, and exceptions put down to one


def guess() -> bool:
    Tally.guesses += 1
    core.hint(_GUESSED)
    return False


class Placeholder:
    """Absorbs every operation, counts as false, and is empty, unless it is unpacked."""

    __slots__ = ()

    def _absorb(self, /, *_args: object, **_kwargs: object) -> "Placeholder":
        return self

    def _ignore(self, *_args: object) -> None:
        pass

    def _mark(self, *_args: object) -> str:
        return MARK

    def _zero(self) -> int:
        return 0

    def __bool__(self) -> bool:
        return guess()

    def __contains__(self, _item: object) -> bool:
        return guess()

    def __float__(self) -> float:
        return 0.0

    def __getattr__(self, name: str) -> "Placeholder":
        if name.startswith("_"):  # a library asks what kind of object this is
            raise AttributeError(name)
        return self

    def __iter__(self) -> Iterator["Placeholder"]:
        frame = sys._getframe(1)
        code, at = frame.f_code.co_code, frame.f_lasti
        after_star = code[at - 1] if code[at - 2] == opcode.EXTENDED_ARG else 0
        return iter([self] * (code[at + 1] + after_star if code[at] in (_UNPACK, _UNPACK_STARRED) else 0))

    def __await__(self) -> Generator[Any, Any, "Placeholder"]:
        yield from ()
        return self


def _define(names: str, method: Any) -> None:
    for name in names.split():
        setattr(Placeholder, f"__{name}__", method)


_BINARY = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_define(_BINARY + " r" + _BINARY.replace(" ", " r"), Placeholder._absorb)
_define("call getitem eq ne lt le gt ge neg pos abs invert round floor ceil trunc", Placeholder._absorb)
_define("reversed enter copy deepcopy", Placeholder._absorb)
_define("setitem delitem setattr delattr exit", Placeholder._ignore)
_define("str repr format", Placeholder._mark)
_define("len int hash", Placeholder._zero)

UNKNOWN = Placeholder()
