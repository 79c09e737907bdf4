"""Penalized fits, tuned by cross-validation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import check_choice
from regselect._progress import progress_bar
from regselect._threads import thread_map
from regselect._typing import Array
from regselect.models.base import Model
from regselect.penalties import Penalty, PenaltyOptions, read_alphas
from regselect.results.path import PathResults
from regselect.results.report import Report
from regselect.results.results import Results
from regselect.selection.base import Selector
from regselect.selection.folds import check_cv, make_splits
from regselect.selection.grids import first_grid, more_alphas, pick
from regselect.selection.scoring import Holdout, Score, check_scoring
from regselect.solvers.compression import Problems
from regselect.solvers.path import Path
from regselect.solvers.penalized import PATH_TOLERANCE, PenalizedSolver
from regselect.solvers.refits import refit_path, supports_of


@dataclass(frozen=True, kw_only=True, repr=False)
class PenalizedCV(PenaltyOptions, Selector):
    """A penalized fit at the alpha that predicts held-out rows best.

    Parameters
    ----------
    method, gamma, standardize, grouped, keep, penalty_factor, lower, upper
        The penalty, as in `Model.fit_regularized`.
    L1_wt : float or list of float
        The mixing ratio, or several to choose from.
    alphas : array_like, optional
        By default 100 values down from where the first variable enters. That grid is
        extended while its best point is at its lower edge.
    refit : bool
        Whether each support is refitted without penalty, in every fold and at the end.
    cv : int, "loo", Folds, array_like or splitter
        A number of folds, `Folds`, a fold label for each row, or an object with
        scikit-learn's ``split``.
    rule : {"min", "1se"}
        The best score, or the largest alpha within one standard error of it.
    scoring : str or callable, optional
        ``"deviance"`` (the default; MSE for least squares), ``"mse"``, ``"mae"``,
        ``"error"``, ``"auc"``, ``"concordance"``, or ``f(observed, predicted)`` whose lowest
        value wins. With weights, ``f`` is also given ``sample_weight``.

    Notes
    -----
    The results gain ``alpha``, ``L1_wt``, ``cv_table``, ``fold_scores`` and ``path``.

    Examples
    --------
    >>> model = rs.Logit.from_formula("diagnosis ~ .", rs.datasets.load_breast_cancer())
    >>> results = rs.PenalizedCV(method="l1_half", rule="1se").fit(model)
    >>> len(results.selected) < 10
    True
    """

    alphas: Any = None
    refit: bool = False
    cv: Any = 10
    rule: str = "min"
    scoring: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_refit(self.refit)
        check_choice("rule", self.rule, ("min", "1se"))
        check_cv(self.cv)
        check_scoring(self.scoring)
        if self.alphas is not None:
            object.__setattr__(self, "alphas", tuple(read_alphas(self.alphas).tolist()))

    def _select(self, model: Model) -> Results:
        run = _Validation(self, model)
        curves = run.curves(self.resolve(model.design))
        means, errors = [c.mean for c in curves], [c.standard_error(run.per_round) for c in curves]
        sizes = [curve.sizes for curve in curves]
        chosen, best, within = pick([run.score.sign * mean for mean in means], errors, sizes)
        curve, place = curves[chosen], best if self.rule == "min" else within
        table = _table(curves, errors)
        report = Report("Cross-validation", "cv", {"cv_table": table, "scoring": run.score.title})
        report.attributes |= {
            "fold_scores": pd.DataFrame(np.hstack([c.scores for c in curves]).T).rename_axis(
                columns="fold"
            ),
            "path": PathResults.of(model.design, curve.solver, curve.path),
            "alpha_min": float(curve.path.alphas[best]),
            "alpha_1se": float(curve.path.alphas[within]),
            "cv_score": float(means[chosen][place]),
        }
        report.facts = {
            "Tuned by": f"{len(run.splits)}-fold CV, {self.rule}"
            if run.per_round == len(run.splits)
            else f"{len(run.splits)} splits, {self.rule}",
            f"CV {run.score.title}": f"{means[chosen][place]:.5g} (SE {errors[chosen][place]:.3g})",
        }
        if run.unconverged:
            report.warn(f"Fits within the folds that did not converge: {run.unconverged}.")
        start = curve.path.full(place, curve.solver.problem.width)
        return model.penalized(curve.solver, curve.path.alphas[place], start, self.refit, report)


@dataclass
class _Curve:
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


class _Validation:
    """One run of cross-validation."""

    def __init__(self, options: PenalizedCV, model: Model) -> None:
        self.options, self.dataset = options, model.dataset
        family = self.dataset.family
        self.score = Score.of(options.scoring or family.tuning_score, family)
        self.splits, self.per_round = make_splits(options.cv, model)
        self.problems = Problems(self.dataset, options.standardize, self.splits)
        self.unconverged = 0

    def curves(self, penalties: list[Penalty]) -> list[_Curve]:
        """Score each penalty's grid, and go further down while the best is at the edge."""
        options, whole = self.options, self.problems.whole()
        solvers = [PenalizedSolver(whole, penalty) for penalty in penalties]
        fewest = min(len(train) for train, _ in self.splits)
        with_zero = options.refit and options.alphas is None and whole.width < fewest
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
    ) -> list[_Curve]:
        def run(fold: int) -> list[tuple[Path, Array]]:
            if fold < 0:
                outcome = [self._whole(*job) for job in zip(solvers, grids, earlier)]
            else:
                problem = self.problems.training(fold)
                if not problem.family.quadratic:
                    problem.family.check(problem.obs)
                outcome = [
                    self._fold(fold, PenalizedSolver(problem, solver.penalty), grid, curve)
                    for solver, grid, curve in zip(solvers, grids, earlier)
                ]
            bar.update()
            return outcome

        with progress_bar("Cross-validation", len(self.splits) + 1, unit=" fits") as bar:
            whole, *folds = thread_map(run, range(-1, len(self.splits)), 10 * self.dataset.entries)
        curves = []
        for k, (solver, (path, sizes)) in enumerate(zip(solvers, whole)):
            scores = np.array([fold[k][1] for fold in folds])
            if self.options.refit:
                scores[:, sizes + solver.problem.intercept >= solver.problem.nobs] = (
                    self.score.sign * np.inf
                )
            curves.append(_Curve(solver, path, scores, sizes, [fold[k][0] for fold in folds]))
        return curves

    def _whole(
        self, solver: PenalizedSolver, alphas: Array, curve: _Curve | None
    ) -> tuple[Path, Array]:
        start = curve.path.last_penalized().full(0, solver.problem.width) if curve else None
        path = solver.path(alphas, start)
        return path, supports_of(solver, path).sum(axis=1) - solver.problem.intercept

    def _fold(
        self, fold: int, solver: PenalizedSolver, alphas: Array, curve: _Curve | None
    ) -> tuple[Path, Array]:
        problem, dataset = solver.problem, self.dataset
        path = fits = solver.path(
            alphas, curve.starts[fold].full(0, problem.width) if curve else None
        )
        self.unconverged += int((path.residuals > PATH_TOLERANCE).sum())
        if self.options.refit:
            fits = refit_path(problem, path, supports_of(solver, path))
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


