"""What everyday code expects of its machine, and WASI lacks."""

import importlib.machinery
import os
import posixpath
import socket
import sys
from typing import Any

from . import replace

HOME = "/workspace"


class _LiveFinder(importlib.machinery.FileFinder):
    """Lists its folder afresh each time: the clock is too coarse to show that a module has just been written."""

    def find_spec(self, fullname: str, target: Any = None) -> Any:
        self.invalidate_caches()
        return super().find_spec(fullname, target)


def _live_finder(path: str) -> _LiveFinder:
    if path.startswith(sys.prefix + "/") or not os.path.isdir(path):
        raise ImportError("not a folder that can change", path=path)
    machinery = importlib.machinery
    return _LiveFinder(
        path,
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )


def _expanduser(path: Any, *, _original: Any = posixpath.expanduser) -> Any:
    path = _original(path)
    text = os.fsdecode(path)
    if text != "~" and not text.startswith("~/"):
        return path
    return HOME + text[1:] if isinstance(path, str) else os.fsencode(HOME + text[1:])


def install() -> None:
    sys.path_hooks.insert(-1, _live_finder)
    vars(socket)["gethostname"] = lambda: "localhost"
    replace(posixpath, "expanduser", _expanduser)
