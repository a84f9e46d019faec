"""The functions of `os` that WASI lacks, and that need no other process. The sandbox has one user, root."""

import _isolet_core as core
import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

_CONSTANTS = {
    "O_NDELAY": os.O_NONBLOCK,
    "O_FSYNC": os.O_SYNC,
    "TMP_MAX": 238328,
    **dict.fromkeys(("O_LARGEFILE", "O_NOATIME", "PRIO_PROCESS"), 0),
    **dict.fromkeys(("PRIO_PGRP", "GRND_NONBLOCK", "WNOHANG"), 1),
    **dict.fromkeys(("PRIO_USER", "GRND_RANDOM", "WUNTRACED"), 2),
}
# These give the same answer whatever they are asked.
_ANSWERS: dict[str, Any] = {
    "getuid geteuid getgid getegid getpriority nice": 0,
    "getppid getpgid getpgrp getsid": 1,
    "getresuid getresgid": (0, 0, 0),
    "getloadavg": (0.0, 0.0, 0.0),
    "getlogin": "root",
    "ctermid": "/dev/tty",
    "register_at_fork sync setpriority": None,
}
_PIECE = 1 << 20
_functions: dict[str, Any] = {}
_mask = [0o022]
added: list[str] = []  # the names that `os` did not have


def _offered[Function: Callable[..., Any]](function: Function) -> Function:
    _functions[function.__name__] = function
    return function


# ---- Descriptors ----


@_offered
def dup(fd: int, /) -> int:
    return core.duplicate(fd)


@_offered
def dup2(fd: int, fd2: int, inheritable: bool = True) -> int:
    return core.duplicate(fd, fd2)


@_offered
def pipe() -> tuple[int, int]:
    return core.pipe()


@_offered
def pipe2(flags: int, /) -> tuple[int, int]:
    ends = core.pipe()
    for end in ends:
        os.set_blocking(end, not flags & os.O_NONBLOCK)
    return ends


def _scatter(data: bytes, buffers: Iterable[Any]) -> int:
    rest = memoryview(data)
    for buffer in buffers:
        view = memoryview(buffer).cast("B")[: len(rest)]
        view[:], rest = rest[: len(view)], rest[len(view) :]
    return len(data)


@_offered
def readv(fd: int, buffers: list[Any], /) -> int:
    return _scatter(os.read(fd, sum(memoryview(each).nbytes for each in buffers)), buffers)


@_offered
def preadv(fd: int, buffers: list[Any], offset: int, flags: int = 0, /) -> int:
    return _scatter(os.pread(fd, sum(memoryview(each).nbytes for each in buffers), offset), buffers)


@_offered
def writev(fd: int, buffers: list[Any], /) -> int:
    return os.write(fd, b"".join(buffers))


@_offered
def pwritev(fd: int, buffers: list[Any], offset: int, flags: int = 0, /) -> int:
    return os.pwrite(fd, b"".join(buffers), offset)


@_offered
def sendfile(out_fd: int, in_fd: int, offset: int | None, count: int) -> int:
    count = min(count, _PIECE)
    return os.write(out_fd, os.read(in_fd, count) if offset is None else os.pread(in_fd, count, offset))


@_offered
def posix_fallocate(fd: int, offset: int, length: int, /) -> None:
    os.ftruncate(fd, max(os.fstat(fd).st_size, offset + length))


@_offered
def lockf(fd: int, command: int, length: int, /) -> None:
    os.fstat(fd)


@_offered
def get_terminal_size(fd: int = 1, /) -> NoReturn:
    raise OSError(errno.ENOTTY, "this sandbox has no terminal")


_functions["ttyname"] = _functions["tcgetpgrp"] = get_terminal_size


# ---- Files. They have no owner or permissions to change ----


@_offered
def chown(path: Any, uid: int, gid: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    os.stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)


@_offered
def lchown(path: Any, uid: int, gid: int) -> None:
    os.lstat(path)


@_offered
def fchown(fd: int, uid: int, gid: int) -> None:
    os.fstat(fd)


@_offered
def fchmod(fd: int, mode: int) -> None:
    os.fstat(fd)


@_offered
def umask(mask: int, /) -> int:
    before, _mask[0] = _mask[0], mask & 0o777
    return before


@_offered
def fwalk(
    top: Any = ".", topdown: bool = True, onerror: Any = None, *, follow_symlinks: bool = False
) -> Iterator[tuple[Any, list[Any], list[Any], int]]:
    for folder, folders, files in os.walk(top, topdown, onerror, follow_symlinks):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield folder, folders, files, descriptor
        finally:
            os.close(descriptor)


# ---- Sums on numbers, as glibc does them ----


@_offered
def makedev(major: int, minor: int, /) -> int:
    return (major & 0xFFF) << 8 | (major & ~0xFFF) << 32 | minor & 0xFF | (minor & ~0xFF) << 12


@_offered
def waitstatus_to_exitcode(status: int) -> int:
    if status & 0x7F == 0x7F:
        raise ValueError(f"process stopped by delivery of signal {status >> 8 & 0xFF}")
    return -(status & 0x7F) or status >> 8 & 0xFF


_functions.update(
    major=lambda device: device >> 8 & 0xFFF | device >> 32 & 0xFFFFF000,
    minor=lambda device: device & 0xFF | device >> 12 & 0xFFFFFF00,
    WEXITSTATUS=lambda status: status >> 8 & 0xFF,
    WSTOPSIG=lambda status: status >> 8 & 0xFF,
    WTERMSIG=lambda status: status & 0x7F,
    WIFEXITED=lambda status: status & 0x7F == 0,
    WIFSIGNALED=lambda status: status & 0x7F not in (0, 0x7F),
    WIFSTOPPED=lambda status: status & 0xFF == 0x7F,
    WIFCONTINUED=lambda status: status == 0xFFFF,
    WCOREDUMP=lambda status: bool(status & 0x80),
    getrandom=lambda size, flags=0: os.urandom(size),
    getgroups=lambda: [0],
    getgrouplist=lambda user, group: [group],
    sched_getaffinity=lambda pid: {0},
)


def _answering(answer: object) -> Callable[..., object]:
    return lambda *_args, **_kwargs: answer


def install() -> None:
    _functions.update(
        {name: _answering(answer) for names, answer in _ANSWERS.items() for name in names.split()}
    )
    for name, function in _functions.items():
        function.__module__, function.__name__, function.__qualname__ = "posix", name, name
    offered = {**_CONSTANTS, **_functions}
    added.extend(sorted(offered.keys() - vars(os).keys()))
    vars(os)["__all__"].extend(added)
    for module in (os, sys.modules["posix"]):
        vars(module).update(offered)
