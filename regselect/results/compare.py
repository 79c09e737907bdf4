"""Fitted models side by side."""

import math
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd
from scipy import special

from regselect._checks import by_name, check_choice
from regselect.criteria import INFORMATION_CRITERIA
from regselect.results.inference.nested import check_comparable
from regselect.results.results import Results

Fits = Mapping[Hashable, Results] | Iterable[Results]


def compare(results: Fits, criterion: str = "aic") -> pd.DataFrame:
    """Rank fitted models by information criteria.

    Parameters
    ----------
    results : dict or list of Results
        Fits of the same response on the same rows, with the same groups and sampling weights.
    criterion : {"aic", "aicc", "bic"}
        What to sort and to weight by.

    Returns
    -------
    DataFrame
        For each model its size in columns, ``df_model``, ``llf``, the three criteria, their
        differences from the best, and its ``weight``, which for AIC is the Akaike weight.
        Beside a `MixedLM`, whose criteria count the residual variance, those of the others do too.
    """
    check_choice("criterion", criterion, INFORMATION_CRITERIA)
    named = by_name(results, lambda fit: getattr(fit, "title", ""))
    if not named or not all(isinstance(fit, Results) for fit in named.values()):
        raise TypeError("compare takes a dict or a list of regselect results.")
    (first_name, first), *others = named.items()
    for name, fit in others:
        check_comparable(first, fit, f"{first_name!r} and {name!r}")
    _check_restricted(named)
    with_scale = any(fit.family.scale_in_extras for fit in named.values())
    rows = [_figures(fit, with_scale) for fit in named.values()]
    names = pd.Index(named, name="model", tupleize_cols=False)
    table = pd.DataFrame(rows, names, ["size", "df_model", "llf", *INFORMATION_CRITERIA])
    for name in INFORMATION_CRITERIA:
        table[f"delta_{name}"] = table[name] - table[name].min()
    table["weight"] = special.softmax(-np.asarray(table[f"delta_{criterion}"]) / 2)
    # A narrow terminal hides the middle columns.
    first_columns = ["size", "aic", "bic"]
    table = table[first_columns + table.columns.drop(first_columns).tolist()]
    return table.sort_values([criterion, "size"], kind="stable")


def _figures(fit: Results, with_scale: bool) -> list[float]:
    """A row of the table. ``with_scale`` charges for a scale that the fit's criteria leave out."""
    more = with_scale and fit.family.estimates_scale and not fit.family.counts_scale
    charges = {"aic": 2.0, "aicc": 2.0, "bic": math.log(fit.context.sample_size)}
    criteria = [getattr(fit, name) + more * charges[name] for name in INFORMATION_CRITERIA]
    return [len(fit.selected), fit.df_model, fit.llf_ml, *criteria]


def _check_restricted(named: Mapping[Hashable, Results]) -> None:
    restricted = [name for name, fit in named.items() if fit.llf != fit.llf_ml]
    fixed = {(fit.layout.first, frozenset(fit.selected)) for fit in named.values()}
    if restricted and len(fixed) > 1:
        raise ValueError(
            f"{restricted[0]!r} was fitted by REML, whose likelihood cannot compare different "
            "fixed effects. Use fit(reml=False)."
        )
