"""Penalized fits, tuned by cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import check_choice
from regselect._typing import Array
from regselect.models.base import Model
from regselect.penalties import PenaltyOptions, read_alphas
from regselect.results.path import PathResults
from regselect.results.report import Report
from regselect.results.results import Results
from regselect.selection.base import Selector
from regselect.selection.folds import read_cv
from regselect.selection.grids import pick
from regselect.selection.scoring import check_scoring
from regselect.selection.tuning import Curve, start_tuning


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
        A number of folds, `Folds`, a fold label for each row, a list of (train, test) pairs
        of positions, or an object with scikit-learn's ``split``.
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
        object.__setattr__(self, "cv", read_cv(self.cv))
        check_scoring(self.scoring)
        if self.alphas is not None:
            object.__setattr__(self, "alphas", tuple(read_alphas(self.alphas).tolist()))

    def _select(self, model: Model) -> Results:
        penalties = self.resolve(model.design)
        run = start_tuning(self, model, penalties)
        curves = run.curves(penalties)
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
            "Tuned by": f"{run.scheme}, {self.rule}",
            f"CV {run.score.title}": f"{means[chosen][place]:.5g} (SE {errors[chosen][place]:.3g})",
        }
        if run.unconverged:
            report.warn(f"Fits within the folds that did not converge: {run.unconverged}.")
        start = curve.path.full(place, curve.solver.problem.width)
        return model.penalized(curve.solver, curve.path.alphas[place], start, self.refit, report)


def _table(curves: list[Curve], errors: list[Array]) -> pd.DataFrame:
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
