"""P-values that hold after any selection: each term's test in the full model, by Holm's method."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.design.schema import Schema
from regselect.results.inference.covariance import Covariance, covariance, default_kind
from regselect.results.inference.small_sample import SmallSample
from regselect.results.inference.term_tests import TermTests, Test
from regselect.results.selection import ModelLike
from regselect.solvers.influence import Influence
from regselect.solvers.linalg import MAX_COLUMNS
from regselect.solvers.problem import Dataset
from regselect.solvers.sparse_fit import fits_sparsely

#: What each slope needs, unless the tests are those of least squares. See the inference study.
OBSERVATIONS_PER_SLOPE, EVENTS_PER_SLOPE, ROWS_PER_SLOPE_WITH_SCALE = 20, 5, 5
#: The clusters that they need: in all, and for each column.
LEAST_CLUSTERS, CLUSTERS_PER_COLUMN = 30, 3
#: About how many products one core forms in a second, and how many passes a likelihood takes.
_PRODUCTS_PER_SECOND, _PASSES = 5e9, 8
#: A product of sparse entries costs about as much as this many dense ones.
_SPARSE_COST = 3
#: The obstacle of a model whose gaps were filled and marked.
FILLED = "has filled gaps"


@dataclass
class Adjusted:
    """What the full model says of every candidate term."""

    pvalues: pd.Series
    #: The terms that were fixed in advance, and so are not corrected.
    kept: list[str] = field(default_factory=list)
    #: The full model's slopes, for the terms in which a sign means the same in any model.
    slopes: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: Why the full model supports no test, if so.
    obstacle: str = ""

    @classmethod
    def unsupported(cls, schema: Schema, obstacle: str) -> "Adjusted":
        return cls(pd.Series(np.nan, schema.term_names), obstacle=obstacle)


def adjust(
    model: ModelLike,
    keep: tuple[str, ...],
    errors: Covariance | None,
    seconds: float,
    tester: type[TermTests] = TermTests,
) -> Adjusted | None:
    """Test all of a model's candidates with errors of a given kind. None if time is too short."""
    schema, dataset = model.candidates.schema, model.dataset
    unsupported = partial(Adjusted.unsupported, schema)
    kind, options = _asked(dataset, errors)
    if obstacle := lacking(dataset, schema, errors, tester):
        return unsupported(obstacle)
    dataset = model.candidates.beside(dataset)
    if seconds_to_fit(dataset, kind) > seconds:
        return None
    try:
        fit = tester.fit_for_tests(dataset)
    except ValueError:  # The selected model still has its summary, and can be saved.
        return unsupported("could not be fitted")
    if not fit.converged or (fit.separated and kind != "nonrobust"):
        return unsupported("is separated" if fit.separated else "did not converge")
    tests = tester(schema, dataset, fit)
    table = tests.table(_test_for(tests, kind, options, model), seconds)
    return None if table is None else from_tests(tests, table, keep, kind)


def _asked(dataset: Dataset, errors: Covariance | None) -> tuple[str, dict[str, Array]]:
    return (errors.kind, errors.options) if errors else (default_kind(dataset), {})


def lacking(
    dataset: Dataset, schema: Schema, errors: Covariance | None, tester: type[TermTests]
) -> str:
    """Why these rows support no tests of a schema's terms, if that is plain without a fit."""
    if schema.filled:
        return FILLED
    kind, options = _asked(dataset, errors)
    ways = _ways(dataset, options) if kind == "cluster" else []
    return too_few(dataset, len(schema.names), ways, tester.small_sample)


def from_tests(tests: TermTests, table: pd.DataFrame, keep: tuple[str, ...], kind: str) -> Adjusted:
    """Correct the table of the full model's tests."""
    schema, dataset, fit = tests.schema, tests.dataset, tests.estimate
    pvalues = table["pvalue"].to_numpy(copy=True)
    pvalues[schema.term_of[[j - dataset.intercept for j in fit.runaway]]] = np.nan
    if len(pvalues) and np.isnan(pvalues).all():
        return Adjusted.unsupported(schema, _cause(tests, table, kind))
    kept = _kept(schema, keep)
    pvalues[~kept] = holm(pvalues[~kept])
    fixed = list(compress(schema.term_names, kept))
    return Adjusted(pd.Series(pvalues, table.index), fixed, _comparable_slopes(tests))


def holm(pvalues: Array) -> Array:
    """Holm's adjustment. A missing p-value counts among the tests, and stays missing."""
    order, adjusted = np.argsort(pvalues), np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)


