"""Parquet in the analysis image, checked against native pandas with pyarrow.

The peer and the guest are given the same source, and each describes its tables as plain data.
"""

import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import isolet

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="the peer's pandas needs Python 3.11")

ROOT = Path(__file__).parents[3]
ROWS = "pq.read_table(io.BytesIO(content)).to_pylist()"
COMMON = """
import datetime as dt, io, uuid, numpy as np, pandas as pd
from decimal import Decimal

def column(values):
    categories = (values.dtype.categories.tolist(), values.dtype.ordered) if values.dtype == "category" else None
    return repr(values.name), str(values.dtype), categories, list(map(repr, values.tolist()))

def axis(labels):
    return type(labels).__name__, [column(labels.get_level_values(at)) for at in range(labels.nlevels)]

def read(content, **options):
    table = pd.read_parquet(io.BytesIO(content) if isinstance(content, bytes) else content, **options)
    return axis(table.index), axis(table.columns), [column(each) for _, each in table.items()], table.attrs

def one(values, dtype=None):
    return pd.DataFrame({"a": pd.Series(values, dtype=dtype)})

days = pd.date_range("2024-03-30", periods=3, unit="us")
shops = pd.DataFrame({"shop": ["Oslo", None, "Bø/=", "Oslo"], "year": [2023, 2024, 2024, 2024], "sum": [1.5, 2, None, 4]})
"""
PEER = """
import ast, pickle, sys, pyarrow as pa, pyarrow.parquet as pq

def written(values, kind=None, **options):
    pq.write_table(pa.table({"a": pa.array(values, kind)}), file := io.BytesIO(), **options)
    return file.getvalue()

while True:
    source, inputs = pickle.load(sys.stdin.buffer)
    try:
        reply = eval(source, globals() | inputs)
    except Exception as error:
        reply = RuntimeError(repr(error))
    pickle.dump(reply, sys.stdout.buffer)
    sys.stdout.flush()
"""

