"""The exact likelihood of matched sets, given the number of cases in each.

Let a set's rows be independent trials, with log-odds ``eta`` plus any constant. Its likelihood is
the chance of its responses over the chance of their total. The constant is chosen to make that
total the expected one, so nothing overflows. The total's chance then comes from its
characteristic function, by a discrete Fourier sum that is exact to rounding with a few dozen
terms. So the work grows with the rows alone, and not with the rows times the cases.
"""

import math
from typing import NamedTuple

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import helper, inner
from regselect._kernels.losses import Derivatives
from regselect._kernels.vectors import clear
from regselect._typing import Array

#: A chance whose logarithm is below minus this is lost in the rounding of the total's chance.
NEGLIGIBLE_LOG = 45.0
#: The expected total may miss the observed one by this share of its spread, or by rounding.
NEAR_TOTAL, TOTAL_ROUNDING = 0.3, 1e-12

# The rows of ``Derivatives.sums``. By member: its chances of being a case and a control as a trial,
# what knowing the total adds to the first, the Hessian's diagonal part, and two for scratch.
CASE, CONTROL, GAIN, DIAGONAL, VECTOR, PRODUCT = range(6)
# By term of a set's Fourier sum: 1 - cos and sin of its angle, and its complex weight.
VERSINE, SINE, REAL, IMAGINARY = range(6, 10)


class MatchedLoss(NamedTuple):
    """Minus the conditional log-likelihood. ``y`` is 1 for a case.

    ``members`` lists the rows set by set, each as often as its frequency.
    """

    y: Array
    weights: Array
    members: Array
    starts: Array  # of each set among the members, and then their end
    cases: Array  # by set
    copies: Array  # what each set's log-likelihood is multiplied by

    @property
    def sums_shape(self) -> tuple[int, int]:
        return IMAGINARY + 1, self.members.size if self.cases.max(initial=0) > 1 else 0

    def evaluate(self, eta: Array, at: Derivatives) -> float:
        clear(at.score[0])
        clear(at.curvature[0])
        total = 0.0
        for s in range(self.cases.size):
            rows = self.members[self.starts[s] : self.starts[s + 1]]
            if self.cases[s] == 0 or self.cases[s] == rows.size:
                for i in rows:
                    at.fitted[0, i] = self.y[0, i]
            elif self.cases[s] == 1:
                total += _one_case(rows, self.y[0], eta[0], self.copies[s], at)
            else:
                total += _several_cases(self, s, eta[0], at)
        return total

    def couple(self, at: Derivatives, product: Array) -> None:
        for s in range(self.cases.size):
            rows = self.members[self.starts[s] : self.starts[s + 1]]
            if self.cases[s] == 1:
                _couple_one(rows, at.fitted[0], product[0])
            elif 1 < self.cases[s] < rows.size:
                _couple_several(self, s, at, product[0])


@inner
def _one_case(rows: Array, y: Array, eta: Array, copies: float, at: Derivatives) -> float:
    """A softmax over the set."""
    chances, top, mass, own = at.fitted[0], -math.inf, 0.0, 0.0
    for i in rows:
        top = max(top, eta[i])
    for i in rows:
        at.scratch[i] = math.exp(eta[i] - top)
        mass += at.scratch[i]
        own += y[i] * (eta[i] - top)
    for i in rows:
        chances[i] = at.scratch[i] / mass
        at.score[0, i] += copies * (y[i] - chances[i])
        at.curvature[0, i] += copies * chances[i]
    return copies * (math.log(mass) - own)


@inner
def _couple_one(rows: Array, chances: Array, product: Array) -> None:
    total, last = 0.0, -1
    for i in rows:  # A row's product is that of all its members, which are adjacent.
        total, last = total + (product[i] if i != last else 0.0), i
    for i in rows:
        product[i] -= chances[i] * total


@helper
def _several_cases(loss: MatchedLoss, s: int, eta: Array, at: Derivatives) -> float:
    first, end, sums, copies = loss.starts[s], loss.starts[s + 1], at.sums, loss.copies[s]
    rows, y = loss.members[first:end], loss.y[0]
    case, control = sums[CASE, first:end], sums[CONTROL, first:end]
    shift, variance = _balance(rows, eta, loss.cases[s], case, control)
    if not variance < math.inf:
        return math.inf
    total = math.log(_fourier_terms(sums, first, end, loss.cases[s], variance))
    gain, squares = sums[GAIN, first:end], sums[DIAGONAL, first:end]
    clear(gain)
    clear(squares)
    for t in range(first, end):
        if sums[SINE, t] == 0:
            break
        versine, sine = sums[VERSINE, t], sums[SINE, t]
        weight = complex(sums[REAL, t], sums[IMAGINARY, t])
        for k in range(rows.size):
            move = _move(case[k], control[k], versine, sine)
            gain[k] += (weight * move).real
            squares[k] += (weight * move * move).real
    for k, i in enumerate(rows):
        odds_against = (1 - 2 * y[i]) * (eta[i] + shift)
        total += max(odds_against, 0.0) - math.log(max(case[k], control[k]))
        chance, rest = max(case[k] + gain[k], 0.0), max(control[k] - gain[k], 0.0)
        sums[DIAGONAL, first + k] = chance * rest - squares[k] + gain[k] ** 2
        at.fitted[0, i] = min(chance, 1.0)
        at.score[0, i] += copies * (rest if y[i] else -chance)
        # A row's covariances with the others are negative and cancel its variance, so twice
        # the variances bound the Hessian.
        at.curvature[0, i] += 2 * copies * chance * rest
    return copies * total


