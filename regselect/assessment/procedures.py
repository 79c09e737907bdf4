"""Models and selectors, made ready to run on some of the rows, in any process."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import as_tuple, by_name
from regselect._typing import Array
from regselect.design.rows import Rows
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.selection.base import Selector
from regselect.selection.folds import Folds, are_pairs, group_codes, is_loo, positions_of

#: A selector, or None for the full model.
Procedure = Selector | None


def read_procedure(item: object) -> Procedure:
    if item is None or (isinstance(item, str) and item == "full"):
        return None
    if not isinstance(item, Selector):
        raise TypeError(
            f"Expected a selector such as rs.LassoCV(), or 'full' for the full model, not {item!r}."
        )
    return item


def read_procedures(selectors: object) -> dict[Hashable, Procedure]:
    """One selector, a list or a dict of them, by name."""
    if isinstance(selectors, Mapping):
        named = {name: read_procedure(item) for name, item in selectors.items()}
    else:
        named = by_name(map(read_procedure, as_tuple(selectors)), describe)
    if not named:
        raise ValueError("selectors is empty. Pass at least one selector, or 'full'.")
    return named


def describe(procedure: Procedure) -> str:
    """A short name: the selector with its options, or without them if they are long."""
    if procedure is None:
        return "full"
    text = repr(procedure).removesuffix("()")
    return text if len(text) <= 40 and "<" not in text else type(procedure).__name__


def name_index(names: Iterable[Hashable], title: str) -> pd.Index:
    return pd.Index(list(names), name=title, tupleize_cols=False)


def fit(procedure: Procedure, model: Model) -> Results:
    return model.fit() if procedure is None else procedure.fit(model)


def columns_of(found: Results | Selection, model: Model) -> Array:
    """The positions in a model of what was selected from it, or from a restriction of it."""
    places = {name: j for j, name in enumerate(model.schema.names)}
    return np.array([places[name] for name in found.selected], dtype=np.int64)


def choose(procedure: Procedure, model: Model) -> Array:
    """The columns that a procedure selects. They are not fitted, unless it has its own ``fit``."""
    if procedure is not None and type(procedure).fit is Selector.fit:
        return columns_of(procedure.select(model), model)
    return columns_of(fit(procedure, model), model)


def slim(model: Model) -> Model:
    """The model's arrays and terms, without the user's frame, index or formula environment."""
    rows = Rows.of(pd.RangeIndex(model.dataset.exog.rows), labelled=False)
    return model.assemble(model.schema.without_code(), model.dataset, rows)


def with_row_labels(value: Any, model: Model) -> Any:
    """Selectors whose per-row options, such as groups, are arrays that suit `slim`'s model."""
    if isinstance(value, dict):
        return {name: with_row_labels(item, model) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_row_labels(item, model) for item in value]
    if not isinstance(value, Selector | Folds):
        return value
    changes = {}
    for name in {"cv", "groups", "stratify", "selectors"} & {item.name for item in fields(value)}:
        option = getattr(value, name)
        if name == "selectors" or isinstance(option, Folds):
            changes[name] = with_row_labels(option, model)
        elif are_pairs(option):
            changes[name] = positions_of(option, model.rows)
        elif name == "groups" and option is not None:
            changes[name] = group_codes(option, model)
        elif np.ndim(option) == 1 or (
            isinstance(option, str) and not (name == "cv" and is_loo(option))
        ):
            changes[name] = model.rows.column(option, name).to_numpy()
    return replace(value, **changes) if changes else value
