"""The effective parameters of sparse columns beside fixed effects, by bands of clusters."""

from dataclasses import replace

import numpy as np

from regselect._cached import cached_property
from regselect._typing import Array
from regselect.effects.residuals import Residuals, SparseResiduals, residuals_of
from regselect.families.absorbed import AbsorbedGaussian
from regselect.families.base import Family
from regselect.families.gaussian import Gaussian
from regselect.solvers.clusters import Clusters, trace_by_parts, ways_of
from regselect.solvers.estimate import Estimate
from regselect.solvers.influence import COPIES
from regselect.solvers.likelihood import Fitter
from regselect.solvers.linalg import invert_upper
from regselect.solvers.problem import Dataset, Problem
from regselect.solvers.swept import SweptSquares, sweeps_by_blocks


def suits_bands(dataset: Dataset) -> bool:
    """Whether there are effects, and sparse columns too tall to sweep whole."""
    return dataset.exog.compact and sweeps_by_blocks(dataset)


def weighted_squares(dataset: Dataset, weights: Array) -> SweptSquares:
    """The least squares of a dataset's columns under some working weights."""
    obs = replace(dataset.obs, precision=weights / dataset.obs.frequency)
    return SweptSquares(replace(dataset, family=AbsorbedGaussian(), obs=obs))


class SweptCharges:
    """What `Charges` gives, with no dense copy of the columns."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.ways = dataset, ways_of(dataset.obs.sampling)

    @cached_property
    def _squares(self) -> SweptSquares:
        return SweptSquares(self.dataset)

    def least_squares(self, columns: Array) -> float:
        squares, obs = self._squares, self.dataset.obs
        coef, root, loss = solved(squares, columns)
        df = obs.absorbed + root.shape[1]
        if not (obs.absorbed < df <= obs.nobs - 1 and 2 * loss > Gaussian().rounding(obs)):
            return float(df)
        scores = squares.residuals(coef)[0] * obs.weights / np.sqrt(2 * loss / (obs.nobs - df))
        return self._count(squares.x, root, scores, df)

    def likelihood(self, columns: Array, family: Family, eta: Array, df: float) -> float:
        obs = self.dataset.obs
        if not (len(columns) and (scale := family.scale(obs, eta, df)) > 0):
            return float(df)
        at = family.derivatives(obs, eta)[1]
        squares = weighted_squares(self.dataset.select(columns), at.curvature[0])
        root = solved(squares, np.arange(len(columns)))[1]
        return self._count(squares.x, root, at.score[0] / np.sqrt(scale), df)

    def shrunken(self, fit: Estimate, problem: Problem, free: Array, root: Array) -> float:
        """The count of a penalized fit, from a root of the inverse curvature of what is free."""
        coefs = np.zeros((root.shape[1], problem.width, 1))
        coefs[:, free, 0] = root.T
        root = problem.restore(coefs, np.arange(problem.width))[1][..., 0].T
        obs, used = self.dataset.obs, np.flatnonzero(root.any(axis=1))
        assert obs.effects
        at, columns = fit.family.derivatives(obs, fit.eta)[1], self.dataset.select(used).exog.values
        swept = residuals_of(obs.effects.sweep(at.curvature[0]), columns.T)
        scores = at.score[0] / np.sqrt(fit.scale)
        pull = scores @ columns @ root[used] / obs.nobs  # the penalty's, on each observation
        return self._count(swept, root[used], scores, fit.df, pull)

    def _count(
        self, swept: Residuals, root: Array, scores: Array, df: float, pull: Array | None = None
    ) -> float:
        if not root.size:
            return float(df)
        assert isinstance(swept, SparseResiduals)
        whitened, roots = swept.combinations(root), np.sqrt(swept.sweep.weights)

        def trace(part: Clusters, rows: Array) -> float:
            left = whitened.at(rows)
            own = left * scores[rows, None]
            if pull is not None:
                own -= np.outer(part.frequency, pull)
            left *= roots[rows, None]
            return part.trace(left[:, None], own)

        total = trace_by_parts(self.ways, trace, lambda height: COPIES * height * root.shape[1])
        return max(float(df), self.dataset.obs.absorbed + total)


def solved(squares: SweptSquares, columns: Array) -> tuple[Array, Array, float]:
    """Some columns' slopes and a root of their inverse information, among all; and their loss."""
    problem = squares.problem
    fit, scale = Fitter(problem).fit(columns), problem.scale
    assert fit.root is not None
    coef, root = np.zeros(problem.width), np.zeros((problem.width, len(fit.columns)))
    coef[fit.columns], root[fit.columns] = fit.coef[:, 0], invert_upper(fit.root)
    return coef / scale, root / scale[:, None], fit.loss
