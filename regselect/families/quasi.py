"""Quasi-likelihood: counts and proportions whose variance has a free scale (Wedderburn 1974)."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, Self

import numpy as np

from regselect._typing import Array
from regselect.design.sample import Sample
from regselect.families.absorbed import AbsorbedGaussian, AbsorbedPoisson, Absorbing
from regselect.families.base import Family
from regselect.families.glm import Exponential
from regselect.families.observations import Observations


@dataclass(frozen=True)
class Quasi(Exponential):
    """The plain log-likelihood over a scale that all candidates share, so that AIC is QAIC.

    That scale is the full model's (Lebreton et al. 1992). Errors use each fit's own.
    """

    key: ClassVar[str] = "quasi"
    additive: ClassVar[bool] = False
    counts_scale: ClassVar[bool] = True

    shared_scale: float = np.nan
    #: Whether the user gave the scale, which then serves the errors too.
    is_given: bool = False

    @property
    def name(self) -> str:
        return f"Quasi-{super().name}"

    @property
    def estimates_scale(self) -> bool:
        return True

    @property
    def needs_full_model(self) -> bool:
        return not self.is_given

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        family, obs = super().observe(sample)
        _refuse_single_trials(family, obs)
        return family, obs

    def from_full_model(self, obs: Observations, eta: Array, df: float) -> Self:
        if not (scale := super().scale(obs, eta, df)) > 1e-12 * obs.average(obs.y[0]):
            return self
        return replace(self, shared_scale=scale)

    def check_ready(self) -> None:
        if np.isnan(self.shared_scale):
            raise ValueError(
                "scale='X2' is estimated from the model of all the columns, which fits these rows "
                "exactly. Give scale a number, or leave it out: no penalized fit depends on it."
            )

    def scale(self, obs: Observations, eta: Array, df: float) -> float:
        # Under a design no error needs a scale, and the effective parameters need the criteria's.
        if self.is_given or obs.sampling.is_complex:
            return self.shared_scale
        return super().scale(obs, eta, df)

    def best_loglike(self, obs: Observations, loss: float) -> float:
        return (self.saturated(obs) - loss) / self.shared_scale

    def loglike_scale(self, obs: Observations, eta: Array, df: float) -> tuple[float, float]:
        return self.shared_scale, np.inf

    def at_scale(self, scale: float) -> Family:
        return replace(self, shared_scale=scale, is_given=True)

    def mismatch(self, other: Family) -> str:
        if not isinstance(other, Quasi):
            return "only one is a quasi-likelihood. Use cross_validate"
        if (self.kind, self.dispersion) != (other.kind, other.dispersion):
            return "their quasi-likelihoods have different variances. Use cross_validate"
        if math.isclose(self.shared_scale, other.shared_scale, rel_tol=1e-8):
            return ""
        return (
            f"they have different scales, {self.shared_scale:.7g} and {other.shared_scale:.7g}. "
            "Restrict one model that has all the columns, or give all the same number as scale"
        )

    def notes(self, response: str, shrunken: bool) -> list[str]:
        whose = "the given" if self.is_given else "the full model's"
        criteria = (
            f"This is a quasi-likelihood. The log-likelihood is divided by {whose} scale, "
            f"{self.shared_scale:.6g}, which counts as a parameter: AIC and BIC are QAIC and QBIC."
        )
        return [*super().notes(response, shrunken), criteria]


@dataclass(frozen=True)
class AbsorbedQuasi(Quasi, AbsorbedPoisson):
    """Quasi-Poisson regression with fixed effects."""

    key: ClassVar[str] = "quasi with effects"

    kind: str = "Poisson"
    link: str = "Log"

    def pooled(self) -> Family:
        return self.recast(Quasi, shared_scale=self.shared_scale, is_given=self.is_given)


def with_scale(family: Family, scale: object, obs: Observations | None = None) -> Family:
    """The family under statsmodels' option ``scale``, checked against any rows that it has seen."""
    if scale is None:
        return family
    is_pearson = isinstance(scale, str) and scale.upper() == "X2"
    number = float(scale) if isinstance(scale, Real) and not isinstance(scale, bool) else np.nan
    if not (is_pearson or 0 < number < np.inf):
        raise ValueError(f"scale must be 'X2' or a positive number, not {scale!r}.")
    if family.estimates_scale and not family.counts_scale:
        if is_pearson:
            return family
        raise ValueError(f"The family {family.name} estimates its scale, so it takes only 'X2'.")
    if not isinstance(family, Exponential) or family.extras or family.always_firth:
        raise ValueError(
            "scale makes a quasi-likelihood of a Poisson, binomial or fixed negative binomial "
            "fit by maximum likelihood, and this is none of them."
        )
    if number == 1 and not family.counts_scale:
        return family
    if obs is not None:
        _refuse_single_trials(family, obs)
    quasi = family.recast(AbsorbedQuasi if isinstance(family, Absorbing) else Quasi)
    return quasi if is_pearson else quasi.at_scale(number)


def absorbing(family: Family, model: str) -> Family:
    """The family that adds fixed effects to another, which may be a quasi-likelihood."""
    if isinstance(family, Quasi) and family.recast(Exponential) == AbsorbedPoisson.plain:
        return AbsorbedQuasi(shared_scale=family.shared_scale, is_given=family.is_given)
    for kind in AbsorbedGaussian, AbsorbedPoisson:
        if kind.plain == family:
            return kind()
    raise ValueError(
        f"Only OLS and Poisson absorb the effects after '|', and this {model} does not. "
        "Add them as factors, as in 'y ~ x + C(g)'."
    )


def _refuse_single_trials(family: Family, obs: Observations) -> None:
    if family.labels(obs) is not None and np.max(obs.extra.get("trials", 1)) <= 1:
        raise ValueError(
            "A response of 0/1 rows has no scale: its mean fixes its variance. Pass counts as "
            "'successes + failures', or name the rows' clusters as groups."
        )
