"""Hides what the first release lacked while its turns are replayed, so that they take the way that they took."""

import locale
import os
import posixpath
import sys
import time
from typing import Any

from . import bundled, locales, posix

_ABSENT = object()
_undo: list[tuple[dict[str, Any], str, Any]] = []


def _put(names: dict[str, Any], name: str, value: Any) -> None:
    _undo.append((names, name, names.pop(name, _ABSENT)))
    if value is not _ABSENT:
        names[name] = value


def _expanduser(path: Any, *, _original: Any = posixpath.expanduser) -> Any:
    """That release knew the home folder without `pwd`."""
    path = _original(path)
    text = os.fsdecode(path)
    if text.partition("/")[0] != "~":
        return path
    return f"/workspace{text[1:]}" if isinstance(path, str) else os.fsencode(f"/workspace{text[1:]}")


def enter() -> None:
    sys.path.remove(bundled.FOLDER)
    for name in ("fcntl", "grp", "pwd", "resource", "termios", "tty"):
        _put(sys.modules, name, None)
    if "numpy" not in sys.modules:  # the science image had it
        _put(sys.modules, "mmap", None)
    for name in posix.added:
        _put(vars(os), name, _ABSENT)
    _put(vars(os), "__all__", [name for name in vars(os)["__all__"] if name not in posix.added])
    _put(vars(posixpath), "expanduser", _expanduser)
    _put(vars(time), "tzset", _ABSENT)
    _put(vars(locale), "_setlocale", locales.plain_setlocale)


def leave() -> None:
    sys.path.append(bundled.FOLDER)
    undo = _undo[::-1]
    for names, name, value in undo:
        _put(names, name, value)
    _undo.clear()
