"""The cache of compiled programs, and the compiler's process."""

import hashlib
import itertools
import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import isolet
from cli.command import wait_until
from programs.yuyan import Wat, assemble, do, module, refusal, run, value
from support import in_fork, in_new_python

HELLO = module(do("打印行", "好"))


def key(scope, program):
    return f"{scope}:{hashlib.sha256(program).hexdigest()}"


def exits_with(code):
    return module(do("退出进程", code))


# The compiler follows every local through every block.
GREEDY = assemble(
    f"(module (func (local {'i32 ' * 20_000}) {'(block)' * 20_000}"
    + "".join(f"(drop (local.get {i}))" for i in range(20_000))
    + "))"
)


def slow(functions):
    """Each call is two bytes, and moves two thousand values."""
    many = "i32 " * 1000
    return assemble(
        f"(module (type (func (param {many}) (result {many}))) (type (func (result {many})))"
        + "(func (type 0) unreachable)"
        + f"(func (type 1) (call 1) {'(call 0)' * 100})" * functions
        + ")"
    )


SLOW = slow(300)


def compilers():
    """The ids of this process's children that are compilers."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            number, name, _, parent = stat.read_text().split()[:4]
        except OSError:
            continue
        if (name, parent) == ("(isolet-compile)", str(os.getpid())):
            found.append(int(number))
    return found


@pytest.fixture
def engine():
    with isolet.Engine() as engine:
        yield engine


def test_the_key_is_the_scope_and_the_digest(engine):
    assert not engine.is_cached(key("甲", HELLO))
    for scope, compilations in [("甲", 1), ("甲", 1), ("乙", 2), ("甲", 2), (":", 3)]:
        assert run(HELLO, engine=engine, scope=scope)["stdout"] == "好\n"
        assert engine.is_cached(key(scope, HELLO))
        assert (engine.cache.compilations, engine.cache.programs) == (compilations, compilations)
    assert not engine.is_cached(key("", HELLO))
    assert not isolet.default_engine().is_cached(key("乙", HELLO))


def test_plain_commands_have_the_empty_scope(engine):
    program = assemble('(module (func (export "_start")))')
    assert engine.run_wasm(program).ok
    assert engine.run_wasm(program).ok
    assert run(program, engine=engine)["ok"]
    assert engine.is_cached(key("", program))
    assert engine.cache.compilations == 2


def test_the_digest_is_checked_although_the_program_is_cached(engine):
    run(HELLO, engine=engine)
    digest = hashlib.sha256(HELLO).hexdigest()
    assert refusal(exits_with(1), engine=engine, digest=digest)[0] == "digest_mismatch"


def test_a_caller_who_is_not_permitted_starts_no_compiler(engine):
    refusal(HELLO, engine=engine, runner="OTHER")
    assert engine.cache.compilations == 0


def test_many_who_ask_at_once_share_one_compilation(engine):
    barrier = threading.Barrier(16)

    def ask(_):
        barrier.wait()
        return run(HELLO, engine=engine)["stdout"]

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(ask, range(16))) == {"好\n"}
    assert engine.cache.compilations == 1


def room_for(programs, engine):
    run(exits_with(0), engine=engine)
    return int(engine.cache.bytes * (programs + 0.5))


def test_the_program_unused_for_longest_makes_room(engine):
    room = room_for(3, engine)
    with isolet.Engine(program_cache=room) as small:
        for code in (1, 2, 3, 1, 4, 5):
            assert run(exits_with(code), engine=small)["exitCode"] == code
            assert 0 < small.cache.bytes <= room
        assert [code for code in range(6) if small.is_cached(key("tests", exits_with(code)))] == [1, 4, 5]


def test_threads_run_programs_while_others_evict_them(engine):
    def ask(code):
        return run(exits_with(code), engine=small)["exitCode"]

    codes = list(itertools.islice(itertools.cycle([1, 2, 1, 3, 4, 4]), 90))
    with isolet.Engine(program_cache=room_for(1, engine)) as small, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, codes)) == codes
        assert small.cache.programs == 1


def test_a_program_too_large_for_the_cache_still_runs():
    with isolet.Engine(program_cache=0) as engine:
        assert all(run(HELLO, engine=engine)["ok"] for _ in range(2))
        assert engine.cache == isolet.CacheStats(programs=0, bytes=0, compilations=2)


def test_a_fork_uses_the_cache_and_compiles_for_itself(engine):
    def check():
        assert run(HELLO, engine=engine)["ok"]
        assert refusal(module("(loop (br 0))"), engine=engine, cpu=0.01)[0] == "cpu_limit"
        assert engine.cache.compilations == 2

    run(HELLO, engine=engine)
    in_fork(check)


def test_a_host_that_ignores_its_children_can_compile():
    assert "好" in in_new_python("""
        import signal
        from programs.yuyan import *
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print(text_of(module(do("打印行", "好"))))
    """)


@pytest.mark.parametrize(
    ("program", "words"),
    [(GREEDY, "MiB of memory"), (SLOW, "s of CPU time")],
    ids=["memory", "cpu"],
)
def test_a_module_that_exhausts_the_compiler_is_refused_and_remembered(engine, program, words):
    for _ in range(2):
        code, message = refusal(program, engine=engine)
        assert code == "compiler_limit"
        assert message.startswith("隔离运行失败：程序超过编译限额：")
        assert words in message
    assert engine.cache.compilations == 1
    assert not compilers()
    assert run(HELLO, engine=engine)["ok"]


def compilers_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def test_a_large_hostile_module_is_refused_in_seconds(engine):
    program = slow(15_000)
    assert len(program) > 2.8 * 2**20
    before = compilers_cpu()
    assert refusal(program, engine=engine)[0] == "compiler_limit"
    assert 2 < compilers_cpu() - before < 12


def test_a_module_that_keeps_pace_may_take_longer_than_the_compiler_can_save_up(engine):
    step = "(local.set 0 (array.new_fixed $tuple 2 (local.get 0) (array.get $tuple (ref.cast (ref $tuple) (local.get 0)) (i32.const 1))))"
    functions = f"(func (param eqref) (result eqref) {step * 15} (local.get 0))" * 2000
    assert run(module(do("退出进程", 7), beside=functions), engine=engine)["exitCode"] == 7


def test_a_program_that_exhausts_only_the_optimiser_runs(engine):
    constants = "".join(f"(global eqref {value((i,))})" for i in range(1500))
    last = Wat("(array.get $tuple (ref.cast (ref $tuple) (global.get 1499)) (i32.const 0))")
    assert run(module(do("退出进程", last), beside=constants), engine=engine)["exitCode"] == 1499


def test_a_compilation_stops_when_nobody_waits_for_it(engine):
    cancel = isolet.Cancel()
    with ThreadPoolExecutor() as pool:
        refused = pool.submit(refusal, SLOW, engine=engine, cancel=cancel)
        wait_until(compilers)
        assert run(HELLO, engine=engine)["ok"]
        cancel.cancel()
        assert refused.result() == ("cancelled", "隔离运行失败：运行已取消")
    wait_until(lambda: not compilers(), seconds=3)
    assert engine.cache.programs == 1


def test_a_compiler_that_is_killed_is_the_hosts_failure_and_is_not_remembered(engine):
    with ThreadPoolExecutor() as pool:
        refused = pool.submit(refusal, SLOW, engine=engine)
        os.kill(*wait_until(compilers), signal.SIGKILL)
        assert refused.result() == ("host_failure", "隔离运行失败：the compiler ended without an answer")
    assert engine.cache.programs == 0
