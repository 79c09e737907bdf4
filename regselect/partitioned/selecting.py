"""Selectors and cross-validation on a Dask frame: the usual ones, run on stand-ins."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.assessment import StabilitySelection, cross_validate
from regselect.assessment.procedures import Procedure, read_procedures
from regselect.assessment.validation import ValidationResults
from regselect.models.base import Model
from regselect.partitioned import newton
from regselect.partitioned.base import Reduced
from regselect.partitioned.newton import Point
from regselect.partitioned.passes import refusal
from regselect.partitioned.source import Deal, Key
from regselect.results.selection import Selection
from regselect.selection.base import Selector
from regselect.selection.bruteforce import Bruteforce, SearchInterrupted
from regselect.selection.folds import Folds
from regselect.selection.null_model import criterion_for
from regselect.selection.penalized_cv import PenalizedCV
from regselect.selection.search import Search
from regselect.selection.tuning import Tuned
from regselect.solvers.estimate import Estimate, unpenalized

Select = Callable[[Selector, Model], Selection]

#: At least so many of an approximate search's best subsets are fitted exactly.
SHORTLIST = 10
APPROXIMATE = (
    "The selector worked on a quadratic approximation of the likelihood at the full model's fit, "
    "so the exact one may choose otherwise. Its scores are approximate{}; the log-likelihood and "
    "the criteria of the fit shown are exact."
)


def _keys(cv: Data, model: Reduced, depth: int = 0) -> tuple[Key, ...]:
    """The cells that some folds are made of, beyond the model's groups."""
    if isinstance(cv, str) and cv != "loo":
        return (cv,)
    folds = Folds(int(cv)) if isinstance(cv, Integral) else cv
    if isinstance(folds, Folds) and folds.stratify is not None and folds.stratify is not False:
        raise refusal("Folds(stratify=)", "Pass the name of a column of fold labels as cv.")
    if isinstance(folds, Folds) and isinstance(folds.groups, str):
        return (folds.groups,)
    if isinstance(folds, Folds) and folds.groups is None:
        if model.source.groups:
            return ()
        if folds.repeats == 1 and folds.test_size is None:
            return (Deal(folds.k, folds.seed, depth),)
    if isinstance(cv, str) and model.source.groups:
        return ()
    raise refusal(
        f"cv={cv!r}" if isinstance(cv, str | Folds) else f"cv as a {type(cv).__name__}",
        "Pass a number of folds, Folds(k, seed=, groups=), or the name of a column of labels.",
    )


def _on_stand_ins(cv: Data, keys: tuple[Key, ...], labels: dict[Key, Array]) -> Data:
    if not keys:
        return cv
    grouped = isinstance(cv, Folds) and cv.groups is not None
    return replace(cv, groups=labels[keys[0]]) if grouped else labels[keys[0]]


def _check_scoring(scoring: Data, model: Reduced) -> None:
    known = ["deviance", *["mse"] * model.family.quadratic]
    if scoring is not None and scoring not in known:
        name = getattr(scoring, "__name__", scoring)
        raise refusal(f"scoring={name!r}", f"Use {known[-1]!r}.")


def _inner_keys(selector: Procedure, model: Reduced, depth: int = 0) -> tuple[Key, ...]:
    if not isinstance(selector, PenalizedCV):
        return ()
    _check_scoring(selector.scoring, model)
    return _keys(selector.cv, model, depth)


def _adapted(selector: Data, keys: tuple[Key, ...], labels: dict[Key, Array]) -> Data:
    return replace(selector, cv=_on_stand_ins(selector.cv, keys, labels)) if keys else selector


def _is_built_in(select: Callable[..., Selection]) -> bool:
    return select.__module__.startswith("regselect.selection.")


def run_selector(model: Reduced, selector: Selector, select: Select) -> Selection:
    """A selector of the user's gets the model itself, and can call the others on it."""
    if isinstance(selector, StabilitySelection):
        raise refusal("StabilitySelection")
    if not _is_built_in(select):
        return select(selector, model)
    try:
        found = _run_built_in(model, selector, select)
    except SearchInterrupted as stop:  # Its results are those of the stand-ins.
        stop.results = model.results_of(replace(stop.results.selection, model=model))
        raise
    found.model = model
    return found


