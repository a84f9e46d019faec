"""`isolet run --session` and `isolet repl`."""

import contextlib
import os
import pty
import resource
import select
import signal
from pathlib import Path

import pytest

import isolet as sdk
from cli.command import isolet, output, refusal, start, write_tools

TURN = ("run", "--session", "state", "-c")


def test_state_lasts_through_exceptions_and_limits():
    tools = write_tools(".", count="echo >>log; wc -l <log")
    output(*TURN, "numbers = iter(range(9)); x = count(); _ = open('f', 'w').write('kept')", "--tools", tools)
    assert isolet(*TURN, "next(numbers); 1 / 0").returncode == 1
    assert isolet(*TURN, "next(numbers)\nwhile True: pass", "--cpu", 0.05).returncode == 124
    assert output(*TURN, "next(numbers), x, open('f').read()") == '[1,1,"kept"]\n'
    assert Path("log").read_text() == "\n"
    assert Path("state").stat().st_mode & 0o777 == 0o600


def test_the_sdk_reads_the_same_file():
    output(*TURN, "x = 41")
    with sdk.Session.load(Path("state").read_bytes()) as session:
        session.run("x += 1")
        Path("state").write_bytes(session.dump())
    assert output(*TURN, "x") == "42\n"


def test_commands_at_the_same_time_take_turns():
    output(*TURN, "n = 0")
    for process in [start(*TURN, "import time; time.sleep(0.02); n += 1") for _ in range(6)]:
        assert process.communicate() == ("", "")
    assert output(*TURN, "n") == "6\n"
    assert os.listdir() == ["state"]


def test_a_killed_turn_changes_nothing():
    output(*TURN, "n = 1")
    with start(*TURN, "n = 2; print(); import time; time.sleep(50)") as process:
        process.stdout.readline()
        process.kill()
    assert output(*TURN, "n") == "1\n"


def test_a_save_that_fails_leaves_the_old_state():
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    output(*TURN, "n = 1")
    assert "cannot save the session" in refusal(
        125, *TURN, "n = 2", "--isolation", "thread", preexec_fn=small_disk
    )
    assert (output(*TURN, "n"), os.listdir()) == ("1\n", ["state"])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda saved: saved[:-1], "truncated"),
        (lambda saved: saved[:-1] + bytes([saved[-1] ^ 1]), "altered"),
        (lambda saved: b"my notes", "not a saved"),
    ],
)
def test_a_wrong_file_is_refused_and_left_alone(damage, words):
    output(*TURN, "n = 1")
    damaged = damage(Path("state").read_bytes())
    Path("state").write_bytes(damaged)
    assert words in refusal(2, *TURN, "n")
    assert Path("state").read_bytes() == damaged


def test_a_session_that_outgrows_its_journal_is_still_saved():
    done = isolet(*TURN, f"text = {'x' * 5000!r}", "--max-journal", 0.001)
    assert (done.returncode, "only this image can load it" in done.stderr) == (0, True)
    assert isolet(*TURN, "len(text)").stdout == "5000\n"


def test_the_repl_takes_statements_as_python_does():
    lines = [
        "def f(x):",
        "    return x, {x}",
        "",
        "f(1)",
        "[1,",
        "2]",
        "'''a",
        "",
        "b'''",
        "None",
        "f",
        "1 / 0",
        "2",
    ]
    done = isolet("repl", stdin="\r\n".join(lines))
    shown = done.stdout.splitlines()
    assert shown[:3] + shown[4:] == ["(1, {1})", "[1, 2]", r"'a\n\nb'", "2"]
    assert shown[3].startswith("<function f at ")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "ZeroDivisionError: division by zero")


def test_the_repl_rolls_back_and_saves():
    Path("a.txt").write_text("a")
    lines = "n = [1]\nwhile True: n[0] = 2\n\nn\nexit()\nn = 3\n"
    done = isolet("repl", "--cpu", 0.2, "--session", "state", "--file", "a.txt", stdin=lines)
    assert (done.stdout, "as it was before" in done.stderr) == ("[1]\n", True)
    assert output(*TURN, "n, open('a.txt').read()") == '[[1],"a"]\n'


def test_ctrl_c_at_a_terminal_stops_only_the_statement():
    ours, theirs = pty.openpty()

    def expect(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 1)

    def type_line(text):
        expect(">>> ")
        os.write(ours, text.encode() + b"\n")

    with contextlib.ExitStack() as stack:
        process = stack.enter_context(start("repl", stdin=theirs, stdout=theirs, stderr=theirs))
        stack.callback(process.kill)
        stack.callback(os.close, ours)
        os.close(theirs)
        type_line("n = 6")
        type_line("n = 0; print('ASLEEP'.lower()); import time; time.sleep(50)")
        expect("asleep")
        process.send_signal(signal.SIGINT)
        type_line("n * 7")
        expect("42")
        type_line("quit")
        assert process.wait(30) == 0
