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
COMMON = """
import datetime as dt, io, uuid, numpy as np, pandas as pd
from decimal import Decimal

def cell(value):
    if isinstance(value, np.ndarray):
        return str(value.dtype), [cell(each) for each in value]
    if isinstance(value, dict):
        return {key: cell(each) for key, each in value.items()}
    return [cell(each) for each in value] if isinstance(value, list | tuple) else repr(value)

def column(values):
    categories = (values.dtype.categories.tolist(), values.dtype.ordered) if values.dtype == "category" else None
    return repr(values.name), str(values.dtype), categories, cell(values.tolist())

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
    "nulls": "pd.DataFrame({'a': [None, None], 'b': pd.array([None, None], 'str'), 'c': np.nan, 'd': pd.NaT})",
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
    "datetimes": "one([dt.datetime(1, 1, 1), None, dt.datetime(9999, 1, 1, 1, 1, 1, 1)], object)",
    "durations": "pd.DataFrame({unit: pd.to_timedelta(['-1 day', None]).as_unit(unit) for unit in ('s', 'ms', 'us', 'ns')})",
    "periods": "one(['2024-01', None], 'period[M]')",
    "categorical": "one(['b', None, 'a', 'b'], 'category')",
    "ordered": "one(['high', 'low', None] * 5, pd.CategoricalDtype(['low', 'unused', 'high'], True))",
    "one category": "one(['a'] * 9, 'category')",
    "many categories": "one([str(i * 7 % 1001) for i in range(3000)], 'category')",
    "categories of nulls": "one([None, None], pd.CategoricalDtype(['b', 'a']))",
    "other categories": "pd.DataFrame({'a': [3, None, 1], 'b': [3, 2, 1], 'c': days}).astype('category')",
    "decimals": "one([Decimal('-1.50'), None, Decimal('1E+3'), Decimal('0.001'), Decimal(0)])",
    "wide decimals": "pd.DataFrame({'a': [Decimal('9' * 38)], 'b': [Decimal('-' + '9' * 50 + '.25')]})",
    "lists": "pd.DataFrame({'a': [[1, 2], [], None], 'b': [['x', None], None, ['y']], 'c': [[1, None], [2], []]})",
    "empty lists": "one([[], []])",
    "nested lists": "one([[[1.5], []], None, [None, [2.5, 3]]])",
    "arrays": "one([np.array([1, 2], 'float32'), None, np.array([3], 'float32')])",
    "dicts": "one([{'x': 1.5, 'y': ['a']}, None, {'x': None, 'z': {'d': dt.date(2024, 1, 2)}}])",
    "lists of dicts": "one([[{'n': 1, 's': 'a'}, {'n': 2, 's': None}], []])",
    "no rows": "shops.assign(day=days[0]).iloc[:0]",
    "no columns": "shops[[]]",
    "range": "shops.iloc[1::2].rename_axis('n')",
    "unnamed index": "shops.iloc[[3, 0, 1]]",
    "named index": "shops.set_index('shop')",
    "index named as a column": "shops.set_index('year', drop=False)",
    "index of times": "pd.DataFrame({'a': [1, 2, 3]}, days.tz_localize('Europe/Oslo'))",
    "categorical index": "shops.astype({'shop': 'category'}).set_index('shop')",
    "levels": "shops.set_index(['shop', 'year']).rename_axis([None, 'year'])",
    "numbers as labels": "pd.DataFrame(np.eye(2), columns=[3, 1])",
    "days as labels": "pd.DataFrame(np.eye(3), columns=days)",
    "levels of labels": "shops.pivot_table(['sum'], 'shop', 'year')",
    "attrs": "(table := shops.copy(), table.attrs.update(source=['till', 1]))[0]",
}
# What pyarrow writes without pandas.
FILES = {
    "integers with nulls": "[1, None], pa.int8()",
    "large string": "['a', None], pa.large_string()",
    "string view": "['a' * 20, None], pa.string_view()",
    "fixed binary": "[b'ab', None], pa.binary(2)",
    "uuid": "[uuid.UUID(int=5).bytes, None], pa.uuid()",
    "json": "['{}', None], pa.json_()",
    "date64": "[dt.date(1960, 1, 2), None], pa.date64()",
    "time32": "[dt.time(1, 2, 3), None], pa.time32('s')",
    "zone": "[0, None], pa.timestamp('ms', 'Asia/Tokyo')",
    "int96": "[-1, None, 10**18 + 1], pa.timestamp('ns'), use_deprecated_int96_timestamps=True",
    "decimal32": "[Decimal('-1.5'), None], pa.decimal32(5, 2)",
    "decimal as integer": "[Decimal('-1.5'), None], pa.decimal128(12, 2), store_decimal_as_integer=True",
    "large list": "[['a'], None], pa.large_list(pa.large_string())",
    "fixed list": "[[1, 2], [3, 4]], pa.list_(pa.float32(), 2)",
    "old list": "[[1], None], use_compliant_nested_type=False",
    "list of timestamps": "[[0, None]], pa.list_(pa.timestamp('us'))",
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


@pytest.mark.parametrize("name", ["ordered", "lists", "dicts", "nullable", "strings", "zones", "levels"])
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
        "filters=[('year', '>', 2023), ('shop', '!=', 'Oslo')]",
        "filters=[[('sum', '<=', 1.5)], [('shop', 'in', ['Bø/='])]], columns=['sum']",
        "filters=[('shop', 'not in', {'Oslo'})]",
    ],
)
def test_options_of_reading(peer, guest, table, options):
    check_both_ways(peer, guest, f"{table}.to_parquet()", options)


def test_nullable_types_on_request(peer, guest):
    check_both_ways(peer, guest, "shops.to_parquet()", "dtype_backend='numpy_nullable'")


def test_a_long_table(peer, guest):
    table = """pd.DataFrame({"n": (n := np.arange(200_000)), "text": (n * n).astype(str), "list": list(n.reshape(-1, 1)),
        "kind": pd.Categorical.from_codes(n % 4 - 1, ["c", "b", "a"], True)})"""
    same = f"pd.read_parquet(io.BytesIO(content)).equals({table})"
    assert guest(same, content=peer(f"{table}.to_parquet()"))
    assert peer(same, content=guest(f"{table}.to_parquet()"))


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


def test_partitions(peer, run, evaluate, tmp_path):
    writing = "shops.dropna(subset='shop').to_parquet(folder, partition_cols=['year', 'shop'], index=False)"
    peer(writing, folder=str(tmp_path / "theirs"))
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*.parquet")}
    for name, content in run(COMMON + writing, inputs={"folder": "ours"}).files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    for options in ("", "columns=['shop'], filters=[('year', '==', 2024)]"):
        reading = f"read(folder, {options})"
        expected = peer(reading, folder=str(tmp_path / "theirs"))
        assert peer(reading, folder=str(tmp_path / "ours")) == expected
        found = evaluate(COMMON + reading, inputs={"folder": "theirs"}, files=files | {"theirs/_SUCCESS": b""})
        assert found == expected


def test_intervals_are_read(peer, guest):
    content = peer("one(pd.interval_range(0, 2)).to_parquet()")
    assert guest("read(content)", content=content) == peer("read(content)", content=content)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "[dt.datetime(9999, 12, 31)], use_deprecated_int96_timestamps=True",
            "Timestamp('9999-12-31 00:00:00')",
        ),
        ("[[0]], pa.list_(pa.timestamp('us', '+01:00'))", ("object", ["Timestamp('1970-01-01 01:00:00+0100', tz='UTC+01:00')"])),
        ("[{'n': 2**62 + 1}, {'n': None}]", {"n": str(2**62 + 1)}),
    ],
    ids=["late int96", "zone in a list", "large integer in a struct"],
)
def test_values_that_are_easily_lost(peer, guest, arguments, expected):
    source = "cell(pd.read_parquet(io.BytesIO(content)).a[0])"
    assert guest(source, content=peer(f"written({arguments})")) == expected


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("one([1, 'a']).to_parquet()", "TypeError: cannot convert the Parquet column 'a': Parquet has no type for values of int and str"),
        ("one([1j]).to_parquet()", "complex128 is not supported"),
        ("one(pd.cut([1, 2], 2)).to_parquet()", "as with .astype(str)"),
        ("one([2**64]).to_parquet()", "ValueError: cannot convert the Parquet column 'a'"),
        ("one([2**60 + 1, 0.5], object).to_parquet()", "an integer that a float cannot hold"),
        ("one([Decimal('inf')]).to_parquet()", "a decimal is infinite"),
        ("one([{1: 2}]).to_parquet()", "every key must be a string"),
        ("one([days[0], days[0].tz_localize('UTC')]).to_parquet()", "mixes timestamps"),
        ("one(['\\ud800']).to_parquet()", "UnicodeEncodeError"),
        ("shops[['sum', 'sum']].to_parquet()", "Duplicate column names"),
        ("shops.to_parquet(compression='brotli')", "use one of none, snappy, gzip, lz4, zstd"),
        ("shops.to_parquet(coerce_timestamps='ms')", "coerce_timestamps= is not supported"),
        ("read(shops.to_parquet(), columns=['total'])", "no column 'total'; it has ['shop', 'year', 'sum']"),
        ("read(shops.to_parquet(), dtype_backend='pyarrow')", "use dtype_backend='numpy_nullable'"),
        ("read(shops.to_parquet(), filters=[('sum', '~', 1)])", "'~' is not an operator"),
        ("read('absent.parquet')", "FileNotFoundError"),
        ("read(b'')", "ValueError: cannot read the Parquet file"),
        ("read(shops.to_csv().encode())", "ValueError: cannot read the Parquet file"),
    ],
)
def test_what_cannot_be_done_is_named(failure, source, words):
    assert words in failure(source)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("[1], compression='brotli'", "brotli"),
        ("[1], pa.time64('ns')", "has nanoseconds"),
        ("[10**7], pa.date32()", "outside the years 1 to 9999"),
    ],
)
def test_what_cannot_be_read_is_named(peer, failure, arguments, words):
    assert words in failure("read(content)", content=peer(f"written({arguments})"))


def test_a_page_is_checked_against_its_checksum(peer, failure):
    content = peer("written(['apples'], compression='none', write_page_checksum=True)")
    assert "CRC" in failure("read(content)", content=content.replace(b"apples", b"apPles", 1))


@pytest.mark.parametrize("codec", [None, "snappy", "zstd"])
def test_damage_raises_an_exception_and_never_ends_the_run(peer, guest, codec):
    table = """pa.table({"n": [1, None, 3], "s": ["a", "bc", None], "l": [[1.5], None, []], "b": [True, None, False],
        "d": [Decimal("1.5")] * 3})"""
    content = peer(f"(pq.write_table({table}, f := io.BytesIO(), compression={codec!r}, store_schema=False), f.getvalue())[1]")
    source = """
        kinds = set()
        for at in range(len(content)):
            for damage in (b"\\0", b"\\x7f", b"\\xfe\\xff\\xff\\xff\\x07"):
                try:
                    pd.read_parquet(io.BytesIO(content[:at] + damage + content[at + len(damage):]))
                except Exception as error:
                    kinds.add(type(error).__name__)
        kinds, read(content)
    """
    kinds, afterwards = guest(source, content=content)
    assert {"ValueError"} <= kinds <= {"ValueError", "MemoryError", "NotImplementedError"}
    assert afterwards == peer("read(content)", content=content)


def test_the_science_image_points_here():
    with isolet.Engine(image="science") as engine:
        error = engine.run("import pandas as pd\npd.DataFrame().to_parquet()").error
    assert "the image 'analysis'" in error.traceback
