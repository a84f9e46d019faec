"""The flat file table, and the input that fills it."""

import base64
import hashlib
import json
import random

import pytest

from programs.yuyan import call, do, error_of, filled, module, refusal, run, text_of, values

IDLE = module()


def write(path, content=""):
    return call("同步写入文件", path, content)


def listing(*names):
    return ((b".", b"..", *(name.encode() for name in names)), len(names) + 2)


def test_reading_and_writing_keep_any_bytes():
    content = b"\xef\xbb\xbf\xff\0"
    assert values(
        write("a", content),
        call("同步读取文件字节串", "/a"),
        call("同步写入文件字节串", "\ufeff/../x/..//./a/", b"new"),
        call("同步读取文件", "a"),
    ) == [None, content, None, b"new"]


@pytest.mark.parametrize("name", ["同步读取文件", "同步读取文件字节串", "取得真实路径"])
def test_a_missing_file_is_named_as_it_was_given(name):
    assert error_of(do(name, "./无/../没有")) == "文件不存在：./无/../没有"


def test_a_folder_cannot_be_read():
    assert error_of(do("同步读取文件", "/a"), given={"files": {"/a/b": ""}}) == "文件不存在：/a"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("路径存在", [1, 1, 1, 1, 0, 0]),
        ("路径是文件夹", [1, 1, 0, 1, 0, 0]),
        ("路径是普通文件", [0, 0, 1, 1, 0, 0]),
        ("路径为符号链接", [0] * 6),
        ("路径可执行", [0] * 6),
        ("获取文件修改时间", [1, 1, 2, 3, 1, 1]),
    ],
)
def test_asking_about_a_path(name, expected):
    files = {"/ab/c": "", "/both": "", "/both/x": ""}
    paths = ["/", "/ab", "/ab/c", "/both", "/a", "/ab/c/d"]
    assert values(*(call(name, path) for path in paths), given={"files": files}) == expected


def test_without_files_even_the_root_is_missing():
    root = [call("路径存在", "/"), call("路径是普通文件", "")]
    assert values(*root, write("/"), *root) == [0, 0, None, 1, 1]


def test_the_real_path():
    paths = ["a/./b", "/a/b/..", "", b"\\\0\xff"]
    got = values(
        *(call("取得真实路径", path) for path in paths), given={"files": {"a/b": "", "\\\0\ufffd": ""}}
    )
    assert got == [b"/a/b", b"/a", b"/", "/\\\0\ufffd".encode()]


def test_the_table_against_a_model():
    chance, table, clock = random.Random(4), {}, 1
    calls, expected = [], []
    for _ in range(300):
        path = "/" + "/".join(chance.choices(["a", "a.", "a0", "b"], k=chance.randint(1, 3)))
        below = dict.fromkeys(
            key[len(path) + 1 :].split("/")[0] for key in table if key.startswith(path + "/")
        )
        name, result = chance.choice(
            [
                *[("同步写入文件", None)] * 2,
                ("同步删除文件", None),
                ("同步列出文件夹", listing(*below)),
                ("路径是文件夹", bool(below)),
                ("获取文件修改时间", table.get(path, 1)),
            ]
        )
        if name == "同步写入文件":
            table[path] = clock = clock + 1
        elif name == "同步删除文件":
            table.pop(path, None)
        calls.append(call(name, path, ""))
        expected.append(result)
    assert values(*calls) == expected


def test_overwriting_keeps_a_files_place_and_recreating_moves_it():
    program = module(
        do("同步写入文件", "/数据/b", "2"), do("同步删除文件", "/数据/c"), do("同步写入文件", "/数据/c", "3")
    )
    files = run(
        program, {"files": {"/数据/c": "", "/数据/b": "", "/数据/a": "1", "/数据": "", "/数据库/a": ""}}
    )["files"]
    assert list(files.items()) == [("/数据/b", "2"), ("/数据/a", "1"), ("/数据/c", "3")]


def test_a_failed_run_returns_its_files_and_is_held_to_their_limits():
    assert run(module(do("同步写入文件", "/响应/a", "\ufeff甲"), "unreachable"))["files"] == {"/响应/a": "甲"}
    assert refusal(module(do("同步写入文件", "/响应/a", b"\xff"), "unreachable"))[0] == "output_file_not_utf8"


