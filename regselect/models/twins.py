"""For each model, how to fit the same one in statsmodels."""

from typing import Any

import numpy as np

from regselect._typing import Array
from regselect.families.glm import Exponential
from regselect.results.bridge import Twin
from regselect.results.results import Results


def _statsmodels() -> Any:
    import statsmodels.api  # It is slow to import, and only twins need it.

    return statsmodels.api


def _unweighted(model: Any, rows: Array) -> bool:
    obs = model.dataset.obs
    return len(rows) == obs.nobs and bool((obs.precision == 1).all())


def _offset(model: Any, rows: Array) -> dict[str, Any]:
    offset = model.dataset.obs.offset
    return {"offset": offset[rows]} if offset.any() else {}


def _start(results: Results) -> dict[str, Any]:
    known = ~np.isnan(results._covariance().diagonal()) | (results.df_resid <= 0)
    return {"start_params": results._flat_params.to_numpy()[known]}


def _without_weights(name: str, model: Any, results: Results, rows: Array) -> Twin:
    """One of statsmodels' classes that take no weights."""
    if not _unweighted(model, rows):
        raise ValueError(
            f"statsmodels' {type(model).__name__} takes no such weights, so there is no twin."
        )
    options = _start(results) | {"disp": 0}
    return Twin(getattr(_statsmodels(), name), model.endog[rows], _offset(model, rows), options)


def generalized(model: Any, results: Results, rows: Array) -> Twin:
    sm, obs, family = _statsmodels(), model.dataset.obs, results.family
    own = family.statsmodels() if isinstance(family, Exponential) else sm.families.Gaussian()
    arguments = {"family": own, **_offset(model, rows)}
    endog, trials = obs.y[0, rows], obs.extra.get("trials", np.ones(len(obs.offset)))[rows]
    if "trials" in obs.extra:
        endog = np.column_stack([endog, 1 - endog]) * trials[:, None]
    if (obs.precision[rows] != trials).any():
        arguments["var_weights"] = obs.precision[rows] / trials
    if len(rows) != obs.nobs:
        arguments["freq_weights"] = obs.frequency
    return Twin(sm.GLM, endog, arguments, _start(results))


def least_squares(model: Any, results: Results, rows: Array) -> Twin:
    sm, obs = _statsmodels(), model.dataset.obs
    if len(rows) != obs.nobs:
        return generalized(model, results, rows)
    endog = (obs.y[0] - obs.offset)[rows]
    if _unweighted(model, rows):
        return Twin(sm.OLS, endog, {}, {})
    return Twin(sm.WLS, endog, {"weights": obs.precision[rows]}, {})


def logit(model: Any, results: Results, rows: Array) -> Twin:
    if _unweighted(model, rows) and model.family.labels(model.dataset.obs) is not None:
        return _without_weights("Logit", model, results, rows)
    return generalized(model, results, rows)


def poisson(model: Any, results: Results, rows: Array) -> Twin:
    if _unweighted(model, rows):
        return _without_weights("Poisson", model, results, rows)
    return generalized(model, results, rows)


def negative_binomial(model: Any, results: Results, rows: Array) -> Twin:
    name = "NegativeBinomial" if results.dispersion else "Poisson"
    return _without_weights(name, model, results, rows)


def multinomial(model: Any, results: Results, rows: Array) -> Twin:
    return _without_weights("MNLogit", model, results, rows)


def cox(model: Any, results: Results, rows: Array) -> Twin:
    kind, times, arguments, _ = _without_weights("PHReg", model, results, rows)
    obs = model.dataset.obs.take(rows)
    arguments |= {"status": obs.y[0], "strata": obs.extra["stratum"], "ties": model.family.ties}
    if np.isfinite(obs.extra["entry"]).all():
        # statsmodels counts a row as at risk at its entry time; R and this package do not.
        arguments["entry"] = np.nextafter(obs.extra["entry"], np.inf)
    return Twin(kind, times, arguments, _start(results))