TABLES = {
    "integers": """pd.DataFrame({kind: np.array([np.iinfo(kind).min, 1, np.iinfo(kind).max], kind)
        for kind in "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()})""",
    "floats": """pd.DataFrame({kind: np.array([0.1, -0.0, np.nan, np.inf], kind)
        for kind in ("float16", "float32", "float64")})""",
    "booleans": "pd.DataFrame({'a': [True, False, True] * 3, 'b': [True, None, False] * 3})",
    "strings": "pd.DataFrame({kind: pd.Series(['', 'é😀\\0', None, 'a' * 5000], dtype=kind) for kind in ('str', 'string', 'object')})",
    "bytes": "one([b'', b'\\xff\\0', None])",
    "nulls": "pd.DataFrame({'b': pd.array([None, None], 'str'), 'c': np.nan, 'd': pd.NaT})",
    "nullable": """pd.DataFrame({kind: pd.array([1, None, 0], kind)
        for kind in "Int8 Int64 UInt16 UInt64 Float32 Float64 boolean".split()})""",
    "large nullable": "one([2**63 - 1, None], 'Int64')",
    "objects": "pd.DataFrame({'a': [1, None, 3], 'b': [1, 2.5, None], 'c': [1, 2, 3]}, dtype=object)",
    "dates": "one([dt.date(1, 1, 1), None, dt.date(1969, 12, 31), dt.date(9999, 12, 31)])",
    "times": "one([dt.time(0), None, dt.time(23, 59, 59, 999999)])",
    "timestamps": """pd.DataFrame({unit: pd.to_datetime(["1969-12-31 23:59:58.123456789", None]).as_unit(unit)
        for unit in ("s", "ms", "us", "ns")})""",
    "zones": """pd.DataFrame({zone: days.insert(1, pd.NaT).tz_localize(zone)
        for zone in ("UTC", "Europe/Oslo", "-03:30", "Etc/GMT+5")})""",
    "zone in seconds": "one(days.as_unit('s').tz_localize('Asia/Tokyo'))",
    "datetimes": "one([dt.datetime(1, 1, 1), None, dt.datetime(9999, 1, 1, 1, 1, 1, 1)], object)",
    "durations": "pd.DataFrame({unit: pd.to_timedelta(['-1 day', None]).as_unit(unit) for unit in ('s', 'ms', 'us', 'ns')})",
    "periods": "one(['2024-01', None], 'period[M]')",
    "other categories": "pd.DataFrame({'a': [3, None, 1], 'b': [3, 2, 1], 'c': days}).astype('category')",
    "decimals": "one([Decimal('-1.50'), None, Decimal('1E+3'), Decimal('0.001'), Decimal(0)])",
    "wide decimals": "one([Decimal('9' * 38), Decimal('-' + '9' * 38)])",
    "no rows": "shops.assign(day=days[0]).iloc[:0]",
    "no columns": "shops[[]]",
    "range": "shops.iloc[1::2].rename_axis('n')",
    "unnamed index": "shops.iloc[[3, 0, 1]]",
    "named index": "shops.set_index('shop')",
    "index named as a column": "shops.set_index('year', drop=False)",
    "index of times": "pd.DataFrame({'a': [1, 2, 3]}, days.tz_localize('Europe/Oslo'))",
    "levels": "shops.set_index(['shop', 'year']).rename_axis([None, 'year'])",
    "numbers as labels": "pd.DataFrame(np.eye(2), columns=[3, 1])",
    "days as labels": "pd.DataFrame(np.eye(3), columns=days)",
    "zoned labels": "pd.DataFrame(np.eye(3), columns=days.tz_localize('Europe/Oslo'))",
    "levels of labels": "shops.pivot_table(['sum'], 'shop', 'year')",
    "attrs": "(table := shops.copy(), table.attrs.update(source=['till', 1]))[0]",
}
CATEGORICAL = {
    "unordered": "one(['b', None, 'a', 'b'], 'category')",
    "ordered": "one([None, 'high', 'low'] * 5, pd.CategoricalDtype(['low', 'unused', 'high'], True))",
    "many": "one([str(i * 7 % 1001) for i in range(3000)], 'category')",
    "only nulls": "one([None, None], pd.CategoricalDtype(['b', 'a']))",
    "index": "shops.astype({'shop': 'category'}).set_index('shop')",
}
NESTED = {
    "lists": "pd.DataFrame({'a': [[1, 2], [], None], 'b': [['x', None], None, ['y']], 'c': [[2**62 + 1, None], [2], []]})",
    "empty lists": "one([[], []])",
    "nested lists": "one([[[1.5], []], None, [None, [2.5, 3]]])",
    "arrays": "one([np.array([0.1, 2], 'float32'), None, np.array([3], 'float32')])",
    "dicts": "one([{'x': 1.5, 'y': ['a']}, None, {'x': None, 'z': {'d': dt.date(2024, 1, 2)}}])",
    "lists of dicts": "one([[{'n': 1, 's': 'a'}, {'n': 2, 's': None}], []])",
    "zone in a list": "one([[dt.datetime(2024, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=1))), None]])",
    "only None": "one([None, None])",
}
# What pyarrow writes without pandas.
FILES = {
    "integers with nulls": "[1, None], pa.int8()",
    "large string": "['a', None], pa.large_string()",
    "string view": "['a' * 20, None], pa.string_view()",
    "fixed binary": "[b'ab', None], pa.binary(2)",
    "uuid": "[uuid.UUID(int=5).bytes, None], pa.uuid()",
    "date64": "[dt.date(1960, 1, 2), None], pa.date64()",
    "time32": "[dt.time(1, 2, 3), None], pa.time32('s')",
    "zone": "[0, None], pa.timestamp('ms', 'Asia/Tokyo')",
    "int96": "[-1, None, 10**18 + 1], pa.timestamp('ns'), use_deprecated_int96_timestamps=True",
    "decimal256": "[Decimal('-' + '9' * 50 + '.25'), None]",
    "dictionary": "['b', None, 'a'], pa.dictionary(pa.int8(), pa.string()), row_group_size=2",
    "decimal32": "[Decimal('-1.5'), None], pa.decimal32(5, 2)",
    "decimal as integer": "[Decimal('-1.5'), None], pa.decimal128(12, 2), store_decimal_as_integer=True",
    "map": "[[('a', 1.5), ('b', None)], None, []], pa.map_(pa.string(), pa.float64())",
    "no schema": "['a', 'b', None], store_schema=False",
    "pages of version 2": "['a', None, 'b'], data_page_version='2.0', write_page_checksum=True",
    "delta": "range(1000), use_dictionary=False, column_encoding='DELTA_BINARY_PACKED'",
    "split": "[0.5, None], use_dictionary=False, column_encoding='BYTE_STREAM_SPLIT'",
}


