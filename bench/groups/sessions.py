"""Sessions and saved state."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from ..peers import Isolet, Monty, Peer, for_peers
from ..rows import AtMost, Faster, Row
from ..timing import Action, check, time_each, time_ratio, unique

PAUSING = "prices = [i * i for i in range(20)]\ntotal = sum(prices)\ntotal + approve(total)"
TOTAL = 2470


def counting(peer: Peer, setup: str = "pass", turns: int = 0) -> Action:
    """Makes a session. The action runs a turn of `x += 1` in it, and tells whether the count is right."""
    run, counter = peer.session(), itertools.count(1)

    def turn() -> bool:
        return bool(run(unique("x += 1\nx"), {}) == next(counter))

    check(run(f"{setup}\nx = 0\nx", {}), 0)
    check(all(turn() for _ in range(turns)), True)
    return turn


def one_turn(peer: Peer) -> Iterator[float]:
    turn = counting(peer)
    while True:
        yield time_each(turn, True)


def burdened(setup: str, turns: int, peer: Peer) -> Iterator[float]:
    turn = counting(peer, setup, turns)
    while True:
        yield time_ratio(turn, counting(peer), True)


def pause(peer: Isolet | Monty) -> tuple[bytes, Action]:
    """The bytes of a paused run, and an action that resumes it from them."""
    if isinstance(peer, Isolet):
        paused = peer.engine.run(unique(PAUSING), tools={"approve": None})
        saved, answers = paused.dump(), {paused.pending[0].id: 1}
        return saved, lambda: peer.engine.resume(saved, answers).value

    def resume() -> Any:
        with peer.pool.checkout() as session:
            return session.load_snapshot(saved).resume({"return_value": 1}).output

    with peer.pool.checkout() as session:
        saved = session.feed_start(unique(PAUSING)).dump()
    return saved, resume


def paused_size(peer: Isolet | Monty) -> Iterator[float]:
    saved, resume = pause(peer)
    check(resume(), TOTAL + 1)
    yield len(saved)


def resuming(peer: Isolet | Monty) -> Iterator[float]:
    while True:
        yield time_each(pause(peer)[1], TOTAL + 1)


def forking(peer: Isolet | Monty) -> Iterator[float]:
    """The copy's first turn is timed too, since a fork may leave its work until then."""
    setup = "squares = {i: i * i for i in range(100)}"
    original: Any = (
        peer.engine.session() if isinstance(peer, Isolet) else peer.enter_context(peer.pool.checkout())
    )
    (original.run if isinstance(peer, Isolet) else original.feed_run)(setup)

    def fork() -> Any:
        source = unique("squares.pop(9)")
        if isinstance(peer, Isolet):
            return original.fork().run(source).value
        with peer.pool.checkout() as twin:
            twin.load_session(original.dump())
            return twin.feed_run(source)

    while True:
        yield time_each(fork, 81)


def against_a_new_session(title: str, setup: str, turns: int) -> Row:
    measures = for_peers(functools.partial(burdened, setup, turns), Isolet, Monty)
    return Row(f"{title}, against a new session", measures, AtMost(1.1), "times")


ROWS = [
    Row("A turn of `x += 1`", for_peers(one_turn), Faster(1)),
    against_a_new_session("The same after 100,000 turns", "pass", 100_000),
    against_a_new_session(
        "The same beside a heap of 100 MiB", "heap = [str(i) * 200 for i in range(10_000, 109_000)]", 0
    ),
    Row(
        "A small paused run, saved",
        for_peers(paused_size, Isolet, Monty),
        AtMost(16 << 10),
        "bytes",
        rounds=1,
    ),
    Row("Resuming it from the bytes", for_peers(resuming, Isolet, Monty), AtMost(0.002)),
    Row("A fork of a small session, and its first turn", for_peers(forking, Isolet, Monty), AtMost(0.001)),
]
