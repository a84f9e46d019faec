"""Each primitive of the Yuyan ABI but those of files, and how values cross."""

import datetime
import decimal
import math
import random
import struct
import time

import pytest

from programs.yuyan import (
    KEPT,
    Big,
    Wat,
    call,
    do,
    error_of,
    filled,
    keep,
    module,
    repeat,
    run,
    text_of,
    values,
)

MIN, MAX, INF, NAN = -(2**63), 2**63 - 1, math.inf, math.nan
SPACES = "\t\n\v\f\r \xa0\u1680\u2000\u2005\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
NOTHING = (False, "")

# For each name, cases of its arguments and then its result.
CASES = {
    "获取命令行程序名": [("/程序.wasm",), (None, "/程序.wasm")],
    "获取命令行参数": [(((), 0),)],
    "获取当前工作目录": [("/",), (None, "/"), (1, "surplus", (2.5,), "/")],
    "获取环境变量": [("PATH", NOTHING)],
    "尝试读取标准输入行": [(NOTHING,)],
    "标准输出是终端": [(False,)],
    "标准输入是终端": [(False,)],
    "可绘监视面板": [(False,)],
    "运行于Windows": [(False,)],
    "运行于MacOS": [(False,)],
    "运行于Linux": [(False,)],
    "在线处理器数量": [(1,)],
    "查找可执行程序": [("sh", NOTHING)],
    "整数加": [(2, 3, 5), (MAX, 1, MIN), (2**30 - 1, 1, 2**30), (-(2**30), -1, -(2**30) - 1), (Big(1), Big(-2), -1),
            (2**30, -1, 2**30 - 1), (-(2**30) - 1, 1, -(2**30))],
    "整数乘": [(-6, 7, -42), (2**32, 2**32, 0), (MAX, 2, -2)],
    "整数除": [(7, 2, 3), (-7, 2, -3), (7, -2, -3), (MIN, -1, MIN), (5, -1, -5)],
    "小数加": [(0.1, 0.2, 0.1 + 0.2), (1, 2**40, 2.0**40 + 1)],
    "小数减": [(1.5, 2, -0.5), (INF, INF, NAN)],
    "小数乘": [(1.5, -2.0, -3.0), (1e308, 10, INF)],
    "小数除": [(1, 4, 0.25), (-1.0, 0.0, -INF), (0, 0, NAN)],
    "整数转小数": [(3, 3.0), (2**53 + 1, 2.0**53), (MAX, 2.0**63)],
    "小数转整数": [(2.9, 2), (-2.9, -2), (-0.5, 0), (2.0**63, MIN), (2.0**64 + 4096, 4096), (-1e19, 2**64 - 10**19),
              (1e300, 0), (7, 7)],
    "整数转字符串": [(0, "0"), (MIN, str(MIN))],
    "字符串转整数": [(SPACES + "-12x", -12), ("+7", 7), ("", 0), ("x1", 0), ("- 1", 0), ("0x10", 0), ("1.9", 1),
               ("9" * 30, MAX), ("-" + "9" * 30, MIN), ("\u200b1", 0), ("\x851", 0), ("1\x002", 1), ("007", 7)],
    "小数转字符串": [(1.5, "1.500000"), (0.0078125, "0.007813"), (-0.0078125, "-0.007813"), (-0.0, "-0.000000"),
               (-1e-9, "-0.000000"), (1e22, "1" + "0" * 22 + ".000000"), (-NAN, "nan"), (INF, "inf"),
               (-INF, "-inf"), (3, "3.000000"), (0.9999995, "1.000000")],
    "小数精确表示": [(0.1, "0.10000000000000001"), (2.0**-25, "2.9802322387695313e-08"), (-0.0, "-0"), (0.0, "0"),
               (100000000000000.125, "100000000000000.13"), (1e17, "1e+17"), (1e16, "10000000000000000"),
               (5e-324, "4.9406564584124654e-324"), (0.5, "0.5"), (NAN, "nan"), (-INF, "-inf")],
    "字符串转小数": [(SPACES + "1.5e3x", 1500.0), ("0x10", 0.0), ("", 0.0), ("-", 0.0), (".5", 0.5), ("5.", 5.0),
               ("1e", 1.0), ("-NaNa", NAN), ("+INFo", INF), ("-infinity", -INF), ("1e999", INF), ("-0", -0.0)],
    "字节转字符串": [(1, b"\x01"), (255, b"\xff")],
    "源码数字名": [("12-3", True), ("-", True), ("", False), ("1a", False), ("1\0", False), ("一", False)],
    "源码可用名": [("甲", True), ("", True), ("12", False), ("《《甲", False), ("《甲", True), ("：甲", False),
              ("甲：", True), ("甲」乙", False)],
    "源码字符串表示": [("", "『』"), ("甲』乙「：丙「丁", "『甲「：』：」乙「：「：：」丙「丁』"), ("「「：』", "『「「：「：：」「：』：」』")],
    "字节串_空": [("",), (None, "")],
    "字节串_单字节": [(0, b"\0"), (255, b"\xff")],
    "字节串_截取": [(b"a\xff\0d", 1, 2, b"\xff\0"), ("abc", 3, 0, "")],
    "字节串_长度": [("", 0), ("\ufeff甲", 6), (filled(200_000), 200_000)],
    "字节串_取字节": [(b"a\xff", 1, 255)],
    "字节串_从字符串": [(b"\xef\xbb\xbf\xff\0", b"\xef\xbb\xbf\xff\0")],
    "字节串_拼接": [(b"\xe7", b"\x94\xb2", "甲"), ("", "", "")],
}  # fmt: skip


