"""NumPy's arrays and pandas's frames as plain data by columns, and back; docs/values.md has the form.

One source serves the guest and the SDK. What `unpack` gets is hostile: it may make only these few types, in time and
memory that follow its size. The codec sees to it that this is plain data, with no array or frame inside.
"""

from __future__ import annotations

import contextlib
import datetime
import math
import re
import zoneinfo
from typing import Any

import numpy as np

Plain = dict[str, Any]

_DTYPE = re.compile(
    r"\|b1|\|[iu]1|<[iu][248]|<f[248]|<c(8|16)|<[mM]8\[([YMWDhms]|[mun]s)\]|(\|S|<U)[1-9][0-9]{0,8}"
)
_MASKED = {"b": "BooleanArray", "i": "IntegerArray", "u": "IntegerArray", "f": "FloatingArray"}
_LONGEST_FREQUENCY = 32
_FEW_CATEGORIES, _MOST_LEVELS, _LONGEST_EMPTY = 256, 32, 1 << 24


def _list(value: Any, *types: type) -> list[Any]:
    if type(value) is not list or (types and not set(types).issuperset(map(type, value))):
        raise ValueError("a list is missing, or holds something of the wrong type")
    return value


# ---- Arrays ----


def _pack_array(array: Any) -> Plain:
    if array.dtype.kind in "OT":
        return {"dtype": "object", "shape": list(array.shape), "values": array.ravel().tolist()}
    dtype = array.dtype.newbyteorder("<")
    if not _DTYPE.fullmatch(dtype.str):
        raise TypeError(
            f"an array of {array.dtype} cannot cross the sandbox; convert it to another dtype first"
        )
    return {"dtype": dtype.str, "shape": list(array.shape), "data": array.astype(dtype, copy=False).tobytes()}


def _unpack_array(plain: Plain) -> Any:
    shape = _list(plain["shape"], int)
    if len(shape) > _MOST_LEVELS or min(shape, default=0) < 0 or max(shape, default=0) >> 40:
        raise ValueError("that is no shape")
    if 0 in shape and math.prod(filter(None, shape)) > _LONGEST_EMPTY:
        raise ValueError("an array that holds nothing cannot be so long")
    if plain["dtype"] == "object":
        flat = np.fromiter(_list(plain["values"]), object, len(plain["values"]))
    elif _DTYPE.fullmatch(plain["dtype"]) and type(plain["data"]) is bytes:
        flat = np.frombuffer(plain["data"], plain["dtype"])
        if flat.dtype.kind == "U" and flat.view("<u4").max(initial=0) > 0x10FFFF:
            raise ValueError("the text is not Unicode")
        flat = flat.view("u1") != 0 if flat.dtype.kind == "b" else flat.copy()
    else:
        raise ValueError(f"no array that crosses has the dtype {plain['dtype']}")
    return flat.reshape(shape)


def _unpack_vector(plain: Plain) -> Any:
    if len(plain["shape"]) != 1:
        raise ValueError("a column has one dimension")
    return _unpack_array(plain)


# ---- Columns ----


def _are_safe(categories: Any) -> bool:
    """pandas looks for repeats with a hash table, unless numbers are sorted. Only hashes of text cannot be made to collide."""
    is_few = len(categories) <= _FEW_CATEGORIES
    if categories.dtype.name == "category":
        return False
    if categories.dtype == object:
        types = set(map(type, categories))
        return types <= ({str, int, float, bool, datetime.date} if is_few else {str})
    if is_few or categories.inferred_type == "string":
        return True
    is_number = isinstance(categories.dtype, np.dtype) and categories.dtype.kind in "iufmM"
    return is_number and bool((categories.values[1:] > categories.values[:-1]).all())


def _zone_of(zone: Any) -> datetime.datetime:
    """The codec knows `zoneinfo`. Those of pytz and dateutil would cross as one offset."""
    name = getattr(zone, "zone", None) or str(getattr(zone, "_filename", "")).rpartition("zoneinfo/")[2]
    with contextlib.suppress(KeyError, ValueError):
        zone = zoneinfo.ZoneInfo(name) if name else zone
    return datetime.datetime(2000, 1, 1, tzinfo=zone)


def _pack_column(column: Any) -> Plain:
    """Of a Series or an Index."""
    import pandas as pd

    dtype, array = column.dtype, column.array
    if isinstance(dtype, pd.StringDtype):
        return {"strings": array.to_numpy(object, na_value=None).tolist(), "dtype": dtype.name}
    if isinstance(dtype, pd.CategoricalDtype) and _are_safe(dtype.categories):
        categories = _pack_index(pd.Index(dtype.categories.array, dtype=dtype.categories.dtype), flat=True)
        return {"codes": _pack_array(array.codes), "categories": categories, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"utc": _pack_array(array.tz_convert(None).to_numpy()), "zone_of": _zone_of(dtype.tz)}
    if isinstance(dtype, pd.PeriodDtype):
        return {"ordinals": _pack_array(array.asi8), "frequency": array.freqstr}
    if isinstance(dtype, pd.IntervalDtype):
        return {"left": _pack_column(array.left), "right": _pack_column(array.right), "closed": array.closed}
    if type(array).__name__ in _MASKED.values():
        values = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return {"masked": _pack_array(values), "missing": _pack_array(array.isna())}
    return _pack_array(np.asarray(array))


