"""No program takes more of the host than its limits, and none leaves anything behind."""

import json

import pytest

import isolet
from programs.probe import PROBE
from programs.yuyan import (
    KEPT,
    Wat,
    assemble,
    call,
    do,
    error_of,
    filled,
    forever,
    keep,
    module,
    numbered,
    refusal,
    repeat,
    run,
)
from support import in_new_python

MIB = 1 << 20
CPU = ("cpu_limit", "隔离运行失败：Worker exceeded CPU time limit")
MEMORY = ("memory_limit", "隔离运行失败：Worker exceeded memory limit")
START = '(func (export "_start"))'
BYTES = "(type $b (array (mut i8)))"
LARGE = "(array.new $b (i32.const 1) (i32.const 4000000))"

ENDLESS = {
    "loop": module(forever()),
    "tail calls": module("(call $spin)", beside="(func $spin (return_call $spin))"),
    "start function": module(beside="(func $spin (loop (br 0))) (start $spin)"),
    "primitives": module(forever(do("整数加", 1, 2))),
    "garbage": module(forever(keep(filled(1000)))),
    "exceptions": module(forever("(block $c (try_table (catch_all $c) (throw $t)))"), beside="(tag $t)"),
    "bulk fills": module(
        forever("(memory.fill (i32.const 0) (i32.const 1) (i32.const 1000000))"), beside="(memory 20)"
    ),
    "initialisers": assemble(
        f"(module {BYTES} (table 1 anyref) {f'(elem (table 0) (i32.const 0) anyref {LARGE})' * 1500} {START})"
    ),
}
GREEDY = {
    "small objects": module(forever(keep((KEPT, 1)))),
    "large arrays": module(forever(keep((KEPT, filled(MIB))))),
    "replies": module(forever(keep((KEPT, call("字节串_从字符串", filled(100_000)))))),
    "globals": assemble(f"(module {BYTES} {f'(global anyref {LARGE})' * 20} {START})"),
    "a memory": assemble(f"(module (memory 257) {START})"),
    "a 64-bit memory": assemble(f"(module (memory i64 10000000000) {START})"),
    "memories together": assemble(f"(module {'(memory 100)' * 3} {START})"),
    "a memory and the heap together": module(keep(filled(5 * MIB)), beside="(memory 180)"),
}


@pytest.fixture(autouse=True)
def _the_next_run_works():
    yield
    assert run(PROBE, {"args": ["echo"]})["ok"]


@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_program_meets_the_cpu_limit(name):
    assert refusal(ENDLESS[name], cpu=0.03) == CPU


def test_the_cpu_limit_is_a_second_and_cannot_be_raised():
    assert refusal(PROBE, {"args": ["loop"]}) == CPU
    for cpu in (1.001, float("inf"), float("nan"), 0, -1):
        with pytest.raises(ValueError, match="cpu"):
            run(PROBE, cpu=cpu)


@pytest.mark.parametrize("name", GREEDY)
def test_a_greedy_program_meets_the_memory_limit(name):
    assert refusal(GREEDY[name], memory=16 * MIB) == MEMORY


def test_by_default_the_heap_starts_with_8_of_512_mib():
    assert run(module(beside="(memory 8064)"))["ok"]
    assert refusal(module(beside="(memory 8065)")) == MEMORY


def test_garbage_does_not_count_against_the_memory_limit():
    assert run(module(repeat(200, keep(filled(MIB)))), memory=16 * MIB)["ok"]


def grown(instruction, beside):
    """How often the instruction succeeds."""
    loop = forever(f"(br_if $full (i32.lt_s {instruction} (i32.const 0)))")
    return module(f"(block $full {loop})", do("退出进程", Wat("(ref.i31 (local.get $i))")), beside=beside)


@pytest.mark.parametrize("pages", [0, 1])
def test_a_memory_grows_only_within_the_limit(pages):
    assert (
        8
        <= run(grown("(memory.grow (i32.const 16))", f"(memory {pages})"), memory=16 * MIB)["exitCode"]
        <= 16
    )


def test_a_memory_ends_where_it_says_after_a_larger_one():
    assert run(module("(i32.store (i32.const 70000) (i32.const 1))", beside="(memory 2)"))["ok"]
    for memory in ("(memory 0)", "(memory 1)"):
        assert error_of("(drop (i32.load (i32.const 70000)))", beside=memory) == "memory access out of bounds"
    far = "(drop (i32.load (i64.const 0x100000000)))"
    assert error_of(far, beside="(memory i64 1)") == "memory access out of bounds"


def test_tables_and_the_number_of_memories_are_capped():
    assert run(grown("(table.grow (ref.null func) (i32.const 262144))", "(table 0 funcref)"))["exitCode"] == 8
    assert "table" in error_of(beside="(table 9000000 funcref)")
    assert "table" in error_of(beside="(table 1 funcref)" * 9)
    assert error_of(beside="(memory 1)" * 7) == "the module has too many memories"


