"""statsmodels' own fit of a selected model."""

import importlib
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regselect._typing import Array, Data, Matrix, dense
from regselect.design import frames
from regselect.design.expressions import FormulaError, patsy_environment
from regselect.design.predictors import Predictors
from regselect.design.sampling import Part, Sampling
from regselect.design.schema import Schema
from regselect.families.mixed import Mixed
from regselect.results.inference.covariance import Covariance
from regselect.results.inference.wald import Wald
from regselect.results.interop.counterparts import Recipe
from regselect.results.selection import ModelLike
from regselect.solvers.estimate import Estimate, unpenalized

#: Whole frequencies become repeated rows, which every class takes, up to this many entries.
MOST_REPEATED = 5 * 10**7


def refit(
    model: ModelLike, estimate: Estimate, wald: Wald, covariance: Covariance, repeat: bool = True
) -> Any:
    """statsmodels' results, which have this fit's coefficients and its covariance."""
    obs, rows = model.dataset.obs, np.arange(model.dataset.exog.rows)
    if repeat and (obs.frequency % 1 == 0).all() and obs.nobs * len(wald.params) <= MOST_REPEATED:
        rows = np.repeat(rows, obs.frequency.astype(int))
        obs = replace(obs.take(Part(rows)), sampling=Sampling(np.ones(len(rows))))
    recipe, layout = model.counterpart(estimate.family, obs), estimate.family.layout(model.schema)
    aliased = layout.names_of(estimate.aliased)
    exog = _labelled(model.schema, model.dataset.exog.values, aliased)
    exog = exog.set_axis(model.rows.index).iloc[rows]
    endog = pd.DataFrame(recipe.endog, exog.index).squeeze(axis=1)
    endog.name = model.schema.response
    theirs = _by_formula(model, recipe, exog, rows) or recipe.kind(endog, exog, **recipe.arguments)
    known = ~wald.params.index.get_level_values(-1).isin(aliased)
    extra = np.arange(len(known)) >= len(known) - len(layout.extras)
    known &= ~(extra & (wald.params.to_numpy() == 0) & np.isnan(wald.errors))  # at its range's edge
    options = {"scale": float(estimate.scale)} if estimate.family.counts_scale else {}
    fitted = _fit(theirs, wald.params.to_numpy()[known], wald.errors[known], **options)
    _adopt(getattr(fitted, "_results", fitted), wald.cov[np.ix_(known, known)], covariance)
    if recipe.name not in ("PHReg", "ConditionalLogit") and model.schema.has_formula:
        for name in ("predict", "get_prediction"):
            setattr(fitted, name, partial(_predict, getattr(fitted, name), model.schema, aliased))
    return fitted


def refit_mixed(model: ModelLike, estimate: Estimate) -> Any:
    """Their ``MixedLMResults``, started at this fit's variances."""
    family, obs, schema = estimate.family, model.dataset.obs, model.schema
    assert isinstance(family, Mixed)
    if (obs.frequency != 1).any() or (obs.precision != 1).any() or obs.offset.any():
        raise ValueError(
            "statsmodels' MixedLM takes no weights or offset: there is no counterpart."
        )
    theirs = importlib.import_module("statsmodels.regression.mixed_linear_model")  # a slow import
    index, aliased = model.rows.index, family.layout(schema).names_of(estimate.aliased)
    exog = _labelled(schema, model.dataset.exog.values, aliased).set_axis(index)
    endog = pd.Series(obs.y[0], index, name=schema.response)
    columns = obs.extra["random"] @ np.linalg.inv(family.basis)
    random = pd.DataFrame(columns, index, list(family.effects))
    # Their optimizer cannot start on the boundary.
    psi = family.psi + 1e-8 * np.eye(len(family.psi)) * (family.rank < len(family.psi))
    start = theirs.MixedLMParams.from_components(
        np.zeros(exog.shape[1]), cov_re=family.basis @ psi @ family.basis.T
    )
    groups = np.asarray(family.levels[obs.sampling.groups[0]])
    return theirs.MixedLM(endog, exog, groups, random).fit(start, reml=family.reml)


def influence(
    model: ModelLike, estimate: Estimate, wald: Wald, covariance: Covariance, options: Data
) -> Any:
    """statsmodels' measures of influence, with one for each row whatever its frequency."""
    fitted = refit(model, estimate, wald, covariance, repeat=False)
    if type(theirs := fitted.model).__name__ == "WLS":  # It has none, but its whitened rows do.
        data = theirs.data
        endog = pd.Series(theirs.wendog, data.row_labels, name=data.ynames)
        exog = pd.DataFrame(theirs.wexog, data.row_labels, data.xnames)
        fitted = Recipe("OLS", endog, {}).kind(endog, exog).fit(method="qr")
    if type(fitted.model).__name__ in ("OLS", "GLM", "Logit", "Probit", "Poisson"):
        return fitted.get_influence(**options)
    raise ValueError(
        f"statsmodels has no measures of influence for {type(theirs).__name__}. "
        "See resid_deviance, or refit without some rows by model.take(rows)."
    )


