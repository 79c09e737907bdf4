"""Odds, rate and hazard ratios."""

import numpy as np
import pandas as pd

from regselect._checks import check_between, listing
from regselect.results.fitted import Fitted
from regselect.results.inference.adjusted import Adjusted
from regselect.results.inference.evidence import withheld_note

WHERE_RATIOS_EXIST = (
    "exp(coefficient) is an odds, rate or hazard ratio only under a logit, log or cloglog link, "
    "or in a Cox model"
)


def ratio_table(fit: Fitted, alpha: float, adjusted: Adjusted | None) -> pd.DataFrame:
    """The exponentials of the selected columns' coefficients, a class after another."""
    check_between("alpha", alpha, 0, 1)
    _check_meaning(fit)
    estimate, schema, columns = fit.estimate, fit.model.schema, fit._columns
    family, slopes = estimate.family, fit.layout.split(estimate.coef)[1][columns]
    if family.free_outputs.start and estimate.shrunken:  # It has no reference class.
        slopes = slopes - slopes[:, :1]
    logs = slopes[:, -len(family.free_outputs) :].T
    aliased = np.isin(columns + fit.layout.first, estimate.aliased)
    figures = np.full((logs.size, 4), np.nan)
    figures[:, 0] = np.where(aliased, np.nan, logs).ravel()
    if not (estimate.shrunken or (adjusted and adjusted.obstacle)):
        tests = np.c_[fit._wald.intervals(alpha), fit._wald.pvalues]
        figures[:, 1:] = tests[fit.layout.positions(columns).T.ravel()]
    with np.errstate(over="ignore"):
        figures[:, :3] = np.exp(figures[:, :3])
    index = pd.Index([schema.names[j] for j in columns])
    if len(logs) > 1:
        index = pd.MultiIndex.from_product([family.layout(schema).outputs, index])
    table = pd.DataFrame(figures, index, ["ratio", "lower", "upper", "pvalue"])
    if adjusted:
        by_column = adjusted.pvalues[[schema.term_names[t] for t in schema.term_of[columns]]]
        table["pvalue_adjusted"] = np.tile(by_column, len(logs))
    if notes := _notes(fit, adjusted):
        table.attrs["note"] = " ".join(notes)
    return table


def _notes(fit: Fitted, adjusted: Adjusted | None) -> list[str]:
    notes = [withheld_note(adjusted)] if adjusted and adjusted.obstacle else []
    if runaway := [name for name in fit._runaway if name in fit.selected]:
        remedy = "Firth's penalty" if fit.family.has_firth else "a weak ridge"
        notes.append(
            f"The data are separated, so they give no finite ratio for {listing(runaway)}. Those "
            f"shown come from {remedy}, and can even lie on the wrong side of 1."
        )
    return notes


def _check_meaning(fit: Fitted) -> None:
    family = fit.estimate.family
    if not family.ratio_name:
        raise ValueError(
            f"The family {family.name} has no ratios: {WHERE_RATIOS_EXIST}. Read params, or "
            "see plot('effects')."
        )
    if family.has_intercept and fit.estimate.spans_constant and not fit.model.schema.intercept:
        raise ValueError(
            "Some columns stand in for the intercept, so their exponentials are baselines, and "
            "not ratios. Fit the model with an intercept."
        )
