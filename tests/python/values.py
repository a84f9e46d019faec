"""Values for the tests: awkward ones, random ones, and an exact comparison."""

import struct
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

PARIS = ZoneInfo("Europe/Paris")

SCALARS = [
    *(None, True, False, 0, -1, 2**31, 2**60 + 1, 2**63, -(2**63), -(2**63) - 1, 2**64, 10**100),
    *(2**2048 - 1, -(2**2048), 7**20000),
    *(0.0, -0.0, 1.0, 0.1, 1e20, 1e22, 5e-324, 1.7976931348623157e308, float("inf"), float("-inf")),
    *("", "\0", "a\0b", "😀", "\ud800", "\ud83d\ude00", 'q"\\/\n\t\r\x1f\x7f\u2028é' * 3, "$py:tuple"),
    *(b"", b"\0", bytes(range(256))),
    *(date.min, date(2024, 2, 29), time(), time(23, 59, 59, 999999), time(1, 30, fold=1)),
    *(time(1, tzinfo=timezone.utc), time(1, tzinfo=PARIS), datetime.max, datetime(2024, 1, 2, 3, 4, 5, 6)),
    datetime(2024, 1, 2, tzinfo=timezone.utc),
    datetime(2024, 1, 2, tzinfo=timezone(timedelta(hours=-5, seconds=7))),
    datetime(2024, 1, 2, tzinfo=timezone(timedelta(hours=9), "JST")),
    datetime(2024, 7, 2, tzinfo=PARIS),
    datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1),
    *(timedelta(0), timedelta.min, timedelta.max, timedelta(microseconds=-1)),
    *(Decimal("1.10"), Decimal("-0"), Decimal("1E+400"), Decimal("-Infinity"), Decimal("0." + "3" * 90)),
]

AWKWARD = [
    *SCALARS,
    *(float("nan"), Decimal("NaN"), Decimal("sNaN"), bytearray(b"ab")),
    *([], (), {}, set(), frozenset(), ((),), [(1, [2])], {frozenset({1, (2, 3)})}),
    *({1: 2}, {None: 1, (1, 2): 3, b"k": 4, 1.5: 5}, {"\ud800": 1}, {"": 0, "\0": 1}, {"b": 1, "a": 2}),
    *({"$py:tuple": [1]}, {"$py:dict": [[1, 2]]}, {"$py:unknown": 1}, {"$py:set": [], "other": 1}),
    [{"id": i, "name": str(i), f"k{i % 200}": None, "": i} for i in range(300)],
]


def random_key(rng, depth):
    kind = rng.randrange(8 if depth else 6)
    if kind == 0:
        return rng.getrandbits(rng.choice([8, 32, 64, 65, 2100])) * rng.choice([1, -1])
    if kind == 1:
        return "".join(
            chr(rng.randrange(rng.choice([0x80, 0xE000, 0x110000]))) for _ in range(rng.randrange(20))
        )
    if kind == 2:
        return rng.randbytes(rng.randrange(9))
    if kind < 6:
        return rng.choice(SCALARS)
    return rng.choice([tuple, frozenset])(random_key(rng, depth - 1) for _ in range(rng.randrange(4)))


def random_value(rng, depth=4):
    kind = rng.randrange(8 if depth else 3)
    size = range(rng.randrange(5))
    if kind == 0:
        return random_key(rng, depth)
    if kind == 1:
        return struct.unpack("d", rng.randbytes(8))[0]
    if kind == 2:
        return rng.choice(AWKWARD[:-1])
    if kind == 3:
        return {random_key(rng, depth - 1) for _ in size}
    if kind == 4:
        return {random_key(rng, depth - 1): random_value(rng, depth - 1) for _ in size}
    if kind == 5:
        return {rng.choice(["a", "é", "$py:int", "$py:"]): random_value(rng, depth - 1) for _ in size}
    return rng.choice([list, tuple])(random_value(rng, depth - 1) for _ in size)


def exactly(value):
    """Equal for two values only if their types, order, signs, zones and digits all agree."""
    if isinstance(value, dict):
        parts = [(exactly(key), exactly(item)) for key, item in value.items()]
    elif isinstance(value, (set, frozenset)):
        parts = sorted(map(exactly, value))
    elif isinstance(value, (list, tuple)):
        parts = [exactly(item) for item in value]
    else:
        return f"{type(value).__name__} {hex(value) if isinstance(value, int) else ascii(value)}"
    return f"{type(value).__name__}({', '.join(map(str, parts))})"
