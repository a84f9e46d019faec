"""Early reads and streamed source."""

import functools
import time
from collections.abc import Iterator

import isolet

from .. import workloads
from ..rows import AtMost, Row
from ..timing import check, time_each, time_ratio, unique

LOOP = "total = 0\nfor i in range(20):\n    total += read(i)\ntotal"
COMPUTE = "total = 0\nfor i in range(5_000_000):\n    total += i % 7\n"


def reader(seconds: float) -> list[isolet.Tool]:
    def read(key: int) -> int:
        time.sleep(seconds)
        return key + 1

    return [isolet.Tool(read, early=True)]


def run(source: str, tools: list[isolet.Tool], early_reads: bool) -> object:
    return isolet.run(unique(source), tools=tools, early_reads=early_reads).value


def loop(early_reads: bool) -> Iterator[float]:
    action = functools.partial(run, LOOP, reader(0.05), early_reads)
    while True:
        yield time_each(action, 210)


def overhead(source: str, expected: object, tools: list[isolet.Tool]) -> Iterator[float]:
    on, off = (functools.partial(run, source, tools, early_reads) for early_reads in (True, False))
    while True:
        yield time_ratio(on, off, expected)


def on_against_off(title: str, source: str, expected: object, tools: list[isolet.Tool]) -> Row:
    measure = functools.partial(overhead, source, expected, tools)
    return Row(f"{title}: on against off", {"Isolet": measure}, AtMost(1.03), "times", rounds=3, pinned=False)


def after_the_last_chunk(early_reads: bool) -> Iterator[float]:
    lines = [
        "a = read(1)\n",
        "b = read(2)\n",
        "c = read(3)\n",
        *(f"x{i} = a + {i}\n" for i in range(16)),
        "b + c + x9",
    ]
    sent = 0.0

    def chunks() -> Iterator[str]:
        nonlocal sent
        yield unique("")
        for line in lines:
            time.sleep(1 / len(lines))
            sent = time.perf_counter()
            yield line

    while True:
        check(isolet.run(chunks(), tools=reader(0.3), early_reads=early_reads).value, 18)
        yield time.perf_counter() - sent


ROWS = [
    Row(
        "20 reads of 50 ms in a `for` loop",
        {"Isolet": functools.partial(loop, True), "early reads off": functools.partial(loop, False)},
        AtMost(0.075),
        pinned=False,
    ),
    Row(
        "From the last chunk of a source that takes 1 s and starts with three reads of 300 ms",
        {
            "Isolet": functools.partial(after_the_last_chunk, True),
            "early reads off": functools.partial(after_the_last_chunk, False),
        },
        AtMost(0.02),
        pinned=False,
    ),
    on_against_off("One read of 50 ms", "read(1)", 2, reader(0.05)),
    on_against_off("Five dependent reads", "x = 0\nfor _ in range(5):\n    x = read(x)\nx", 5, reader(0.05)),
    on_against_off(
        "About a second of computation, then dependent reads", COMPUTE + "read(read(1))", 3, reader(0.05)
    ),
    on_against_off(
        "The agent program, with no early tool", *workloads.AGENT[:2], [isolet.Tool(workloads.list_orders)]
    ),
]