@helper
def _balance(
    rows: Array, eta: Array, cases: int, case: Array, control: Array
) -> tuple[float, float]:
    """Fill in chances that add up to about ``cases``. Returns their shift and their variance."""
    centre = math.log(cases / (rows.size - cases))
    low, high, shift, variance = math.inf, -math.inf, centre, 0.0
    for i in rows:
        low, high = min(low, centre - eta[i]), max(high, centre - eta[i])
        shift -= eta[i] / rows.size
    for _ in range(200):  # Newton's method, or bisection where that leaves the bracket.
        excess, variance = -float(cases), 0.0
        for k, i in enumerate(rows):
            odds = math.exp(-abs(eta[i] + shift))
            more, less = 1 / (1 + odds), odds / (1 + odds)
            case[k], control[k] = (more, less) if eta[i] + shift > 0 else (less, more)
            excess, variance = excess + case[k], variance + more * less
        if abs(excess) <= NEAR_TOTAL * min(variance, math.sqrt(variance)) + TOTAL_ROUNDING * cases:
            return shift, variance
        low, high = (low, shift) if excess > 0 else (shift, high)
        shift -= excess / max(variance, tol.TINY)
        shift = shift if low < shift < high else (low + high) / 2
    return shift, math.inf


@helper
def _fourier_terms(sums: Array, first: int, end: int, cases: int, variance: float) -> float:
    """The chance of a set's total. Its terms are stored as shares of it, and end at a zero sine.

    With n angles, the sum also counts totals that are n away. Those are impossible, or else
    negligible by Bernstein's inequality. An odd n avoids the one angle where a factor can vanish.
    """
    third = NEGLIGIBLE_LOG / 3
    reach = third + math.sqrt(third**2 + 2 * NEGLIGIBLE_LOG * variance) + math.sqrt(variance)
    angles, last, total = (min(max(cases, end - first - cases), int(reach)) + 1) | 1, first, 1.0
    for j in range(1, angles // 2 + 1):
        step = 2 * math.pi / angles
        versine, sine = 2 * math.sin(j * step / 2) ** 2, math.sin(j * step)
        if variance * versine > NEGLIGIBLE_LOG:
            break
        turn = j * cases % angles * step
        term = 2 * complex(math.cos(turn), -math.sin(turn))  # It stands for its conjugate too.
        for k in range(first, end):
            term *= complex(1 - sums[CASE, k] * versine, sums[CASE, k] * sine)
        sums[VERSINE, last], sums[SINE, last] = versine, sine
        sums[REAL, last], sums[IMAGINARY, last] = term.real, term.imag
        last, total = last + 1, total + term.real
    sums[SINE, last] = 0.0
    for t in range(first, last):
        sums[REAL, t] /= total
        sums[IMAGINARY, t] /= total
    return total / angles


@inner
def _move(case: float, control: float, versine: float, sine: float) -> complex:
    """How far a trial's mean moves at one angle of the Fourier sum."""
    size = case * control / (1 - 2 * case * control * versine)
    return complex(size * (case - control) * versine, size * sine)


@helper
def _couple_several(loss: MatchedLoss, s: int, at: Derivatives, product: Array) -> None:
    """Multiply by the responses' covariance: a diagonal, and a matrix of rank one for each term."""
    first, end, sums = loss.starts[s], loss.starts[s + 1], at.sums
    rows, gain = loss.members[first:end], sums[GAIN, first:end]
    case, control = sums[CASE, first:end], sums[CONTROL, first:end]
    vector, result, along = sums[VECTOR, first:end], sums[PRODUCT, first:end], 0.0
    for k, i in enumerate(rows):
        vector[k] = product[i] / max(at.curvature[0, i], tol.TINY)
        along += gain[k] * vector[k]
    for k, i in enumerate(rows):
        result[k], product[i] = sums[DIAGONAL, first + k] * vector[k] - gain[k] * along, 0.0
    for t in range(first, end):
        if sums[SINE, t] == 0:
            break
        versine, sine, moved = sums[VERSINE, t], sums[SINE, t], 0j
        for k in range(rows.size):
            moved += _move(case[k], control[k], versine, sine) * vector[k]
        moved *= complex(sums[REAL, t], sums[IMAGINARY, t])
        for k in range(rows.size):
            result[k] += (moved * _move(case[k], control[k], versine, sine)).real
    for k, i in enumerate(rows):
        product[i] += loss.copies[s] * result[k]
