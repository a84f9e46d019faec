"""Control of descriptors. The sandbox has one process, so every lock is granted."""

import errno
import os
from typing import Any, NoReturn

F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL = range(5)
FD_CLOEXEC = 1
LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN = 1, 2, 4, 8


def _number(file: Any) -> int:
    number: int = file if isinstance(file, int) else file.fileno()
    os.fstat(number)
    return number


def fcntl(fd: Any, cmd: int, arg: Any = 0, /) -> int:
    number = _number(fd)
    if cmd == F_GETFL:
        return 0 if os.get_blocking(number) else os.O_NONBLOCK
    if cmd == F_SETFL:
        os.set_blocking(number, not arg & os.O_NONBLOCK)
    elif cmd == F_DUPFD and not arg:
        return os.dup(number)
    elif cmd not in (F_GETFD, F_SETFD):
        raise OSError(errno.ENOTSUP, "this sandbox has no kernel to do that")
    return FD_CLOEXEC if cmd == F_GETFD else 0


def ioctl(fd: Any, request: int, arg: Any = 0, mutate_flag: bool = True, /) -> NoReturn:
    _number(fd)
    raise OSError(errno.ENOTTY, "this sandbox has no devices or terminal")


def flock(fd: Any, operation: int, /) -> None:
    _number(fd)


def lockf(fd: Any, cmd: int, len: int = 0, start: int = 0, whence: int = 0, /) -> None:
    _number(fd)
