"""Least squares."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from regselect._kernels.losses import SquaredLoss
from regselect._kernels.tolerances import TINY
from regselect._typing import Array
from regselect.design.sample import Sample
from regselect.families.base import Family
from regselect.families.observations import Observations


@dataclass(frozen=True)
class Gaussian(Family):
    """A normal response with the identity link. The scale is profiled out of the likelihood."""

    key: ClassVar[str] = "gaussian"
    quadratic: ClassVar[bool] = True

    @property
    def estimates_scale(self) -> bool:
        return True

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        sample.refuse_exposure()
        obs = Observations.of(sample.numeric_response(), sample)
        if np.ptp(obs.net) == 0:
            name = sample.response[0].name
            raise ValueError(f"The response {name!r} is constant, so there is nothing to explain.")
        return self, obs

    def loss(self, obs: Observations, scale: float = 1.0) -> SquaredLoss:
        return SquaredLoss(obs.y, obs.weights_times(scale))

    def score(self, obs: Observations, eta: Array) -> Array:
        return (obs.y - eta) * obs.weights

    def start(self, obs: Observations) -> Array:
        return obs.centre[:, 0].copy()

    def mean(self, eta: Array) -> Array:
        return eta

    def saturated(self, obs: Observations) -> float:
        """The log-likelihood at a residual sum of squares of one."""
        log_weights = obs.frequency @ np.log(obs.precision) if (obs.precision != 1).any() else 0.0
        return float(log_weights - obs.nobs * (1 + np.log(2 * np.pi / obs.nobs))) / 2

    @property
    def scorings(self) -> dict[str, str]:
        return super().scorings | {"deviance": "MSE"}

    def rounding(self, obs: Observations) -> float:
        """A residual sum of squares that is zero to rounding. Perfect fits tie at it."""
        return max(1e-24 * obs.spread + 1e-29 * obs.magnitude, TINY)

    def best_loglike(self, obs: Observations, loss: float) -> float:
        return self.saturated(obs) - obs.nobs / 2 * np.log(max(2 * loss, self.rounding(obs)))

    def scale(self, obs: Observations, eta: Array, df: float) -> float:
        ssr = obs.squares(obs.y, eta)
        return ssr / (obs.nobs - df) if obs.nobs > df else np.nan


@dataclass(frozen=True)
class JointGaussian(Gaussian):
    """Several outputs, whose likelihood is that of the determinant of the residuals' products."""

    joint_outputs: ClassVar[bool] = True

    @property
    def by_row(self) -> bool:
        return False

    def residual_products(self, obs: Observations, eta: Array) -> Array:
        residuals = obs.y - eta
        return residuals * obs.weights @ residuals.T

    def log_spread(self, obs: Observations, eta: Array) -> float:
        """The log-determinant of the residuals' cross-products."""
        return float(log_determinant(self.residual_products(obs, eta), self.rounding(obs)))

    def loglike(self, obs: Observations, eta: Array, loss: float, df: float) -> float:
        return self.saturated(obs) - obs.nobs / 2 * self.log_spread(obs, eta)


def log_determinant(products: Array, floor: float) -> Array:
    """The log-determinants of residual cross-products, with perfect fits held at ``floor``."""
    if products.shape[-1] == 1:
        return np.log(np.maximum(products[..., 0, 0], floor))
    # As correlations, so that no output is lost to the units of another.
    squares = np.maximum(np.diagonal(products, axis1=-2, axis2=-1), floor)
    lengths = np.sqrt(squares)
    correlations = products / lengths[..., None] / lengths[..., None, :]
    np.einsum("...kk->...k", correlations)[...] = 1.0
    return np.log(squares * np.maximum(np.linalg.eigvalsh(correlations), 1e-14)).sum(axis=-1)
