"""Usage: train.py IMAGE

Runs the workloads in a guest that counts, and prints its profile in LLVM's text form.
"""

import hashlib
import itertools
import re
import struct
import sys
from collections.abc import Iterator

from training import open_session, run, workloads

# As in counters.c.
RECORD = struct.Struct("<8sQi4xI4xIH10x")
SITE = struct.Struct("<II32Q")
SIZES = re.compile(rb"([\x80-\xff]*[\x01-\x7f])\0")

Part = tuple[int, bytes]


def train(image: str) -> tuple[Part, ...]:
    with open_session(image) as session:
        for source in itertools.chain(*workloads()):
            run(session, source)
        return tuple(run(session, "import _counters\n_counters.read()"))


def names_in(section: bytes) -> Iterator[bytes]:
    """Each object file gives two LEB128 sizes, the second 0 for no compression, and then its names."""
    at = 0
    while sizes := SIZES.search(section, at):
        at = sizes.end() + sum((byte & 0x7F) << 7 * place for place, byte in enumerate(sizes[1]))
        yield from section[sizes.end() : at].split(b"\1")


def text_profile(records: Part, counters: Part, names: Part, sites: Part) -> Iterator[object]:
    by_hash = {hashlib.md5(name).digest()[:8]: name.decode() for name in names_in(names[1])}
    rows = list(RECORD.iter_unpack(records[1]))
    by_pointer = {pointer: by_hash[name] for name, _, _, pointer, *_ in rows}
    targets = {(record, site): row for record, site, *row in SITE.iter_unpack(sites[1])}
    yield ":ir"
    for number, (name, shape, counters_at, _, counter_count, site_count) in enumerate(rows):
        address = records[0] + number * RECORD.size
        start = address + counters_at - counters[0]
        yield from (by_hash[name], shape, counter_count)
        yield from struct.unpack_from(f"<{counter_count}Q", counters[1], start)
        if site_count:
            yield from (1, 0, site_count)  # one kind of value: the targets of indirect calls
        for site in range(site_count):
            row = targets.get((address, site), [])
            seen = [
                f"{by_pointer[to]}:{n}"
                for to, n in zip(row[::2], row[1::2], strict=True)
                if n and to in by_pointer
            ]
            yield from (len(seen), *seen)
        yield ""


if __name__ == "__main__":
    print(*text_profile(*train(sys.argv[1])), sep="\n")
