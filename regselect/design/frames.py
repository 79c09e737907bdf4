"""Columns as people bring them, made plain."""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._typing import Array
from regselect.design.foreign import to_pandas

#: With more rows than this, pandas' overhead for each column is negligible.
TALL = 50_000
ROW_LABELS = {"id", "rownames", "unnamed: 0"}
#: The dtypes that need no conversion.
_PLAIN = np.dtype(float), np.dtype(np.int64)


def is_frame(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    return isinstance(data, pd.DataFrame | pd.Series | Mapping) or hasattr(data, "to_pandas")


def is_dask(data: object) -> bool:
    return hasattr(type(data), "map_partitions") and hasattr(type(data), "columns")


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame whose column names are distinct text. The user's own is left alone."""
    if is_dask(data):
        raise TypeError("Only from_formula and predict take a Dask frame. Pass frame.compute().")
    if not is_frame(data):
        raise TypeError(f"The data must be a data frame or a dict, not {type(data).__name__}.")
    frame = pd.DataFrame(to_pandas(data))
    if frame.columns.inferred_type != "string":
        frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise ValueError(f"These column names are repeated: {listing(repeated)}. Rename them.")
    return frame


def as_rows(data: Any, columns: int) -> Any:
    """New data as a frame, unless it is an array. A Series or dict of values is one row."""
    if isinstance(data, pd.Series) and columns > 1 and data.index.inferred_type == "string":
        data = data.to_dict()
    if isinstance(data, Mapping) and not any(np.ndim(value) for value in data.values()):
        data = {name: [value] for name, value in data.items()}
    return as_frame(data) if is_frame(data) else data


def index_hint(name: str, frame: pd.DataFrame | None) -> str:
    """What to add to the error for an absent column, if that is a level of the index."""
    if frame is None or name not in frame.index.names:
        return ""
    return f" {name!r} is in the index: call reset_index() to make it a column."


def lacks_column(option: str, name: str, frame: pd.DataFrame | None) -> ValueError:
    hint = index_hint(name, frame)
    return ValueError(f"{option} names the column {name!r}, which the data lacks.{hint}")


def numeric_columns(frame: pd.DataFrame) -> set[str]:
    """The columns that hold real numbers, in any of pandas' dtypes."""
    dtypes = frame.dtypes.tolist()
    return {name for name, dtype in zip(frame.columns.tolist(), dtypes) if dtype.kind in "fiu"}


def is_row_number(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column is named like a row label, and has another whole number in each row."""
    if name.lower() not in ROW_LABELS or frame[name].dtype.kind not in "fiu":
        return False
    values = frame[name].dropna().to_numpy()
    return len(pd.unique(values)) == len(values) and bool((values % 1 == 0).all())


def numeric_block(frame: pd.DataFrame, names: list[str]) -> Array:
    """A fresh float matrix of some columns, with NaN for what is missing."""
    if len(frame) > TALL and len(names) < frame.shape[1]:  # pandas would copy them twice.
        block = np.empty((len(frame), len(names)), order="F")
        for name, own in zip(names, block.T):
            is_plain = (column := frame[name]).dtype == np.float64
            own[:] = column.to_numpy() if is_plain else as_numbers(column, name)
        return block
    places = {name: j for j, name in enumerate(frame.columns.tolist())}
    part = frame.take([places[name] for name in names], axis=1)
    if text := [name for name, dtype in zip(names, part.dtypes) if dtype.kind not in "fiu"]:
        part = part.assign(**{name: as_numbers(part[name], name) for name in text})
    return part.to_numpy(dtype=float, copy=True)


def as_numbers(values: Any, name: str) -> Array:
    """A column that has to be numeric, as floats."""
    column = tidy(values if isinstance(values, pd.Series) else pd.Series(values))
    if column.dtype.kind in "fiub":
        return column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    present = column.dropna().astype(object)
    if present.empty:
        return np.full(len(column), np.nan)
    odd = present[pd.to_numeric(present.astype(str), errors="coerce").isna()]
    example = (odd if len(odd) else present).iloc[0]
    raise ValueError(
        f"{name!r} must hold numbers, but it has {example!r}. Convert it with pandas.to_numeric."
    )


def counted_from_zero(column: pd.Series) -> pd.Series:
    """A column whose index counts from zero."""
    index = column.index
    counts = isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)
    return column if counts else column.reset_index(drop=True)


def tidy(column: pd.Series) -> pd.Series:
    """Strip text, read blank text as missing, and unbox numbers held as objects."""
    column = counted_from_zero(column)
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "fiubmM":
        return column
    if hasattr(getattr(column.dtype, "pyarrow_dtype", None), "ordered"):
        return to_pandas(column.array.__arrow_array__()).rename(column.name)
    return _tidy_objects(column.astype(object))


def _tidy_objects(column: pd.Series) -> pd.Series:
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        example = next((v for v in column if not pd.api.types.is_scalar(v)), None)
        raise ValueError(
            f"{column.name!r} holds collections, such as {example!r}. Give it one value a row."
        ) from None
    if any(isinstance(value, complex | np.complexfloating) for value in values):
        raise ValueError(f"{column.name!r} holds complex numbers. Pass their real parts.")
    if all(isinstance(value, bool | np.bool_) for value in values):
        return column.astype("boolean")
    if all(isinstance(value, Number) for value in values):
        whole = all(isinstance(value, int | np.integer) for value in values)
        return column.astype("Int64" if whole else "Float64")
    stripped = [(value.strip() or None) if isinstance(value, str) else value for value in values]
    cleaned = np.fromiter([*stripped, None], dtype=object)[codes]
    return pd.Series(cleaned, name=column.name, dtype=object)


def missing(column: pd.Series) -> Array:
    """Which entries are missing. Nullable floats can hold NaN as well as NA."""
    if column.dtype == np.float64:  # It need not be copied.
        return np.isnan(column.to_numpy())
    if column.dtype.kind == "f":
        return np.isnan(column.to_numpy(dtype=float, na_value=np.nan))
    return np.asarray(column.array.isna())


def plain(column: pd.Series) -> pd.Series:
    """A tidy column in numpy's own dtypes, unless it is categorical."""
    if _is_plain(column):
        return column
    kind = column.dtype.kind
    if kind == "f" or (kind in "iub" and column.hasnans):
        return pd.Series(column.to_numpy(dtype=float, na_value=np.nan), name=column.name)
    widest = {"b": "bool", "i": "int64", "u": "uint64"}
    return column.astype(np.dtype(widest[kind])) if kind in widest else column


def _is_plain(column: pd.Series) -> bool:
    # numpy is slow to compare with a categorical dtype: it prints it, for an error that it hides.
    return isinstance(column.dtype, np.dtype) and column.dtype in _PLAIN


def take(column: pd.Series, positions: Array | slice) -> pd.Series:
    """A plain copy of a tidy column, on some rows."""
    if _is_plain(column):
        values = column.to_numpy()[positions]
        return pd.Series(values, name=column.name, copy=isinstance(positions, slice))
    array = column.array
    values = array[positions].copy() if isinstance(positions, slice) else array.take(positions)
    if isinstance(values, pd.Categorical):
        return pd.Series(without_unused(values), name=column.name, copy=False)
    return plain(pd.Series(values, name=column.name, dtype=column.dtype, copy=False))


def factorize(values: Any, levels: Iterable[Any] | None = None) -> tuple[Array, list[Any]]:
    """Codes, with -1 for missing, and the levels that occur, in their natural order."""
    column = values if isinstance(values, pd.Series) else pd.Series(values)
    if levels is None and isinstance(column.dtype, pd.CategoricalDtype):
        factor = without_unused(column.array)
        return factor.codes.astype(int), factor.categories.tolist()
    codes, found = pd.factorize(column)
    present = found.tolist()
    if levels is None:
        order = sorted(present, key=lambda level: (isinstance(level, str), level))
    else:
        occurring = set(present)
        order = [level for level in pd.Index(levels).tolist() if level in occurring]
    return recode(codes, present, order, column.name), order


def without_unused(factor: pd.Categorical) -> pd.Categorical:
    """A factor with only the levels that occur. Counting them is far quicker than removing."""
    codes, count = factor.codes, len(factor.categories)

    def absent(some: Array) -> Array:
        return np.flatnonzero(np.bincount(some + np.intp(1), minlength=count + 1)[1:] == 0)

    # Of many rows, a sample shows all but the rare levels.
    if len(codes) > TALL and len(rare := absent(codes[::17])) < 20:
        is_whole = all((codes == level).any() for level in rare.tolist())
    else:
        is_whole = not absent(codes).size
    return factor if is_whole else factor.remove_unused_categories()


def so_many_rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count} rows"


def recode(codes: Array, found: list[Any], levels: list[Any], name: Any, remedy: str = "") -> Array:
    """Renumber codes into ``found`` as codes into ``levels``. An error ends with the remedy."""
    places = {level: place for place, level in enumerate(levels)}
    if unknown := [code for code, level in enumerate(found) if level not in places]:
        first, *others = (repr(found[code]) for code in unknown)
        nor = f", nor {listing(others, 5)}" if others else ""
        raise ValueError(
            f"{name!r} has the level {first}, which the model does not know{nor} "
            f"({so_many_rows(np.isin(codes, unknown).sum())}). "
            f"Its levels are {listing(map(repr, levels))}. {remedy}".strip()
        )
    return np.array([*(places[level] for level in found), -1])[codes]


def check_finite(values: Array, names: list[str]) -> None:
    """Refuse infinite entries in a matrix with the given column names."""
    infinite = np.isinf(values).reshape(len(values), len(names)).any(axis=0)
    if infinite.any():
        raise ValueError(
            f"There are infinite values in {listing(np.array(names)[infinite])}. "
            "Replace them, with NaN if those rows should be dropped."
        )
