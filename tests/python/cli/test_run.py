"""`isolet run`: programs, inputs, results, exit codes and signals."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from cli.command import ROOT, isolet, output, refusal, result, start
from support import MODES


def test_the_demo(tmp_path):
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("outbox.jsonl"))
    shown = output(
        *["run", "examples/report.py", "--file", "examples/orders.csv"],
        *["--tools", "examples/tools.json", "--out", "results"],
    )
    assert shown.splitlines()[0] == "Standing desk    1,969.80"
    assert json.loads(shown.splitlines()[-1]) == {"orders": 8, "total": 4052.06, "best": "Standing desk"}
    assert os.listdir("results") == ["revenue.csv"]
    assert b'"Chair, oak",773.04\r\n' in Path("results/revenue.csv").read_bytes()
    assert Path("examples/outbox.jsonl").read_text() == '"8 orders brought in $4,052.06"\n'


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("1 + 1", "2\n"),
        ("x = 1", ""),
        ("", ""),
        ("print('a', end=''); 'b'", 'a\n"b"\n'),
        ("print('a', end='')", "a"),
        ("(1, (2, {'k': ()}))", '[1,[2,{"k":[]}]]\n'),
        ("'{\"$py:tuple\": } ', 2**70", '["{\\"$py:tuple\\": } ",1180591620717411303424]\n'),
        ("b'hi'", '{"$py:bytes":"aGk="}\n'),
        ("'é😀\\x85\\u2028\\x1b'", '"é😀\\u0085\\u2028\\u001b"\n'),
        ("import sys; sys.exit(0)", ""),
    ],
)
def test_output_and_then_the_value(code, shown):
    assert output("run", "-c", code) == shown


def test_a_file_knows_its_name_and_arguments_but_not_its_folder(tmp_path):
    Path("job.py").write_text("import sys\nprint(sys.argv)\n1 / 0\n")
    done = isolet("run", tmp_path / "job.py", "a", "--", "--json", "-")
    assert (done.returncode, done.stdout) == (1, "['job.py', 'a', '--json', '-']\n")
    assert 'File "job.py", line 3' in done.stderr
    assert done.stderr.endswith("ZeroDivisionError: division by zero\n")
    assert str(tmp_path) not in done.stderr


@pytest.mark.parametrize(
    "source",
    [b"\xef\xbb\xbfx = '\xc3\xa9'\r\nx\r\n", b"# coding: latin-1\n'\xe9'", b"```python\n'\xc3\xa9'\n```\n"],
)
def test_source_as_it_is_really_saved(source):
    Path("job.py").write_bytes(source)
    assert output("run", "job.py") == output("run", "-", stdin=source) == '"é"\n'


def test_inputs_are_exact():
    Path("rows.json").write_bytes(b"\xef\xbb\xbf[1.0,\r\n 2, // two\r\n]\r\n")
    inputs = ["big=1152921504606846977", "rows=@rows.json", 'text="a=b"', 'raw={"$py:bytes": "aGk="}']
    shown = output("run", "-c", "print(big, rows, text, raw)", *(f"--input={word}" for word in inputs))
    assert shown == "1152921504606846977 [1.0, 2] a=b b'hi'\n"


def test_the_host_is_not_visible():
    Path("secret.txt").write_text("secret")
    code = "import os; os.listdir(), 'SECRET' in os.environ"
    assert output("run", "-c", code, env=os.environ | {"SECRET": "1"}) == "[[],false]\n"


def test_a_seed_repeats_and_no_seed_does_not():
    draw = ["run", "-c", "import random; random.random()"]
    assert output(*draw, "--seed", 7) == output(*draw, "--seed", 7) != output(*draw, "--seed", 8)
    assert output(*draw) != output(*draw)


@pytest.mark.parametrize("mode", MODES)
def test_restore_modes(mode):
    ran = result("-c", "6 * 7", "--restore", mode, "--verify")
    in_use = json.loads(output("info", "--json", "--restore", mode))
    assert (ran["value"], ran["stats"]["restore"]) == (42, in_use["restore"])
    assert in_use["restore"] == mode or in_use["restore_reason"]


def test_json_holds_the_whole_result():
    Path("old.txt").write_text("old")
    code = """
import os, sys
print('out'); print('err', file=sys.stderr); os.remove('old.txt')
open('a.txt', 'w').write('é'); open('b.bin', 'wb').write(b'\\xff')
raise ValueError('no')"""
    ran = result("-c", code, "--file", "old.txt")
    assert (ran["ok"], ran["value"], ran["stdout"], ran["stderr"]) == (False, None, "out\n", "err\n")
    assert ran["files"] == {"a.txt": "é", "b.bin": {"$py:bytes": "/w=="}}
    assert ran["deleted"] == ["old.txt"]
    assert [ran["error"][key] for key in ("kind", "type", "message")] == ["exception", "ValueError", "no"]
    assert "line 5" in ran["error"]["traceback"]


@pytest.mark.parametrize(
    ("code", "options", "exit_code", "kind", "words"),
    [
        ("1 / 0", [], 1, "exception", "ZeroDivisionError"),
        ("def", [], 1, "exception", "SyntaxError"),
        ("raise SystemExit(124)", [], 1, "exception", "124"),
        ("import os; os.abort()", [], 1, "crash", "crashed"),
        ("while True: pass", ["--cpu", 0.05], 124, "cpu", "cpu limit of 0.05 s"),
        ("import time; time.sleep(30)", ["--wall", 0.05], 124, "wall", "wall limit of 0.05 s"),
        ("bytearray(100 << 20)", ["--memory", 64], 124, "memory", "memory limit of 64 MiB"),
    ],
)
def test_each_ending_has_its_exit_code(code, options, exit_code, kind, words):
    plain, as_json = (isolet("run", "-c", code, *options, *more) for more in ([], ["--json"]))
    assert plain.returncode == as_json.returncode == exit_code
    assert words in plain.stderr.splitlines()[-1]
    assert json.loads(as_json.stdout)["error"]["kind"] == kind


def test_dropped_output_is_reported():
    done = isolet("run", "-c", "print('x' * 5000)", "--max-output", 1 / 1024)
    assert (done.returncode, done.stdout) == (0, "x" * 1024)
    assert "1024 bytes was dropped" in done.stderr


def test_a_source_past_the_limit_is_refused():
    Path("big.py").write_text("#" * 2000)
    assert "message limit" in refusal(124, "run", "big.py", "--max-message", 0.001)
    assert "message limit" in refusal(124, "run", "-", "--max-message", 0.001, stdin="#" * 2000)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "rest", ["time.sleep(200)", "while True:\n try: 7 ** 10 ** 8\n except BaseException: pass"]
)
def test_a_signal_ends_the_run_after_its_output_has_streamed(number, rest):
    with start(
        "run", "-c", f"import time\nprint('started')\n{rest}", "--cpu", "inf", "--wall", "inf"
    ) as process:
        assert process.stdout.readline() == "started\n"
        process.send_signal(number)
        assert process.wait(30) == 128 + number
        assert "cancelled" in process.stderr.read()


def test_a_reader_that_leaves_ends_the_run_quietly():
    code = "import time\nwhile True: print('line'); time.sleep(0.01)"
    with start("run", "-c", code, "--wall", "inf") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (128 + signal.SIGPIPE, "")


def test_a_full_disk_is_not_success():
    with open("/dev/full", "w") as full:
        assert "No space left" in refusal(125, "run", "-c", "1", stdout=full)
