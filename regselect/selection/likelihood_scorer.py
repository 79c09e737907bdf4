"""The log-likelihoods of subsets by Newton's method, and bounds on those of their neighbours."""

import numpy as np

from regselect._cached import cached_property
from regselect._kernels import loss_bounds, newton
from regselect._typing import Array
from regselect.selection.move_bounds import MoveBounds
from regselect.selection.projection import Projection
from regselect.selection.scorers import Fit, Scorer
from regselect.selection.term_space import TermSpace
from regselect.solvers.likelihood import Optimum
from regselect.solvers.problem import Dataset
from regselect.solvers.sparse_subsets import fitter_for, is_small
from regselect.solvers.swept_subsets import SweptFitter

#: Where each column has this share of its variance to itself, fits need no orthonormal basis.
INDEPENDENT = 1e-5
#: A unit that is worth this much log-likelihood seldom goes, so its bound is not sharpened.
FAR_BELOW = 8.0


class LikelihoodScorer(Scorer):
    """Scores by Newton's method from warm starts, with bounds that spare most of the fits."""

    def __init__(self, dataset: Dataset, space: TermSpace) -> None:
        super().__init__(dataset, space)
        precise = self.family.estimates_scale or dataset.design_based
        self.fitter = fitter_for(self.problem, precise)
        self.independent = self.full_rank and self.geometry[1] > INDEPENDENT
        self.fixed_scale = not (self.family.estimates_scale or self.family.extras)
        self.highest = self.family.saturated(dataset.obs) if self.fixed_scale else np.inf
        self.bounds = MoveBounds(self.fitter, self.independent)

    @cached_property
    def projection(self) -> Projection:
        if isinstance(self.fitter, SweptFitter):
            return Projection(self.fitter.factor.T.copy(), self.problem.aliasing())
        return super().projection

    def fit(self, subset: Array, near: Fit | None = None) -> Fit:
        columns, obs = self.columns(subset), self.problem.obs
        start = self._start(near.optimum, columns) if near and near.optimum else None
        best = (self.fitter.fit_directly if self.independent else self.fitter.fit)(columns, start)
        llf = ceiling = self.highest - best.loss
        if not self.fixed_scale:
            llf = ceiling = best.family.best_loglike(obs, best.loss)
        if self.family.at_pearson_scale:
            llf = best.family.loglike(obs, best.eta, best.loss, len(best.columns))
        if best.status == newton.FAILED:
            self.failures += 1
            llf, ceiling = llf if np.isfinite(llf) else -np.inf, self.highest
        inherited = near.ceilings if near and (subset <= near.subset).all() else None
        return Fit(subset, llf, len(best.columns) - self.problem.first, ceiling, best, inherited)

    def _effective(self, fit: Fit) -> float:
        best = fit.optimum
        assert best is not None
        df = len(best.columns) * len(self.family.free_outputs) + len(self.family.extras)
        df += self.problem.absorbed
        if not np.isfinite(fit.llf):
            return df
        if best.status == newton.RUNAWAY:  # It is charged at the estimates that results report.
            best = self.fitter.finite(self.fitter.fit(self.columns(fit.subset)))
        return self._charges.likelihood(best.columns, best.family, best.eta, df)

    def _start(self, near: Optimum, columns: Array) -> Array | None:
        """A fit's coefficients on other columns, adjusted for those that leave."""
        if near.status != newton.CONVERGED:
            return None
        full = np.zeros((self.problem.width, near.coef.shape[1]))
        full[near.columns] = near.coef
        staying = np.zeros(len(full), dtype=bool)
        staying[columns] = True
        stay = staying[near.columns]
        if near.root is None and near.hessian is not None and full.shape[1] == 1 and not stay.all():
            rows = near.hessian[stay]
            full[near.columns[stay]] = np.linalg.solve(rows[:, stay], rows @ near.coef)
        return full[columns]

    def neighbours(self, fit: Fit, units: Array, adding: bool) -> tuple[Array, Array]:
        ranks = self._ranks(fit, units, adding, self.independent)
        bounds, best = np.full(len(units), self.highest if adding else fit.ceiling), fit.optimum
        assert best is not None
        unaliased = 0 < len(best.columns) == len(self.columns(fit.subset))
        regular = unaliased and best.status == newton.CONVERGED
        if regular and self.bounds.shape != loss_bounds.UNKNOWN and not self.family.extras:
            own = self._bounds(fit, units, adding) if adding else self._ceilings(fit, units)
            bounds = np.minimum(bounds, own)
        return bounds, ranks

    def _ceilings(self, fit: Fit, units: Array) -> Array:
        """Bounds without each unit. A larger fit's still hold, and serve if they are far below."""
        known = np.full(len(fit.subset), np.inf) if fit.ceilings is None else fit.ceilings.copy()
        if (near := units[known[units] > fit.llf - FAR_BELOW]).size:
            known[near] = np.minimum(known[near], self._bounds(fit, near, adding=False))
        fit.ceilings = known
        return known[units]

    def _bounds(self, fit: Fit, units: Array, adding: bool) -> Array:
        changes, best = np.full(len(units), -np.inf), fit.optimum
        assert best is not None
        bound = self.bounds.most_gained if adding else self.bounds.least_lost
        for places, blocks in self.space.by_width(units):
            count = len(best.columns) + blocks.size
            if self.problem.is_sparse and not is_small(self.problem.rows, count):
                continue  # Sparse fits cost less than this bound.
            changes[places] = bound(best, self.problem.positions(blocks)) * (-1 if adding else 1)
        if self.fixed_scale:
            return fit.ceiling - changes
        return self._along_chord(fit.ceiling, best.loss, changes)

    def _along_chord(self, ceiling: float, loss: float, changes: Array) -> Array:
        """Bounds after some changes in the loss, all of one sign, where a scale is estimated.

        The highest log-likelihood is convex in the loss, so it is below a chord to the farthest.
        """
        usable = (loss + changes > 0) & (changes != 0)
        bounds = np.where(changes == 0, ceiling, np.inf)
        if usable.any():
            farthest = changes[usable][np.abs(changes[usable]).argmax()]
            end = self.family.best_loglike(self.problem.obs, loss + farthest)
            bounds[usable] = ceiling + (end - ceiling) * changes[usable] / farthest
        return bounds
