"""The engine behind `pd.read_parquet` and `DataFrame.to_parquet`, in the place of pyarrow.

arro3 turns a file into Arrow arrays and back. This module converts those to and from pandas's, with the types that
pyarrow picks. The index and the labels are described in JSON, under the key "pandas" of the file's metadata.
"""

import ast
import contextlib
import datetime
import decimal
import io
import itertools
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from arro3 import core as arrow
from arro3.core import Array, DataType, Field
from arro3.io import read_parquet, write_parquet
from pandas._libs.tslibs import timezones
from pandas.io import parquet as pandas_parquet
from pandas.io.common import get_handle

_BATCH_ROWS = 1 << 16
_CODECS = {"none": "uncompressed", "snappy": "snappy", "gzip": "gzip(6)", "lz4": "lz4_raw", "zstd": "zstd(1)"}
# These options of pyarrow's change no value.
_HINTS = "compression_level memory_map pre_buffer use_dictionary use_threads write_statistics".split()
_NUMBERS = {
    getattr(DataType, name)(): name
    for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()
}
_TEXTS = (DataType.string(), DataType.large_string(), DataType.string_view())
_NULLABLE = re.compile(r"U?Int\d+|Float\d+|boolean|string|.*\[pyarrow\]")
_EXTENSION, _EXTENSION_DETAILS = "ARROW:extension:name", "ARROW:extension:metadata"


@contextlib.contextmanager
def _trying(action: str) -> Iterator[None]:
    """Names the action in an error. arro3 raises a bare Exception, or for a panic one that `except Exception` misses."""
    try:
        yield
    except (TypeError, NotImplementedError) as error:
        raise type(error)(f"cannot {action}: {error}") from None
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        is_memory = isinstance(error, MemoryError) or re.search(
            "^out of memory$|kind: OutOfMemory", str(error)
        )
        raise (MemoryError if is_memory else ValueError)(f"cannot {action}: {error}") from None


def _refuse(options: dict[str, object]) -> None:
    for name, value in options.items():
        if value is not None and name not in _HINTS:
            raise NotImplementedError(f"Parquet works without pyarrow here, so {name}= is not supported")


def _view(array: Array, kind: DataType) -> Array:
    """The same bytes as another type, which must be of the same width."""
    return Array.from_arrow_pycapsule(kind.__arrow_c_schema__(), array.__arrow_c_array__()[1])


def _objects(values: Iterable[object]) -> np.ndarray:
    return np.fromiter(values, object)


def _fits_float(integers: Any) -> bool:
    return bool(((integers > -(2**53)) & (integers < 2**53)).all())


