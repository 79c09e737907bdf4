"""Scores of predictions on held-out rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from regselect._checks import check_choice, listing
from regselect._kernels.ranks import concordant_pairs
from regselect._typing import Array
from regselect.design.sampling import Part
from regselect.families.base import Family
from regselect.families.observations import Holdout, Observations
from regselect.solvers.problem import Dataset

#: The name of a score, or a function of the observed and the predicted values.
Scoring = str | Callable[..., float]


def _classes(family: Family, holdout: Holdout[Family]) -> tuple[Array, Array]:
    """The observed share of each class in each test row, and each fit's probabilities."""
    outcome, fits = family.outcome(holdout.test[0]), zip(family.ready(holdout), holdout.test[1])
    shares = np.vstack([1 - outcome, outcome]) if len(outcome) == 1 else outcome
    return shares, np.array([fit.probabilities(eta) for fit, eta in fits])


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
    shares, probabilities = _classes(family, holdout)
    return holdout.test[0].average(1 - np.take_along_axis(shares, probabilities.argmax(axis=1), 0))


def ranked_probability(family: Family, holdout: Holdout[Family]) -> Array:
    """The squared error of the cumulative probabilities, averaged over the cuts (Epstein 1969)."""
    shares, probabilities = _classes(family, holdout)
    errors = (shares - probabilities).cumsum(axis=1)[:, :-1]
    return holdout.test[0].average((errors**2).mean(axis=1))


def area_under_curve(family: Family, holdout: Holdout[Family]) -> Array:
    """With several classes, the mean over classes of each against the rest."""
    (obs, etas), (shares, probabilities), areas = holdout.test, _classes(family, holdout), []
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
    (obs, etas), pairs = holdout.test, np.zeros((len(holdout.fits), 2))
    obs = family.as_durations(obs)
    for stratum in np.unique(obs.extra["stratum"]):
        rows = np.flatnonzero(obs.extra["stratum"] == stratum)
        rows = rows[np.lexsort((obs.y[0, rows], -obs.extra["time"][rows]))]
        part = obs.take(Part(rows))
        time, entry = part.extra["time"], part.extra["entry"]
        leaving = np.argsort(-entry)
        for k, eta in enumerate(etas[:, 0, rows]):
            ranks = np.unique(eta, return_inverse=True)[1]
            pairs[k] += concordant_pairs(time, entry, leaving, part.y[0], part.weights, ranks)
    if not pairs[:, 1].all():
        raise ValueError("scoring='concordance' needs an event in every fold. Use fewer folds.")
    return pairs[:, 0] / pairs[:, 1]


_SCORES = {
    "deviance": deviance,
    "mse": squared_error,
    "mae": absolute_error,
    "error": error_rate,
    "rps": ranked_probability,
    "auc": area_under_curve,
    "concordance": concordance,
}


def check_scoring(scoring: Scoring | None) -> None:
    if scoring is not None and not callable(scoring):
        check_choice("scoring", scoring, _SCORES)


@dataclass(frozen=True)
class Score:
    """A named score, or a function of the observed and the predicted values."""

    rule: Scoring
    title: str
    family: Family
    #: What a score is multiplied by, so that the lowest wins.
    sign: int = 1

    @classmethod
    def of(cls, scoring: Scoring, dataset: Dataset, ranked: bool = True) -> "Score":
        """The score. A function's direction is found only if its values are to be ``ranked``."""
        check_scoring(scoring)
        family = dataset.family
        if callable(scoring):
            score = cls(scoring, getattr(scoring, "__name__", "score").strip("<>"), family)
            return replace(score, sign=score._direction(dataset.obs)) if ranked else score
        if scoring not in family.scorings:
            need = "needs a response with classes, and " * (scoring in ("error", "auc"))
            raise ValueError(f"scoring={scoring!r} {need}does not suit the family {family.name}.")
        sign = -1 if scoring in ("auc", "concordance") else 1
        return cls(scoring, family.scorings[scoring], family, sign)

    def __call__(self, holdout: Holdout[Family]) -> Array:
        if not callable(self.rule):
            return _SCORES[self.rule](self.family, holdout)
        return self._apply(holdout.test[0], self.family.held_out_means(holdout))

    def _apply(self, obs: Observations, predictions: Iterable[Array]) -> Array:
        assert callable(self.rule)
        weights = {} if (obs.weights == 1).all() else {"sample_weight": obs.weights}
        observed = self.family.observed(obs)
        scores = [self.rule(_by_row(observed), _by_row(own), **weights) for own in predictions]
        return np.array(scores, float)

    def _direction(self, obs: Observations) -> int:
        """1 if the function scores the truth lower than it does constants, and -1 if higher."""
        obs = obs.take(_some_rows(self.family, obs))
        truth = self.family.ideal(obs)
        mean = obs.average(truth)[:, None]
        # Nothing is quite on the edge of its range, or so constant that it has no correlation.
        nudge = 1e-6 * (mean - truth)
        ends = [(mean + truth[:, [row]]) / 2 for row in (truth[-1].argmin(), truth[-1].argmax())]
        with np.errstate(all="ignore"):
            scores = self._apply(obs, [level + nudge for level in (truth, mean, *ends)])
            gaps = scores[1:] - scores[0]
        gaps = gaps[~np.isnan(gaps) & ~np.isclose(scores[1:], scores[0], rtol=1e-9, atol=0)]
        signs = np.unique(np.sign(gaps[np.abs(gaps) >= 1e-4 * np.abs(gaps).max(initial=0.0)]))
        if len(signs) != 1:
            raise ValueError(
                f"It cannot be told whether high or low values of the scoring function "
                f"{self.title!r} are better: it gives the truth {scores[0]:.4g}, and constant "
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


def _by_row(values: Array) -> Array:
    return np.array(values[0] if len(values) == 1 else values.T)
