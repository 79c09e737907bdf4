"""F tests of a mixed model's terms, with Satterthwaite's degrees of freedom.

The contrasts and the degrees of freedom are those of Kuznetsova, Brockhoff and Christensen (2017).
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from regselect._cached import cached_property
from regselect._kernels.tolerances import FLAT_DEVIANCE
from regselect._typing import Array
from regselect.families.mixed import Mixed
from regselect.results.inference.term_tests import TermTests, Test
from regselect.solvers.estimate import Estimate, unpenalized
from regselect.solvers.linalg import drop_aliased, triangle
from regselect.solvers.problem import Dataset
from regselect.solvers.sparse_subsets import fitter_for


class Satterthwaite:
    """How well the variance of a combination of a fit's coefficients is itself estimated."""

    def __init__(self, dataset: Dataset, estimate: Estimate) -> None:
        family, obs = estimate.family, dataset.obs
        assert isinstance(family, Mixed) and estimate.root is not None
        self.fitted = np.setdiff1d(np.arange(len(estimate.coef)), estimate.aliased)
        rank, root = len(self.fitted), np.asarray(estimate.root)[self.fitted]
        #: Times its transpose, the covariance over the scale. Columns times it are orthonormal.
        self.root = triangle(root.copy()).T
        columns = dataset.exog.design(dataset.intercept)[:, self.fitted].T
        profile = family.about(obs, estimate.eta, columns).combined(self.root.T)
        at, chart = profile.examined(family.psi, np.arange(rank))
        mixed = obs.blocks.weighed(family.psi, profile.between).transpose(1, 2, 0)
        changes = chart.changes.reshape(-1, *family.psi.shape)
        rises = np.einsum("kab,abij->kij", changes, mixed[:, None] @ mixed.transpose(0, 2, 1))
        # By each coordinate of the variances, the covariance's slope. The scale moves with them.
        scale_falls = rises[:, -1, -1] / max(at.squares[0], 1e-300)
        self.slopes = rises[:, :-1, :-1] - scale_falls[:, None, None] * np.eye(rank)
        self.curvatures, self.axes = np.linalg.eigh(chart.hessian)
        self.df_scale = obs.nobs - family.reml * rank

    def df(self, contrasts: Array) -> Array:
        """For each contrast of the fitted coefficients. NaN if the data leave its variance open."""
        units = contrasts @ self.root
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        slopes = np.einsum("ci,kij,cj->ck", units, self.slopes, units) @ self.axes
        known = self.curvatures > FLAT_DEVIANCE
        df = 1 / (1 / self.df_scale + slopes[:, known] ** 2 @ (1 / self.curvatures[known]))
        return np.where((abs(slopes[:, ~known]) > 1e-6).any(axis=1), np.nan, df)


class MixedTests(TermTests):
    """Wald's F, for the contrasts of type II in least squares."""

    small_sample: ClassVar[bool] = True

    @staticmethod
    def fit_for_tests(dataset: Dataset) -> Estimate:
        """By REML, whose variances allow for the fixed effects."""
        assert isinstance(dataset.family, Mixed)
        return unpenalized(replace(dataset, family=replace(dataset.family, reml=True)))

    @cached_property
    def _satterthwaite(self) -> Satterthwaite:
        return Satterthwaite(self.dataset, self.estimate)

    @cached_property
    def _factor(self) -> Array:
        problem = self._problem
        equal = replace(problem.obs, precision=np.ones(problem.rows))
        return fitter_for(replace(problem, obs=equal)).triangle(np.arange(problem.width))

    def _sequential(self, term: int) -> Array:
        """What each of a term's columns adds to those before it and to the unrelated terms."""
        own, above = self.rows_of([term]), self.rows_of(self.containing[term])
        others = np.setdiff1d(np.arange(self._problem.width), np.r_[own, above])
        order = np.r_[others, own]
        weights = self.dataset.obs.weights.sum() / self.dataset.obs.nobs
        root = triangle(self._factor.T[order]) * np.sqrt(weights)
        kept = order[drop_aliased(root, self._problem.aliasing()[order])[1]]
        added = np.flatnonzero(np.isin(kept, own))
        rows = np.linalg.qr(self._factor[:, kept])[0][:, added].T @ self._factor
        rows[:, others] = 0.0
        rows[:, self._problem.slopes] *= self._problem.scale
        return rows / rows[np.arange(len(added)), kept[added], None]

    def classical(self, term: int) -> Test:
        spread, contrasts = self._satterthwaite, self._sequential(term)
        if not len(contrasts) or not self.estimate.scale > 0:
            return Test(len(contrasts))
        contrasts = contrasts[:, spread.fitted]
        axes, sizes, _ = np.linalg.svd(contrasts @ spread.root, full_matrices=False)
        contrasts = axes.T @ contrasts / sizes[:, None]
        effects, each = contrasts @ self.params[spread.fitted], spread.df(contrasts)
        if np.isnan(each).any():
            return Test(len(each))
        return Test.of(len(each), effects @ effects / self.estimate.scale, _pooled(each))


def _pooled(df: Array) -> float:
    """The degrees of freedom at which F has the mean of these independent squared t's."""
    if np.ptp(df) < 1e-8:
        return float(df[0])
    if df.min() <= 2:
        return 2.0
    mean = np.mean(df / (df - 2))
    return float(2 * mean / (mean - 1))