def _read_numbers(chunks: list[Array], dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """The values, and which of them are null."""
    values, missing = [np.empty(0, dtype)], [np.empty(0, bool)]
    for chunk in chunks:
        found = _objects(chunk.to_pylist()) if chunk.null_count else chunk.to_numpy()
        missing.append(pd.isna(found) if chunk.null_count else np.zeros(len(found), bool))
        found[missing[-1]] = 0
        values.append(found.astype(dtype, copy=False))
    return np.concatenate(values), np.concatenate(missing)


def _read_ticks(chunks: list[Array]) -> np.ndarray:
    ticks, missing = _read_numbers([_view(chunk, DataType.int64()) for chunk in chunks], "int64")
    ticks[missing] = pd.NaT.value
    return ticks


def _read_texts(chunks: list[Array]) -> Iterator[str | None]:
    """Equal strings share one object, which saves much memory."""
    for chunk in chunks:
        texts = chunk.to_pylist() if chunk.null_count else chunk.to_numpy().tolist()
        yield from map(dict[Any, Any]().setdefault, texts, texts)


def _read_values(chunks: list[Array], kind: DataType, nullable: bool) -> Any:
    if kind in _NUMBERS:
        values, missing = _read_numbers(chunks, _NUMBERS[kind])
        if values.dtype.kind in "iu" and missing.any():
            nullable |= not _fits_float(values)
        if nullable and values.dtype != "float16":
            return type(pd.array(values[:0]))(values, missing | pd.isna(values))
        if missing.any():
            if values.dtype.kind != "f":
                values = values.astype(object if values.dtype == bool else float)
            values[missing] = None
        return values
    if kind in _TEXTS:
        return pd.array(_objects(_read_texts(chunks)), "string" if nullable else "str")
    if DataType.is_duration(kind):
        return _read_ticks(chunks).view(f"m8[{kind.time_unit}]")
    if DataType.is_timestamp(kind):
        moments = pd.array(_read_ticks(chunks).view(f"M8[{kind.time_unit}]"))
        return moments.tz_localize("UTC").tz_convert(kind.tz) if kind.tz else moments
    if re.search(r"(Timestamp|Time64|Duration)\(ns|Interval\(|ListView\(|ARROW:extension", str(kind)):
        raise NotImplementedError(f"{str(kind).strip()} is not supported; leave it out with columns=")
    return _objects(itertools.chain.from_iterable(chunk.to_pylist() for chunk in chunks))


def _read_column(chunks: list[Array], field: Field, about: dict[str, Any], nullable: bool) -> pd.Series:
    kind, details = field.type, about.get("metadata") or {}
    if DataType.is_dictionary(kind):
        chunks = [arrow.dictionary_dictionary(each).take(arrow.dictionary_indices(each)) for each in chunks]
        kind = kind.value_type
    extension = field.metadata_str.get(_EXTENSION)
    if extension == "pandas.period":
        dtype = pd.PeriodDtype(json.loads(field.metadata_str[_EXTENSION_DETAILS])["freq"])
        values = pd.arrays.PeriodArray(_read_ticks(chunks), dtype=dtype)
    elif extension == "arrow.uuid":
        values = _objects(each and uuid.UUID(bytes=each) for each in _read_values(chunks, kind, nullable))
    elif extension not in (None, "arrow.json"):
        raise NotImplementedError(f"{extension} is not supported; leave it out with columns=")
    else:
        values = _read_values(
            chunks, kind, nullable or bool(_NULLABLE.fullmatch(about.get("numpy_type", "")))
        )
    if "categories" in details:
        found = dict.fromkeys([*details["categories"], *values.dropna().tolist()])
        values = pd.Categorical(values, pd.Index(list(found), dtype="str"), details.get("ordered", False))
    elif "timezone" in details and isinstance(values.dtype, pd.DatetimeTZDtype):
        values = values.tz_convert(details["timezone"])  # Arrow forgets it if the unit was changed on writing
    return pd.Series(values, dtype=values.dtype, copy=False)


def _read_categories(content: bytes, about: dict[str, Any]) -> None:
    """Adds them to the columns' descriptions. Only a batch within one row group has the file's own, in their order."""
    reader = read_parquet(content, batch_size=1)
    fields = [
        each for each in reader.schema if DataType.is_dictionary(each.type) and each.type.value_type in _TEXTS
    ]
    first = next(reader, None) if fields else None
    for field in fields:
        column = about.setdefault(field.name, {})
        found = [] if first is None else arrow.dictionary_dictionary(first.column(field.name)).to_pylist()
        column["metadata"] = (column.get("metadata") or {}) | {"categories": found}


def _read_level(labels: pd.Index, about: dict[str, Any]) -> pd.Index:
    dtype = about["numpy_type"]
    if about["pandas_type"] == "datetimetz":
        labels = pd.to_datetime(labels, utc=True, format="ISO8601").astype(dtype.replace("]", ", UTC]"))
        return labels.tz_convert(about["metadata"]["timezone"])
    if dtype == "bool":
        return pd.Index(labels == "True")
    is_typed = about["pandas_type"] != "categorical" and re.match(
        r"(?i)u?int|float|datetime64|timedelta64|period", dtype
    )
    return labels.astype(dtype) if is_typed else labels


def _read_labels(names: list[str], levels: list[dict[str, Any]]) -> pd.Index:
    """Labels are stored as text."""
    rows = [ast.literal_eval(name) if len(levels) > 1 else (name,) for name in names]
    found = [
        _read_level(pd.Index([row[at] for row in rows], dtype="str"), level).rename(level["name"])
        for at, level in enumerate(levels)
    ]
    return _join_levels(found or [pd.Index(names, dtype="str")])


def _join_levels(levels: list[pd.Index]) -> pd.Index:
    return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]