def test_the_limits_on_output_files_are_checked_file_by_file():
    bad, large = do("同步写入文件", "/数据/坏", b"\xff"), do("同步写入文件", "/数据/大", filled(1 << 20))
    assert refusal(module(bad, large))[0] == "output_file_not_utf8"
    assert refusal(module(large, bad))[0] == "output_files_too_large"


def test_a_reason_is_cut_to_300_characters_and_an_error_is_not():
    path = "/数据/" + "长" * 400
    assert refusal(module(do("同步写入文件", path, b"\xff")))[1] == (
        "隔离运行失败：500：" + f"输出文件不是有效 UTF-8：{path}"[:300]
    )
    assert error_of(do("同步读取文件", path)) == f"文件不存在：{path}"


def test_input_files_are_written_in_javascripts_order_of_properties():
    given = (
        '{"files":{"b":"1","10":"","01":"","2":"","4294967295":"","a":"","b":"2","/a":"3","4294967294":""}}'
    )
    assert values(
        call("同步列出文件夹", "/"), call("同步读取文件", "b"), call("同步读取文件", "a"), input=given
    ) == [
        listing("2", "10", "4294967294", "b", "01", "4294967295", "a"),
        b"2",
        b"3",
    ]


def test_lone_surrogates_are_replaced_except_in_paths():
    given = r'{"args":["\ud800x\ud83d\ude00\udc00\\ud800"],"files":{"/数据/\udc00":"\ud800"}}'
    assert values(call("获取命令行参数"), input=given) == [(("\ufffdx😀\ufffd\\ud800".encode(),), 1)]
    assert text_of(IDLE, input=given).endswith('"files":{"/数据/\\udc00":"\ufffd"}}')


def test_invalid_utf8_in_the_input_is_replaced():
    assert run(IDLE, input='{"files":{"/数据/a":"'.encode() + b'\xff\xe7\x94"}}')["files"] == {
        "/数据/a": "\ufffd" * 2
    }


@pytest.mark.parametrize(
    "given",
    ["null", "1e999", '"text"', "[1]", '{"args":null,"files":null,"other":1}', "\ufeff{}\r\n", '{"args":1,"args":[]}',
     '{"files":{"a":1,"a":""}}', "[" * 100_000 + "]" * 100_000],
    ids=lambda given: given[:20],
)  # fmt: skip
def test_an_input_that_stands_for_the_defaults(given):
    assert values(call("获取命令行参数"), input=given) == [((), 0)]


@pytest.mark.parametrize(
    "given",
    [
        "",
        " ",
        "{},",
        "[1,]",
        "{'a':1}",
        "NaN",
        "01",
        "1.",
        '"\n"',
        '"\\x"',
        '"\\ud8"',
        '"\\',
        "{}\0",
        "\ufeff\ufeff{}",
        "/**/1",
    ],
)
def test_an_input_that_is_not_json(given):
    assert refusal(IDLE, input=given)[0] == "input_not_json"


def test_the_most_files_that_an_input_can_hold():
    given = json.dumps({"files": {f"{i:x}": "" for i in range(130_000)}}, separators=(",", ":"))
    assert values(call("路径存在", "1fbcf"), input=given) == [1]


def atob(text):
    """The forgiving Base64 of the WHATWG's Infra standard; None for failure."""
    text = text.translate(dict.fromkeys(b"\t\n\f\r "))
    if len(text) % 4 == 0:
        text = text.removesuffix("=").removesuffix("=")
    if len(text) % 4 == 1 or not set(text) <= set("QRUIz9+/"):
        return None
    return base64.b64decode(text + "==")


def test_base64_is_read_as_atob_reads_it():
    chance = random.Random(4)
    texts = [
        "QQ",
        "QQ==",
        "QR==",
        "QQ=",
        "QUI==",
        "====",
        "Q-_Q",
        "QQ\v==",
        "Q Q = =",
        "QQ==QQ==",
        "QQQQ----",
    ]
    texts += [
        "".join(chance.choices("QRUIz9+/" * 3 + "== \t\n\f\r\v-\0é", k=chance.randint(1, 13)))
        for _ in range(3000)
    ]
    for text in texts:
        decoded = atob(text)
        expected = (
            "program_not_base64"
            if decoded is None
            else "runner_not_permitted"
            if decoded
            else "program_invalid"
        )
        digest = hashlib.sha256(decoded or b"").hexdigest()
        assert refusal(b"", text=text, digest=digest, runners=[])[0] == expected, repr(text)
