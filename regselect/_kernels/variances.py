"""The likeliest covariance of random effects, by Newton's method on a square root of it.

The root is triangular in the covariance's own axes, which are found again at each step. So a
singular covariance is an ordinary point, and one that is no optimum has negative curvature.
"""

import math
from typing import NamedTuple

import numpy as np

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import allocating_helper, helper, kernel
from regselect._kernels.eigen import spectrum
from regselect._kernels.mixed import Point, Summaries, deviance, differentiate, new_point
from regselect._kernels.vectors import add_scaled, assign, clear, dot
from regselect._typing import Array

#: With fewer groups than this for each effect, the likelihood often has several peaks.
#: With fewer than the second, they can lie in any direction.
FEW_GROUPS, VERY_FEW_GROUPS = 15, 5
MAX_STEPS = 300
#: Along each axis of the Hessian, in a chart's coordinates.
LONGEST_STEP = 0.75


class Chart(NamedTuple):
    """Coordinates round one covariance, and the deviance's derivatives by them."""

    root: Array  # a column of the root in each row
    moves: Array  # by coordinate: what it adds to a column of the root
    columns: Array  # and to which
    changes: Array  # and so to ``psi``, to first order
    gradient: Array
    hessian: Array


@allocating_helper
def _chart(psi: Array, at: Point) -> Chart:
    q, size = psi.shape[0], psi.shape[0] * (psi.shape[0] + 1) // 2
    (values, axes), root, moves = spectrum(psi), np.zeros((q, q)), np.zeros((size, q))
    columns, changes, k = np.empty(size, np.int64), np.empty((size, q * q)), 0
    for i in range(q):
        add_scaled(root[i], math.sqrt(max(values[i], 0.0)), axes[i])
        for j in range(i + 1):
            add_scaled(moves[k], math.sqrt(1 + abs(values[i])), axes[i])
            for e in range(q * q):
                a, b = e // q, e % q
                changes[k, e] = moves[k, a] * root[j, b] + moves[k, b] * root[j, a]
            columns[k], k = j, k + 1
    gradient, hessian = np.empty(size), np.zeros((size, size))
    for k in range(size):
        gradient[k] = dot(changes[k], at.gradient)
        for m in range(k + 1):
            for e in range(q * q):
                hessian[k, m] += changes[k, e] * dot(at.hessian[e], changes[m])
                if columns[k] == columns[m]:
                    hessian[k, m] += 2 * at.gradient[e] * moves[k, e // q] * moves[m, e % q]
            hessian[m, k] = hessian[k, m]
    return Chart(root, moves, columns, changes, gradient, hessian)


@allocating_helper
def _newton_step(chart: Chart) -> tuple[Array, float]:
    """A step of limited length that also follows any negative curvature, and its likely gain."""
    (curvatures, axes), step, gain = spectrum(chart.hessian), np.zeros(chart.gradient.size), 0.0
    for k in range(step.size):
        slope = dot(axes[k], chart.gradient)
        length = min(abs(slope) / max(abs(curvatures[k]), tol.FLAT_DEVIANCE), LONGEST_STEP)
        length = LONGEST_STEP if curvatures[k] < -tol.FLAT_DEVIANCE else length
        add_scaled(step, -math.copysign(length, slope), axes[k])
        gain += length * (abs(slope) - curvatures[k] * length / 2)
    return step, gain


@helper
def _add_square(psi: Array, weight: float, vector: Array) -> None:
    for a in range(vector.size):
        add_scaled(psi[a], weight * vector[a], vector)


@helper
def _clear(psi: Array) -> None:
    for a in range(psi.shape[0]):
        clear(psi[a])


@allocating_helper
def _move(chart: Chart, step: Array, length: float, psi: Array) -> None:
    column = np.empty(psi.shape[0])
    _clear(psi)
    for j in range(column.size):
        assign(column, chart.root[j])
        for k in range(step.size):
            add_scaled(column, length * step[k] * (chart.columns[k] == j), chart.moves[k])
        if dot(column, column) > tol.ZERO_VARIANCE:
            _add_square(psi, 1.0, column)


@allocating_helper
def _descend(data: Summaries, psi: Array, at: Point, known: float) -> tuple[float, bool]:
    """The least deviance near ``psi``, and whether it was reached. A ``known`` one ends it soon."""
    value = deviance(data, psi, at)
    for _ in range(MAX_STEPS):
        differentiate(data, at)
        chart = _chart(psi, at)
        step, gain = _newton_step(chart)
        if gain < tol.NEAR_PEAK and abs(value - gain - known) < gain / 10:
            return known, True
        new, length = value, 1.0
        while not new < value and length * gain > tol.DEVIANCE_GAIN:
            _move(chart, step, length, psi)
            new, length = deviance(data, psi, at), length / 2
        if not new < value:  # What is left to gain is too little to be seen.
            reached = gain < tol.STALLED_GAIN
            _move(chart, step, 1.0 if reached else 0.0, psi)
            return value, reached
        value = new
        if not dot(chart.root[0], chart.root[0]) < tol.ENDLESS_VARIANCE:
            break
    return value, False


@allocating_helper
def _two_stage(data: Summaries, at: Point) -> Array:
    """The spread of the groups' own regressions, about the fit within groups. It errs high."""
    q, p, wide = data.design.shape[0], at.coef.size, 1e6
    psi, effects = np.zeros((q, q)), np.zeros((q, data.copies.size))
    for a in range(q):
        psi[a, a] = wide
    deviance(data, psi, at)
    for a in range(q):
        for i in range(q):
            for g in range(data.copies.size):
                effects[a, g] += wide * at.design[i, a, g] * at.between[i, p, g]
    unit = max(at.squares[0], data.floor) / data.df * data.copies.size
    for a in range(q):
        for b in range(q):
            psi[a, b] = dot(effects[a], effects[b]) / unit + (a == b)
    return psi


@kernel
def likeliest(data: Summaries, best: Array) -> tuple[Point, bool]:
    """Put the likeliest ``psi`` in ``best``. Returns the fit there, and whether it converged.

    One descent comes from above, and one from zero. If they part or end on the boundary, or if
    groups are few, others start from singular covariances between the two.
    """
    at, q = new_point(data), best.shape[0]
    psi, line = _two_stage(data, at), np.empty(q)
    (sizes, axes), least, converged = spectrum(psi), math.inf, False
    doubtful = data.copies.size < FEW_GROUPS * q
    regular = 2 + q * q + q * (q > 1)
    for start in range(regular + 32 * (q - 1) * (data.copies.size < VERY_FEW_GROUPS * q)):
        if start > 1 and not doubtful:
            break
        if start:
            _clear(psi)
        if 1 < start < 2 + q * q:  # Along each axis, and between each pair.
            a, b = (start - 2) // q, (start - 2) % q
            clear(line)
            add_scaled(line, sizes[a] ** 0.25, axes[a])
            add_scaled(line, sizes[b] ** 0.25 * ((a < b) - (a > b)), axes[b])
            _add_square(psi, 1.0, line)
        elif start >= regular:  # Far out, in scattered directions.
            for a in range(q):
                line[a] = math.sin((start * q + a) ** 2)
            _add_square(psi, 4 * sizes[0] / dot(line, line), line)
        elif start > 1:  # Without each axis.
            for a in range(q):
                _add_square(psi, sizes[a] * (a != start - 2 - q * q), axes[a])
        value, reached = _descend(data, psi, at, least)
        doubtful |= start > 0 and abs(value - least) > tol.STALLED_GAIN
        if start == 0 or value < least - 10 * tol.DEVIANCE_GAIN:
            least, converged = value, reached
            doubtful |= spectrum(psi)[0][q - 1] < tol.STALLED_GAIN
            for a in range(q):
                assign(best[a], psi[a])
    deviance(data, best, at)
    return at, converged


@kernel
def examine(data: Summaries, psi: Array) -> tuple[Point, Chart]:
    """The fit at one ``psi``, with the derivatives by its entries and by its root."""
    at = new_point(data)
    deviance(data, psi, at)
    differentiate(data, at)
    return at, _chart(psi, at)
