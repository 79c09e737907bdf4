"""Format 1, read into today's objects. Its records had the names and fields of their classes."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from regselect.archive.format2 import build_family, build_model
from regselect.design.layout import Layout
from regselect.design.predictors import Predictors
from regselect.design.sampling import Sampling
from regselect.results.inference.covariance import Covariance
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.results.storage import READERS
from regselect.solvers.problem import Dataset

Fields = dict[str, Any]

#: Each class's record today, and the entries that have another name there, or none.
_RECORDS: dict[str, tuple[str, dict[str, str | None]]] = {
    "Intercept": ("intercept", {}),
    "ArrayEncoder": ("array coding", {}),
    "FormulaEncoder": ("formula coding", {}),
    "Term": ("term", {}),
    "Expression": ("code", {"fills_gaps": None}),
    "Rows": ("rows", {"given": "index"}),
    "Context": ("candidates", {"labels": "columns"}),
    "Kernel": ("kernel", {}),
    "Observations": ("observations", {"y": "response", "frequency": "sampling", "extra": "others"}),
    "PathResults": ("path", {"names": None, "intercept": None, "classes": None}),
}
_FAMILIES = {
    "Gaussian": "gaussian",
    "Exponential": "glm",
    "EstimatedDispersion": "negative binomial",
    "Multinomial": "multinomial",
    "Cox": "cox",
    "Discriminant": "discriminant",
}
_DESIGN = {"names": "columns", "term_names": "terms", "arguments": "argument_columns"}
_ESTIMATE = {"coef": "coefficients", "eta": "linear_predictor", "residual": "kkt_residual"}


def _build(record: str, saved: Fields, renamed: dict[str, Any]) -> Any:
    entries = {renamed.get(key, key): value for key, value in saved.items()}
    return READERS[record](**{key: value for key, value in entries.items() if key})


def _record(name: str, saved: Fields) -> Any:
    if name in _FAMILIES:
        return build_family(_FAMILIES[name], **saved)
    if name == "Observations":
        saved["frequency"] = Sampling(saved["frequency"])
    if name == "PathResults":
        saved["layout"] = Layout(saved["names"], saved["intercept"], saved["classes"])
    # The design, the estimate and the report are dealt out below.
    return _build(_RECORDS[name][0], saved, _RECORDS[name][1]) if name in _RECORDS else saved


def _results(model: str, parts: list[Any]) -> Results:
    design, family, obs, fit, context, report = parts
    dataset = Dataset(family, Predictors.of(design.pop("exog")), obs, bool(design["intercept"]))
    rows = replace(design.pop("rows"), variables=design.pop("variables"))
    fitted = build_model([model], _build("schema", design, _DESIGN), dataset, rows)
    matrix, found = fit.pop("cov"), report.pop("attributes")
    estimate = _build("estimate", fit | {"shrunken": matrix is None}, _ESTIMATE)
    kind, options = found.pop("cov_type", "nonrobust"), found.pop("cov_kwds", {})
    df = found.pop("df_resid_inference", context.nobs - estimate.df + len(family.extras))
    use_t = fitted.uses_t and kind == "nonrobust"
    covariance = None if matrix is None else Covariance(kind, matrix, df, use_t, options)
    kept = ("baseline", "training_confusion", "kernel")
    training = {name: found.pop(name) for name in kept if name in found}
    derived = ("robust_f", "error_rate", "priors")
    findings = {name: value for name, value in found.items() if name not in derived}
    own = {name: findings.pop(name) for name in list(findings) if name not in _FINDINGS}
    selection = READERS["selection"](columns=np.arange(0), **report, **findings)
    results = fitted.results_class(fitted, estimate, covariance, context, selection, training)
    vars(results).update(own)  # what a custom selector reported
    return results


_FINDINGS = {item.name for item in fields(Selection)} - {"model", "columns", "shrunken", "title"}
READERS["record"], READERS["format 1"] = _record, _results
