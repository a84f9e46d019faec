"""Fails if a native package casts a function to a type through which a call would trap.

Usage: casts.py WARNINGS...

WebAssembly checks the signature of every indirect call. The compiler warns of each cast that changes one;
the package's recipe collects the warnings, and this lets through those that are cast back before the call.
"""

import re
import sys
from pathlib import Path

CAST = re.compile(r"cast from '(?P<source>[^']*)'.*? to '(?P<target>[^']*)'.*\t(?P<code>.*)")
HARMLESS_TARGETS = {
    "PyArray_FillWithScalarFunc *",  # never called
    "PyArray_MaskedStridedUnaryOp *",  # cast back to what it was
    "PyArrayMethod_StridedLoop *",  # the same, on its way there
    "f2py_init_func",  # how f2py keeps any routine
    "fortranfunc",  # and what it casts that back to
}


def is_harmless(warning: str) -> bool:
    cast = CAST.search(warning)
    if not cast or cast["target"] != "PyCFunction":
        return bool(cast and cast["target"] in HARMLESS_TARGETS)
    # CPython calls a method as its flags say.
    flags = re.search(r"METH_[\w|\s]+", cast["code"])
    named = flags[0] if flags else ""
    passed = 2 + ("METH_FASTCALL" in named) + ("METH_KEYWORDS" in named)
    return cast["source"].count(",") + 1 == passed


def main(paths: list[str]) -> str | None:
    warnings = [line for path in paths for line in Path(path).read_text().splitlines()]
    if not warnings:
        return "there are no warnings of casts at all, so the compiler was not asked for them"
    return "\n".join(f"a call would trap: {line}" for line in warnings if not is_harmless(line)) or None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
