"""Restore modes."""

import functools
from collections.abc import Iterator

from .. import workloads
from ..peers import Isolet
from ..rows import Faster, Row
from .fresh import fresh_runs


def in_mode(program: workloads.Program, restore: str) -> Iterator[float]:
    with Isolet(restore=restore) as peer:
        yield from fresh_runs(program, peer)


def modes(title: str, program: workloads.Program, target: Faster | None = None) -> Row:
    columns = {"Isolet": "reset", "`cow`": "cow", "`copy`": "copy", "`cold`": "cold"}
    return Row(
        title, {name: functools.partial(in_mode, program, mode) for name, mode in columns.items()}, target
    )


ROWS = [modes("`1 + 1`", workloads.TRIVIAL, Faster(4, than="`cow`")), modes("Agent program", workloads.AGENT)]
