"""A normal response with random effects for the groups of one grouping."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._kernels.mixed import MixedLoss
from regselect._kernels.tolerances import FLAT_DEVIANCE
from regselect._typing import Array, Matrix
from regselect.design import frames
from regselect.design.effects import sorted_codes
from regselect.design.layout import Layout
from regselect.design.predictors import Predictors
from regselect.design.random import argument_of
from regselect.design.sample import Sample
from regselect.design.schema import Schema
from regselect.effects.random import factor_of
from regselect.families.base import Coupled, Family
from regselect.families.gaussian import Gaussian
from regselect.families.observations import Holdout, Observations
from regselect.families.variances import VarianceProfile, principal_variances

_PLAIN = Gaussian()


@dataclass(frozen=True, eq=False)
class Mixed(Coupled):
    """A group's rows have the covariance ``variance * (1 / weights + Z psi Z')``.

    Z is held in a basis in which the average group's information is the identity.
    """

    key: ClassVar[str] = "mixed"
    design_based: ClassVar[bool] = False
    of_groups: ClassVar[bool] = True
    has_profile: ClassVar[bool] = True
    scale_in_extras: ClassVar[bool] = True

    #: The names of the random effects, and what builds their columns from a frame, if anything.
    effects: tuple[str, ...] = ()
    design: Schema | None = None
    #: The labels of the groups.
    levels: pd.Index = field(default_factory=lambda: pd.Index([]))
    #: The user's columns, times this, are Z.
    basis: Array = field(default_factory=lambda: np.eye(1))
    psi: Array = field(default_factory=lambda: np.zeros((1, 1)))
    variance: float = 1.0
    reml: bool = False

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        obs = _PLAIN.observe(sample)[1]
        if len(obs.sampling.groups) != 1:
            raise ValueError("MixedLM takes one grouping, and no crossed or nested ones.")
        columns = np.ones((len(obs.offset), len(self.effects)))
        for column, name in zip(columns.T, map(argument_of, self.effects)):
            if name in sample.arguments:
                column[:] = frames.as_numbers(sample.arguments[name], name)
        weighted = columns * np.sqrt(obs.weights / obs.sampling.independent)[:, None]
        root = factor_of(np.hstack([weighted.T, np.zeros((len(self.effects),) * 2)])).T
        if (lost := abs(root.diagonal()) <= 1e-10 * np.linalg.norm(root, axis=0)).any():
            idle = listing(np.array(self.effects)[lost].tolist())
            raise ValueError(f"The random effect of {idle} is zero, or aliased with the others.")
        basis, levels = np.linalg.inv(root), sorted_codes(sample.arguments["groups"])[1]
        family = replace(self, levels=levels, basis=basis, psi=np.zeros(basis.shape))
        return family, replace(obs, extra={"random": columns @ basis})

    def check(self, obs: Observations) -> None:
        if obs.sampling.independent < 2:
            raise ValueError("A mixed model needs at least two groups.")
        if obs.blocks.rank >= obs.nobs:
            raise ValueError(
                f"No group has more rows than random effects ({len(self.effects)}), so their "
                "variance cannot be told from the residual one. Use fewer effects, or OLS."
            )

    def loss(self, obs: Observations, scale: float = 1.0) -> MixedLoss:
        weights, blocks = obs.weights_times(scale), obs.blocks
        groups = blocks.groups.astype(np.int64)
        return MixedLoss(obs.y, weights, np.sqrt(weights), groups, *blocks.principal(self.psi))

    def start(self, obs: Observations) -> Array:
        return _PLAIN.start(obs)

    def mean(self, eta: Array) -> Array:
        return eta

    def row_means(self, obs: Observations, eta: Array) -> Array:
        """With the expected effects of each row's group."""
        effects = obs.blocks.predicted(self.psi, obs.y - eta)[obs.blocks.groups, :, 0]
        return eta + (obs.extra["random"] * effects).sum(axis=1)

    def step_unit(self, obs: Observations) -> float:
        return float(np.sqrt(obs.spread / obs.total_weight))

    def response_unit(self, obs: Observations) -> float:
        return self.step_unit(obs) or 1.0

    def saturated(self, obs: Observations) -> float:
        """The log-likelihood at a generalized sum of squares of one."""
        return _PLAIN.saturated(obs) - obs.blocks.log_determinant(self.psi) / 2

    def best_loglike(self, obs: Observations, loss: float) -> float:
        return _PLAIN.best_loglike(obs, loss) - obs.blocks.log_determinant(self.psi) / 2

    # The variances

    @property
    def relative_covariance(self) -> Array:
        """``psi`` for the user's columns."""
        return self.basis @ self.psi @ self.basis.T

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(principal_variances(self.psi)))

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        return [(i, j) for i in range(len(self.effects)) for j in range(i + 1)]

    @property
    def extras(self) -> dict[str, float]:
        """As in statsmodels, the covariances are over the residual variance, which comes last."""
        names, values = self.effects, self.relative_covariance
        own = {
            f"{names[i]} Var" if i == j else f"{names[j]} x {names[i]} Cov": float(values[i, j])
            for i, j in self._pairs
        }
        return own | {"scale": self.variance}

    def layout(self, schema: Schema, shrunken: bool = False) -> Layout:
        """The residual variance counts in the criteria, but is not among ``params``."""
        layout = super().layout(schema, shrunken)
        return replace(layout, extras=layout.extras[:-1])

    @property
    def _changes(self) -> Array:
        """What a unit of each of the user's covariances adds to ``psi``, flat."""
        back = np.linalg.inv(self.basis).T
        halves = [np.outer(back[i], back[j]) / (1 + (i == j)) for i, j in self._pairs]
        return np.array([(half + half.T).ravel() for half in halves])

    def with_extras(self, values: Array) -> Self:
        return replace(self, psi=(values @ self._changes).reshape(self.psi.shape))

    def profile(self, obs: Observations, columns: Matrix) -> VarianceProfile:
        return VarianceProfile(obs, *obs.blocks.summarize(columns, obs.net[0]), self.reml, self._at)

    def _at(self, psi: Array, variance: float) -> Self:
        return replace(self, psi=psi, variance=variance)

    def about(self, obs: Observations, eta: Array, columns: Matrix = None) -> VarianceProfile:
        """The profile of some columns, or of none, with the residuals as the response."""
        columns = eta[:0] if columns is None else columns
        parts = obs.blocks.summarize(columns, (obs.y - eta)[0])
        return VarianceProfile(obs, *parts, self.reml, self._at)

    def given(self, obs: Observations, eta: Array) -> Self:
        family = self.about(obs, eta).maximum(np.arange(0)).family
        assert isinstance(family, type(self))
        return family

    def settled(self, earlier: Family) -> bool:
        assert isinstance(earlier, Mixed)
        sizes = np.sqrt(1 + self.psi.diagonal())
        return bool((abs(self.psi - earlier.psi) <= 1e-8 * np.outer(sizes, sizes)).all())

    def scale(self, obs: Observations, eta: Array, df: float) -> float:
        return self.variance if self.reml else 2 * self.derivatives(obs, eta)[0] / obs.nobs

    # Derivatives, times the scale. That is profiled out.

    def scores(
        self, obs: Observations, eta: Array, exog: Predictors, intercept: bool, units: Array
    ) -> Array:
        if units.any():
            raise ValueError("The rows of a mixed model have no scores of their own.")
        at = self.about(obs, eta).examined(self.psi, np.arange(0))[0]
        slopes = exog.design(intercept).T @ self.score(obs, eta)[0]
        return np.r_[slopes, self._changes @ at.gradient * -at.squares / obs.nobs / 2][None]

    def joint_information(
        self, obs: Observations, eta: Array, columns: Matrix, observed: bool = False
    ) -> Array:
        """As in lme4, a fit's coefficients have the errors that known variances would give."""
        profile, changes, count = self.about(obs, eta, columns), self._changes, columns.shape[0]
        if observed:
            return profile.observed_information(self.psi, changes)
        at, chart = profile.examined(self.psi, np.arange(count))
        own = changes @ at.hessian @ changes.T * self.variance / 2
        identified = np.linalg.eigvalsh(chart.hessian)[0] > FLAT_DEVIANCE
        regular = identified and self.rank == len(self.effects)
        joint = np.zeros((count + len(own) + 1,) * 2)
        joint[:count, :count], joint[-1, -1] = at.information, np.nan
        joint[count:-1, count:-1] = own if regular else np.nan
        return joint

    def held_out_loss(self, holdout: Holdout[Family]) -> Array:
        """Minus twice the log-likelihood of new groups, at the training rows' variances."""
        (obs, etas), losses = holdout.test, []
        for fit, eta in zip(holdout.fits, etas):
            variance, squares = fit.extras["scale"], 2 * fit.derivatives(obs, eta)[0]
            own = squares / variance / obs.nobs + np.log(variance * obs.nobs) - 1
            losses.append(own - 2 * fit.saturated(obs) / obs.nobs)
        return np.array(losses)

    @property
    def scorings(self) -> dict[str, str]:
        return super().scorings | {"deviance": "-2 log-lik."}

    def facts(self, deviance: float, scale: float) -> dict[str, float]:
        return {"Scale": scale}

    def notes(self, response: str, shrunken: bool) -> list[str]:
        if not self.rank:
            return ["The group variance is estimated as zero, so this is the least-squares fit."]
        singular = (
            f"The covariance of the random effects is singular, of rank {self.rank}: a variance "
            "is zero, or some effects are perfectly correlated."
        )
        return [singular] if self.rank < len(self.effects) else []
