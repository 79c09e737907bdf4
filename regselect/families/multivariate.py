"""Least squares with several responses."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import linalg, special

from regselect._checks import listing
from regselect._typing import Array
from regselect.design import frames
from regselect.design.sample import Sample, distinct_names
from regselect.families.gaussian import JointGaussian
from regselect.families.observations import Observations

#: A response with less than this share of its length to itself repeats the others.
LEAST_SHARE = 1e-7


@dataclass(frozen=True)
class Multivariate(JointGaussian):
    """Normal responses, whose covariance is profiled out of the likelihood.

    The loss is the sum of all their squares. The scale is their mean residual variance.
    """

    key: ClassVar[str] = "multivariate"

    responses: tuple[str, ...] = ()
    #: The responses that are constant, or combinations of those before them.
    redundant: tuple[str, ...] = ()
    #: From ``trained``: the cross-products of the residuals.
    products: Array | None = None

    @property
    def outputs(self) -> int:
        return len(self.responses)

    @property
    def scales(self) -> int:
        return self.outputs

    @property
    def headings(self) -> tuple[Hashable, ...]:
        return self.responses

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        names = distinct_names([str(column.name) for column in sample.response])
        y = np.array([frames.as_numbers(*pair) for pair in zip(sample.response, names)])
        obs = Observations.of(y, sample)
        if not np.ptp(obs.net, axis=1).any():
            raise ValueError("Every response is constant, so there is nothing to explain.")
        redundant = tuple(names[k] for k in _redundant(obs))
        return replace(self, responses=tuple(names), redundant=redundant), obs

    def saturated(self, obs: Observations) -> float:
        """The log-likelihood where the residuals' cross-products have a determinant of one."""
        return np.nan if self.redundant else self.outputs * super().saturated(obs)

    def check_criterion(self, rule: object) -> None:
        if self.redundant:
            raise ValueError(f"{self._no_likelihood} Leave that out, or tune by cross-validation.")
        if rule in ("cp", "r2", "r2_adj"):
            raise ValueError(f"criterion={rule!r} is for one response. Use 'aic', 'aicc' or 'bic'.")

    @property
    def _no_likelihood(self) -> str:
        return (
            "There is no likelihood, and so no criterion: the residual covariance is singular. "
            f"Constant, or a combination of the other responses: {listing(self.redundant)}."
        )

    def trained(self, obs: Observations, eta: Array) -> Self:
        return replace(self, products=self.residual_products(obs, eta))

    def scale(self, obs: Observations, eta: Array, df: float) -> float:
        return super().scale(obs, eta, df / self.outputs) / self.outputs

    def residual_covariance(self, scale: float) -> Array:
        assert self.products is not None
        return self.products * (scale / (self.products.diagonal().mean() or 1.0))

    @property
    def output_units(self) -> Array:
        assert self.products is not None
        squares = self.products.diagonal()
        return np.sqrt(np.where(squares > 0, squares, 1.0))

    def classical_covariance(self, inverse: Array, scale: float) -> Array:
        return np.kron(inverse[:: self.outputs, :: self.outputs], self.residual_covariance(scale))

    def information_rows(self, obs: Observations, eta: Array, exog: Array) -> Array:
        return np.kron(super().information_rows(obs, eta, exog), np.eye(self.outputs))

    def joint_test(self, explained: Array, df: int, df_resid: float) -> tuple[int, float, float]:
        """Pillai's trace, as an approximate F test. Redundant responses are left out."""
        assert self.products is not None
        used = np.flatnonzero([name not in self.redundant for name in self.responses])
        hypothesis, error = (part[np.ix_(used, used)] for part in (explained, self.products))
        rank, count = df // self.outputs, len(used)
        if not rank or df_resid < count or not (error.diagonal() > 0).all():
            return rank * count, np.nan, np.nan
        units = np.sqrt(np.outer(*[(hypothesis + error).diagonal()] * 2))
        trace = np.trace(linalg.pinvh((hypothesis + error) / units) @ (hypothesis / units))
        roots = min(rank, count)
        above, below = rank * count, roots * (df_resid - count + roots)
        statistic = max(below / above * trace / (roots - trace), 0.0) if trace < roots else np.inf
        return above, statistic, special.fdtrc(above, below, statistic)

    def endog(self, obs: Observations) -> Array:
        return obs.y.T

    def prediction_table(self, obs: Observations, means: Array) -> dict[str, Array | pd.Index]:
        kinds = {"observed": obs.y, "predicted": means}
        return {
            f"{kind} {name}": values
            for kind, rows in kinds.items()
            for name, values in zip(self.responses, rows)
        }

    def notes(self, response: str, shrunken: bool) -> list[str]:
        return [self._no_likelihood] if self.redundant else []


def wilks_test(fall: Array, responses: int, columns: Array, df_resid: Array) -> tuple[Array, Array]:
    """Rao's F and its p-value, from the fall in the log-determinant as some columns enter."""
    above, squares = responses * columns, responses**2 + columns**2 - 5
    power = np.where(squares > 0, np.sqrt((above**2 - 4) / squares), 1.0)
    below = power * (df_resid - (responses - columns + 1) / 2) - above / 2 + 1
    statistic = np.expm1(fall / power) * below / above
    return statistic, special.fdtrc(above, below, statistic)


def _redundant(obs: Observations) -> list[int]:
    """The responses that a constant and those before them explain."""
    centred = (obs.net - obs.centre) * np.sqrt(obs.weights) * (np.ptp(obs.net, axis=1) > 0)[:, None]
    basis, found = centred[:0], []
    for k, response in enumerate(centred):
        left = response - basis @ response @ basis
        left -= basis @ left @ basis  # A second pass keeps the basis orthogonal.
        if (length := np.linalg.norm(left)) > LEAST_SHARE * np.linalg.norm(response):
            basis = np.vstack([basis, left / length])
        else:
            found.append(k)
    return found