def as_returned(item):
    if isinstance(item, tuple):
        return tuple(map(as_returned, item))
    return item.encode() if isinstance(item, str) else int(item) if isinstance(item, bool) else item


@pytest.mark.parametrize("name", CASES)
def test_a_primitives_results(name):
    got = values(*(call(name, *case[:-1]) for case in CASES[name]))
    assert [repr(each) for each in got] == [repr(as_returned(case[-1])) for case in CASES[name]]


BIGINT = "The number {} cannot be converted to a BigInt because it is not an integer"


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("整数除", (1, 0), "Division by zero"),
        ("小数转整数", (NAN,), BIGINT.format("NaN")),
        ("小数转整数", (INF,), BIGINT.format("Infinity")),
        ("小数转整数", (-INF,), BIGINT.format("-Infinity")),
        *(("获取随机整数", (n,), "随机整数上界须大于零") for n in (0, -1)),
        ("格式化当前本地日期时间", ("%Y %j",), "暂不支持日期格式：%j"),
        *(("字节转字符串", (n,), "字节转字符串只接受一至二百五十五之间的整数") for n in (0, 256)),
        *(("字节串_单字节", (n,), "构造单字节串：字节必须在零至二百五十五之间") for n in (-1, 256)),
        *(
            ("字节串_截取", ("abc", *span), "截取字节串：范围越界")
            for span in ((-1, 1), (1, -1), (2, 2), (4, 0), (1, MAX))
        ),
        *(("字节串_取字节", ("abc", n), "字节串取字节：序数越界") for n in (-1, 3)),
        ("打印通用值", ("模式匹配失败式",), "浏览器暂不支持此原语：豫言_打印通用值"),
        ("整数加", (1,), "第 2 个参数缺失或类型不符：豫言_整数加"),
        ("打印行", ((),), "第 1 个参数缺失或类型不符：豫言_打印行"),
    ],
)
def test_a_primitives_failure(name, arguments, message):
    assert error_of(do(name, *arguments)) == message


def test_floats_print_as_exact_decimals_rounded_half_up():
    chance = random.Random(4)
    reals = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(30)]
    reals += [chance.randrange(1, 2**20, 2) / 2**7 for _ in range(40)]
    reals += [chance.randrange(2**49, 10**15) + chance.randrange(1, 8, 2) / 8 for _ in range(40)]
    got = values(*(call(name, real) for real in reals for name in ("小数转字符串", "小数精确表示")))
    wide, short = (decimal.Context(digits, decimal.ROUND_HALF_UP) for digits in (400, 17))
    for real, fixed, exact in zip(reals, got[::2], got[1::2], strict=True):
        assert fixed.decode() == f"{wide.quantize(decimal.Decimal(real), decimal.Decimal('1e-6')):f}"
        assert decimal.Decimal(exact.decode()) == short.create_decimal_from_float(real)


def test_the_arguments():
    assert values(call("获取命令行参数"), given={"args": ["甲", "", "a\0b"]}) == [
        (("甲".encode(), b"", b"a\0b"), 3)
    ]


def test_the_clock_is_whole_milliseconds_of_utc():
    before = time.time()
    now, text = values(
        call("获取当前纳秒时间"), call("格式化当前本地日期时间", "%Y-%m-%d %H:%M:%S|%%Y %1 %甲 %")
    )
    stamp, rest = text.decode().split("|")
    assert before - 0.001 <= now / 1e9 <= time.time()
    assert now == round(now / 1e6) * 1e6
    assert int(before) <= datetime.datetime.fromisoformat(stamp + "+00:00").timestamp() <= time.time()
    assert rest == "%Y %1 %甲 %"


