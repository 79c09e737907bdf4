"""An upper Cholesky factor that gains and loses columns in quadratic time."""

import math

from regselect._kernels.compiler import helper
from regselect._kernels.vectors import add_scaled, dot
from regselect._typing import Array

#: A pivot below this share of its diagonal entry is rounding error.
PIVOT_FLOOR = 1e-13


@helper
def eliminate_row(factor: Array, i: int, vector: Array) -> None:
    """Step i in solving ``R' x = vector`` in place."""
    vector[i] /= factor[i, i]
    add_scaled(vector[i + 1 :], -vector[i], factor[i, i + 1 : vector.size])


@helper
def solve(factor: Array, vector: Array) -> None:
    """Overwrite ``vector`` with the solution of ``R' R x = vector``."""
    size = vector.size
    for i in range(size):
        eliminate_row(factor, i, vector)
    for i in range(size - 1, -1, -1):
        vector[i] = (vector[i] - dot(vector[i + 1 :], factor[i, i + 1 : size])) / factor[i, i]


@helper
def append(factor: Array, products: Array, diagonal: float, solved: int) -> float:
    """Add a column, given its products with the others, which are overwritten.

    The first ``solved`` steps of their elimination have been taken already.
    Returns the share of the column that the others leave unexplained. A dependent column
    gets a tiny pivot, so that a solve points far along the direction of no curvature.
    """
    size = products.size
    for i in range(solved, size):
        eliminate_row(factor, i, products)
    for i in range(size):
        factor[i, size] = products[i]
    pivot = diagonal - dot(products, products)
    factor[size, size] = math.sqrt(max(pivot, PIVOT_FLOOR * diagonal, 1e-300))
    return pivot / diagonal if diagonal > 0 else 0.0


@helper
def remove(factor: Array, members: Array, place: int) -> None:
    """Delete one column and its entry in ``members``, and rotate the rest back to a triangle."""
    last = members.size - 1
    for i in range(last + 1):
        row = factor[i, max(place, i - 1) : last + 1]
        for j in range(row.size - 1):
            row[j] = row[j + 1]
    for i in range(place, last):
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
