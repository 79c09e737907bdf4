"""The cross-validation of penalized paths."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from regselect._progress import Progress
from regselect._threads import LONG_JOB, thread_map
from regselect._typing import Array
from regselect.models.base import Model
from regselect.penalties import Penalty
from regselect.selection.folds import describe_splits, make_splits, splits_per_round
from regselect.selection.grids import first_grid, more_alphas
from regselect.selection.scoring import Holdout, Score
from regselect.solvers.compression import Problems
from regselect.solvers.path import Path
from regselect.solvers.penalized import PATH_TOLERANCE, PenalizedSolver
from regselect.solvers.problem import Problem, standardized
from regselect.solvers.refits import refit_path, supporting_path, supports_of
from regselect.solvers.ridge import leave_one_out

if TYPE_CHECKING:
    from regselect.selection.penalized_cv import PenalizedCV

#: The folds' copies of the data are kept while they have fewer entries than this, in all.
KEPT_ENTRIES = 4_000_000


@dataclass
class Curve:
    """The path on all rows, and the score of each fold, under one penalty."""

    solver: PenalizedSolver
    path: Path
    scores: Array  # by fold and alpha
    sizes: Array
    starts: list[Path] = field(default_factory=list)  # where each fold's path stopped

    @property
    def mean(self) -> Array:
        return self.scores.mean(axis=0)

    def standard_error(self, folds: int) -> Array:
        if len(self.scores) < 2:
            return np.zeros(self.scores.shape[1])
        with np.errstate(invalid="ignore"):
            return self.scores.std(axis=0, ddof=1) / np.sqrt(folds)


class Tuning:
    """One run of cross-validation."""

    def __init__(self, options: "PenalizedCV", model: Model) -> None:
        self.options, self.model, self.dataset = options, model, model.dataset
        family = self.dataset.family
        self.score = Score.of(options.scoring or family.tuning_score, family)
        self.unconverged = 0
        self.kept: dict[tuple[int, PenalizedSolver], PenalizedSolver] = {}

    def _prepare(self) -> Problem:
        """Split the rows. Returns the problem on all of them."""
        self.splits, rows = make_splits(self.options.cv, self.model), self.dataset.exog.shape[0]
        self.per_round = splits_per_round(self.splits, rows)
        self.scheme = describe_splits(self.splits, rows)
        self.problems = Problems(self.dataset, self.options.standardize, self.splits)
        return self.problems.whole()

    def curves(self, penalties: list[Penalty]) -> list[Curve]:
        """Score each penalty's grid, and go further down while the best is at the edge."""
        options, whole = self.options, self._prepare()
        solvers = [PenalizedSolver(whole, penalty) for penalty in penalties]
        with_zero = options.refit and all(whole.width < len(train) for train, _ in self.splits)
        del whole
        grids = [
            first_grid(s, with_zero) if options.alphas is None else np.array(options.alphas)
            for s in solvers
        ]
        curves = self._score(solvers, grids, [None] * len(solvers))
        while options.alphas is None:
            costs = [self.score.sign * curve.mean for curve in curves]
            k = int(np.argmin([np.nan_to_num(cost, nan=np.inf).min() for cost in costs]))
            curve = curves[k]
            alphas = more_alphas(
                curve.solver, curve.path.alphas, costs[k], curve.sizes, options.refit
            )
            if not alphas.size:
                break
            curves[k] = _joined(curve, self._score([curve.solver], [alphas], [curve])[0])
        return curves

    def _score(
        self, solvers: list[PenalizedSolver], grids: list[Array], earlier: list[Any]
    ) -> list[Curve]:
        # A large copy of all rows is not kept beside those of the folds. It is soon built again.
        idle = solvers if self.dataset.entries > LONG_JOB and not self.problems.tall else []

        def run(fold: int) -> list[tuple[Path, Array]]:
            if fold < 0:
                outcome = [self._whole(*job) for job in zip(solvers, grids, earlier)]
                for solver in idle:
                    solver.set_aside()
            else:
                jobs = zip(self._fold_solvers(fold, solvers), grids, earlier)
                outcome = [self._fold(fold, *job) for job in jobs]
            bar.update()
            return outcome

        with Progress("Cross-validation", len(self.splits) + 1, unit=" fits") as bar:
            whole, *folds = thread_map(run, range(-1, len(self.splits)), 10 * self.dataset.entries)
        if idle:
            problem = self.problems.whole()
            for solver in idle:
                solver.take_up(problem)
        curves = []
        for k, (solver, (path, sizes)) in enumerate(zip(solvers, whole)):
            scores = np.array([fold[k][1] for fold in folds])
            if self.options.refit:
                scores[:, sizes + solver.problem.intercept >= solver.problem.nobs] = (
                    self.score.sign * np.inf
                )
            curves.append(Curve(solver, path, scores, sizes, [fold[k][0] for fold in folds]))
        return curves

    def _fold_solvers(self, fold: int, like: list[PenalizedSolver]) -> Iterator[PenalizedSolver]:
        """The solvers of a fold. Small ones are kept, in case the grid is extended."""
        if (fold, like[0]) in self.kept:
            yield self.kept[fold, like[0]]
            return
        problem = self.problems.training(fold)
        if not problem.family.quadratic:
            problem.family.check(problem.obs)
        small = len(self.splits) * len(like) * self.dataset.entries < KEPT_ENTRIES
        for whole in like:
            solver = PenalizedSolver(problem, whole.penalty)
            if small and self.options.alphas is None:
                self.kept[fold, whole] = solver
            yield solver

    def _whole(
        self, solver: PenalizedSolver, alphas: Array, curve: Curve | None
    ) -> tuple[Path, Array]:
        start = curve.path.last_penalized().full(0, solver.problem.width) if curve else None
        path = solver.path(alphas, start)
        return path, supports_of(solver, path).sum(axis=1) - solver.problem.intercept

    def _fold(
        self, fold: int, solver: PenalizedSolver, alphas: Array, curve: Curve | None
    ) -> tuple[Path, Array]:
        problem, dataset = solver.problem, self.dataset
        start = curve.starts[fold].full(0, problem.width) if curve else None
        refit = self.options.refit
        path = supporting_path(solver, alphas, start) if refit else solver.path(alphas, start)
        solver.free_workspace()
        self.unconverged += int((path.residuals > PATH_TOLERANCE).sum())
        fits = refit_path(problem, path, supports_of(solver, path)) if refit else path
        fitted = ~np.isnan(fits.coefs).any(axis=(1, 2))
        intercepts, slopes = problem.restore(
            fits.coefs if fitted.all() else fits.coefs[fitted], path.columns
        )
        columns = path.columns[int(problem.intercept) :] - problem.intercept
        flat = slopes.transpose(0, 2, 1).reshape(intercepts.size, len(columns))

        def linear(rows: Array) -> Array:
            eta = flat @ dataset.block(rows, columns).T
            eta += intercepts.reshape(-1, 1)
            return eta.reshape(*intercepts.shape, len(rows))

        families = [fits.families[k] for k in np.flatnonzero(fitted)]
        scores = np.full(len(alphas), np.nan)
        if fitted.any():
            scores[fitted] = self.score(Holdout(dataset, *self.splits[fold], families, linear))
        return path.last_penalized(), np.where(np.isnan(scores), self.score.sign * np.inf, scores)