def _read(content: bytes, wanted: list[str] | None, nullable: bool) -> pd.DataFrame:
    with _trying("read the Parquet file"):
        reader = read_parquet(content, batch_size=_BATCH_ROWS)
        schema, rows = reader.schema, 0
        about = json.loads(schema.metadata_str.get("pandas", "{}"))
        described = {each.get("field_name") or each["name"]: each for each in about.get("columns", ())}
        levels = about.get("index_columns", [])
        names = [name for name in (schema.names if wanted is None else wanted) if name not in levels]
        for name in names:
            if (count := schema.names.count(name)) != 1:
                raise ValueError(f"it has {count or 'no'} columns named {name!r}, among {schema.names}")
        chunks: dict[str, list[Array]] = {
            name: [] for name in schema.names if name in names or name in levels
        }
        for batch in reader:
            rows += batch.num_rows
            for name, found in chunks.items():
                found.append(batch.column(name))
        _read_categories(content, described)
    columns = {}
    for name in list(chunks):
        with _trying(f"read the Parquet column {name!r}"):
            columns[name] = _read_column(
                chunks.pop(name), schema.field(name), described.get(name, {}), nullable
            )
    with _trying("read the Parquet file's description of its table"):
        table = pd.DataFrame(dict(enumerate(map(columns.get, names))), pd.RangeIndex(rows), copy=False)
        table.index = _join_levels(_read_index(levels, columns, described, rows) or [table.index])
        table.columns = _read_labels(names, about.get("column_indexes", []))
        table.attrs = json.loads(schema.metadata_str.get("PANDAS_ATTRS", "{}"))
    return table


def _read_index(
    levels: list[Any], columns: dict[str, pd.Series], described: dict[str, Any], rows: int
) -> list[pd.Index]:
    index = []
    for level in levels:
        if isinstance(level, dict):
            numbers = pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
            index += [numbers] if len(numbers) == rows else []  # another program may have cut the table
        elif level in columns:
            name = described[level]["name"]
            index.append(
                pd.Index(columns[level]).rename(None if str(name).startswith("__index_level_") else name)
            )
    return index


def _zone_name(zone: datetime.tzinfo) -> str:
    name = "UTC" if timezones.is_utc(zone) else timezones.get_timezone(zone)
    if isinstance(name, str):
        return re.sub(r"^dateutil/(.*zoneinfo/)?", "", name)
    if not re.fullmatch(r"[+-]\d\d:\d\d", name := datetime.time(tzinfo=zone).isoformat()[8:]):
        raise ValueError(f"the time zone {zone!r} has neither a name nor an offset in whole minutes")
    return name


def _write_decimals(values: list[decimal.Decimal]) -> Array:
    if not all(each.is_finite() for each in values):
        raise ValueError("a decimal is infinite")
    scale = max(0, *(-int(each.as_tuple().exponent) for each in values))
    units = [int(each.scaleb(scale, decimal.Context(decimal.MAX_PREC))) for each in values]
    if (precision := max(scale, len(str(max(map(abs, units)))))) > 38:
        raise ValueError(f"its decimals need {precision} digits, and the most is 38")
    data = Array([each.to_bytes(16, "little", signed=True) for each in units], DataType.binary(16))
    return _view(data, DataType.decimal128(precision, scale))


