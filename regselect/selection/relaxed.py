"""The cross-validation of blends of each shrunken fit with its refit."""

from dataclasses import replace

import numpy as np

from regselect._typing import Array, Data
from regselect.models.base import Model
from regselect.penalties import Penalty
from regselect.selection.fold_paths import CrossValidation
from regselect.selection.scoring import Score
from regselect.selection.tuning import Curve, Tuned
from regselect.solvers.path import Path
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.refits import blended, can_refit, refit_path, supports_of

#: The weights of the shrunken fit that are tried.
BLENDS = (0.0, 0.25, 0.5, 0.75, 1.0)


class RelaxedCrossValidation(CrossValidation):
    """Judges an alpha by its best blend. A curve's figures are by fold, blend and alpha."""

    def __init__(
        self, options: Tuned, model: Model, penalties: list[Penalty], scoring: Score, cv: Data
    ) -> None:
        super().__init__(replace(options, refit=False), model, penalties, scoring, cv)

    def _path_scores(self, fold: int, solver: PenalizedSolver, path: Path) -> Array:
        problem = solver.problem
        refits = refit_path(problem, path, supports_of(solver, path))
        fits = (blended(problem, path, refits, blend) for blend in BLENDS)
        return np.array([self._held_out_scores(fold, problem, own) for own in fits])

    def _curve(self, solver: PenalizedSolver, path: Path, supports: Array, scores: Array) -> Curve:
        problem, sign = solver.problem, self.scoring.sign
        # Only the shrunken fit is left where all the rows could not refit a support.
        scores[:, :-1, ~can_refit(problem, supports)] = sign * np.inf
        sizes = supports[:, problem.slopes].sum(axis=1)
        return Curve(solver, path, sizes, np.min(self._costs(scores), axis=0), scores)

    def _costs(self, scores: Array) -> list[Array]:
        return [self.scoring.sign * self.tally.mean(own) for own in scores.swapaxes(0, 1)]

    def candidates(self, curves: list[Curve]) -> list[Curve]:
        return [
            replace(curve, costs=costs, figures=curve.figures[:, k], blend=BLENDS[k])
            for curve in curves
            for k, costs in enumerate(self._costs(curve.figures))
        ]
