"""The likelihood of a mixed model, from summaries of its groups. It costs nothing in the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, lapack

from regselect._cached import cached_property
from regselect._kernels import tolerances as tol
from regselect._kernels.mixed import Point, Summaries
from regselect._kernels.variances import Chart, examine, likeliest
from regselect._typing import Array
from regselect.effects.random import factor_of
from regselect.families.base import Family, Peak
from regselect.families.gaussian import Gaussian
from regselect.families.observations import Observations


def principal_variances(psi: Array) -> Array:
    """The eigenvalues, with zero for those that are rounding error."""
    values = np.linalg.eigvalsh(psi)
    return values * (values > tol.ZERO_VARIANCE + 1e-14 * values[-1])


@dataclass
class VarianceProfile:
    """Some columns and then a response, as `Blocks.summarize` gives them."""

    obs: Observations
    within: Array
    between: Array
    reml: bool
    #: The family at a ``psi`` and a residual variance.
    family: Callable[[Array, float], Family]

    @cached_property
    def _factor(self) -> Array:
        """A factor of the plain cross-products."""
        return factor_of(np.hstack([self.within, *self.between]))

    @cached_property
    def _design(self) -> Array:
        return np.ascontiguousarray(self.obs.blocks.design.transpose(1, 2, 0))

    def _summaries(self, within: Array, between: Array) -> Summaries:
        obs, arrays = self.obs, (np.ascontiguousarray(within), np.ascontiguousarray(between))
        df, floor = max(obs.nobs - self.reml * (len(within) - 1), 1.0), Gaussian().rounding(obs)
        return Summaries(*arrays, self._design, obs.blocks.copies, df, floor, self.reml)

    def _in_basis(self, factor: Array, columns: Array) -> tuple[Summaries, Array]:
        """Columns that a factor makes orthonormal, the response's residual, and the map to them."""
        change, size = np.eye(len(columns) + 1), len(columns)
        columns = np.append(columns, -1)
        if size:
            change[:, :size] = factor_of(factor[columns])[:, :size]
            change = lapack.dtrtri(change, lower=True)[0]
        within, between = self.within[columns], self.between[:, columns]
        return self._summaries(change @ within, change @ between), change

    def combined(self, weights: Array) -> "VarianceProfile":
        """The profile of combinations of the columns, one for each row of ``weights``."""
        change = block_diag(weights, 1.0)
        return replace(self, within=change @ self.within, between=change @ self.between)

    def whitened(self, psi: Array) -> Array:
        """A factor of the generalized cross-products."""
        roots = np.linalg.inv(np.linalg.cholesky(self.obs.blocks.covariances(psi)))
        return factor_of(np.hstack([self.within, *np.einsum("gab,bjg->ajg", roots, self.between)]))

    def maximum(self, columns: Array, precise: bool = False) -> Peak:
        """The fit of some independent columns. A precise one has its coefficients from QR."""
        psi = np.empty(self._design.shape[:2])
        data, change = self._in_basis(self._factor, columns)
        at, converged = likeliest(data, psi)
        if precise:
            data, change = self._in_basis(self.whitened(psi), columns)
            at = examine(data, psi)[0]
        squares, back = float(at.squares[0]), change[:-1, :-1].T
        family = self.family(psi, max(squares, data.floor) / data.df)
        coef = back @ at.coef - change[-1, :-1]
        return Peak(family, coef, squares / 2, converged, back, at.information)

    def examined(self, psi: Array, columns: Array) -> tuple[Point, Chart]:
        columns = np.append(columns, -1)
        data = self._summaries(self.within[columns], self.between[:, columns])
        return examine(data, np.ascontiguousarray(psi))

    def observed_information(self, psi: Array, changes: Array) -> Array:
        """Of the coefficients and of some changes in ``psi``, times the profiled scale.

        The response has to be the residuals.
        """
        at, n = self.examined(psi, np.arange(0))[0], self.obs.nobs
        factor, squares = self.whitened(psi), at.squares[0]
        products, mixed = factor @ factor.T, self.obs.blocks.weighed(psi, self.between)
        pulls = np.einsum("gaj,gb->jab", mixed, mixed[..., -1]).reshape(len(factor), -1) @ changes.T
        score = products[:-1, -1]
        own = products[:-1, :-1] - 2 * np.outer(score, score) / squares
        cross = pulls[:-1] - np.outer(score, pulls[-1]) / squares
        variances = changes @ at.hessian @ changes.T * squares / n / 2
        return np.block([[own, cross], [cross.T, variances]])
