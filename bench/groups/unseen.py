"""Programs that Isolet has never seen."""

import functools
import gzip
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..peers import Isolet, Monty, Peer, Runner, for_peers
from ..rows import Faster, Row
from ..timing import check, unique

# The seven that take longest in native CPython, whose computing would hide the cost of a run.
SLOW = {32, 36, 38, 39, 50, 75, 147}


def human_eval() -> list[str]:
    """Each solution with its tests, which raise if it is wrong."""
    folder = subprocess.check_output([Path(__file__).parents[2] / "deps/get", "human-eval"], text=True)
    with gzip.open(Path(folder.strip(), "HumanEval.jsonl.gz")) as lines:
        return [
            "{prompt}{canonical_solution}\n{test}\ncheck({entry_point})\nresult = 'passed'\nresult".format(
                **problem
            )
            for number, problem in enumerate(map(json.loads, lines))
            if number not in SLOW
        ]


def each_once(run: Runner) -> Iterator[float]:
    sources = human_eval()
    while True:
        start = time.perf_counter()
        for source in sources * 4:
            check(run(unique(source), {}), "passed")
        yield (time.perf_counter() - start) / (4 * len(sources))


def each_again(run: Runner) -> Iterator[float]:
    """Each round has new sources, so it pays for their first runs too."""
    while True:
        sources, start = list(map(unique, human_eval())), time.perf_counter()
        for source in sources:
            for _ in range(20):
                check(run(source, {}), "passed")
        yield (time.perf_counter() - start) / (20 * len(sources))


def natively(source: str, inputs: dict[str, Any]) -> object:
    exec(source, inputs)
    return inputs["result"]


def row(title: str, measure: Callable[[Runner], Iterator[float]], times: float) -> Row:
    def with_peer(peer: Peer) -> Iterator[float]:
        return measure(peer.run)

    native = {"native `exec`": functools.partial(measure, natively)}
    return Row(title, for_peers(with_peer, Isolet, Monty) | native, Faster(times))


ROWS = [
    row("A HumanEval solution with its tests, each once in turn", each_once, 0.8),
    row("The same, each 20 times in a row", each_again, 1.3),
]
