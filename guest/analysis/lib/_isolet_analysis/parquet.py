"""The engine behind `pd.read_parquet` and `DataFrame.to_parquet`, in the place of pyarrow.

`_parquet` (deps/parquet) knows the format, and `columns` converts the values. This module adds what belongs to a whole
table: the index and the labels, which pandas describes in JSON under the key "pandas", folders of files, and filters.
"""

import ast
import contextlib
import functools
import json
import operator
import os
import re
import urllib.parse
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.io import parquet as pandas_parquet
from pandas.io.common import get_handle, stringify_path

from . import _parquet, columns
from .columns import Column

_GROUP_ROWS = 1 << 20
# The library's name for each, and the default level.
_CODECS = {
    "none": ("uncompressed", None),
    "snappy": ("snappy", None),
    "gzip": ("gzip", 6),
    "lz4": ("lz4_raw", None),
    "zstd": ("zstd", 1),
}
# These options of pyarrow's change no value.
_HINTS = "memory_map pre_buffer use_dictionary use_pandas_metadata use_threads write_statistics".split()
_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_PANDAS_TYPES = {
    "Null": "empty",
    "Boolean": "bool",
    "Utf8": "unicode",
    "Binary": "bytes",
    "Date32": "date",
    "Time64": "time",
    "Timestamp": "datetime",
    "Duration": "object",
    "Struct": "object",
    **dict.fromkeys(("Decimal128", "Decimal256"), "decimal"),
    **dict.fromkeys(("Dictionary", "OrderedDictionary"), "categorical"),
}
_NULLABLE_TYPE = re.compile(r"U?Int\d+|Float\d+|boolean|string|.*\[pyarrow\]")
_UNNAMED_LEVEL = re.compile(r"__index_level_\d+__")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def _refuse(options: dict[str, object]) -> None:
    for name, value in options.items():
        if value is not None and name not in _HINTS:
            raise NotImplementedError(f"Parquet works without pyarrow here, so {name}= is not supported")


