"""The uncertainty of a Cox model's survival curves, by Tsiatis's variance."""

import numpy as np

from regselect._checks import check_choice
from regselect._typing import Array, Matrix, dense
from regselect.families.risk_sets import RiskSets


def curve_moments(sets: RiskSets) -> list[Array]:
    """For each stratum, a row for each event time.

    The row has the variance of the log of the cumulative hazard, were the coefficients known,
    and then the columns' means over the risk sets so far, weighted by the hazard.
    """
    parts = np.column_stack([np.ones(len(sets.slot)), 1 / sets.sizes, sets.means + sets.centre])
    strata = sets.by_stratum(sets.accumulated(parts * sets.hazards[:, None]))
    ratios = ((sums[1:, 0], sums[1:, 1:] / sums[1:, :1]) for sums in strata)
    return [np.column_stack([means[:, 0] / hazard, means[:, 1:]]) for hazard, means in ratios]


def log_hazard_errors(exog: Matrix, moments: Array, cov: Array) -> Array:
    """By row and time, the error of the log of the cumulative hazard, from `curve_moments`."""
    rows, means = dense(exog) - moments[0, 1:], moments[:, 1:] - moments[0, 1:]
    pulled = rows @ cov
    variances = (pulled * rows).sum(axis=1)[:, None] - 2 * pulled @ means.T
    return np.sqrt(variances + (means @ cov * means).sum(axis=1) + moments[:, 0])


def bands(hazard: Array, errors: Array, critical: float, conf_type: str) -> dict[str, Array]:
    """Survival with its error and limits, from cumulative hazards and the errors of their logs."""
    check_choice("conf_type", conf_type, ("log", "log-log", "plain"))
    hazard = np.minimum(hazard, 1e100)  # An infinite one would give NaN for a survival of zero.
    survival, reach = np.exp(-hazard), np.multiply.outer([critical, -critical], errors)
    with np.errstate(over="ignore"):
        if conf_type == "log":
            limits = np.exp(-hazard * (1 + reach))
        elif conf_type == "log-log":
            limits = np.exp(-hazard * np.exp(reach))
        else:
            limits = survival * (1 - hazard * reach)
    lower, upper = np.clip(limits, 0, 1)
    return {"survival": survival, "se": survival * hazard * errors, "lower": lower, "upper": upper}
