"""Plain, numpy and pandas values as JSON and numbered arrays.

JSON holds numbers, text and lists as they are. Anything else is an object with one key, which
names its kind, and under it a list of its parts.
"""

import datetime as dt
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from dateutil import tz
from scipy import sparse

from regselect.design.expressions import Imported


class Unnamed(ValueError):
    """A value that the format has no kind for."""


def _values(column: pd.Index | pd.Series) -> object:
    if isinstance(column.dtype, pd.CategoricalDtype | pd.DatetimeTZDtype):
        return column.array
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.tolist()


def _zone(text: str | None) -> dt.tzinfo | None:
    """The time zone that prints as this text, if it can be rebuilt."""
    if text in (fixed := {None: None, "tzutc()": tz.tzutc(), "tzlocal()": tz.tzlocal()}):
        return fixed[text]
    if offset := re.fullmatch(r"tzoffset\((?:None|'(.*)'), (-?\d+)\)", str(text)):
        return tz.tzoffset(offset[1], int(offset[2]))
    if named := re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", str(text)):
        return tz.gettz(named[1])
    with suppress(LookupError, ValueError, OSError):
        return pd.Timestamp(0, tz=text).tz
    return None


def _zone_name(zone: dt.tzinfo | None) -> str | None:
    if zone is not None and _zone(str(zone)) is None:
        raise Unnamed(f"The time zone {zone!r} cannot be saved. Convert to a named one.")
    return None if zone is None else str(zone)


def _import_path(function: Any) -> str:
    """The name by which importing gives this very function."""
    name = getattr(function, "__qualname__", getattr(function, "__name__", ""))
    for module in ("numpy", "scipy.special", getattr(function, "__module__", "builtins")):
        with suppress(ValueError):
            if Imported(f"{module}:{name}").resolve() is function:
                return f"{module}:{name}"
    raise Unnamed(
        f"The results use {function!r}, which cannot be saved. Define it as a function at the "
        "top level of a module."
    )


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    stamp = pd.Timestamp(text)
    return stamp.tz_convert(found) if (found := _zone(zone)) else stamp


def _frame(columns: list[Any], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(dict(enumerate(columns)), index=index).set_axis(names, axis=1)


#: For each kind: its types, its parts, and how to put them together. The first match counts.
KINDS: dict[str, tuple[Any, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "objects": (np.ndarray, list, lambda *items: np.fromiter(items, object, len(items))),
    "tuple": (tuple | range, list, lambda *items: items),
    "set": (set | frozenset, list, lambda *items: set(items)),
    "dict": (dict, lambda v: [list(v), list(v.values())], lambda *both: dict(zip(*both))),
    "sparse": (
        sparse.sparray,
        lambda v: [(csc := v.tocsc()).data, csc.indices, csc.indptr, v.shape],
        lambda *parts: sparse.csc_array(parts[:3], shape=parts[3]),
    ),
    "multiindex": (
        pd.MultiIndex,
        lambda v: [[v.get_level_values(k) for k in range(v.nlevels)], list(v.names)],
        lambda levels, names: pd.MultiIndex.from_arrays(levels, names=names),
    ),
    "range": (
        pd.RangeIndex,
        lambda v: [v.start, v.stop, v.step, v.name],
        lambda *parts: pd.RangeIndex(*parts[:3], name=parts[3]),
    ),
    "index": (
        pd.Index,
        lambda v: [_values(v), v.name],
        lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    ),
    "series": (
        pd.Series,
        lambda v: [_values(v), v.index, v.name],
        lambda values, index, name: pd.Series(values, index, name=name),
    ),
    "frame": (
        pd.DataFrame,
        lambda v: [[_values(c) for _, c in v.items()], v.index, v.columns],
        _frame,
    ),
    "categorical": (
        pd.Categorical,
        lambda v: [np.asarray(v.codes), v.categories, bool(v.ordered)],
        pd.Categorical.from_codes,
    ),
    "zoned": (
        pd.arrays.DatetimeArray,
        lambda v: [np.asarray(v.tz_convert(None)), _zone_name(v.tz)],
        lambda utc, zone: pd.array(utc).tz_localize("UTC").tz_convert(_zone(zone)),
    ),
    "missing": (type(pd.NA) | type(pd.NaT), lambda v: [], lambda: None),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], pd.Period),
    "timestamp": (
        dt.datetime | np.datetime64,
        lambda v: [pd.Timestamp(v).isoformat(), _zone_name(pd.Timestamp(v).tz)],
        _timestamp,
    ),
    "timedelta": (dt.timedelta | np.timedelta64, lambda v: [pd.Timedelta(v).value], pd.Timedelta),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "date": (dt.date, lambda v: [str(v)], dt.date.fromisoformat),
    "time": (dt.time, lambda v: [str(v)], dt.time.fromisoformat),
    "decimal": (Decimal, lambda v: [str(v)], Decimal),
    "uuid": (uuid.UUID, lambda v: [str(v)], uuid.UUID),
    "import": (Imported, lambda v: [v.path], Imported),
}


def take_apart(value: object) -> tuple[str, list[Any]]:
    """A value's kind and its parts."""
    for kind, (types, parts, _) in KINDS.items():
        if isinstance(value, types):
            return kind, parts(value)
    if callable(value):
        return "import", [_import_path(value)]
    raise Unnamed(f"The results hold a {type(value).__name__}, {value!r}, which cannot be saved.")
