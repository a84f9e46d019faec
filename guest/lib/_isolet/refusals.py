"""What cannot work in the sandbox fails at once, with the reason and the way out."""

import builtins
import errno
import http.client
import multiprocessing.process
import os
import socket
import subprocess
import sys
import urllib.request
from collections.abc import Callable
from typing import Any, NoReturn

_USE_TOOLS = "Use the tools that the host provides."
NETWORK = f"this sandbox has no network. {_USE_TOOLS}"
PROCESSES = f"this sandbox cannot start processes. {_USE_TOOLS}"
PACKAGES = f"this sandbox cannot install packages. {_USE_TOOLS}"
_NATIVE_CODE = f"this sandbox cannot load native code. {_USE_TOOLS}"
_DISPLAY = f"this sandbox has no screen or terminal. {_USE_TOOLS}"
_KEYBOARD = f"input() cannot work: nobody types into this sandbox. Read `inputs` instead. {_USE_TOOLS}"

_ABSENT_MODULES = {
    "_ssl": NETWORK,
    **dict.fromkeys(("_multiprocessing", "_posixshmem", "_posixsubprocess"), PROCESSES),
    **dict.fromkeys(("pip", "ensurepip", "micropip", "venv"), PACKAGES),
    **dict.fromkeys(("_ctypes", "cffi"), _NATIVE_CODE),
    **dict.fromkeys(("tkinter", "turtle", "_curses"), _DISPLAY),
}


class _AbsentModules:
    """The last finder. It fails only an import: `importlib.util.find_spec` must still return None."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in _ABSENT_MODULES and sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            raise ModuleNotFoundError(f"No module named {name!r}: {_ABSENT_MODULES[name]}", name=name)


def refusing(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise OSError(errno.ENOTSUP, reason)

    return refuse


def _input(prompt: object = "", /, *, _original: Callable[[object], str] = input) -> str:
    if sys.stdin is sys.__stdin__:
        raise EOFError(_KEYBOARD)
    return _original(prompt)


def install() -> None:
    refused: list[tuple[Any, str, str]] = [
        (
            socket,
            "create_connection getaddrinfo gethostbyaddr gethostbyname gethostbyname_ex socketpair",
            NETWORK,
        ),
        (socket.socket, "__init__", NETWORK),
        (urllib.request.UnknownHandler, "https_open", NETWORK),
        (subprocess.Popen, "__init__", PROCESSES),
        (multiprocessing.process.BaseProcess, "start", PROCESSES),
        (os, "system", PROCESSES),
    ]
    for owner, names, reason in refused:
        for name in names.split():
            setattr(owner, name, refusing(reason))
    vars(http.client)["HTTPSConnection"] = type(
        "HTTPSConnection", (http.client.HTTPConnection,), {"__init__": refusing(NETWORK)}
    )
    vars(builtins)["input"] = _input
    sys.meta_path.append(_AbsentModules)
