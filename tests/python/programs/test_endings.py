"""Traps, exceptions and modules that cannot start, as the isolated-run interface reports them."""

import pytest

from programs.yuyan import assemble, do, error_of, module, run, text_of, value

FIELDS = """
(type $nothing (func)) (func $other (param i32)) (func $recurse (call $recurse))
(table $table 2 funcref) (elem (i32.const 1) $other) (memory 1) (data $short "ab")
(tag $jump (param eqref eqref))
"""
THROW = "(throw $jump (ref.null eq) (ref.null eq))"
EMPTY = "(array.new_fixed $bytes 0)"

TRAPS = [
    ("illegal cast", "(ref.cast (ref $tuple) (ref.null eq))"),
    ("illegal cast", "(ref.cast (ref $tuple) (local.get $kept))"),
    ("illegal cast", f"(ref.cast (ref i31) {EMPTY})"),
    ("unreachable", "(unreachable)"),
    ("array element access out of bounds", f"(array.get_u $bytes {EMPTY} (i32.const 0))"),
    (
        "array element access out of bounds",
        f"(array.copy $bytes $bytes {EMPTY} (i32.const 0) {EMPTY} (i32.const 0) (i32.const 1)) (i32.const 0)",
    ),
    ("dereferencing a null pointer", "(struct.get $big 0 (ref.null $big))"),
    ("dereferencing a null pointer", "(array.len (ref.null $bytes))"),
    ("dereferencing a null pointer", "(ref.as_non_null (local.get $kept))"),
    ("dereferencing a null pointer", "(i31.get_s (ref.null i31))"),
    *(
        (text, f"({kind}.{name}_{sign} ({kind}.const 1) ({kind}.const 0))")
        for text, name in (("divide by zero", "div"), ("remainder by zero", "rem"))
        for kind in ("i32", "i64")
        for sign in "su"
    ),
    ("divide result unrepresentable", "(i64.div_s (i64.const 0x8000000000000000) (i64.const -1))"),
    ("float unrepresentable in integer range", "(i64.trunc_f64_s (f64.const nan))"),
    ("float unrepresentable in integer range", "(i32.trunc_f64_s (f64.const 1e10))"),
    ("requested new array is too large", "(array.new_default $bytes (i32.const -1))"),
    ("requested new array is too large", "(array.new_default $bytes (i32.const 0x7fffffff))"),
    ("requested new array is too large", "(array.new_default $tuple (i32.const 0x20000000))"),
    ("Maximum call stack size exceeded", "(call $recurse) (i32.const 0)"),
    ("table index is out of bounds", "(call_indirect (type $nothing) (i32.const 2)) (i32.const 0)"),
    ("null function", "(call_indirect (type $nothing) (i32.const 0)) (i32.const 0)"),
    ("function signature mismatch", "(call_indirect (type $nothing) (i32.const 1)) (i32.const 0)"),
    ("memory access out of bounds", "(i32.load (i32.const 65533))"),
    ("data segment out of bounds", "(array.new_data $bytes $short (i32.const 0) (i32.const 3))"),
]


@pytest.mark.parametrize(("text", "expression"), TRAPS, ids=[text for text, _ in TRAPS])
def test_a_trap_has_v8s_words_and_keeps_the_output(text, expression):
    result = run(module(do("打印行", "前"), expression, "drop", beside=FIELDS))
    assert result == {"ok": False, "stdout": "前\n", "stderr": "", "exitCode": 1, "error": text, "files": {}}


def catching(statement):
    return f"(block $caught (try_table (catch_all $caught) {statement}))"


def test_a_program_catches_its_own_exceptions():
    assert run(module(catching(THROW), do("打印行", "后"), beside=FIELDS))["stdout"] == "后\n"


def test_an_exception_that_escapes_has_an_error():
    assert (
        text_of(module(THROW, beside=FIELDS))
        == '{"ok":false,"stdout":"","stderr":"","exitCode":1,"error":"thrown Wasm exception","files":{}}'
    )


def test_neither_an_exit_nor_a_hosts_failure_can_be_caught():
    assert run(module(catching(do("退出进程", 3))))["exitCode"] == 3
    assert error_of(catching(do("整数除", 1, 0))) == "Division by zero"


def test_the_browser_compilers_imports():
    assert (
        error_of("(call $check)", f"(call $fail {value('探针故意陷落')})")
        == "未捕捉的豫言异常：\n探针故意陷落"
    )
    assert error_of(f"(call $fail {value(-5)})") == "未捕捉的豫言异常：\n-5"


def test_a_start_function_may_use_the_primitives():
    result = run(module(beside=f"(func $early {do('打印行', '早')} {do('退出进程', 2)}) (start $early)"))
    assert (result["stdout"], result["exitCode"]) == ("早\n", 2)


def test_a_module_need_import_nothing():
    assert run(assemble('(module (func (export "_start")))'))["ok"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("", "_start"),
        ('(global (export "_start") i32 (i32.const 0))', "_start"),
        ('(import "标准库" "书" (func)) (func (export "_start"))', "标准库::书"),
        ('(import "yuyan:gc-host/v1" "memory" (memory 1)) (func (export "_start"))', "memory"),
        ('(import "host" "invoke" (func)) (func (export "_start"))', "host::invoke"),
        ('(import "yuyan:gc-host/v1" "call" (func)) (func (export "_start"))', "yuyan:gc-host/v1::call"),
        ('(func (export "_start") (param i32))', "_start"),
        ('(func (export "_start") (result eqref) (ref.null eq))', "_start"),
        ('(tag (export "_start"))', "_start"),
        ('(import "a" "tag" (tag (param eqref))) (func (export "_start"))', "a::tag"),
        ('(type $s (struct)) (import "a" "b" (global (ref $s))) (import "a" "t" (table 1 exnref))', "a::b"),
        ('(import "wasi_snapshot_preview1" "fd_write" (func))', "wasi_snapshot_preview1::fd_write"),
        ('(func $early unreachable) (start $early) (func (export "_start"))', "unreachable"),
    ],
)
def test_a_valid_module_that_cannot_start_is_a_returned_failure(fields, words):
    result = run(assemble(f"(module {fields})"))
    assert (result["ok"], result["exitCode"]) == (False, 1)
    assert words in result["error"]
