"""The SDK in a host with threads, forks and signals."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import isolet
from support import evaluate, in_fork, in_new_python, linux_only, value_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


async def negate(x):
    return -x


TOOLS = [negate, abs, isolet.Tool(abs, name="early", early=True)]


def test_threads_share_an_engine():
    def work(number):
        source = "assert 'mine' not in dir()\nmine = n\nprint(n)\nabs(await negate(early(mine)))"
        result = isolet.run(source, inputs={"n": number}, tools=TOOLS)
        return value_of(result), result.stdout

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(1000))) == [(n, f"{n}\n") for n in range(1000)]


def test_the_gil_is_free_while_the_guest_runs():
    # With so long an interval, this thread gets the GIL only if the other gives it up.
    source = """
        import sys, threading, time
        sys.setswitchinterval(1000)
        isolet.run("1")
        cancel, results = isolet.Cancel(), []
        thread = threading.Thread(target=lambda: results.append(isolet.run("while True: pass", cancel=cancel)))
        thread.start()
        time.sleep(0.1)
        cancel.cancel()
        thread.join()
        print(results[0].error.kind)
    """
    assert in_new_python(source) == "cancelled\n"


def test_a_session_refuses_a_second_turn_at_once(session):
    inside, leave = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(session.run, "hold()", tools={"hold": lambda: inside.set() or leave.wait(10)})
        assert inside.wait(10)
        for action in lambda: session.run("1"), session.fork, session.dump:
            with pytest.raises(isolet.StateError, match="busy"):
                action()
        session.close()
        leave.set()
        assert value_of(turn.result()) is True


def test_everything_works_after_a_fork(session):
    source = "abs(await negate(early(3)))"

    def check():
        assert evaluate(source, tools=TOOLS) == 3
        assert value_of(asyncio.run(isolet.arun(f"sum(range(10**6))\n{source}", tools=TOOLS))) == 3
        assert isolet.run("while True: pass", limits=isolet.Limits(cpu=0.02)).error.kind == "cpu"
        assert value_of(session.run("x += 1\nx")) == 3

    session.run("x = 1")
    check_in_parent = evaluate(source, tools=TOOLS), value_of(session.run("x += 1\nx"))
    in_fork(check)
    in_fork(lambda: in_fork(check))
    assert check_in_parent == (3, 2)
    check()


def test_forked_hosts_draw_different_numbers(tmp_path):
    source = "import random\nrandom.random()"
    evaluate(source)
    in_fork(lambda: (tmp_path / "number").write_text(str(evaluate(source))))
    assert evaluate(source) != float((tmp_path / "number").read_text())


def test_a_fork_while_other_threads_run():
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            evaluate("await negate(early(1))", tools=TOOLS)

    def check():
        assert evaluate("await negate(early(1))", tools=TOOLS) == -1

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(churn) for _ in range(2)]
        try:
            for _ in range(30):
                in_fork(check)
        finally:
            stop.set()
    assert [worker.result() for worker in workers] == [None, None]


@pytest.mark.parametrize("driver", ["session.run(*a, **k)", "asyncio.run(session.arun(*a, **k))"])
@pytest.mark.parametrize(
    "rest", ["while True: pass", "time.sleep(30)", "await never()", "while True: len2('')"]
)
def test_ctrl_c_gets_through_and_rolls_the_turn_back(driver, rest):
    source = f"""
        import asyncio, os, signal, threading, time

        async def never():
            await asyncio.Event().wait()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        run = lambda *a, **k: {driver}
        timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
        tools = dict(ready=timer.start, never=never, len2=len)
        session = isolet.Session(tools=tools, limits=isolet.Limits(calls=10**9, wall=20, cpu=20))
        session.run("import time; x = 1")
        start = time.monotonic()
        try:
            run("x = 2\\nready()\\n{rest}")
        except KeyboardInterrupt:
            print(time.monotonic() - start < 10, session.run("x").value)
    """
    assert in_new_python(source) == "True 1\n"


def test_the_host_exits_although_runs_and_tools_are_unfinished():
    source = """
        import threading, time
        slow = isolet.Tool(lambda: time.sleep(600), name="slow", early=True)
        print(isolet.run("slow()", tools=[slow], limits=isolet.Limits(wall=0.05)).error.kind)
        threading.Thread(target=isolet.run, args=["while True: pass"], daemon=True).start()
        time.sleep(0.05)
    """
    assert in_new_python(source) == "wall\n"


GEVENT = """
        from gevent import monkey
        monkey.patch_all()
        import asyncio, gevent, gevent.event, time

        async def own_loop():
            await asyncio.sleep(0.001)
            return asyncio.get_running_loop()

        def run(source, *tools):
            result = isolet.run(source, tools=tools, limits=isolet.Limits(wall=20))
            assert result.ok, result.error
            return result.value
