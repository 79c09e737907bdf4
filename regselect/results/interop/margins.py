"""statsmodels' marginal effects of a fit, with its covariance and its weights."""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from statsmodels.discrete.discrete_margins import DiscreteMargins

from regselect._checks import listing
from regselect._threads import with_serial_blas
from regselect._typing import Array, Data
from regselect.design.schema import Schema
from regselect.design.variables import factors_of, variables_of
from regselect.families.observations import quantiles
from regselect.results.with_tests import SELECTED, WithTests


class MarginalEffects(DiscreteMargins):
    """statsmodels' class, whose summary says what the figures leave out."""

    notes: list[str]

    def summary(self, alpha: float = 0.05) -> Any:
        summary = super().summary(alpha)
        if self.notes:
            summary.add_extra_txt(self.notes)
        return summary


def marginal_effects(
    fit: WithTests, theirs: Any, at: str, method: str, atexog: Data, dummy: bool, count: bool
) -> MarginalEffects:
    """From statsmodels' own results of the fit."""
    model = theirs.model
    if not hasattr(model, "_derivative_exog"):
        raise ValueError(
            f"statsmodels has no marginal effects for {type(model).__name__}. Those of a linear "
            "model are its params. For others, compare predict() at two values of a variable."
        )
    if (dummy or count) and len(fit.layout.outputs) > 1:
        raise ValueError(
            "statsmodels cannot give the errors of discrete changes for several classes. Leave "
            "out dummy and count, or compare predict() at two values of the variable."
        )
    if isinstance(atexog, dict):
        atexog = {_position(key, model.exog_names): value for key, value in atexog.items()}
    elif atexog is not None:
        atexog = np.atleast_2d(np.array(atexog, dtype=float))
    # Whole frequencies have become repeated rows. statsmodels would ignore the others.
    weights = getattr(model, "freq_weights", np.ones(1))
    if np.ptp(weights) and not isinstance(atexog, np.ndarray):
        atexog = _weigh(model, weights / weights.mean(), at.lower(), atexog or {})
    effects = with_serial_blas(MarginalEffects)(theirs._results, (at, method, atexog, dummy, count))
    effects.notes = []
    if spread := _in_several_columns(fit.model.schema):
        effects.notes.append(
            f"Several columns are built from {listing(spread)}. Each moves alone here, so none "
            "gives the variable's effect. See plot('effects')."
        )
        warnings.warn(effects.notes[0], stacklevel=3)
    if fit.model.dataset.obs.offset.any():
        effects.notes.append("The effects are at an offset of 0, or an exposure of 1.")
    if fit.tests_withheld:
        effects.margeff_se = np.full(effects.margeff.shape, np.nan)
        effects.notes += fit._caveats()
    elif fit.selection.title:
        effects.notes.append(SELECTED)
    return effects


def _in_several_columns(schema: Schema) -> list[str]:
    """The variables of polynomials, splines and interactions. A factor's dummies count as one."""
    counts: Counter[str] = Counter()
    for term, width in zip(schema.term_names, np.bincount(schema.term_of)):
        (code, levels), *others = factors_of(schema, term)
        is_factor = not others and (levels or term in code.variables)
        counts.update(dict.fromkeys(variables_of(schema, term), 1 if is_factor else width))
    return sorted(name for name, count in counts.items() if count > 1)


def _position(key: int | str, names: list[str]) -> int:
    if isinstance(key, str) and key not in names:
        raise ValueError(f"atexog has {key!r}, which is none of the columns {listing(names)}.")
    return names.index(key) if isinstance(key, str) else key


def _weigh(model: Any, weights: Array, at: str, fixed: dict[int, Data]) -> dict[int, Data]:
    """Make their averages weighted. Returns the values at which to hold the columns."""

    def weighted(by_row: Callable[..., Array]) -> Callable[..., Array]:
        return lambda *arguments, **options: by_row(*arguments, **options) * weights[:, None]

    if at == "overall":
        model._derivative_exog = weighted(model._derivative_exog)
        model._derivative_predict = weighted(model._derivative_predict)
    if at not in ("mean", "median"):
        return fixed
    centre = np.average if at == "mean" else _median
    columns = dict(enumerate(model.exog.T)) | fixed
    return {j: centre(x * np.ones(len(weights)), weights=weights) for j, x in columns.items()}


def _median(values: Array, weights: Array) -> float:
    return float(quantiles(values, weights, [0.5])[0])