def test_deep_recursion_works_and_endless_recursion_ends():
    down = f"""(func $down (param i32) (result i32) {do("整数加", 1, 2)}
        (if (result i32) (local.get 0)
          (then (i32.add (i32.const 1) (call $down (i32.sub (local.get 0) (i32.const 1))))) (else (i32.const 0))))"""
    assert run(module("(drop (call $down (i32.const 20000)))", beside=down))["ok"]
    assert error_of("(drop (call $down (i32.const -1)))", beside=down) == "Maximum call stack size exceeded"


def test_an_output_flood():
    result = run(module(forever(do("打印行", "123"))))
    assert (result["error"], result["stdout"]) == ("输出超过 64 KB", "123\n" * 16384)


def test_repeated_references_do_not_multiply_the_work():
    wide = keep(Wat(f"(array.new $tuple {filled(8 * MIB)} (i32.const 200000))"))
    doubled = keep(filled(MIB)) + repeat(250, keep((KEPT, KEPT)))
    assert run(module(wide, do("在线处理器数量", KEPT), doubled, do("在线处理器数量", KEPT)))["ok"]


def run_large(*statements):
    """A virtual machine's first touch of this much memory can use up the CPU limit, so that is tried again."""
    program = module(*statements)
    for _ in range(5):
        try:
            return run(program)
        except isolet.IsolatedRunError as error:
            if error.code != "cpu_limit":
                raise
    return run(program)


def test_the_caps_on_what_the_host_copies():
    assert run_large(do("在线处理器数量", filled(128 * MIB)))["ok"]
    assert run_large(do("在线处理器数量", filled(128 * MIB + 1)))["error"] == "宿主交换数据过大"
    assert run_large(do("路径存在", filled(16 * MIB)))["ok"]
    assert run_large(do("路径存在", filled(16 * MIB + 1)))["error"] == "宿主交换数据过大"


def test_the_files_have_a_quota_of_128_mib():
    writes = [do("同步写入文件", name, KEPT) for name in "abcdefghijklmnopp"]
    result = run_large(keep(filled(8 * MIB)), *writes, do("打印行", "满"), do("同步写入文件", "/数据/a", "x"))
    assert (result["stdout"], result["error"], result["files"]) == ("满\n", "编译文件超过 128 MiB 上限", {})


def test_paths_have_a_quota_too():
    long_path = call("字节串_拼接", numbered("/"), filled(MIB))
    assert run_large(forever(do("同步写入文件", long_path, "")))["error"] == "文件路径合计超过 64 MiB 上限"


def test_a_memory_is_zero_whatever_the_run_before_wrote():
    check = repeat(65536, "(if (i32.load (i32.mul (local.get $i) (i32.const 4))) (then unreachable))")
    dirty = "(memory.fill (i32.const 0) (i32.const 255) (i32.const 262144))"
    program = module(
        keep(filled(MIB)), "(drop (memory.grow (i32.const 3)))", check, dirty, beside="(memory 1)"
    )
    assert all(run(program)["ok"] for _ in range(5))


def test_a_thousand_failing_runs_of_each_kind_leak_nothing():
    before, after = json.loads(
        in_new_python("""
        import contextlib, ctypes, json, os
        from programs.probe import PROBE
        from programs.yuyan import *

        class Heap(ctypes.Structure):
            _fields_ = [("others", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("rest", ctypes.c_size_t * 2)]

        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Heap
        calls = [request(PROBE, {"args": [action]}) for action in ("fail", "trap", "bigout", "badutf8")]
        calls += [request(PROBE, input="{"), request(PROBE, digest="0" * 64), request(b"not wasm")]
        calls += [request(module("(throw $t)", beside="(tag $t)")), request(assemble('(module (import "a" "b" (func)))'))]
        calls += [request(module(keep(filled(9 << 20))), memory=16 << 20), request(module(forever()), cpu=1e-4)]

        def use_after(times):
            for call in calls:
                for _ in range(times):
                    with contextlib.suppress(isolet.IsolatedRunError):
                        assert not json.loads(isolet.run_isolated(**call))["ok"]
            return {
                "descriptors": len(os.listdir("/proc/self/fd")),
                "mappings": len(open("/proc/self/maps").readlines()),
                "pages": int(open("/proc/self/statm").read().split()[1]),
                "heap": mallinfo().in_use,
            }

        print(json.dumps([use_after(20), use_after(1000)]))
        """)
    )
    slack = {"descriptors": 0, "mappings": 4, "pages": 256, "heap": 16_000}
    assert all(after[name] - before[name] <= slack[name] for name in slack), (before, after)
