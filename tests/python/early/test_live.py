"""Early reads with tools that really run. A test that could only pass with them waits on a barrier, not a clock."""

import asyncio
import itertools
import threading

import pytest

import isolet
from support import in_new_python

PATIENCE = 10


def early(function, name="read"):
    return isolet.Tool(function, name=name, early=True)


def meeting(count):
    barrier = threading.Barrier(count, timeout=PATIENCE)

    def read(n):
        barrier.wait()
        return n * 2

    return early(read)


def test_the_reads_of_a_loop_are_in_flight_together():
    result = isolet.run("[read(n) for n in range(20)]", tools=[meeting(20)])
    assert result.value == list(range(0, 40, 2))
    stats = result.stats
    assert (stats.calls, stats.early_started, stats.early_claimed, stats.early_wasted) == (20, 19, 19, 0)
    assert [call.early for call in result.calls] == [False] + [True] * 19
    assert max(call.start for call in result.calls) <= min(call.end for call in result.calls)


def test_they_are_so_in_every_turn_of_a_session():
    with isolet.Session(tools=[meeting(5)]) as session:
        session.run("total = 0")
        assert [session.run("for n in range(5): total += read(n)\ntotal").value for _ in range(3)] == [
            20,
            40,
            60,
        ]


def test_they_are_so_for_async_tools():
    async def main():
        waiting, everyone = [], asyncio.Event()

        async def read(n):
            waiting.append(n)
            if len(waiting) == 10:
                everyone.set()
            await asyncio.wait_for(everyone.wait(), PATIENCE)
            return n

        return await isolet.arun("[await read(n) for n in range(10)]", tools=[early(read)])

    assert asyncio.run(main()).value == list(range(10))


@pytest.mark.parametrize("source", ["program", "iter([program, '\\n'])"])
def test_without_room_for_a_scout_the_reads_happen_in_order(source, monkeypatch):
    if source != "program":  # in a worker, this scout would get the room before the program needs it
        monkeypatch.setenv("ISOLET_ISOLATION", "thread")
    host = f"""
        import os, resource, time
        program, tools = "[read(n) for n in range(5)]", [isolet.Tool(lambda n: time.sleep(0.01) or n, name="read", early=True)]
        isolet.run("1")
        [process] = isolet.default_engine().workers or [os.getpid()]
        size = int(open(f"/proc/{{process}}/statm").read().split()[0]) * resource.getpagesize()
        resource.prlimit(process, resource.RLIMIT_AS, (size + (3 << 30),) * 2)
        result = isolet.run({source}, tools=tools)
        print(result.value, result.stats.early_started)
    """
    assert in_new_python(host) == "[0, 1, 2, 3, 4] 0\n"


def test_the_switch_turns_them_off():
    result = isolet.run("[read(n) for n in range(5)]", tools=[early(abs)], early_reads=False)
    assert (result.value, result.stats.early_started) == (list(range(5)), 0)


def test_identical_calls_are_two_calls():
    barrier, numbers = threading.Barrier(3, timeout=PATIENCE), itertools.count()

    def read():
        barrier.wait()
        return next(numbers)

    assert sorted(isolet.run("read(), read(), read()", tools=[early(read)]).value) == [0, 1, 2]


def test_an_error_arrives_at_its_own_call():
    barrier = threading.Barrier(2, timeout=PATIENCE)

    def read(n):
        barrier.wait()
        return 1 // n

    result = isolet.run("print(read(1))\nprint('between')\nread(0)", tools=[early(read)])
    assert (result.stdout, result.error.type) == ("1\nbetween\n", "ToolError")
    assert "line 3" in result.error.traceback


def test_a_run_does_not_wait_for_a_wasted_read():
    started, released, finished = threading.Event(), threading.Event(), threading.Event()

    def read(key):
        if key == "wanted":
            return started.wait(PATIENCE)
        started.set()
        released.wait(PATIENCE)
        return finished.set()

    result = isolet.run("read('wanted') or read('wasted')", tools=[early(read)])
    assert (result.value, result.stats.early_wasted, finished.is_set()) == (True, 1, False)
    assert [call.wasted for call in result.calls] == [False, True]
    released.set()