def _run_built_in(model: Reduced, selector: Selector, select: Select) -> Selection:
    keys = _inner_keys(selector, model)
    if model.family.quadratic:
        stand_in, labels = model.stand_in(keys)
        return select(_adapted(selector, keys, labels), stand_in)
    return _approximately(model, selector, select, keys)


def _approximately(
    model: Reduced, selector: Selector, select: Select, keys: tuple[Key, ...]
) -> Selection:
    full, null = model.maximize([Point(model.columns), Point(model.columns[:0])])
    if not full.converged:
        raise refusal("A selection among candidates whose full model does not converge")
    scale = 1.0 if isinstance(selector, PenalizedCV) else full.scale
    local, labels = model.approximation(full, keys, scale)
    ranked = ""
    if isinstance(selector, Bruteforce):
        found = select(replace(selector, top=max(selector.top, SHORTLIST)), local)
        ranked = f", but for the best {len(found.top_columns or ())}, which were ranked exactly"
        _rank_exactly(model, local, selector, found, null)
    else:
        found = select(_adapted(selector, keys, labels), local)
    if found.shrunken:
        at = newton.expand(model.source, [Point(model.columns, found.shrunken.coef)])
        (found.shrunken,) = newton.measured(model.source, model.whole, [found.shrunken], at)
    found.exact, found.facts["Search"] = False, "approximate"
    found.notes.append(APPROXIMATE.format(ranked))
    return found


def _rank_exactly(
    model: Reduced, local: Model, selector: Bruteforce, found: Selection, null: Estimate
) -> None:
    """Put the shortlist in the order of its exact criteria. Its fits share their passes."""
    assert found.top_columns is not None and found.models is not None
    subsets, table = found.top_columns, found.models
    starts = (unpenalized(local.dataset.select(subset)).coef for subset in subsets)
    fits = model.maximize([Point(model.columns[s], start) for s, start in zip(subsets, starts)])
    criterion = criterion_for(local.dataset, selector.criterion)
    exact = replace(criterion.null, llf=null.llf, scales=int(model.family.estimates_scale))
    criterion = replace(criterion, null=exact)
    llf, df = np.array([[fit.llf, fit.df] for fit in fits]).T
    effective = table["k_params"].to_numpy() if "k_params" in table else None
    order = np.argsort(criterion.cost(llf, df, effective), kind="stable")[: selector.top]
    table = table.assign(**criterion.columns(llf, df, effective)).iloc[order]
    found.models = table = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))
    found.columns, found.top_columns = subsets[order[0]], [subsets[k] for k in order]
    found.tables["Best models"] = table.head(5)[[criterion.name, "terms"]]
    if callable(by_size := found.by_size):
        found.by_size = lambda seconds: by_size(seconds).assign(exact=False)
    elif by_size is not None:
        found.by_size = by_size.assign(exact=False)


def validate(
    model: Reduced,
    selectors: Data,
    cv: Data,
    scoring: Data,
    permutations: int,
    seed: int,
    n_jobs: int | None,
) -> ValidationResults:
    """`cross_validate`, from one pass that reduces each outer fold's part of each inner one."""
    if not model.family.quadratic:
        raise refusal(f"cross_validate for the family {model.family.name}")
    if permutations:
        raise refusal("permutations")
    _check_scoring(scoring, model)
    named = read_procedures(["full"] if selectors is None else selectors)
    for selector in filter(None, named.values()):
        if not (isinstance(selector, Search | Tuned) and _is_built_in(selector.select)):
            raise refusal(f"cross_validate of {type(selector).__name__}")
    dealt = isinstance(cv, Integral) and not model.source.groups
    outer = _keys(Folds(int(cv), seed=seed) if dealt else cv, model)
    # Where the outer folds move groups, so do the inner ones.
    by_group = isinstance(cv, Folds) and cv.groups is not None
    inner = {name: _inner_keys(selector, model, depth=1) for name, selector in named.items()}
    inner = {
        k: () if by_group and own and isinstance(own[0], Deal) else own for k, own in inner.items()
    }
    stand_in, labels = model.stand_in(tuple(dict.fromkeys(sum(inner.values(), outer))))
    named = {name: _adapted(selector, inner[name], labels) for name, selector in named.items()}
    cv = _on_stand_ins(cv, outer, labels)
    checked = cross_validate(stand_in, named, cv, scoring, seed=seed, n_jobs=n_jobs)
    checked.remove_data()
    checked.notes.append("The predictions of a Dask frame's held-out rows are not collected.")
    return checked
