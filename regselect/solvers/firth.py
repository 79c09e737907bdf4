"""Penalized likelihood-ratio tests of Firth's estimates (Heinze and Schemper 2002)."""

import numpy as np
from scipy import optimize, sparse
from scipy.linalg import lapack

from regselect._typing import Array, Matrix
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.families.sums import weighted_products
from regselect.solvers.likelihood import Fitter
from regselect.solvers.linalg import drop_aliased, invert_upper, triangle

#: The step of a central difference, at which its two errors are both about 1e-11.
DIFFERENCE = 1e-5
#: A fit has converged once its gradient is this short, in units of standard errors.
FLAT = 1e-4
#: Cross-products serve for columns with no more than this share of entries, and this condition.
SPARSE_SHARE, CONDITION = 0.1, 1e4


class PenalizedRatios:
    """Tests of a model against smaller ones. All are under its prior, so no units matter.

    ``eta`` is Firth's fit of these columns, or of more.
    """

    def __init__(self, fitter: Fitter, columns: Array, eta: Array) -> None:
        self.fitter, self.family, self.obs = fitter, fitter.family, fitter.problem.obs
        self.given, self.root = columns, fitter.triangle(columns)
        root, self.columns = self._independent(columns)
        self.prior = self._prior(root)
        self.least, self.eta = self._least(self.columns, eta)

    def gain(self, columns: Array) -> tuple[int, float]:
        """The rank that is lost with only some of the columns, and twice the penalized loss."""
        columns = self._independent(columns)[1]
        least = self._least(columns, self.eta)[0]
        return len(self.columns) - len(columns), 2 * (least - self.least)

    def _independent(self, columns: Array) -> tuple[Array, Array]:
        """The R factor of those columns that are not aliased, and which they are."""
        root = triangle(self.root.T[np.searchsorted(self.given, columns)])
        root, kept = drop_aliased(root, self.fitter.aliasing[columns])
        return root[: len(kept)], columns[kept]

    def _prior(self, root: Array) -> Matrix:
        """A basis of the columns: a sparse one, as large factors allow, or an orthonormal one."""
        values, first = self.fitter.values(self.columns), self.fitter.problem.first
        common = np.median(values[:, :: values.shape[1] // 100 + 1], axis=1, keepdims=True) * first
        common[:first] = 0.0
        if (values != common).mean() < SPARSE_SHARE and np.linalg.cond(root) < CONDITION:
            return sparse.csr_array(values - common)
        return self.fitter.basis(values, root)

    def _least(self, columns: Array, near: Array) -> tuple[float, Array]:
        """The least penalized loss of some columns, and its ``eta``, from their fit to ``near``."""
        offset, values = self.obs.offset[None], self.fitter.values(columns)
        if not len(columns):
            return self._penalized(offset)[0], offset
        for _ in range(4):  # A new basis suits weights that have changed much.
            weights = self.family.expected_weights(self.obs, near)
            axes = self.fitter.basis(values, triangle(values * np.sqrt(weights)))
            start = axes @ (weights * (near - offset)[0])
            found = optimize.minimize(self._along, start, (axes,), "BFGS", jac=True, tol=1e-6)
            near = offset + found.x @ axes
            if np.abs(found.jac).max() < FLAT and np.isfinite(found.fun):
                return float(found.fun), near
        return np.nan, near

    def _along(self, coef: Array, axes: Array) -> tuple[float, Array]:
        value, score = self._penalized(self.obs.offset[None] + coef @ axes)
        return value, -axes @ score

    def _penalized(self, eta: Array) -> tuple[float, Array]:
        """The loss less the log of Jeffreys' prior, and its downhill slope by row."""
        family, obs = self.family, self.obs
        loss, at = family.derivatives(obs, eta)
        log_prior, forms = _jeffreys(self.prior, family.expected_weights(obs, eta))
        return loss - log_prior, at.score[0] + prior_score(family, obs, eta, forms)


def prior_score(family: Family, obs: Observations, eta: Array, forms: Array) -> Array:
    """The slope of the log of Jeffreys' prior by row, from each row's form x'I⁻¹x."""
    up, down = (family.expected_weights(obs, eta + d * DIFFERENCE) for d in (1, -1))
    return forms * (up - down) / (4 * DIFFERENCE)


def _jeffreys(columns: Matrix, weights: Array) -> tuple[float, Array]:
    """Half the log-determinant of the information, and each row's form in its inverse."""
    if sparse.issparse(columns):
        root, singular = lapack.dpotrf(weighted_products(columns, weights))
        if singular:
            return -np.inf, np.zeros(len(weights))
    else:
        root = triangle(columns * np.sqrt(weights))
    whitened = columns.T @ invert_upper(root)
    return np.log(np.abs(root.diagonal())).sum(), np.einsum("ij,ij->i", whitened, whitened)
