"""What cannot work in the sandbox fails at once, with the reason and the way out."""

import concurrent.futures.process
import errno
import multiprocessing.connection
import multiprocessing.process
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from . import network

_USE_TOOLS = "Use the tools that the host provides."
PROCESSES = f"this sandbox cannot start processes. {_USE_TOOLS}"
PACKAGES = f"this sandbox cannot install packages. {_USE_TOOLS}"
_NATIVE_CODE = f"this sandbox cannot load native code. {_USE_TOOLS}"
_DISPLAY = f"this sandbox has no screen or terminal. {_USE_TOOLS}"
_SYSTEM = f"this sandbox has no operating system for that module to use. {_USE_TOOLS}"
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
    **network.ABSENT_MODULES,
    **dict.fromkeys(("_multiprocessing", "_posixshmem", "_posixsubprocess"), PROCESSES),
    **dict.fromkeys(("pip", "ensurepip", "micropip", "venv"), PACKAGES),
    **dict.fromkeys(("_ctypes", "cffi"), _NATIVE_CODE),
    **dict.fromkeys(("tkinter", "turtle", "_curses"), _DISPLAY),
}
# The library tests for these with `hasattr`, so they stay absent.
_ABSENT_NAMES = (
    (os, r"fork\w*|exec[lv]\w*|(posix_)?spawn\w*|kill\w*|pipe2?|wait\w*", PROCESSES),
    (signal, r"alarm|SIGALRM|[gs]etitimer|ITIMER_\w+", _SIGNALS),
)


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
    if isinstance(error, AttributeError):
        for module, names, reason in _ABSENT_NAMES:
            if error.obj is module and re.fullmatch(names, str(error.name)):
                return reason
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
