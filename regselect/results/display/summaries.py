"""The pieces of a fitted model's summary."""

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._typing import Labelled
from regselect.design.layout import Layout
from regselect.design.schema import Schema
from regselect.results.display.tables import MAX_ROWS, Table, frame_table
from regselect.results.selection import ModelLike, Selection
from regselect.solvers.estimate import Estimate


def model_facts(model: ModelLike, selection: Selection, chosen: str, nobs: float) -> dict[str, str]:
    sizes = {"Columns used": chosen, "No. Observations": f"{nobs:.10g}"}
    response = {"Dep. Variable": model.schema.response[:28]}
    return response | model.facts() | selection.facts | sizes


def degrees_of_freedom(model: float, residual: float, shrunken: bool) -> dict[str, str]:
    if shrunken:
        return {"Effective Df": f"{model:.5g}", "Df Residuals": f"{residual:.1f}"}
    return {"Df Model": f"{model:.5g}", "Df Residuals": f"{residual:.8g}"}


def non_zero(params: Labelled) -> pd.DataFrame:
    frame = params.to_frame("coef") if params.ndim == 1 else params
    return frame[frame.to_numpy().any(axis=1)]


def with_adjusted(table: pd.DataFrame, schema: Schema, pvalues: pd.Series) -> pd.DataFrame:
    """A table of coefficients, in which each column has its term's adjusted p-value."""
    by_term = dict(zip(pvalues.index.tolist(), pvalues.tolist()))
    by_column = {
        name: by_term[schema.term_names[t]] for name, t in zip(schema.names, schema.term_of)
    }
    adjusted = [by_column.get(name, np.nan) for name in table.index.get_level_values(-1).tolist()]
    return pd.DataFrame(np.c_[table.to_numpy(), adjusted], table.index, [*table.columns, "P adj."])


def by_output(table: pd.DataFrame, prefix: str) -> list[Table]:
    if table.index.nlevels == 1:
        return [_unpenalized_table(table)]
    parts = (table.loc[k].rename_axis(f"{prefix}{k}") for k in table.index.unique(0))
    return list(map(_unpenalized_table, parts))


def _unpenalized_table(frame: pd.DataFrame) -> Table:
    table = frame_table(frame, most=len(frame))
    table.spread = "std err" in frame
    return table


def shrunken_table(frame: pd.DataFrame, params: Labelled, schema: Schema) -> Table:
    """If the rows are too many, the terms with the most of them hide their smallest."""
    table = frame_table(frame)
    if table.excerpt:
        term_of = {name: schema.term_names[t] for name, t in zip(schema.names, schema.term_of)}
        terms = np.array([term_of.get(name, name) for name in frame.index])
        sizes = pd.DataFrame(params).abs().max(axis=1).loc[frame.index]
        ranks = sizes.groupby(terms).rank(method="first", ascending=False)
        table.cut(sorted(ranks.to_numpy().argsort(kind="stable")[:MAX_ROWS]), ": see params")
    return table


def not_selected(candidates: list[str], selected: list[str]) -> list[str]:
    chosen = set(selected)
    dropped = [term for term in candidates if term not in chosen]
    return [f"Not selected: {listing(dropped)}."] if dropped else []


def troubles(estimate: Estimate, layout: Layout) -> list[str]:
    said = []
    if estimate.aliased:
        aliased = listing(layout.names_of(estimate.aliased))
        said.append(f"Aliased with other columns, and set to zero: {aliased}.")
    if estimate.separated:
        remedy = "Firth's estimates" if estimate.family.has_firth else "from a weak ridge"
        said.append(
            "The data are separated, so the maximum-likelihood estimate does not exist. Columns "
            f"that ran away: {listing(layout.names_of(estimate.runaway))}. The coefficients are "
            f"{remedy}; the log-likelihood and the criteria use the likelihood's supremum."
        )
    return said
