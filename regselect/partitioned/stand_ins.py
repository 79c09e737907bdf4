"""A few rows that stand in for many, in least squares.

The rows of a *cell*, such as a fold or a cluster, are replaced by a rotation of their triangular
factor. It has their weight, count, means and cross-products, and so gives every least-squares
figure that they give, with the accuracy of QR. Stand-ins can be stacked, and reduced again.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from regselect._typing import Array
from regselect.design.predictors import Predictors
from regselect.design.sampling import Sampling
from regselect.families.base import Family
from regselect.families.gaussian import Gaussian
from regselect.families.observations import Observations
from regselect.partitioned.passes import refusal
from regselect.solvers.linalg import triangle
from regselect.solvers.problem import Dataset

#: The most entries (2 GB) that the stand-ins of all the cells may have.
MAX_ENTRIES = 25 * 10**7
#: Cross-products are as good as QR while no eigenvalue of the correlations is below this.
INDEPENDENT = 1e-2


def cells_of(keys: pd.DataFrame) -> Array:
    """A number for each combination of labels."""
    cells = np.zeros(len(keys), np.intp)
    for place, (_, labels) in enumerate(keys.items()):
        codes, found = pd.factorize(labels)
        cells = pd.factorize(cells * len(found) + codes)[0] if place else codes
    return cells


@dataclass(frozen=True)
class StandIns:
    """Weighted rows, with the labels of their cells."""

    keys: pd.DataFrame
    values: Array  # each column in a row, and the response last
    weights: Array
    counts: Array
    #: Each row's part in whatever the likelihood has besides its squares. Only sums matter.
    constants: Array

    @classmethod
    def merged(cls, parts: list[Self]) -> Self:
        keys = pd.concat([part.keys for part in parts], ignore_index=True)
        arrays = zip(*((part.values, part.weights, part.counts, part.constants) for part in parts))
        return cls(keys, *map(np.hstack, arrays)).reduced()

    def reduced(self) -> Self:
        """The same cells, each in at most one row more than there are columns."""
        cells, most = cells_of(self.keys), len(self.values) + 1
        sizes = np.bincount(cells)
        if np.minimum(sizes, most).sum() * len(self.values) > MAX_ENTRIES:
            raise refusal(
                f"A model of {most - 2:,} columns in {len(sizes):,} groups or folds",
                "For clustered errors alone, pass cov_kwds={'groups': name} to fit.",
            )
        order = np.argsort(cells.astype(np.min_scalar_type(len(sizes))), kind="stable")
        ends, kept = np.cumsum(sizes), np.flatnonzero(sizes[cells] <= most)
        large = [order[ends[k] - sizes[k] : ends[k]] for k in np.flatnonzero(sizes > most)]
        own = self.values[:, kept], self.weights[kept], self.counts[kept], self.constants[kept]
        rotation = helmert(most) if large else np.empty(0)
        room = np.empty(len(self.values) * sizes.max())  # Fresh memory is dear on Dask's workers.
        arrays = zip(own, *(self._stand_ins(rows, rotation, room) for rows in large))
        labels = self.keys.iloc[np.concatenate([kept, *(rows[:most] for rows in large)])]
        return type(self)(labels.astype(object), *map(np.hstack, arrays))

    def _stand_ins(self, rows: Array, rotation: Array, room: Array) -> tuple[Array, ...]:
        values = room[: len(self.values) * len(rows)].reshape(-1, len(rows))
        self.values.take(rows, axis=1, out=values, mode="clip")
        weights, size = self.weights[rows], len(rotation.T)
        total, origin = weights.sum(), values[:, weights.argmax()].copy()
        values -= origin[:, None]  # A constant column is now exactly zero.
        shift = values @ weights / total
        values -= shift[:, None]
        if (weights != 1).any():
            values *= np.sqrt(weights)
        spread = _root(values).T @ rotation * np.sqrt(size / total)
        count = self.counts[rows].sum()
        counts = np.full(size, count // size or count / size)  # Whole numbers add up exactly.
        counts[0] += count - counts.sum()
        constants = np.full(size, self.constants[rows].sum() / size)
        return spread + (origin + shift)[:, None], np.full(size, total / size), counts, constants

    def dataset(self, family: Family, intercept: bool, groups: tuple[Array, ...] = ()) -> Dataset:
        precision, offset = self.weights / self.counts, np.zeros(len(self.counts))
        sampling, extra = Sampling(self.counts, groups), {"constant": self.constants}
        obs = Observations(self.values[-1:].copy(), sampling, precision, offset, extra)
        return Dataset(family, Predictors(np.asfortranarray(self.values[:-1].T)), obs, intercept)


def _root(columns: Array) -> Array:
    """A triangular factor of some columns: from their cross-products, if that loses nothing."""
    products = columns @ columns.T
    lengths = np.sqrt(products.diagonal())
    units = np.where(lengths > 0, lengths, 1.0)
    correlations = products / units / units[:, None] + np.diag(lengths == 0)
    if np.isfinite(correlations).all() and np.linalg.eigvalsh(correlations)[0] > INDEPENDENT:
        return np.linalg.cholesky(correlations).T * lengths
    return triangle(columns)


class SummedGaussian(Gaussian):
    """Least squares on stand-ins, whose constants are the logs of the true rows' precisions."""

    @property
    def name(self) -> str:
        return "Gaussian"

    def saturated(self, obs: Observations) -> float:
        correction = obs.extra["constant"].sum() - obs.frequency @ np.log(obs.precision)
        return super().saturated(obs) + float(correction) / 2
