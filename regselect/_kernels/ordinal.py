"""The loss of ordered classes (McCullagh 1980), with the cut points profiled out.

A row's class says that a latent error fell in an interval: between two cut points, less the
linear predictor. The loss is convex in both (Pratt 1981), and so is its least value over the cut
points. Their Hessian is tridiagonal, and the coupling is its Schur complement.
"""

import math
from typing import NamedTuple

from numpy.polynomial import chebyshev
from scipy import special

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import helper, inner, kernel
from regselect._kernels.losses import Derivatives
from regselect._kernels.vectors import add_scaled, assign, clear, dot, exponentiate, total_of
from regselect._typing import Array

#: The outer end of the first and the last class. Unlike infinity, it can be multiplied by zero.
FAR = 1e100
#: Rows are taken so many at a time, in loops that vectorize.
BLOCK = 256
MAX_STEPS = 300
#: A step of the cut points this short is taken to first order, which errs by its square.
SHORT_STEP = 1e-6
#: The same, for the change in the gap between two of them, as a share of that gap.
SHORT_SHARE = 1e-4
#: A gain of this share of the loss is lost in rounding. A long step that gains no more is flat.
UNSEEN_GAIN = 1e-15
#: The cut points' curvature is raised by this share, so that rounding cannot make the Schur
#: complement negative along a flat direction.
MARGIN = 1e-13
#: Tails are rescaled to stay above exp(-RESCALED), and are zero below exp(-VANISHED).
RESCALED, VANISHED = 40.0, 300.0

# The rows of a table of intervals. Each of the first four is followed by that of the upper end.
END, TAIL, SLOPE, BEND, LOSS, INTERVAL_ROWS = 0, 2, 4, 6, 8, 9
# The further rows of ``Derivatives.sums``, by cut point. The first and the last entry are outer.
CUT, GUESS, STEP, PULL, OWN, LINK, PIVOT, SUMS_ROWS = range(INTERVAL_ROWS, INTERVAL_ROWS + 8)


def _mills_series() -> Array:
    """``(z + 4) * exp(z**2 / 2) * ndtr(-z)`` in powers of ``(z - 4) / (z + 4)``, highest first."""

    def scaled(t: Array) -> Array:
        z = 4 * (1 + t) / (1 - t)
        return (z + 4) * special.erfcx(z / math.sqrt(2)) / 2

    nodes = chebyshev.chebpts1(200)
    return chebyshev.cheb2poly(chebyshev.chebfit(nodes, scaled(nodes), 22))[::-1].copy()


_MILLS_SERIES = _mills_series()


@inner
def _decay(normal: bool, z: float) -> float:
    """Minus the exponent of the density."""
    return z * z / 2 if normal else abs(z)


@helper
def _normal_ends(end: Array, tail: Array, density: Array, log_slope: Array) -> None:
    """``tail`` comes with the density's exponential, and leaves with the smaller tail."""
    for i in range(end.size):
        inverse, series = 1 / (abs(end[i]) + 4), 0.0
        for k in range(_MILLS_SERIES.size):
            series = series * (1 - 8 * inverse) + _MILLS_SERIES[k]
        power = tail[i] if tail[i] > math.exp(1 - VANISHED) else 0.0
        tail[i], density[i] = power * series * inverse, power * (1 / math.sqrt(2 * math.pi))
        log_slope[i] = -end[i]


@helper
def _logistic_ends(end: Array, tail: Array, density: Array, log_slope: Array) -> None:
    for i in range(end.size):
        power = tail[i] if tail[i] > math.exp(1 - VANISHED) else 0.0
        rest = 1 / (1 + power)
        tail[i], density[i] = power * rest, power * rest * rest
        log_slope[i] = math.copysign((1 - power) * rest, -end[i])


