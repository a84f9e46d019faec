"""Fresh runs and tool calls."""

import functools
from collections.abc import Iterator

from .. import workloads
from ..peers import Peer, Runner, for_peers
from ..rows import Faster, Row
from ..timing import time_each, unique
from ..workloads import Program

CALLS = 1000


def time_program(run: Runner, program: Program) -> float:
    source, expected, inputs = program
    return time_each(lambda: run(unique(source), inputs), expected)


def fresh_runs(program: Program, peer: Peer) -> Iterator[float]:
    while True:
        yield time_program(peer.run, program)


def fresh(title: str, program: Program, times: float) -> Row:
    return Row(title, for_peers(functools.partial(fresh_runs, program)), Faster(times))


def one_call(peer: Peer) -> Iterator[float]:
    while True:
        run = peer.session()
        yield (time_program(run, workloads.calls(CALLS)) - time_program(run, workloads.calls(0))) / CALLS


ROWS = [
    fresh("`1 + 1`", workloads.TRIVIAL, 1.4),
    fresh("Sum of 32 squares", workloads.squares(32), 1.1),
    fresh("Agent program: imports, three tool calls, filter, sort", workloads.AGENT, 2),
    Row("One tool call", for_peers(one_call), Faster(7)),
    fresh("A tool reply of 1 MiB", workloads.LARGE_REPLY, 5),
    fresh("Sum of 20,000 squares", workloads.squares(20_000), 1.5),
    fresh("nbody", workloads.NBODY, 1.6),
]
