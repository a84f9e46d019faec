"""The options that runs share, and names for annotations."""

from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from ._grants import Mounts, Network
from ._options import Cancel
from ._records import Limits
from ._tools import Tools

Restore: TypeAlias = Literal["reset", "cow", "copy", "cold"]
Source: TypeAlias = str | bytes | Iterable[str] | Iterable[bytes]
AsyncSource: TypeAlias = Source | AsyncIterable[str] | AsyncIterable[bytes]
Text: TypeAlias = str | bytes
Files: TypeAlias = Mapping[Any, bytes | str]
OnOutput: TypeAlias = Callable[[Literal["stdout", "stderr"], str], object]
Answers: TypeAlias = Mapping[int, object]


class ResumeOptions(TypedDict, total=False):
    """The keyword arguments of `resume` and `aresume`."""

    tools: Tools | None
    limits: Limits | None
    on_output: OnOutput | None
    cancel: Cancel | None
    early_reads: bool
    frames: bool
    clock: Callable[[], float] | None
    mounts: Mounts | None
    network: Network | None


class RunOptions(ResumeOptions, total=False):
    """The keyword arguments of `run` and `arun`."""

    inputs: Mapping[str, Any] | None
    files: Files | None
    argv: Sequence[str] | None
    seed: int | None
    returns: Literal["value", "text", "brief", "nothing", "display"] | None
    stdin: Text | None
    env: Mapping[str, str] | None
    wide_maxsize: bool
    check: bool


class Grants(TypedDict, total=False):
    """What a session gives to the turns that name none, besides tools and limits."""

    env: Mapping[str, str] | None
    mounts: Mounts | None
    network: Network | None


class WasmOptions(TypedDict, total=False):
    """The keyword arguments of `run_wasm` and `arun_wasm`."""

    args: Sequence[str] | None
    stdin: Text
    env: Mapping[str, str] | None
    files: Files | None
    limits: Limits | None
    on_output: OnOutput | None
    cancel: Cancel | None
    name: str


class IsolatedOptions(TypedDict, total=False):
    """The keyword arguments of `run_isolated` and `arun_isolated`."""

    runners: Sequence[str]
    bound: Sequence[str] | None
    cpu: float
    memory: int
    cancel: Cancel | None
