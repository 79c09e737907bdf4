"""The score residuals of a few rows of a Cox fit, without the means of every risk set."""

import numpy as np
from scipy import sparse

from regselect._kernels.tolerances import TINY
from regselect._typing import Array, Matrix
from regselect.families.risk_sets import RiskSets
from regselect.families.sums import summing


class RiskParts:
    """The `RowParts` of sparse columns. ``sets`` need have no columns of their own.

    A risk set's sums are those of the rows that leave later, less those that enter later. So
    any integral of the means is two running sums of sparse rows, read at the slots that matter.
    """

    depth = 1

    def __init__(self, sets: RiskSets, curvatures: Array, exog: Matrix) -> None:
        self.sets, self.curvatures, self.exog = sets, curvatures, sparse.csr_array(exog)
        loss, risk, slots = sets.loss, sets.risk * sets.obs.weights, len(sets.loss.steps)
        leaving, entering, self.failing = (
            summing(ends, weights, slots).tocsr() @ self.exog
            for ends, weights in [
                (loss.exit, risk),
                (loss.entry, risk),
                (loss.exit, risk * sets.obs.y[0]),
            ]
        )
        self.net, self.stratum = leaving - entering, np.cumsum(loss.steps == 0)
        powers = sets.gone[:, None] ** np.arange(3) / sets.sizes[:, None]
        #: By slot, what its sums count for in its mean and in its hazard, by powers of ``gone``.
        self.in_mean = sets.totals(sets.slot, powers / loss.steps[sets.slot, None])
        self.in_hazard = sets.totals(sets.slot, powers * sets.hazards[:, None])
        self.so_far = sets.accumulated(powers[:, :1] * sets.hazards[:, None])
        self.passed = (self.net * self.so_far).tocsr()
        self.untied = self.passed - (self.failing * self.in_hazard[:, 1:2]).tocsr()
        self.exposure = sets.expected(np.ones((len(sets.slot), 1)))[:, 0]

    def scores(self, rows: Array, root: Array) -> Array:
        return self._residuals(rows, self.sets.obs.y[0, rows], self.sets.obs.weights[rows]) @ root

    def roots(self, rows: Array, root: Array) -> Array:
        factors = -self.sets.obs.weights[rows] / np.sqrt(np.maximum(self.curvatures[rows], TINY))
        return (self._residuals(rows, np.zeros(len(rows)), factors) @ root)[:, None]

    def _residuals(self, rows: Array, observed: Array, factors: Array) -> Array:
        """Of `RiskSets.score_parts`, the first where ``observed``, less the second, by factors."""
        exits, risk = self.sets.loss.exit[rows], self.sets.risk[rows]
        slots, places = np.unique(np.r_[exits, self.sets.loss.entry[rows]], return_inverse=True)
        last, first = np.split(places, 2)

        def picking(places: Array, weights: Array) -> Matrix:
            return summing(places, factors * weights, len(slots)).T

        # An event meets its own slot's mean, and misses a part of that slot's hazard.
        missed = (risk * self.sets.obs.y[0, rows])[:, None] * self.in_hazard[exits, 1:]
        of_set, of_ties = (observed[:, None] * self.in_mean[exits, :2] + missed).T
        span = picking(last, risk) - picking(first, risk)
        of_sets = (span * self.so_far[slots].T).tocsr() - picking(last, of_set)
        found = of_sets @ self._running(self.net, slots, backwards=True)
        found += span @ self._running(self.untied, slots)
        own = self.exog[rows] * (factors * (observed - self.exposure[rows]))[:, None]
        own += picking(last, of_ties) @ self.failing[slots] - span @ self.passed[slots]
        found += own.toarray()
        return found

    def _running(self, by_slot: Matrix, slots: Array, backwards: bool = False) -> Array:
        """At some slots, in order, the sums over their stratum up to them, or from them on."""
        every = np.arange(len(self.stratum))
        nearest = slots.searchsorted(every, "right") - 1 if backwards else slots.searchsorted(every)
        own = nearest.clip(0, len(slots) - 1)
        counts = (own == nearest) & (self.stratum[slots[own]] == self.stratum)
        sums = (summing(own, 1.0 * counts, len(slots)).tocsr() @ by_slot).toarray()
        for part in np.split(sums, np.flatnonzero(np.diff(self.stratum[slots])) + 1):
            ordered = part[::-1] if backwards else part
            np.cumsum(ordered, axis=0, out=ordered)
        return sums