def _write_objects(values: list[Any]) -> Array:
    classes = set(map(type, values))

    def are(*bases: type) -> bool:
        return all(issubclass(each, bases) for each in classes)

    if are(str) or are(bytes):
        return Array(values, DataType.string() if are(str) else DataType.binary())
    if are(decimal.Decimal):
        return _write_decimals(values)
    if classes == {datetime.date}:
        return _view(Array.from_numpy(np.array(values, "M8[D]").astype("int32")), DataType.date32())
    if are(datetime.time) and not any(each.tzinfo for each in values):
        spans = pd.to_timedelta([each.isoformat() for each in values]).as_unit("us")
        return _view(Array.from_numpy(spans.asi8), DataType.time64("us"))
    if are(list, tuple, np.ndarray):
        items = _write_values(_objects(itertools.chain.from_iterable(values)))
        offsets = Array.from_numpy(np.cumsum([0, *map(len, values)], dtype="int32"))
        return arrow.list_array(offsets, items, type=DataType.list(Field("element", items.type)))
    if are(dict) and (keys := dict.fromkeys(itertools.chain(*values))) and set(map(type, keys)) == {str}:
        members = {key: _write_values(_objects(each.get(key) for each in values)) for key in keys}
        return arrow.struct_array([*members.values()], fields=[Field(key, members[key].type) for key in keys])
    typed = pd.Series(values)
    if (
        typed.dtype.kind in "biumM"
        or are(float, np.floating)
        or (typed.dtype.kind == "f" and _fits_float(typed))
    ):
        return _write_values(typed.array)
    names = " and ".join(sorted(each.__name__ for each in classes))
    raise TypeError(f"no one type holds these values of {names}; convert them first, as with .astype(str)")


def _write_values(values: Any) -> Array:
    """Takes an array of NumPy's or pandas's. NaN counts as null."""
    dtype = values.dtype
    if (missing := pd.isna(values)).any():
        places = np.where(missing, np.array(None), np.cumsum(~missing) - 1).tolist()
        return _write_values(values[~missing]).take(Array(places, DataType.int32()))
    if isinstance(dtype, pd.CategoricalDtype):
        return _write_values(values.categories.array).take(Array.from_numpy(values.codes.astype("int32")))
    if dtype.kind in "mM":
        zone = _zone_name(dtype.tz) if isinstance(dtype, pd.DatetimeTZDtype) else None
        unit = (
            "ms" if dtype.kind == "M" and values.unit == "s" else values.unit
        )  # Parquet has no such timestamp
        kind = DataType.duration(unit) if dtype.kind == "m" else DataType.timestamp(unit, tz=zone)
        return _view(_write_values(values.as_unit(unit).asi8), kind)
    if dtype.kind in "biuf":
        return Array.from_numpy(np.ascontiguousarray(values, np.asarray(values).dtype.name))
    return _write_objects(np.asarray(values, object).tolist())


def _label_text(label: object) -> str:
    return str(tuple(map(str, label)) if isinstance(label, tuple) else label)


def _describe(dtype: Any, name: object, field_name: object) -> dict[str, object]:
    """A categorical is stored as its values, since arro3 would reorder a dictionary. Its categories are kept here."""
    kind, details = "object", None
    if isinstance(dtype, pd.CategoricalDtype):
        if dtype.categories.inferred_type == "string":
            details = {"categories": dtype.categories.tolist(), "ordered": dtype.ordered}
        dtype = np.dtype(object)
    elif isinstance(dtype, pd.DatetimeTZDtype):
        kind, dtype, details = "datetimetz", dtype.base, {"timezone": _zone_name(dtype.tz)}
    elif isinstance(dtype, pd.StringDtype):
        kind = "unicode"
    elif dtype.kind in "biufM":
        kind = "datetime" if dtype.kind == "M" else dtype.name.lower().replace("boolean", "bool")
    return {
        "name": name,
        "field_name": field_name,
        "pandas_type": kind,
        "numpy_type": str(dtype),
        "metadata": details,
    }


