"""What runs cost the host: nothing that adds up, and no more than their limits allow."""

import asyncio
import gc
import json
from pathlib import Path

import pytest

import isolet
from support import evaluate, in_new_python, value_of

MIB = 1 << 20

GAUGES = """
        import asyncio, gc, json, os, random, sys

        def status(field):
            return int(open("/proc/self/status").read().split(field + ":")[1].split()[0]) << 10

        def gauges():
            gc.collect()
            sys._clear_type_cache()
            return {"memory": status("RssAnon"), "mappings": len(open("/proc/self/maps").readlines()),
                    "descriptors": len(os.listdir("/proc/self/fd")), "objects": sys.getallocatedblocks()}
"""

MIXED = """
        async def later(x):
            return x

        def refuse():
            raise ValueError("no")

        tools = {"echo": lambda x: x, "later": later, "refuse": refuse, "ask": None}
        early = [isolet.Tool(abs, name="read", early=True)]
        cancelled = isolet.Cancel()
        cancelled.cancel()

        def pause():
            paused = isolet.run("ask(1)", tools=tools)
            return isolet.resume(paused.dump(), {paused.pending[0].id: 1})

        def turns():
            session = isolet.Session()
            session.run("x = 1")
            return isolet.Session.load(session.fork().dump()).run("x")

        def misuse():
            try:
                isolet.run("1", inputs={"x": [1]}, files={"..": b""})
            except ValueError:
                return isolet.run("1")

        # How often in a thousand, the run, and the kind of error.
        kinds = [
            (682, lambda: isolet.run("1 + 1"), None),
            (150, lambda: isolet.run("echo([x, {1: b''}])", inputs={"x": 1.5}, tools=tools), None),
            (100, lambda: isolet.run("print(open('b', 'w').write(open('a').read()))", files={"a": "a"}), None),
            (20, lambda: isolet.run("1", cancel=cancelled), "cancelled"),
            (20, misuse, None),
            (5, lambda: isolet.run("refuse()", tools=tools), "exception"),
            (5, lambda: isolet.run("await later(1)", tools=tools), None),
            (5, pause, None),
            (3, turns, None),
            (2, lambda: isolet.run("read(1), read(2)", tools=early), None),
            (2, lambda: asyncio.run(isolet.arun(iter(["echo", "(1)"]), tools=tools)), None),
            (2, lambda: isolet.run("import os; os.abort()"), "crash"),
            (1, lambda: isolet.run("import io; io.BufferedWriter(io.BytesIO(), 99 << 20).write(b'x')"), None),
            (1, lambda: isolet.run("bytes(1 << 30)"), "memory"),
            (1, lambda: isolet.run("while True: pass", limits=isolet.Limits(cpu=0.001)), "cpu"),
            (1, lambda: isolet.run("import time; time.sleep(9)", limits=isolet.Limits(wall=0.001)), "wall"),
        ]
        batch = [kind for count, *kind in kinds for _ in range(count)]
        assert len(batch) == 1000
        for number in range(100):
            random.Random(number).shuffle(batch)
            for run, kind in batch:
                result = run()
                assert (result.error and result.error.kind) == kind, result
            print(json.dumps(gauges()), flush=True)
"""


def test_100_000_mixed_runs_leave_the_host_flat():
    readings = list(map(json.loads, in_new_python(GAUGES + MIXED).splitlines()))
    assert len(readings) == 100
    # Pools and caches come and go, so the low points are compared. The slack is 30 bytes for each run between.
    for gauge, slack in {"memory": 2 * MIB, "mappings": 12, "descriptors": 0, "objects": 100}.items():
        early, late = (min(reading[gauge] for reading in part) for part in (readings[10:30], readings[80:]))
        assert late <= early + slack, gauge


BOMBS = {
    "printing": ("while True: print('x' * 999)", "cpu"),
    "memory": ("x = []\nwhile True: x.append(bytearray(99_999))", "MemoryError"),
    "one file": ("f = open('f', 'wb')\nwhile True: f.write(b'x' * 99_999)", "OSError"),
    "a far seek": ("f = open('f', 'wb', 0)\nf.seek(1 << 40)\nf.write(b'x')", "OSError"),
    "empty files": ("for i in range(10**6): open(str(i), 'wb', 0).close()", "OSError"),
    "a repeated list": ("size([list(range(10_000))] * 100_000)", "ValueError"),
    "arguments": ("x = 'x' * 999_999\nwhile True: size(x)", "cpu"),
    "replies": ("while True: big()", "cpu"),
    "open calls": (
        "import asyncio\nawait asyncio.gather(*(never(str(i) * 99_999) for i in range(9999)))",
        "MemoryError",
    ),
}


@pytest.mark.parametrize("runner", ["isolet", "isolet.Session()"])
@pytest.mark.parametrize("bomb", BOMBS)
def test_host_memory_stays_within_the_limits(bomb, runner):
    host = f"""
        async def never(x):
            await asyncio.Event().wait()

        limits = isolet.Limits(cpu=float(sys.argv[2]), memory=96 << 20, files=16 << 20, message=1 << 20, journal=4 << 20, calls=10**9)
        tools = dict(size=len, big=lambda: "x" * 999_999, never=never)
        isolet.run("1")
        before = status("VmHWM")
        error = {runner}.run(sys.argv[1], tools=tools, limits=limits, on_output=lambda *_: None).error
        print(json.dumps([status("VmHWM") - before, error.kind, error.type]))
    """
    source, ending = BOMBS[bomb]
    growth, *error = json.loads(in_new_python(GAUGES + host, source, 0.3 if ending == "cpu" else 20))
    assert ending in error
    assert growth < 128 * MIB  # the limits, added up


