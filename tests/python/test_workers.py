"""`isolation="process"`: what confines a worker, and what its end costs."""

import asyncio
import ctypes
import errno
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from wasmtime import wat2wasm

import isolet
from cli.command import ISOLET, wait_until
from service.client import Server
from support import ROOT, in_fork, value_of

HELLO = wat2wasm('(module (func (export "_start")))')
ENDLESS = wat2wasm('(module (func (export "_start") (loop (br 0))))')


@pytest.fixture
def engine():
    with isolet.Engine(isolation="process") as engine:
        yield engine


def kill(engine, number=signal.SIGKILL):
    for worker in engine.workers:
        os.kill(worker, number)


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def until(condition):
    while not condition():
        time.sleep(0.01)


# ---- Confinement ----


def test_a_worker_holds_nothing_of_its_hosts(engine):
    assert value_of(engine.run("1 + 1")) == 2
    [worker] = engine.workers
    folder = Path(f"/proc/{worker}")
    assert (engine.info.isolation, engine.info.confinement[:21]) == ("process", "no_new_privs, seccomp")
    for task in (folder / "task").iterdir():
        assert {"NoNewPrivs:\t1", "Seccomp:\t2", "CapPrm:\t" + "0" * 16} <= set(
            (task / "status").read_text().splitlines()
        )
    assert (folder / "environ").read_bytes() == b""
    allowed = ("pipe:", ".image", ".code", "/pagemap", "userfaultfd")
    held = [os.readlink(link) for link in (folder / "fd").iterdir()]
    assert [name for name in held if not any(part in name for part in allowed)] == []