@helper
def _fill_intervals(normal: bool, table: Array, count: int) -> None:
    """From the ends of some intervals, minus the log of their probability, and its derivatives.

    ``SLOPE`` is an end's density over the probability. ``BEND`` is the second derivative by that
    end and by a shift of both.
    """
    lower, upper, loss = table[END], table[END + 1], table[LOSS]
    for i in range(count):
        loss[i] = max(_decay(normal, max(lower[i], -upper[i], 0.0)) - RESCALED, 0.0)
    for side in range(2):
        end, tail, bend = table[END + side, :count], table[TAIL + side, :count], table[BEND + side]
        for i in range(count):
            bend[i] = max(loss[i] - _decay(normal, end[i]), -VANISHED)
        exponentiate(tail, bend, math.inf)
        if normal:
            _normal_ends(end, tail, table[SLOPE + side], bend)
        else:
            _logistic_ends(end, tail, table[SLOPE + side], bend)
    mass, above = table[TAIL], table[TAIL + 1]
    for i in range(count):
        mass[i] = 1 - mass[i] - above[i] if lower[i] < 0 < upper[i] else abs(mass[i] - above[i])
    low, high, low_bend, high_bend = table[SLOPE], table[SLOPE + 1], table[BEND], table[BEND + 1]
    for i in range(count):
        inverse = 1 / mass[i]
        a, b = low[i] * inverse, high[i] * inverse
        low[i], high[i] = a, b
        low_bend[i] = max(a * (a - b + low_bend[i]), 0.0)
        high_bend[i] = max(b * (b - a - high_bend[i]), 0.0)
    for i in range(count):
        loss[i] -= math.log(mass[i])


@kernel
def fill_intervals(normal: bool, table: Array) -> None:
    _fill_intervals(normal, table, table.shape[1])


class OrdinalLoss(NamedTuple):
    """Minus the log-likelihood at the best cut points, which it leaves in ``sums[CUT]``.

    ``fitted`` gets the share of each row's curvature that is due to its upper cut point.
    """

    y: Array
    weights: Array
    ranks: Array  # of each row's class, among those that occur
    quantiles: Array  # the best cut points at a linear predictor of zero
    normal: bool  # whether the error is normal, and not logistic

    @property
    def sums_shape(self) -> tuple[int, int]:
        return SUMS_ROWS, max(BLOCK, self.quantiles.size + 2)

    def evaluate(self, eta: Array, at: Derivatives) -> float:
        size, weight = self.quantiles.size + 2, total_of(self.weights)
        cuts, step, gradient = at.sums[CUT, :size], at.sums[STEP, :size], at.sums[PULL, :size]
        longest, best, length = _start(self, eta[0], at.sums), math.inf, 0.0
        for _ in range(MAX_STEPS):
            value = _evaluate_at_cuts(self, eta[0], at)
            if not value <= best + tol.LOSS_ROUNDING * (best + weight) or value == math.inf:
                if (length := length / 2) < tol.SHORTEST_STEP:
                    break
                add_scaled(cuts, -length, step)
                continue
            _factorize(at.sums, size, longest)
            assign(step, gradient)
            _solve(at.sums, step)
            gain, (move, share) = dot(step, gradient) / 2, _reach(cuts, step)
            is_short = move < SHORT_STEP and share < SHORT_SHARE
            if is_short or gain < UNSEEN_GAIN * (value + UNSEEN_GAIN * weight):
                add_scaled(cuts, 1.0 * (max(move, share) < tol.RUNAWAY_STEP), step)
                _add_coupled(self, at, step, at.score[0])
                _factorize(at.sums, size, math.inf)
                return value - gain
            best, length = value, min(1.0, _room(cuts, step))
            add_scaled(cuts, length, step)
        cuts[0] = 0.0  # The next start is cold.
        return math.inf

    def couple(self, at: Derivatives, product: Array) -> None:
        moves, shares = at.sums[STEP, : self.quantiles.size + 2], at.fitted[0]
        clear(moves)
        for i in range(shares.size):
            rank, upper = self.ranks[i], shares[i] * product[0, i]
            moves[rank] -= product[0, i] - upper
            moves[rank + 1] -= upper
        _solve(at.sums, moves)
        _add_coupled(self, at, moves, product[0])


@helper
def _start(loss: OrdinalLoss, eta: Array, sums: Array) -> float:
    """Guess the cut points from the moments of ``eta``. Returns the longest step to trust.

    The guess is corrected by what the last one missed.
    """
    weight, squares, last = total_of(loss.weights), 0.0, loss.quantiles.size + 1
    mean, cuts, guess = dot(loss.weights, eta) / weight, sums[CUT], sums[GUESS]
    for i in range(eta.size):
        squares += loss.weights[i] * (eta[i] - mean) ** 2
    stretch = math.sqrt(1 + squares / weight / (1.0 if loss.normal else math.pi**2 / 3))
    warm = cuts[0] < 0 and 0.5 < stretch / guess[0] < 2
    cuts[0], cuts[last], guess[0] = -FAR, FAR, stretch
    for k in range(1, last):
        missed, guess[k] = cuts[k] - guess[k], mean + stretch * loss.quantiles[k - 1]
        cuts[k] = guess[k] + missed
        warm = warm and cuts[k] > cuts[k - 1]
    if not warm:
        assign(cuts[1:last], guess[1:])
    return 4 * stretch


