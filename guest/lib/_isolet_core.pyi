"""The guest's C, as its Python sees it."""

import threading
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
    """A final tool has answered."""

namespace: dict[str, Any]
tools: dict[str, Tool]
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

def bounded_repr(value: object, /) -> str: ...
def close_later() -> None:
    """Has `_isolet.turn.close` called at the end of this turn."""
