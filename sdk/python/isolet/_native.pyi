"""The types of the C extension in native/."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, final

from ._grants import Path, Rows
from ._records import Limits
from ._types import Files, Text

VERSION: str
CALLS_IN_FLIGHT: int

# An event is its type and what that carries.
EVENT_CALL: int  # (id, the tool's number, args, kwargs); with None for the number, args[0] is to be awaited
EVENT_DROP: int  # the call's id
EVENT_OUTPUT: int  # (stream, text)
EVENT_WAIT: int  # the timeout
EVENT_SLICE: int
EVENT_DONE: int  # (the result's fields, the saved bytes of a paused run or None); the run is now closed

TOOL_AWAITABLE: int
TOOL_EARLY: int
TOOL_FINAL: int
TOOL_PAUSES: int
TOOL_VALIDATES: int

RUN_OUTPUT_EVENTS: int
RUN_SAVABLE: int
RUN_SOURCE_IS_FILE: int
RUN_STREAMED_SOURCE: int
RUN_ALLOW_DIVERGENCE: int

@final
class Engine:
    def workers(self) -> list[int]: ...
    def describe(self) -> tuple[Any, ...]: ...
    def cache(self) -> tuple[int, int, int]: ...
    def is_cached(self, key: Text, /) -> bool: ...

@final
class Tools: ...

@final
class Session:
    def fork(self) -> Session: ...
    def dump(self, portable: bool, after: bytes = ..., /) -> bytes: ...
    def files(self) -> bytes: ...
    def changes(self) -> bytes: ...
    def read(self, path: str, /) -> bytes: ...
    def is_portable(self) -> bool: ...
    def is_paused(self) -> bool: ...

@final
class Run:
    def advance(
        self, functions: tuple[Callable[..., Any] | bool | None, ...], patience: float, /
    ) -> tuple[int, Any]:
        """Runs to the next event, calling the tools that are in `functions` on the way.

        Any other call is an event. True stands for a tool that will run on the thread of `deliver_here`.

        A slice is an event only after `patience` seconds of them, or after a nudge.
        """

    def answer(self, id: int, value: object, strict: bool = False, /) -> None:
        """An exception fails the call. So does a value that cannot cross, which `strict` raises for."""

    def feed(self, chunk: str | bytes, last: bool, /) -> None: ...
    def deliver_here(self) -> None:
        """Values will be used on this thread, so its stack bounds their depth, whichever thread advances."""

    def nudge(self) -> None: ...
    def cancel(self) -> None: ...
    def close(self) -> None: ...

def cores() -> int:
    """By affinity and cgroup quota."""

def encode(value: object, limit: int = ..., /) -> bytes: ...
def decode(json: bytes, /) -> Any: ...
def unpack_calls(packed: bytes, /) -> list[tuple[Any, ...]]:
    """The fields of each CallRecord, with a number for its state."""

def resume_collector() -> None:
    """Ends any pause of the garbage collector that a decode began."""

def pack_limits(limits: Limits | None, /) -> bytes: ...
def new_engine(
    restore: str, image: str | None, verify: bool, program_cache: int, isolation: str | None, /
) -> Engine: ...
def new_tools(declarations: tuple[tuple[str, str | None, str | None, int], ...], /) -> Tools: ...
def identify_tools(
    tools: list[Any] | dict[str, Any], tool_type: type, method_type: type, /
) -> tuple[Hashable, tuple[Any, ...]]:
    """Their key in the cache of _tools.py, and their functions."""

def new_network(
    allow: Sequence[str],
    methods: Sequence[str],
    headers: Sequence[str],
    early: bool,
    timeout: float,
    ca_file: Path | None,
    /,
) -> object:
    """`headers` lists each one's prefix, name and value."""

def apply_changes(changes: bytes, mounts: Rows, session: Session | None, force: bool, /) -> None: ...
def new_session(
    engine: Engine,
    tools: Tools | None,
    limits: Limits | None,
    env: Mapping[str, str] | None,
    saved: bytes = ...,
    allow_divergence: bool = ...,
    /,
) -> Session: ...
def start_run(
    owner: Engine | Session,
    resuming: bool,
    source_or_saved: str | bytes | bytearray | memoryview,
    source_flags: int,
    tools: Tools | None,
    options: Mapping[str, Any],
    /,
) -> Run: ...
def start_wasm(
    engine: Engine,
    module: bytes,
    name: str,
    args: Sequence[str] | None,
    env: Mapping[str, str] | None,
    stdin: Text,
    files: Files | None,
    limits: Limits | None,
    flags: int,
    /,
) -> Run: ...
def start_isolated(
    engine: Engine,
    runner: Text,
    scope: Text,
    digest: Text,
    program: Text,
    input: Text,
    permitted: Sequence[str],
    bound: Sequence[str] | None,
    cpu: float,
    memory: int,
    /,
) -> Run:
    """In place of a result's fields, its DONE event carries the name of the reply's code, and the text."""
