"""Scores of predictions on held-out rows."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType

import numpy as np

from regselect._checks import listing
from regselect._typing import Array
from regselect.design.sampling import Part
from regselect.families.base import Family
from regselect.families.observations import Holdout, Observations
from regselect.results.concordance import count_pairs
from regselect.selection.predictions import by_row, class_shares, weight_argument
from regselect.solvers.problem import Dataset

#: The name of a score, a function of the observed and the predicted values, or a scorer.
Scoring = str | Callable[..., float]


def deviance(family: Family, holdout: Holdout[Family]) -> Array:
    return family.held_out_loss(holdout)


def squared_error(family: Family, holdout: Holdout[Family]) -> Array:
    obs, etas = holdout.test
    if family.quadratic:
        return 2 * family.losses(obs, etas) / obs.nobs
    return obs.average((family.held_out_errors(holdout) ** 2).sum(axis=1))


def absolute_error(family: Family, holdout: Holdout[Family]) -> Array:
    obs = holdout.test[0]
    return obs.average(np.abs(family.held_out_errors(holdout)).sum(axis=1))


def error_rate(family: Family, holdout: Holdout[Family]) -> Array:
    shares, probabilities = class_shares(family, holdout)
    return holdout.test[0].average(1 - np.take_along_axis(shares, probabilities.argmax(axis=1), 0))


def brier(family: Family, holdout: Holdout[Family]) -> Array:
    """The squared error of the event's probability, or its sum over three or more classes."""
    shares, probabilities = class_shares(family, holdout)
    # The second term is the spread of the trials within a row of proportions.
    errors = ((shares - probabilities) ** 2 + shares * (1 - shares)).sum(axis=1)
    return holdout.test[0].average(errors) / (2 if len(shares) == 2 else 1)


def ranked_probability(family: Family, holdout: Holdout[Family]) -> Array:
    """The squared error of the cumulative probabilities, averaged over the cuts (Epstein 1969)."""
    shares, probabilities = class_shares(family, holdout)
    errors = (shares - probabilities).cumsum(axis=1)[:, :-1]
    return holdout.test[0].average((errors**2).mean(axis=1))


def area_under_curve(family: Family, holdout: Holdout[Family]) -> Array:
    """With several classes, the mean over classes of each against the rest."""
    (obs, etas), (shares, probabilities), areas = holdout.test, class_shares(family, holdout), []
    # Far from the boundary a probability rounds to 1, and the linear predictor still ranks.
    one_event = len(family.outcome(obs)) == 1
    for k in [1] if len(shares) == 2 else range(len(shares)):
        hits, misses = shares[k] * obs.weights, (1 - shares[k]) * obs.weights
        if hits.any() and misses.any():
            ranked = etas[:, 0] if one_event else probabilities[:, k]
            areas.append([_area(scores, hits, misses) for scores in ranked])
    if not areas:
        raise ValueError("scoring='auc' needs both classes in every fold. Use fewer folds.")
    return np.mean(areas, axis=0)


def _area(scores: Array, hits: Array, misses: Array) -> float:
    ranks = np.unique(scores, return_inverse=True)[1]
    tied = np.bincount(ranks, misses)
    return float(hits @ (np.cumsum(tied) - tied / 2)[ranks] / (hits.sum() * misses.sum()))


def concordance(family: Family, holdout: Holdout[Family]) -> Array:
    """Harrell's C: how often the row that fails first has the higher risk, within strata."""
    obs, etas = holdout.test
    concordant, comparable = count_pairs(family.as_durations(obs), etas[:, 0])
    if not comparable.all():
        raise ValueError("scoring='concordance' needs an event in every fold. Use fewer folds.")
    return concordant / comparable


_SCORES = {
    "deviance": deviance,
    "mse": squared_error,
    "mae": absolute_error,
    "error": error_rate,
    "brier": brier,
    "rps": ranked_probability,
    "auc": area_under_curve,
    "concordance": concordance,
}


def _sklearn_scorers(scoring: Scoring) -> ModuleType:
    try:
        from regselect.selection import sklearn_scorers
    except ImportError as error:
        raise ImportError(
            f"scoring={scoring!r} is none of {listing(map(repr, _SCORES))}. scikit-learn's scorers "
            "need scikit-learn 1.6 or later: pip install 'regselect[sklearn]'."
        ) from error
    return sklearn_scorers


def _is_scorer(scoring: Scoring) -> bool:
    """Whether it is scikit-learn's: one of its names, or a function of (estimator, X, y)."""
    if isinstance(scoring, str):
        return scoring not in _SCORES
    try:
        names = inspect.signature(scoring).parameters
    except ValueError:  # Some compiled functions have no signature.
        return False
    required = {n for n, p in names.items() if p.default is p.empty and p.kind < p.VAR_POSITIONAL}
    return len(required - {"sample_weight"}) == 3


