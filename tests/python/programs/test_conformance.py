"""The samples of the isolated-run specification 0.1.0, and the assertions of its reference's own suite."""

import base64
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import isolet
from programs.probe import PROBE
from programs.yuyan import KEPT, Wat, assemble, call, do, keep, module, refusal, run, text_of

DIGEST = hashlib.sha256(PROBE).hexdigest()
TEXT = base64.b64encode(PROBE).decode()
ECHO = {"args": ["echo"], "files": {"/请求/路径.txt": "/x", "/数据/旧.txt": "旧"}}
TOO_MUCH = ("output_files_too_large", "隔离运行失败：500：运行数据超过上限")
NOT_WASM = ("program_not_wasm", "隔离运行失败：动态 Worker 程序不是有效 Wasm")
NOT_JSON = ("input_not_json", "隔离运行输入无效：输入不是有效 JSON")
BAD_ARGS = ("args_invalid", "隔离运行输入无效：args 须为字符串数组")
BAD_FILES = ("files_invalid", "隔离运行输入无效：files 须为路径到文字的对象")
NOT_BASE64 = ("program_not_base64", "运行产物无效：不是有效的 Base64")
MISMATCH = ("digest_mismatch", "运行产物摘要不匹配")


def act(action, **changes):
    return run(PROBE, {"args": [action]}, **changes)


def test_echo_returns_only_the_data_and_response_files_in_order():
    assert text_of(PROBE, ECHO) == (
        '{"ok":true,"stdout":"你好，隔离\\n","stderr":"","exitCode":0,"files":{"/数据/旧.txt":"旧",'
        '"/数据/记录.txt":"见：/x","/响应/正文.txt":"回显：/x","/响应/状态.txt":""}}'
    )


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("fail", '{"ok":false,"stdout":"","stderr":"","exitCode":3,"files":{}}'),
        ("trap", '{"ok":false,"stdout":"","stderr":"","exitCode":1,"error":"illegal cast","files":{}}'),
        ("bigout", '{"ok":false,"stdout":"","stderr":"","exitCode":1,"error":"输出超过 64 KB","files":{}}'),
        ("stderr", '{"ok":true,"stdout":"照常\\n","stderr":"警告：探针\\n","exitCode":0,"files":{}}'),
        ("甲\0乙", '{"ok":true,"stdout":"未知命令：甲\\u0000乙\\n","stderr":"","exitCode":0,"files":{}}'),
    ],
)
def test_the_exact_reply(action, expected):
    assert text_of(PROBE, {"args": [action]}) == expected


def test_an_empty_input():
    assert run(PROBE)["stdout"] == "未知命令：\n"


def test_the_limits_on_output_files():
    assert act("many:256")["files"] == {f"/数据/多/{i}.txt": "甲" for i in range(256)}
    assert act("big:1048576")["files"] == {"/数据/大.txt": "x" * 1048576}
    assert refusal(PROBE, {"args": ["many:257"]}) == TOO_MUCH
    assert refusal(PROBE, {"args": ["big:1048577"]}) == TOO_MUCH
    assert refusal(PROBE, {"args": ["badutf8"]}) == (
        "output_file_not_utf8",
        "隔离运行失败：500：输出文件不是有效 UTF-8：/数据/坏.txt",
    )


def test_input_paths_are_normalised_and_text_survives():
    text = "路径：😀é汉\n二"
    files = run(PROBE, {"args": ["echo"], "files": {"请求/./甲/../路径.txt": text, "/数据//新.txt": "新"}})[
        "files"
    ]
    assert (files["/响应/正文.txt"], files["/数据/新.txt"]) == ("回显：" + text, "新")


REFUSALS = [
    *(({"runner": name}, ("runner_invalid", "运行器名无效")) for name in ("", "x" * 129, "LOADER\0", "\x7f")),
    *(
        ({"scope": name}, ("scope_invalid", "隔离范围无效"))
        for name in ("", "x" * 129, "甲" * 43, "a\x01b", "\x7f", "\n", "\0")
    ),
    *(
        ({"digest": digest}, ("digest_invalid", "产物摘要无效"))
        for digest in ("", DIGEST + "0", DIGEST[1:], DIGEST.upper(), "g" * 64, DIGEST[1:] + "\0")
    ),
    *(({"text": text}, ("program_invalid", "运行产物无效")) for text in ("", "A" * 4194305, " \r\n")),
    ({"input": json.dumps({"args": ["x" * 1572864]})}, ("input_too_large", "运行输入超过上限")),
    *(({"text": text}, NOT_BASE64) for text in ("@@@@", "A", TEXT[:8] + "@" + TEXT[9:])),
    ({"digest": "0" * 64}, MISMATCH),
    ({"text": "A" * 4194304}, MISMATCH),
    ({"runner": "NOT_ALLOWED"}, ("runner_not_permitted", "隔离运行失败：未授权的LOADER绑定：NOT_ALLOWED")),
    (
        {"runner": "MISSING_LOADER", "runners": ["LOADER", "MISSING_LOADER"], "bound": ["LOADER"]},
        ("runner_not_bound", "隔离运行失败：绑定不存在：MISSING_LOADER"),
    ),
    ({"bound": []}, ("runner_not_bound", "隔离运行失败：绑定不存在：LOADER")),
    ({"runners": []}, ("runner_not_permitted", "隔离运行失败：未授权的LOADER绑定：LOADER")),
    ({"input": "不是JSON"}, NOT_JSON),
    ({"input": '{"args":[1]}'}, BAD_ARGS),
    ({"input": '{"args":"echo"}'}, BAD_ARGS),
    ({"input": '{"files":{"/a":1}}'}, BAD_FILES),
    ({"input": '{"files":[]}'}, BAD_FILES),
]


