"""Penalized fits, tuned by cross-validation."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from regselect._checks import check_choice
from regselect._threads import with_serial_blas
from regselect._typing import Data
from regselect.models.base import Model
from regselect.results.selection import Selection
from regselect.selection.fold_paths import CrossValidation, RidgeLeaveOneOut
from regselect.selection.folds import is_loo, read_cv
from regselect.selection.relaxed import RelaxedCrossValidation
from regselect.selection.scoring import Score, Scoring, check_scoring
from regselect.selection.tuning import Tuned, first_within, grid_columns, pick


@dataclass(frozen=True, kw_only=True, repr=False)
class PenalizedCV(Tuned):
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
    refit : bool or "relaxed"
        Whether each support is refitted without penalty, in every fold and at the end.
        ``"relaxed"`` tunes, together with alpha, the weight of the shrunken fit in a blend
        with that refit. The results have it as ``blend``: 0, 0.25, 0.5, 0.75 or 1.
    cv : int, "loo", Folds, array_like or splitter
        A number of folds, `Folds`, a fold label for each row or their column's name, a list
        of (train, test) pairs of positions, or an object with scikit-learn's ``split``.
    rule : {"min", "1se"}
        The best score, or the largest alpha within one standard error of it.
    scoring : str or callable, optional
        ``"deviance"`` (the default; MSE for least squares), ``"mse"``, ``"mae"``,
        ``"error"``, ``"auc"``, ``"brier"``, ``"concordance"``, ``"rps"``, a scorer of
        scikit-learn or its name, or ``f(observed, predicted)``. Whether high or low values of
        ``f`` win is read from how it scores the truth. With weights, it is also given
        ``sample_weight``.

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

    _cross_validated: ClassVar[bool] = True

    cv: Data = 10
    rule: str = "min"
    scoring: Scoring | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("rule", self.rule, ("min", "1se"))
        check_scoring(self.scoring)
        object.__setattr__(self, "cv", read_cv(self.cv))

    @with_serial_blas
    def select(self, model: Model) -> Selection:
        judge = self._judge(model)
        curves, score = judge.candidates(self._curves(judge)), judge.scoring
        errors, sizes = list(map(judge.standard_error, curves)), [curve.sizes for curve in curves]
        best, at_min = pick(curves)
        reach = curves[best].costs[at_min] + np.nan_to_num(errors[best][at_min])
        simple, at_1se = first_within(curves, curves[best].solver, reach)
        chosen, place = (best, at_min) if self.rule == "min" else (simple, at_1se)
        curve = curves[chosen]
        found = self._selection(model, curve, place, "cross-validation")
        found.picture, found.scoring = "cv", score.title
        found.cv_score = float(score.sign * curve.costs[place])
        found.alpha_min, found.alpha_1se = curve.path.alphas[[at_min, at_1se]].tolist()
        found.blend_min, found.blend_1se = curves[best].blend, curves[simple].blend
        scores = [score.sign * curve.costs for curve in curves]
        table = grid_columns(curves, score=scores, se=errors, size=sizes)
        found.cv_table = partial(pd.DataFrame, table)
        by_fold = np.hstack([curve.figures for curve in curves]).T
        found.fold_scores = pd.DataFrame(
            by_fold, columns=pd.RangeIndex(by_fold.shape[1], name="fold")
        )
        scored = f"{found.cv_score:.5g} (SE {errors[chosen][place]:.3g})"
        facts = {"Tuned by": f"{judge.scheme}, {self.rule}", f"CV {score.title}": scored}
        found.facts = facts | found.facts
        found.notes += judge.notes
        if judge.unconverged:
            found.warn(f"Fits within the folds that did not converge: {judge.unconverged}.")
        return found

    def _judge(self, model: Model) -> CrossValidation:
        penalties = self.resolve(model.schema)
        score = Score.of(self.scoring or model.family.tuning_score, model.dataset)
        squared_loo = is_loo(self.cv) and self.scoring in (None, "mse")
        closed = squared_loo and RidgeLeaveOneOut.suits(self, model, penalties)
        plain = RidgeLeaveOneOut if closed else CrossValidation
        kind = RelaxedCrossValidation if self.refit == "relaxed" else plain
        return kind(self, model, penalties, score, self.cv)


@dataclass(frozen=True, kw_only=True, repr=False)
class LassoCV(PenalizedCV):
    """The lasso, tuned by cross-validation. It takes the options of `PenalizedCV`."""


@dataclass(frozen=True, kw_only=True, repr=False)
class RidgeCV(PenalizedCV):
    """Ridge, tuned by cross-validation: `PenalizedCV` with ``L1_wt=0``."""

    L1_wt: Data = 0.0


@dataclass(frozen=True, kw_only=True, repr=False)
class PostLassoCV(PenalizedCV):
    """The lasso's support, refitted without penalty: `PenalizedCV` with ``refit=True``.

    The refit is what each fold scores, so alpha is tuned for it and not for the lasso.
    """

    refit: bool | str = True


@dataclass(frozen=True, kw_only=True, repr=False)
class ElasticNetCV(PenalizedCV):
    """`PostLassoCV` over the mixing ratio too. ``refit=False`` gives the shrunken fit."""

    L1_wt: Data = (0.1, 0.5, 0.7, 0.9, 1.0)
    refit: bool | str = True


@dataclass(frozen=True, kw_only=True, repr=False)
class L1HalfCV(PenalizedCV):
    """L1/2 with a ridge whose share is tuned with alpha, for few variables among very many.

    It is `PenalizedCV` with ``method="l1_half"`` and ``L1_wt=(1, 0.5, 0.25)``, and is not
    refitted. On wide data, L1/2 alone keeps too few variables: see :doc:`/studies/genes`.

    Examples
    --------
    >>> model = rs.Logit.from_formula("diagnosis ~ .", rs.datasets.load_breast_cancer())
    >>> rs.L1HalfCV().fit(model).L1_wt in (1, 0.5, 0.25)
    True
    """

    method: str = "l1_half"
    L1_wt: Data = (1.0, 0.5, 0.25)
