"""The partial likelihood of Cox (1972), with Breslow's or Efron's (1977) rule for ties."""

import math
from typing import NamedTuple

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import helper
from regselect._kernels.losses import Derivatives
from regselect._kernels.vectors import clear
from regselect._typing import Array

# The rows of ``Derivatives.sums``, by event time. The first two are scratch: sums over the rows at
# risk and over those that fail, and then what each time adds to such rows. HAZARD is the jump in
# the hazard. The last three, for `couple`, sum each stage's jump over its risk, weighted by 1, by
# the share of the tied rows that has left, and by the square of that.
AT_RISK, FAILING, HAZARD, SQUARE, SQUARE_TIED, SQUARE_TIED_TWICE = range(6)


class CoxLoss(NamedTuple):
    """Minus the partial log-likelihood. ``y`` is 1 for an event.

    Event times are numbered in order, with an empty slot at the head of each stratum. A row
    is at risk in the slots after ``entry`` up to ``exit``, so every risk-set sum is a running
    sum. Efron's rule leaves each slot's tied rows out in ``steps`` equal stages; Breslow's
    has one stage.
    """

    y: Array
    weights: Array
    entry: Array
    exit: Array
    steps: Array
    events: Array  # the weight of the events in each slot

    @property
    def sums_shape(self) -> tuple[int, int]:
        return SQUARE_TIED_TWICE + 1, self.steps.size

    def evaluate(self, eta: Array, at: Derivatives) -> float:
        risk, sums, top, total = at.fitted[0], at.sums, -math.inf, 0.0
        for i in range(risk.size):
            top = max(top, eta[0, i])
        for i in range(risk.size):
            risk[i] = self.weights[i] * math.exp(eta[0, i] - top)
            total -= self.weights[i] * self.y[0, i] * (eta[0, i] - top)
        _sum_over_risk_sets(self, risk, sums)
        for t in range(self.steps.size):
            hazard = tied = square = square_tied = square_twice = 0.0
            for step in range(self.steps[t]):
                gone, weight = step / self.steps[t], self.events[t] / self.steps[t]
                at_risk = sums[AT_RISK, t] - gone * sums[FAILING, t]
                if not at_risk > tol.ROOT_TINY:
                    return math.inf
                total += weight * math.log(at_risk)
                jump = weight / at_risk
                hazard, tied = hazard + jump, tied + gone * jump
                jump /= at_risk
                square, square_tied = square + jump, square_tied + gone * jump
                square_twice += gone * gone * jump
            sums[AT_RISK, t], sums[FAILING, t], sums[HAZARD, t] = hazard, tied, hazard
            sums[SQUARE, t], sums[SQUARE_TIED, t] = square, square_tied
            sums[SQUARE_TIED_TWICE, t] = square_twice
        _accumulate(self, sums[AT_RISK])
        for i in range(risk.size):
            at.curvature[0, i] = risk[i] * _sum_over_times(self, sums, i)
            at.score[0, i] = self.weights[i] * self.y[0, i] - at.curvature[0, i]
        return total

    def couple(self, at: Derivatives, product: Array) -> None:
        risk, sums, moved = at.fitted[0], at.sums, at.scratch
        for i in range(risk.size):
            moved[i] = risk[i] * product[0, i] / max(at.curvature[0, i], tol.TINY)
        _sum_over_risk_sets(self, moved, sums)
        for t in range(self.steps.size):
            at_risk, failing, mixed = sums[AT_RISK, t], sums[FAILING, t], sums[SQUARE_TIED, t]
            sums[AT_RISK, t] = sums[SQUARE, t] * at_risk - mixed * failing
            sums[FAILING, t] = mixed * at_risk - sums[SQUARE_TIED_TWICE, t] * failing
        _accumulate(self, sums[AT_RISK])
        for i in range(risk.size):
            product[0, i] -= risk[i] * _sum_over_times(self, sums, i)


@helper
def _sum_over_risk_sets(loss: CoxLoss, values: Array, sums: Array) -> None:
    """For each event time, sum over the rows at risk, and over the rows that fail."""
    clear(sums[AT_RISK])
    clear(sums[FAILING])
    for i in range(values.size):
        sums[AT_RISK, loss.exit[i]] += values[i]
        sums[FAILING, loss.exit[i]] += values[i] * loss.y[0, i]
        if loss.steps[loss.entry[i]]:
            sums[AT_RISK, loss.entry[i]] -= values[i]
    running = 0.0
    for t in range(loss.steps.size - 1, -1, -1):
        running = running + sums[AT_RISK, t] if loss.steps[t] else 0.0
        sums[AT_RISK, t] = running


@helper
def _accumulate(loss: CoxLoss, jumps: Array) -> None:
    """Replace jumps by their running sums within each stratum."""
    running = 0.0
    for t in range(jumps.size):
        running = running + jumps[t] if loss.steps[t] else 0.0
        jumps[t] = running


@helper
def _sum_over_times(loss: CoxLoss, sums: Array, i: int) -> float:
    """Sum the accumulated jumps while row i is at risk, less its share of a tie."""
    during = sums[AT_RISK, loss.exit[i]] - sums[AT_RISK, loss.entry[i]]
    return during - loss.y[0, i] * sums[FAILING, loss.exit[i]]
