"""Lower bounds on the residual sum of squares of the subsets below a node of the search.

G is the cross-product matrix of the undecided columns, with the kept ones partialled out, and
D is a diagonal matrix with G - D positive semidefinite. For any vector e,

    RSS(b) >= RSS(kept) - e'(G - D)e - sum over the columns used of (c - (G - D)e)_j^2 / D_j,

where c holds the products with the response. Each column then has a *gain* of its own, and no
subset of q columns can beat the q largest gains. Least squares is one good choice of e. A better
one solves the perspective relaxation of subset selection (Dong, Chen and Linderoth 2015).

In every matrix here the response comes first, so column j is at index j + 1.
"""

import math

import numpy as np

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import allocating_helper, helper
from regselect._kernels.vectors import add_scaled, assign, dot
from regselect._typing import Array

#: No pivot below this can be told from zero.
ZERO_PIVOT = 1e-11
#: Sweeps of coordinate descent on the relaxation, at each node.
SWEEPS = 5


@helper
def eliminate(matrix: Array, pivot: int) -> bool:
    """Partial one index out of all those before it. Says whether it was independent."""
    if not matrix[pivot, pivot] > ZERO_PIVOT:
        return False
    for i in range(pivot):
        add_scaled(matrix[i, :pivot], -matrix[pivot, i] / matrix[pivot, pivot], matrix[pivot])
    return True


@allocating_helper
def leading_copy(matrix: Array, size: int) -> Array:
    copy = np.empty((size, size))
    for i in range(size):
        assign(copy[i], matrix[i])
    return copy


@helper
def invert(matrix: Array, least_pivot: float) -> int:
    """Sweep every column, and negate. Returns a column that the others nearly explain, or -1.

    The result holds minus the RSS, minus the coefficients, and the inverse of G. Partialling a
    column out of it drops that column from the fit.
    """
    size, aliased = matrix.shape[0], -1
    for k in range(1, size):
        pivot = matrix[k, k]
        if not pivot > least_pivot:
            aliased = k - 1
            continue
        for i in range(size):
            if i != k:
                ratio = matrix[i, k] / pivot
                add_scaled(matrix[i], -ratio, matrix[k])
                matrix[i, k] = ratio
        for j in range(size):
            matrix[k, j] /= pivot
        matrix[k, k] = -1 / pivot
    for i in range(size):
        for j in range(size):
            matrix[i, j] = -matrix[i, j]
        if i and aliased < 0 and matrix[i, i] * least_pivot > 1:
            aliased = i - 1
    return aliased


@allocating_helper
def fit_diagonal(gram: Array, inverse: Array, diagonal: Array) -> None:
    """Find a large D. Power iteration suggests its scale, and elimination proves it."""
    count = diagonal.size
    scales, vector, product = np.empty(count), np.empty(count), np.empty(count)
    for j in range(count):
        product[j] = 1 / inverse[j + 1, j + 1]
    for j in range(count):
        # A column that is tied to many others has to give up more.
        ties = 0.0
        for k in range(count):
            ties += inverse[j + 1, k + 1] ** 2 * product[k]
        scales[j] = math.sqrt(product[j] / ties)
        vector[j] = math.sin(1.0 + j * j) * math.sqrt(product[j])
    largest = 1.0
    for _ in range(10):
        norm = 0.0
        for j in range(count):
            product[j] = scales[j] * dot(vector, inverse[j + 1, 1:])
            norm += product[j] ** 2 / scales[j]
        largest = math.sqrt(norm)
        for j in range(count):
            vector[j] = product[j] / largest
    for _ in range(200):
        largest *= 1.06
        trial = leading_copy(gram, count + 1)
        for j in range(count):
            diagonal[j] = scales[j] / largest
            trial[j + 1, j + 1] -= diagonal[j]
        k = count
        while k and eliminate(trial, k):
            k -= 1
        if k == 0:
            return
    for j in range(count):
        diagonal[j] = tol.NEGLIGIBLE_DIAGONAL


@helper
def relax(gram: Array, diagonal: Array, price: float, e: Array, gains: Array) -> float:
    """Improve e for a price on each column, and fill in the gains. Returns the bound's base."""
    count, residual = e.size, gains
    assign(residual, gram[0, 1:])
    for j in range(count):
        if e[j] != 0:
            add_scaled(residual, -e[j], gram[j + 1, 1:])
    for _ in range(SWEEPS):
        for j in range(count):
            own = gram[j + 1, j + 1]
            partial = residual[j] + own * e[j]
            level = math.sqrt(price * diagonal[j])
            size = min(max(abs(partial) - level, 0.0) / (own - diagonal[j]), abs(partial) / own)
            move = math.copysign(size, partial) - e[j]
            if move != 0:
                e[j] += move
                add_scaled(residual, -move, gram[j + 1, 1:])
    base = gram[0, 0]
    for j in range(count):
        base -= e[j] * (gram[0, j + 1] - residual[j] - diagonal[j] * e[j])
        gains[j] = (residual[j] + diagonal[j] * e[j]) ** 2 / diagonal[j]
    return base


@helper
def sort_down(values: Array, out: Array) -> None:
    """Sort by counting, which for short vectors is quick, having no branches."""
    for j in range(values.size):
        out[j] = -1.0
    for j in range(values.size):
        index = 0
        for k in range(values.size):
            index += values[k] > values[j]
        out[index] = values[j]
    for j in range(1, values.size):
        out[j] = out[j] if out[j] >= 0 else out[j - 1]


@helper
def apply_gains(
    base: float, gains: Array, ordered: Array, ceiling: Array, low: int, high: int
) -> tuple[int, int, float, float]:
    """Rule out the counts of added columns at which the bound is above the ceiling.

    Returns the range that is left; the gain above which a column has to be kept; and the gain
    below which it has to be dropped.
    """
    sort_down(gains, ordered)
    first, last, keep, drop = high + 1, low - 1, -math.inf, math.inf
    for count in range(high + 1):
        slack = ceiling[count] - base if count >= low else -1.0
        if slack >= 0:
            first, last = min(first, count), count
            keep = max(keep, slack + ordered[count]) if count < gains.size else keep
            drop = min(drop, ordered[count - 1] - slack) if count else drop
        elif count >= low:
            ceiling[count] = -math.inf
        base -= ordered[count] if count < gains.size else 0.0
    return first, last, keep, drop
