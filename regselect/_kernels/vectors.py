"""Vector arithmetic as plain loops, which compile far faster than array expressions."""

import math
from typing import Any

import numpy as np

from regselect._kernels.compiler import helper, inner, prefetch
from regselect._typing import Array

Four = tuple[float, float, float, float]
Indices = tuple[int, int, int, int]

#: In bytes.
CACHE_LINE = 64
#: The Taylor series of ``2**x``, highest power first. It is exact to rounding for |x| <= 1/2.
_POWER_SERIES = np.array([math.log(2) ** k / math.factorial(k) for k in range(13, -1, -1)])
#: That of ``atanh(x) / x`` in powers of ``x**2``. It is exact to rounding for |x| <= 1/3.
_ATANH_SERIES = 1 / np.arange(31.0, 0.0, -2.0)


@helper
def dot(left: Array, right: Array) -> float:
    """The inner product over the length of ``left``."""
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@helper
def total_of(vector: Array) -> float:
    total = 0.0
    for i in range(vector.size):
        total += vector[i]
    return total


@helper
def largest_gap(left: Array, scale: float, right: Array) -> float:
    """The largest entry of ``|left - scale * right|``. Comparing their bits vectorizes."""
    bits = 0
    for i in range(left.size):
        bits = max(bits, int(np.float64(abs(left[i] - scale * right[i])).view(np.int64)))
    return float(np.int64(bits).view(np.float64))


@helper
def add_scaled(target: Array, scale: float, source: Array) -> None:
    for i in range(target.size):
        target[i] += scale * source[i]


@helper
def add_combination(target: Array, scales: Array, matrix: Array, rows: Array) -> None:
    """Add multiples of some rows of a matrix. Four at a time share a pass over the target."""
    whole = scales.size // 4 * 4
    for j in range(0, whole, 4):
        a, b, c, d = scales[j], scales[j + 1], scales[j + 2], scales[j + 3]
        p, q, r, s = matrix[rows[j]], matrix[rows[j + 1]], matrix[rows[j + 2]], matrix[rows[j + 3]]
        for i in range(target.size):
            target[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for j in range(whole, scales.size):
        add_scaled(target, scales[j], matrix[rows[j]])


@helper
def assign(target: Array, source: Array) -> None:
    for i in range(target.size):
        target[i] = source[i]


@helper
def clear(target: Array) -> None:
    for i in range(target.size):
        target[i] = 0.0


@helper
def exponentiate(target: Array, source: Array, limit: float) -> None:
    """The exponentials, by a loop that vectorizes. Those past ``limit`` in size are left at 1."""
    for i in range(target.size):
        power = source[i] * (1 / math.log(2)) if abs(source[i]) < limit else 0.0
        whole, series = np.rint(power), 0.0
        for k in range(_POWER_SERIES.size):
            series = series * (power - whole) + _POWER_SERIES[k]
        exponent_bits = np.int64((np.int32(whole) + 1023) << 52)
        target[i] = series * exponent_bits.view(np.float64)


@inner
def log_one_plus(x: float) -> float:
    """``log1p(x)`` for x from 0 to 1, in a form that vectorizes: twice an inverse tanh."""
    ratio, series = x / (2 + x), 0.0
    for k in range(_ATANH_SERIES.size):
        series = series * (ratio * ratio) + _ATANH_SERIES[k]
    return 2 * ratio * series


@inner
def fetch_start(vector: Array) -> None:
    """Ask for up to 32 cache lines of a vector. The processor foresees the rest by itself."""
    for offset in range(0, min(vector.size * vector.itemsize, 32 * CACHE_LINE), CACHE_LINE):
        prefetch(vector.ctypes.data + np.uint64(offset))


@helper
def four(values: Array, first: int) -> tuple[Any, Any, Any, Any]:
    """Four values from ``first`` on. Past the end, the last one repeats."""
    last = values.size - 1
    second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    return values[first], values[second], values[third], values[fourth]
