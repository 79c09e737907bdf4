"""One selection, and one table of estimates, from several imputations of a frame."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._threads import with_serial_blas
from regselect._typing import Array
from regselect.assessment.imputations import Imputations
from regselect.assessment.procedures import Procedure, columns_of, read_procedure
from regselect.models.base import Model
from regselect.results.inference import adjusted
from regselect.results.inference.adjusted import Adjusted
from regselect.results.inference.evidence import Evidence
from regselect.results.inference.rubin import PooledCovariance, Spread
from regselect.results.inference.term_tests import TermTests, Test
from regselect.results.pooled import PooledResults
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.solvers.estimate import Estimate

Options = dict[str, Any] | None


@with_serial_blas
def pool(
    models: Iterable[Model],
    selector: Procedure = None,
    *,
    cov_type: str | None = None,
    cov_kwds: Options = None,
) -> PooledResults:
    """Select once on several imputed frames, and pool the refits by Rubin's rules.

    Parameters
    ----------
    models : list of Model
        The same model of each completed frame, with the same rows in the same order. They
        are given one coding: the same levels, knots and centres.
    selector : Selector, optional
        It runs on all the frames stacked, with each original row in one fold, and weights that
        discount the imputed share. Its choice is refitted without a penalty. By default all
        the columns are fitted.
    cov_type, cov_kwds
        The errors within each imputation, as in `Model.fit`.

    Returns
    -------
    PooledResults
    """
    procedure, imputed = read_procedure(selector), Imputations.of(models, "pool")
    selection, fits = _fit_each(imputed, procedure, cov_type, cov_kwds)
    results = _combine(imputed, selection, fits)
    results.evidence.anova = _term_tests(results, fits)
    full = None if selection.title else fits
    results.evidence.adjusted = _adjust(imputed, selection.keep, fits[0], full, cov_kwds)
    return results


def pooled_fit(imputed: Imputations, procedure: Procedure) -> PooledResults:
    """`pool`'s estimates, to predict with. They have no tests of terms."""
    return _combine(imputed, *_fit_each(imputed, procedure))


def _fit_each(
    imputed: Imputations, procedure: Procedure, kind: str | None = None, options: Options = None
) -> tuple[Selection, list[Results]]:
    if procedure is None:
        fits = [model.fit(kind, options) for model in imputed.models]
        return replace(fits[0].selection, notes=[]), fits
    selection = imputed.select(procedure)
    columns = columns_of(selection, imputed.models[0])
    if selection.shrunken:
        selection = replace(selection, shrunken=None, title=f"{selection.title}, refitted")
    selection.notes.append(
        f"The selection ran once, on all the frames stacked. Each row had the weight "
        f"{imputed.weight:.4g}, as {imputed.share:.1%} of the values differ between the frames."
    )
    fits = [model.refit(columns).with_covariance(kind, options) for model in imputed.models]
    return selection, fits


def _combine(imputed: Imputations, selection: Selection, fits: list[Results]) -> PooledResults:
    first, count = fits[0], len(fits)
    said = dict.fromkeys(note for fit in fits for note in fit.selection.notes)
    pooled = (
        f"Pooled over {count} imputations by Rubin's rules. The figures of fit are their means."
    )
    selection = replace(
        selection,
        facts=selection.facts | {"Imputations": str(count)},
        notes=[*selection.notes, *said, pooled, *imputed.notes],
    )
    model, exog = first.model, first.model.dataset.exog
    assert isinstance(model, Model)
    values = exog.values + sum(fit.model.dataset.exog.values - exog.values for fit in fits) / count
    null = {name: _mean_of(fits, name) for name in ("llnull", "null_deviance")}
    try:
        training = _mean([fit.training for fit in fits])
    except ValueError:  # Imputed times give each frame's baseline its own steps.
        training = {}
    return PooledResults.of(
        model.with_data(exog=replace(exog, values=values)),
        estimate=_estimate(fits),
        covariance=_covariance(fits),
        context=replace(first.context, **null),
        selection=selection,
        training=training,
        evidence=Evidence(),
    )


def _mean(values: list[Any]) -> Any:
    """The mean of some numbers or arrays, or of each part of some containers of them."""
    if isinstance(first := values[0], dict):
        return {key: _mean([own[key] for own in values]) for key in first}
    if isinstance(first, list | tuple):
        return type(first)(_mean(list(own)) for own in zip(*values, strict=True))
    return first if all(np.array_equal(own, first) for own in values) else np.mean(values, axis=0)


def _mean_of(items: list[Any], name: str) -> Any:
    return _mean([getattr(item, name) for item in items])


def _estimate(fits: list[Results]) -> Estimate:
    estimates = [fit.estimate for fit in fits]
    means = {name: _mean_of(estimates, name) for name in ("eta", "loss", "llf", "scale", "df")}
    # A frame in which a column is empty says nothing of its coefficient.
    seen = sum(~_empty_rows(fit) for fit in fits)
    coef = sum(estimate.coef for estimate in estimates) / np.maximum(seen, 1)[:, None]
    family = estimates[0].family
    if count := len(fits[0].layout.extras):
        family = family.with_extras(np.mean([fit._vector[-count:] for fit in fits], axis=0))
    return replace(
        estimates[0],
        **means,
        family=family,
        coef=coef,
        root=None,
        converged=all(fit.converged for fit in fits),
        residual=float(np.max([own.residual for own in estimates])),
        aliased=sorted(set.intersection(*(set(own.aliased) for own in estimates))),
        runaway=sorted({row for own in estimates for row in own.runaway}),
        separated=any(fit.separated for fit in fits),
        effective=_mean_of(fits, "_effective"),
    )


