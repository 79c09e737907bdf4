"""statsmodels' own fit of a selected model."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.design.expressions import patsy_environment


def twin(results: Any, cov_type: str, cov_kwds: dict[str, Any]) -> Any:
    """Refit in statsmodels, from the formula where there is one."""
    results._need_data()
    if results.shrunken or results.separated:
        reason = (
            "is shrunken; pass refit=True"
            if results.shrunken
            else "is separated, and has no maximum"
        )
        raise ValueError(f"There is no statsmodels twin: this fit {reason}.")
    model, design = results.model, results.design
    rows = model.twin_rows()
    kind, endog, arguments, options = model.twin(results, rows)
    if "groups" in cov_kwds:
        cov_kwds = cov_kwds | {
            "groups": pd.factorize(model.column(cov_kwds["groups"], "groups"))[0][rows]
        }
    if cov_type != "nonrobust":
        options |= model.robust_options(cov_type, cov_kwds, len(rows))
    index, name = design.rows.index[rows], design.response
    by_formula = design.is_formula and results.formula and not results.estimate.aliased
    if by_formula and model.family.has_intercept and endog.ndim == 1:
        name = name if name.isidentifier() and name == design.response_code else "response_"
        frame = design.frame().iloc[rows].assign(**{name: endog})
        formula = f"{name} ~ {design.right_side()}"
        environment = patsy_environment(design.encoder.expressions.values())
        with warnings.catch_warnings():  # statsmodels 0.14 takes no other form of environment.
            warnings.filterwarnings("ignore", "EvalEnvironment is deprecated")
            return kind.from_formula(formula, frame, eval_env=environment, **arguments).fit(
                **options
            )
    exog = pd.DataFrame(design.with_constant(design.exog)[rows], index=index, columns=design.labels)
    exog = exog.drop(
        columns=[design.names[j - bool(design.intercept)] for j in results.estimate.aliased]
    )
    endog = (
        pd.Series(endog, index=index, name=name)
        if endog.ndim == 1
        else pd.DataFrame(endog, index=index)
    )
    return kind(endog, exog, **arguments).fit(**options)


def robust_covariance(
    results: Any, cov_type: str, cov_kwds: dict[str, Any]
) -> tuple[Array, dict[str, Any]]:
    """statsmodels' covariance in the order of ``Estimate.cov``, and attributes that go with it."""
    if "groups" in cov_kwds:
        cov_kwds = cov_kwds | {
            "groups": results.model.column(cov_kwds["groups"], "groups").to_numpy()
        }
    fitted = twin(results, cov_type, cov_kwds)
    estimate, intercept = results.estimate, results.design.intercept
    free = len(results.family.free_outputs)
    order = results.design.arrange(
        np.arange(len(estimate.coef) * free, dtype=float).reshape(-1, free), 0
    )
    order = np.concatenate([order.T.ravel(), np.arange(order.size, len(estimate.cov))]).astype(int)
    order = order[~np.isnan(estimate.cov.diagonal()[order])]
    units = np.where((order < free) & bool(intercept), intercept.value if intercept else 1.0, 1.0)
    cov = np.full(estimate.cov.shape, np.nan)
    cov[np.ix_(order, order)] = np.asarray(fitted.cov_params()) * np.outer(units, units)
    attributes = {"cov_type": cov_type, "cov_kwds": cov_kwds}
    attributes["df_resid_inference"] = getattr(fitted, "df_resid_inference", results.df_resid)
    with warnings.catch_warnings(action="ignore"):
        attributes["robust_f"] = tuple(
            float(getattr(fitted, name, np.nan)) for name in ("fvalue", "f_pvalue")
        )
    return cov, attributes