@helper
def _evaluate_at_cuts(loss: OrdinalLoss, eta: Array, at: Derivatives) -> float:
    """The loss, with its derivatives by ``eta`` and by the cut points."""
    sums, total = at.sums, 0.0
    cuts, pull, own, link = sums[CUT], sums[PULL], sums[OWN], sums[LINK]
    low, high, low_bend, high_bend = sums[SLOPE], sums[SLOPE + 1], sums[BEND], sums[BEND + 1]
    clear(pull)
    clear(own)
    clear(link)
    for top in range(0, eta.size, BLOCK):
        ranks, weights, some = loss.ranks[top : top + BLOCK], loss.weights[top:], eta[top:]
        for i in range(ranks.size):
            sums[END, i], sums[END + 1, i] = cuts[ranks[i]] - some[i], cuts[ranks[i] + 1] - some[i]
        _fill_intervals(loss.normal, sums, ranks.size)
        total += dot(sums[LOSS, : ranks.size], weights)
        score, curvature, shares = at.score[0, top:], at.curvature[0, top:], at.fitted[0, top:]
        for i in range(ranks.size):
            bend = low_bend[i] + high_bend[i]
            score[i], curvature[i] = weights[i] * (low[i] - high[i]), weights[i] * bend
            shares[i] = high_bend[i] / max(bend, tol.TINY)
        for i in range(ranks.size):
            rank, weight = ranks[i], weights[i]
            pull[rank] -= weight * low[i]
            pull[rank + 1] += weight * high[i]
            own[rank] += weight * low_bend[i]
            own[rank + 1] += weight * high_bend[i]
            link[rank] += weight * low[i] * high[i]
    return total


@helper
def _factorize(sums: Array, size: int, longest: float) -> None:
    """The pivots of the Hessian, which is ``OWN`` plus a ``LINK`` between neighbours.

    In this form nothing is subtracted, so a narrow class costs no digits. Where the loss is
    nearly linear, damping keeps a step near ``longest``; it vanishes with the gradient.
    """
    carried = 0.0
    for k in range(1, size - 1):
        alone = sums[OWN, k] * (1 + MARGIN) + abs(sums[PULL, k]) / longest + carried
        sums[PIVOT, k] = max(alone + sums[LINK, k], tol.ROOT_TINY)
        carried = alone * sums[LINK, k] / sums[PIVOT, k]


@helper
def _solve(sums: Array, vector: Array) -> None:
    """Multiply by the inverse Hessian of the cut points, in place. The outer ends do not move."""
    vector[0] = vector[vector.size - 1] = 0.0
    for k in range(2, vector.size - 1):
        vector[k] += vector[k - 1] * sums[LINK, k - 1] / sums[PIVOT, k - 1]
    for k in range(vector.size - 2, 0, -1):
        vector[k] = (vector[k] + sums[LINK, k] * vector[k + 1]) / sums[PIVOT, k]


@helper
def _add_coupled(loss: OrdinalLoss, at: Derivatives, moves: Array, score: Array) -> None:
    """Add what some moves of the cut points do to each row's score."""
    for i in range(score.size):
        lower, upper = moves[loss.ranks[i]], moves[loss.ranks[i] + 1]
        score[i] += at.curvature[0, i] * (lower + at.fitted[0, i] * (upper - lower))


@helper
def _reach(cuts: Array, step: Array) -> tuple[float, float]:
    """The longest move of a cut point, and the largest share by which a gap changes."""
    move = share = 0.0
    for k in range(1, cuts.size - 1):
        move = max(move, abs(step[k]))
        share = max(share, abs(step[k] - step[k - 1]) / (cuts[k] - cuts[k - 1]))
    return move, share


@helper
def _room(cuts: Array, step: Array) -> float:
    """The length of step that leaves a tenth of every gap."""
    length = math.inf
    for k in range(2, cuts.size - 1):
        if step[k] < step[k - 1]:
            length = min(length, 0.9 * (cuts[k] - cuts[k - 1]) / (step[k - 1] - step[k]))
    return length
