"""`isolet run FILE.wasm` and `isolet isolated`."""

import json
from pathlib import Path

import pytest

from cli.command import isolated_request, isolet, output, refusal, result


def test_a_wasi_command_gets_arguments_stdin_and_only_the_given_environment(module):
    assert output("run", module, "--", "a b", "--json") == "program.wasm\na b\n--json\n"
    assert output("run", module, "cat", stdin="é" * 100_000) == "é" * 100_000
    assert output("run", module, "--env", "A=b=c", "env", "A") == "b=c\n"
    assert output("run", module, "env", "PATH") == "unset\n"


def test_its_files_go_in_and_out_whatever_it_is_called(module):
    Path("a").write_bytes(b"\x00\xff")
    output("run", module.rename("program"), "--file", "a", "--out", "out", "copy", "a", "b")
    assert Path("out/b").read_bytes() == b"\x00\xff"


def test_its_endings(module):
    assert "exited with code 124" in refusal(1, "run", module, "exit", 124)
    assert result(module, "exit", 3)["exit_code"] == 3
    trapped = isolet("run", module, "trap")
    assert (trapped.returncode, "unreachable" in trapped.stderr.splitlines()[-1]) == (1, True)
    assert "cpu limit" in refusal(124, "run", module, "spin", "--cpu", 0.05)
    assert "only for Python" in refusal(2, "run", module, "--input", "x=1")


@pytest.mark.parametrize("content", [b"", b"print(1)", b"\0asm\1\0\0\0\xff"])
def test_what_is_not_a_module(content):
    Path("x.wasm").write_bytes(content)
    assert "not valid WebAssembly" in refusal(2, "run", "x.wasm")


def test_an_isolated_run_of_a_file(module):
    given = {"args": ["copy", "/请求/a", "/数据/b"], "files": {"/请求/a": "你好", "/数据/旧": "旧"}}
    Path("input.json").write_text(json.dumps(given), encoding="utf-8-sig")
    ran = json.loads(output("isolated", module, "--input", "@input.json"))
    assert ran == {
        "ok": True,
        "stdout": "",
        "stderr": "",
        "exitCode": 0,
        "files": {"/数据/b": "你好", "/数据/旧": "旧"},
    }
    failed = isolet("isolated", module, "--input", '{"args": ["exit", "3"]}')
    assert (failed.returncode, json.loads(failed.stdout)["exitCode"]) == (1, 3)
    assert "运行产物摘要不匹配" in refusal(2, "isolated", module, "--digest", "0" * 64)


def test_an_isolated_run_of_a_request():
    request = isolated_request(runner="MINE", input={"args": ["hello"]})
    ran = json.loads(output("isolated", "--request", "-", "--runner", "MINE", stdin=request))
    assert ran["stdout"] == "/程序.wasm\nhello\n"
    assert "scope is required" in refusal(2, "isolated", "--request", "-", stdin=isolated_request(scope=None))


@pytest.mark.parametrize(
    ("changes", "exit_code", "code", "message"),
    [
        ({"scope": "a\0"}, 2, "scope_invalid", "隔离范围无效"),
        ({"program": "@"}, 2, "program_not_base64", "运行产物无效：不是有效的 Base64"),
        ({"runner": "OTHER"}, 2, "runner_not_permitted", "隔离运行失败：未授权的LOADER绑定：OTHER"),
        ({"input": "不是JSON"}, 2, "input_not_json", "隔离运行输入无效："),
        ({"input": {"args": ["spin"]}}, 124, "cpu_limit", "隔离运行失败："),
    ],
)
def test_a_refusal_has_its_code_and_message(changes, exit_code, code, message):
    Path("request.json").write_text(isolated_request(**changes))
    args = ("isolated", "--request", "request.json", "--cpu", 0.05)
    assert refusal(exit_code, *args).startswith(f"isolet: {code}: {message}")
    error = json.loads(isolet(*args, "--json").stdout)["error"]
    assert (error["code"], error["message"].startswith(message)) == (code, True)
