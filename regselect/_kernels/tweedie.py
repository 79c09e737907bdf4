"""The series of the Tweedie density (Dunn and Smyth 2005).

A positive response is the sum of a Poisson number of gamma jumps. At a mean equal to the
response, the density times the response depends only on the expected number of jumps.
"""

import math

from regselect._kernels.compiler import helper, kernel
from regselect._typing import Array

#: A term this far below the largest, in logarithms, is lost in rounding.
NEGLIGIBLE = -34.0
#: Past this squared ratio of a mean to its deviation, the saddlepoint expansion is as exact.
SADDLEPOINT = 5e3


@helper
def _series(log_jumps: float, shape: float, divisors: Array) -> tuple[float, float, float]:
    """The log of the series, and its two derivatives by the log of the expected jumps."""
    jumps, both = math.exp(log_jumps), 1 + shape
    ratio = jumps * shape / both
    if ratio > SADDLEPOINT and jumps > 2 * both:
        power = 1 + 1 / both
        skew = power * (power - 3) / (24 * ratio)
        return math.log(ratio / (2 * math.pi)) / 2 + skew, 0.5 - skew, skew
    rate, peak = both * log_jumps + shape * math.log(shape), max(int(jumps + 0.5), 1)
    # A wide bell is summed exactly from a few terms to each deviation.
    stride = max(int(math.sqrt(jumps / both) / 3), 1)
    top, mass, first, second = peak * rate - _divisor(peak, shape, divisors), 1.0, 0.0, 0.0
    for side in range(2):
        step = stride * (1 - 2 * side)
        count = peak + step
        while count > 0:
            exponent = count * rate - _divisor(count, shape, divisors) - top
            if not exponent > NEGLIGIBLE:
                break
            term, gap = math.exp(exponent), count - peak
            mass, first, second = mass + term, first + term * gap, second + term * gap * gap
            count += step
    shift = first / mass
    value = top + math.log(mass * stride) - both * jumps
    return value, both * (peak + shift - jumps), both * (both * (second / mass - shift**2) - jumps)


@helper
def _divisor(count: int, shape: float, divisors: Array) -> float:
    if count < divisors.size:
        return divisors[count]
    return math.lgamma(count + 1.0) + math.lgamma(count * shape)


@kernel
def sum_series(
    log_jumps: Array, weights: Array, shape: float, divisors: Array
) -> tuple[float, float, float]:
    """The weighted sums of `_series`. ``divisors`` has ``log(j! gamma(j shape))`` for small j."""
    total = slope = bend = 0.0
    for i in range(weights.size):
        value, first, second = _series(log_jumps[i], shape, divisors)
        total += weights[i] * value
        slope += weights[i] * first
        bend += weights[i] * second
    return total, slope, bend
