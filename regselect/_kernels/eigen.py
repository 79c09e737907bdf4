"""The eigenvalues of a small symmetric matrix, by Jacobi's rotations."""

import math

import numpy as np

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import allocating_helper
from regselect._kernels.vectors import assign
from regselect._typing import Array

MAX_SWEEPS = 30


@allocating_helper
def spectrum(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues in falling order, and their axes in rows."""
    size = matrix.shape[0]
    work, axes, values = np.empty((size, size)), np.zeros((size, size)), np.empty(size)
    for i in range(size):
        assign(work[i], matrix[i])
        axes[i, i] = 1.0
    for _ in range(MAX_SWEEPS):
        turned = False
        for i in range(size):
            for j in range(i + 1, size):
                gap, off = work[i, i] - work[j, j], work[i, j]
                if gap < 0 or abs(off) > tol.ROW_ROUNDING * (abs(work[i, i]) + abs(work[j, j])):
                    angle, turned = math.atan2(2 * off, gap) / 2, True
                    cos, sin = math.cos(angle), math.sin(angle)
                    for k in range(size):
                        x, y, u, v = work[i, k], work[j, k], axes[i, k], axes[j, k]
                        work[i, k], work[j, k] = cos * x + sin * y, cos * y - sin * x
                        axes[i, k], axes[j, k] = cos * u + sin * v, cos * v - sin * u
                    for k in range(size):
                        x, y = work[k, i], work[k, j]
                        work[k, i], work[k, j] = cos * x + sin * y, cos * y - sin * x
                    work[i, j] = work[j, i] = 0.0
        if not turned:
            break
    for i in range(size):
        values[i] = work[i, i]
    return values, axes
