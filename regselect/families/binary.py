"""Binomial likelihoods that differ from the plain one in their errors or in their estimates."""

from dataclasses import dataclass
from typing import ClassVar

from regselect._typing import Array
from regselect.families.base import Family
from regselect.families.glm import Exponential
from regselect.families.observations import Observations


@dataclass(frozen=True)
class ObservedProbit(Exponential):
    """The probit link, with errors from the observed information, as statsmodels' Probit has."""

    key: ClassVar[str] = "probit"

    link: str = "Probit"

    def working_weights(self, obs: Observations, eta: Array, observed: bool = False) -> Array:
        return super().working_weights(obs, eta, observed=True)

    def expected_weights(self, obs: Observations, eta: Array) -> Array:
        return super().working_weights(obs, eta)


@dataclass(frozen=True)
class Firth(Exponential):
    """Unpenalized fits give Firth's (1993) estimates, whether or not the data are separated."""

    key: ClassVar[str] = "firth"
    always_firth: ClassVar[bool] = True

    def notes(self, response: str, shrunken: bool) -> list[str]:
        firth = (
            "The coefficients are Firth's estimates, with Wald tests and intervals; anova() has "
            "the tests of whole terms. The log-likelihood and the criteria are those of maximum "
            "likelihood."
        )
        return super().notes(response, shrunken) + [firth] * (not shrunken)


def with_firth(family: Family) -> Firth:
    if family.counts_scale:
        raise ValueError("firth=True needs a true likelihood, so it cannot be combined with scale.")
    if not (family.has_firth and isinstance(family, Exponential)):
        raise ValueError(
            "firth=True needs a binomial model with a logit, probit, cloglog, loglog or Cauchy "
            f"link, and not the family {family.name}."
        )
    return family.recast(Firth)
