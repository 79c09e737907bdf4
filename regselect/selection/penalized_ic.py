"""Penalized fits, tuned by an information criterion."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from regselect._typing import Array
from regselect.criteria import Criterion, check_criterion
from regselect.models.base import Model
from regselect.penalties import PenaltyOptions, read_alphas
from regselect.results.path import PathResults
from regselect.results.report import Report
from regselect.results.results import Results
from regselect.selection.base import Selector
from regselect.selection.grids import first_grid, more_alphas, pick
from regselect.selection.scorers import yardstick_of
from regselect.solvers.compression import Problems
from regselect.solvers.degrees import effective_df
from regselect.solvers.estimate import shrunken, unpenalized
from regselect.solvers.path import Path
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.refits import supports_of


@dataclass(frozen=True, kw_only=True, repr=False)
class PenalizedIC(PenaltyOptions, Selector):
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

    criterion: Any = field(default="bic", kw_only=False)
    alphas: Any = None
    refit: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_refit(self.refit)
        check_criterion(self.criterion)
        if self.alphas is not None:
            object.__setattr__(self, "alphas", tuple(read_alphas(self.alphas).tolist()))

    def _select(self, model: Model) -> Results:
        criterion = Criterion(self.criterion, yardstick_of(model.dataset, self.criterion))
        problem = Problems(model.dataset, self.standardize).whole()
        solvers = [PenalizedSolver(problem, penalty) for penalty in self.resolve(model.design)]
        paths, tables = zip(*(self._follow(model, solver, criterion) for solver in solvers))
        costs, sizes = ([table[name].to_numpy() for table in tables] for name in ("cost", "size"))
        if not any(np.isfinite(cost).any() for cost in costs):
            raise ValueError("Every alpha selects more than n/2 columns. Add larger alphas.")
        chosen, place, _ = pick(costs, [np.zeros(len(cost)) for cost in costs], sizes)
        solver, path = solvers[chosen], paths[chosen]
        table = pd.concat(tables, ignore_index=True).drop(columns="cost")
        report = Report(
            "Information criterion", "ic", {"ic_table": table, "criterion": criterion.name}
        )
        report.attributes["path"] = PathResults.of(model.design, solver, path)
        report.facts = {"Tuned by": criterion.title}
        return model.penalized(
            solver, path.alphas[place], path.full(place, problem.width), self.refit, report
        )

    def _scores_refits(self, solver: PenalizedSolver) -> bool:
        return self.refit and solver.problem.width < solver.problem.nobs

    def _follow(
        self, model: Model, solver: PenalizedSolver, criterion: Criterion
    ) -> tuple[Path, pd.DataFrame]:
        alphas = first_grid(solver, False) if self.alphas is None else np.array(self.alphas)
        path = solver.path(alphas)
        known: dict[float, tuple[float, float]] = {}
        while True:
            supports = supports_of(solver, path)
            sizes = supports.sum(axis=1) - solver.problem.intercept
            for k, alpha in enumerate(path.alphas):
                if alpha not in known:
                    same = (
                        self._scores_refits(solver) and k and (supports[k] == supports[k - 1]).all()
                    )
                    known[alpha] = (
                        known[path.alphas[k - 1]]
                        if same
                        else self._fit(model, solver, path, k, supports[k])
                    )
            llf, df = np.array([known[alpha] for alpha in path.alphas]).T
            fitted, costs = ~np.isnan(llf), np.full(len(llf), np.inf)
            costs[fitted] = criterion.cost(llf[fitted], df[fitted])
            more = (
                more_alphas(solver, path.alphas, costs, sizes, self._scores_refits(solver))
                if self.alphas is None
                else np.empty(0)
            )
            if not len(more):
                break
            path = path.joined(solver.path(more, path.full(-1, solver.problem.width)))[0]
        figures = pd.DataFrame(
            criterion.columns(llf[fitted], df[fitted]), index=np.flatnonzero(fitted)
        )
        table = pd.DataFrame(
            {"alpha": path.alphas, "L1_wt": solver.penalty.L1_wt, "size": sizes, "cost": costs}
        )
        return path, table.join(figures)

    def _fit(
        self, model: Model, solver: PenalizedSolver, path: Path, k: int, support: Array
    ) -> tuple[float, float]:
        """The log-likelihood and the degrees of freedom at one alpha, if it is considered."""
        problem, skip = solver.problem, int(solver.problem.intercept)
        most = problem.nobs / 2
        if support.sum() - skip > most and (solver.penalty.L1_wt or self.refit):
            return np.nan, np.nan
        if self._scores_refits(solver):
            estimate = unpenalized(model.dataset.select(path.columns[support][skip:] - skip))
            return estimate.llf, estimate.df
        coef = path.full(k, problem.width)
        df = effective_df(solver, path.alphas[k], coef, path.families[k])
        if df / len(problem.family.free_outputs) - skip > most:
            return np.nan, np.nan
        return shrunken(model.dataset, path.families[k], problem.restored(coef), df, 0.0).llf, df