def check_scoring(scoring: Scoring | None) -> None:
    if scoring is None or callable(scoring):
        return
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError(
            f"scoring must be one score to tune by, not {scoring!r}. cross_validate takes several."
        )
    if not isinstance(scoring, str) or (
        scoring not in _SCORES and scoring not in _sklearn_scorers(scoring).NAMES
    ):
        raise ValueError(
            f"scoring must be one of {listing(map(repr, _SCORES))}, one of scikit-learn's "
            f"get_scorer_names(), a scorer or a function, not {scoring!r}."
        )


@dataclass(frozen=True)
class Score:
    """What gives each fit of a holdout a number."""

    rule: Callable[[Family, Holdout[Family]], Array]
    title: str
    family: Family
    #: What a score is multiplied by, so that the lowest wins.
    sign: int = 1

    @classmethod
    def of(cls, scoring: Scoring, dataset: Dataset, ranked: bool = True) -> "Score":
        """The score. A function's direction is found only if its values are to be ``ranked``."""
        check_scoring(scoring)
        family = dataset.family
        if _is_scorer(scoring):
            scorer = _sklearn_scorers(scoring).Scorer.of(scoring)
            if "mse" not in family.scorings:  # There is no response to set beside a prediction.
                raise _unsuited(scorer.title, family)
            return cls(scorer, scorer.title, family, -1)
        if callable(scoring):
            title = getattr(scoring, "__name__", "score").strip("<>")
            score = cls(partial(_by_function, scoring), title, family)
            return replace(score, sign=_direction(scoring, title, dataset)) if ranked else score
        if scoring not in family.scorings:
            raise _unsuited(scoring, family)
        sign = -1 if scoring in ("auc", "concordance") else 1
        return cls(_SCORES[scoring], family.scorings[scoring], family, sign)

    def __call__(self, holdout: Holdout[Family]) -> Array:
        return self.rule(self.family, holdout)


def _unsuited(name: str, family: Family) -> ValueError:
    need = "needs a response with classes, and " * (name in ("error", "auc", "brier"))
    return ValueError(
        f"scoring={name!r} {need}does not suit the family {family.name}. "
        f"These do: {listing(map(repr, family.scorings))}."
    )


def _by_function(function: Callable[..., float], family: Family, holdout: Holdout[Family]) -> Array:
    return _apply(function, family, holdout.test[0], family.held_out_means(holdout))


def _apply(
    function: Callable[..., float], family: Family, obs: Observations, predictions: Iterable[Array]
) -> Array:
    observed, weights = family.observed(obs), weight_argument(obs.weights)
    scores = [function(by_row(observed), by_row(own), **weights) for own in predictions]
    return np.array(scores, float)


def _direction(function: Callable[..., float], title: str, dataset: Dataset) -> int:
    """1 if the function scores the truth lower than it does constants, and -1 if higher."""
    family = dataset.family
    obs = dataset.obs.take(_some_rows(family, dataset.obs))
    truth = family.ideal(obs)
    mean = obs.average(truth)[:, None]
    # Nothing is quite on the edge of its range, or so constant that it has no correlation.
    nudge = 1e-6 * (mean - truth)
    ends = [(mean + truth[:, [row]]) / 2 for row in (truth[-1].argmin(), truth[-1].argmax())]
    with np.errstate(all="ignore"):
        scores = _apply(function, family, obs, [level + nudge for level in (truth, mean, *ends)])
        gaps = scores[1:] - scores[0]
    gaps = gaps[~np.isnan(gaps) & ~np.isclose(scores[1:], scores[0], rtol=1e-9, atol=0)]
    signs = np.unique(np.sign(gaps[np.abs(gaps) >= 1e-4 * np.abs(gaps).max(initial=0.0)]))
    if len(signs) != 1:
        raise ValueError(
            f"It cannot be told whether high or low values of the scoring function "
            f"{title!r} are better: it gives the truth {scores[0]:.4g}, and constant "
            f"predictions {listing(f'{score:.4g}' for score in scores[1:])}. It has to be "
            "f(observed, predicted), and at its best for perfect predictions."
        )
    return int(signs[0])


def _some_rows(family: Family, obs: Observations) -> Part:
    """A few hundred rows, with every class and the extremes of the response."""
    labels, y = family.labels(obs), obs.y[-1]
    labels = np.zeros(len(y)) if labels is None else labels
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    spaced = [rows[:: len(rows) // 200 + 1] for rows in classes]
    return Part(np.unique(np.concatenate([*spaced, [y.argmin(), y.argmax()]])))
