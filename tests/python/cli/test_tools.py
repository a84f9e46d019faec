"""--tools and --trace."""

import json
import re
import signal
from pathlib import Path

import pytest

from cli.command import HANG, MEET, hanging_process, isolet, output, refusal, result, start, write_tools


def test_a_command_gets_the_call_and_gives_the_answer():
    tools = write_tools(".", **{"echo-it": "cat"})
    ran = result("-c", "tool('echo-it', (1, 2), '$(touch x); `touch x`', n=2**70)", "--tools", tools)
    call = {"name": "echo-it", "args": [[1, 2], "$(touch x); `touch x`"], "kwargs": {"n": 2**70}}
    assert ran["value"] == call
    assert ran["calls"][0].items() >= (call | {"state": "answered", "early": False}).items()


def test_a_command_starts_beside_its_file_without_a_shell(tmp_path):
    Path("sub").mkdir()
    Path("sub/answer").write_text('#!/bin/sh\necho "\\"$1 in $PWD\\""\n')
    Path("sub/answer").chmod(0o700)
    Path("sub/tools.json").write_bytes(
        b'\xef\xbb\xbf[{"name": "f",\r\n"command": ["./answer", "$HOME;*"]},]\r\n'
    )
    assert result("-c", "f()", "--tools", "sub/tools.json")["value"] == f"$HOME;* in {tmp_path}/sub"


def test_declarations_reach_the_program():
    fields = {"signature": "(city: str, days: int = 1)", "description": "The weather.", "async": True}
    tools = write_tools(".", weather=("echo 20", fields), done=("echo 7", {"final": True}))
    code = "import inspect\nprint(inspect.signature(weather), weather.__doc__, await weather('Oslo'))\ndone()\n1 / 0"
    assert output("run", "-c", code, "--tools", tools) == "(city: str, days: int = 1) The weather. 20\n7\n"


def test_an_answer_may_be_what_python_calls_json():
    tools = write_tools(".", f="""echo '[NaN, Infinity, {"k": -Infinity}, -1, "NaN"]'""")
    assert output("run", "-c", "print(f())", "--tools", tools) == "[nan, inf, {'k': -inf}, -1, 'NaN']\n"


def test_large_calls_and_answers_and_commands_that_do_not_read():
    tools = write_tools(".", echo="cat", deaf="true")
    code = "big = 'x' * 3_000_000; echo(big)['args'] == [big], deaf(big)"
    assert output("run", "-c", code, "--tools", tools) == "[true,null]\n"


def test_what_a_command_leaves_behind_does_not_hold_up_its_answer():
    tools = write_tools(".", f="(while [ ! -e stop ]; do sleep 0.05; done) & echo 1")
    try:
        assert output("run", "-c", "f()", "--tools", tools) == "1\n"
    finally:
        Path("stop").touch()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["sh", "-c", "echo secret >&2; echo no such city >&2; exit 1"], "no such city"),
        (["sh", "-c", "exit 3"], "the command of tool 'f' exited with code 3"),
        (["sh", "-c", "kill -9 $$"], "the command of tool 'f' was ended by signal 9"),
        (["echo", "hello"], "tool 'f' failed: its answer is not valid JSON: .*"),
        (["yes"], "the answer of tool 'f' is larger than the message limit of 1048576 bytes"),
        (["./missing"], "the command of tool 'f' cannot be started: No such file or directory"),
    ],
)
def test_a_failing_command_is_a_tool_error(command, message):
    Path("tools.json").write_text(json.dumps([{"name": "f", "command": command}]))
    code = "try: f()\nexcept ToolError as error: result = str(error)"
    assert re.fullmatch(message, result("-c", code, "--tools", "tools.json", "--max-message", 1)["value"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not valid JSON"),
        ('[\n{"name" "f"}]', "line 2"),
        ('{"f": ["cat"]}', "must be an array"),
        ("[1]", "tools[0] must be an object"),
        ('[{"command": ["cat"]}]', "tools[0].name is required"),
        ('[{"name": "f"}]', "tools[0].command is required"),
        ('[{"name": "f", "command": "cat -"}]', "no shell is used"),
        ('[{"name": "f", "command": ["cat", 1]}]', "array of strings"),
        ('[{"name": "f", "command": ["cat"], "erly": true}]', "tools[0].erly is not a known field"),
        ('[{"name": "f", "command": ["cat"], "early": "no"}]', "tools[0].early must be true or false"),
        ('[{"name": "f", "command": ["cat"]}, {"name": "f", "command": ["cat"]}]', "tools[1]"),
    ],
)
def test_a_wrong_tools_file(text, words):
    Path("tools.json").write_text(text)
    line = refusal(2, "run", "-c", "1", "--tools", "tools.json")
    assert "tools.json" in line
    assert words in line


def test_gathered_calls_run_side_by_side():
    tools = write_tools(".", meet=(MEET, {"async": True}))
    code = "import asyncio; [call['args'] for call in await asyncio.gather(*map(meet, range(3)))]"
    assert output("run", "-c", code, "--tools", tools) == "[[0],[1],[2]]\n"


def test_ctrl_c_kills_the_command(tmp_path):
    with start("run", "-c", "hang()", "--tools", write_tools(".", hang=HANG)) as process:
        command = hanging_process(tmp_path)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert not command.exists()


def test_the_wall_limit_kills_the_command(tmp_path):
    ran = result("-c", "hang()", "--tools", write_tools(".", hang=HANG), "--wall", 1)
    assert (ran["error"]["kind"], ran["calls"][0]["state"]) == ("wall", "cancelled")
    assert not hanging_process(tmp_path).exists()


def test_the_trace_draws_calls_in_order():
    tools = write_tools(".", slow="sleep 0.1", broken="exit 1")
    done = isolet("run", "-c", "slow('\\x1b\\n', n=1); slow('é' * 99); broken()", "--tools", tools, "--trace")
    *_, first, second, third, summary = done.stderr.splitlines()
    assert first.endswith(r'slow("\u001b\n","n":1)')
    assert second.endswith("é...)")
    assert third.endswith("broken() failed")
    assert first.rindex("█") <= second.index("█") < second.rindex("█") <= third.index("█")
    assert "calls 3" in summary
