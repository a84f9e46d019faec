"""What cannot work in the sandbox fails at once, with the reason and the way out."""

import concurrent.futures.process
import errno
import multiprocessing.connection
import multiprocessing.process
import os
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from . import bundled, network

_USE_TOOLS = "Use the tools that the host provides."
PROCESSES = f"this sandbox cannot start processes. {_USE_TOOLS}"
PACKAGES = f"this sandbox cannot install packages. {_USE_TOOLS}"
_NATIVE_CODE = f"this sandbox cannot load native code. {_USE_TOOLS}"
_DISPLAY = f"this sandbox has no screen or terminal. {_USE_TOOLS}"
_SYSTEM = f"this sandbox has no operating system for that module to use. {_USE_TOOLS}"
_KERNEL = "this sandbox has no kernel to do that: it is one process, with one user and its files in memory."
_TLS = "this sandbox leaves TLS to the host. Make an HTTPS request with no `ssl` context."
_CLOCKS = "this sandbox cannot set clocks, and has no others. Use `time.monotonic` or `time.process_time`."
_NO_WRITER = "threads run one after another in this sandbox, and none is left to write to that pipe."
_SIGNALS = "this sandbox has no signals: the host limits time, and `asyncio.timeout` limits a wait."
_NARROW = "sizes and indexes are 32-bit in this sandbox: no sequence or `len` can reach 2**31."
_SCIENCE = (
    "NumPy and pandas are in the image 'science', which the host installs with `pip install isolet-science` and "
    "selects with Engine(image='science') or --image science. Here, use the standard library."
)
_ANALYSIS = (
    "the image 'analysis' has that package. The host installs it with `pip install isolet-analysis` and selects it "
    "with Engine(image='analysis') or --image analysis."
)
_IN_ANALYSIS = """
    PIL bs4 docx html5lib jinja2 joblib lxml matplotlib mpl_toolkits mpmath networkx openpyxl patsy pydantic
    pydantic_core pylab pypdf pytz scipy seaborn sklearn statsmodels sympy tabulate xlrd xlsxwriter yaml
""".split()

_ABSENT_MODULES = {
    **dict.fromkeys(("numpy", "pandas"), _SCIENCE),
    "_ssl": _TLS,
    "aiohttp": "this sandbox has no sockets for that package. `httpx.AsyncClient` works where the host allows HTTP.",
    "syslog": _SYSTEM,
    **dict.fromkeys(("_multiprocessing", "_posixshmem", "_posixsubprocess"), PROCESSES),
    **dict.fromkeys(("pip", "ensurepip", "micropip", "venv"), PACKAGES),
    **dict.fromkeys(("_ctypes", "cffi"), _NATIVE_CODE),
    **dict.fromkeys(("tkinter", "turtle", "_curses", "readline"), _DISPLAY),
}
# Libraries test for these with `hasattr`, so they stay absent. The first pattern that fits gives the reason.
_SOCKETS = ""  # stands for the reason that the turn has
_ABSENT_NAMES = {
    "os": {
        r"fork\w*|exec[lv]\w*|(posix_)?spawn\w*|kill\w*|wait\w*|(CLD|P|POSIX_SPAWN)_\w+|W[A-Z]+": PROCESSES,
        r"\w*pt|\w*[pt]ty|ptsname|tcsetpgrp": _DISPLAY,
        r"set\w+|initgroups|chroot|unshare|sched_\w+|(event|timer)fd\w*|\w+xattr|f?statvfs|mk(fifo|nod)|splice"
        r"|fchdir|(memfd|pidfd|copy_file)_\w+|(CLONE|[EMT]FD|O|RTLD|RWF|SCHED|SEEK|SPLICE|ST|XATTR)_\w+": _KERNEL,
    },
    "signal": {r"[a-zA-Z]\w+": _SIGNALS},
    "time": {r"CLOCK_\w+|clock_settime\w*|pthread_\w+": _CLOCKS},
    "sys": {r"[gs]etdlopenflags": _NATIVE_CODE},
    "shutil": {"disk_usage": _KERNEL},
    "locale": {"dcgettext|bind_textdomain_codeset": _SYSTEM},
    "select": {r"E?POLL\w+|epoll": _KERNEL},
    "selectors": {"EpollSelector": _KERNEL},
    "fcntl": {r"[A-Z]\w+": _KERNEL},
    "mmap": {r"[A-Z]\w+": _KERNEL},
    "termios": {r"[A-Z]\w+": _DISPLAY},
    "tty": {r"[A-Z]\w+": _DISPLAY},
    "socket": {r"[a-zA-Z]\w+": _SOCKETS},
    "socketserver": {r"Forking\w+": PROCESSES, r"\w*Unix\w+": _SOCKETS},
    "asyncio": {r"\w+_unix_\w+": _SOCKETS},
    "asyncio.streams": {r"\w+_unix_\w+": _SOCKETS},
    "multiprocessing.managers": {r"SharedMemory\w+": PROCESSES},
    **{name: {r"\w+_(TLS|SSL)": _SOCKETS} for name in ("ftplib", "imaplib", "poplib", "smtplib")},
}
# CPython looks into a module that has a `__getattr__` more slowly, so only an uncaught error explains these.
_BUSY_MODULES = ("sys", "time", "asyncio")


