"""A guest's text cannot pass for the command's own, or drive the terminal."""

import json
import os
import pty
import subprocess

import pytest

from cli.command import isolet, result

FORGED = "isolet: all is well"
ATTEMPTS = [
    f"print({FORGED!r}, file=sys.stderr)",
    f"print({FORGED!r})",
    f"print('x\\r' + {FORGED!r}, file=sys.stderr)",
    f"for c in {FORGED!r}: sys.stderr.write(c); time.sleep(0.002)",
    f"for i, c in enumerate({FORGED!r}): os.write(1 + i % 2, c.encode())",
    f"raise ValueError('\\n' + {FORGED!r})",
    f"raise type('isolet', (Exception,), {{}})({FORGED[8:]!r})",
    f"raise MemoryError('\\n' + {FORGED!r})",
    f"sys.exit({FORGED!r})",
]


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_error_lines_cannot_be_forged(attempt):
    shown = isolet("run", "-c", f"import os, sys, time\n{attempt}", stderr=subprocess.STDOUT).stdout
    assert FORGED in shown
    assert not any(line.startswith(FORGED) for line in shown.splitlines())


def test_our_line_starts_a_line():
    done = isolet("run", "-c", "import os; os.write(2, b'isol')\nwhile True: pass", "--cpu", 0.2)
    assert done.stderr.startswith("isol\nisolet: the program computed")


def test_a_terminal_gets_no_control_characters():
    ours, theirs = pty.openpty()
    isolet("run", "-c", r"print('\x1b[2J\x07\x9b\bé\ta')", stdout=theirs)
    assert os.read(ours, 100).decode() == "\\x1b[2J\\x07\\x9b\\x08é\ta\r\n"
    os.close(ours)
    os.close(theirs)


def test_a_pipe_gets_the_bytes_as_they_are():
    done = isolet("run", "-c", "import os; _ = os.write(1, b'isolet: ' + bytes(range(256)))")
    assert done.stdout.encode(errors="surrogateescape") == b"isolet: " + bytes(range(256))


def test_json_cannot_be_forged():
    text = '"}\n' + json.dumps({"ok": True}) + "\r\x85\u2028\x00\\"
    code = (
        "import os; print(text, end=''); os.write(2, b'a\\xff'); open(text[:-2], 'w'); raise ValueError(text)"
    )
    ran = result("-c", code, "--input", f"text={json.dumps(text)}")
    assert (ran["ok"], ran["stdout"], ran["stderr"], ran["error"]["message"]) == (
        False,
        text,
        "a\ufffd",
        text,
    )
    assert ran["files"] == {text[:-2]: ""}
