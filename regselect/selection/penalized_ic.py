"""Penalized fits, tuned by an information criterion."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd

from regselect._threads import with_serial_blas
from regselect._typing import Array
from regselect.criteria import Rule, check_criterion
from regselect.models.base import Model
from regselect.results.selection import Selection
from regselect.selection.null_model import criterion_for
from regselect.selection.tuning import Curve, Grids, Tuned, grid_columns, pick, whole_path
from regselect.solvers.compression import Problems
from regselect.solvers.effective import charged, effective_parameters
from regselect.solvers.estimate import Estimate, shrunken_fits, unpenalized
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
        fitted = ~np.isnan(fits[0])
        figures = criterion.columns(*fits[:, fitted])
        values = np.full((len(figures), len(fitted)), np.nan)
        values[:, fitted] = list(figures.values())
        table = grid_columns(curves, size=sizes) | dict(zip(figures, values))
        found.ic_table = partial(pd.DataFrame, table)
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
        figures, costs = np.full((3, len(supports)), np.nan), np.full(len(supports), np.inf)
        sizes, most = supports[:, solver.problem.slopes].sum(axis=1), self.room / 2
        by_size = bool(solver.penalty.L1_wt or self.refit)
        places = np.flatnonzero((sizes <= most) | (not by_size))[::-1].tolist()
        fits = self._refits if self.scores_refits else self._shrunken
        for k, fit in zip(places, fits(solver, path, supports, places)):
            used = fit.df / len(self.dataset.family.free_outputs) - self.dataset.constants
            if not (fit.shrunken and used > most):
                figures[:, k] = fit.llf, fit.df, fit.df if fit.effective is None else fit.effective
        fitted = ~np.isnan(figures[0])
        costs[fitted] = self.criterion.cost(*figures[:, fitted])
        return Curve(solver, path, sizes, costs, figures)

    def _shrunken(
        self, solver: PenalizedSolver, path: Path, supports: Array, places: list[int]
    ) -> Iterator[Estimate]:
        for k, fit in zip(places, shrunken_fits(self.dataset, solver, path, places)):
            yield charged(self.dataset, solver, path, k, fit)

    def _refits(
        self, solver: PenalizedSolver, path: Path, supports: Array, places: list[int]
    ) -> Iterator[Estimate]:
        """Neighbours with the same support share one refit."""
        for _, same in groupby(places, lambda k: supports[k].tobytes()):
            run = list(same)
            dataset = self.dataset.select(solver.problem.original(path.columns[supports[run[0]]]))
            fit = unpenalized(dataset)
            if dataset.design_based:
                fit.effective = effective_parameters(dataset, fit.family, fit.eta, fit.df)
            yield from [fit] * len(run)
