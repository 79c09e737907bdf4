"""Cluster-robust tests that allow for how few clusters carry a contrast.

The covariance is Bell and McCaffrey's CR2. The test is Pustejovsky and Tipton's approximate
Hotelling test, which for one contrast is the t test with Satterthwaite's degrees of freedom.
All is in the coordinates of `Influence`, so that every family is treated as least squares is.
"""

from dataclasses import dataclass

import numpy as np

from regselect._cached import cached_property
from regselect._typing import Array
from regselect.families.base import summing
from regselect.results.inference import chi_square
from regselect.results.term_tests import Test
from regselect.solvers.clusters import crossed
from regselect.solvers.influence import EXACT_FIT, Influence

#: A test with fewer degrees of freedom than this is withheld.
LEAST_DF = 4.0


@dataclass
class Clustering:
    """One way to cluster the rows of a fit. Without ``units``, each observation is a cluster."""

    influence: Influence
    units: Array | None

    def __post_init__(self) -> None:
        self.influence = self.influence.beside_effects(self.units)

    @cached_property
    def _repeats(self) -> Array:
        return self.influence.dataset.obs.sampling.cluster_repeats(self.units)

    @cached_property
    def _leverages(self) -> list[tuple[Array, Array, Array]]:
        return list(self.influence.leverages(self.units))

    @cached_property
    def _scores(self) -> Array:
        return self.influence.scores(self.units)

    @cached_property
    def _rows(self) -> tuple[Array, Array, Array]:
        """Roots of the information, the cluster of each, and its sampling weight."""
        rows, weights = self.influence.rows(), self.influence.dataset.obs.sampling.weights
        count, each, width = rows.shape
        units = np.arange(count) if self.units is None else self.units
        weights = np.ones(count) if weights is None else weights
        return rows.reshape(-1, width), np.repeat(units, each), np.repeat(weights, each)

    @cached_property
    def _variance(self) -> Array:
        """That of the whole score, were the rows independent."""
        rows, _, weights = self._rows
        return rows.T * weights @ rows

    def stretched(self, directions: Array) -> Array:
        """By cluster, some directions times a power of ``I - R'R``, or zero at leverage one."""
        directions = self.influence.padded(directions)
        result = np.tile(directions, (len(self._repeats), 1, 1))
        for members, leverages, axes in self._leverages:
            free = np.maximum(1 - leverages, EXACT_FIT)
            stretch = (
                np.where(free > EXACT_FIT, free**-self.influence.family.leverage_power, 0.0) - 1
            )
            result[members] += (axes @ directions.T * stretch[..., None]).swapaxes(1, 2) @ axes
        return result

    def is_blind_to(self, directions: Array) -> bool:
        """Whether some directions rest on a cluster that the fit passes through."""
        directions = self.influence.padded(directions)
        lost = (axes[leverages > 1 - EXACT_FIT] for _, leverages, axes in self._leverages)
        return any(((axes @ directions.T) ** 2).sum() > EXACT_FIT for axes in lost)

    def covariance(self, stretched: Array) -> Array:
        scores = np.einsum("gsk,gk->gs", stretched, self._scores)
        return scores.T / self._repeats @ scores

    def freedom(self, stretched: Array) -> float:
        """The denominator's degrees of freedom: `covariance` is matched to a Wishart matrix."""
        own, left, right = self._score_covariances(stretched)
        repeats, count = self._repeats, stretched.shape[1]
        shared = left @ right.swapaxes(1, 2)
        sizes, axes = np.linalg.eigh(np.tensordot(repeats, own + shared, 1))
        if not sizes[0] > EXACT_FIT:
            return 0.0
        unit = (axes / np.sqrt(sizes)).T
        own, shared = unit @ own @ unit.T, unit @ shared @ unit.T
        spread = repeats @ (_spread(own + shared) - _spread(shared))
        roots = np.sqrt(repeats)[:, None, None]
        spread += _spread_of_pairs(unit @ left * roots, unit @ right * roots)
        return float(count * (count + 1) / spread - count + 1)

    def _score_covariances(self, stretched: Array) -> tuple[Array, Array, Array]:
        """Factors of the covariance of two clusters' stretched scores, were the rows independent.

        For g and h it is ``left[g] @ right[h].T``, and ``own[g]`` more if they are the same.
        """
        (rows, units, weights), repeats = self._rows, self._repeats[:, None, None]
        along = np.column_stack(
            [np.einsum("ik,ik->i", rows, each[units]) for each in stretched.swapaxes(0, 1)]
        )

        def totals(factors: Array, values: Array) -> Array:
            return np.stack([summing(units, each) @ values for each in factors.T], axis=1) / repeats

        own, plain = totals(along * weights[:, None], along), totals(along, rows)
        if (weights == 1).all():
            return own, plain @ self._variance - 2 * plain, plain
        weighted = totals(along * weights[:, None], rows)
        left = np.concatenate([plain @ self._variance - weighted, -plain], axis=2)
        return own, left, np.concatenate([plain, weighted], axis=2)


def _spread(blocks: Array) -> Array:
    """For each covariance P, its part in the variance of a Wishart matrix: tr(P²) + tr(P)²."""
    return np.einsum("gst,gts->g", blocks, blocks) + np.einsum("gss->g", blocks) ** 2


def _spread_of_pairs(left: Array, right: Array) -> float:
    """The sum of `_spread` over every ``left[g] @ right[h].T``, in the cheaper of two orders."""
    clusters, count, width = left.shape
    if clusters < width:
        flat = right.reshape(-1, width)
        return sum(_spread((flat @ one.T).reshape(-1, count, count)).sum() for one in left)
    total = 0.0
    for s in range(count):
        a, b = (np.tensordot(side[:, s], side, (0, 0)) for side in (left, right))
        total += np.vdot(a, b + b.T)
    return float(total)


class SmallSample:
    """The tests of a fit whose rows are clustered in two ways, in one, or in none."""

    def __init__(self, influence: Influence, ways: list[Array]) -> None:
        self.ways = [Clustering(influence, way) for way in ways] or [Clustering(influence, None)]
        self.cells = Clustering(influence, crossed(*ways)) if len(ways) == 2 else None

    def test(self, effects: Array, directions: Array) -> Test:
        """Whether some effects are zero. ``directions`` are theirs, orthonormal, one in each row.

        Of two ways, each alone and both together give a statistic, and the least is taken.
        """
        count = len(effects)
        if not count or any(way.is_blind_to(directions) for way in self.ways):
            return Test(count)
        stretched = [way.stretched(directions) for way in self.ways]
        df = min(way.freedom(own) for way, own in zip(self.ways, stretched))
        if not df >= LEAST_DF:
            return Test(count)
        covariances = [way.covariance(own) for way, own in zip(self.ways, stretched)]
        if self.cells:
            both = sum(covariances) - self.cells.covariance(self.cells.stretched(directions))
            covariances += [both] if np.linalg.eigvalsh(both)[0] > 0 else []
        chi2, ranks = zip(*(chi_square(effects, covariance) for covariance in covariances))
        if min(ranks) < count:
            return Test(count)
        return Test.of(count, np.min(chi2) * df / (df + count - 1), df)
