"""The moments of the rows that are at risk at each event of a Cox fit."""

import numpy as np

from regselect._kernels.cox import CoxLoss
from regselect._typing import Array
from regselect.families.observations import Observations
from regselect.families.sums import summing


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
