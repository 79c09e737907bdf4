"""Penalized likelihood-ratio tests of Firth's estimates (Heinze and Schemper 2002)."""

import numpy as np
from scipy import optimize

from regselect._typing import Array
from regselect.solvers.likelihood import Fitter, Optimum
from regselect.solvers.linalg import invert_upper, triangle
from regselect.solvers.problem import Problem

#: The step in the linear predictor by which the weights are differentiated.
DIFFERENCE = 1e-5
#: A fit has converged once its gradient is this short, in units of standard errors.
FLAT = 1e-4


def penalized_gain(fitter: Fitter, large: Optimum, small: Optimum) -> float:
    """Twice what the penalized log-likelihood loses with the smaller fit's columns alone.

    Both fits are under the larger one's prior, so the test depends on no column's units.
    """
    assert large.root is not None
    prior = fitter.basis(fitter.values(large.columns), large.root)
    fits = fitter.finite(large), fitter.finite(small)
    least = [_least(fitter.problem, prior, fitter.values(fit.columns), fit.eta) for fit in fits]
    return 2 * (least[1] - least[0])


def _least(problem: Problem, prior: Array, columns: Array, start: Array) -> float:
    """The least penalized loss that moves along some columns reach from a linear predictor."""
    if not len(columns):
        return _penalized(problem, prior, start)[0]
    weights = problem.family.expected_weights(problem.obs, start)
    axes = invert_upper(triangle(columns * np.sqrt(weights))).T @ columns

    def objective(move: Array) -> tuple[float, Array]:
        value, score = _penalized(problem, prior, start + move @ axes)
        return value, -axes @ score

    found = optimize.minimize(objective, np.zeros(len(axes)), jac=True, method="BFGS", tol=1e-6)
    return float(found.fun) if np.abs(found.jac).max() < FLAT else np.nan


def _penalized(problem: Problem, prior: Array, eta: Array) -> tuple[float, Array]:
    """The loss less the log of Jeffreys' prior for some columns, and its downhill slope by row."""
    family, obs = problem.family, problem.obs
    loss, at = family.derivatives(obs, eta)
    down, weights, up = (family.expected_weights(obs, eta + d * DIFFERENCE) for d in (-1, 0, 1))
    root = triangle(prior * np.sqrt(weights))
    forms = ((invert_upper(root).T @ prior) ** 2).sum(axis=0)
    score = at.score[0] + forms * (up - down) / (4 * DIFFERENCE)
    return loss - np.log(np.abs(root.diagonal())).sum(), score
