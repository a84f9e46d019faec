"""Gives a turn of a session its own standard input, whatever earlier turns did with theirs."""

import contextlib
import gc
import io
import os
import sys
from typing import Any

_PATH = "/dev/stdin"
_LAYERS = (
    io.TextIOWrapper,
    io.BufferedReader,
    io.BufferedWriter,
    io.BufferedRandom,
    io.FileIO,
)  # outermost first

# These are made new in place, since the program may have kept one, as in `input = sys.stdin.readline`.
_text: Any = sys.stdin
_buffer = _text.buffer
_raw = _buffer.raw


def _close_other_files() -> None:
    """They may hold the rest of an earlier input, and would close descriptor 0 whenever they were freed."""
    files = [each for each in gc.get_objects() if issubclass(type(each), _LAYERS)]
    for layer in _LAYERS:
        for file in files:
            with contextlib.suppress(OSError, ValueError, AttributeError):
                if isinstance(file, layer) and (file.fileno() == 0 or file.name == _PATH):
                    file.close()
    fileinput: Any = sys.modules.get("fileinput")
    if getattr(fileinput, "_state", None) and fileinput.isstdin():
        fileinput.close()


def renew() -> None:
    vars(sys).update(stdin=_text, __stdin__=_text)
    _close_other_files()
    descriptor = os.open(_PATH, os.O_RDONLY)
    if descriptor != 0:
        os.dup2(descriptor, 0)
        os.close(descriptor)
    _raw.__init__(0, "rb", closefd=False)
    _raw.name = "<stdin>"
    _buffer.__init__(_raw)
    _text.__init__(_buffer, encoding="utf-8", errors="surrogateescape", newline="\n", write_through=True)