def test_randomness_is_in_range_and_new_in_every_run():
    draws = [*[call("获取随机整数", 3)] * 200, call("获取随机整数", MAX), *[call("获取随机小数")] * 100]
    first, second = values(*draws), values(*draws)
    assert set(first[:200]) == {0, 1, 2}
    assert 0 <= min(first[201:]) < 0.25 < 0.75 < max(first[201:]) < 1
    assert not set(first[200:]) & set(second[200:])


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        (0, "0"),
        (-1, "-1"),
        (256, "256"),
        (2**32, "4294967296"),
        (2**53 + 1, "9007199254740992"),
        (MAX, "9223372036854776000"),
    ],
)
def test_exit_is_at_once_and_its_code_is_not_cut(code, shown):
    ok = "false" if code else "true"
    assert text_of(module(do("退出进程", code), do("打印行", "later"))) == (
        f'{{"ok":{ok},"stdout":"","stderr":"","exitCode":{shown},"files":{{}}}}'
    )


def test_printing_returns_the_unit():
    assert values(call("打印字符串", ""), call("标准错误打印行", "")) == [None, None]


def test_output_is_counted_before_it_is_repaired():
    assert run(module(do("打印字符串", b"\xff" * 30_000)))["stdout"] == "\ufffd" * 30_000


def test_each_write_is_decoded_on_its_own():
    writes = [b"\xe7\x94", b"\xb2", "\ufeff\ufeff甲".encode(), b"\xed\xa0\x80|\xf0\x9f\x98|\xc0\xaf"]
    result = run(
        module(*(do("打印字符串", each) for each in writes), do("标准错误打印行", b"\xef\xbb\xbf\xff"))
    )
    assert result["stdout"] == "".join(each.decode("utf-8-sig", "replace") for each in writes)
    assert result["stderr"] == "\ufffd\n"


def test_output_is_escaped_as_json_stringify_does():
    reply = text_of(module(do("打印字符串", '"\\\b\f\n\r\t\0\x1f/\x7f\u2028\ud7ff😀')))
    assert '"stdout":"\\"\\\\\\b\\f\\n\\r\\t\\u0000\\u001f/\x7f\u2028\ud7ff😀"' in reply


def test_one_limit_covers_both_streams_and_the_write_past_it_is_dropped():
    full = [do("打印行", filled(32767)), do("标准错误打印行", filled(32767)), do("打印字符串", "")]
    assert run(module(*full))["ok"]
    result = run(module(*full, do("打印行", "")))
    assert result["error"] == "输出超过 64 KB"
    assert result["stdout"] == result["stderr"] == "x" * 32767 + "\n"


def test_bytes_longer_than_the_bridges_window_cross_exactly():
    text = "".join(random.Random(4).choices("ab甲", k=100_000))
    assert run(module(do("同步写入文件", "/数据/a", call("字节串_从字符串", text))))["files"] == {
        "/数据/a": text
    }


def nested(depth):
    return keep(None) + repeat(depth, keep((KEPT,)))


def test_values_may_be_nested_256_deep():
    assert run(module(nested(255), do("在线处理器数量", KEPT)))["ok"]
    assert error_of(nested(256), do("在线处理器数量", KEPT)) == "宿主数据嵌套过深"
    assert error_of(nested(255), do("在线处理器数量", KEPT, (KEPT,))) == "宿主数据嵌套过深"


def test_what_cannot_cross_fails_even_where_it_is_unused():
    cycle = keep((1, 2)) + f"(array.set $tuple (ref.cast (ref $tuple) {KEPT}) (i32.const 1) {KEPT})"
    variant = Wat("(struct.new $variant (i32.const 0) (array.new_fixed $tuple 0))")
    assert error_of(cycle, do("在线处理器数量", KEPT)) == "宿主数据嵌套过深"
    assert error_of(do("在线处理器数量", (variant,))) == "unreachable"
    assert error_of(do("无", variant)) == "浏览器暂不支持此原语：豫言_无"


def test_a_call_leaves_its_arguments_as_they_were():
    kept = Wat(f"(block (result eqref) {keep((('a', 2), 3))} {do('在线处理器数量', KEPT, KEPT)} {KEPT})")
    assert values(kept) == [((b"a", 2), 3)]