@pytest.fixture(scope="module")
def peer():
    """The value of an expression in native pandas with pyarrow."""
    venv = subprocess.check_output([ROOT / "deps/venv", "parquet"], text=True).strip()
    command = [f"{venv}/bin/python", "-c", COMMON + PEER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def value(source, **inputs):
            pickle.dump((source, inputs), process.stdin)
            process.stdin.flush()
            if isinstance(reply := pickle.load(process.stdout), Exception):
                raise reply
            return reply

        yield value
        process.kill()


@pytest.fixture
def guest(evaluate):
    return lambda source, **inputs: evaluate(COMMON + textwrap.dedent(source), inputs=inputs)


@pytest.fixture
def failure(run):
    def described(source, **inputs):
        error = run(COMMON + source, inputs=inputs).error
        return f"{error.type}: {error.message}"

    return described


def check_both_ways(peer, guest, writing, options=""):
    theirs = peer(writing)
    reading = f"read(content, {options})"
    expected = peer(reading, content=theirs)
    ours = guest(writing)
    assert guest(reading, content=theirs) == expected
    assert peer(reading, content=ours) == expected
    assert guest(reading, content=ours) == expected


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_comes_back_as_with_pyarrow(peer, guest, table):
    check_both_ways(peer, guest, f"{table}.to_parquet()")


@pytest.mark.parametrize("arguments", FILES.values(), ids=FILES)
def test_a_file_is_read_as_with_pyarrow(peer, guest, arguments):
    content = peer(f"written({arguments})")
    assert guest("read(content)", content=content) == peer("read(content)", content=content)


@pytest.mark.parametrize("options", ["", "row_group_size=2"])
@pytest.mark.parametrize("table", CATEGORICAL.values(), ids=CATEGORICAL)
def test_categories_keep_their_order(peer, guest, table, options):
    writing = f"{table}.to_parquet({options})"
    theirs, ours = peer(writing), guest(writing)
    expected = peer("read(content)", content=theirs)
    assert guest("read(content)", content=theirs) == guest("read(content)", content=ours) == expected
    assert peer(ROWS, content=ours) == peer(ROWS, content=theirs)


@pytest.mark.parametrize("table", NESTED.values(), ids=NESTED)
def test_lists_and_dicts(peer, guest, table):
    writing = f"{table}.to_parquet(row_group_size=2)"
    theirs, ours = peer(writing), guest(writing)
    reading = "pd.read_parquet(io.BytesIO(content)).to_dict('records')"
    assert guest(reading, content=theirs) == peer(ROWS, content=ours) == peer(ROWS, content=theirs)


@pytest.mark.parametrize("codec", [None, "snappy", "gzip", "zstd", "lz4"])
def test_compression(peer, guest, codec):
    writing = f"pd.concat([shops] * 500).to_parquet(compression={codec!r})"
    check_both_ways(peer, guest, writing)
    used = "pq.read_metadata(io.BytesIO(content)).row_group(0).column(0).compression"
    assert peer(used, content=guest(writing)) == peer(used, content=peer(writing))


@pytest.mark.parametrize(
    "options",
    ["index=False", "index=True", "engine='pyarrow'", "compression='zstd', compression_level=9"],
)
def test_options_of_writing(peer, guest, options):
    check_both_ways(peer, guest, f"shops.iloc[1:].to_parquet({options})")


@pytest.mark.parametrize("name", ["decimals", "nullable", "strings", "zones", "levels"])
def test_several_row_groups(peer, guest, name):
    check_both_ways(peer, guest, f"{TABLES[name]}.to_parquet(row_group_size=2)")


@pytest.mark.parametrize("table", ["shops", "shops.set_index('year')"])
@pytest.mark.parametrize(
    "options",
    [
        "engine='pyarrow'",
        "columns=['sum', 'shop']",
        "columns=['year']",
        "columns=[]",
    ],
)
def test_options_of_reading(peer, guest, table, options):
    check_both_ways(peer, guest, f"{table}.to_parquet()", options)


def test_nullable_types_on_request(peer, guest):
    check_both_ways(peer, guest, "shops.to_parquet()", "dtype_backend='numpy_nullable'")


def test_a_long_table(peer, guest):
    table = """pd.DataFrame({"n": (n := np.arange(200_000)), "text": (n * n).astype(str), "x": np.where(n % 3, n, np.nan),
        "kind": pd.Categorical.from_codes(n % 4 - 1, ["c", "b", "a"], True)})"""
    same = f"pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(content)), {table})"
    writing = f"{table}.to_parquet(row_group_size=50_000)"
    guest(same, content=peer(writing))
    guest(same, content=guest(writing))


def test_paths_and_open_files(peer, run):
    source = """
import pathlib
pd.read_parquet("in.parquet").to_parquet(pathlib.Path("middle.parquet"))
with open("middle.parquet", "rb") as middle, open("out.parquet", "wb") as out:
    pd.read_parquet(middle).to_parquet(out)
"""
    content = peer("shops.to_parquet()")
    copy = run(source, files={"in.parquet": content}).files["out.parquet"]
    assert peer("read(content)", content=copy) == peer("read(content)", content=content)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "[dt.datetime(9999, 12, 31)], use_deprecated_int96_timestamps=True",
            "Timestamp('9999-12-31 00:00:00')",
        ),
        ("[2**62 + 1, None]", str(2**62 + 1)),
        ("[{'n': 2**62 + 1}, {'n': None}]", str({"n": 2**62 + 1})),
        ("[[1, 2]], pa.list_(pa.float32(), 2)", "[1.0, 2.0]"),
        ("[['a']], pa.large_list(pa.large_string()), use_compliant_nested_type=False", "['a']"),
        ("['{}'], pa.json_()", "'{}'"),
    ],
)
def test_a_value_is_read_exactly(peer, guest, arguments, expected):
    source = "repr(pd.read_parquet(io.BytesIO(content)).a.tolist()[0])"
    assert guest(source, content=peer(f"written({arguments})")) == expected


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("one([1, 'a']).to_parquet()", "TypeError: cannot write the Parquet column 'a': no one type holds"),
        ("one([1j]).to_parquet()", "values of complex"),
        ("one(pd.cut([1, 2], 2)).to_parquet()", "as with .astype(str)"),
        ("one([2**64]).to_parquet()", "values of int"),
        ("one([2**60 + 1, 0.5], object).to_parquet()", "values of float and int"),
        ("one([days[0], dt.date(2024, 1, 1)], object).to_parquet()", "values of Timestamp and date"),
        ("one([days[0], days[0].tz_localize('UTC')]).to_parquet()", "values of Timestamp"),
        ("one([{1: 2}]).to_parquet()", "values of dict"),
        ("one([Decimal('inf')]).to_parquet()", "a decimal is infinite"),
        ("one([Decimal('9' * 39)]).to_parquet()", "the most is 38"),
        ("one(['\\ud800']).to_parquet()", "surrogates not allowed"),
        ("shops[['sum', 'sum']].to_parquet()", "Duplicate column names"),
        ("shops.to_parquet(compression='brotli')", "use one of none, snappy, gzip, lz4, zstd"),
        ("shops.to_parquet('shops', partition_cols=['year'])", "partition_cols= is not supported"),
        (
            "read(shops.to_parquet(), columns=['total'])",
            "no columns named 'total', among ['shop', 'year', 'sum']",
        ),
        ("read(shops.to_parquet(), dtype_backend='pyarrow')", "use dtype_backend='numpy_nullable'"),
        ("read(shops.to_parquet(), filters=[('sum', '>', 1)])", "filters= is not supported"),
        ("read('absent.parquet')", "FileNotFoundError"),
        ("read(b'')", "ValueError: cannot read the Parquet file"),
        ("read(shops.to_csv().encode())", "ValueError: cannot read the Parquet file"),
    ],
)
def test_what_cannot_be_done_is_named(failure, source, words):
    assert words in failure(source)


