"""The Poisson loss with fixed effects profiled out.

``codes`` is as in `effects`. The first effect's block of the normal equations is diagonal, and is
eliminated (Abowd, Creecy and Kramarz 2002).
"""

import math
from typing import NamedTuple

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import helper
from regselect._kernels.effects import fill_level_sums
from regselect._kernels.losses import Derivatives
from regselect._kernels.vectors import add_scaled, clear, dot
from regselect._typing import Array

MAX_STEPS = 100
#: Newton's method for the effects ends with a step this short, which leaves its square.
LAST_STEP = 1e-7
#: Conjugate gradients stop at this share of a squared length. Rounding leaves the second.
SOLVED, NOISE = 1e-20, 1e-28

# The rows of ``Derivatives.sums``.
EFFECTS, TOTALS, RESIDUAL, SOLUTION, DIRECTION, IMAGE = range(6)


class ProfiledPoissonLoss(NamedTuple):
    """The Poisson loss at the best effects for each linear predictor."""

    y: Array
    weights: Array
    codes: Array
    first: int  # the levels of the first effect
    counts: Array  # the weighted response of each level

    @property
    def sums_shape(self) -> tuple[int, int]:
        return IMAGE + 1, self.counts.size

    def evaluate(self, eta: Array, at: Derivatives) -> float:
        means, score, effects, total = at.curvature[0], at.score[0], at.sums[EFFECTS], 0.0
        _expand(self.codes, effects, at.scratch)
        for i in range(means.size):
            weight = self.weights[i]
            means[i] = weight * math.exp(eta[0, i] + at.scratch[i]) if weight else 0.0
        _match_margins(self, at)
        for _ in range(MAX_STEPS if self.codes.shape[0] > 1 else 0):
            if not _newton_step(self, at) > LAST_STEP:
                break
        fill_level_sums(self.codes, means, at.sums[TOTALS])
        for i in range(means.size):
            count = self.weights[i] * self.y[0, i]
            score[i], at.fitted[0, i] = count - means[i], means[i] / max(self.weights[i], tol.TINY)
            total += (count * math.log(count / means[i]) if count else 0.0) - score[i]
        if math.isfinite(total):
            return total
        clear(effects)
        return math.inf

    def couple(self, at: Derivatives, product: Array) -> None:
        weights, moved, length = at.curvature[0], product[0], 0.0
        for i in range(moved.size):
            length += moved[i] * moved[i] / max(weights[i], tol.TINY)
        fill_level_sums(self.codes, moved, at.sums[RESIDUAL])
        _solve(self, at, SOLVED * length)
        for i in range(moved.size):
            moved[i] -= weights[i] * at.scratch[i]


@helper
def _expand(codes: Array, effects: Array, out: Array) -> None:
    clear(out)
    for k in range(codes.shape[0]):
        for i in range(out.size):
            out[i] += effects[codes[k, i]]


@helper
def _match_margins(loss: ProfiledPoissonLoss, at: Derivatives) -> None:
    """Scale the means to the counts of each effect in turn, as iterative proportional fitting."""
    means, ratios = at.curvature[0], at.sums[TOTALS]
    for k in range(loss.codes.shape[0]):
        fill_level_sums(loss.codes[k : k + 1], means, ratios)
        for level in range(ratios.size):
            if ratios[level] > 0:
                ratios[level] = loss.counts[level] / ratios[level]
                at.sums[EFFECTS, level] += math.log(ratios[level])
        for i in range(means.size):
            means[i] *= ratios[loss.codes[k, i]]


@helper
def _newton_step(loss: ProfiledPoissonLoss, at: Derivatives) -> float:
    """Move the effects, by a step that is sure to descend. Returns the longest move of a row."""
    means, sums, moves = at.curvature[0], at.sums, at.scratch
    fill_level_sums(loss.codes, means, sums[TOTALS])
    length = total = 0.0
    for level in range(loss.counts.size):
        sums[RESIDUAL, level] = gap = loss.counts[level] - sums[TOTALS, level]
        length += gap * gap / max(sums[TOTALS, level], tol.TINY)
        total += loss.counts[level]
    _solve(loss, at, max(LAST_STEP**2 * length, NOISE * total))
    rise = reach = 0.0
    for i in range(means.size):
        if means[i] > 0:
            rise, reach = max(rise, moves[i]), max(reach, abs(moves[i]))
    share = math.log1p(rise) / rise if rise > 0 else 1.0
    add_scaled(sums[EFFECTS], share, sums[SOLUTION])
    for i in range(means.size):
        if means[i] > 0:
            means[i] *= math.exp(share * moves[i])
    return reach


@helper
def _solve(loss: ProfiledPoissonLoss, at: Derivatives, enough: float) -> None:
    """Solve the normal equations by conjugate gradients. Leaves each row's fit in the scratch."""
    sums, first = at.sums, loss.first
    totals, residual, direction, image = sums[TOTALS], sums[RESIDUAL], sums[DIRECTION], sums[IMAGE]
    clear(sums[SOLUTION])
    for level in range(first):
        sums[SOLUTION, level] = residual[level] / max(totals[level], tol.TINY)
    _to_others(loss.codes, 1, at.curvature[0], sums[SOLUTION], image)
    add_scaled(residual, -1.0, image)
    clear(direction)
    before = math.inf
    for _ in range(10 * (totals.size - first)):
        length = 0.0
        for level in range(first, totals.size):
            length += residual[level] ** 2 / max(totals[level], tol.TINY)
        if not length > enough:
            break
        for level in range(first, totals.size):
            scaled = residual[level] / max(totals[level], tol.TINY)
            direction[level] = scaled + length / before * direction[level]
        clear(image)
        for k in range(1, loss.codes.shape[0]):
            _add_linked(loss.codes[k], loss.codes[0], at.curvature[0], direction, image)
        for level in range(first):
            direction[level] = -image[level] / max(totals[level], tol.TINY)
        _to_others(loss.codes, loss.codes.shape[0], at.curvature[0], direction, image)
        for level in range(first, totals.size):
            image[level] += totals[level] * direction[level]
        curvature = dot(direction, image)
        if not curvature > 0:
            break
        add_scaled(sums[SOLUTION], length / curvature, direction)
        add_scaled(residual, -length / curvature, image)
        before = length
    _expand(loss.codes, sums[SOLUTION], at.scratch)


@helper
def _add_linked(source: Array, target: Array, weights: Array, effects: Array, out: Array) -> None:
    """Spread one effect over the rows, weigh it, and sum it by the levels of another."""
    for i in range(weights.size):
        out[target[i]] += weights[i] * effects[source[i]]


@helper
def _to_others(codes: Array, sources: int, weights: Array, effects: Array, out: Array) -> None:
    """For each effect but the first, its sums of the leading ``sources`` effects besides itself."""
    clear(out)
    for target in range(1, codes.shape[0]):
        for source in range(sources):
            if source != target:
                _add_linked(codes[source], codes[target], weights, effects, out)
