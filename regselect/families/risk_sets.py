"""Who is at risk when: event times, their ties, and the rows that they compare."""

import numpy as np

from regselect._kernels.losses import CoxLoss
from regselect._typing import Array
from regselect.families.base import summing
from regselect.families.observations import Observations

#: As in R's coxph, times are tied if they differ by less than this share of the mean time.
TIED = np.sqrt(np.finfo(float).eps)


def tie_close_times(times: Array) -> Array:
    """The times, with each run that differs only by rounding set to its earliest."""
    finite = np.isfinite(times)
    distinct, places = np.unique(times[finite], return_inverse=True)
    sizes = np.abs(distinct)
    # A few huge times must not tie all the short ones.
    own = np.maximum(1e-5 * sizes[1:], 1e-12 * np.median(sizes))
    starts = np.append(True, np.diff(distinct) > np.minimum(TIED * sizes.mean(), own))
    tied = times.copy()
    tied[finite] = distinct[starts][np.cumsum(starts) - 1][places]
    return tied


def linked_rows(obs: Observations) -> Array:
    """Number the sets of rows that overlapping risk sets link. A row in none is alone."""
    first, last, times = obs.slots
    at_risk, count = last > first, len(times)
    opened, closed = (np.bincount(slot[at_risk], minlength=count) for slot in (first + 1, last))
    ends = np.cumsum(opened - closed) == 0  # No row is at risk in both this slot and the next.
    sets = np.where(at_risk, (np.cumsum(ends) - ends)[last], count + np.arange(len(last)))
    return (np.cumsum(np.bincount(sets) > 0) - 1)[sets]


def copies_of(obs: Observations) -> Array:
    """A row of frequency 3 is three tied rows. Fractional frequencies are case weights."""
    repeats = obs.sampling.repeats
    return np.ones(len(repeats)) if (repeats % 1).any() else repeats


class RiskSets:
    """The moments of some columns in each risk set of a fit, in time linear in the rows.

    Each slot has its stages, at which a growing share of its tied events has gone. ``slot``,
    ``events``, ``sizes``, ``hazards`` and ``means`` are by stage.
    """

    def __init__(self, loss: CoxLoss, obs: Observations, eta: Array, exog: Array) -> None:
        self.loss, self.obs, self.centre = loss, obs, exog.mean(axis=0)
        self.values, self.risk = exog - self.centre, np.exp(eta[0] - eta.max())
        self.slot = slot = np.repeat(np.arange(len(loss.steps)), loss.steps)
        self.gone = (np.arange(len(slot)) - np.searchsorted(slot, slot)) / loss.steps[slot]
        weighted = np.column_stack([np.ones(len(exog)), self.values])
        weighted *= (self.risk * obs.weights)[:, None]
        net = self.totals(loss.exit, weighted) - self.totals(loss.entry, weighted)
        at_risk = np.vstack([part[::-1].cumsum(axis=0)[::-1] for part in self.by_stratum(net)])
        failing = self.totals(loss.exit, weighted * obs.y.T)
        sums = at_risk[slot] - self.gone[:, None] * failing[slot]
        self.sizes, self.means = sums[:, 0], sums[:, 1:] / sums[:, :1]
        self.events = loss.events[slot] / loss.steps[slot]
        self.hazards = self.events / self.sizes

    def totals(self, slots: Array, values: Array) -> Array:
        return summing(slots, np.ones(len(slots)), len(self.loss.steps)) @ values

    def by_stratum(self, by_slot: Array) -> list[Array]:
        return np.split(by_slot, np.flatnonzero(self.loss.steps == 0)[1:])

    def accumulated(self, by_stage: Array) -> Array:
        """By slot, the sums over the stages of its stratum so far."""
        parts = self.by_stratum(self.totals(self.slot, by_stage))
        return np.vstack([part.cumsum(axis=0) for part in parts])

    def expected(self, by_stage: Array) -> Array:
        """By row, the integrals of some columns over its own hazard while it is at risk."""
        jumps, loss = by_stage * self.hazards[:, None], self.loss
        running = self.accumulated(jumps)
        missed = self.obs.y.T * self.totals(self.slot, self.gone[:, None] * jumps)[loss.exit]
        return self.risk[:, None] * (running[loss.exit] - running[loss.entry] - missed)

    def information(self, factors: Array) -> Array:
        """The sum over the events of the risk set's covariance, times a factor for each stage."""
        weights = self.expected(factors[:, None]) * self.obs.weights[:, None]
        between = (self.means.T * (self.events * factors)) @ self.means
        return (self.values * weights).T @ self.values - between

    def score_parts(self) -> tuple[Array, Array]:
        """What each row's event and its time at risk add to the score, for a unit of weight."""
        means = self.totals(self.slot, self.means / self.loss.steps[self.slot, None])
        expected = self.expected(np.column_stack([np.ones(len(self.slot)), self.means]))
        observed = self.obs.y.T * (self.values - means[self.loss.exit])
        return observed, self.values * expected[:, :1] - expected[:, 1:]