"""


@pytest.mark.parametrize("wait", ["await asyncio.to_thread(leave.wait)", "leave.wait()"])
def test_under_gevent_other_greenlets_use_asyncio_during_and_after_an_async_tool(wait):
    source = f"""
        inside, leave = gevent.event.Event(), gevent.event.Event()

        async def hold():
            loop = asyncio.get_running_loop()
            inside.set()
            {wait}
            return await own_loop() is loop

        running = gevent.spawn(run, "await hold()", hold)
        inside.wait()
        gevent.spawn(asyncio.run, own_loop()).get()
        leave.set()
        print(running.get(), asyncio.run(isolet.arun("6 * 7")).value)
    """
    assert in_new_python(GEVENT + source) == "True 42\n"


def test_under_gevent_async_tools_work_while_another_greenlet_has_a_loop():
    source = """
        async def numbers():
            yield 1
            yield 2

        stream = numbers()

        async def step():
            return await anext(stream)

        async def main():
            loop, running = asyncio.get_running_loop(), gevent.spawn(run, "await step()", step)
            while not running.ready():
                assert await own_loop() is loop
            return running.get()

        # As it ends, a loop closes the generators that it takes for its own.
        print(asyncio.run(main()), run("await step()", step))
    """
    assert in_new_python(GEVENT + source) == "1 2\n"


def test_under_gevent_an_async_tools_own_greenlets_see_its_loop():
    source = """
        from greenlet import greenlet

        def deeper():
            gevent.spawn(asyncio.run, own_loop()).get()
            return greenlet(asyncio.current_task).switch()

        async def bridge():
            return greenlet(deeper).switch() is asyncio.current_task()

        print(run("await bridge()", bridge))
    """
    assert in_new_python(GEVENT + source) == "True\n"


def test_under_gevent_an_async_tool_may_start_a_process_or_a_run():
    source = """
        async def echo():
            process = await asyncio.create_subprocess_exec("echo", "hi", stdout=asyncio.subprocess.PIPE)
            return (await process.communicate())[0]

        async def nested():
            return run("await echo()", echo)

        print(run("await echo() + await nested()", echo, nested))
    """
    assert in_new_python(GEVENT + source) == "b'hi\\nhi\\n'\n"


@pytest.mark.parametrize(
    ("setting", "cores"),
    [
        pytest.param("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", 1, marks=linux_only),
        # Only the library can tell a quota, and tests/c/test_cores.c holds it to that.
        ("isolet._native.cores = lambda: 3", 3),
    ],
)
def test_pools_have_a_thread_for_each_core_that_the_library_counts(setting, cores):
    source = f"""
        import asyncio, os, threading, time
        {setting}

        async def main():
            limits = isolet.Limits(cpu=0.05)
            await asyncio.gather(*(isolet.arun("while True: pass", limits=limits) for _ in range(8)))

        asyncio.run(main())
        print(sum(thread.name == "isolet-guest" for thread in threading.enumerate()))
        results = isolet.map(["thread()"] * 8, tools=dict(thread=lambda: time.sleep(0.1) or threading.get_ident()))
        print(len(set(result.value for result in results)))
    """
    assert in_new_python(source).split() == [str(cores)] * 2