def description(model: ModelLike) -> Any:
    """patsy's description of a model's terms, if ``anova_lm`` would be right with it."""
    schema, rows = model.schema, np.arange(model.dataset.exog.rows)
    exog = _labelled(schema, model.dataset.exog.values, [])
    theirs = _by_formula(model, Recipe("OLS", np.zeros(len(rows)), {}), exog, rows)
    plain = model.dataset.family.quadratic and model.dataset.family.outputs == 1
    if theirs is None or not plain or schema.effects or unpenalized(model.dataset).aliased:
        raise AttributeError(
            "anova_lm needs least squares on whole terms of a formula that statsmodels reads as "
            "regselect does, with no aliased column or absorbed effect. Write results.anova()."
        )
    return getattr(theirs.data, "model_spec", None) or theirs.data.design_info


def _labelled(schema: Schema, values: Matrix, aliased: list[str]) -> pd.DataFrame:
    exog = dense(schema.with_constant(Predictors.of(values)))
    return pd.DataFrame(exog, columns=schema.labels).drop(columns=aliased)


def _by_formula(model: ModelLike, recipe: Recipe, exog: pd.DataFrame, rows: Array) -> Any:
    """Their model from the formula, which ``anova_lm`` needs, if that gives our matrix."""
    schema, name = model.schema, model.schema.response
    right = schema.has_formula and recipe.endog.ndim == 1 and schema.right_side()
    if not right or not model.dataset.family.has_intercept:
        return None
    name = name if name.isidentifier() and name == schema.response_code else "response_"
    frame = pd.DataFrame(dense(model.dataset.exog.values), columns=schema.names)
    frame = frame.assign(**model.rows.variables).iloc[rows].set_axis(exog.index)
    options = {"eval_env": patsy_environment(schema.expressions), **recipe.arguments}
    with suppress(FormulaError, SyntaxError, ValueError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "EvalEnvironment is deprecated")  # 0.14 takes no other.
        frame[name] = recipe.endog
        theirs = recipe.kind.from_formula(f"{name} ~ {right}", frame, missing="raise", **options)
        alike = theirs.exog_names[: exog.shape[1]] == list(exog) and theirs.exog.shape == exog.shape
        if alike and np.allclose(theirs.exog, exog, 1e-10, 1e-12 * exog.std().to_numpy()):
            return theirs
    return None


def _fit(theirs: Any, params: Array, errors: Array, **options: float) -> Any:
    if hasattr(theirs, "wexog"):  # Least squares. Its default, pinv, fails on badly scaled columns.
        theirs.df_model = len(params) - theirs.k_constant
        theirs.df_resid = theirs.nobs - len(params)
        fitted = theirs.fit(method="qr")
        fitted._results.effects = theirs.effects  # Without them, anova_lm ignores the weights.
    else:
        fitted = theirs.fit(start_params=params, disp=0, **options)
        if options:  # They turn a given scale into an array, on which get_prediction fails.
            fitted._results.scale = options["scale"]
    gaps = np.abs(np.asarray(fitted.params).ravel(order="F") - params)
    if not (gaps <= np.fmax(1e-2 * errors, 1e-6 * np.abs(params))).all():
        sizes = np.abs(theirs.exog).max(axis=0)
        raise ValueError(
            "statsmodels does not reach this fit's coefficients. The scales of the columns run "
            f"from {sizes.min():.1e} to {sizes.max():.1e}: rescale or centre them."
        )
    return fitted


def _adopt(fitted: Any, cov: Array, covariance: Covariance) -> None:
    """Give their results our covariance, where they would have other robust errors."""
    if covariance.kind != "nonrobust":
        fitted.cov_type, fitted.use_t = covariance.kind, covariance.use_t
        fitted.cov_kwds = {"description": f"Standard errors are robust ({covariance.kind})."}
        fitted.df_resid_inference = covariance.df
    fitted.cov_params_default = cov


def _predict(
    method: Callable[..., Any],
    schema: Schema,
    aliased: list[str],
    exog: Data = None,
    **options: Any,
) -> Any:
    """Their prediction of a frame, with its columns and its offset built as ours are."""
    if not frames.is_frame(exog) or options.get("transform") is False:
        return method(exog, **options)
    frame, width = frames.as_rows(exog, len(schema.names)), len(schema.names)
    columns = _labelled(schema, schema.encode(frame, np.arange(width)), aliased)
    if schema.has_offset and not options.keys() & {"offset", "exposure"}:
        options["offset"] = schema.offset_for(frame, len(frame), None, None)
    return method(columns.set_axis(frame.index), **options | {"transform": False})
