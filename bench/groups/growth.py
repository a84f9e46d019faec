"""Growth with the size of a job."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import isolet

from ..rows import AtMost, Row
from ..timing import check, time_each, unique

# Runs a job of this size, whose value is that size.
Job: TypeAlias = Callable[[int], object]

# Linear growth is 10, and quadratic 100. The margin is for caches, which the larger job outgrows.
LINEAR = AtMost(15)


@functools.cache
def records(size: int) -> list[dict[str, object]]:
    return [{"id": i, "name": f"item {i}", "place": (i, 0.5)} for i in range(size)]


@functools.cache
def lines(size: int) -> list[str]:
    return ["n = 0\n", *(f"x{i} = n = n + 1\n" for i in range(size)), "n"]


def source(size: int) -> object:
    return isolet.run(unique("".join(lines(size)))).value


def stream(size: int) -> object:
    chunks = iter([unique("n = 0\n"), *(f"n += read({i})\n" for i in range(size)), "n"])
    return isolet.run(chunks, tools=[isolet.Tool(lambda _: 1, name="read", early=True)]).value


def inputs(size: int) -> object:
    return isolet.run(unique("len(rows)"), inputs={"rows": records(size)}).value


def reply(size: int) -> object:
    return isolet.run(unique("len(rows())"), tools={"rows": lambda: records(size)}).value


def many_files(size: int) -> object:
    program = (
        "import os\nfor name in os.listdir():\n    with open(name, 'a') as file:\n        file.write('y')"
    )
    return len(isolet.run(unique(program), files={f"{i}.txt": b"x" * 4000 for i in range(size)}).files)


def one_file(size: int) -> object:
    """Its ratio is high: malloc reuses the small job's memory, and gets new pages for each large one."""
    program = "import shutil\nshutil.copy('a', 'b')"
    return len(isolet.run(unique(program), files={"a": b"x" * size}).files["b"])


def peak() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def time_growth(job: Job, size: int) -> Iterator[float]:
    while True:
        small, large = (time_each(functools.partial(job, each), each) for each in (size, 10 * size))
        yield large / small


def memory_growth(job: Job, size: int) -> Iterator[float]:
    """The rise of the process's peak, past that of a tiny job. The jobs' own data counts."""
    peaks = []
    for each in (1, size, 10 * size):
        check(job(each), each)
        peaks.append(peak())
    yield (peaks[2] - peaks[0]) / (peaks[1] - peaks[0])


JOBS: list[tuple[str, Job, int]] = [
    ("2,000 lines of source", source, 2000),
    ("5,000 records as input", inputs, 5000),
    ("5,000 records as a reply", reply, 5000),
    ("900 files", many_files, 900),
    ("a file of 5 MiB", one_file, 5 << 20),
]


def row(what: str, title: str, job: Job, size: int) -> Row:
    measure, rounds = (time_growth, 3) if what == "Time" else (memory_growth, 1)
    measures = {"Isolet": functools.partial(measure, job, size)}
    return Row(f"{what} for ten times {title}", measures, LINEAR, "times", rounds)


ROWS = [
    *(row(what, *job) for job in JOBS for what in ("Time", "Memory")),
    row("Time", "10 early reads in a streamed source", stream, 10),
]
