"""The summary of a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect.results.tables import Summary, Table, coefficient_frame, facts_table, frame_table


def summarize(results: Any, alpha: float) -> Summary:
    tables = [header(results), *_coefficients(results, alpha)]
    tables += [frame_table(table, title) for title, table in results.report.tables.items()]
    return Summary(tables, notes(results))


def header(results: Any) -> Table:
    left = {"Dep. Variable": results.design.response[:28], "Model": type(results.model).__name__}
    if left["Model"] in ("GLM", "PHReg"):
        left["Family"] = results.family.name
    left |= results.report.facts
    left |= {
        "Columns used": f"{len(results.selected)} of {results._candidates}",
        "No. Observations": f"{results.nobs:.10g}",
    }
    right = results._fit_facts() | {"AIC": results.aic, "BIC": results.bic}
    right["Effective Df" if results.shrunken else "Df Model"] = f"{results.df_model:.5g}"
    right["Df Residuals"] = (
        f"{results.df_resid:.8g}" if not results.shrunken else f"{results.df_resid:.1f}"
    )
    if not results.shrunken and not results.family.learns_rule:
        left["Covariance Type"] = results.cov_type
    if not results.converged:
        left["Converged"] = "NO"
    return facts_table(results.title, left, right)


def _coefficients(results: Any, alpha: float) -> list[Table]:
    survival = results.family.likelihood == "partial"
    if results.shrunken:
        frame = (
            pd.DataFrame(results.params).set_axis(["coef"], axis=1)
            if results.params.ndim == 1
            else results.params
        )
        frame = frame[frame.to_numpy().any(axis=1)]
        return [frame_table(frame.assign(HR=np.exp(frame["coef"])) if survival else frame)]
    flat = [np.asarray(figure).ravel(order="F") for figure in (results.bse, results.pvalues)]
    letter = "t" if results.use_t else "z"
    frame = coefficient_frame(
        results._flat_params, flat[0], flat[1], results.conf_int(alpha), alpha, letter
    )
    if survival:
        with np.errstate(over="ignore"):
            frame.insert(1, "HR", np.exp(frame["coef"]))
            frame.iloc[:, -2:] = np.exp(frame.iloc[:, -2:])
    if frame.index.nlevels == 1:
        return [frame_table(frame, most=len(frame))]
    name = results.design.response
    return [
        frame_table(frame.loc[k].rename_axis(f"{name}={k}"), most=len(frame))
        for k in results.params
    ]


def notes(results: Any) -> list[str]:
    estimate, design, family, said = results.estimate, results.design, results.family, []
    names = [design.intercept.name, *design.names] if design.intercept else design.names
    chosen = set(results.selected_terms)
    if len(family.classes) == 2 and family.outputs == 1 and not family.learns_rule:
        said.append(f"The event modelled is {design.response} = {family.classes[1]}.")
    elif family.free_outputs.start and not results.shrunken:
        said.append(f"The reference class is {family.classes[0]}.")
    if family.likelihood == "partial":
        said.append("HR is the hazard ratio, and any intervals are for it. BIC counts events.")
    if dropped := [term for term in results.context.terms if term not in chosen]:
        said.append(f"Not selected: {listing(dropped)}.")
    if results.shrunken and not family.learns_rule:
        said.append(
            "The coefficients are shrunken, and so have no standard errors. Zeros are not shown."
        )
    elif results.report.title and not family.learns_rule:
        said.append(
            "The p-values and intervals take the model as given. They do not allow for its "
            "selection, and so overstate the evidence."
        )
    if estimate.aliased:
        aliased = listing(names[j] for j in estimate.aliased)
        said.append(f"Aliased with earlier columns, and set to zero: {aliased}.")
    if estimate.separated:
        remedy = "Firth's estimates" if family.has_firth else "from a weak ridge"
        said.append(
            "The data are separated, so the maximum-likelihood estimate does not exist. Columns "
            f"that ran away: {listing(names[j] for j in estimate.runaway)}. The coefficients are "
            f"{remedy}; the log-likelihood and the criteria use the likelihood's supremum."
        )
    if family.quadratic and results.deviance <= 1e-22 * results.null_deviance:
        said.append("The fit is perfect. The log-likelihood and the tests reflect rounding alone.")
    if family.nuisances and not results.dispersion:
        said.append("There is no overdispersion, so this is the Poisson limit.")
    return said + results.report.notes + design.notes()
