"""`arun` and the event loop."""

import asyncio
import os
import threading

import pytest

import isolet
from support import in_new_python, value_of


def test_async_tools_run_on_the_callers_loop_and_plain_ones_off_it():
    async def main():
        async def same_loop():
            return asyncio.get_running_loop() is loop

        loop = asyncio.get_running_loop()
        return await isolet.arun("await same_loop(), get_ident()", tools=[same_loop, threading.get_ident])

    same, thread = value_of(asyncio.run(main()))
    assert same
    assert thread != threading.get_ident()


@pytest.mark.parametrize(
    "source",
    [
        "while True: pass",
        "7 ** 10 ** 8",
        "while True: print(1)",
        "while True: await ping()",
        "while True: plain()",
    ],
)
def test_the_loop_goes_on_while_a_program_never_stops(source):
    async def main():
        async def ping():
            pass

        started, cancel = asyncio.Event(), isolet.Cancel()
        task = asyncio.create_task(
            isolet.arun(
                f"print()\n{source}",
                tools={"ping": ping, "plain": int},
                limits=isolet.Limits(calls=10**9, output=1 << 40),
                on_output=lambda *_: started.set(),
                cancel=cancel,
            )
        )
        await started.wait()
        for _ in range(20):
            await asyncio.sleep(0.001)
        cancel.cancel()
        return await task

    assert asyncio.run(main()).error.kind == "cancelled"


def test_waiting_runs_hold_no_thread():
    source = """
        import asyncio, os

        async def main():
            waiting, go = [], asyncio.Event()

            async def wait(number):
                waiting.append(number)
                await go.wait()
                return number

            runs = asyncio.gather(*(isolet.arun(f"await wait({i})", tools=[wait]) for i in range(500)))
            while len(waiting) < 500:
                await asyncio.sleep(0.01)
            print(len(os.listdir("/proc/self/task")))
            go.set()
            assert [result.value for result in await runs] == list(range(500))

        asyncio.run(main())
    """
    assert int(in_new_python(source)) <= len(os.sched_getaffinity(0)) + 4


@pytest.mark.parametrize("rest", ["while True: pass", "await asyncio.sleep(30)"])
def test_cancelling_the_task_cancels_the_run_and_its_calls(session, rest):
    async def main():
        started, ended = asyncio.Event(), asyncio.Event()

        async def never():
            try:
                started.set()
                await asyncio.Event().wait()
            finally:
                ended.set()

        source = (
            f"import asyncio\nx = 2\nt = asyncio.ensure_future(never())\nawait asyncio.sleep(0.001)\n{rest}"
        )
        task = asyncio.create_task(session.arun(source, tools=[never]))
        await started.wait()
        await asyncio.sleep(0.05)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.wait_for(ended.wait(), 10)

    session.run("x = 1")
    asyncio.run(main())
    assert value_of(session.run("x")) == 1


def test_a_short_run_is_not_queued_behind_endless_ones():
    async def main():
        cancel = isolet.Cancel()
        count = 2 * len(os.sched_getaffinity(0))
        endless = asyncio.gather(*(isolet.arun("while True: pass", cancel=cancel) for _ in range(count)))
        await asyncio.sleep(0.02)
        assert value_of(await isolet.arun("sum(1 for _ in range(200_000))")) == 200_000
        cancel.cancel()
        assert {result.error.kind for result in await endless} == {"cancelled"}

    asyncio.run(main())


def test_on_output_may_be_async():
    seen = []

    async def on_output(stream, text):
        await asyncio.sleep(0.001)
        seen.append(text)

    asyncio.run(isolet.arun("for i in range(3): print(i)", on_output=on_output))
    assert "".join(seen) == "0\n1\n2\n"


def test_a_source_may_be_any_iterator():
    async def chunks():
        for chunk in "1 ", b"+ 2":
            yield chunk

    assert value_of(asyncio.run(isolet.arun(chunks()))) == 3
    assert value_of(asyncio.run(isolet.arun(iter(["1 ", "+ 2"])))) == 3
    assert value_of(isolet.run(iter(["1 ", "+ 2"]))) == 3
    with pytest.raises(TypeError, match="needs arun"):
        isolet.run(chunks())


def test_a_broken_stream_raises_and_runs_nothing():
    def chunks():
        yield "write()\n"
        raise ConnectionError

    written = []
    tools = {"write": lambda: written.append(1)}
    with pytest.raises(ConnectionError):
        isolet.run(chunks(), tools=tools)
    with pytest.raises(ConnectionError):
        asyncio.run(isolet.arun(chunks(), tools=tools))
    assert written == []


def test_every_mode(verified_engine):
    assert value_of(asyncio.run(verified_engine.arun("1 + 1"))) == 2
