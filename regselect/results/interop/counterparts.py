"""For each kind of model, the class of statsmodels that fits the same one."""

import importlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.families.base import Family
from regselect.families.cox import Cox
from regselect.families.glm import Exponential
from regselect.families.observations import Observations
from regselect.families.ordinal import Ordinal


class Recipe(NamedTuple):
    """The name of a class of statsmodels, its response, and its other arguments."""

    name: str
    endog: Array
    arguments: dict[str, Any]

    @property
    def kind(self) -> Any:
        return getattr(importlib.import_module("statsmodels.api"), self.name)  # a slow import


def none(family: Family, obs: Observations) -> Recipe:
    raise ValueError(f"statsmodels has no counterpart of the {family.name} model.")


def _unweighted(name: str, family: Family, obs: Observations) -> Recipe:
    if (obs.frequency != 1).any() or (obs.precision != 1).any():
        raise ValueError(f"statsmodels' {name} takes no such weights, so there is no counterpart.")
    return Recipe(name, family.endog(obs), {"offset": obs.offset} if obs.offset.any() else {})


def as_given(endog: Array, obs: Observations) -> Array:
    """A response, with shares of trials turned back into successes and failures."""
    if "trials" not in obs.extra:
        return endog
    return np.column_stack([endog, 1 - endog]) * obs.extra["trials"][:, None]


def generalized(family: Family, obs: Observations) -> Recipe:
    if family.always_firth:
        raise ValueError("There is no counterpart in statsmodels: it lacks Firth's estimates.")
    if not isinstance(family, Exponential):
        family = Exponential(kind="Gaussian", link="Power")
    endog, trials = as_given(obs.y[0], obs), obs.extra.get("trials", np.ones(1))
    weights = {"var_weights": obs.precision / trials, "freq_weights": obs.frequency}
    arguments = {name: values for name, values in weights.items() if (values != 1).any()}
    arguments |= {"offset": obs.offset} if obs.offset.any() else {}
    return Recipe("GLM", endog, {"family": family.statsmodels(), **arguments})


def least_squares(family: Family, obs: Observations) -> Recipe:
    if family.outputs > 1:
        raise ValueError("statsmodels' OLS takes one response. Fit each alone for its diagnostics.")
    if (obs.frequency != 1).any() or obs.offset.any():
        return generalized(family, obs)
    if (obs.precision != 1).any():
        return Recipe("WLS", obs.y[0], {"weights": obs.precision})
    return Recipe("OLS", obs.y[0], {})


def discrete(family: Family, obs: Observations) -> Recipe:
    """``Logit``, ``Probit`` or ``Poisson`` where they serve, and otherwise ``GLM``."""
    recipe = generalized(family, obs)
    weighted = recipe.arguments.keys() - {"family", "offset"}
    if weighted or family.estimates_scale or (family.classes and family.labels(obs) is None):
        return recipe
    assert isinstance(family, Exponential)
    return _unweighted(family.link if family.classes else "Poisson", family, obs)


def negative_binomial(family: Family, obs: Observations) -> Recipe:
    return _unweighted("NegativeBinomial" if family.extras["alpha"] else "Poisson", family, obs)


def multinomial(family: Family, obs: Observations) -> Recipe:
    return _unweighted("MNLogit", family, obs)


class _OrderedRecipe(Recipe):
    @property
    def kind(self) -> Any:
        return _ordered_model


def _ordered_model(endog: pd.Series, exog: pd.DataFrame, **arguments: Data) -> Any:
    from statsmodels.miscmodels.ordinal_model import OrderedModel  # a slow import

    model = OrderedModel(endog, exog if exog.size else None, **arguments)
    model.fit = partial(model.fit, method="bfgs")  # Its default, a simplex, does not converge.
    return model


def ordinal(family: Family, obs: Observations) -> Recipe:
    assert isinstance(family, Ordinal)
    name, codes, arguments = _unweighted("OrderedModel", family, obs)
    endog = pd.Categorical.from_codes(codes, family.classes, ordered=True)
    arguments["distr"] = family.distr
    return _OrderedRecipe(name, endog.remove_unused_categories(), arguments)


def cox(family: Family, obs: Observations) -> Recipe:
    assert isinstance(family, Cox)
    recipe = _unweighted("PHReg", family, obs)
    recipe.arguments.update(status=obs.y[0], strata=obs.extra["stratum"], ties=family.ties)
    if np.isfinite(obs.extra["entry"]).all():
        # statsmodels counts a row as at risk at its entry time; R and this package do not.
        recipe.arguments["entry"] = np.nextafter(obs.extra["entry"], np.inf)
    return recipe
