"""With `frames=True`, arrays, Series and DataFrames cross as themselves."""

import datetime
import decimal
import json
import random

import pytest

import isolet
from cli.command import isolet as command
from support import value_of

FRAME = """pd.DataFrame({
    'int': np.array([1, 2, -3], 'i2'), 'float': [0.5, np.nan, -np.inf], 'bool': [True, False, True],
    'complex': [1j, 2, 3], 'text': ['é', None, ''], 'string': pd.array(['a', None, ''], 'string'),
    'objects': pd.Series([decimal.Decimal('1.10'), (1, [2]), None], dtype=object),
    'only text': pd.Series(['a', 'b', 'c'], dtype=object),
    'Int': pd.array([2**63 - 1, None, 3], 'Int64'), 'Bool': pd.array([None, True, False], 'boolean'),
    'kind': pd.Categorical(['b', None, 'a'], ['b', 'a', 'unused'], ordered=True),
    'bins': pd.cut([1, 5, 9], [0, 4, 10]), 'month': pd.period_range('2024-01', periods=3, freq='M'),
    'when': pd.to_datetime(['2024-01-01 00:00:00.000000001', None, '1900-01-01 00:00:00.0']),
    'paris': pd.date_range('2024-10-27 01:00', periods=3, freq='h', tz='Europe/Paris'),
    'fixed': pd.date_range('2024', periods=3, tz=datetime.timezone(datetime.timedelta(hours=-3))),
    'span': pd.to_timedelta([1, None, 3], 's'),
})"""
VALUES = [
    FRAME,
    f"{FRAME}.set_index(['kind', 'paris'])",
    f"{FRAME}.set_index('month').iloc[:0]",
    f"{FRAME}.set_index('only text')['text']",
    "pd.DataFrame()",
    "pd.DataFrame(index=range(9, 0, -2))",
    "pd.DataFrame([[1, 2.0]], columns=['a', 'a'])",
    "pd.DataFrame({'k': [1, 1, 2], 'v': [1.0, 2, 3]}).groupby('k').agg(['min', 'max'])",
    "pd.Series(range(3), pd.date_range('2024', periods=3, freq='W', name='week'), name=('a', 1))",
    "pd.Series(0, pd.MultiIndex([range(999, 0, -1), ['x']], [range(999), [0] * 999]))",
    "pd.Series(pd.Categorical.from_codes([0, 2], range(3)))",
    "pd.DataFrame({'a': pd.Categorical([f'k{n}' for n in range(300)]), 'b': 1, 'c': 2}).groupby(['a', 'b']).sum()",
    "pd.Series(0, pd.MultiIndex.from_product([[*range(300), 'All'], ['x']]))",
    "np.arange(24).reshape(2, 3, 4)[::-1, :, ::2].T",
    "np.array(1.5, 'f2')",
    "np.array([['é', 'long text']])",
    "np.array([b'a\\0b'])",
    "np.array(['2024-02-29'], 'M8[D]')",
    "np.array([[None, {}]])",
    "np.empty((0, 3), bool)",
]


@pytest.fixture
def np(pd):
    import numpy

    return numpy


def assert_same(pd, left, right):
    assert type(left) is type(right)
    if isinstance(left, pd.DataFrame):
        pd.testing.assert_frame_equal(left, right, check_exact=True)
    elif isinstance(left, pd.Series):
        pd.testing.assert_series_equal(left, right, check_exact=True)
    else:
        assert (left.dtype, left.shape, left.tolist()) == (right.dtype, right.shape, right.tolist())
        assert left.flags.writeable


@pytest.mark.parametrize("source", VALUES, ids=range(len(VALUES)))
def test_it_crosses_every_way(science, pd, np, source):
    value = eval(source, {"np": np, "pd": pd, "decimal": decimal, "datetime": datetime})
    received = []
    result = science.run(
        f"import datetime, decimal, numpy as np, pandas as pd\n[given, echo(given), {source}]",
        inputs={"given": value},
        tools={"echo": lambda value: received.append(value) or value},
        frames=True,
    )
    copies = [*value_of(result), *received, *result.calls[0].args]
    assert len(copies) == 5
    for copy in copies:
        assert_same(pd, copy, value)


def test_a_frame_is_one_in_the_program_and_can_be_changed(science, pd):
    source = "df.loc[0, 'a'] = 5\ntype(df).__name__, str(df.a.dtype), int(df.a.sum())"
    result = science.run(source, inputs={"df": pd.DataFrame({"a": [1, 2]}, dtype="i1")}, frames=True)
    assert value_of(result) == ("DataFrame", "int8", 7)


def test_frames_last_across_a_pause_and_only_for_their_turn(science, pd):
    frame = pd.DataFrame({"a": [1, 2]})
    session = science.session(tools=[isolet.Tool(name="ask")])
    [call] = session.run("both = df + ask(df)\nboth", inputs={"df": frame}, frames=True).pending
    assert_same(pd, science.resume(session.dump(), {call.id: frame}, frames=True).value, frame * 2)
    assert_same(pd, session.resume({call.id: call.args[0]}).value, frame * 2)
    assert session.run("both").value == [{"a": 2}, {"a": 4}]


