"""The trace of H⁻¹J, with each cluster's score corrected for its leverage.

Everything here is in coordinates where the information H is the identity. A cluster with the
rows R has the leverage ``L = R'R``, and its score u adds ``u'(I - L)⁻¹u`` to the trace, as in
Bell and McCaffrey's (2002) covariance.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regselect._cached import cached_property
from regselect._typing import Array, Matrix
from regselect.design.sampling import Sampling
from regselect.families.sums import summing
from regselect.solvers.factored import batches

#: A direction with less than this share of the largest curvature has none.
FLAT = 1e-12
#: Above this a leverage counts as one. The margin covers the rounding of nearly collinear fits.
FULL_LEVERAGE = 1 - 1e-6


@dataclass
class Clusters:
    """One way to divide some rows into independent clusters."""

    labels: Array  # by row
    frequency: Array  # by row
    #: How many clusters each one stands for, and how many of those are not bootstrap copies.
    repeats: Array
    distinct: Array

    @cached_property
    def sums(self) -> Matrix:
        return summing(self.labels, np.ones(len(self.labels)))

    @cached_property
    def batches(self) -> list[tuple[Array, Array]]:
        return by_size(self.labels)

    def parts(self, entries: Callable[[int], int]) -> Iterator[tuple["Clusters", Array]]:
        """A few clusters at a time, and their rows. ``entries`` is as in `by_size`."""
        for own, index in by_size(self.labels, entries):
            labels, turn = np.nonzero(index >= 0)
            rows = index[labels, turn]
            yield (
                Clusters(labels, self.frequency[rows], self.repeats[own], self.distinct[own]),
                rows,
            )

    def blocks(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """The clusters of each batch, and for each cluster the stack of its rows' matrices."""
        for members, index in self.batches:
            yield members, gathered(rows, index).reshape(len(members), -1, rows.shape[-1])

    def trace(self, rows: Array, scores: Array) -> float:
        """From each row's root of the information, which is a matrix, and each row's score."""
        totals, trace = self.sums @ scores, 0.0
        for (members, blocks), (_, index) in zip(self.blocks(rows), self.batches):
            # The leverages sum to the rank, so few clusters can have one that is full.
            high = np.einsum("uak,uak->u", blocks, blocks) > FULL_LEVERAGE * self.distinct[members]
            if high.any():
                own = members[high]
                trace += self._by_direction(own, index[high], blocks[high], totals[own])
                members, blocks = members[~high], blocks[~high]
            repeats = self.repeats[members]
            blocks /= np.sqrt(np.maximum(repeats, 1))[:, None, None]
            trace += float(_corrected_squares(blocks, totals[members]) @ (1 / repeats))
        return trace

    def _by_direction(self, members: Array, index: Array, blocks: Array, scores: Array) -> float:
        """A direction of full leverage has no score. It is charged as if its rows moved as one."""
        left, sizes, axes = np.linalg.svd(blocks, full_matrices=False)
        repeats, along = self.repeats[members], np.einsum("uak,uk->ua", axes, scores)
        full = sizes**2 > FULL_LEVERAGE * self.distinct[members, None]
        spare = np.where(full, np.inf, 1 - sizes**2 / np.maximum(repeats, 1)[:, None])
        charges = (scores**2).sum(axis=1) + (along**2 * (1 / spare - 1)).sum(axis=1)
        if full.any():
            shares = (left**2 * full[:, None]).reshape(*index.shape, -1).sum(axis=2)
            charges += np.sqrt(shares * gathered(self.frequency, index)).sum(axis=1) ** 2
        return float(charges @ (1 / repeats))

    def compressed(self, rows: Array) -> tuple["Clusters", Array]:
        """Fewer rows, with the same cross-products in each cluster.

        They have no frequencies, so a trace that meets a full leverage is NaN.
        """
        roots = [(own, np.asarray(np.linalg.qr(part, "r"))) for own, part in self.blocks(rows)]
        labels = np.concatenate([own.repeat(root.shape[1]) for own, root in roots])
        fewer = Clusters(labels, np.full(len(labels), np.nan), self.repeats, self.distinct)
        return fewer, np.vstack([root.reshape(-1, rows.shape[1]) for _, root in roots])


