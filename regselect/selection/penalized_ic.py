"""Penalized fits, tuned by an information criterion."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from regselect._threads import with_serial_blas
from regselect._typing import Array
from regselect.criteria import Rule, check_criterion
from regselect.models.base import Model
from regselect.results.selection import Selection
from regselect.selection.scorers import criterion_for
from regselect.selection.tuning import Curve, Grids, Tuned, grid_table, pick, whole_path
from regselect.solvers.compression import Problems
from regselect.solvers.effective import charged_shrunken, effective_parameters
from regselect.solvers.estimate import unpenalized
from regselect.solvers.path import Path
from regselect.solvers.penalized import PenalizedSolver


@dataclass(frozen=True, kw_only=True, repr=False)
class PenalizedIC(Tuned):
    """A penalized fit at the alpha with the best information criterion.

    Fits with more than n/2 columns are not considered, because near saturation every
    criterion rewards noise. For ridge that limit is on the effective degrees of freedom.

    Parameters
    ----------
    method, L1_wt, gamma, standardize, grouped, keep, penalty_factor, lower, upper, alphas
        As in `PenalizedCV`.
    criterion : str or callable
        Any criterion of `Bruteforce`.
    refit : bool
        Whether to refit the chosen support without penalty. The criterion is then that of
        each support's refit, unless p >= n: there the refits would be rewarded for noise.

    Notes
    -----
    The results gain ``alpha``, ``L1_wt``, ``ic_table`` and ``path``.
    """

    criterion: Rule = field(default="bic", kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_criterion(self.criterion)

    @with_serial_blas
    def select(self, model: Model) -> Selection:
        judge = _ByCriterion(self, model)
        curves, criterion = self._curves(judge), judge.criterion
        costs, sizes = [curve.costs for curve in curves], [curve.sizes for curve in curves]
        if not np.isfinite(np.concatenate(costs)).any():
            raise ValueError("Every alpha selects more than n/2 columns. Add larger alphas.")
        chosen, place = pick(curves)
        found = self._selection(model, curves[chosen], place, "information criterion")
        fits = np.hstack([curve.figures for curve in curves])
        fitted = np.flatnonzero(~np.isnan(fits[0]))
        figures = pd.DataFrame(criterion.columns(*fits[:, fitted]), fitted)
        found.ic_table = grid_table(curves, size=sizes).join(figures)
        found.picture, found.criterion = "ic", criterion.name
        found.facts = {"Tuned by": criterion.title} | found.facts
        return found


class _ByCriterion:
    """Judges an alpha by the criterion of its fit, or of the refit of its support."""

    scores_zero = False

    def __init__(self, options: PenalizedIC, model: Model) -> None:
        self.refit, self.dataset = options.refit, model.dataset
        self.room = model.nobs - model.dataset.obs.absorbed
        self.criterion = criterion_for(model.dataset, options.criterion)
        self.scores_refits = bool(options.refit) and len(model.exog_names) < self.room
        penalties = options.resolve(model.schema)
        problem = Problems(model.dataset, options.standardize, penalties=penalties).whole()
        self.solvers = [PenalizedSolver(problem, own) for own in penalties]

    def score(self, grids: Grids, previous: Curve | None = None) -> list[Curve]:
        return [self._curve(s, *whole_path(s, grid, previous)) for s, grid in grids.items()]

    def _curve(self, solver: PenalizedSolver, path: Path, supports: Array) -> Curve:
        figures, costs = np.empty((3, len(supports))), np.full(len(supports), np.inf)
        for k, support in enumerate(supports):
            same = self.scores_refits and k and (support == supports[k - 1]).all()
            figures[:, k] = figures[:, k - 1] if same else self._fit(solver, path, k, support)
        fitted = ~np.isnan(figures[0])
        costs[fitted] = self.criterion.cost(*figures[:, fitted])
        return Curve(solver, path, supports[:, solver.problem.slopes].sum(axis=1), costs, figures)

    def _fit(self, solver: PenalizedSolver, path: Path, k: int, support: Array) -> list[float]:
        """The log-likelihood and both counts of parameters at one alpha, if it is considered."""
        dataset, most = self.dataset, self.room / 2
        columns = solver.problem.original(path.columns[support])
        if len(columns) > most and (solver.penalty.L1_wt or self.refit):
            return [np.nan] * 3
        if self.scores_refits:
            dataset = dataset.select(columns)
            fit = unpenalized(dataset)
            if dataset.design_based:
                fit.effective = effective_parameters(dataset, fit.family, fit.eta, fit.df)
        else:
            fit = charged_shrunken(dataset, solver, path, k)
        if fit.shrunken and fit.df / len(dataset.family.free_outputs) - dataset.constants > most:
            return [np.nan] * 3
        return [fit.llf, fit.df, fit.df if fit.effective is None else fit.effective]
