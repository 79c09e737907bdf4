"""Models and selectors, made ready to run on some of the rows, in any process."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import as_tuple, by_name
from regselect._typing import Array
from regselect.design.encoders import ArrayEncoder
from regselect.design.rows import Rows
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.selection.base import Selector
from regselect.selection.folds import Folds, are_pairs, make_splits

#: A selector, or None for the full model.
Procedure = Selector | None


def check_model(model: Any, caller: str) -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"{caller} takes a regselect model, such as rs.OLS(y, X), not {type(model).__name__}."
        )


def read_procedure(item: Any) -> Procedure:
    if item is None or (isinstance(item, str) and item == "full"):
        return None
    if not isinstance(item, Selector):
        raise TypeError(
            f"Expected a selector such as rs.LassoCV(), or 'full' for the full model, not {item!r}."
        )
    return item


def read_procedures(selectors: Any) -> dict[Any, Procedure]:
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


def name_index(names: Iterable[Any], title: str) -> pd.Index:
    return pd.Index(list(names), name=title, tupleize_cols=False)


def fit(procedure: Procedure, model: Model) -> Results:
    return model.fit() if procedure is None else procedure.fit(model)


def chosen_columns(results: Results, model: Model) -> Array:
    """The positions in ``model`` of the columns that some results selected."""
    names = results.design.names
    if names is model.design.names:
        return results._columns
    places = {name: j for j, name in enumerate(model.design.names)}
    return np.array([places[names[j]] for j in results._columns], dtype=np.int64)


@dataclass
class _Structure(ArrayEncoder):
    """What searches need to know of a formula's terms, without the code that builds them."""

    factors_of: dict[str, tuple[str, ...]]
    contrasts: set[str]

    def restricted(self, terms: list[str]) -> "_Structure":
        return self

    def factors(self, terms: list[str]) -> list[tuple[str, ...]]:
        return [self.factors_of[term] for term in terms]

    def has_contrast(self, term: str) -> bool:
        return term in self.contrasts


def slim(model: Model) -> Model:
    """The model's arrays and terms, without the user's frame, index or formula environment."""
    design, encoder = model.design, model.design.encoder
    if not isinstance(encoder, ArrayEncoder):
        terms = design.term_names
        factors = dict(zip(terms, encoder.factors(terms)))
        contrasts = set(filter(encoder.has_contrast, terms))
        encoder = _Structure(design.names, True, None, factors, contrasts)
    rows = Rows.of(pd.RangeIndex(design.exog.shape[0]), labelled=False)
    design = replace(design, encoder=encoder, rows=rows, offsets=[], variables={}, source=None)
    return model.assemble(design, model.family, model.dataset.obs)


def with_row_labels(value: Any, model: Model) -> Any:
    """Selectors whose per-row options, such as groups, are arrays that suit `slim`'s model."""
    if isinstance(value, dict):
        return {name: with_row_labels(item, model) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_row_labels(item, model) for item in value]
    if not isinstance(value, Selector | Folds) or not is_dataclass(value):
        return value
    changes = {}
    for name in {"cv", "groups", "stratify", "selectors"} & {item.name for item in fields(value)}:
        option = getattr(value, name)
        if name == "selectors" or isinstance(option, Folds):
            changes[name] = with_row_labels(option, model)
        elif are_pairs(option):
            changes[name] = make_splits(option, model)
        elif np.ndim(option) == 1 or (isinstance(option, str) and name != "cv"):
            changes[name] = model.column(option, name).to_numpy()
    return replace(value, **changes) if changes else value
