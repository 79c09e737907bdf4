"""An upper Cholesky factor that gains and loses columns in quadratic time.

The updates are those of Gill, Golub, Murray and Saunders (1974).
"""

import math

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import helper, inner
from regselect._kernels.vectors import Four, dot, four
from regselect._typing import Array


@inner
def _four_rows(factor: Array, i: int) -> tuple[Array, Array, Array, Array]:
    """Rows i to i + 3, to the right of their own triangle."""
    end = i + 4
    return factor[i, end:], factor[i + 1, end:], factor[i + 2, end:], factor[i + 3, end:]


@inner
def _eliminate_corner(factor: Array, first: int, vector: Array) -> tuple[Four, Array]:
    """Solve for up to four entries, by their own triangle. Returns them, and those that follow."""
    end = min(first + 4, vector.size)
    for i in range(first, end):
        for k in range(first, i):
            vector[i] -= vector[k] * factor[k, i]
        vector[i] /= factor[i, i]
    return four(vector, first), vector[end:]


@inner
def _dot_four(left: Four, right: Four) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


@helper
def eliminate_four(factor: Array, first: int, vector: Array) -> None:
    """Four steps in solving ``R' x = vector`` in place. Taken together, they share a pass."""
    solved, rest = _eliminate_corner(factor, first, vector)
    if rest.size:
        p, q, r, s = _four_rows(factor, first)
        for j in range(rest.size):
            rest[j] -= _dot_four(solved, (p[j], q[j], r[j], s[j]))


@helper
def eliminate_tile(factor: Array, first: int, vectors: Array, size: int) -> None:
    """The same for the first ``size`` entries of four vectors, which share the loads."""
    a, rest_a = _eliminate_corner(factor, first, vectors[0, :size])
    b, rest_b = _eliminate_corner(factor, first, vectors[1, :size])
    c, rest_c = _eliminate_corner(factor, first, vectors[2, :size])
    d, rest_d = _eliminate_corner(factor, first, vectors[3, :size])
    if rest_a.size:
        p, q, r, s = _four_rows(factor, first)
        for j in range(rest_a.size):
            column = p[j], q[j], r[j], s[j]
            rest_a[j] -= _dot_four(a, column)
            rest_b[j] -= _dot_four(b, column)
            rest_c[j] -= _dot_four(c, column)
            rest_d[j] -= _dot_four(d, column)


@helper
def _substitute_four(factor: Array, first: int, vector: Array) -> None:
    """Four steps in solving ``R x = vector`` in place."""
    end = min(first + 4, vector.size)
    a = b = c = d = 0.0
    if end < vector.size:
        rest, (p, q, r, s) = vector[end:], _four_rows(factor, first)
        for j in range(rest.size):
            a, b = a + p[j] * rest[j], b + q[j] * rest[j]
            c, d = c + r[j] * rest[j], d + s[j] * rest[j]
    for i in range(end - 1, first - 1, -1):
        vector[i] -= (a, b, c, d)[i - first]
        for k in range(i + 1, end):
            vector[i] -= factor[i, k] * vector[k]
        vector[i] /= factor[i, i]


@helper
def solve(factor: Array, vector: Array) -> None:
    """Overwrite ``vector`` with the solution of ``R' R x = vector``."""
    for first in range(0, vector.size, 4):
        eliminate_four(factor, first, vector)
    for first in range((vector.size - 1) // 4 * 4, -1, -4):
        _substitute_four(factor, first, vector)


@helper
def append(factor: Array, products: Array, diagonal: float, solved: int) -> float:
    """Add a column, given its products with the others, which are overwritten.

    The first ``solved`` steps of their elimination have been taken already.
    Returns the share of the column that the others leave unexplained. A dependent column
    gets a tiny pivot, so that a solve points far along the direction of no curvature.
    """
    size = products.size
    for first in range(solved, size, 4):
        eliminate_four(factor, first, products)
    for i in range(size):
        factor[i, size] = products[i]
    pivot = diagonal - dot(products, products)
    factor[size, size] = math.sqrt(max(pivot, tol.PIVOT_FLOOR * diagonal, tol.TINY))
    return pivot / diagonal if diagonal > 0 else 0.0


@helper
def remove(factor: Array, members: Array, index: int) -> None:
    """Delete one column and its entry in ``members``, and rotate the rest back to a triangle."""
    last = members.size - 1
    for i in range(last + 1):
        row = factor[i, max(index, i - 1) : last + 1]
        for j in range(row.size - 1):
            row[j] = row[j + 1]
    for i in range(index, last):
        members[i] = members[i + 1]
        upper, lower = factor[i, i:last], factor[i + 1, i:last]
        radius = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cos, sin = upper[0] / radius, lower[0] / radius
        for j in range(upper.size):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@helper
def factorize(matrix: Array, factor: Array, scratch: Array) -> float:
    """Factor the leading ``scratch.size`` rows of a matrix. Returns the smallest pivot share."""
    smallest = 1.0
    for i in range(scratch.size):
        for j in range(i):
            scratch[j] = matrix[i, j]
        smallest = min(smallest, append(factor, scratch[:i], matrix[i, i], 0))
    return smallest