class RidgeLeaveOneOut(Tuning):
    """Leave-one-out in closed form. It needs the same penalty on the same columns in each fold."""

    def _prepare(self) -> Problem:
        self.per_round = len(self.dataset.obs.offset)
        self.scheme = f"{self.per_round}-fold CV"
        return standardized(self.dataset, unit_scale=False)

    def _score(
        self, solvers: list[PenalizedSolver], grids: list[Array], earlier: list[Any]
    ) -> list[Curve]:
        (solver,), (alphas,), (curve,) = solvers, grids, earlier
        problem, obs = solver.problem, solver.problem.obs
        root, fixed = np.sqrt(obs.weights), problem.intercept * obs.weights / problem.total_weight
        columns = problem.values[int(problem.intercept) :] * solver.stretch * root
        squares = leave_one_out(columns, obs.y * root, fixed, alphas * (problem.nobs - 1))
        path, sizes = self._whole(solver, alphas, curve)
        return [Curve(solver, path, squares, sizes)]


def start_tuning(options: "PenalizedCV", model: Model, penalties: list[Penalty]) -> Tuning:
    """The run that suits some options."""
    dataset, (penalty, *others) = model.dataset, penalties
    if not (isinstance(options.cv, str) and dataset.family.quadratic) or others:
        return Tuning(options, model)
    varies = penalty.standardize or penalty.blocks or (dataset.obs.frequency != 1).any()
    plain = not (penalty.L1_wt or penalty.bounded or options.refit) and penalty.factor.all()
    positive = options.alphas is None or options.alphas[-1] > 0
    squared = options.scoring in (None, "mse")
    dense = isinstance(dataset.exog, np.ndarray) and len(dataset.exog) > 2 and dataset.entries
    closed = plain and positive and squared and dense and not varies
    return (RidgeLeaveOneOut if closed else Tuning)(options, model)


def _joined(upper: Curve, lower: Curve) -> Curve:
    path, order = upper.path.joined(lower.path)
    scores, sizes = (
        np.hstack([upper.scores, lower.scores]),
        np.concatenate([upper.sizes, lower.sizes]),
    )
    return Curve(upper.solver, path, scores[:, order], sizes[order], lower.starts)