def test_waste_leaves_the_program_its_calls():
    started = threading.Event()

    def read(n):
        if n >= 100:
            started.set()
        return started.wait(PATIENCE)

    source = "if not read(0):\n    [read(n) for n in range(100, 200)]\n[read(n) for n in range(1, 10)]"
    result = isolet.run(source, tools=[early(read)], limits=isolet.Limits(calls=10))
    assert (result.value, result.stats.calls) == ([True] * 9, 10)
    assert 0 < result.stats.early_wasted < 10


def test_a_scout_that_spins_leaves_the_program_its_cpu():
    async def read():
        await asyncio.sleep(0.3)
        return True

    source = "if not await read():\n    while True: pass\n'done'"
    assert isolet.run(source, tools=[early(read)], limits=isolet.Limits(cpu=0.08)).value == "done"


def test_a_scouts_output_and_files_are_discarded():
    source = "if not read(1):\n    print('guess')\n    open('guess', 'w').close()\nread(2)"
    result = isolet.run(source, tools=[meeting(2)])
    assert (result.value, result.stdout, result.files) == (4, "", {})


class Stream:
    """Holds back the end of a source until the reads in its start have begun."""

    def __init__(self):
        self.started, self.writes = threading.Semaphore(0), []
        self.tools = [early(self.read), isolet.Tool(self.writes.append, name="write")]

    def read(self, key):
        self.started.release()
        return key

    def chunks(self, start, reads, end, size=3):
        yield from (start[at : at + size] for at in range(0, len(start), size))
        assert all(self.started.acquire(timeout=PATIENCE) for _ in range(reads))
        assert not self.writes
        if isinstance(end, Exception):
            raise end
        yield end


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("a = read('é')\nb = read(2)\n", "a, b"),
        ("a = read('é')\r\nb = read(\r\n    2\r\n)\r\n", "a, b"),
        ("a = read('é')\nb = read(2)\nwrite(1)\nprint('x')\n", "a, b"),
        ("```python\na = read('é')\nb = read(2)\n", "a, b\n```"),
        ("found = []\nfor key in ('é', 2):\n    found.append(read(key))\n\na, b = found\n", "a, b"),
        ("def f(key):\n    '''\nIt reads.\n'''\n    return read(key)\na = f('é')\nb = f(2)\n", "a, b"),
        ("if False:\n    pass\nelse:\n    a = read('é')\nb = read(2)\n", "a, b"),
        ("a = read('é')\nb = read(2)\n".encode(), b"a, b"),
    ],
)
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_reads_start_while_the_source_arrives(start, end, size):
    stream = Stream()
    result = isolet.run(stream.chunks(start, 2, end, size), tools=stream.tools)
    assert (result.value, result.stats.early_claimed, result.stats.early_wasted) == (("é", 2), 2, 0)


def test_a_read_that_needs_an_answer_starts_while_the_source_arrives():
    stream = Stream()

    async def chunks():
        yield "a = read(1)\nb = read(a + 1)\n"
        for _ in range(2):
            assert await asyncio.to_thread(stream.started.acquire, timeout=PATIENCE)
        yield "b"

    result = asyncio.run(isolet.arun(chunks(), tools=stream.tools))
    assert (result.value, result.stats.early_claimed) == (2, 2)


def test_a_syntax_error_cancels_what_was_started():
    stream = Stream()
    result = isolet.run(stream.chunks("read(1)\nprint('x')\nwrite(1)\n", 1, "def"), tools=stream.tools)
    assert (result.error.type, result.stdout, result.stats.early_wasted, stream.writes) == (
        "SyntaxError",
        "",
        1,
        [],
    )


def test_a_broken_stream_runs_nothing():
    stream = Stream()
    with pytest.raises(ConnectionError):
        isolet.run(stream.chunks("read(1)\nwrite(1)\n", 1, ConnectionError()), tools=stream.tools)
    assert not stream.writes
