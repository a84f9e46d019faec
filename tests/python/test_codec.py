"""The value codec, as compiled into the SDK. test_values.py takes the same values through the guest."""

import array
import collections
import dataclasses
import enum
import itertools
import json
import pathlib
import random
import types
import uuid
from datetime import timedelta, timezone
from decimal import Decimal

import pytest

from isolet._native import decode, encode
from support import ROOT
from values import AWKWARD, exactly, random_value

MODULUS = 2**61 - 1
VECTORS = json.loads((ROOT / "tests/values.json").read_text())


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


@dataclasses.dataclass(frozen=True)
class Point:
    x: object
    colour: Colour = Colour.RED


def tagged(tag, content):
    return json.dumps({f"$py:{tag}": content}).encode()


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def test_awkward_values_round_trip():
    for value in AWKWARD:
        assert exactly(decode(encode(value))) == exactly(value)


def test_random_values_round_trip():
    rng = random.Random(1)
    for _ in range(1000):
        value = random_value(rng)
        assert exactly(decode(encode(value))) == exactly(value)


def test_every_character_is_escaped_at_every_offset():
    for code, offset in itertools.product([*range(128), 0xE9, 0x2028], range(17)):
        text = "é"[: offset % 2] + "x" * offset + chr(code) + "y" * 9
        assert json.loads(encode(text)) == text


@pytest.mark.parametrize("vector", VECTORS["values"], ids=lambda vector: vector["name"])
def test_the_values_that_all_sdks_share(vector):
    names = {}
    exec(f"{VECTORS['prelude']}value = {vector['python']}", names)
    assert encode(names["value"]).decode() == vector["json"]
    assert exactly(decode(vector["json"].encode())) == exactly(names["value"])


@pytest.mark.parametrize("vector", VECTORS["refused"], ids=lambda vector: vector["tag"])
def test_the_tags_that_all_sdks_have_refused(vector):
    with pytest.raises(ValueError, match=vector["tag"]):
        decode(tagged(**vector))


@pytest.mark.parametrize(
    "text",
    [
        ' { "a" : [ 1 , -2, 1e3, 1E400, -1e400, -0.0, 18446744073709551615, 18446744073709551616 ] , "a" : 2 } ',
        "[123456789012345678901234567890,-9223372036854775809,1.5]",
        "123456789012345678901234567890",
        '"\\ud83d\\ude00\\u0000\\/"',
        '{"$ref":"x"}',
        '{"$py:tuple":[1],"b":2}',
    ],
)
def test_plain_json_decodes_as_json_does(text):
    assert exactly(decode(text.encode())) == exactly(json.loads(text))


def test_objects_arrive_as_plain_data():
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    for value, plain in [
        (Point(Point(1)), {"x": {"x": 1, "colour": "red"}, "colour": "red"}),
        ({Colour.RED: Level.HIGH}, {"red": 3}),
        (collections.namedtuple("Pair", "a b")(1, 2), (1, 2)),
        (ordered, {"b": 2, "a": 1}),
        (collections.Counter("aab"), {"a": 2, "b": 1}),
        (types.MappingProxyType({"a": 1}), {"a": 1}),
        (types.SimpleNamespace(a=1), {"a": 1}),
        (
            [collections.deque([1]), range(2), {"a": 1}.items(), array.array("i", [4])],
            [[1], [0, 1], [("a", 1)], [4]],
        ),
        (memoryview(b"abcd")[::2], b"ac"),
        ([uuid.UUID(int=1), pathlib.PurePosixPath("a/b")], ["00000000-0000-0000-0000-000000000001", "a/b"]),
    ]:
        assert exactly(decode(encode(value))) == exactly(plain)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"rows": [1, (object(),)]}, "value['rows'][1][0] is of type object"),
        (Point([len]), "value['x'][0] is of type builtin_function_or_method"),
        (Point, "value is of type type"),
        ({1j: 1}, "value<key> is of type complex"),
        ([{Point(1)}], "value[0]<member> cannot cross the sandbox: a Point"),
        (iter([]), "value is of type list_iterator"),
    ],
)
def test_errors_name_the_path(value, message):
    with pytest.raises(TypeError) as raised:
        encode(value)
    assert message in str(raised.value)


@pytest.mark.parametrize("length", [1, 5, 100])
def test_cycles_are_named(length):
    inner = {}
    outer = inner
    for _ in range(length - 1):
        outer = [outer]
    inner["back"] = outer
    with pytest.raises(ValueError, match=r"value.* is a cycle"):
        encode(outer)


def test_depth():
    assert encode(decode(encode(nested(1000)))) == b"[" * 1000 + b"]" * 1000
    with pytest.raises(ValueError, match="nested more than 1000 deep"):
        encode(nested(1001))
    with pytest.raises(ValueError, match="nested more than 1000 deep"):
        decode(b'{"$py:tuple":[' * 100_000 + b"]}" * 100_000)


