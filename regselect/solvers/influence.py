"""How each row, or each cluster of rows, moves a fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regselect._typing import Array
from regselect.families.base import Family, summing
from regselect.solvers.problem import Dataset

#: A leverage this near to one is one: the fit passes through the rows, whatever they are.
EXACT_FIT = 1e-9
#: Fixed effects that cross the clusters add to their leverages, while their dummies are this few.
MOST_DUMMY_ENTRIES = 2 * 10**6


@dataclass
class Influence:
    """Scores and leverages, in coordinates where the fit's information is the identity."""

    dataset: Dataset
    family: Family
    eta: Array
    root: Array  # times its transpose, the inverse information
    #: Further coordinates, of some fixed effects: the roots of their information, by row.
    crossing: Array | None = None

    def beside_effects(self, units: Array | None) -> "Influence":
        """The same, with coordinates for the fixed effects that are not nested in some units.

        Those that are nested change no slope's corrected score (Pustejovsky and Tipton 2018).
        """
        obs, effects = self.dataset.obs, self.dataset.obs.effects
        if not effects:
            return self
        weights = self.family.working_weights(obs, self.eta)
        basis = effects.crossing(units, weights, MOST_DUMMY_ENTRIES)
        return replace(self, crossing=basis)

    def padded(self, directions: Array) -> Array:
        """Some directions of the parameters, one in each row, in all the coordinates."""
        more = 0 if self.crossing is None else self.crossing.shape[1]
        return np.pad(directions, [(0, 0), (0, more)])

    def sandwich(self, meat: Array) -> Array:
        return self.root @ meat @ self.root.T

    def inverse(self) -> Array:
        """The inverse information."""
        return self.root @ self.root.T

    def scores(self, units: Array | None = None) -> Array:
        """The score of each row, or of each unit of rows."""
        data = self.dataset
        units = np.arange(data.exog.rows) if units is None else units
        own = self.family.scores(data.obs, self.eta, data.exog, data.intercept, units) @ self.root
        if self.crossing is None:
            return own
        at = self.family.derivatives(data.obs, self.eta)[1]
        return np.hstack(
            [own, summing(units, at.score[0] / at.curvature[0] ** 0.5) @ self.crossing]
        )

    def rows(self) -> Array:
        """For each row a matrix R, such that the eigenvalues of R'R are its leverages."""
        rows = self.family.information_rows(self.dataset.obs, self.eta, self.dataset.columns())
        whitened = rows.reshape(-1, rows.shape[2]) @ self.root[: rows.shape[2]]
        whitened = whitened if self.crossing is None else np.hstack([whitened, self.crossing])
        return whitened.reshape(*rows.shape[:2], -1)

    def leverages(self, units: Array | None = None) -> Iterator[tuple[Array, Array, Array]]:
        """Batches of rows or of units: which they are, their leverages, and the axes of those.

        A row of frequency 3 has the leverage of one of its three copies.
        """
        rows, repeats = self.rows(), np.maximum(self.dataset.obs.sampling.cluster_repeats(units), 1)
        for members, blocks in (
            [(np.arange(len(rows)), rows)] if units is None else _by_size(rows, units)
        ):
            leverages, axes = _principal(blocks)
            yield members, leverages / repeats[members, None], axes

    def adjusted(self, power: float, units: Array | None = None) -> tuple[Array, Array]:
        """The scores times ``(I - R'R)**-power``, and the directions of leverage one."""
        wide = self if units is None else self.beside_effects(units)
        scores, lost, width = wide.scores(units), [], self.root.shape[1]
        for members, leverages, axes in wide.leverages(units):
            leverages = leverages + (self._absorbed_leverages() if units is None else 0.0)
            exact = leverages > 1 - EXACT_FIT
            stretch = np.where(exact, 0.0, np.maximum(1 - leverages, EXACT_FIT) ** -power) - 1
            along = np.einsum("uak,uk->ua", axes, scores[members])
            scores[members] += np.einsum("ua,uak->uk", stretch * along, axes)
            lost.append(axes[exact])
        return scores[:, :width], np.concatenate(lost)[:, :width]

    def _absorbed_leverages(self) -> Array:
        """A row that the effects alone fit exactly bears on no slope, and is given none."""
        obs = self.dataset.obs
        own = self.family.absorbed_leverages(obs, self.eta) / np.maximum(obs.sampling.repeats, 1)
        return np.where(own > 1 - EXACT_FIT, 0.0, own)[:, None]

    def rests_on(self, directions: Array | None) -> Array:
        """Which parameters move along any of some directions."""
        moves = self.root[:, :0] if directions is None else self.root @ directions.T
        return (moves**2).sum(axis=1) > EXACT_FIT * (self.root**2).sum(axis=1)


def _by_size(rows: Array, units: Array) -> Iterator[tuple[Array, Array]]:
    """Units of about the same size, with their rows stacked and padded with zeros."""
    order, sizes = np.argsort(units, kind="stable"), np.bincount(units)
    starts, classes = np.cumsum(sizes) - sizes, np.ceil(np.log2(sizes))
    for members in (np.flatnonzero(classes == own) for own in np.unique(classes)):
        turn = np.arange(sizes[members].max())
        blocks = rows[order[np.minimum(starts[members, None] + turn, len(units) - 1)]]
        blocks[turn >= sizes[members, None]] = 0.0
        yield members, blocks.reshape(len(members), -1, rows.shape[2])


def _principal(blocks: Array) -> tuple[Array, Array]:
    """The eigenvalues of R'R for each block R, and their vectors, as rows."""
    if blocks.shape[1] == 1:
        squares = np.einsum("uak,uak->ua", blocks, blocks)
        return squares, blocks / np.sqrt(np.where(squares > 0, squares, 1.0))[..., None]
    _, sizes, axes = np.linalg.svd(blocks, full_matrices=False)
    return sizes**2, axes