def _write_column(name: str, values: Any) -> tuple[Field, Array]:
    metadata = {}
    if isinstance(values.dtype, pd.PeriodDtype):
        metadata = {_EXTENSION: "pandas.period", _EXTENSION_DETAILS: json.dumps({"freq": values.freqstr})}
        values = pd.arrays.IntegerArray(values.asi8, values.isna())
    with _trying(f"write the Parquet column {name!r}"):
        array = _write_values(values)
    return Field(name, array.type, metadata=metadata), array


def _write(table: pd.DataFrame, index: bool | None, **options: Any) -> bytes:
    columns = {_label_text(label): values.array for label, values in table.items()}
    if len(columns) < table.shape[1]:
        raise ValueError(f"Duplicate column names found: {list(table.columns)}")
    described = [_describe(values.dtype, name, name) for name, values in columns.items()]
    levels: list[object] = []
    if index is None and isinstance(numbers := table.index, pd.RangeIndex):
        levels = [
            {"kind": "range"} | {key: getattr(numbers, key) for key in ("name", "start", "stop", "step")}
        ]
    elif index is None or index:
        numbered = table.index.set_names(range(table.index.nlevels))
        for at, label in enumerate(table.index.names):
            name = None if label is None else _label_text(label)
            spare = (f"__index_level_{number}__" for number in itertools.count(at))
            field = next(
                each for each in itertools.chain([name], spare) if each is not None and each not in columns
            )
            columns[field] = numbered.get_level_values(at).array
            described.append(_describe(columns[field].dtype, name, field))
            levels.append(field)
    labels = getattr(table.columns, "levels", [table.columns])
    about = {
        "index_columns": levels,
        "column_indexes": [_describe(each.dtype, each.name, each.name) for each in labels] if levels else [],
        "columns": described,
        "pandas_version": pd.__version__,
    }
    metadata = {"pandas": json.dumps(about, default=str), "PANDAS_ATTRS": json.dumps(table.attrs)}
    written = list(itertools.starmap(_write_column, columns.items()))
    with _trying("write the Parquet file"):
        schema = arrow.Schema([field for field, _ in written], metadata=metadata)
        batches = [arrow.RecordBatch([array for _, array in written], schema=schema)] if written else []
        data = arrow.Table.from_batches(batches, schema=schema)
        write_parquet(data, file := io.BytesIO(), key_value_metadata=metadata, **options)
    return file.getvalue()


class Engine(pandas_parquet.BaseImpl):
    def read(
        self, path: Any, columns: Sequence[str] | None = None, dtype_backend: object = None, **options: object
    ) -> pd.DataFrame:
        _refuse(options)
        if dtype_backend == "pyarrow":
            raise NotImplementedError("there is no pyarrow here; use dtype_backend='numpy_nullable'")
        if isinstance(columns, str):
            raise TypeError("columns= must be a list of names")
        with get_handle(path, "rb", is_text=False) as handles:
            content = handles.handle.read()
        names = None if columns is None else [_label_text(each) for each in columns]
        return _read(content, names, dtype_backend == "numpy_nullable")

    def write(
        self,
        df: pd.DataFrame,
        path: Any,
        compression: str | None = "snappy",
        index: bool | None = None,
        row_group_size: int | None = None,
        **options: object,
    ) -> None:
        self.validate_dataframe(df)
        _refuse(options)
        if (codec := _CODECS.get(str(compression).lower())) is None:
            raise NotImplementedError(
                f"compression={compression!r} is not supported; use one of {', '.join(_CODECS)}"
            )
        content = _write(df, index, compression=codec, max_row_group_size=row_group_size)
        with get_handle(path, "wb", is_text=False) as handles:
            handles.handle.write(content)


def install() -> None:
    """Whichever engine a program names, it gets this one."""
    pandas_parquet.PyArrowImpl = pandas_parquet.FastParquetImpl = Engine