def test_the_message_limit_stops_a_value_that_repeats_itself():
    value = ["x" * 1000]
    for _ in range(60):
        value = [value, value]
    with pytest.raises(ValueError, match="message limit"):
        encode(value)


def test_a_container_may_change_while_it_is_encoded():
    class Clears:
        def model_dump(self):
            items.clear()
            return 1

    items = [Clears(), [2], [3]]
    assert encode(items) == b"[1]"


@pytest.mark.parametrize(
    "text",
    [
        *(b"", b"[1,", b'"\xff"', b"NaN", b"1" * 5000, b'{"$py:tuple\\u0000":[]}'),
        *(tagged("what", 1), tagged("tuple", 1), tagged("int", "0xZ"), tagged("float", "x")),
        *(tagged("bytes", "a"), tagged("bytes", "aG k="), tagged("str", "/w=="), tagged("decimal", "x")),
        *(tagged("set", [[1]]), tagged("set", [1, 1.0]), tagged("set", [{"$py:decimal": "sNaN"}])),
        *(tagged("dict", [[1]]), tagged("dict", [1]), tagged("dict", [[1, 2], [1, 3]])),
        *(tagged("datetime", {}), tagged("datetime", {"iso": 1}), tagged("date", "2024-02-30")),
        *(tagged("time", {"iso": "01:00", "fold": 2}), tagged("time", {"iso": "01:00", "name": "x"})),
        *(
            tagged("time", {"iso": "01:00", "zone": []}),
            tagged("timedelta", [1]),
            tagged("timedelta", [2e9, 0, 0]),
        ),
    ],
    ids=lambda text: repr(text[:40]),
)
def test_malformed_text_is_a_value_error(text):
    with pytest.raises(ValueError, match=r"\w"):
        decode(text)


def test_damaged_text_decodes_or_is_a_value_error():
    rng = random.Random(2)
    outcomes = collections.Counter()
    for _ in range(3000):
        text = bytearray(encode(random_value(rng, 2)))
        text[rng.randrange(len(text))] = rng.choice(b'019-.e"[]{}:,a')
        try:
            decode(bytes(text))
            outcomes["decoded"] += 1
        except ValueError:
            outcomes["refused"] += 1
    assert min(outcomes["decoded"], outcomes["refused"]) > 100


@pytest.mark.parametrize("zone", ["Nowhere/Land", "../../etc/passwd", "/etc/passwd", "Europe", ""])
def test_an_unknown_zone_keeps_the_offset(zone):
    value = decode(tagged("datetime", {"iso": "2024-01-02T00:00:00+02:00", "zone": zone}))
    assert value.tzinfo == timezone(timedelta(hours=2))


def test_equal_hashes_are_refused():
    keys = [i * MODULUS for i in range(50_000)]
    for text in tagged("set", keys), tagged("frozenset", keys), tagged("dict", [[key, 0] for key in keys]):
        with pytest.raises(ValueError, match="collide"):
            decode(text)


def test_different_hashes_that_probe_the_same_slots_are_refused():
    # Once a hash's upper bits are used up, a dict probes i, 5i + 1, ... Fill a stretch of that walk, then
    # add keys whose first probes are all taken and which join the stretch.
    size = 1 << 17
    walk = list(itertools.accumulate(range(size // 2), lambda slot, _: (slot * 5 + 1) % size))
    taken = set(walk)

    def joins_the_walk(key):
        slot, perturb = key % size, key
        while perturb and slot in taken:
            perturb >>= 5
            slot = (slot * 5 + perturb + 1) % size
        return slot in taken

    late = itertools.islice(filter(joins_the_walk, itertools.count(size)), 2000)
    with pytest.raises(ValueError, match="collide"):
        decode(tagged("dict", [[key, 0] for key in (*walk, *late)]))


def test_a_slow_comparison_is_refused():
    huge = 1 << 4_000_000
    with pytest.raises(ValueError, match="collide"):
        decode(tagged("set", [{"$py:int": hex(huge)}, {"$py:decimal": str(hash(huge))}]))


@pytest.mark.parametrize(
    "keys",
    [
        lambda: range(200_000),
        lambda: (i << 40 for i in range(100_000)),
        lambda: (i / 1024 for i in range(100_000)),
        lambda: (2**i for i in range(2000)),
        lambda: itertools.product(range(-2, 3), repeat=6),
        lambda: (Decimal(i) / 100 for i in range(10_000)),
    ],
)
def test_ordinary_keys_are_not_taken_for_an_attack(keys):
    for value in set(keys()), dict.fromkeys(keys()):
        assert decode(encode(value)) == value