def test_a_worker_that_is_taken_over_can_do_nothing(engine, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        shutil.copy(ROOT / "build/rogue-worker", tmp_path / "isolet-worker")
        (tmp_path / "port").write_text(str(listener.getsockname()[1]))
        for code in Path(engine.info.image_path).parent.glob("*.code"):
            (tmp_path / code.name).symlink_to(code)
        monkeypatch.setenv("ISOLET_HOME", str(tmp_path))
        with isolet.Engine(isolation="process", image=engine.info.image_path) as rogue:
            assert rogue.info.confinement == "before: open connect start signal; after:"
        listener.setblocking(False)
        listener.accept()[0].close()
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_compiled_programs_and_their_compiler_are_confined_apart(engine):
    slow = wat2wasm(f'(module (func (export "_start")) {"(func (result i32) (i32.const 1))" * 40_000})')
    [python], seen = engine.workers, set()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(engine.run_wasm, slow)
        while not running.done():
            found = subprocess.run(
                ["pgrep", "-P", str(os.getpid()), "isolet-compile"], capture_output=True, text=True
            )
            for process in found.stdout.split():
                seen.add(
                    subprocess.run(
                        ["grep", "Seccomp:", f"/proc/{process}/status"], capture_output=True
                    ).stdout
                )
    assert (running.result().ok, b"Seccomp:\t2\n" in seen) == (True, True)
    assert (len(engine.workers), engine.workers[0]) == (2, python)


def refusing(*calls):
    """For preexec_fn: a kernel that lacks these system calls."""

    def install():
        library = ctypes.CDLL("libseccomp.so.2")
        library.seccomp_init.restype = ctypes.c_void_p
        rules = ctypes.c_void_p(library.seccomp_init(0x7FFF0000))
        for name in calls:
            library.seccomp_rule_add(
                rules, 0x50000 | errno.ENOSYS, library.seccomp_syscall_resolve_name(name), 0
            )
        assert library.seccomp_load(rules) == 0

    return install


NO_FILTERS = refusing(b"seccomp", b"prctl")


def info(*args, **options):
    return subprocess.run([ISOLET, "info", "--json", *args], capture_output=True, text=True, **options)


def test_info_names_the_layers_that_are_in_force():
    without = info("--isolation", "process", preexec_fn=refusing(b"landlock_create_ruleset"))
    assert json.loads(without.stdout)["confinement"] == "no_new_privs, seccomp"
    assert json.loads(info("--isolation", "thread").stdout)["confinement"] is None


def test_no_engine_is_made_if_its_workers_cannot_be_confined():
    done = info("--isolation", "process", preexec_fn=NO_FILTERS)
    assert (done.returncode != 0, "cannot isolate guests in processes" in done.stderr) == (True, True)


def test_a_small_limit_on_files_gives_an_error_and_no_signal():
    source = """
import isolet, resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
isolet.Engine(isolation="process")
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert "cannot make the channel to a worker: File too large" in done.stderr


def test_a_compiler_that_cannot_be_confined_still_serves_an_engine_without_workers(tmp_path):
    (tmp_path / "hello.wasm").write_bytes(HELLO)
    subprocess.run(
        [ISOLET, "run", "--isolation", "thread", tmp_path / "hello.wasm"], preexec_fn=NO_FILTERS, check=True
    )


@pytest.mark.parametrize(
    "command", [[ISOLET, "serve"], [sys.executable, "-m", "isolet.mcp"]], ids=["serve", "mcp"]
)
def test_a_server_uses_workers_or_says_that_it_cannot(command, monkeypatch):
    def started(*args, **options):
        with subprocess.Popen(
            [*command, "--listen", "127.0.0.1:0", *args], stderr=subprocess.PIPE, text=True, **options
        ) as server:
            line = server.stderr.readline()
            has_worker = subprocess.run(
                ["pgrep", "-P", str(server.pid), "isolet-worker"], capture_output=True
            ).stdout
            server.kill()
        return line, bool(has_worker)

    monkeypatch.delenv("ISOLET_ISOLATION", raising=False)
    assert [
        ("listening" in line, has_worker)
        for line, has_worker in (started(), started("--isolation", "thread"))
    ] == [(True, True), (True, False)]
    assert "WARNING: programs will run inside this process" in started(preexec_fn=NO_FILTERS)[0]
    refusal = started("--isolation", "process", preexec_fn=NO_FILTERS)[0]
    assert ("cannot isolate" in refusal, "WARNING" in refusal) == (True, False)


def test_a_wrong_name_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="'thread' or 'process'"):
        isolet.Engine(isolation="default")
    monkeypatch.setenv("ISOLET_ISOLATION", "proces")
    with pytest.raises(ValueError, match="ISOLET_ISOLATION"):
        isolet.Engine()


# ---- A worker that lies ----


def lying(lie, folder, monkeypatch):
    home = ROOT / "build/lib/isolet"
    for each in home.iterdir():
        if each.name != "isolet-worker":
            (folder / each.name).symlink_to(each)
    (folder / "isolet-worker").write_text(
        f"#!/bin/sh\nexec {sys.executable} -S {ROOT}/tests/rogue/liar.py {lie}\n"
    )
    (folder / "isolet-worker").chmod(0o755)
    monkeypatch.setenv("ISOLET_HOME", str(folder))
    return isolet.Engine(isolation="process")


@pytest.mark.parametrize("lie", ["file", "message", "slice"])
def test_a_compiled_programs_limits_hold_whatever_its_worker_says(lie, tmp_path, monkeypatch):
    cancel = isolet.Cancel()
    threading.Timer(1, cancel.cancel if lie == "slice" else lambda: None).start()
    with lying(lie, tmp_path, monkeypatch) as engine:
        result = engine.run_wasm(HELLO, cancel=cancel, limits=isolet.Limits(files=100, wall=float("inf")))
    assert (result.error.message, result.files) == (
        "the guest crashed: its worker process broke the protocol",
        {},
    )


def test_a_worker_that_reports_no_time_cannot_hold_a_replay(engine, tmp_path, monkeypatch):
    session = engine.session()
    session.run("x = 1")
    saved = session.dump()
    with lying("slice", tmp_path, monkeypatch) as liar, pytest.raises(isolet.IsoletError, match="replay"):
        liar.load_session(saved, limits=isolet.Limits(cpu=0.02, replay=0.02)).run("x")


# ---- The end of a worker ----


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGABRT])
def test_it_costs_only_the_turn_that_is_running(engine, number):
    idle, busy, paused, unsaved = (engine.session(tools=[isolet.Tool(name="ask")]) for _ in range(4))
    for session in idle, busy, paused, unsaved:
        session.run("import random\nx = random.random()\nopen('f', 'w').write(str(x))")
    call = paused.run("x, ask()").pending[0]
    result = busy.run("x = None\nkill()\nwhile True: pass", tools={"kill": lambda: kill(engine, number)})
    assert (result.error.kind, result.rolled_back, [each.name for each in result.calls]) == (
        "crash",
        True,
        ["kill"],
    )
    assert result.error.message == "the guest crashed: its worker process ended"
    for session in idle, busy, engine.load_session(unsaved.dump()), unsaved.fork():
        assert value_of(session.run("str(x) == open('f').read()")) is True
    assert value_of(paused.resume({call.id: 5}))[1] == 5


def test_a_worker_that_died_while_idle_costs_nothing(engine):
    session = engine.session()
    for count in range(5):
        assert value_of(session.run("n = globals().get('n', -1) + 1\nn")) == count
        kill(engine)
        assert value_of(engine.run("1 + 1")) == 2
        assert engine.run_wasm(HELLO).ok
        kill(engine)


def test_a_turn_whose_source_is_still_arriving_loses_nothing(engine):
    def chunks():
        yield "y = read(-2)\n"
        time.sleep(0.1)
        kill(engine)
        yield "x + y"

    session = engine.session(tools=[isolet.Tool(abs, name="read", early=True)])
    session.run("x = 1")
    assert value_of(session.run(chunks())) == 3


def test_a_turn_that_is_lost_as_it_is_kept_still_reports_its_calls(engine):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1])

    def act():
        before = resident()  # it grows as the guest's memory comes in for a checkpoint
        threading.Thread(target=lambda: (until(lambda: resident() > before + 4000), kill(engine))).start()
        return "a" * 9999

    session = engine.session(limits=isolet.Limits(journal=2000))
    session.run("x = 1")
    result = session.run("act()\nopen('f', 'w').close()\nx = b'x' * (400 << 20)", tools=[act])
    assert (result.error.kind, result.rolled_back, len(result.calls), result.files) == ("crash", True, 1, {})
    assert value_of(session.run("x")) == 1


def test_a_replay_goes_on_in_another_worker(engine):
    session = engine.session()
    session.run("total = sum(range(10_000_000))")
    kill(engine)
    until(lambda: not engine.workers)
    killer = threading.Thread(target=lambda: (until(lambda: engine.workers), time.sleep(0.05), kill(engine)))
    killer.start()
    result = session.run("total")
    killer.join()
    assert value_of(result) == sum(range(10_000_000))


def test_a_compiled_program_ends_with_its_worker_and_python_does_not(engine):
    assert engine.run_wasm(HELLO).ok
    python, programs = engine.workers
    threading.Timer(0.5, os.kill, (programs, signal.SIGKILL)).start()
    assert engine.run_wasm(ENDLESS).error.message == "the guest crashed: its worker process ended"
    assert (engine.workers, engine.run_wasm(HELLO).ok, engine.cache.compilations) == ([python], True, 2)


def test_a_guest_is_not_charged_while_its_worker_waits(engine):
    def hold_up():
        os.kill(worker, signal.SIGSTOP)
        while Path(f"/proc/{worker}/stat").read_text().rpartition(") ")[2][0] != "T":
            os.kill(worker, signal.SIGSTOP)
        timers.append(threading.Timer(0.005, os.kill, (worker, signal.SIGCONT)))
        timers[-1].start()

    [worker], timers = engine.workers, []
    result = engine.run("for _ in range(200): hold_up()", tools=[hold_up], limits=isolet.Limits(cpu=0.5))
    for timer in timers:
        timer.join()
    assert result.ok


def test_a_worker_that_hangs_is_replaced(engine):
    [worker] = engine.workers
    result = engine.run("stop()\nwhile True: pass", tools={"stop": lambda: kill(engine, signal.SIGSTOP)})
    assert (result.error.message, is_alive(worker)) == (
        "the guest crashed: its worker process stopped answering",
        False,
    )
    assert value_of(engine.run("1 + 1")) == 2


def test_a_worker_that_is_refused_memory_costs_only_that_turn(engine):
    session = engine.session()
    session.run("x = 1")
    [worker] = engine.workers
    before = resource.prlimit(worker, resource.RLIMIT_DATA)
    resource.prlimit(worker, resource.RLIMIT_DATA, (1 << 20, before[1]))
    with pytest.raises(MemoryError):
        session.run("x = bytearray(200 << 20)")
    resource.prlimit(worker, resource.RLIMIT_DATA, before)
    assert (value_of(session.run("x")), engine.workers) == (1, [worker])


def test_many_isolates_are_spread_over_workers_that_go_when_they_do(engine):
    sessions = [engine.session() for _ in range(300)]
    for number, session in enumerate(sessions):
        session.run(f"x = {number}")
    first, second = engine.workers
    os.kill(second, signal.SIGKILL)
    assert [value_of(session.run("x")) for session in sessions] == list(range(300))
    assert engine.workers[0] == first
    for session in sessions:
        session.close()
    assert len(engine.workers) == 2  # for the next wave
    wait_until(lambda: len(engine.workers) == 1)


def test_threads_run_side_by_side_in_one_worker(engine):
    async def both():
        cancel = isolet.Cancel()
        endless = [asyncio.ensure_future(engine.arun("while True: pass", cancel=cancel)) for _ in range(4)]
        with ThreadPoolExecutor(20) as pool:
            values = await asyncio.gather(
                *(asyncio.wrap_future(pool.submit(engine.run, f"{n} + 1")) for n in range(200))
            )
        cancel.cancel()
        return [each.value for each in values], {each.error.kind for each in await asyncio.gather(*endless)}

    assert asyncio.run(both()) == (list(range(1, 201)), {"cancelled"})
    assert len(engine.workers) == 1


# ---- The host ----


def test_workers_end_with_their_engine_and_not_with_a_thread():
    with ThreadPoolExecutor(1) as pool:
        engine = pool.submit(isolet.Engine, isolation="process").result()
    [worker] = engine.workers
    assert (value_of(engine.run("1")), engine.workers) == (1, [worker])
    engine.close()
    assert not os.path.exists(f"/proc/{worker}")


def test_workers_end_with_their_host_though_its_fork_lives():
    source = """
import isolet, os, sys
engine = isolet.Engine(isolation="process")
if os.fork() == 0:
    sys.exit(sys.stdin.read())
engine.run("print(worker, flush=True)\\nwhile True: pass", inputs={"worker": engine.workers[0]},
           on_output=lambda _, text: print(text, end="", flush=True))
"""
    with subprocess.Popen(
        [sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as host:
        worker = int(host.stdout.readline())
        os.kill(worker, signal.SIGSTOP)
        host.kill()
        until(lambda: not is_alive(worker))


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
def test_a_host_that_has_become_another_user_can_end_them():
    def check():
        with isolet.Engine(isolation="process") as engine:
            [worker] = engine.workers
            os.setuid(65534)
            assert value_of(engine.run("1")) == 1
        assert not is_alive(worker)

    in_fork(check)


def test_a_forked_host_gets_its_own(engine):
    session = engine.session()
    session.run("x = 1")
    before = engine.workers

    def check():
        assert value_of(session.run("x += 1\nx")) == 2
        assert not set(engine.workers) & set(before)

    in_fork(check)
    assert (value_of(session.run("x")), engine.workers) == (1, before)


def test_the_service_counts_its_workers_memory():
    with Server("--isolation", "process") as server:
        session = server.post("/v1/sessions").json(201, "Session")["session"]
        server.post(f"/v1/sessions/{session}/run", source="x = b'x' * (200 << 20)")
        until(lambda: server.metric("memory_bytes") > 200 << 20)
        assert server.metric("worker_processes") == 1
