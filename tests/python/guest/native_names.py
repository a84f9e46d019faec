"""Writes native_names.txt: each module of this Python's standard library, and then its public names."""

import importlib
import inspect
import pkgutil
import sys
import textwrap
from pathlib import Path

LEFT_OUT = ("antigravity", "idlelib", "posix", "this", "turtledemo")  # `os` has the names of `posix`


def lines(name):
    try:
        module = importlib.import_module(name)
    except (ImportError, LookupError):
        return
    names = [each for each, value in vars(module).items() if each[0] != "_" and not inspect.ismodule(value)]
    yield textwrap.fill(" ".join([name, *sorted(names)]), 4000, subsequent_indent="  ")
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if child.name[0] != "_":
            yield from lines(f"{name}.{child.name}")


if __name__ == "__main__":
    tops = sorted(name for name in sys.stdlib_module_names if name[0] != "_" and name not in LEFT_OUT)
    Path(__file__).with_suffix(".txt").write_text("".join(f"{line}\n" for top in tops for line in lines(top)))
