"""Amounts with exact zeros: the compound Poisson-gamma distribution (Jørgensen 1987)."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from regselect._kernels.tweedie import sum_series
from regselect._typing import Array
from regselect.families.glm import Exponential
from regselect.families.observations import Observations

#: Jumps of a larger shape are so alike that the likelihood can have several peaks in the scale.
SMOOTH_SHAPE = 2.5
#: The most scales at which such peaks are looked for.
MOST_SCALES = 500
#: The bins of rows to a unit of log jumps, for each unit of one plus the shape.
BINS = 4
#: After a step this short in the log of the scale, a parabola gives the peak to rounding.
SHORT_STEP = 2e-5


@dataclass(frozen=True)
class Tweedie(Exponential):
    """A variance of ``scale * mean**dispersion``, for a power between 1 and 2.

    Errors use Pearson's scale. The log-likelihood is at the likeliest one, where it depends on
    the fit only through the deviance, and so rises with every term.
    """

    key: ClassVar[str] = "tweedie"
    additive: ClassVar[bool] = False

    kind: str = "Tweedie"
    link: str = "Log"
    dispersion: float = 1.5
    #: The scale of the log-likelihood, if it is not the likeliest.
    known_scale: float | None = None

    @property
    def estimates_scale(self) -> bool:
        return True

    def at_scale(self, scale: float) -> Self:
        return replace(self, known_scale=scale)

    def _peak(self, obs: Observations, loss: float) -> "_Peak":
        density = _Density.of(obs, self.dispersion, loss)
        if self.known_scale is None:
            return density.peak()
        return _Peak(density.at(-np.log(self.known_scale))[0], self.known_scale, np.inf)

    def best_loglike(self, obs: Observations, loss: float) -> float:
        return self._peak(obs, loss).loglike

    def loglike_scale(self, obs: Observations, eta: Array, df: float) -> tuple[float, float]:
        peak = self._peak(obs, self.derivatives(obs, eta)[0])
        return peak.scale, peak.information

    def facts(self, deviance: float, scale: float) -> dict[str, float]:
        return super().facts(deviance, scale) | {"Variance power": self.dispersion}

    def notes(self, response: str, shrunken: bool) -> list[str]:
        scales = "The scale shown is Pearson's. The log-likelihood is at the likeliest scale."
        return [*super().notes(response, shrunken), scales]


class _Peak(NamedTuple):
    loglike: float
    scale: float
    information: float  # of the log of the scale


@dataclass
class _Density:
    """The log-likelihood of a fit with some loss, as a function of ``t = -log(scale)``."""

    loss: float
    shape: float  # of the gamma jumps
    #: The positive rows: the probability of a zero is all in the loss.
    log_jumps: Array
    weights: Array
    constant: float
    divisors: Array

    @classmethod
    def of(cls, obs: Observations, power: float, loss: float) -> Self:
        positive, shape = obs.y[0] > 0, (2 - power) / (power - 1)
        logs, weights = np.log(obs.y[0, positive]), obs.frequency[positive].astype(float)
        log_jumps = (2 - power) * logs + np.log(obs.precision[positive] / (2 - power))
        counts = np.arange(256)
        divisors = special.gammaln(counts + 1) + special.gammaln(counts * shape)
        return cls(max(loss, 1e-200), shape, log_jumps, weights, -float(logs @ weights), divisors)

    def at(self, t: float) -> tuple[float, float, float]:
        """The value, and its two derivatives."""
        value, slope, bend = sum_series(self.log_jumps + t, self.weights, self.shape, self.divisors)
        misfit = self.loss * np.exp(t)
        return float(self.constant + value - misfit), slope - misfit, bend - misfit

    def peak(self) -> _Peak:
        """Peaks are found on binned rows, and the rows themselves take only the last steps."""
        if not np.isfinite(self.loss):
            return _Peak(-np.inf, np.nan, np.nan)
        # A row's series has a slope of about one half, and never more than 1 + shape.
        level = np.log(self.weights.sum() / self.loss)
        low, high = level - 3, level + np.log1p(self.shape) + 0.01
        rough = self._binned()._peaks(low, high)
        return max(self._climb(low, -np.log(peak.scale), high) for peak in rough)

    def _binned(self) -> Self:
        per_unit = BINS * min(1 + self.shape, MOST_SCALES)
        bins = ((self.log_jumps - self.log_jumps.min()) * per_unit).astype(np.int64)
        weights, sums = (np.bincount(bins, self.weights * own) for own in (1, self.log_jumps))
        used = weights > 0
        return replace(self, log_jumps=sums[used] / weights[used], weights=weights[used])

    def _peaks(self, low: float, high: float) -> list[_Peak]:
        count = 2 if self.shape <= SMOOTH_SHAPE else int((high - low) * (1 + self.shape))
        grid = np.linspace(low, high, min(count, MOST_SCALES))
        rising = np.array([True, *(self.at(t)[1] > 0 for t in grid[1:-1]), False])
        before = np.flatnonzero(rising[:-1] & ~rising[1:])
        return [self._climb(grid[k], grid[k : k + 2].mean(), grid[k + 1]) for k in before]

    def _climb(self, low: float, t: float, high: float) -> _Peak:
        """Newton's method, on the log of the series' slope over the misfit: nearly a line in t."""
        while True:
            (value, slope, bend), misfit = self.at(t), self.loss * np.exp(t)
            low, high = (t, high) if slope > 0 else (low, t)
            step = np.inf
            if slope + misfit > 0 and bend < slope:
                step = np.log1p(slope / misfit) * (slope + misfit) / (slope - bend)
            if abs(step) < SHORT_STEP / (1 + self.shape):
                return _Peak(float(value + slope * step / 2), np.exp(-t - step), -bend)
            if not high - low > 1e-12:
                return _Peak(value, np.exp(-t), -bend)
            t = t + step if low < t + step < high else (low + high) / 2
