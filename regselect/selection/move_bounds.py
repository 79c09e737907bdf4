"""Bounds on what a likelihood gains or loses with a block of columns, which take no new fit."""

import numpy as np

from regselect._kernels import loss_bounds
from regselect._kernels.losses import Derivatives
from regselect._kernels.tolerances import TINY
from regselect._threads import interruptible
from regselect._typing import Array
from regselect.solvers.likelihood import Fitter, Optimum

#: A Hessian whose condition is worse than this has too few digits for a bound.
CONDITION = 1e9


class MoveBounds:
    """The bounds round a fit that converged. They hold unless ``shape`` is unknown."""

    def __init__(self, fitter: Fitter, independent: bool) -> None:
        self.fitter, self.problem, self.family = fitter, fitter.problem, fitter.family
        self.independent, known = independent, self.family.self_concordant
        self.shape = loss_bounds.shape_of(fitter.loss) if known else loss_bounds.UNKNOWN

    def _hessian(self, best: Optimum, at: Derivatives) -> Array | None:
        """A fit's Hessian in the problem's columns, if it has enough digits for a bound."""
        hessian = best.hessian
        if best.root is not None:
            values = self.problem.dense(best.columns)
            hessian = (values * at.curvature) @ values.T
        assert hessian is not None
        return hessian if self.independent or np.linalg.cond(hessian) < CONDITION else None

    def least_lost(self, best: Optimum, blocks: Array) -> Array:
        """The least by which the log-likelihood falls without each block."""
        at, lost, problem = best.at, np.zeros(len(blocks)), self.problem
        if at is None or (hessian := self._hessian(best, at)) is None:
            return lost
        values, columns = problem.values, best.columns
        if problem.is_sparse:
            values, columns = np.ascontiguousarray(problem.dense(columns)), np.arange(len(columns))
        expansion = loss_bounds.new_expansion(
            values, columns, at, self.shape, self.fitter.limits[1]
        )
        fit = best.coef.flatten(), at.score, hessian, np.searchsorted(best.columns, blocks)
        size = problem.rows * len(columns) * len(blocks) / 100
        interruptible(lambda: loss_bounds.bound_drops(expansion, *fit, lost), size)
        return lost

    def most_gained(self, best: Optimum, blocks: Array) -> Array:
        """The most by which the log-likelihood can rise with each block.

        Newton's step moves each row's predictor by some d, and gives a point of the dual problem.
        Since curvature changes by at most the factor exp|d|, the dual's value is within a cubic
        term of the score statistic.
        """
        values, obs = self.problem.dense(best.columns), self.problem.obs
        at = self.family.derivatives(obs, best.coef.T @ values + obs.offset)[1]
        weights, score = at.curvature[0], at.score[0]
        hessian = (values * weights) @ values.T
        if not self.independent and np.linalg.cond(hessian) > CONDITION:
            return np.full(len(blocks), np.inf)
        own, inverse = self.problem.dense(blocks.ravel()), np.linalg.inv(hessian)
        own = (own - (own * weights) @ values.T @ inverse @ values).reshape(*blocks.shape, -1)
        inner = (own * weights) @ own.transpose(0, 2, 1) + TINY * np.eye(blocks.shape[1])
        steps = np.linalg.pinv(inner, hermitian=True) @ (own @ score)[:, :, None]
        moves = np.abs((steps * own).sum(axis=1))
        if not self.independent:  # A nearly aliased block has too few digits for a bound.
            moves[np.linalg.eigvalsh(inner)[:, 0] < weights.sum() / CONDITION] = 1.0
        gains = (moves * moves * (1 + moves)) @ weights / 2
        gains += loss_bounds.SLACK * (1 + gains)  # The fit stopped just short of its optimum.
        return np.where(moves.max(axis=1) < 1, gains, np.inf)