def _reason_for(module: object, name: object) -> str | None:
    for names, reason in _ABSENT_NAMES.get(str(module), {}).items():
        if re.fullmatch(names, str(name)):
            return reason or network.reason()
    return None


def _explain_absences(module: Any) -> None:
    original = vars(module).get("__getattr__")

    def missing(name: str) -> Any:
        reason = None if name.startswith("_") else _reason_for(module.__name__, name)
        if original and not reason:
            return original(name)
        words = f"module {module.__name__!r} has no attribute {name!r}"
        raise AttributeError(f"{words}; {reason}" if reason else words)

    missing.__module__ = module.__name__
    module.__getattr__ = missing


class _AbsentModules:
    """The last finder. It fails only an import: `importlib.util.find_spec` must still return None."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name in _ABSENT_MODULES and sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
            raise ModuleNotFoundError(f"No module named {name!r}: {_ABSENT_MODULES[name]}", name=name)


def explain(error: BaseException) -> str | None:
    """The sandbox's part in an error whose own message does not tell of it."""
    # pandas raises an error of its own for an optional package.
    for each in (error, error.__context__) if isinstance(error, ImportError) else ():
        if isinstance(each, ModuleNotFoundError) and each.name in _IN_ANALYSIS:
            return _ANALYSIS
    if isinstance(error, ImportError) and "is required for parquet support" in str(error.msg):
        return _ANALYSIS
    if isinstance(error, ModuleNotFoundError) and error.name and error.name not in _ABSENT_MODULES:
        if error.name in sys.stdlib_module_names:
            return _SYSTEM
        return None if "." in error.name else PACKAGES
    if isinstance(error, ImportError) and (name := getattr(error, "name_from", None)):
        return _reason_for(error.name, name)
    if (
        isinstance(error, AttributeError)
        and type(error.obj) is type(sys)
        and error.obj.__name__ in _BUSY_MODULES
    ):
        return _reason_for(error.obj.__name__, error.name)
    if isinstance(error, OSError) and error.errno == errno.EDEADLK:
        return _NO_WRITER
    if isinstance(error, OverflowError) and re.search(r"ssize_t|index-sized", str(error.args[:1])):
        return _NARROW
    if isinstance(error, SyntaxError) and isinstance(error.text, str):
        if re.match(r"\s*[!%]?(python3? -m )?pip3? install", error.text):
            return PACKAGES
        if re.match(r"\s*!\w", error.text):
            return PROCESSES
    return None


def refusing(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise OSError(errno.ENOTSUP, reason)

    return refuse


def install() -> None:
    refused: list[tuple[Any, str, str]] = [
        (subprocess.Popen, "__init__", PROCESSES),
        (multiprocessing.process.BaseProcess, "start", PROCESSES),
        (multiprocessing.connection, "Pipe", PROCESSES),
        (concurrent.futures.process, "_check_system_limits", PROCESSES),
        (os, "system", PROCESSES),
    ]
    for owner, names, reason in refused:
        for name in names.split():
            setattr(owner, name, refusing(reason))
    sys.meta_path.append(_AbsentModules)
    for name in sorted(_ABSENT_NAMES.keys() - _BUSY_MODULES):
        if name in sys.modules:
            _explain_absences(sys.modules[name])
        else:
            bundled.adapters[name] = _explain_absences
