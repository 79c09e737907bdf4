"""The cross-validation of penalized paths."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from regselect._executor import execute
from regselect._threads import LONG_JOB
from regselect._typing import Array, Data
from regselect.families.observations import Holdout
from regselect.models.base import Model
from regselect.penalties import Penalty
from regselect.selection.folds import Tally, describe_splits, make_splits
from regselect.selection.scoring import Score
from regselect.selection.tuning import Curve, Grids, Tuned, whole_path
from regselect.solvers.compression import Problems
from regselect.solvers.path import Path
from regselect.solvers.penalized import PATH_TOLERANCE, PenalizedSolver
from regselect.solvers.problem import Problem, standardized
from regselect.solvers.refits import refit_path, supporting_path, supports_of
from regselect.solvers.ridge import leave_one_out

#: The folds' copies of the data are kept while they have fewer entries than this, in all.
KEPT_ENTRIES = 4_000_000
#: Folds that share a matrix hold about so many predictions at once.
PREDICTIONS = 250_000
#: Fixed effects need predictions of the training rows too, and sparse fits hold about so many.
WITH_EFFECTS = 3_000_000


class CrossValidation:
    """Judges an alpha by the mean score of the folds."""

    def __init__(
        self, options: Tuned, model: Model, penalties: list[Penalty], scoring: Score, cv: Data
    ) -> None:
        self.options, self.dataset, self.scoring = options, model.dataset, scoring
        self.scores_refits, self.scores_zero, self.unconverged = bool(options.refit), False, 0
        self.notes: list[str] = []
        self.kept: dict[tuple[int, PenalizedSolver], PenalizedSolver] = {}
        whole = self._prepare(model, cv, penalties)
        self.solvers = [PenalizedSolver(whole, penalty) for penalty in penalties]

    def _prepare(self, model: Model, cv: Data, penalties: list[Penalty]) -> Problem:
        """Split the rows. Returns the problem on all of them."""
        splits, exog = make_splits(cv, model), self.dataset.exog
        self.tally = Tally.of(splits, self.dataset.obs.sampling)
        self.scheme = describe_splits(splits, self.dataset.obs.sampling)
        self.notes = self.dataset.family.held_out_notes(self.dataset.obs, splits)
        self.splits, fewest = splits, min(len(train.rows) for train, _ in splits)
        self.scores_zero = self.scores_refits and exog.width + self.dataset.constants < fewest
        self.problems = Problems(self.dataset, self.options.standardize, self.splits, penalties)
        return self.problems.whole()

    def score(self, grids: Grids, previous: Curve | None = None) -> list[Curve]:
        # A large copy of all rows is not kept beside those of the folds. It is soon built again.
        solvers, entries = list(grids), self.dataset.exog.entries
        large = solvers if entries > LONG_JOB and not self.problems.tall else []
        idle = [] if self.problems.shares else large

        def fit(fold: int | None) -> list[tuple[Path, Array]]:
            """For each solver, a fold's end and scores or, for None, the path and supports."""
            if fold is not None:
                jobs = zip(self._fold_solvers(fold, solvers), grids.values())
                return [self._fold(fold, *job, previous) for job in jobs]
            paths = [whole_path(*job, previous) for job in grids.items()]
            for solver in large:
                if idle:
                    solver.set_aside()
                else:
                    solver.free_workspace()
            return paths

        tasks = [None, *range(len(self.splits))]
        whole, *folds = execute(fit, tasks, "Cross-validation", 10 * entries)
        if idle:
            problem = self.problems.whole()
            for solver in idle:
                solver.take_up(problem)
        curves = []
        for solver, fitted, own in zip(solvers, whole, zip(*folds)):
            ends, scores = zip(*own)
            curves.append(replace(self._curve(solver, *fitted, np.array(scores)), starts=[*ends]))
        return curves

    def _curve(self, solver: PenalizedSolver, path: Path, supports: Array, scores: Array) -> Curve:
        problem, sign = solver.problem, self.scoring.sign
        saturated = supports.sum(axis=1) + problem.absorbed >= problem.nobs
        scores[:, self.scores_refits & saturated] = sign * np.inf
        sizes = supports[:, problem.slopes].sum(axis=1)
        return Curve(solver, path, sizes, sign * self.tally.mean(scores), scores)

    def candidates(self, curves: list[Curve]) -> list[Curve]:
        """The curves to choose from, once their grids are complete."""
        return curves

    def standard_error(self, curve: Curve) -> Array:
        if len(curve.figures) < 2:
            return np.zeros(len(curve.costs))
        return np.where(np.isfinite(curve.costs), self.tally.standard_error(curve.figures), np.nan)

    def _fold_solvers(self, fold: int, like: list[PenalizedSolver]) -> Iterator[PenalizedSolver]:
        """The solvers of a fold. Small ones are kept, in case the grid is extended."""
        if (fold, like[0]) in self.kept:
            yield self.kept[fold, like[0]]
            return
        problem = self.problems.training(fold)
        small = len(self.splits) * len(like) * self.dataset.exog.entries < KEPT_ENTRIES
        for whole in like:
            solver = PenalizedSolver(problem, whole.penalty)
            if small and self.options.alphas is None:
                self.kept[fold, whole] = solver
            yield solver

    def _fold(
        self, fold: int, solver: PenalizedSolver, alphas: Array, previous: Curve | None
    ) -> tuple[Path, Array]:
        """Where a fold's path stopped, and its score at each alpha."""
        problem, refit = solver.problem, self.scores_refits
        start = previous.starts[fold].full(0, problem.width) if previous else None
        path = supporting_path(solver, alphas, start) if refit else solver.path(alphas, start)
        solver.free_workspace()
        self.unconverged += int((path.residuals > PATH_TOLERANCE).sum())
        return path.last_penalized(), self._path_scores(fold, solver, path)

    def _path_scores(self, fold: int, solver: PenalizedSolver, path: Path) -> Array:
        if self.scores_refits:
            path = refit_path(solver.problem, path, supports_of(solver, path))
        return self._held_out_scores(fold, solver.problem, path)

    def _held_out_scores(self, fold: int, problem: Problem, fits: Path) -> Array:
        """The score at each alpha. Where there is no fit, it is the worst possible."""
        fitted, scores = ~np.isnan(fits.coefs).any(axis=(1, 2)), np.full(len(fits.alphas), np.nan)
        coefs = fits.coefs if fitted.all() else fits.coefs[fitted]
        intercepts, slopes = problem.restore(coefs, fits.columns)
        split, places = self.splits[fold], np.flatnonzero(fitted)
        columns = problem.original(fits.columns)
        tested = self.dataset.exog.part(split.test.rows, columns) if self.problems.shares else None

        def linear(some: slice, rows: Array) -> Array:
            exog = (rows is split.test.rows and tested) or self.dataset.exog.part(rows, columns)
            own = intercepts[some]
            flat = slopes[some].transpose(0, 2, 1).reshape(own.size, len(columns)).T
            return exog.times(own.ravel(), flat).reshape(*own.shape, len(rows))

        step = PREDICTIONS // len(split.test.rows) + 1 if self.problems.shares else len(scores)
        if self.dataset.obs.effects and self.dataset.exog.compact:
            step = max(WITH_EFFECTS // self.dataset.exog.rows, 10)
        for some in (slice(k, k + step) for k in range(0, len(places), step)):
            families = [fits.families[k] for k in places[some]]
            holdout = Holdout(self.dataset.obs, split, families, partial(linear, some))
            scores[places[some]] = self.scoring(holdout)
        return np.where(np.isnan(scores), self.scoring.sign * np.inf, scores)


class RidgeLeaveOneOut(CrossValidation):
    """Leave-one-out in closed form. It needs the same penalty on the same columns in each fold."""

    @staticmethod
    def suits(options: Tuned, model: Model, penalties: list[Penalty]) -> bool:
        dataset, (penalty, *others) = model.dataset, penalties
        singly = not dataset.obs.sampling.is_grouped and (dataset.obs.frequency == 1).all()
        varies = penalty.standardize or penalty.blocks or not singly or dataset.obs.effects
        plain = not (penalty.L1_wt or penalty.bounded or options.refit or others)
        positive = penalty.factor.all() and (options.alphas is None or options.alphas[-1] > 0)
        dense = not dataset.exog.compact and dataset.exog.rows > 2 and dataset.exog.entries
        return bool(dataset.family.quadratic and plain and positive and dense and not varies)

    def _prepare(self, model: Model, cv: Data, penalties: list[Penalty]) -> Problem:
        rows = self.dataset.exog.rows
        self.tally, self.scheme = Tally(np.ones(rows), rows), f"{rows}-fold CV"
        return standardized(self.dataset, unit_scale=False)

    def score(self, grids: Grids, previous: Curve | None = None) -> list[Curve]:
        ((solver, alphas),) = grids.items()
        problem, obs = solver.problem, solver.problem.obs
        root, fixed = np.sqrt(obs.weights), problem.intercept * obs.weights / problem.total_weight
        columns = problem.values[problem.slopes] * solver.rotation.stretch * root
        squares = leave_one_out(columns, obs.y * root, fixed, alphas * (problem.nobs - 1))
        return [self._curve(solver, *whole_path(solver, alphas, previous), squares)]
