"""Converts between pandas's arrays and the columns that `_parquet` reads and writes. It picks the types that pyarrow does."""

import datetime
import decimal
import itertools
import json
import re
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas._libs.tslibs import timezones


class Column(NamedTuple):
    """An Arrow array. Under a null, the data may hold anything."""

    name: str
    # As Arrow's Rust library prints it, such as 'Int8' or 'Timestamp(ms, "UTC")'. A type with children is only
    # List, Map, Struct, Dictionary or OrderedDictionary.
    kind: str
    length: int
    # A byte for each value, which is 0 for a null.
    valid: bytes | None
    # Strings are a list. Other values are bytes, as are the int32 offsets of a list and codes of a dictionary.
    data: Any
    children: Sequence["Column"] = ()
    metadata: dict[str, str] = {}  # noqa: RUF012


_NUMBERS = "Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float16 Float32 Float64".split()
_DTYPES = {"Boolean": np.dtype(bool)} | {kind: np.dtype(kind.lower()) for kind in _NUMBERS}
_KINDS = {dtype.name: kind for kind, dtype in _DTYPES.items()}
_NULLABLE = {"Boolean": "boolean"} | {kind: kind for kind in _NUMBERS if kind != "Float16"}
_DICTIONARIES = ("Dictionary", "OrderedDictionary")
_EXTENSION, _EXTENSION_DETAILS = "ARROW:extension:name", "ARROW:extension:metadata"
_EPOCH = datetime.datetime(1970, 1, 1)
_DAY = np.timedelta64(1, "D")


def from_fields(fields: dict[str, Any]) -> Column:
    return Column(**fields | {"children": [from_fields(each) for each in fields["children"]]})


def parse_kind(column: Column) -> list[str]:
    """The name of the type, and then its parameters."""
    return re.findall(r'[^(), "]+', column.kind.replace("µ", "u"))


def _objects(values: Iterable[object]) -> np.ndarray:
    return np.fromiter(values, object)


def _missing(column: Column) -> np.ndarray:
    return np.zeros(column.length, bool) if column.valid is None else ~np.frombuffer(column.valid, bool)


def _numbers(column: Column, dtype: Any, null: object = 0) -> np.ndarray:
    values = np.frombuffer(column.data, dtype).copy()
    values[_missing(column)] = null
    return values


def _read_dates(column: Column) -> np.ndarray:
    days = _numbers(column, "i4") if column.kind == "Date32" else _numbers(column, "i8") // 86_400_000
    dates = days.astype("M8[D]")
    if ((dates < np.datetime64(datetime.date.min)) | (dates > np.datetime64(datetime.date.max))).any():
        raise ValueError("a date is outside the years 1 to 9999")
    return dates.astype(object)


