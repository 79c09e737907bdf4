"""scikit-learn's scorers, on held-out predictions. This needs the ``sklearn`` extra.

A scorer is called as ``scorer(estimator, X, y)``. Here the estimator only hands out predictions
that have been made already, so that a whole path is scored without another fit.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NoReturn

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from regselect._typing import Array
from regselect.families.base import Family
from regselect.families.observations import Holdout
from regselect.selection.predictions import by_row, class_shares, log_odds, weight_argument

NAMES = frozenset(get_scorer_names())


class _HeldOutRows:
    """What a scorer gets as ``X``."""

    def __getitem__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("A scorer can pass X to the estimator's predictions, but cannot read it.")

    __array__ = __getitem__


@dataclass(repr=False, eq=False)
class _Regressor(RegressorMixin, BaseEstimator):
    means: Array

    def predict(self, X: _HeldOutRows) -> Array:
        return self.means.copy()


@dataclass(repr=False, eq=False)
class _Classifier(ClassifierMixin, BaseEstimator):
    classes_: Array
    probabilities: Array  # by row and class
    decisions: Array

    def predict(self, X: _HeldOutRows) -> Array:
        return self.classes_[self.probabilities.argmax(axis=1)]

    def predict_proba(self, X: _HeldOutRows) -> Array:
        return self.probabilities.copy()

    def decision_function(self, X: _HeldOutRows) -> Array:
        return self.decisions.copy()


#: An estimator for each fit, the observed values, and their weights.
_Trial = tuple[list[BaseEstimator], Array, Array]


@cache
def _names_by_repr() -> dict[str, str]:
    return {repr(get_scorer(name)): name for name in sorted(NAMES)}


@dataclass(frozen=True)
class Scorer:
    """One of scikit-learn's scorers, of which the highest value always wins."""

    scorer: Callable[..., float]
    title: str
    #: A scorer that has a name cannot mention a label, but takes 1 for the positive class. So it
    #: sees the classes numbered in the model's order, which ends with the event.
    numbered: bool

    @classmethod
    def of(cls, scoring: str | Callable[..., float]) -> "Scorer":
        scorer = get_scorer(scoring)
        if name := scoring if isinstance(scoring, str) else _names_by_repr().get(repr(scorer)):
            return cls(scorer, name, numbered=True)
        made = re.match(r"make_scorer\(<?(\w+)>?(, greater_is_better=False)?", repr(scorer))
        title = "neg_" * bool(made[2]) + made[1] if made else getattr(scorer, "__name__", "score")
        return cls(scorer, title.strip("<>"), numbered=False)

    def __call__(self, family: Family, holdout: Holdout[Family]) -> Array:
        trial = self._of_classes if "error" in family.scorings else self._of_means
        estimators, observed, weights = trial(family, holdout)
        usable = np.isfinite(holdout.test[1]).all(axis=(1, 2))
        scores, options = np.full(len(estimators), np.nan), weight_argument(weights)
        try:
            for k in np.flatnonzero(usable):
                scores[k] = self.scorer(estimators[k], _HeldOutRows(), observed, **options)
        except (ValueError, AttributeError) as error:
            kind = "classifier" if isinstance(estimators[0], _Classifier) else "regressor"
            raise ValueError(
                f"scoring={self.title!r} failed on held-out rows of the family {family.name}, "
                f"which is scored as a {kind}: {error}"
            ) from error
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
            raise TypeError(
                f"scoring={self.title!r} takes no sample_weight, but the model's rows have weights."
            ) from error
        if usable.any() and np.isnan(scores).all():
            raise ValueError(
                f"scoring={self.title!r} is undefined in a fold of {len(observed)} rows, which "
                "may be too few or lack a class. Use fewer folds."
            )
        return scores

    def _of_means(self, family: Family, holdout: Holdout[Family]) -> _Trial:
        obs, means = holdout.test[0], np.nan_to_num(family.held_out_means(holdout))
        return [_Regressor(by_row(own)) for own in means], by_row(family.observed(obs)), obs.weights

    def _of_classes(self, family: Family, holdout: Holdout[Family]) -> _Trial:
        """A row of proportions becomes a weighted row for each class that it holds."""
        (obs, etas), (shares, probabilities) = holdout.test, class_shares(family, holdout)
        labels = np.arange(len(shares)) if self.numbered else pd.Index(family.classes).to_numpy()
        order = np.argsort(labels)  # scikit-learn's metrics take the columns to be sorted.
        rows, classes = np.nonzero(shares.T)
        estimators = []
        for eta, own in zip(etas[:, 0, rows], probabilities[:, order][..., rows]):
            # Far from the boundary a probability rounds to 1, and the linear predictor still ranks.
            one_event = len(family.outcome(obs)) == 1
            decisions = (eta if order[1] else -eta) if one_event else log_odds(own.T)
            estimators.append(_Classifier(labels[order], own.T, decisions))
        return estimators, labels[classes], obs.weights[rows] * shares[classes, rows]
