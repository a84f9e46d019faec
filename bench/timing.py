"""Timing, with every result checked."""

import itertools
import time
from collections.abc import Callable
from typing import TypeAlias

Action: TypeAlias = Callable[[], object]

ROUND_SECONDS = 0.4

_serial = itertools.count()


def unique(source: str) -> str:
    """The same program in a source that no earlier run had."""
    return f"# {next(_serial)}\n{source}"


def check(value: object, expected: object) -> None:
    if value != expected:
        raise AssertionError(f"got {value!r}, expected {expected!r}")


def time_once(action: Action, expected: object) -> float:
    start = time.perf_counter()
    value = action()
    elapsed = time.perf_counter() - start
    check(value, expected)
    return elapsed


def time_each(action: Action, expected: object, seconds: float = ROUND_SECONDS) -> float:
    """The total time of back-to-back actions over their number, so that no clean-up between them is missed."""
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        check(action(), expected)
        count += 1
    return elapsed / count


def time_ratio(action: Action, baseline: Action, expected: object) -> float:
    """The time of one action over that of another, taken in alternating stretches."""
    pairs = [[time_each(each, expected, ROUND_SECONDS / 8) for each in (action, baseline)] for _ in range(4)]
    return sum(pair[0] for pair in pairs) / sum(pair[1] for pair in pairs)
