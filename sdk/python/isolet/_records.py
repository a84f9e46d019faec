"""The API's frozen dataclasses: a run's limits, and the parts of its result."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Final, Literal

from . import _native


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one run, or one turn of a session, may use. Times are seconds, and sizes are bytes."""

    cpu: float = 10
    wall: float = 60
    memory: int = 512 << 20
    output: int = 1 << 20
    message: int = 16 << 20
    files: int = 256 << 20
    calls: int = 10_000
    journal: int = 64 << 20
    replay: float = 60

    _packed: ClassVar[bytes]

    def __post_init__(self) -> None:
        vars(self)["_packed"] = _native.pack_limits(self)


@dataclass(frozen=True)
class Failure:
    """Why a program did not finish. Its text is what to show a model."""

    kind: Literal["exception", "cpu", "wall", "memory", "cancelled", "crash"]
    type: str
    message: str
    traceback: str

    def __str__(self) -> str:
        return self.traceback.rstrip("\n") or f"{self.type}: {self.message}"


@dataclass(frozen=True)
class Call:
    """A call that the program made to a tool."""

    id: int
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(frozen=True)
class CallRecord(Call):
    """A call and what became of it. Times are seconds since the run began."""

    state: Literal["open", "answered", "failed", "cancelled"]
    early: bool
    wasted: bool
    start: float
    end: float


@dataclass(frozen=True)
class Stats:
    """What a run used."""

    cpu: float
    wall: float
    memory: int
    calls: int
    early_started: int
    early_claimed: int
    early_wasted: int
    restore: str


@dataclass(frozen=True)
class EngineInfo:
    """An engine's image, and the restore mode that is really in use."""

    image_path: str
    image_id: str
    python_version: str
    wasmtime_version: str
    restore: str
    restore_reason: str | None
    initial_memory: int
    isolation: str = "thread"
    confinement: str | None = None


@dataclass(frozen=True)
class CacheStats:
    """The compiled programs that an engine keeps now, and the compilations that it has started so far."""

    programs: int
    bytes: int
    compilations: int


_STATS = struct.Struct("=2d5Q8s")
_CALL_STATES: Final = ("open", "answered", "failed", "cancelled")


def unpack_stats(packed: bytes) -> Stats:
    """No bytes stand for a run that never began."""
    fields: list[Any] = [*_STATS.unpack(packed or bytes(_STATS.size))]
    fields[-1] = fields[-1].rstrip(b"\0").decode()
    return Stats(*fields)


def unpack_calls(packed: bytes) -> Iterator[CallRecord]:
    for number, name, args, kwargs, state, early, wasted, start, end in _native.unpack_calls(packed):
        yield CallRecord(number, name, args, kwargs, _CALL_STATES[state], early, wasted, start, end)


def unpack_displays(packed: bytes) -> list[dict[str, Any]]:
    """The library has checked all but their JSON contents. A guest that made those wrong has its displays dropped."""
    try:
        return _native.decode(packed)  # type: ignore[no-any-return]
    except ValueError:
        return []
