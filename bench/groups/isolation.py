"""Worker processes."""

import functools
from collections.abc import Callable, Iterator

from .. import workloads
from ..peers import Isolet, Monty, Peer
from ..rows import Faster, Row
from .fresh import fresh_runs, one_call, time_program

COLUMNS: dict[str, Callable[[], Peer]] = {
    "Isolet": functools.partial(Isolet, isolation="process"),
    "`thread`": functools.partial(Isolet, isolation="thread"),
    "Monty": Monty,
}


def with_peer(measure: Callable[[Peer], Iterator[float]], make: Callable[[], Peer]) -> Iterator[float]:
    with make() as peer:
        yield from measure(peer)


def row(
    title: str, measure: Callable[[Peer], Iterator[float]], target: Faster | None = None, pinned: bool = True
) -> Row:
    measures = {name: functools.partial(with_peer, measure, make) for name, make in COLUMNS.items()}
    return Row(title, measures, target, pinned=pinned)


def turns(peer: Peer) -> Iterator[float]:
    run = peer.session()
    while True:
        yield time_program(run, workloads.TRIVIAL)


trivial = functools.partial(fresh_runs, workloads.TRIVIAL)
ROWS = [
    row("A fresh `1 + 1`", trivial, Faster(0.5, than="`thread`")),
    row("The same, not pinned to a core", trivial, Faster(0.5, than="`thread`"), pinned=False),
    row("One tool call", one_call, Faster(1)),
    row("The same, not pinned to a core", one_call, Faster(1), pinned=False),
    row("A turn of `1 + 1`", turns),
    row("Agent program", functools.partial(fresh_runs, workloads.AGENT)),
    row("A tool reply of 1 MiB", functools.partial(fresh_runs, workloads.LARGE_REPLY)),
    row("nbody", functools.partial(fresh_runs, workloads.NBODY)),
]