def test_what_cannot_cross_says_why(science, np):
    with pytest.raises(TypeError, match="cannot cross"):
        science.run("x", inputs={"x": np.zeros(1, "i4,i4")}, frames=True)
    assert "numpy" in isolet.run("x", inputs={"x": np.zeros(1)}, frames=True).error.message


FORGE = "import numpy, _isolet.columns as c\nc.pack = lambda tag, value: forged\nnumpy.zeros(1)"


@pytest.mark.parametrize(
    "forged",
    [
        {"dtype": "O", "shape": [1], "data": bytes(8)},
        {"dtype": "|V8", "shape": [1], "data": bytes(8)},
        {"dtype": "<U0", "shape": [2**40], "data": b""},
        {"dtype": "<U1", "shape": [1], "data": b"\xff" * 4},
        {"dtype": "<f8", "shape": [2**40], "data": bytes(8)},
        {"dtype": "<f8", "shape": [1], "data": 2**40},
        {"dtype": "object", "shape": [1]},
        {"dtype": "<m8[0fs]", "shape": [1], "data": bytes(8)},
        {"dtype": "<f8", "shape": [2**39, 0], "data": b""},
    ],
)
def test_a_forged_array_is_the_programs_error(science, pd, forged):
    assert "bad $py:array" in science.run(FORGE, inputs={"forged": forged}, frames=True).error.message


def test_an_array_inside_another_is_plain_data(science, np):
    """As an array, the host would take it for a buffer and give its own addresses away."""
    outer = "import numpy\nouter = numpy.empty(1, object)\nouter[0] = numpy.arange(2)\nouter"
    assert [type(item) for item in science.run(outer, frames=True).value] == [list]
    inner = {"$py:array": {"dtype": "object", "shape": [1], "values": [None]}}
    forged = json.dumps({"$py:array": {"dtype": "<u4", "shape": [1], "data": inner}})
    done = command("run", "--image", "science", "--frames", "--input", f"x={forged}", "-c", "x")
    assert "cannot be inside another" in done.stderr


def test_a_message_has_a_limit_on_columns(science, pd):
    source = "import pandas\n[pandas.DataFrame(columns=range(2000))] * 6"
    assert "10,000 columns" in science.run(source, frames=True).error.message


def test_the_zone_of_another_library_keeps_its_summer_time(science, pd):
    noon = pd.Series(pd.date_range("2024-07-01 12:00", periods=1, tz="dateutil/America/New_York"))
    assert science.run("int(noon[0].hour)", inputs={"noon": noon}, frames=True).value == 12


def test_a_program_cannot_send_a_frame_unasked(science):
    assert science.run("{'$py:array': {}}").value == {"$py:array": {}}
    with pytest.raises(ValueError, match="needs the option frames"):
        isolet._native.decode(b'{"$py:array":{}}')


def test_the_host_hashes_no_numbers_that_could_collide(pd, np):
    from isolet import _columns

    plain = _columns.pack(
        "series", pd.Series(pd.Categorical(range(1000)), pd.MultiIndex.from_arrays([range(1000)]))
    )
    series = _columns.unpack("series", plain)
    assert not any(
        each._engine.is_mapping_populated for each in (series.array.categories, *series.index.levels)
    )
    numbers = np.arange(1000)
    masked = pd.arrays.IntegerArray(numbers, numbers % 2 == 0)
    for labels in numbers[::-1], numbers * 1j, masked, numbers.astype(object), pd.interval_range(0, 1000):
        plain["column"]["categories"] = _columns.pack(
            "series", pd.Series(0, pd.Index(labels, dtype=labels.dtype))
        )["index"]
        with pytest.raises(ValueError, match="must be text, or sorted"):
            _columns.unpack("series", plain)


def test_damaged_frames_fail_cleanly(pd, np):
    """One part of a good frame after another is replaced."""
    from isolet import _columns

    value = eval(VALUES[1], {"np": np, "pd": pd, "decimal": decimal, "datetime": datetime})
    rng, refused = random.Random(1), 0
    for _ in range(200):
        plain = part = _columns.pack("frame", value)
        while True:
            key = rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
            if not (isinstance(part[key], (dict, list)) and part[key] and rng.random() < 0.85):
                break
            part = part[key]
        part[key] = rng.choice(
            [None, -1, 2**40, "", "<i8", "object", [], [2**40], {}, b"\x7f" * 24, b"\x7f" * 3]
        )
        try:
            frame = _columns.unpack("frame", plain)
        except Exception:
            refused += 1
        else:
            assert frame.shape == value.shape
    assert 100 < refused < 200


def test_the_command_gives_the_tags():
    done = command("run", "--image", "science", "--frames", "-c", "import numpy\nnumpy.array([1], 'u1')")
    assert json.loads(done.stdout) == {
        "$py:array": {"dtype": "|u1", "shape": [1], "data": {"$py:bytes": "AQ=="}}
    }
