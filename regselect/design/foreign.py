"""Polars and Arrow data as pandas' own."""

from typing import Any

import numpy as np
import pandas as pd


def to_pandas(data: Any) -> Any:
    """A Polars or Arrow frame or column as pandas' own. Anything else is returned as it is."""
    if not hasattr(data, "to_pandas"):
        return data
    if hasattr(data, "get_columns"):
        return pd.DataFrame({column.name: _from_polars(column) for column in data.get_columns()})
    if hasattr(data, "null_count") and hasattr(data, "dtype"):
        return _from_polars(data)
    converted = data.to_pandas()
    if isinstance(converted, pd.Series):
        return _from_arrow(converted, data)
    places = {name: j for j, name in enumerate(getattr(data, "column_names", ()))}
    for place, (name, dtype) in enumerate(converted.dtypes.items()):
        source = data.column(places[name]) if name in places else None
        if source is not None and (source.null_count or dtype == "category"):
            converted.isetitem(place, _from_arrow(converted.iloc[:, place], source))
    return converted


def _from_polars(column: Any) -> pd.Series:
    """Polars' own conversion needs pyarrow, and turns integers with gaps into floats."""
    if column.dtype.is_integer() and column.null_count():
        return pd.Series(column.to_list(), name=column.name, dtype="Int64")
    if zone := getattr(column.dtype, "time_zone", None):
        instants = pd.Series(column.to_numpy(), name=column.name).dt.tz_localize("UTC")
        return instants.dt.tz_convert(zone)
    values, kind = column.to_numpy(), type(column.dtype).__name__
    if kind == "Enum":
        values = pd.Categorical(values, column.dtype.categories.to_list(), ordered=True)
    elif kind == "Categorical":
        values = pd.Categorical(values)
    return pd.Series(list(values) if values.ndim > 1 else values, name=column.name)


def _from_arrow(column: pd.Series, source: Any) -> pd.Series:
    """Keep integers whole, and levels in their order unless that is an accident of the rows.

    Arrow's own encoder lists levels as it meets them, under codes of 32 bits.
    """
    kind = getattr(source, "type", None)
    if column.dtype.kind == "f" and "int" in str(kind):
        return pd.Series(source.to_pylist(), column.index, "Int64", column.name)
    if not isinstance(column.dtype, pd.CategoricalDtype) or column.cat.ordered:
        return column
    met = pd.unique(column.cat.codes[column.notna()])
    if getattr(kind, "bit_width", 0) < 32 or not np.array_equal(met, np.arange(len(met))):
        return column
    return column.cat.reorder_categories(column.cat.categories.sort_values())
