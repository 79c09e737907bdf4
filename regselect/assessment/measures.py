"""How well one fit predicts some rows: its accuracy, its discrimination and its calibration."""

from dataclasses import replace

import numpy as np

from regselect._typing import Array
from regselect.design.predictors import Predictors
from regselect.families.base import Family
from regselect.families.observations import Holdout, Observations
from regselect.selection import scoring
from regselect.solvers.likelihood import Fitter
from regselect.solvers.problem import Dataset, standardized


def explained(family: Family, holdout: Holdout[Family]) -> Array:
    """One less the squared error over the variance. Several responses give their mean."""
    obs = holdout.test[0]
    outcome = family.outcome(obs)
    variances = obs.average((outcome - obs.average(outcome)[:, None]) ** 2)
    errors, varies = obs.average(family.held_out_errors(holdout) ** 2), np.ptp(outcome, axis=1) > 0
    if not varies.any():
        raise ValueError("The response is constant, so there is nothing to explain.")
    return 1 - (errors[:, varies] / variances[varies]).mean(axis=1)


def brier(family: Family, holdout: Holdout[Family]) -> Array:
    """The squared error of a trial's probabilities: of the event, or summed over many classes."""
    obs = holdout.test[0]
    shares = family.outcome(obs)
    squares = (shares - family.held_out_means(holdout)) ** 2 + shares * (1 - shares)
    return obs.average(squares.sum(axis=1)) / (2 if len(shares) == 2 else 1)


_SCORES = {
    "r2": explained,
    "mse": scoring.squared_error,
    "auc": scoring.area_under_curve,
    "brier": brier,
    "concordance": scoring.concordance,
}


def regress(family: Family, obs: Observations, columns: Array) -> tuple[float, Array]:
    """The intercept and slopes of a few columns. Those that are constant get a slope of zero."""
    problem = standardized(Dataset(family, Predictors(columns), obs, family.has_intercept))
    fitter, coef = Fitter(problem, precise=True), np.zeros((problem.width, 1))
    everything = np.arange(problem.width)
    if problem.norm.any():
        fit = fitter.finite(fitter.fit(everything, coef))
        coef[fit.columns] = fit.coef
    intercepts, slopes = problem.restore(coef, everything)
    return intercepts.item(), slopes[:, 0]


def recalibration(holdout: Holdout[Family]) -> dict[str, float]:
    """The line, fitted by the model's likelihood, that best mends the linear predictor.

    An offset keeps its coefficient of one, and a constant predictor has a slope of one.
    """
    obs, etas = holdout.test
    eta = etas[0, 0]
    own = eta - obs.offset
    varies = np.ptp(own) > 1e-12 * np.abs(eta).max()
    family, column = holdout.fits[0].pooled(), own[:, None] * varies
    intercept, excess = regress(family, replace(obs, offset=eta), column)
    return {"slope": 1 + excess[0], "intercept": intercept}


def measure(family: Family, holdout: Holdout[Family], at_maximum: bool) -> Array:
    """The family's `measures` on the test rows. No line mends a fit ``at_maximum`` on those."""
    names = family.measures
    found = {name: _SCORES[name](family, holdout)[0] for name in names if name in _SCORES}
    if "slope" in names:
        found |= {"slope": 1.0, "intercept": 0.0} if at_maximum else recalibration(holdout)
    if unknown := [name for name in names if not np.isfinite(found[name])]:
        raise ValueError(f"The {unknown[0]} of the fit is not finite.")
    return np.array([found[name] for name in names])
