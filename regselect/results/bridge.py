"""statsmodels' own fit of a selected model."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from regselect._typing import Array, dense
from regselect.design.expressions import patsy_environment


class Twin(NamedTuple):
    """A class of statsmodels, its response, its other arguments, and the options of its fit."""

    kind: Any
    endog: Array
    arguments: dict[str, Any]
    options: dict[str, Any]


def _repeated_rows(frequency: Array) -> Array:
    """The twin's rows. Whole frequencies become repeated rows."""
    few = frequency.sum() <= max(10**7, len(frequency))
    whole = few and (frequency == np.round(frequency)).all()
    return np.repeat(np.arange(len(frequency)), frequency.astype(int) if whole else 1)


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
    rows = _repeated_rows(model.dataset.obs.frequency)
    kind, endog, arguments, options = model.twin(results, rows)
    if "groups" in cov_kwds:
        cov_kwds = cov_kwds | {"groups": cov_kwds["groups"][rows]}
    if cov_type != "nonrobust":
        options |= results._robust_options(cov_type, cov_kwds, len(rows))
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
    exog = pd.DataFrame(design.with_constant(dense(design.exog))[rows], index, design.labels)
    exog = exog.drop(
        columns=[design.names[j - bool(design.intercept)] for j in results.estimate.aliased]
    )
    endog = (
        pd.Series(endog, index=index, name=name)
        if endog.ndim == 1
        else pd.DataFrame(endog, index=index)
    )
    return kind(endog, exog, **arguments).fit(**options)


def read_covariance_options(
    results: Any, cov_type: str, cov_kwds: dict[str, Any]
) -> dict[str, Any]:
    """The options of a robust covariance, with any groups as a code for each row in use."""
    results._need_data()
    if results.separated:
        raise ValueError("Robust errors need a maximum of the likelihood. This fit is separated.")
    needed = {"cluster": "groups", "HAC": "maxlags"}.get(cov_type)
    if needed and needed not in cov_kwds:
        raise ValueError(f"cov_type={cov_type!r} needs cov_kwds={{{needed!r}: ...}}.")
    if "groups" not in cov_kwds:
        return cov_kwds
    codes, labels = pd.factorize(results.model.column(cov_kwds["groups"], "groups"))
    if codes.min() < 0 or len(labels) < 2:
        raise ValueError("groups needs a label for every row, and at least two different ones.")
    return cov_kwds | {"groups": codes}


def robust_covariance(
    results: Any, cov_type: str, cov_kwds: dict[str, Any]
) -> tuple[Array, dict[str, Any]]:
    """statsmodels' covariance in the order of ``Estimate.cov``, and attributes that go with it."""
    fitted = twin(results, cov_type, cov_kwds)
    plain, (order, units) = results.estimate.cov, results._layout()
    known = ~np.isnan(plain.diagonal()[order])
    order, units, cov = order[known], units[known], np.full(plain.shape, np.nan)
    cov[np.ix_(order, order)] = np.asarray(fitted.cov_params()) * np.outer(units, units)
    attributes = {"df_resid_inference": getattr(fitted, "df_resid_inference", results.df_resid)}
    with warnings.catch_warnings(action="ignore"):
        attributes["robust_f"] = tuple(
            float(getattr(fitted, name, np.nan)) for name in ("fvalue", "f_pvalue")
        )
    return cov, attributes
