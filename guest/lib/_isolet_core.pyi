"""The guest's C, as its Python sees it."""

import threading
import time
import weakref
from collections.abc import Callable
from typing import IO, Any

class Tool:
    __name__: str
    _signature: str
    _flags: int  # as in isolet.h
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class ToolError(RuntimeError): ...

class Finished(SystemExit):
    """A final tool has answered, or the program has called `os._exit`."""

namespace: dict[str, Any]
tools: dict[str, Tool]
request: Tool
reserved: set[str]
sources: dict[str, bytes]
waiting_threads: list[threading.Thread]
files: list[weakref.ref[IO[Any]]]

def tool(name: str, /, *args: Any, **kwargs: Any) -> Any: ...
def start(tool: Tool, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> int | None:
    """Returns the call's handle, or None while none is free."""

def wait(deadline: int, block: bool, /) -> int: ...
def take(tool: Tool, handle: int, /) -> Any: ...
def drop(handle: int, /) -> None: ...
def hint(kind: int, /) -> None: ...
def is_scout() -> bool: ...
def source(name: str, /) -> bytes | None:
    """Returns the source of this turn or an earlier one."""

def with_own_locals(function: Callable[[], object], /) -> None:
    """Calls `function` as a new thread would: with every `threading.local` empty."""

def show(bundle: list[dict[str, Any]], /) -> None:
    """Gives the host the list's one bundle."""

def duplicate(descriptor: int, number: int = ..., /) -> int:
    """`dup`, or with a number `dup2`."""

def pipe() -> tuple[int, int]: ...
def scrypt_mix(block: bytes, cost: int, /) -> bytes: ...
def memory_size() -> int: ...
def has_network() -> bool: ...
def follow_zone() -> None:
    """Makes the local time that of TZ."""

def plain_strftime(layout: str, when: time.struct_time, /) -> str:
    """`time.strftime` as libc has it: in English, and without GNU's directives."""

def set_separators(decimal_point: str, thousands_sep: str, grouping: bytes, /) -> None:
    """Sets what the format "n" uses."""

def bounded_repr(value: object, /) -> str: ...
def close_later() -> None:
    """Has `_isolet.turn.close` called at the end of this turn."""
