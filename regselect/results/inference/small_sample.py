"""Cluster-robust tests that allow for how few clusters carry a contrast.

The covariance is Bell and McCaffrey's CR2. The test is Pustejovsky and Tipton's approximate
Hotelling test, which for one contrast is the t test with Satterthwaite's degrees of freedom.
All is in the coordinates of `Influence`, so that every family is treated as least squares is.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from regselect._cached import cached_property
from regselect._typing import Array
from regselect.results.inference.term_tests import Test
from regselect.results.inference.wald import chi_square
from regselect.results.inference.wishart import HELD_ENTRIES, Scores, matched_freedom
from regselect.solvers.clusters import crossed
from regselect.solvers.influence import EXACT_FIT, Influence, Leverages, by_bands, principal

#: A test with fewer degrees of freedom than this is withheld.
LEAST_DF = 4.0


class Clustering:
    """One way to cluster the rows of a fit. Without ``units``, each observation is a cluster."""

    def __init__(self, influence: Influence, units: Array | None) -> None:
        self.influence, self.units = influence.beside_effects(units), units
        self.power, self.batches = influence.family.leverage_power, self.influence.batches(units)
        self.repeats = influence.dataset.obs.sampling.cluster_repeats(units)
        self._held: dict[int, tuple[Array, Leverages]] = {}
        self._room = HELD_ENTRIES if by_bands(influence.dataset) else np.inf

    def _batch(self, number: int) -> tuple[Array, Leverages]:
        """A batch's roots of the information, and its leverages. As many are held as have room."""
        if number in self._held:
            return self._held[number]
        batch = self.batches[number]
        blocks = self.influence.blocks(batch)
        found = blocks, principal(blocks, self.repeats[batch.members])
        if 2 * blocks.size <= self._room:
            self._held[number], self._room = found, self._room - 2 * blocks.size
        return found

    @cached_property
    def _meat(self) -> tuple[Array, Array]:
        """The cross-products of the corrected scores, and the directions of leverage one."""
        total, lost = np.zeros(()), []
        for number, scores in enumerate(self.influence.scores_of(self.units, self.batches)):
            leverages, repeats = self._batch(number)[1], self.repeats[self.batches[number].members]
            scores = leverages.adjusted(scores, self.power, self.influence.family.output_units)
            scores /= np.sqrt(repeats)[:, None]
            total = total + scores.T @ scores
            lost.append(leverages.axes[leverages.exact])
        return total, np.concatenate(lost)

    @cached_property
    def _variance(self) -> Array:
        return self.influence.variance()

    def is_blind_to(self, directions: Array) -> bool:
        """Whether some directions rest on a cluster that the fit passes through."""
        return bool(((self._meat[1] @ self.influence.padded(directions).T) ** 2).sum() > EXACT_FIT)

    def covariance(self, directions: Array) -> Array:
        directions = self.influence.padded(directions)
        return directions @ self._meat[0] @ directions.T

    def freedom(self, directions: Array) -> float:
        """The denominator's degrees of freedom: `covariance` is matched to a Wishart matrix."""
        scores: Callable[[int], Scores] = partial(self._scores, self.influence.padded(directions))
        most = min(len(self.repeats) * len(directions), self.influence.dataset.exog.rows)
        if self._room == np.inf or most * directions.shape[1] <= HELD_ENTRIES:
            scores = cache(scores)
        return matched_freedom(scores, len(self.batches))

    def _scores(self, directions: Array, number: int) -> Scores:
        """How a batch's corrected scores would vary in some directions, were rows independent."""
        (rows, leverages), batch = self._batch(number), self.batches[number]
        axes, turned = leverages.axes, leverages.axes.swapaxes(1, 2)
        added = _times(axes, directions.T) * leverages.stretch(self.power)[..., None]
        if len(directions) < rows.shape[1]:
            along = rows @ (directions.T + turned @ added)
        else:
            along = _times(rows, directions.T) + rows @ turned @ added
        weights = self.influence.sampling_weights(batch, rows.shape[1])
        repeats, count = self.repeats[batch.members], len(directions)
        is_weighted = self.influence.dataset.obs.sampling.weights is not None
        if count < rows.shape[1]:  # Then the directions are fewer coordinates than the rows.
            mix = along.swapaxes(1, 2)
            own, plain = mix @ (weights * along), mix @ rows
            weighted = (weights * along).swapaxes(1, 2) @ rows if is_weighted else plain
            along = np.broadcast_to(np.eye(count), own.shape)
        else:
            own, plain = weights * np.eye(rows.shape[1]), rows
            weighted = weights * rows if is_weighted else rows
        left, right = _times(plain, self._variance) - weighted, plain
        if is_weighted:
            left, right = np.dstack([left, -plain]), np.dstack([plain, weighted])
        else:
            left -= plain
        return Scores(along, own, left, right, repeats)


def _times(blocks: Array, matrix: Array) -> Array:
    """Each block times one matrix, as a single product."""
    return (blocks.reshape(-1, blocks.shape[2]) @ matrix).reshape(*blocks.shape[:2], -1)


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
        covariances = [way.covariance(directions) for way in self.ways]
        if self.cells:
            both = sum(covariances) - self.cells.covariance(directions)
            covariances += [both] if np.linalg.eigvalsh(both)[0] > 0 else []
        chi2, ranks = zip(*(chi_square(effects, covariance) for covariance in covariances))
        if min(ranks) < count:
            return Test(count)
        df = min(way.freedom(directions) for way in self.ways)
        if not df >= LEAST_DF:
            return Test(count)
        return Test.of(count, np.min(chi2) * df / (df + count - 1), df)
