"""The current format: its records, and the names of their entries.

The names here are the format. A class can change freely, so long as its line here follows it.
A new entry needs a default in its class. Any other change to the names is a new format.
"""

from collections.abc import Callable, Iterator
from dataclasses import fields
from operator import attrgetter
from typing import Any, TypeVar

from regselect.assessment.averaging import AveragedResults
from regselect.assessment.double import DoubleSelectionResults
from regselect.assessment.splitting import SplitResults
from regselect.assessment.validation import ValidationResults
from regselect.design.coding import Term
from regselect.design.encoders import ArrayEncoder, FormulaEncoder
from regselect.design.expressions import Expression
from regselect.design.layout import Intercept, Layout
from regselect.design.predictors import Predictors
from regselect.design.rows import Rows
from regselect.design.sampling import Sampling
from regselect.design.schema import Schema
from regselect.discriminant.kernel import Kernel
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.models.base import Model
from regselect.results.context import Context
from regselect.results.covariance import Covariance
from regselect.results.path import PathResults
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.results.storage import READERS, WRITERS
from regselect.solvers.estimate import Estimate
from regselect.solvers.problem import Dataset

T = TypeVar("T")


def record(name: str, kind: type, entries: str, build: Callable[..., Any] | None = None) -> None:
    """Define a record. An entry is ``key=attribute``, or one word where the two are the same."""
    attributes = {entry.split("=")[0]: entry.split("=")[-1] for entry in entries.split()}
    WRITERS[kind] = name, lambda value: {k: attrgetter(a)(value) for k, a in attributes.items()}
    READERS[name] = lambda **saved: (build or kind)(**{attributes[k]: saved[k] for k in saved})


def _descendants(kind: type[T]) -> Iterator[type[T]]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def build_family(key: str, **parameters: Any) -> Family:
    return next(kind for kind in _descendants(Family) if vars(kind).get("key") == key)(**parameters)


def build_model(kinds: list[str], schema: Schema, dataset: Dataset, rows: Rows) -> Model:
    """A model of the first kind that is defined here: a user's subclass may not be."""
    known = list(_descendants(Model))
    kind = next(kind for name in kinds for kind in known if kind.__name__ == name)
    return kind.assemble(schema, dataset, rows)


def _settled(selection: Selection) -> dict[str, object]:
    selection.settle()
    return _describe_selection(selection)


READERS["format 2"] = lambda content: content

# What the formula learnt
record("schema", Schema, """columns=names terms=term_names term_of intercept encoder response
    response_code offsets argument_columns=arguments left_out absorbs_intercept""")  # fmt: skip
record("intercept", Intercept, "name position value")
record("array coding", ArrayEncoder, "inputs labelled constant needs_ones")
record("formula coding", FormulaEncoder, "expressions levels terms")
record("term", Term, "name factors parts columns")
record("code", Expression, "code label variables is_column names learned integers texts only_rows")
record("layout", Layout, "columns intercept outputs extras")

# The data. A model's class and a family's key and fields are named in their own files.
record("rows", Rows, "index=given positions labelled incomplete gaps weightless variables")
record("matrix", Predictors, "values", Predictors.of)
record("sampling", Sampling, "frequency groups")
record("observations", Observations, "response=y sampling precision offset others=extra")
record("data", Dataset, "family predictors=exog observations=obs intercept")
READERS["family"], READERS["model"] = build_family, build_model
WRITERS[Family] = "family", lambda f: {"key": f.key} | {p.name: vars(f)[p.name] for p in fields(f)}
WRITERS[Model] = "model", lambda model: {
    "kinds": [kind.__name__ for kind in type(model).__mro__ if issubclass(kind, Model)],
    "schema": model.schema, "dataset": model.dataset, "rows": model.rows,
}  # fmt: skip

# Fits
record("estimate", Estimate, """family coefficients=coef linear_predictor=eta loss llf scale df
    converged kkt_residual=residual shrunken aliased runaway separated
    spans_constant""")  # fmt: skip
record("covariance", Covariance, "kind matrix df use_t options notes")
record("candidates", Context, """columns=labels terms nobs sample_size llnull null_deviance
    response_digest rows_given rows_digest has_data""")  # fmt: skip
record("selection", Selection, """columns title facts tables notes picture criterion history models
    top_columns exact by_size method alpha L1_wt path ic_table cv_table fold_scores scoring cv_score
    alpha_min alpha_1se frequencies threshold false_bound failures""",
    lambda **saved: Selection(None, **saved))  # fmt: skip
_describe_selection, WRITERS[Selection] = WRITERS[Selection][1], ("selection", _settled)
record("kernel", Kernel, "name gamma degree centre inverse_scale")
record("results", Results, "model estimate covariance candidates=context selection training",
    lambda model, **saved: model.results_class(model, **saved))  # fmt: skip
record(
    "path", PathResults, "title alphas L1_wt kkt_residual layout columns slopes intercepts scale"
)

# Assessments
record("average", AveragedResults, "fits criterion")
record("double selection", DoubleSelectionResults, "results names controls_for")
record("splitting", SplitResults, "title layout tests failures notes")
record("validation", ValidationResults, """table scores frequencies predictions comparisons failures
    permutation_scores scoring notes""")  # fmt: skip