def by_size(
    labels: Array, entries: Callable[[int], int] | None = None
) -> list[tuple[Array, Array]]:
    """Batches of clusters of about the same size, and their rows, padded with -1.

    The batches are kept small, given the ``entries`` that a cluster of so many rows will take.
    """
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    starts, classes, found = np.cumsum(sizes) - sizes, np.ceil(np.log2(sizes)), []
    for alike in (np.flatnonzero(classes == own) for own in np.unique(classes)):
        groups = [alike]
        if entries:
            alike = alike[np.argsort(sizes[alike], kind="stable")]
            groups = [alike[some] for some in batches(len(alike), entries(sizes[alike[-1]]))]
        for members in groups:
            turn = np.arange(sizes[members].max())
            rows = order.take(starts[members, None] + turn, mode="clip")
            found.append((members, np.where(turn < sizes[members, None], rows, -1)))
    return found


def crossed(first: Array, second: Array) -> Array:
    """Each row's cell in two ways of clustering, numbered from zero."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def ways_of(sampling: Sampling) -> list[Clusters]:
    """The clusters of each way, and after two ways their cells. Without any, the rows."""
    ways, frequency = sampling.clusters, sampling.frequency
    if not ways:
        labels = np.arange(len(frequency))
        return [Clusters(labels, frequency, sampling.repeats, np.maximum(sampling.counts, 1))]
    if len(ways) == 2:
        ways = [*ways, crossed(*ways)]
    return [
        Clusters(way, frequency, sampling.cluster_repeats(way), np.ones(way.max() + 1))
        for way in ways
    ]


def combined(traces: list[float]) -> float:
    """Two ways add their traces, less that of their cells, but count no less than either."""
    if len(traces) == 1:
        return traces[0]
    first, second, cells = traces
    return max(first, second, first + second - cells)


def trace_by_parts(
    ways: list[Clusters], trace: Callable[[Clusters, Array], float], entries: Callable[[int], int]
) -> float:
    """`combined`, from the ``trace`` of a few clusters and their rows at a time."""
    return combined([sum(trace(*part) for part in way.parts(entries)) for way in ways])


def inverse_root(matrix: Array) -> tuple[Array, Array]:
    """A root of the pseudo-inverse of a symmetric matrix, and the axes that it lies along."""
    curvatures, axes = np.linalg.eigh(matrix)
    real = curvatures > FLAT * curvatures.max(initial=0.0)
    return axes[:, real] / np.sqrt(curvatures[real]), axes[:, real]


def gathered(values: Array, index: Array) -> Array:
    """The values at an index that is padded with -1, and zeros at the padding."""
    blocks = values[index]
    blocks[index < 0] = 0.0
    return blocks


def _corrected_squares(blocks: Array, scores: Array) -> Array:
    """``u'(I - R'R)⁻¹u`` for each block R and score u, by the smaller of two systems."""
    _, height, width = blocks.shape
    if height >= width:
        return _inverse_form(np.eye(width) - blocks.transpose(0, 2, 1) @ blocks, scores)
    inner = np.eye(height) - blocks @ blocks.transpose(0, 2, 1)
    return (scores**2).sum(axis=1) + _inverse_form(inner, np.einsum("uak,uk->ua", blocks, scores))


def _inverse_form(matrices: Array, vectors: Array) -> Array:
    if vectors.shape[1] == 1:
        return vectors[:, 0] ** 2 / matrices[:, 0, 0]
    return np.einsum("uk,uk->u", vectors, np.linalg.solve(matrices, vectors[..., None])[..., 0])