def _joined(upper: _Curve, lower: _Curve) -> _Curve:
    path, order = upper.path.joined(lower.path)
    scores, sizes = (
        np.hstack([upper.scores, lower.scores]),
        np.concatenate([upper.sizes, lower.sizes]),
    )
    return _Curve(upper.solver, path, scores[:, order], sizes[order], lower.starts)


def _table(curves: list[_Curve], errors: list[Array]) -> pd.DataFrame:
    columns = {
        "alpha": [curve.path.alphas for curve in curves],
        "L1_wt": [np.full(len(curve.sizes), curve.solver.penalty.L1_wt) for curve in curves],
        "score": [curve.mean for curve in curves],
        "se": errors,
        "size": [curve.sizes for curve in curves],
    }
    return pd.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()})


@dataclass(frozen=True, kw_only=True, repr=False)
class LassoCV(PenalizedCV):
    """The lasso, tuned by cross-validation. It takes the options of `PenalizedCV`."""


@dataclass(frozen=True, kw_only=True, repr=False)
class RidgeCV(PenalizedCV):
    """Ridge, tuned by cross-validation: `PenalizedCV` with ``L1_wt=0``."""

    L1_wt: Any = 0.0


@dataclass(frozen=True, kw_only=True, repr=False)
class PostLassoCV(PenalizedCV):
    """The lasso's support, refitted without penalty: `PenalizedCV` with ``refit=True``.

    The refit is what each fold scores, so alpha is tuned for it and not for the lasso.
    """

    refit: bool = True


@dataclass(frozen=True, kw_only=True, repr=False)
class ElasticNetCV(PenalizedCV):
    """`PostLassoCV` over the mixing ratio too. ``refit=False`` gives the shrunken fit."""

    L1_wt: Any = (0.1, 0.5, 0.7, 0.9, 1.0)
    refit: bool = True
