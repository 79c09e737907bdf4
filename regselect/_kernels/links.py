"""Links and variances of generalized linear models (Nelder and Wedderburn 1972)."""

import math

from regselect._kernels import tolerances as tol
from regselect._kernels.compiler import helper

LOGIT, PROBIT, CLOGLOG, LOGLOG, CAUCHY, LOG, POWER = range(7)
BINOMIAL, POISSON, NEGATIVE_BINOMIAL, GAMMA, INVERSE_GAUSSIAN, NORMAL, TWEEDIE = range(7)
#: A linear predictor is cut off at these sizes, each of which leaves a tail of about exp(-600).
FAR_TAIL, FAR_PROBIT, FAR_LOG_LOG = 600.0, 35.0, 6.4


@helper
def inverse_link(link: int, power: float, eta: float) -> tuple[float, float, float, float]:
    """The mean, one minus the mean (without cancellation), and the mean's two derivatives.

    Far tails are cut off where they would underflow.
    """
    if link == LOGIT:
        odds = math.exp(-min(abs(eta), FAR_TAIL))
        large = 1 / (1 + odds)
        mean, rest = (large, odds * large) if eta > 0 else (odds * large, large)
        return mean, rest, mean * rest, mean * rest * (rest - mean)
    if link == LOG:
        mean = math.exp(max(eta, -FAR_TAIL))
        return mean, 1 - mean, mean, mean
    if link == PROBIT:
        eta = min(max(eta, -FAR_PROBIT), FAR_PROBIT)
        density = math.exp(-eta * eta / 2) / math.sqrt(2 * math.pi)
        scaled = eta / math.sqrt(2.0)
        return math.erfc(-scaled) / 2, math.erfc(scaled) / 2, density, -eta * density
    if link in (CLOGLOG, LOGLOG):
        sign = 1.0 if link == CLOGLOG else -1.0
        rate = math.exp(min(max(sign * eta, -FAR_TAIL), FAR_LOG_LOG))
        event, none = -math.expm1(-rate), math.exp(-rate)
        mean, rest = (event, none) if link == CLOGLOG else (none, event)
        return mean, rest, rate * none, sign * rate * none * (1 - rate)
    if link == CAUCHY:
        density = 1 / (math.pi * (1 + eta * eta))
        mean, rest = math.atan2(1.0, -eta) / math.pi, math.atan2(1.0, eta) / math.pi
        return mean, rest, density, -2 * math.pi * eta * density * density
    if power == 1:
        return eta, 1 - eta, 1.0, 0.0
    mean = eta ** (1 / power) if eta > 0 else math.nan
    slope = mean / (power * eta)
    return mean, 1 - mean, slope, slope * (1 / power - 1) / eta


@helper
def variance(kind: int, dispersion: float, mean: float, rest: float) -> tuple[float, float]:
    """The variance function and its derivative. A Tweedie's ``dispersion`` is its power."""
    if kind == BINOMIAL:
        return mean * rest, rest - mean
    if kind in (POISSON, NEGATIVE_BINOMIAL):
        return mean * (1 + dispersion * mean), 1 + 2 * dispersion * mean
    if kind == GAMMA:
        return mean * mean, 2 * mean
    if kind == INVERSE_GAUSSIAN:
        return mean * mean * mean, 3 * mean * mean
    if kind == TWEEDIE:
        ratio = mean ** (dispersion - 1)
        return max(mean * ratio, tol.TINY), dispersion * ratio
    return 1.0, 0.0


@helper
def _log_ratio(y: float, mean: float, dispersion: float) -> float:
    """``y * log(y / mean)``, or its negative binomial form, with no cancellation at large y."""
    below = mean * (1 + dispersion * y)
    if 2 * y > mean:
        return y * math.log1p((y - mean) / below)
    return y * math.log(y * (1 + dispersion * mean) / below) if y > 0 else 0.0


@helper
def _tweedie_deviance(power: float, y: float, mean: float) -> float:
    """Half of it, with no cancellation at a power near 1 or 2."""
    if y == 0:
        return mean ** (2 - power) / (2 - power)
    gap = math.log(mean / y)
    rise, fall = math.expm1((2 - power) * gap), math.expm1((1 - power) * gap)
    return y ** (2 - power) * (rise / (2 - power) - fall / (1 - power))


@helper
def half_deviance(kind: int, dispersion: float, y: float, mean: float, rest: float) -> float:
    """Half of one row's deviance. It is infinite where the mean is out of range."""
    if kind == NORMAL:
        return (y - mean) ** 2 / 2
    if not mean > 0 or (kind == BINOMIAL and not rest > 0):
        return math.inf
    if kind == BINOMIAL:
        if y * (1 - y) == 0:
            return -math.log(y * mean + (1 - y) * rest)
        return _log_ratio(y, mean, 0.0) + _log_ratio(1 - y, rest, 0.0)
    if kind == GAMMA:
        return (y - mean) / mean - math.log(y / mean)
    if kind == INVERSE_GAUSSIAN:
        return (y - mean) ** 2 / (2 * y * mean * mean)
    if kind == TWEEDIE:
        return _tweedie_deviance(dispersion, y, mean)
    if dispersion == 0:
        return _log_ratio(y, mean, dispersion) - (y - mean)
    excess = math.log1p(dispersion * (y - mean) / (1 + dispersion * mean))
    return _log_ratio(y, mean, dispersion) - excess / dispersion
