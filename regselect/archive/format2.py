"""The current format: its records, and the names of their entries.

The names here are the format. A class can change freely, so long as its line here follows it.
A new entry needs a default in its class. Any other change to the names is a new format.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from regselect.assessment.averaging import AveragedResults
from regselect.assessment.double import DoubleSelectionResults
from regselect.assessment.optimism import BootstrapResults
from regselect.assessment.splitting import SplitResults
from regselect.assessment.validation_results import ValidationResults
from regselect.design.coding import Term
from regselect.design.effects import Effect
from regselect.design.encoders import ArrayEncoder, FormulaEncoder
from regselect.design.expressions import Expression
from regselect.design.indicators import Fill
from regselect.design.layout import Intercept, Layout
from regselect.design.predictors import Predictors
from regselect.design.rows import Rows
from regselect.design.sampling import Sampling
from regselect.design.schema import Schema
from regselect.discriminant.kernel import Kernel
from regselect.effects.levels import Effects
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.models.base import Model
from regselect.results.context import Context
from regselect.results.fixed_effects import FixedEffects
from regselect.results.inference.adjusted import Adjusted
from regselect.results.inference.covariance import Covariance
from regselect.results.inference.evidence import Evidence
from regselect.results.inference.rubin import PooledCovariance, Spread
from regselect.results.path import PathResults
from regselect.results.pooled import PooledResults
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.results.storage import READERS, WRITERS
from regselect.solvers.estimate import Estimate
from regselect.solvers.factored import Factored
from regselect.solvers.problem import Dataset

#: Each record's name, class and entries. An entry is ``key=attribute``, or one word for both.
RECORDS: dict[tuple[str, type], str] = {
    # What the formula learnt
    ("schema", Schema): """columns=names terms=term_names term_of intercept encoder response
        response_code offsets argument_columns=arguments left_out absorbs_intercept effects
        absorbed separating strata""",
    ("effect", Effect): "variables values",
    ("intercept", Intercept): "name position value",
    ("array coding", ArrayEncoder): "inputs labelled constant needs_ones fills",
    ("formula coding", FormulaEncoder): "expressions levels terms fills",
    ("fill", Fill): "means complete",
    ("term", Term): "name factors parts columns",
    ("code", Expression): "code label variables is_column names learned integers texts only_rows",
    ("layout", Layout): "columns intercept outputs extras",
    # The data
    ("rows", Rows): """index=given positions=picked labelled incomplete gaps weightless variables
        exact""",
    ("matrix", Predictors): "values precedence",
    ("sampling", Sampling): "counts groups weights unweighted",
    ("observations", Observations): "response=y sampling precision offset others=extra effects",
    ("levels", Effects): "labels",
    ("data", Dataset): "family predictors=exog observations=obs intercept",
    # Fits
    ("estimate", Estimate): """family coefficients=coef linear_predictor=eta loss llf scale df
        converged kkt_residual=residual shrunken aliased runaway separated spans_constant
        effective""",
    ("factored matrix", Factored): "core left right unknown",
    ("covariance", Covariance): "kind matrix df use_t options notes",
    ("pooled covariance", PooledCovariance): "kind matrix df use_t options notes spread",
    ("spread", Spread): "within between count df_complete",
    ("candidates", Context): """columns=labels terms nobs sample_size llnull null_deviance
        response_digest rows_given rows_digest has_data groups_digest weights_digest nested""",
    ("selection", Selection): """columns title facts tables notes picture criterion history models
        top_columns exact by_size method alpha L1_wt path ic_table cv_table fold_scores scoring
        cv_score alpha_min alpha_1se frequencies threshold false_bound failures keep blend blend_min
        blend_1se selected_groups""",
    ("adjusted tests", Adjusted): "pvalues kept slopes obstacle",
    ("evidence", Evidence): "candidates adjusted anova",
    ("fixed effects", FixedEffects): "values witnesses",
    ("kernel", Kernel): "name gamma degree centre inverse_scale",
    ("results", Results): """model estimate covariance candidates=context selection training
        evidence""",
    ("pooled results", PooledResults): """model estimate covariance candidates=context selection
        training evidence""",
    ("path", PathResults): """title alphas L1_wt kkt_residual layout columns slopes intercepts scale
        groups""",
    # Assessments
    ("average", AveragedResults): "fits criterion",
    ("bootstrap", BootstrapResults): """title table training test calibration time frequencies
        selected failures n_lacking notes""",
    ("double selection", DoubleSelectionResults): "results names controls_for notes",
    ("splitting", SplitResults): "title layout tests failures notes overlapping has_ratios",
    ("validation", ValidationResults): """table scores frequencies predictions comparisons failures
        permutation_scores scoring notes""",
}
#: What builds an object, where its class does not.
_BUILDERS: dict[type, Callable[..., Any]] = {
    Predictors: Predictors.of,
    PooledResults: PooledResults.of,
    Selection: partial(Selection, None),
    Results: lambda model, **parts: model.results_class(model, **parts),
}


def _define(name: str, kind: type, entries: str) -> None:
    attributes = {entry.split("=")[0]: entry.split("=")[-1] for entry in entries.split()}
    build = _BUILDERS.get(kind, kind)
    WRITERS[kind] = name, lambda value: {key: getattr(value, attributes[key]) for key in attributes}
    READERS[name] = lambda **saved: build(**{attributes[key]: saved[key] for key in saved})


def _lineage(kind: Any) -> list[Any]:
    return [kind, *(heir for child in kind.__subclasses__() for heir in _lineage(child))]


def _describe_family(family: Family) -> dict[str, object]:
    return {"key": family.key} | {item.name: getattr(family, item.name) for item in fields(family)}


def build_family(key: str, **parameters: object) -> Family:
    return next(kind for kind in _lineage(Family) if vars(kind).get("key") == key)(**parameters)


def _describe_model(model: Model) -> dict[str, object]:
    kinds = [kind.__name__ for kind in type(model).__mro__ if issubclass(kind, Model)]
    return {"kinds": kinds, "schema": model.schema, "dataset": model.dataset, "rows": model.rows}


def build_model(kinds: list[str], schema: Schema, dataset: Dataset, rows: Rows) -> Model:
    """A model of the first kind that is defined here: a user's subclass may not be."""
    kind = next(kind for name in kinds for kind in _lineage(Model) if kind.__name__ == name)
    return kind.assemble(schema, dataset, rows)


for (_name, _kind), _entries in RECORDS.items():
    _define(_name, _kind, _entries)
WRITERS[Family], READERS["family"] = ("family", _describe_family), build_family
WRITERS[Model], READERS["model"] = ("model", _describe_model), build_model
READERS["format 2"] = lambda content: content
