"""Threads, mixed work and imports."""

import asyncio
import functools
import hashlib
import itertools
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import isolet

from .. import workloads
from ..peers import Isolet, for_peers
from ..rows import AtLeast, AtMost, Row, UnavailableError
from ..timing import Action, check, time_each, time_once, unique
from ..workloads import Program

MODULES = """
    json re math datetime collections itertools functools random os sys time typing string statistics csv io pathlib
    dataclasses decimal fractions heapq bisect operator copy textwrap hashlib base64 uuid asyncio enum urllib.parse
    sqlite3 logging traceback calendar zoneinfo difflib struct pprint xml.etree.ElementTree
""".split()

# Each program, and how often it is in the mix: the short ones often enough to weigh.
MIX = [
    (workloads.TRIVIAL, 200),
    (workloads.squares(32), 200),
    (workloads.AGENT, 40),
    (workloads.calls(1000), 4),
    (workloads.LARGE_REPLY, 2),
    (workloads.squares(20_000), 8),
    (workloads.NBODY, 1),
]

# One thread and two take turns, since a core's speed drifts within a second.
STRETCHES, STRETCH_SECONDS = 10, 0.1


def runs(peer: Isolet, program: Program) -> Action:
    return lambda: peer.run(unique(program.source), program.inputs) == program.expected


def two_threads(action: Action) -> Iterator[float]:
    if len(os.sched_getaffinity(0)) < 2:
        raise UnavailableError("there is only one core")

    def rate(_: object = None) -> float:
        return 1 / time_each(action, True, STRETCH_SECONDS)

    with ThreadPoolExecutor(2) as pool:
        while True:
            pairs = [(sum(pool.map(rate, range(2))), rate()) for _ in range(STRETCHES)]
            yield sum(two for two, _ in pairs) / sum(one for _, one in pairs)


def hashing() -> Iterator[float]:
    """What two threads gain on this machine when they share nothing."""
    data = bytes(1 << 20)
    digest = hashlib.sha256(data).digest()
    return two_threads(lambda: hashlib.sha256(data).digest() == digest)


def after_a_large_run(peer: Isolet) -> Iterator[float]:
    small = runs(peer, workloads.TRIVIAL)

    def thousand() -> bool:
        return all(small() for _ in range(1000))

    while True:
        before = time_each(thousand, True)
        check(peer.run(unique("len(b'x' * (300 << 20))"), {}), 300 << 20)
        yield time_once(thousand, True) / before


def mixed(peer: Isolet) -> Iterator[float]:
    turns = sorted(((i + 0.5) / count, n) for n, (_, count) in enumerate(MIX) for i in range(count))
    actions = [runs(peer, MIX[number][0]) for _, number in turns]
    while True:
        parts = sum(time_each(runs(peer, program), True, 0.1) * count for program, count in MIX)
        yield time_each(lambda: all(action() for action in actions), True) / parts


def slowest_import(peer: Isolet) -> Iterator[float]:
    def cost(statement: str) -> float:
        """The best of three, or the slowest of so many modules would be the one that met the most noise."""
        return min(time_each(runs(peer, Program(f"{statement}\n1", 1)), True, 0.01) for _ in range(3))

    while True:
        yield max(cost(f"import {module}") - cost("pass") for module in MODULES)


async def longest_hold(peer: Isolet) -> float:
    """In the loop's own CPU time, which other processes cannot add to."""
    source, expected, inputs = workloads.NBODY
    work = asyncio.create_task(peer.engine.arun(unique(source), inputs=inputs))
    longest = 0.0
    while not work.done():
        start = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - start)
    check(work.result().value, expected)
    return longest


def holding_the_loop(peer: Isolet) -> Iterator[float]:
    while True:
        yield asyncio.run(longest_hold(peer))


async def wave(peer: Isolet, count: int, awaits: bool = False) -> float:
    """The time for each of this many runs, which all wait before any goes on."""
    arrived, go = itertools.count(1), asyncio.Event()

    async def wait() -> int:
        if next(arrived) == count:
            go.set()
        await go.wait()
        return 1

    source, tools = "await " * awaits + "wait() + 1", [isolet.Tool(wait, awaitable=awaits)]
    start = time.perf_counter()
    runs = [peer.engine.arun(unique(source), tools=tools) for _ in range(count)]
    check([result.value for result in await asyncio.gather(*runs)], [2] * count)
    return (time.perf_counter() - start) / count


def waves(count: int, awaits: bool, peer: Isolet) -> Iterator[float]:
    while True:
        yield asyncio.run(wave(peer, count, awaits))


def threaded(title: str, program: Program) -> Row:
    measures = for_peers(lambda peer: two_threads(runs(peer, program)), Isolet) | {
        "SHA-256, a control": hashing
    }
    return Row(f"Runs of {title}, two threads against one", measures, AtLeast(1.8), "times", pinned=False)


ROWS = [
    threaded("`1 + 1`", workloads.TRIVIAL),
    threaded("the agent program", workloads.AGENT),
    threaded("the sum of 20,000 squares", workloads.squares(20_000)),
    Row(
        "1,000 small runs after one of 300 MiB, against before",
        for_peers(after_a_large_run, Isolet),
        AtMost(1.3),
        "times",
    ),
    *(
        Row(
            f"Each of {count:,} runs that {'await' if awaits else 'call'} a slow tool at once, wave after wave",
            for_peers(functools.partial(waves, count, awaits), Isolet),
            AtMost(400e-6),
            rounds=9,
        )
        for awaits in (False, True)
        for count in (30, 300, 3000)
    ),
    Row("A mix of the fresh runs, against its parts", for_peers(mixed, Isolet), AtMost(1.3), "times"),
    Row(
        f"The slowest import of {len(MODULES)} common modules",
        for_peers(slowest_import, Isolet),
        AtMost(200e-6),
    ),
    Row(
        "The longest that `arun` of nbody holds the event loop",
        for_peers(holding_the_loop, Isolet),
        AtMost(0.005),
        pinned=False,
    ),
]
