"""Counts whose overdispersion is estimated with the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import optimize, special

from regselect._typing import Array
from regselect.families.base import Observations
from regselect.families.glm import Exponential


@dataclass(frozen=True)
class EstimatedDispersion(Exponential):
    """A variance of ``mean + dispersion * mean**2``. A dispersion of zero is the Poisson."""

    nuisances: ClassVar[int] = 1

    kind: str = "NegativeBinomial"
    link: str = "Log"

    @property
    def self_concordant(self) -> bool:
        return False  # It holds at a fixed dispersion only.

    def given(self, obs: Observations, eta: Array) -> Self:
        """The family at the likeliest dispersion for these means."""
        mean = self.mean(eta)[0]
        slope = _size_score(obs, mean)
        # Past this size the variance is the Poisson's to six digits.
        largest = np.log(1e6 * max(mean.max(), 1.0))
        if slope(largest) >= 0:
            return replace(self, dispersion=0.0)
        log_size = optimize.brentq(slope, -30.0, largest, xtol=1e-11)
        return replace(self, dispersion=float(np.exp(-log_size)))

    def dispersion_score(self, obs: Observations, eta: Array) -> float:
        """The derivative of the log-likelihood by the dispersion."""
        y, mean = obs.y[0], self.mean(eta)[0]
        if not self.dispersion:
            return float(((y - mean) ** 2 - y) @ obs.weights) / 2
        return -_size_score(obs, mean)(-np.log(self.dispersion)) / self.dispersion

    def dispersion_information(self, obs: Observations, eta: Array) -> tuple[Array, float]:
        """Minus the second derivatives: by dispersion and each row's eta, and by it alone."""
        y, mean, size = obs.y[0], self.mean(eta)[0], 1 / self.dispersion
        mixed = obs.weights * mean * (y - mean) / (1 + self.dispersion * mean) ** 2
        terms = special.polygamma(1, size) - special.polygamma(1, size + y)
        terms -= mean / (size * (size + mean)) + (y - mean) / (size + mean) ** 2
        return mixed, float(size**4 * (terms @ obs.weights)) + 2 * size * self.dispersion_score(
            obs, eta
        )


def _size_score(obs: Observations, mean: Array) -> Callable[[float], float]:
    """The derivative of the log-likelihood by the log of the size, 1 / dispersion."""
    y = obs.y[0]
    counts, which = np.unique(y, return_inverse=True)
    count_weights = np.bincount(which, obs.weights)

    def slope(log_size: float) -> float:
        size = np.exp(log_size)
        terms = (mean - y) / (size + mean) - np.log1p(mean / size)
        return size * (_digamma_rise(size, counts) @ count_weights + terms @ obs.weights)

    return slope


def _digamma_rise(size: float, counts: Array) -> Array:
    """``digamma(size + counts) - digamma(size)``, without cancellation at a large size."""
    if size < 1e3:
        return special.digamma(size + counts) - special.digamma(size)
    end = size + counts
    return np.log1p(counts / size) + counts / (size * end) * (0.5 + (1 / size + 1 / end) / 12)