def _unpack_column(plain: Plain) -> Any:
    import pandas as pd

    if "strings" in plain:
        # Before pandas 3, "str" is no dtype of its own.
        dtype = "string" if plain["dtype"] == "string" else pd.Series([""]).dtype
        return pd.Series(_list(plain["strings"], str, type(None)), dtype=dtype).array
    if "codes" in plain:
        if "codes" in plain["categories"]["column"] or not _are_safe(
            categories := _unpack_flat(plain["categories"])
        ):
            raise ValueError(f"more than {_FEW_CATEGORIES} categories must be text, or sorted numbers")
        return pd.Categorical.from_codes(_unpack_vector(plain["codes"]), categories, bool(plain["ordered"]))
    if "utc" in plain:
        return (
            pd.DatetimeIndex(_unpack_times(plain["utc"]), tz="UTC").tz_convert(plain["zone_of"].tzinfo).array
        )
    if "ordinals" in plain:
        ordinals = _unpack_vector(plain["ordinals"]).astype("i8", casting="equiv")
        return pd.PeriodIndex.from_ordinals(ordinals, freq=_frequency(plain)).array
    if "left" in plain:
        if any(plain[side].keys() & {"left", "codes", "strings", "values"} for side in ("left", "right")):
            raise ValueError("the ends of an interval must be numbers or times")
        sides = (_unpack_column(plain[side]) for side in ("left", "right"))
        return pd.arrays.IntervalArray.from_arrays(*sides, closed=plain["closed"])
    if "masked" in plain:
        values = _unpack_vector(plain["masked"])
        return getattr(pd.arrays, _MASKED[values.dtype.kind])(values, _unpack_vector(plain["missing"]))
    return _unpack_vector(plain)


def _unpack_times(plain: Plain) -> Any:
    if not plain["dtype"].startswith("<M8"):
        raise ValueError("times must be datetime64")
    return _unpack_vector(plain)


def _frequency(plain: Plain) -> str:
    if type(plain["frequency"]) is not str or len(plain["frequency"]) > _LONGEST_FREQUENCY:
        raise ValueError("that is no frequency")
    return plain["frequency"]


def _dtype_of(values: Any) -> Any:
    """What to tell pandas, which would otherwise look among objects for a better one."""
    return object if getattr(values.dtype, "numpy_dtype", values.dtype) == np.dtype(object) else None


# ---- Indexes ----


def _pack_index(index: Any, flat: bool = False) -> Plain:
    import pandas as pd

    if isinstance(index, pd.MultiIndex) and not flat:
        levels = [_pack_index(level, flat=True) for level in index.levels]
        return {"levels": levels, "codes": list(map(_pack_array, index.codes)), "names": list(index.names)}
    if isinstance(index, pd.RangeIndex) and not flat:
        return {"range": [index.start, index.stop, index.step], "name": index.name}
    is_regular = isinstance(index, (pd.DatetimeIndex, pd.TimedeltaIndex))
    return {
        "column": _pack_column(index),
        "name": index.name,
        "frequency": index.freqstr if is_regular else None,
    }


def _unpack_levels(plain: Plain) -> Any:
    """Makes pandas's own checks, but for the one that would hash the levels."""
    import pandas as pd

    if not 0 < len(_list(plain["levels"])) == len(_list(plain["codes"])) <= _MOST_LEVELS:
        raise ValueError(f"an index has from 1 to {_MOST_LEVELS} levels, each with its codes")
    levels, codes = list(map(_unpack_flat, plain["levels"])), list(map(_unpack_vector, plain["codes"]))
    for level, each in zip(levels, codes, strict=True):
        if each.dtype.kind != "i" or len(each) != len(codes[0]) or ((each < -1) | (each >= len(level))).any():
            raise ValueError("the codes of an index do not fit its levels")
    return pd.MultiIndex(levels, codes, names=_list(plain["names"]), verify_integrity=False)


def _unpack_index(plain: Plain) -> Any:
    import pandas as pd

    if "range" in plain:
        return pd.RangeIndex(*_list(plain["range"], int)[:3], name=plain["name"])
    return _unpack_levels(plain) if "levels" in plain else _unpack_flat(plain)


def _unpack_flat(plain: Plain) -> Any:
    import pandas as pd

    values = _unpack_column(plain["column"])
    index = pd.Index(values, dtype=_dtype_of(values), name=plain["name"], copy=False, tupleize_cols=False)
    if plain["frequency"] is not None:
        with contextlib.suppress(ValueError):  # a calendar of holidays is not in its name
            index.freq = _frequency(plain)
    return index


# ---- What the codec calls ----


def pack(tag: str, value: Any) -> Plain:
    if tag == "array":
        return _pack_array(np.asarray(value))
    index = _pack_index(value.index)
    if tag == "series":
        return {"index": index, "name": value.name, "column": _pack_column(value)}
    columns = [_pack_column(column) for _, column in value.items()]
    return {"index": index, "labels": _pack_index(value.columns), "columns": columns}


def unpack(tag: str, plain: Plain) -> Any:
    if tag == "array":
        return _unpack_array(plain)
    import pandas as pd

    index = _unpack_index(plain["index"])
    rows = pd.RangeIndex(len(index))

    def series(column: Plain) -> Any:
        values = _unpack_column(column)
        return pd.Series(values, rows, _dtype_of(values), copy=False)

    if tag == "series":
        value = series(plain["column"])
        value.name = plain["name"]
    else:
        value = pd.DataFrame(dict(enumerate(map(series, _list(plain["columns"])))), rows, copy=False)
        value.columns = _unpack_index(plain["labels"])
    value.index = index
    return value
