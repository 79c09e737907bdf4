"""Random effects on arrays: each group's own axes, and columns summarized on them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from regselect._typing import Array, Matrix, dense

#: A group has no axis for a column of which the earlier ones leave less than this share.
NO_AXIS = 1e-11
#: About how many entries of a matrix are made dense at a time.
BAND = 2**18


@dataclass(frozen=True)
class Blocks:
    """The QR factors of each group's weighted design of random effects."""

    groups: Array
    copies: Array  # by group: how many it stands for
    roots: Array  # of the rows' weights, with the copies
    axes: Array  # by axis and row
    design: Array  # by group, axis and effect

    @classmethod
    def of(cls, groups: Array, copies: Array, weights: Array, columns: Array) -> "Blocks":
        """By Gram and Schmidt's method, done twice, in all the groups at once."""
        axes = np.ascontiguousarray(columns.T * np.sqrt(weights / copies[groups]))
        design = np.zeros((len(copies), len(axes), len(axes)))
        for j, axis in enumerate(axes):
            whole = np.sqrt(np.bincount(groups, axis**2))
            for k in [*range(j)] * 2:
                part = np.bincount(groups, axis * axes[k])
                axis -= part[groups] * axes[k]
                design[:, k, j] += part
            left = np.sqrt(np.bincount(groups, axis**2))
            design[:, j, j] = np.where(left > NO_AXIS * whole, left, 0.0)
            axis /= np.where(design[:, j, j] > 0, left, np.inf)[groups]
        return cls(groups, copies, np.sqrt(weights), axes, design)

    @property
    def rank(self) -> float:
        """The parameters of a regression in each group."""
        return float(self.copies @ np.count_nonzero(self.design.diagonal(0, 1, 2), axis=1))

    def covariances(self, psi: Array) -> Array:
        """Each group's covariance on its axes, over the residual variance."""
        return np.eye(len(psi)) + self.design @ psi @ self.design.transpose(0, 2, 1)

    def log_determinant(self, psi: Array) -> float:
        return float(self.copies @ np.linalg.slogdet(self.covariances(psi))[1])

    def principal(self, psi: Array) -> tuple[Array, Array]:
        """Axes along which a group's errors are uncorrelated, and their precisions by group."""
        if not psi.any():
            return self.axes, np.ones((len(psi), len(self.copies)))
        if len(psi) == 1:
            return self.axes, 1 / (1 + psi * self.design[:, 0].T ** 2)
        variances, turns = np.linalg.eigh(self.covariances(psi))
        axes = np.einsum("ki,ikj->ji", self.axes, turns.take(self.groups, axis=0), order="C")
        return axes, np.ascontiguousarray(1 / variances.T)

    def between(self, columns: Matrix) -> Array:
        """By axis, column and group, the coordinates of some columns, given one in each row."""
        if not sparse.issparse(columns):
            count, loadings = len(self.copies), self.axes * self.roots
            sums = [np.bincount(self.groups, own * x, count) for own in loadings for x in columns]
            return np.reshape(sums, (len(loadings), len(columns), count))
        places = self.groups, np.arange(len(self.groups) + 1)
        sums = [columns @ sparse.csr_array((axis * self.roots, *places)) for axis in self.axes]
        return np.array([dense(part) for part in sums])

    def summarize(self, columns: Matrix, response: Array) -> tuple[Array, Array]:
        """A factor of what the axes leave of some columns and a response, and their `between`."""
        between = np.concatenate([self.between(columns), self.between(response[None])], axis=1)
        width = between.shape[1]
        columns = sparse.csc_array(columns) if sparse.issparse(columns) else columns
        within, step = np.empty((width, 0)), max(BAND // width, 4 * width)
        for band in (slice(i, i + step) for i in range(0, len(response), step)):
            left = np.vstack([dense(columns[:, band]), response[band]]) * self.roots[band]
            for axis, coordinates in zip(self.axes, between):
                left -= coordinates.take(self.groups[band], axis=1) * axis[band]
            within = factor_of(np.hstack([within, left]))
        return within, between

    def weighed(self, psi: Array, between: Array) -> Array:
        """Z'V⁻¹X by group, effect and column, for columns X with these coordinates."""
        solved = np.linalg.solve(self.covariances(psi), self.design)
        return solved.transpose(0, 2, 1) @ between.transpose(2, 0, 1)

    def predicted(self, psi: Array, columns: Matrix) -> Array:
        """By group, effect and column: the effects that each column would give as a residual."""
        return psi @ self.weighed(psi, self.between(columns) / np.sqrt(self.copies))

    def uncertainty(self, psi: Array) -> Array:
        """The covariance of each group's effects given its rows, over the residual variance."""
        return psi - psi @ self.weighed(psi, self.design.transpose(1, 2, 0)) @ psi


def factor_of(columns: Array) -> Array:
    """The transposed R of some columns, which are given one in each row, and are overwritten."""
    if not (size := min(columns.shape)):
        return columns[:, :0]
    return np.triu(lapack.dgeqrt(min(size, 32), columns.T, overwrite_a=True)[0][:size]).T