def _empty_rows(fit: Results) -> Array:
    """Which of the solvers' columns are all zeros."""
    dataset = fit.model.dataset
    return np.r_[[False] * dataset.intercept, abs(dataset.exog.values).sum(axis=0) == 0] > 0


def _tests_of(fit: Results) -> TermTests:
    return TermTests(fit.model.schema, fit.model.dataset, fit.estimate)


def _parameters(fit: Results) -> Array:
    """The coefficients and the extra parameters, in the order of the covariance."""
    return np.append(_tests_of(fit).params, [*fit.family.extras.values()])


def _covariance(fits: list[Results]) -> PooledCovariance:
    errors = [fit._need_covariance() for fit in fits]
    within = np.mean([np.asarray(own.matrix) for own in errors], axis=0)
    notes = list(dict.fromkeys(note for own in errors for note in own.notes))
    everywhere = set.intersection(*(set(fit.estimate.aliased) for fit in fits))
    if uneven := {row for fit in fits for row in fit.estimate.aliased} - everywhere:
        for fit in fits:  # Where a column is aliased, those that explain it change their meaning.
            tests, own = _tests_of(fit), sorted(uneven.intersection(fit.estimate.aliased))
            mixed = tests.explaining(own)
            if fit.model.dataset.intercept and not _empty_rows(fit)[own].all():
                mixed = np.append(mixed, tests.places(np.arange(1)))
            within[mixed] = within[:, mixed] = np.nan
        notes.append(
            f"Empty or aliased in some imputations: {listing(fits[0].layout.names_of([*uneven]))}. "
            "Coefficients that not every imputation can estimate have no errors."
        )
    spread = Spread.of(np.array([*map(_parameters, fits)]), within, min(map(_df_complete, fits)))
    least = np.fmin.reduce(spread.df, initial=spread.df_complete)
    kind, options = errors[0].kind, errors[0].options
    return PooledCovariance(kind, spread.total, least, True, options, notes, spread=spread)


def _df_complete(fit: Results) -> float:
    """The residual degrees of freedom, counted in events where those are the sample's size."""
    return max(min(fit._need_covariance().df, fit.df_resid - _uncounted(fit)), 1.0)


def _uncounted(fit: Results) -> float:
    return fit.nobs - fit.family.sample_size(fit.model.dataset.obs)


def _term_tests(results: PooledResults, fits: list[Results]) -> pd.DataFrame:
    """Type II tests: each term's coefficients, given those of the interactions that contain it."""
    assert isinstance(results.covariance, PooledCovariance)
    tests, spread, params = _tests_of(results), results.covariance.spread, _parameters(results)
    known, own_tests = np.flatnonzero(spread.within.diagonal() > 0), _tests_of(fits[0])
    identity = np.eye(len(params))

    def test(term: int) -> Test:
        inside, above = tests.rows_of([term]), tests.rows_of(tests.containing[term])
        # An aliased column that stays would take over from those that explain it.
        staying = np.setdiff1d(np.array(results.estimate.aliased, int), np.r_[inside, above])
        places = np.setdiff1d(known, own_tests.explaining(staying.tolist()))
        own, given = (np.intersect1d(tests.places(rows), places) for rows in (inside, above))
        sd = np.sqrt(spread.within.diagonal()[given])[:, None]
        block, shared = (spread.within[np.ix_(given, other)] / sd for other in (given, own))
        slopes = np.linalg.pinv(block / sd.T, hermitian=True) @ shared / sd
        matrix = identity[own] - slopes.T @ identity[given]
        return spread.along(matrix).joint(matrix @ params)[0]

    table = tests.table(test, np.inf)
    assert table is not None
    return table


def _adjust(
    imputed: Imputations,
    keep: tuple[str, ...],
    chosen: Results,
    fits: list[Results] | None,
    options: Options,
) -> Adjusted:
    """Each term's test in the pooled model of all the candidates, whose ``fits`` may be known."""
    first, errors = imputed.models[0], chosen._need_covariance()
    schema, tester = first.schema, chosen.term_tests
    if obstacle := adjusted.lacking(first.dataset, schema, errors, tester):
        return Adjusted.unsupported(schema, obstacle)
    try:
        fits = fits or [model.fit(errors.kind, options) for model in imputed.models]
    except ValueError:
        return Adjusted.unsupported(schema, "could not be fitted")
    full = _combine(imputed, fits[0].selection, fits)
    if not full.converged:
        return Adjusted.unsupported(schema, "did not converge")
    found = adjusted.from_tests(_tests_of(full), _term_tests(full, fits), keep, errors.kind)
    if not found.obstacle and adjusted.needs_small_sample(first.dataset, errors.kind):
        # The usual errors overstate what few clusters bear on, and each frame's own tests do not.
        each = [adjusted.adjust(fit.model, keep, fit.covariance, np.inf, tester) for fit in fits]
        floor = np.median([own.pvalues[schema.term_names] for own in each if own], axis=0)
        found.pvalues[:] = np.maximum(found.pvalues, floor)
    return found