@pytest.mark.parametrize(
    ("writing", "words"),
    [
        ("written([1], compression='brotli')", "brotli"),
        ("written([1], pa.time64('ns'))", "Time64(ns)> is not supported; leave it out with columns="),
        ("written([[1]], pa.list_(pa.timestamp('ns')))", "is not supported"),
        ("written([10**7], pa.date32())", "out of range"),
        ("written([2**31 - 1], pa.date32())", "out of range"),
        ("one(pd.interval_range(0, 2)).to_parquet()", "pandas.interval is not supported"),
        ("one([True], 'category').to_parquet()", "ValueError: cannot read the Parquet file"),
    ],
)
def test_what_cannot_be_read_is_named(peer, failure, writing, words):
    assert words in failure("read(content)", content=peer(writing))


@pytest.mark.parametrize("codec", [None, "snappy", "zstd"])
def test_damage_raises_an_exception_and_never_ends_the_run(peer, guest, codec):
    table = """pa.table({"n": [1, None, 3], "s": ["a", "bc", None], "l": [[1.5], None, []], "b": [True, None, False],
        "d": [Decimal("1.5")] * 3})"""
    content = peer(
        f"(pq.write_table({table}, f := io.BytesIO(), compression={codec!r}, store_schema=False), f.getvalue())[1]"
    )
    source = """
        kinds, before = set(), read(content)
        for at in range(len(content)):
            for damage in (b"\\0", b"\\x7f", b"\\xfe\\xff\\xff\\xff\\x07"):
                try:
                    pd.read_parquet(io.BytesIO(content[:at] + damage + content[at + len(damage):]))
                except Exception as error:
                    kinds.add(type(error).__name__)
        kinds, before, read(content)
    """
    kinds, before, afterwards = guest(source, content=content)
    assert {"ValueError"} <= kinds <= {"ValueError", "MemoryError", "NotImplementedError"}
    assert afterwards == before


def test_a_damaged_description_is_named(peer, failure):
    content = peer("shops.to_parquet()").replace(b'"step"', b'"stop"')
    assert "ValueError: cannot read the Parquet file's description" in failure(
        "read(content)", content=content
    )


def test_the_science_image_points_here():
    with isolet.Engine(image="science") as engine:
        error = engine.run("import pandas as pd\npd.DataFrame().to_parquet()").error
    assert "the image 'analysis'" in error.message