def _read_times(column: Column) -> np.ndarray:
    kind, unit = parse_kind(column)
    spans = _numbers(column, "i4" if kind == "Time32" else "i8").astype(f"m8[{unit}]")
    if (spans != spans.astype("m8[us]")).any() or (spans // _DAY).any():
        raise ValueError("a time has nanoseconds or lies outside the day, so datetime.time cannot hold it")
    return _objects((_EPOCH + span).time() for span in spans.astype("m8[us]").tolist())


def _read_decimals(column: Column) -> np.ndarray:
    kind, _, scale = parse_kind(column)
    width, exponent = 16 if kind == "Decimal128" else 32, -int(scale)
    units = (
        int.from_bytes(column.data[at : at + width], "little", signed=True)
        for at in range(0, len(column.data), width)
    )
    return _objects(decimal.Decimal(f"{each}E{exponent}") for each in units)


def _read_strings(column: Column) -> np.ndarray:
    if column.metadata.get(_EXTENSION) == "arrow.uuid":
        return _objects(each and uuid.UUID(bytes=each) for each in column.data)
    return _objects(column.data)


def _cut(column: Column, items: Any) -> np.ndarray:
    offsets = np.frombuffer(column.data, "i4").tolist()
    return _objects(items[start:end] for start, end in itertools.pairwise(offsets))


def _read_lists(column: Column) -> np.ndarray:
    items = column.children[0]
    array = to_array([items])
    is_plain = isinstance(array, np.ndarray)
    return _cut(column, array if is_plain else _objects(_python_values(items)))


def _read_maps(column: Column) -> np.ndarray:
    keys, values = map(_python_values, column.children[0].children)
    return _cut(column, list(zip(keys, values, strict=True)))


def _read_structs(column: Column) -> np.ndarray:
    members = column.children
    names = [member.name for member in members]
    return _objects(dict(zip(names, row, strict=True)) for row in zip(*map(_python_values, members), strict=True))


_OBJECT_READERS: dict[str, Callable[[Column], np.ndarray]] = {
    "Null": lambda column: np.full(column.length, None),
    **dict.fromkeys(("Utf8", "Binary", "FixedSizeBinary"), _read_strings),
    **dict.fromkeys(("Date32", "Date64"), _read_dates),
    **dict.fromkeys(("Time32", "Time64"), _read_times),
    **dict.fromkeys(("Decimal128", "Decimal256"), _read_decimals),
    "List": _read_lists,
    "Map": _read_maps,
    "Struct": _read_structs,
}


def _python_values(column: Column) -> list[object]:
    values = pd.Series(to_array([column], nullable=True), copy=False).tolist()
    return [None if is_null else each for each, is_null in zip(values, _missing(column).tolist(), strict=True)]


def _read_categorical(pieces: list[Column]) -> pd.Categorical:
    """Each piece has a dictionary of its own."""
    places: dict[object, int] = {}
    codes = []
    for piece in pieces:
        found = [places.setdefault(each, len(places)) for each in piece.children[0].data]
        codes.append(np.array([*found, -1])[_numbers(piece, "i4", -1)])
    is_text = pieces[0].children[0].kind == "Utf8"
    categories = pd.Index(list(places), dtype="str" if is_text else object)
    return pd.Categorical.from_codes(np.concatenate(codes), categories, pieces[0].kind == "OrderedDictionary")


def _read_numbers(pieces: list[Column], nullable: bool) -> Any:
    kind = pieces[0].kind
    values = np.concatenate([np.frombuffer(piece.data, _DTYPES[kind]) for piece in pieces])
    missing = np.concatenate([_missing(piece) for piece in pieces])
    if nullable and kind in _NULLABLE:
        if values.dtype.kind == "f":
            missing |= np.isnan(values)
        return pd.api.types.pandas_dtype(_NULLABLE[kind]).construct_array_type()(values, missing)
    if missing.any():
        values = values.astype({"b": object, "f": values.dtype}.get(values.dtype.kind, float), copy=False)
        values[missing] = None if kind == "Boolean" else np.nan
    return values


def _ticks(pieces: list[Column]) -> np.ndarray:
    return np.concatenate([_numbers(piece, "i8", pd.NaT.value) for piece in pieces])


def _read_extension(pieces: list[Column]) -> Any:
    details = json.loads(pieces[0].metadata[_EXTENSION_DETAILS])
    if pieces[0].metadata[_EXTENSION] == "pandas.period":
        return pd.arrays.PeriodArray(_ticks(pieces), dtype=pd.PeriodDtype(details["freq"]))
    left, right = (to_array([piece.children[side] for piece in pieces]) for side in (0, 1))
    return pd.arrays.IntervalArray.from_arrays(left, right, details["closed"])


def to_array(pieces: list[Column], *, nullable: bool = False) -> Any:
    """Joins the pieces of one column. With `nullable`, numbers, booleans and text get the types that hold `pd.NA`."""
    kind, *parameters = parse_kind(pieces[0])
    if pieces[0].metadata.get(_EXTENSION) in ("pandas.period", "pandas.interval"):
        return _read_extension(pieces)
    if kind in _DTYPES:
        return _read_numbers(pieces, nullable)
    if kind in _DICTIONARIES:
        return _read_categorical(pieces)
    if kind == "Duration":
        return _ticks(pieces).view(f"m8[{parameters[0]}]")
    if kind == "Timestamp":
        unit, *zone = parameters
        moments = _ticks(pieces).view(f"M8[{unit}]")
        return pd.array(moments).tz_localize("UTC").tz_convert(zone[0]) if zone else moments
    if kind not in _OBJECT_READERS:
        raise NotImplementedError(f"the type {pieces[0].kind} is not supported")
    values = np.concatenate([_OBJECT_READERS[kind](piece) for piece in pieces])
    values[np.concatenate([_missing(piece) for piece in pieces])] = None
    return pd.array(values, "string" if nullable else "str") if kind == "Utf8" else values


def has_wrapped(fine: Column, coarse: Column) -> bool:
    """Whether a timestamp read in nanoseconds is another than the same one read in microseconds."""
    if fine.kind != coarse.kind:
        return bool((_numbers(fine, "i8") // 1000 != _numbers(coarse, "i8")).any())
    return any(map(has_wrapped, fine.children, coarse.children))


def zone_name(zone: datetime.tzinfo) -> str:
    if timezones.is_utc(zone):
        return "UTC"
    if isinstance(name := timezones.get_timezone(zone), str):
        return re.sub(r"^dateutil/(.*zoneinfo/)?", "", name)
    offset = zone.utcoffset(None)
    if offset is None or offset % datetime.timedelta(minutes=1):
        raise ValueError(f"the time zone {zone!r} has neither a name nor an offset in whole minutes")
    return datetime.time(tzinfo=datetime.timezone(offset)).strftime("%:z")


def _column(kind: str, missing: np.ndarray, data: Any, *children: Column) -> Column:
    valid = (~missing).tobytes() if missing.any() and kind != "Null" else None
    return Column("", kind, len(missing), valid, data.tobytes() if isinstance(data, np.ndarray) else data, children)


def _spread(column: Column, missing: np.ndarray) -> Column:
    """Puts nulls between the values of a column of fixed width."""
    rows = np.frombuffer(column.data, "u1").reshape(column.length, -1)
    data = np.zeros((len(missing), rows.shape[1]), "u1")
    data[~missing] = rows
    return _column(column.kind, missing, data)._replace(metadata=column.metadata)


def _write_integers(values: list[Any]) -> Column:
    dtypes = {getattr(each, "dtype", np.dtype("i8")) for each in values}
    whole = [int(each) for each in values]
    dtype = dtypes.pop() if len(dtypes) == 1 else np.dtype("i8")
    return from_array(np.array(whole, "u8" if dtype == "i8" and max(whole) >= 2**63 else dtype))


def _write_floats(values: list[Any]) -> Column:
    if any(isinstance(each, int | np.integer) and float(each) != int(each) for each in values):
        raise ValueError("it mixes floats with an integer that a float cannot hold")
    return from_array(np.array(values, "f4" if set(map(type, values)) == {np.float32} else "f8"))


def _write_decimals(values: list[Any]) -> Column:
    numbers = [decimal.Decimal(each if isinstance(each, decimal.Decimal) else int(each)) for each in values]
    if not all(each.is_finite() for each in numbers):
        raise ValueError("a decimal is infinite")
    scale = max(0, *(-int(each.as_tuple().exponent) for each in numbers))
    precision = scale + max(int(not scale), *(each.adjusted() + 1 for each in numbers))
    if precision > 76:
        raise ValueError(f"its decimals need {precision} digits, and the most is 76")
    width, exact = 16 if precision <= 38 else 32, decimal.Context(prec=precision)
    data = b"".join(int(each.scaleb(scale, exact)).to_bytes(width, "little", signed=True) for each in numbers)
    return Column("", f"Decimal{8 * width}({precision}, {scale})", len(values), None, data)


def _write_dates(values: list[Any]) -> Column:
    days = np.array([each.toordinal() - _EPOCH.toordinal() for each in values], "i4")
    return Column("", "Date32", len(values), None, days.tobytes())


def _write_times(values: list[Any]) -> Column:
    if any(each.tzinfo for each in values):
        raise ValueError("a time of day has a time zone")
    spans = np.array([datetime.datetime.combine(_EPOCH, each) - _EPOCH for each in values], "m8[us]")
    return Column("", "Time64(us)", len(values), None, spans.tobytes())


def _write_datetimes(values: list[Any]) -> Column:
    zones = [getattr(each, "tzinfo", None) for each in values]
    if len({zone is None for zone in zones}) > 1:
        raise ValueError("it mixes timestamps that have a time zone with ones that have none")
    moments = pd.to_datetime(values, utc=zones[0] is not None)
    return from_array(moments if zones[0] is None else moments.tz_convert(zones[0]))


def _write_lists(values: list[Any], missing: np.ndarray) -> Column:
    offsets = np.zeros(len(missing) + 1, "i4")
    offsets[1:][~missing] = [len(each) for each in values]
    dtypes = {each.dtype if isinstance(each, np.ndarray) and each.ndim == 1 else None for each in values}
    is_uniform = len(dtypes) == 1 and dtypes.pop() is not None
    items = np.concatenate(values) if is_uniform else _objects(itertools.chain.from_iterable(values))
    return _column("List", missing, offsets.cumsum(dtype="i4"), from_array(items)._replace(name="element"))


def _write_structs(values: np.ndarray, missing: np.ndarray) -> Column:
    names = dict.fromkeys(itertools.chain.from_iterable(values[~missing]))
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError("its dicts must have some key, and every key must be a string")
    rows = np.where(missing, {}, values)
    members = (from_array(_objects(row.get(name) for row in rows))._replace(name=name) for name in names)
    return _column("Struct", missing, None, *members)


# A class belongs to the first family that fits. A bool is also an int, and a datetime a date.
_FAMILIES: dict[str, Any] = {
    "bool": bool | np.bool,
    "timedelta": datetime.timedelta | np.timedelta64,
    "int": int | np.integer,
    "float": float | np.floating,
    "decimal": decimal.Decimal,
    "datetime": datetime.datetime | np.datetime64,
    "date": datetime.date,
    "time": datetime.time,
    "str": str,
    "bytes": bytes | bytearray,
    "list": list | tuple | set | np.ndarray,
    "dict": dict,
}
_FIXED_WIDTH_WRITERS: dict[str, Callable[[list[Any]], Column]] = {
    "bool": lambda values: from_array(np.array(values, bool)),
    "timedelta": lambda values: from_array(pd.to_timedelta(values)),
    "int": _write_integers,
    **dict.fromkeys(("float", "float and int"), _write_floats),
    **dict.fromkeys(("decimal", "decimal and int"), _write_decimals),
    "datetime": _write_datetimes,
    "date": _write_dates,
    "time": _write_times,
}


def _family_of(cls: type) -> str:
    return next((name for name, members in _FAMILIES.items() if issubclass(cls, members)), cls.__qualname__)


def _write_objects(values: np.ndarray) -> Column:
    missing = pd.isna(values)
    present = values[~missing].tolist()
    family = " and ".join(sorted({_family_of(cls) for cls in set(map(type, present))}))
    if family in _FIXED_WIDTH_WRITERS:
        return _spread(_FIXED_WIDTH_WRITERS[family](present), missing)
    match family:
        case "":
            return _column("Null", missing, None)
        case "str":
            return _column("Utf8", missing, np.where(missing, None, values).tolist())
        case "bytes":
            pairs = zip(values, missing, strict=True)
            return _column("Binary", missing, [None if is_null else bytes(each) for each, is_null in pairs])
        case "list":
            return _write_lists(present, missing)
        case "dict":
            return _write_structs(values, missing)
    raise TypeError(f"Parquet has no type for values of {family}; convert them first, as with .astype(str)")


def _write_categorical(values: pd.Categorical) -> Column:
    categories = from_array(values.categories)
    if categories.kind in ("Utf8", "Binary"):
        codes = np.maximum(values.codes, 0).astype("i4")
        return _column(_DICTIONARIES[bool(values.ordered)], values.isna(), codes, categories)
    missing = values.isna()
    present = values.categories.take(values.codes[~missing])
    if missing.all() or categories.children:
        return _write_objects(np.asarray(values, object))
    return _spread(from_array(present), missing)


def from_array(values: Any) -> Column:
    """The column, without a name, for a NumPy array, a Series or an Index. NaN counts as null."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _write_categorical(values.array)
    if isinstance(dtype, pd.StringDtype):
        return _column("Utf8", np.asarray(values.isna()), values.to_numpy(object, na_value=None).tolist())
    if isinstance(dtype, pd.PeriodDtype):
        details = json.dumps({"freq": values.array.freqstr})
        column = _column("Int64", values.array.isna(), values.array.asi8)
        return column._replace(metadata={_EXTENSION: "pandas.period", _EXTENSION_DETAILS: details})
    if dtype.name in _NULLABLE.values():
        plain = values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _column(_KINDS[plain.dtype.name], np.asarray(values.isna()), plain)
    if dtype == "datetime64[D]":
        return _write_objects(values.astype(object))
    if dtype.kind in "mM":
        array = pd.Series(values).array
        if dtype.kind == "m":
            return _column(f"Duration({array.unit})", array.isna(), array.asi8)
        unit = "ms" if array.unit == "s" else array.unit  # Parquet has no timestamp in seconds
        zone = f', "{zone_name(array.tz)}"' if array.tz else ""
        return _column(f"Timestamp({unit}{zone})", array.isna(), array.as_unit(unit).asi8)
    if isinstance(dtype, np.dtype) and dtype.name in _KINDS:
        plain = np.asarray(values, dtype.name)
        return _column(_KINDS[dtype.name], pd.isna(plain), plain)
    if isinstance(dtype, np.dtype) and dtype.kind in "OSTU":
        return _write_objects(np.asarray(values, object))
    raise TypeError(f"the dtype {dtype} is not supported; convert it first, as with .astype(str)")
