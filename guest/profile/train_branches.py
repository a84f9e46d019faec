"""Usage: train_branches.py (FOLDER WORKLOADS)...

Each FOLDER has the image of a guest that count_branches.c has changed, and what that printed as `shapes`.
Runs the workloads in them, and prints the profile that src/wasm/rewrite.h describes.
"""

import ctypes
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from training import open_session, run, workloads

# A way is cold if no workload sends more than this share of a branch's passes along it.
RARE = 0.1
# Fewer passes than this in one workload say nothing.
PASSES_MIN = 4
TAKEN, NOT_TAKEN = 1, 2
HINTS = {TAKEN: "t", NOT_TAKEN: "n"}


def slot_address(image: Path) -> int:
    """The guest's memory starts with the image's mapping, or with zeros just before it."""
    maps = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    at = next(i for i, row in enumerate(maps) if row[1] == "rw-p" and row[-1] == str(image))
    before, own = (row[0].split("-") for row in maps[at - 1 : at + 1])
    return int(before[0] if maps[at - 1][1:5:3] == ["rw-p", "0"] and before[1] == own[0] else own[0], 16)


def counts(image: Path, folder: Path, size: int) -> Iterator[list[int]]:
    """Each workload's."""
    with open_session(str(image)) as session:
        run(session, "")
        counters = (ctypes.c_uint32 * size).from_address(slot_address(image))
        for turns in workloads(folder):
            ctypes.memset(counters, 0, ctypes.sizeof(counters))
            for source in turns:
                run(session, source)
            yield counters[:]


def note_ways(ways: defaultdict[str, defaultdict[int, int]], built: Path, folder: Path) -> None:
    functions = map(str.split, (built / "shapes").read_text().splitlines())
    branches = [(shape, number) for shape, count in functions for number in range(int(count))]
    for pairs in counts(built.resolve() / "default.image", folder, 2 * len(branches)):
        for (shape, number), taken, not_taken in zip(branches, pairs[::2], pairs[1::2], strict=True):
            if taken + not_taken >= PASSES_MIN:
                rare = RARE * (taken + not_taken)
                ways[shape][number] |= TAKEN * (taken > rare) | NOT_TAKEN * (not_taken > rare)


def lines(arguments: list[str]) -> Iterator[str]:
    ways: defaultdict[str, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
    for built, folder in zip(arguments[::2], arguments[1::2], strict=True):
        note_ways(ways, Path(built), Path(folder))
    for shape, seen in sorted(ways.items()):
        hints = "".join(HINTS.get(seen[number], ".") for number in range(max(seen) + 1)).rstrip(".")
        if hints:
            yield f"{shape} " + re.sub(r"\.+", lambda unknown: str(len(unknown[0])), hints)


if __name__ == "__main__":
    print("# Made by `make profile`.", *lines(sys.argv[1:]), sep="\n")