@pytest.mark.parametrize(("changes", "expected"), REFUSALS, ids=[expected[0] for _, expected in REFUSALS])
def test_a_refusal_and_the_call_after_it(changes, expected):
    assert refusal(PROBE, **changes) == expected
    assert act("echo")["ok"]


@pytest.mark.parametrize(
    "program",
    [
        b"not wasm",
        b"\0asm",
        b"(module)",
        PROBE[:-1],
        b"\0asm\x0d\0\1\0",
        assemble("(module (func (result i32)))"),
    ],
    ids=["text", "magic", "wat", "cut", "component", "ill-typed"],
)
def test_what_is_not_wasm(program):
    assert refusal(program) == NOT_WASM


def test_the_first_of_several_faults_is_the_one_reported():
    faults = [
        ("runner_invalid", {"runner": ""}),
        ("scope_invalid", {"scope": ""}),
        ("digest_invalid", {"digest": ""}),
        ("program_invalid", {"text": ""}),
        ("input_too_large", {"input": " " * 1572865}),
        ("program_not_base64", {"text": "@"}),
        ("program_invalid", {"text": " "}),
        ("digest_mismatch", {"digest": "0" * 64}),
        ("runner_not_permitted", {"runners": []}),
        ("runner_not_bound", {"bound": []}),
        ("program_not_wasm", {"text": "QQ", "digest": hashlib.sha256(b"A").hexdigest()}),
        ("input_not_json", {"input": '{"args":1'}),
        ("args_invalid", {"input": '{"files":1,"args":1}'}),
        ("files_invalid", {"input": '{"files":1,"args":["loop"]}'}),
        ("cpu_limit", {"input": '{"args":["loop"]}', "cpu": 0.01}),
    ]
    changes = {}
    for code, change in reversed(faults):
        changes |= change
        assert refusal(PROBE, **changes)[0] == code


@pytest.mark.parametrize("scope", ["x" * 128, "甲" * 42, "站点:甲/乙 丙", "\x80\x9f"])
def test_an_accepted_scope(scope):
    assert act("echo", scope=scope)["ok"]
    assert isolet.default_engine().is_cached(f"{scope}:{DIGEST}")


def test_base64_without_padding_and_with_white_space():
    bare = TEXT.rstrip("=")
    assert act("echo", text="\r\n ".join(bare[i : i + 76] for i in range(0, len(bare), 76)))["ok"]


def test_an_input_of_exactly_the_limit():
    assert run(PROBE, input="{}".ljust(1572864))["ok"]


def test_many_calls_in_a_row_and_nothing_persists():
    first = text_of(PROBE, ECHO)
    assert all(text_of(PROBE, ECHO) == first for _ in range(1000))
    assert all(refusal(PROBE, input="不是JSON") == NOT_JSON for _ in range(1000))
    assert all(refusal(PROBE, digest="0" * 64) == MISMATCH for _ in range(1000))
    assert all(refusal(PROBE, {"args": ["many:257"]}) == TOO_MUCH for _ in range(300))
    assert all(refusal(b"not wasm") == NOT_WASM for _ in range(300))
    assert act("echo")["files"] == {
        "/数据/记录.txt": "见：",
        "/响应/正文.txt": "回显：",
        "/响应/状态.txt": "",
    }


def test_concurrent_runs_over_three_scopes_do_not_mix():
    def echo(number):
        given = {"args": ["echo"], "files": {"/请求/路径.txt": str(number)}}
        return {run(PROBE, given, scope=f"站{number % 3}")["files"]["/响应/正文.txt"] for _ in range(50)}

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(echo, range(12))) == [{f"回显：{number}"} for number in range(12)]


def test_a_program_that_exports_the_compilers_sample_values():
    samples = """
        (global (export "yy_bytes") (ref $bytes) (array.new_fixed $bytes 0))
        (global (export "yy_tuple") (ref $tuple) (array.new_fixed $tuple 0))
        (global (export "yy_big") (ref $big) (struct.new $big (i64.const 0)))
        (global (export "yy_float") (ref $float) (struct.new $float (f64.const 0)))"""

    def item(of, index):
        return Wat(f"(array.get $tuple (ref.cast (ref $tuple) {of}) (i32.const {index}))")

    program = module(
        keep(call("获取命令行参数", None)),
        f"(if (i32.eqz (i31.get_s (ref.cast (ref i31) {item(KEPT, 1)}))) (then {do('退出进程', 3)}))",
        do("同步写入文件", "/数据/记录.txt", item(item(KEPT, 0), 0)),
        do("打印行", item(item(KEPT, 0), 0)),
        beside=samples,
    )
    assert text_of(program, {"args": ["你好"]}) == (
        '{"ok":true,"stdout":"你好\\n","stderr":"","exitCode":0,"files":{"/数据/记录.txt":"你好"}}'
    )
    assert text_of(program) == '{"ok":false,"stdout":"","stderr":"","exitCode":3,"files":{}}'
