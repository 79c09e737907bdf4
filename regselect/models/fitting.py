"""Penalized fits of a model: from the user's options to a solver, and from that to a selection."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from regselect._typing import Array, Data
from regselect.design.grouping import Grouping
from regselect.penalties import PenaltyOptions, by_column, read_alphas
from regselect.results.path import PathResults
from regselect.results.selection import ModelLike, Selection
from regselect.solvers.compression import Problems
from regselect.solvers.effective import charged_shrunken
from regselect.solvers.estimate import Estimate, shrunken
from regselect.solvers.path import Path
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.problem import Dataset
from regselect.solvers.refits import blended, refit_path, supports_of


def _solver(model: ModelLike, options: PenaltyOptions) -> PenalizedSolver:
    if np.ndim(options.L1_wt):
        raise ValueError("L1_wt must be one number here. PenalizedCV chooses among several.")
    penalties = options.resolve(model.schema)
    problem = Problems(model.dataset, options.standardize, penalties=penalties).whole()
    return PenalizedSolver(problem, penalties[0])


def path(model: ModelLike, options: PenaltyOptions, alphas: Data) -> PathResults:
    solver = _solver(model, options)
    fits = solver.path(solver.grid() if alphas is None else read_alphas(alphas))
    results = PathResults.of(model.schema, solver, fits)
    if not results.converged:
        message = f"The path did not converge: its residual reaches {fits.residuals.max():.1e}."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return results


def at_alpha(
    model: ModelLike, options: PenaltyOptions, alpha: Data, start: Data, refit: bool
) -> Selection:
    """The selection at the user's alpha, which may have a value for each column."""
    options.check_refit(refit)
    if alpha is None:
        raise ValueError("alpha must be a number. PenalizedCV and PenalizedIC choose one.")
    if not np.isscalar(alpha):
        factors = by_column(alpha, "alpha", model.schema, 0.0)
        read_alphas(factors, "alpha")
        factors *= by_column(options.penalty_factor, "penalty_factor", model.schema, 1.0)
        alpha = factors[np.isfinite(factors)].max(initial=0.0) or 1.0
        options = replace(options, penalty_factor=factors / alpha)
    alpha, solver = read_alphas(alpha, "alpha")[0], _solver(model, options)
    start = None if start is None else solver.problem.standardized(_read_start(model, start))
    return selection_at(model, solver, alpha, start, refit)


def _read_start(model: ModelLike, params: Data) -> Array:
    layout = model.dataset.family.layout(model.schema, shrunken=True)
    if isinstance(params, pd.Series | pd.DataFrame) and params.index.inferred_type == "string":
        params = params.reindex(layout.labels, fill_value=0.0)
    values, count = np.asarray(params, dtype=float), len(layout.labels)
    if values.size != len(layout.index) or not np.isfinite(values).all():
        raise ValueError(f"start_params needs a finite value for each of the {count} columns.")
    return layout.from_user(values.reshape(count, -1))[0]


def selection_at(
    model: ModelLike,
    solver: PenalizedSolver,
    alpha: float,
    start: Array | None,
    refit: bool,
    tuning: str = "",
    blend: float | None = None,
) -> Selection:
    """The penalized fit at one alpha, its blend with its refit or, with ``refit``, its support."""
    penalty, fit = solver.penalty, solver.solve(alpha, start)
    ending = "refitted" if refit else "" if blend is None else "relaxed"
    title = ", ".join(filter(None, [penalty.title, tuning, ending]))
    columns = solver.problem.original(fit.columns[supports_of(solver, fit)[0]])
    selection = Selection(model, columns, title)
    selection.alpha, selection.L1_wt, selection.method = float(alpha), penalty.L1_wt, penalty.method
    selection.facts["alpha"] = f"{alpha:.5g}"
    if 0 < penalty.L1_wt < 1:
        selection.facts["L1_wt"] = f"{penalty.L1_wt:g}"
    if penalty.grouping.named:
        _name_groups(selection, penalty.grouping, model.schema.names)
    selection.shrunken = None if refit else charged_shrunken(model.dataset, solver, fit, 0)
    if selection.shrunken and blend is not None:
        selection.blend, selection.facts["Blend"] = blend, f"{blend:g}"
        selection.notes.append(
            f"The coefficients are {blend:g} times those of the penalized fit, and {1 - blend:g} "
            "times those of its unpenalized refit."
        )
        if blend < 1:
            selection.shrunken = _relaxed(model.dataset, solver, fit, selection.shrunken, blend)
    return selection


def _name_groups(selection: Selection, grouping: Grouping, names: list[str]) -> None:
    found = grouping.selected(selection.columns)
    selection.selected_groups = list(found)
    selection.facts["Groups used"] = f"{len(found)} of {len(grouping.named)}"
    members = [tuple(names[j] for j in columns) for columns in found.values()]
    table = {"size": list(map(len, members)), "columns": members}
    selection.tables["Selected groups"] = pd.DataFrame(table, list(found))


def _relaxed(
    dataset: Dataset, solver: PenalizedSolver, path: Path, penalized: Estimate, blend: float
) -> Estimate:
    """A blend of a fit and its refit. Its degrees of freedom are the same blend of theirs."""
    problem, obs = solver.problem, dataset.obs
    refits = replace(refit_path(problem, path, supports_of(solver, path)), alphas=np.zeros(1))
    free = charged_shrunken(dataset, solver, blended(problem, path, refits, 0.0), 0)
    fit = shrunken(dataset, solver, blended(problem, path, refits, blend), 0)
    fit.df = blend * penalized.df + (1 - blend) * free.df
    if penalized.effective is not None and free.effective is not None:
        fit.effective = blend * penalized.effective + (1 - blend) * free.effective
    fit.llf = fit.family.loglike(obs, fit.eta, fit.loss, fit.df)
    fit.scale = fit.family.scale(obs, fit.eta, fit.df)
    return fit