def seconds_to_fit(dataset: Dataset, kind: str) -> float:
    """A rough forecast, by which a fit that cannot end within a budget is never begun."""
    rows, slopes = dataset.exog.rows, dataset.exog.width * len(dataset.family.free_outputs)
    passes = 1 if dataset.family.quadratic and kind == "nonrobust" else _PASSES
    products: float = passes * rows * slopes * (slopes + 50)
    if dataset.family.always_firth:  # Its tests are dense, and each step finds the leverages.
        products *= _PASSES
    elif fits_sparsely(dataset) and not needs_small_sample(dataset, kind):
        stored = dataset.exog.entries / rows
        products = passes * _SPARSE_COST * rows * stored * (stored + 50) + 2 * slopes**3
    return products / _PRODUCTS_PER_SECOND


def needs_small_sample(dataset: Dataset, kind: str) -> bool:
    """Whether the tests are corrected for leverage, which makes each row dense in turn."""
    return kind != "nonrobust" and kind in ("cluster", default_kind(dataset))


def _ways(dataset: Dataset, options: dict[str, Array]) -> list[Array]:
    """Each row's cluster, in each way."""
    return list(options["groups"].T) if "groups" in options else dataset.obs.sampling.clusters


def too_few(dataset: Dataset, columns: int, ways: list[Array], small_sample: bool = False) -> str:
    """What the data lack for tests among so many columns, if anything."""
    family, obs = dataset.family, dataset.obs
    slopes, few = columns * len(family.free_outputs), f"has too few {{}} for {columns} columns"
    if columns + dataset.constants >= obs.nobs:
        return few.format("rows")
    if min(columns, dataset.exog.rows) > MAX_COLUMNS:
        return f"has more than {MAX_COLUMNS:,} columns"
    if family.quadratic or small_sample:
        return ""
    if any(way.max() + 1 < max(LEAST_CLUSTERS, CLUSTERS_PER_COLUMN * columns) for way in ways):
        return few.format("clusters")
    if family.estimates_scale:
        return few.format("rows") if obs.nobs < ROWS_PER_SLOPE_WITH_SCALE * slopes else ""
    # A row of many trials, or with a large count of known variance, is many observations.
    events, total = family.events(obs), obs.weights.sum()
    observations = total if family.extras else max(total, events.sum())
    if observations < OBSERVATIONS_PER_SLOPE * slopes:
        return few.format("rows")
    rarest = min(events.min(), total - events.max()) if family.classes else events.min()
    return few.format("events") if rarest < EVENTS_PER_SLOPE * columns else ""


def _cause(tests: TermTests, table: pd.DataFrame, kind: str) -> str:
    """Why a model that could be fitted gave no test."""
    if tests.estimate.separated:
        return "is separated"
    if not table["df"].any():
        return "has only aliased terms"
    if kind == "nonrobust":
        return "fits perfectly"
    return f"has too few {'clusters' if kind == 'cluster' else 'rows'} that bear on each term"


def _test_for(
    tests: TermTests, kind: str, options: dict[str, Array], model: ModelLike
) -> Callable[[int], Test]:
    """The test that suits a kind of errors."""
    dataset, fit = tests.dataset, tests.estimate
    if kind == "nonrobust":
        return tests.classical
    if not needs_small_sample(dataset, kind):
        return partial(tests.wald, covariance=covariance(dataset, fit, kind, options, model.uses_t))
    influence = Influence(dataset, fit.family, fit.eta, tests.root)
    clustered = SmallSample(influence, _ways(dataset, options))

    def test(term: int) -> Test:
        contrasts = tests.contrasts(term)
        return clustered.test(contrasts.of(tests.params), contrasts.of(tests.root))

    return test


def _kept(schema: Schema, keep: tuple[str, ...]) -> Array:
    """Which terms were kept whole."""
    free = np.ones(len(schema.names), dtype=bool)
    for name in keep:
        with suppress(ValueError):  # A custom selector's ``keep`` need not name a term.
            free[schema.find([name], "keep")] = False
    return np.bincount(schema.term_of, free, len(schema.term_names)) == 0


def _comparable_slopes(tests: TermTests) -> pd.DataFrame:
    """Those of the terms that have one column, and are in no interaction."""
    schema, starts = tests.schema, tests.schema.term_starts()
    alone = [
        start
        for start, end, above in zip(starts, starts[1:], tests.containing)
        if end == start + 1 and not above
    ]
    slopes = tests.estimate.coef[int(tests.dataset.intercept) :]
    return pd.DataFrame(slopes[alone], [schema.names[j] for j in alone])
