"""Tall models with fixed effects, fitted with no second copy of their columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regselect._kernels import newton
from regselect._kernels.columns import Dense
from regselect._kernels.scaling import ROUNDING
from regselect._typing import Array
from regselect.design.sampling import Sampling
from regselect.effects.residuals import Residuals, residuals_of
from regselect.families.observations import Observations
from regselect.solvers.likelihood import Fitter, Optimum, gradient_share
from regselect.solvers.linalg import invert_upper, triangle
from regselect.solvers.problem import Dataset, Problem

#: Newton's method needs no orthonormal basis while the correlations have no eigenvalue below this,
#: and the effects leave this share of each column's length.
DISTINCT = 1e-4


class SweptFit(NamedTuple):
    """A maximum of the likelihood, in the user's units."""

    columns: Array  # those that are not aliased
    coef: Array
    eta: Array  # with the effects
    loss: float
    residual: float  # of the optimality conditions
    root: Array  # times its transpose, the inverse information of ``columns``


def sweeps_by_blocks(dataset: Dataset) -> bool:
    """Whether there are effects, and enough rows for blocks of them to pay."""
    return bool(dataset.obs.effects) and dataset.exog.rows >= 2 * (dataset.exog.width + 2)


def fit_by_blocks(dataset: Dataset) -> SweptFit | None:
    """The unpenalized fit, unless it needs the general solver's basis or its care of runaways."""
    if not sweeps_by_blocks(dataset):
        return None
    return SweptSquares(dataset).fit() if dataset.family.quadratic else _fit_counts(dataset)


class SweptSquares:
    """Least squares, reduced by QR to a square ``problem`` that is free of the effects."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, obs = dataset, dataset.obs
        self.x = residuals_of(obs.sweep, dataset.exog.values.T)
        self.y = residuals_of(obs.sweep, obs.net)
        self.problem = self._square(triangle(np.vstack(self.x.each_block(self._root)).T.copy()))

    def _root(self, rows: slice) -> Array:
        stacked = np.empty((self.dataset.exog.width + 1, rows.stop - rows.start))
        self.x.block(rows, stacked[:-1])
        self.y.block(rows, stacked[-1:])
        if ((weights := self.dataset.obs.weights[rows]) != 1).any():
            stacked *= np.sqrt(weights)
        return triangle(stacked)

    def _square(self, root: Array) -> Problem:
        values, squares, ones = root.T.copy(), (root**2).sum(axis=0), np.ones(len(root))
        obs = Observations(values[-1:], Sampling(ones), ones, np.zeros(len(root)))
        problem = _scaled(self.dataset, self.x, squares[:-1])
        columns = values[:-1] * ((problem.norm > 0) / problem.scale)[:, None]
        y_scale = float(self.y.moments(squares[-1:])[1][0]) or 1.0
        return replace(problem, obs=obs, matrix=Dense(columns), y_scale=y_scale)

    def fit(self) -> SweptFit:
        problem, obs = self.problem, self.dataset.obs
        best = Fitter(problem).fit_by_precedence(self.dataset.exog.precedence)
        assert best.root is not None
        coef, eta, scale = np.zeros(problem.width), obs.y.copy(), problem.scale[best.columns]
        coef[best.columns] = best.coef[:, 0] / scale

        def subtract_residuals(rows: slice) -> None:
            eta[:, rows] -= self.y.block(rows) - coef @ self.x.block(rows)

        self.x.each_block(subtract_residuals)
        y = problem.obs.y
        left, initial = (np.abs(problem.values @ v.T).max(initial=0.0) for v in (y - best.eta, y))
        residual = gradient_share(problem.total_weight, left, initial, (y**2).sum())
        root = invert_upper(best.root)
        return SweptFit(best.columns, coef, eta, best.loss, residual, root / scale[:, None])


class SweptFitter(Fitter):
    """Fits subsets of sparse columns, which are made dense and swept only then."""

    def values(self, columns: Array) -> Array:
        return self.problem.obs.sweep.residuals(super().values(columns))

    def fit_directly(self, columns: Array, start: Array | None = None) -> Optimum:
        return self.fit(columns, start)


def _scaled(dataset: Dataset, swept: Residuals, squares: Array) -> Problem:
    """A problem with no matrix yet, from the sums of squares that the effects leave."""
    obs, (mean, sd) = dataset.obs, swept.moments(squares)
    varies, total = sd > ROUNDING * np.abs(mean), float(obs.weights.sum())
    scale, norm = np.where(varies, sd, 1.0), varies * np.sqrt(total / obs.nobs)
    scaling = mean, scale, norm, np.zeros(1), 1.0
    problem = Problem(dataset.family, obs, None, obs.nobs, total, False, *scaling)
    left = np.sqrt(squares) / scale > problem.aliasing().own
    return replace(problem, norm=norm * left, absorbed=obs.absorbed)


def _fit_counts(dataset: Dataset) -> SweptFit | None:
    """Newton's method on the columns as they are, if they are far from collinear throughout."""
    family, obs = dataset.family, dataset.obs
    null_scores = family.pooled().score(obs, family.start(obs)[:, None] + obs.offset)
    swept = residuals_of(obs.sweep, dataset.exog.values.T)
    products, columns = swept.rough_products(null_scores[0]), swept.columns
    problem, initial = _scaled(dataset, swept, products.diagonal()), products[:, -1]
    null_squares = (null_scores**2 / obs.weights).sum()
    lengths = np.hypot(problem.centre, problem.scale)
    if _inverse_root(products[:, :-1], lengths * np.sqrt(problem.total_weight)) is None:
        return None
    counts, start = obs.counts, np.zeros(swept.width)
    best = counts.maximize(columns, obs.offset, start, np.zeros((0, 0)), problem.scale)
    if best.status != newton.CONVERGED:
        return None
    means = counts.means(best.eta)
    products = residuals_of(counts.effects.sweep(means), columns).products(counts.counts - means)
    if (root := _inverse_root(products[:, :-1], lengths * np.sqrt(means.sum()))) is None:
        return None
    gradients = np.abs([products[:, -1], initial]) / problem.scale
    left, largest = gradients.max(axis=1, initial=0.0)
    residual = gradient_share(problem.total_weight, left, largest, null_squares)
    return SweptFit(np.arange(swept.width), best.coef, best.eta[None], best.loss, residual, root)


def _inverse_root(products: Array, lengths: Array) -> Array | None:
    """A root of the inverse, unless cross-products of columns so long have lost too many digits."""
    left = np.sqrt(products.diagonal())
    if not (left > DISTINCT * lengths).all():
        return None
    shares, axes = np.linalg.eigh(products / left / left[:, None])
    return axes / np.sqrt(shares) / left[:, None] if (shares > DISTINCT).all() else None
