"""How each row, or each cluster of rows, moves a fit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from regselect._cached import cached_property
from regselect._typing import Array
from regselect.families.base import Family
from regselect.families.row_parts import RowParts
from regselect.families.sums import summing
from regselect.solvers.clusters import by_size, gathered
from regselect.solvers.factored import batches as bands
from regselect.solvers.problem import Dataset
from regselect.solvers.swept import sweeps_by_blocks

#: A leverage this near to one is one: the fit passes through the rows, whatever they are.
EXACT_FIT = 1e-9
#: Fixed effects that cross the clusters add to their leverages, while their dummies are this few.
MOST_DUMMY_ENTRIES = 2 * 10**6
#: Work on a batch of rows takes several copies of it, so it is this much smaller than others.
COPIES = 4


def by_bands(dataset: Dataset) -> bool:
    """Whether a dataset's rows are made dense only a few at a time."""
    suits = sweeps_by_blocks(dataset) if dataset.obs.effects else dataset.family.design_based
    return dataset.stays_sparse and suits


class Batch(NamedTuple):
    """Units of about the same size, and their rows, padded with -1."""

    members: Array
    rows: Array


class Leverages(NamedTuple):
    """For each unit of a batch, the eigenvalues of R'R, and their vectors, as rows."""

    sizes: Array
    axes: Array

    @property
    def exact(self) -> Array:
        return self.sizes > 1 - EXACT_FIT

    def stretch(self, power: float) -> Array:
        """What ``(I - R'R)**-power`` adds along each axis. It takes away those of leverage one."""
        return np.where(self.exact, 0.0, np.maximum(1 - self.sizes, EXACT_FIT) ** -power) - 1

    def adjusted(self, scores: Array, power: float, output_units: Array) -> Array:
        """Responses share their leverages. In like units, rounding cannot mix one into another."""
        units = np.resize(output_units, scores.shape[1])
        along = np.einsum("uak,uk->ua", self.axes, scores / units)
        return scores + np.einsum("ua,uak->uk", self.stretch(power) * along, self.axes) * units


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
        if self._parts:
            batches = self.batches(units)
            order = np.argsort(np.concatenate([batch.members for batch in batches]))
            return np.vstack(list(self.scores_of(units, batches)))[order]
        own = self.family.scores(data.obs, self.eta, data.exog, data.intercept, units) @ self.root
        if self.crossing is None:
            return own
        return np.hstack([own, summing(units, self._pearson) @ self.crossing])

    @cached_property
    def _pearson(self) -> Array:
        at = self.family.derivatives(self.dataset.obs, self.eta)[1]
        return at.score[0] / at.curvature[0] ** 0.5

    def rows(self) -> Array:
        """For each row a matrix R, such that the eigenvalues of R'R are its leverages."""
        rows = self.family.information_rows(self.dataset.obs, self.eta, self.dataset.columns())
        whitened = rows.reshape(-1, rows.shape[2]) @ self.root[: rows.shape[2]]
        whitened = whitened if self.crossing is None else np.hstack([whitened, self.crossing])
        return whitened.reshape(*rows.shape[:2], -1)

    @cached_property
    def _parts(self) -> RowParts | None:
        data = self.dataset
        if not by_bands(data):
            return None
        return self.family.row_parts(data.obs, self.eta, data.exog.design(data.intercept))

    @cached_property
    def _rows(self) -> Array:
        return self.rows()

    def batches(self, units: Array | None) -> list[Batch]:
        """All the units, or all the rows. Those of sparse columns come a few at a time."""
        width = COPIES * self._parts.depth * len(self.root) if self._parts else 0
        if units is None:
            rows = np.arange(self.dataset.exog.rows)
            return [Batch(rows[some], rows[some, None]) for some in bands(len(rows), width)]
        found = by_size(units, (lambda height: height * width) if width else None)
        return [Batch(*each) for each in found]

    def bands(self) -> Iterable[slice]:
        """Runs of rows whose scores can be held together."""
        rows = self.dataset.exog.rows
        return bands(rows, COPIES * len(self.root)) if self._parts else [slice(0, rows)]

    def scores_in(self, band: slice) -> Array:
        rows = np.arange(self.dataset.exog.rows)[band]
        return self._parts.scores(rows, self.root) if self._parts else self.scores()[band]

    def blocks(self, batch: Batch) -> Array:
        """For each unit, the stack of its `rows`, to be read only."""
        if self._parts:
            blocks = self._parts.roots(batch.rows.ravel(), self.root)
            if self.crossing is not None:
                blocks = np.dstack([blocks, self.crossing[batch.rows.ravel(), None]])
            blocks[batch.rows.ravel() < 0] = 0.0
        elif np.array_equal(batch.rows, np.arange(len(self._rows))[:, None]):
            blocks = self._rows
        else:
            blocks = gathered(self._rows, batch.rows)
        return blocks.reshape(len(batch.members), -1, blocks.shape[-1])

    def sampling_weights(self, batch: Batch, height: int) -> Array:
        """Those of the rows of `blocks`."""
        weights, rows = self.dataset.obs.sampling.weights, batch.rows
        own = np.ones(rows.shape) if weights is None else weights[rows]
        return own.repeat(height // rows.shape[1], axis=1)[..., None]

    def weighted_blocks(self, units: Array | None) -> Iterator[tuple[Array, Array]]:
        """Batches of units, and roots of the variance of their scores, were rows independent."""
        for batch in self.batches(units):
            blocks = self.blocks(batch)
            if self.dataset.obs.sampling.weights is not None:
                blocks = blocks * np.sqrt(self.sampling_weights(batch, blocks.shape[1]))
            yield batch.members, blocks

    def variance(self) -> Array:
        """That of the whole score, were the rows independent."""
        roots = (own.reshape(-1, own.shape[2]) for _, own in self.weighted_blocks(None))
        return reduce(np.add, map(_squared, roots))

    def scores_of(self, units: Array | None, batches: list[Batch]) -> Iterator[Array]:
        """The `scores` of each batch."""
        if not self._parts:
            scores = self.scores(units)
            yield from (scores[batch.members] for batch in batches)
            return
        for _, rows in batches:
            own, rows = np.nonzero(rows >= 0)[0], rows[rows >= 0]
            scores = self._parts.scores(rows, self.root)
            if self.crossing is not None:
                scores = np.hstack([scores, self.crossing[rows] * self._pearson[rows, None]])
            yield summing(own, np.ones(len(own))) @ scores

    def corrected(
        self, units: Array | None, power: float
    ) -> Iterator[tuple[Array, Array, Leverages]]:
        """Batches of rows or of units: which, their scores times ``(I - R'R)**-power``, and R'R.

        A row of frequency 3 has the leverage of one of its three copies.
        """
        wide, width = self if units is None else self.beside_effects(units), self.root.shape[1]
        batches, repeats = wide.batches(units), self.dataset.obs.sampling.cluster_repeats(units)
        absorbed = self._absorbed_leverages() if units is None else np.zeros((len(repeats), 1))
        for batch, scores in zip(batches, wide.scores_of(units, batches)):
            sizes, axes = principal(wide.blocks(batch), repeats[batch.members])
            own = Leverages(sizes + absorbed[batch.members], axes)
            scores = own.adjusted(scores, power, self.family.output_units)[:, :width]
            yield batch.members, scores, Leverages(own.sizes, axes[..., :width])

    def products(self, units: Array | None, power: float = 0) -> tuple[Array, Array | None]:
        """The cross-products of the `corrected` scores, and the directions of leverage one."""
        roots = np.sqrt(self.dataset.obs.sampling.cluster_repeats(units))[:, None]
        total, lost = np.zeros((self.root.shape[1],) * 2), []
        if power:
            for members, scores, leverages in self.corrected(units, power):
                total += _squared(scores / roots[members])
                lost.append(leverages.axes[leverages.exact])
            return total, np.concatenate(lost)
        if not self._parts:
            return _squared(self.scores(units) / roots), None
        batches = self.batches(units)
        for batch, scores in zip(batches, self.scores_of(units, batches)):
            total += _squared(scores / roots[batch.members])
        return total, None

    def _absorbed_leverages(self) -> Array:
        """A row that the effects alone fit exactly bears on no slope, and is given none."""
        obs = self.dataset.obs
        own = self.family.absorbed_leverages(obs, self.eta) / np.maximum(obs.sampling.repeats, 1)
        return np.where(own > 1 - EXACT_FIT, 0.0, own)[:, None]

    def rests_on(self, directions: Array | None) -> Array:
        """Which parameters move along any of some directions."""
        moves = self.root[:, :0] if directions is None else self.root @ directions.T
        return (moves**2).sum(axis=1) > EXACT_FIT * (self.root**2).sum(axis=1)


def _squared(rows: Array) -> Array:
    return rows.T @ rows


def principal(blocks: Array, repeats: Array) -> Leverages:
    """The leverages of one copy of each block, by the smaller of R'R and RR'."""
    turned, copies = blocks.swapaxes(1, 2), np.maximum(repeats, 1)[:, None]
    if blocks.shape[1] > blocks.shape[2]:
        squares, axes = np.linalg.eigh(turned @ blocks)
        return Leverages(squares / copies, axes.swapaxes(1, 2))
    if blocks.shape[1] > 1:
        blocks = np.linalg.eigh(blocks @ turned)[1].swapaxes(1, 2) @ blocks
    squares = np.einsum("uak,uak->ua", blocks, blocks)
    axes = blocks / np.sqrt(np.where(squares > 0, squares, 1.0))[..., None]
    return Leverages(squares / copies, axes)
