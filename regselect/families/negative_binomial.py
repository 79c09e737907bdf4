"""Counts whose overdispersion is estimated with the coefficients."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import optimize, special

from regselect._typing import Array, Matrix
from regselect.families.base import Family
from regselect.families.glm import Exponential
from regselect.families.observations import Holdout, Observations
from regselect.families.sums import bordered

#: Past this size, differences of the gamma function's derivatives lose their digits.
LARGE_SIZE = 1e3


@dataclass(frozen=True)
class EstimatedDispersion(Exponential):
    """A variance of ``mean + dispersion * mean**2``. A dispersion of zero is the Poisson."""

    key: ClassVar[str] = "negative binomial"

    kind: str = "NegativeBinomial"
    link: str = "Log"

    @property
    def self_concordant(self) -> bool:
        return False  # It holds at a fixed dispersion only.

    @property
    def extras(self) -> dict[str, float]:
        return {"alpha": self.dispersion}

    def with_extras(self, values: Array) -> Self:
        return replace(self, dispersion=float(values[0]))

    def given(self, obs: Observations, eta: Array) -> Self:
        """The family at the likeliest dispersion for these means."""
        mean = self.mean(eta)[0]
        log_size = _nearby_peak(-np.log(self.dispersion), obs, mean) if self.dispersion else None
        if log_size is None:
            # Past this size the variance is the Poisson's to six digits.
            largest = np.log(1e6 * max(mean.max(), 1.0))
            if _size_score(largest, obs, mean) >= 0:
                return replace(self, dispersion=0.0)
            log_size = optimize.brentq(_size_score, -30.0, largest, (obs, mean), xtol=1e-11)
        return replace(self, dispersion=float(np.exp(-log_size)))

    def extra_scores(self, obs: Observations, eta: Array) -> list[Array]:
        y, mean = obs.y[0], self.mean(eta)[0]
        if not self.dispersion:
            return [((y - mean) ** 2 - y) * obs.weights / 2]
        size = 1 / self.dispersion
        return [-(size**2) * (_digamma_rise(size, y) + _mean_terms(size, y, mean)) * obs.weights]

    def joint_information(
        self, obs: Observations, eta: Array, columns: Matrix, observed: bool = False
    ) -> Array:
        """The observed information, as in statsmodels: the expected one has no closed form."""
        inner = super().joint_information(obs, eta, columns, observed=True)
        if not self.dispersion:
            return np.pad(inner, (0, 1), constant_values=np.nan)
        return bordered(inner, columns, self.extra_information(obs, eta))

    def extra_information(self, obs: Observations, eta: Array) -> list[tuple[Array, Array]]:
        if not self.dispersion:
            return [(np.zeros(len(obs.weights)), np.array([np.nan]))]
        y, mean, size = obs.y[0], self.mean(eta)[0], 1 / self.dispersion
        terms = special.polygamma(1, size) - special.polygamma(1, size + y)
        terms -= _mean_bends(size, y, mean)
        mixed = obs.weights * mean * (y - mean) / (1 + self.dispersion * mean) ** 2
        score = np.sum(self.extra_scores(obs, eta))
        return [(mixed, np.array([size**4 * (terms @ obs.weights) + 2 * size * score]))]

    def held_out_loss(self, holdout: Holdout[Family]) -> Array:
        """Minus twice the log-likelihood: deviances at different dispersions are not comparable."""
        obs, etas = holdout.test
        pairs = zip(holdout.fits, etas)
        llf = [fit.best_loglike(obs, fit.derivatives(obs, eta)[0]) for fit, eta in pairs]
        return -2 * np.array(llf) / obs.nobs

    @property
    def scorings(self) -> dict[str, str]:
        return super().scorings | {"deviance": "-2 log-lik."}

    def facts(self, deviance: float, scale: float) -> dict[str, float]:
        return {"Deviance": deviance, "Dispersion": self.dispersion}

    def notes(self, response: str, shrunken: bool) -> list[str]:
        poisson = "There is no overdispersion, so this is the Poisson limit."
        return [] if self.dispersion else [poisson]


def _mean_terms(size: float, y: Array, mean: Array) -> Array:
    return (mean - y) / (size + mean) - np.log1p(mean / size)


def _mean_bends(size: float, y: Array, mean: Array) -> Array:
    """The derivative of `_mean_terms` by the size."""
    total = size + mean
    return (mean / size + (y - mean) / total) / total


def _size_score(log_size: float, obs: Observations, mean: Array) -> float:
    """The derivative of the log-likelihood by the log of the size, 1 / dispersion."""
    size, (counts, weights) = np.exp(log_size), obs.tally
    terms = _mean_terms(size, obs.y[0], mean)
    return size * (_digamma_rise(size, counts) @ weights + terms @ obs.weights)


def _nearby_peak(log_size: float, obs: Observations, mean: Array) -> float | None:
    """The likeliest log of the size by Newton's method, if short steps lead to it."""
    counts, weights = obs.tally
    for _ in range(8):
        size, slope = np.exp(log_size), _size_score(log_size, obs, mean)
        trigammas = special.zeta(2, size + counts) - special.zeta(2, size)
        bend = slope + size**2 * (
            trigammas @ weights + _mean_bends(size, obs.y[0], mean) @ obs.weights
        )
        if size > LARGE_SIZE or not abs(slope) < -bend:
            break
        log_size -= slope / bend
        if abs(slope / bend) < 1e-6:  # The error is now about the square of that.
            return log_size
    return None


def _digamma_rise(size: float, counts: Array) -> Array:
    """``digamma(size + counts) - digamma(size)``, without cancellation at a large size."""
    if size < LARGE_SIZE:
        return special.digamma(size + counts) - special.digamma(size)
    end = size + counts
    return np.log1p(counts / size) + counts / (size * end) * (0.5 + (1 / size + 1 / end) / 12)
