"""Our family for one of statsmodels'."""

from typing import Any

from statsmodels.genmod import families as sm_families
from statsmodels.genmod.families import links as sm_links

from regselect.families.base import Family
from regselect.families.gaussian import Gaussian
from regselect.families.glm import KINDS, LINKS, Exponential
from regselect.families.quasi import Quasi
from regselect.families.tweedie import Tweedie

#: The variance powers whose families have names of their own.
_NAMED_POWERS: dict[float, str] = {0: "Gaussian", 2: "Gamma", 3: "InverseGaussian"}


def from_statsmodels(family: Any) -> Family:
    """The user's object is only read."""
    family = family() if isinstance(family, type) else family
    kind = next((name for name in KINDS if isinstance(family, getattr(sm_families, name))), None)
    if kind is None:
        raise ValueError(f"family must be one of statsmodels' {', '.join(KINDS)}, not {family!r}.")
    link, power = _read_link(family.link)
    if kind == "Tweedie":
        kind = _NAMED_POWERS.get(variance_power := _read_variance_power(family))
        if variance_power == 1:
            return Quasi(kind="Poisson", link=link, power=power)
        if kind is None:
            return Tweedie(link=link, power=power, dispersion=variance_power)
    if (kind, link, power) == ("Gaussian", "Power", 1.0):
        return Gaussian()
    dispersion = float(getattr(family, "alpha", 0))
    return Exponential(kind=kind, link=link, power=power, dispersion=dispersion)


def _read_link(given: Any) -> tuple[str, float]:
    link = next((name for name in LINKS if isinstance(given, getattr(sm_links, name))), None)
    power = float(getattr(given, "power", 1.0))
    other_cdf = link == "Logit" and isinstance(given, sm_links.CDFLink)
    if link is None or power == 0 or other_cdf:
        raise ValueError(f"The link must be one of {', '.join(LINKS)}, not {given!r}.")
    return link, power


def _read_variance_power(family: Any) -> float:
    if family.eql:
        raise ValueError("eql=True approximates the Tweedie density, which is exact here. Drop it.")
    if not (1 <= family.var_power <= 2 or family.var_power in _NAMED_POWERS):
        raise ValueError(
            f"var_power must be from 1 to 2, or 0 or 3, not {family.var_power:g}. No distribution "
            "has a power between 0 and 1, and the density of the others is not computed."
        )
    return float(family.var_power)
