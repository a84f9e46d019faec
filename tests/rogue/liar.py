"""Stands in for a worker, and tells the lie that its argument names. src/worker has the layouts.

With "file" or "message", a compiled program ends with one that is too large. With "slice", no guest ever ends, or uses any time.
"""

import mmap
import select
import struct
import sys

LANES, LANE_SIZE = 64, 64 + (128 << 10)
ORDER_POLL, ORDER_STEP, INTERRUPTED, SLICE, DONE = 6, 14, 1, 4, 5
SIZE_70000 = b"\xf0\xa2\x04"
ENDINGS = {
    "file": (DONE, bytes(7) + b"\2a\0\1" + SIZE_70000 + bytes(70_000)),
    "message": (DONE, b"\0\2\1\0\0" + SIZE_70000 + bytes(70_001)),
    "slice": (SLICE, bytes(2)),
}


def answer(request):
    kind, at = None, 0
    while at < len(request):
        kind, *_, size = struct.unpack_from("5Q", request, at)
        at += 40 + size
    state, rest = {ORDER_POLL: (INTERRUPTED, b""), ORDER_STEP: ENDINGS[sys.argv[1]]}.get(kind, (0, b""))
    return struct.pack("16Q", 0, 0, 1, state, 48 << 20, *[0] * 11) + rest


channel = mmap.mmap(3, 0)
while not select.select([0], [], [], 0.001)[0]:
    for lane in range(LANES, len(channel), LANE_SIZE)[:4]:
        turn, size = struct.unpack_from("2I", channel, lane)
        if turn & 1:
            reply = answer(channel[lane + 64 : lane + 64 + size])
            channel[lane + 64 : lane + 64 + len(reply)] = reply
            channel[lane + 4 : lane + 8] = struct.pack("I", len(reply))
            channel[lane] = 0