LISTS = 300_000  # unchecked, the collector starts once for every 700
MANY = f"[[]] * {LISTS}"
PAUSING = [isolet.Tool(name="ask", awaitable=True)]

# Each gives the number of lists that it decoded.
DECODES = {
    "a value": lambda: len(evaluate(MANY)),
    "a value under arun": lambda: len(value_of(asyncio.run(isolet.arun(MANY)))),
    "arguments": lambda: evaluate(f"len2({MANY})", tools={"len2": len}),
    "keywords": lambda: evaluate(f"len2(x={MANY})", tools={"len2": lambda x: len(x)}),
    "a pending call": lambda: len(isolet.run(f"await ask({MANY})", tools=PAUSING).pending[0].args[0]),
    "the record of many calls": lambda: sum(
        len(call.args[0]) for call in isolet.run("for _ in range(600): f([[]] * 500)", tools={"f": len}).calls
    ),
}


@pytest.mark.parametrize("place", DECODES)
def test_decoding_many_containers_starts_few_collections(place):
    def collections():
        return sum(generation["collections"] for generation in gc.get_stats())

    before, settings = collections(), (gc.isenabled(), gc.get_threshold())
    assert DECODES[place]() == LISTS
    assert collections() - before < 20
    assert (gc.isenabled(), gc.get_threshold()) == settings


# The host's first time zone makes the decoder import zoneinfo, and `meanwhile` runs in that import.
MID_DECODE = """
        import gc, sys, threading
        from support import in_fork

        def state():
            print(gc.isenabled(), *gc.get_threshold(), flush=True)

        def audit(event, args):
            if event == "import" and args[0] == "zoneinfo":
                thread = threading.Thread(target=exec, args=(sys.argv[2], globals()))
                thread.start()
                thread.join()

        sys.addaudithook(audit)
        gc.set_threshold(500, 9, 8)
        exec(sys.argv[1])
        source = "from datetime import *; import zoneinfo; [[]] * 9999, time(tzinfo=zoneinfo.ZoneInfo('UTC'))"
        assert isolet.run(source).ok
        state()
"""


@pytest.mark.parametrize(
    ("before", "meanwhile", "states"),
    [
        ("gc.disable()", "", ["False 500 9 8"]),
        ("gc.set_threshold(0)", "", ["True 0 9 8"]),
        ("", "gc.disable()", ["False 500 9 8"]),
        ("gc.disable()", "gc.enable()", ["True 500 9 8"]),
        ("", "gc.set_threshold(50, 4, 3)", ["True 50 4 3"]),
        ("", "print(len(isolet.run('[[]] * 9999').value))", ["9999", "True 500 9 8"]),
        ("", "in_fork(state)", ["True 500 9 8"] * 2),
    ],
)
def test_a_decode_leaves_the_collector_as_the_host_set_it(before, meanwhile, states):
    assert in_new_python(MID_DECODE, before, meanwhile).splitlines() == states


def test_a_refused_value_leaves_the_collector_as_it_was():
    before = gc.get_threshold()
    result = isolet.run("{i * (2**61 - 1) for i in range(5000)}")
    assert "cannot cross" in result.error.message
    assert gc.get_threshold() == before


def test_the_isolates_of_a_crowd_serve_the_next_and_then_go(monkeypatch):
    monkeypatch.setenv("ISOLET_ISOLATION", "thread")
    source = """
        import time

        def slots():
            return open("/proc/self/maps").read().count(".image\\n") - 1

        def crowd():
            sessions = [isolet.Session() for _ in range(100)]
            assert all(session.run("'x' in globals() or (x := 0)").value == 0 for session in sessions)
            for session in sessions:
                session.close()
            print(slots(), flush=True)

        crowd(), crowd()
        if os.fork():
            os.wait()
        else:
            crowd()
        while slots() > 32:
            time.sleep(0.1)
        print(slots(), flush=True)
    """
    assert in_new_python(GAUGES + source).split() == ["100"] * 3 + ["32"] * 2


@pytest.mark.parametrize("room", range(400, 406))
def test_past_the_kernels_mappings_a_session_is_refused_and_the_others_live(room):
    source = f"""
        import mmap
        engine, sessions = isolet.Engine(isolation="thread"), []
        engine.run("1")
        most = int(open("/proc/sys/vm/max_map_count").read())
        hog = [mmap.mmap(-1, 1) for _ in range(most - gauges()["mappings"] - {room})]
        try:
            while True:
                sessions.append(engine.session())
                assert sessions[-1].run("x = 1").ok
        except MemoryError as error:
            print("vm.max_map_count" in str(error), sessions[0].run("x").value)
    """
    if int(Path("/proc/sys/vm/max_map_count").read_text()) > 100_000:
        pytest.skip("the limit is too high to reach quickly")
    assert in_new_python(GAUGES + source) == "True 1\n"
