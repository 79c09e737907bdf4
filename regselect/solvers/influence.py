"""How each row, or each cluster of rows, moves a fit."""

from dataclasses import dataclass

import numpy as np

from regselect._typing import Array
from regselect.families.base import Family
from regselect.solvers.problem import Dataset

#: A leverage this near to one is one: the fit passes through the rows, whatever they are.
EXACT_FIT = 1e-9


@dataclass
class Influence:
    """Scores and leverages, in coordinates where the fit's information is the identity."""

    dataset: Dataset
    family: Family
    eta: Array
    root: Array  # times its transpose, the inverse information

    def scores(self, units: Array | None = None) -> Array:
        """The score of each row, or of each unit of rows."""
        data = self.dataset
        units = np.arange(data.exog.rows) if units is None else units
        return self.family.scores(data.obs, self.eta, data.exog, data.intercept, units) @ self.root

    def rows(self) -> Array:
        """For each row a matrix R, such that the eigenvalues of R'R are its leverages."""
        rows = self.family.information_rows(self.dataset.obs, self.eta, self.dataset.columns())
        whitened = rows.reshape(-1, rows.shape[2]) @ self.root[: rows.shape[2]]
        return whitened.reshape(*rows.shape[:2], -1)

    def adjusted(self, power: float) -> tuple[Array, Array]:
        """The rows' scores times ``(I - R'R)**-power``, and the directions of leverage one.

        A row of frequency 3 has the leverage of one of its three copies.
        """
        scores, (leverages, axes) = self.scores(), _principal(self.rows())
        spare = 1 - leverages / np.maximum(self.dataset.obs.frequency, 1)[:, None]
        exact = spare < EXACT_FIT
        stretch = np.where(exact, 0.0, np.maximum(spare, EXACT_FIT) ** -power) - 1
        scores += np.einsum("ua,uak->uk", stretch * np.einsum("uak,uk->ua", axes, scores), axes)
        return scores, axes[exact]

    def rests_on(self, directions: Array | None) -> Array:
        """Which parameters move along any of some directions."""
        moves = self.root[:, :0] if directions is None else self.root @ directions.T
        return (moves**2).sum(axis=1) > EXACT_FIT * (self.root**2).sum(axis=1)


def _principal(blocks: Array) -> tuple[Array, Array]:
    """The eigenvalues of R'R for each block R, and their vectors, as rows."""
    if blocks.shape[1] == 1:
        squares = np.einsum("uak,uak->ua", blocks, blocks)
        return squares, blocks / np.sqrt(np.where(squares > 0, squares, 1.0))[..., None]
    _, sizes, axes = np.linalg.svd(blocks, full_matrices=False)
    return sizes**2, axes
