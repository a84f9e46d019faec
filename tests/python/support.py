"""Helpers for the Python tests."""

import os
import subprocess
import sys
import textwrap
import traceback
from pathlib import Path

import pytest

import isolet

ROOT = Path(__file__).parents[2]
MODES = ("reset", "cow", "copy", "cold")
# For what the portable back end lacks: workers, the scan for written pages, and the cores that a process may use.
linux_only = pytest.mark.skipif(os.environ.get("ISOLET_PORT") == "posix", reason="it needs Linux's own calls")


# A program that displays, and what an adapter should make of it.
SHOWING = (
    "from IPython.display import Image\nprint(1); display(2, Image(b'\\x89PNG\\r\\n\\x1a\\n'))\n[0] * 9000"
)
SHOWN_TEXT = "1\n2\n<Image>\n[" + "0, " * 3332 + "..."
SHOWN_PNG = "iVBORw0KGgo="


def value_of(result):
    """The value of a result that must be ok."""
    assert result.ok, result.error or result.pending
    return result.value


def evaluate(source, **options):
    """The value of an indented program that must succeed."""
    return value_of(isolet.run(textwrap.dedent(source), **options))


def in_new_python(source, *args, stdin=b""):
    """The output of an indented host program, which has imported isolet and must succeed."""
    command = [sys.executable, "-c", "import isolet\n" + textwrap.dedent(source), *map(str, args)]
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=Path(__file__).parent)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def in_fork(check):
    """Calls `check` in a forked child, where it must not raise."""
    child = os.fork()
    if child == 0:
        try:
            check()
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