@contextlib.contextmanager
def _naming(column: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        cls = type(error) if type(error) in (TypeError, NotImplementedError) else ValueError
        raise cls(f"cannot convert the Parquet column {column!r}: {error}") from None


def _read_column(file: Any, position: int, about: dict[str, Any], nullable: bool) -> pd.Series:
    pieces = [columns.from_fields(each) for each in file.read(position, False)]
    if position in file.int96:  # such a timestamp may lie beyond the years that nanoseconds reach
        coarse = [columns.from_fields(each) for each in file.read(position, True)]
        if any(map(columns.has_wrapped, pieces, coarse)):
            pieces = coarse
    with _naming(file.names[position]):
        array = columns.to_array(pieces, nullable=nullable or bool(_NULLABLE_TYPE.fullmatch(about.get("numpy_type", ""))))
        # The library forgets the zone of a column that had seconds as its unit.
        if isinstance(array.dtype, pd.DatetimeTZDtype) and (zone := (about.get("metadata") or {}).get("timezone")):
            array = array.tz_convert(zone)
    return pd.Series(array, dtype=array.dtype, copy=False)


def _restore_level(labels: pd.Index, about: dict[str, Any]) -> pd.Index:
    """Labels are stored as text."""
    dtype = about["numpy_type"]
    if about["pandas_type"] == "datetimetz":
        labels = pd.to_datetime(labels, utc=True, format="ISO8601").astype(dtype.replace("]", ", UTC]"))
        return labels.tz_convert(about["metadata"]["timezone"])
    if dtype == "bool":
        return pd.Index(labels == "True")
    if about["pandas_type"] != "categorical" and re.match(r"u?int|float|datetime64|timedelta64|period", dtype):
        return labels.astype(dtype)
    return labels


def _restore_labels(names: list[str], levels: list[dict[str, Any]]) -> pd.Index:
    if not levels:
        return pd.Index(names, dtype="str")
    rows = [ast.literal_eval(name) if len(levels) > 1 else (name,) for name in names]
    restored = [
        _restore_level(pd.Index([row[at] for row in rows], dtype="str"), level).rename(level["name"])
        for at, level in enumerate(levels)
    ]
    return pd.MultiIndex.from_arrays(restored) if len(levels) > 1 else restored[0]


def _read_file(source: Any, wanted: set[str] | None, nullable: bool) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Returns the stored columns, with those of the index among them, and pandas's description."""
    with get_handle(source, "rb", is_text=False) as handles:
        file = _parquet.File(handles.handle.read())
    about = json.loads(file.metadata.get("pandas", "{}"))
    if "PANDAS_ATTRS" in file.metadata:
        about["attributes"] = json.loads(file.metadata["PANDAS_ATTRS"])
    about["columns"] = {each.get("field_name") or each["name"]: each for each in about.get("columns", ())}
    names, levels = file.names, about.setdefault("index_columns", [])
    found = {
        at: _read_column(file, at, about["columns"].get(name, {}), nullable)
        for at, name in enumerate(names)
        if wanted is None or name in wanted or name in levels
    }
    table = pd.DataFrame(found, index=pd.RangeIndex(file.rows), copy=False)
    table.columns = [names[at] for at in found]
    about["stored"] = names
    return table, about


def _read_partition(values: list[str | None]) -> pd.Categorical:
    categories = pd.Index([each for each in dict.fromkeys(values) if each is not None], dtype="str")
    column = pd.Categorical(values, categories)
    if all(re.fullmatch(r"0|-?[1-9]\d{0,8}", each) for each in categories):
        return column.rename_categories(categories.astype("int32"))
    return column


def _read_folder(folder: Path, wanted: set[str] | None, nullable: bool) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A folder named KEY=VALUE gives a column to the files in it. Names that start with . or _ are not data."""
    found = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    paths = [path for path in found if not any(part.startswith((".", "_")) for part in path.parts)]
    if not paths:
        raise FileNotFoundError(f"there are no Parquet files in {str(folder)!r}")
    tables, abouts = zip(*(_read_file(folder / path, wanted, nullable) for path in paths), strict=True)
    table = pd.concat(tables, ignore_index=True)
    for name in table.select_dtypes(exclude="category"):
        parts = [each.get(name) for each in tables]
        if all(isinstance(getattr(part, "dtype", None), pd.CategoricalDtype) for part in parts):
            table[name] = pd.api.types.union_categoricals(parts, ignore_order=True)
    keys = [
        dict(map(urllib.parse.unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
        for path in paths
    ]
    for name in dict.fromkeys(name for each in keys for name in each):
        values = [None if each.get(name) == _NULL_PARTITION else each.get(name) for each in keys]
        if name not in table:
            table[name] = _read_partition(values).repeat([len(each) for each in tables])
            abouts[0]["stored"].append(name)
    return table, abouts[0]


def _matches(column: pd.Series, comparison: str, value: Any) -> np.ndarray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if comparison in ("in", "not in"):
        return np.asarray(column.isin(value), bool) == (comparison == "in")
    if comparison not in _COMPARISONS:
        raise ValueError(f"{comparison!r} is not an operator that filters= takes")
    matches = column.notna().to_numpy(copy=True)
    matches[matches] = _COMPARISONS[comparison](column[matches], value).to_numpy(bool, na_value=False)
    return matches


def _alternatives(filters: Any) -> list[list[tuple[str, str, Any]]]:
    if filters is None:
        return []
    if not (isinstance(filters, list | tuple) and filters and all(filters)):
        raise ValueError("filters= must be a list of (column, operator, value), or a list of such lists")
    return [filters] if isinstance(filters[0][0], str) else filters


def _restore_index(table: pd.DataFrame, about: dict[str, Any]) -> pd.Index:
    levels = []
    for level in about["index_columns"]:
        if isinstance(level, dict):
            numbers = pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
            if len(numbers) == len(table) or not about["stored"]:
                levels.append(numbers)
        elif level in table:
            name = about["columns"].get(level, {}).get("name", level)
            is_unnamed = name == level and _UNNAMED_LEVEL.fullmatch(level)
            levels.append(pd.Index(table[level]).rename(None if is_unnamed else name))
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels)
    return levels[0] if levels else pd.RangeIndex(len(table))


def _read(source: Any, names: list[str] | None, filters: Any, nullable: bool) -> pd.DataFrame:
    alternatives = _alternatives(filters)
    needed = [*(names or ()), *(name for tests in alternatives for name, _, _ in tests)]
    is_folder = isinstance(source, str) and os.path.isdir(source)
    wanted = None if names is None else set(needed)
    table, about = _read_folder(Path(source), wanted, nullable) if is_folder else _read_file(source, wanted, nullable)
    for name in needed:
        if name not in table:
            raise ValueError(f"the Parquet file has no column {name!r}; it has {about['stored']}")
    if alternatives:
        met = (np.all([_matches(table[name], *test) for name, *test in tests], axis=0) for tests in alternatives)
        table = table[functools.reduce(operator.or_, met)]
    index = _restore_index(table, about)
    table = table if names is None else table[names]
    table = table.drop(columns=[name for name in table if name in about["index_columns"]])
    table = table.set_axis(index) if about["stored"] else pd.DataFrame(index=index)
    table.columns = _restore_labels(list(table), about.get("column_indexes", []))
    table.attrs = about.get("attributes", {})
    return table


def _label_text(label: object) -> str:
    if isinstance(label, tuple):
        return str(tuple(map(_label_text, label)))
    return label.decode() if isinstance(label, bytes) else str(label)


def _pandas_type(column: Column) -> str:
    kind, *_ = columns.parse_kind(column)
    return f"list[{_pandas_type(column.children[0])}]" if kind == "List" else _PANDAS_TYPES.get(kind, kind.lower())


def _describe(values: Any, name: object, field_name: object, pandas_type: str) -> dict[str, object]:
    dtype, details = values.dtype, None
    if isinstance(dtype, pd.CategoricalDtype):
        details = {"num_categories": len(dtype.categories), "ordered": dtype.ordered}
        pandas_type, dtype = "categorical", values.array.codes.dtype
    elif isinstance(dtype, pd.DatetimeTZDtype):
        details = {"timezone": columns.zone_name(dtype.tz)}
        pandas_type, dtype = "datetimetz", dtype.base
    return {
        "name": name,
        "field_name": field_name,
        "pandas_type": pandas_type,
        "numpy_type": str(dtype),
        "metadata": details,
    }


def _describe_labels(labels: pd.Index) -> Iterator[dict[str, object]]:
    for at in range(labels.nlevels):
        level = labels.get_level_values(at)
        if level.dtype.kind not in "iufM" or not isinstance(level.dtype, np.dtype | pd.DatetimeTZDtype):
            level = pd.Index([], dtype="str", name=level.name)
        yield _describe(level, level.name, level.name, "unicode" if level.dtype == "str" else str(level.dtype))


def _encode(table: pd.DataFrame, index: bool | None, compression: str, group_rows: int) -> bytes:
    # By the name in the file: the name that pandas gets back, and the values.
    stored: dict[str, tuple[str | None, Any]] = {
        _label_text(label): (_label_text(label), values) for label, values in table.items()
    }
    if len(stored) < table.shape[1]:
        raise ValueError(f"Duplicate column names found: {list(table.columns)}")
    levels: list[object] = []
    if index is None and isinstance(numbers := table.index, pd.RangeIndex):
        steps = {"start": numbers.start, "stop": numbers.stop, "step": numbers.step}
        levels.append({"kind": "range", "name": numbers.name, **steps})
    elif index is None or index:
        for at, label in enumerate(table.index.names):
            name = None if label is None else _label_text(label)
            spare = (f"__index_level_{number}__" for number in range(at, at + len(stored) + 1))
            field = next(each for each in (name, *spare) if each is not None and each not in stored)
            stored[field] = name, table.index.set_names(range(table.index.nlevels)).get_level_values(at)
            levels.append(field)
    converted, described = [], []
    for field, (name, values) in stored.items():
        with _naming(field):
            converted.append(columns.from_array(values)._replace(name=field))
        described.append(_describe(values, name, field, _pandas_type(converted[-1])))
    about = {
        "index_columns": levels,
        "column_indexes": list(_describe_labels(table.columns)) if levels else [],
        "columns": described,
        "creator": {"library": "isolet"},
        "pandas_version": pd.__version__,
    }
    metadata = {"pandas": json.dumps(about, default=str)}
    if table.attrs:
        metadata["PANDAS_ATTRS"] = json.dumps(table.attrs)
    return _parquet.write(converted, metadata, compression, group_rows)


def _codec(compression: str | None, level: int | None) -> str:
    if str(compression).lower() not in _CODECS:
        raise NotImplementedError(f"compression={compression!r} is not supported; use one of {', '.join(_CODECS)}")
    name, default = _CODECS[str(compression).lower()]
    return name if default is None else f"{name}({default if level is None else level})"


def _partitions(table: pd.DataFrame, folder: Path, keys: list[str]) -> Iterator[tuple[Path, pd.DataFrame]]:
    if set(table) <= set(keys):
        raise ValueError("partition_cols= leaves no column to store")
    name = f"{uuid.uuid4().hex}-0.parquet"
    for values, rows in table.groupby(keys, dropna=False, observed=True):
        texts = (_NULL_PARTITION if pd.isna(each) else urllib.parse.quote(str(each), safe="") for each in values)
        place = folder.joinpath(*(f"{key}={text}" for key, text in zip(keys, texts, strict=True)))
        place.mkdir(parents=True, exist_ok=True)
        yield place / name, rows.drop(columns=keys)


class Engine(pandas_parquet.BaseImpl):
    def read(
        self,
        path: Any,
        columns: Sequence[str] | None = None,
        filters: Any = None,
        dtype_backend: object = None,
        **options: object,
    ) -> pd.DataFrame:
        _refuse(options)
        if dtype_backend == "pyarrow":
            raise NotImplementedError("there is no pyarrow here; use dtype_backend='numpy_nullable'")
        if isinstance(columns, str):
            raise TypeError("columns= must be a list of names")
        names = None if columns is None else [_label_text(each) for each in columns]
        return _read(stringify_path(path), names, filters, dtype_backend == "numpy_nullable")

    def write(
        self,
        df: pd.DataFrame,
        path: Any,
        compression: str | None = "snappy",
        index: bool | None = None,
        partition_cols: Sequence[str] | None = None,
        compression_level: int | None = None,
        row_group_size: int | None = None,
        **options: object,
    ) -> None:
        self.validate_dataframe(df)
        _refuse(options)
        codec = _codec(compression, compression_level)
        if row_group_size is not None and row_group_size < 1:
            raise ValueError("row_group_size= must be positive")
        if partition_cols and index is None and isinstance(df.index, pd.RangeIndex):
            index = False
        for place, rows in _partitions(df, Path(path), list(partition_cols)) if partition_cols else [(path, df)]:
            content = _encode(rows, index, codec, min(row_group_size or _GROUP_ROWS, _GROUP_ROWS))
            with get_handle(place, "wb", is_text=False) as handles:
                handles.handle.write(content)


def install() -> None:
    """Whichever engine a program names, it gets this one."""
    pandas_parquet.PyArrowImpl = pandas_parquet.FastParquetImpl = Engine
