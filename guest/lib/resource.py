"""What the program has used. A limit that is set here is only remembered: the host's limits are what hold."""

import _isolet_core as core
import collections
import time
from collections.abc import Iterable
from typing import Any

RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_CORE, RLIMIT_RSS, RLIMIT_NPROC = range(7)
RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_AS = range(7, 10)
RLIMIT_SIGPENDING, RLIMIT_MSGQUEUE, RLIMIT_NICE, RLIMIT_RTPRIO, RLIMIT_RTTIME = range(11, 16)
RLIMIT_OFILE = RLIMIT_NOFILE
RLIM_INFINITY = -1
RUSAGE_CHILDREN, RUSAGE_SELF, RUSAGE_THREAD = range(-1, 2)
error = OSError

_FIELDS = "utime stime maxrss ixrss idrss isrss minflt majflt nswap inblock oublock msgsnd msgrcv nsignals nvcsw nivcsw"
struct_rusage: Any = collections.namedtuple("struct_rusage", [f"ru_{name}" for name in _FIELDS.split()])  # type: ignore[misc]
_limits = dict.fromkeys(range(16), (RLIM_INFINITY, RLIM_INFINITY)) | {RLIMIT_NOFILE: (1024, 1024)}


def getpagesize() -> int:
    return 4096


def getrusage(who: int, /) -> Any:
    if who not in (RUSAGE_CHILDREN, RUSAGE_SELF, RUSAGE_THREAD):
        raise ValueError("invalid who parameter")
    used = (0.0, 0.0, 0) if who == RUSAGE_CHILDREN else (time.process_time(), 0.0, core.memory_size() // 1024)
    return struct_rusage._make((*used, *[0] * 13))


def getrlimit(resource: int, /) -> tuple[int, int]:
    if resource not in _limits:
        raise ValueError("invalid resource specified")
    return _limits[resource]


def setrlimit(resource: int, limits: Iterable[int], /) -> None:
    getrlimit(resource)
    soft, hard = limits
    if soft % 2**64 > hard % 2**64:
        raise ValueError("current limit exceeds maximum limit")
    _limits[resource] = soft, hard


def prlimit(pid: int, resource: int, limits: Iterable[int] | None = None, /) -> tuple[int, int]:
    before = getrlimit(resource)
    setrlimit(resource, limits or before)
    return before
