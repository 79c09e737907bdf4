"""Tall models with fixed effects, fitted with no second copy of their columns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regselect._kernels import newton
from regselect._kernels.columns import Dense
from regselect._kernels.scaling import ROUNDING
from regselect._typing import Array
from regselect.design.predictors import check_entries
from regselect.design.sampling import Part, Sampling
from regselect.effects.residuals import Residuals, SparseResiduals, residuals_of
from regselect.families.observations import Observations
from regselect.solvers.likelihood import Fitter, gradient_share
from regselect.solvers.linalg import invert_upper
from regselect.solvers.problem import Dataset, Problem, standardized
from regselect.solvers.swept_factor import swept_factor

#: Newton's method needs no orthonormal basis while the correlations have no eigenvalue below this,
#: and the effects leave this share of each column's length.
DISTINCT = 1e-4
#: A smaller share of some cross-products is rounding.
NOTHING = 1e-13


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


def without_filling(dataset: Dataset, part: Part | None, unit_scale: bool) -> Problem:
    """`standardized`, but square if effects would be swept out of tall sparse columns."""
    if dataset.exog.compact and dataset.family.quadratic and sweeps_by_blocks(dataset):
        check_entries(dataset.exog.width, dataset.exog.width)
        if part:
            dataset = replace(
                dataset, exog=dataset.exog.part(part.rows), obs=dataset.obs.take(part)
            )
        return SweptSquares(dataset, unit_scale).problem
    return standardized(dataset, part, unit_scale)


def fit_by_blocks(dataset: Dataset) -> SweptFit | None:
    """The unpenalized fit, unless it needs the general solver's basis or its care of runaways."""
    if not sweeps_by_blocks(dataset):
        return None
    return SweptSquares(dataset).fit() if dataset.family.quadratic else _fit_counts(dataset)


@dataclass(frozen=True, kw_only=True)
class SquareProblem(Problem):
    """A few rows that have the cross-products of some swept columns."""

    residuals: Residuals

    @property
    def height(self) -> int:
        return self.residuals.rows

    def unswept(self, columns: Array) -> Array:
        """The swept columns, beside a root of the orthogonal part that the effects took."""
        swept, whole = self.residuals, self.norm[columns] * self.scale[columns] * np.sqrt(self.nobs)
        assert isinstance(swept, SparseResiduals)
        shift, units = (self.centre - swept.origin)[columns], 1 / np.where(whole, whole, np.inf)
        taken = swept.explained[np.ix_(columns, columns)]
        taken -= self.total_weight * np.outer(shift, shift)
        shares, axes = np.linalg.eigh(taken * np.outer(units, units))
        root = self.norm[columns, None] * axes * np.sqrt(shares * (shares > NOTHING))
        return np.hstack([super().unswept(columns), root])


class SweptSquares:
    """Least squares, reduced to a square ``problem`` that is free of the effects."""

    def __init__(self, dataset: Dataset, unit_scale: bool = True) -> None:
        self.dataset, obs = dataset, dataset.obs
        self.x = residuals_of(obs.sweep, dataset.exog.values.T)
        self.y = residuals_of(obs.sweep, obs.net)
        self.problem = self._square(swept_factor(self.x, self.y), unit_scale)

    def _square(self, root: Array, unit_scale: bool) -> Problem:
        values, squares, ones = root.T.copy(), (root**2).sum(axis=0), np.ones(len(root))
        obs = Observations(values[-1:], Sampling(ones), ones, np.zeros(len(root)))
        problem = _scaled(self.dataset, self.x, squares[:-1])
        if not unit_scale:
            problem = replace(
                problem, norm=problem.norm * problem.scale, scale=np.ones(self.x.width)
            )
        columns = values[:-1] * ((problem.norm > 0) / problem.scale)[:, None]
        y_scale = float(self.y.moments(squares[-1:])[1][0]) or 1.0
        problem = replace(problem, obs=obs, matrix=Dense(columns), y_scale=y_scale)
        return SquareProblem(**vars(problem), residuals=self.x)

    def fit(self) -> SweptFit:
        problem, obs = self.problem, self.dataset.obs
        best = Fitter(problem).fit_by_precedence(self.dataset.exog.precedence)
        assert best.root is not None
        coef, scale = np.zeros(problem.width), problem.scale[best.columns]
        coef[best.columns] = best.coef[:, 0] / scale
        eta = self.residuals(coef)
        np.subtract(obs.y, eta, out=eta)
        y = problem.obs.y
        left, initial = (np.abs(problem.values @ v.T).max(initial=0.0) for v in (y - best.eta, y))
        residual = gradient_share(problem.total_weight, left, initial, (y**2).sum())
        root = invert_upper(best.root)
        return SweptFit(best.columns, coef, eta, best.loss, residual, root / scale[:, None])

    def residuals(self, coef: Array) -> Array:
        """What some slopes and their best effects leave of the response."""
        left = self.y.block(slice(0, self.y.rows))
        self.x.add_combination(-coef, left)
        return left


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
