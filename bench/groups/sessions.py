"""Sessions and saved state."""

import functools
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from ..peers import Isolet, Monty, Peer, for_peers
from ..rows import AtMost, Faster, Row
from ..timing import Action, check, time_each, time_once, time_ratio, unique

PAUSING = "prices = [i * i for i in range(20)]\ntotal = sum(prices)\ntotal + approve(total)"
TOTAL = 2470
# A round of saves or forks has this many turns, so that its mean includes the occasional checkpoint.
STEPS = 1000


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


class Aged:
    """A session whose history is `turns` turns, each with a tool's reply of `reply` characters that it drops."""

    def __init__(self, peer: Isolet, turns: int = 0, reply: int = 0) -> None:
        import isolet

        noise = random.Random(0)
        tools = {"read": lambda: noise.randbytes(reply // 2).hex()}
        self.limits = isolet.Limits(journal=1 << 30)
        self.session = peer.engine.session(tools=tools, limits=self.limits)
        self.count = 0
        check(self.session.run("x = 0\nx").value, 0)
        for _ in range(turns):
            self.turn("read()\n" if reply else "")
        self.pieces = [self.session.dump()]

    def turn(self, before: str = "") -> None:
        self.count += 1
        check(self.session.run(unique(f"{before}x += 1\nx")).value, self.count)

    def save(self) -> bool:
        self.pieces.append(self.session.dump(after=self.pieces[-1]))
        return True

    def fork(self) -> bool:
        """As in `forking`, the copy's first turn is timed too."""
        with self.session.fork() as twin:
            return bool(twin.run(unique("x")).value == self.count)

    def time_after_turns(self, step: "Step", turns: int) -> float:
        """The total time of a step after each of so many more turns, which are not timed."""
        total = 0.0
        for _ in range(turns):
            self.turn()
            total += time_once(lambda: step(self), True)
        return total

    def check_pieces(self, peer: Isolet) -> None:
        with peer.engine.load_session(b"".join(self.pieces), limits=self.limits) as loaded:
            check(loaded.run("x").value, self.count)


Step: TypeAlias = Callable[[Aged], bool]


def at_the_start(step: Step, peer: Isolet) -> Iterator[float]:
    while True:
        yield Aged(peer).time_after_turns(step, STEPS) / STEPS


def with_history(step: Step, turns: int, reply: int, peer: Isolet) -> Iterator[float]:
    old = Aged(peer, turns, reply)
    while True:
        both = old, Aged(peer)
        pairs = [[each.time_after_turns(step, STEPS // 10) for each in both] for _ in range(10)]
        if step is Aged.save:
            old.check_pieces(peer)
        yield sum(pair[0] for pair in pairs) / sum(pair[1] for pair in pairs)


def as_history_grows(title: str, step: Step) -> list[Row]:
    histories = {"10,000 turns": (10_000, 0), "300 MB of history": (3000, 100_000)}
    return [
        Row(title, for_peers(functools.partial(at_the_start, step), Isolet), rounds=3),
        *(
            Row(
                f"The same after {name}, against a new session",
                for_peers(functools.partial(with_history, step, *history), Isolet),
                AtMost(2),
                "times",
                rounds=3,
            )
            for name, history in histories.items()
        ),
    ]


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
    *as_history_grows("Saving what one more turn added, with `dump(after=)`", Aged.save),
    *as_history_grows("A fork after one more turn, and its first turn", Aged.fork),
]
