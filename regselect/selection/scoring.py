"""Scores of predictions on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from regselect._cached import cached_property
from regselect._checks import check_choice
from regselect._kernels.ranks import concordant_pairs
from regselect._typing import Array
from regselect.families.base import Family, Observations
from regselect.solvers.problem import Dataset


@dataclass
class Holdout:
    """Several fits from the same training rows, to be scored on the test rows."""

    dataset: Dataset
    train: Array
    test: Array
    families: list[Family]
    #: The linear predictors of some rows, by fit, output and row, without the offset.
    linear: Callable[[Array], Array]

    @cached_property
    def obs(self) -> Observations:
        return self.dataset.obs.take(self.test)

    @cached_property
    def eta(self) -> Array:
        return self.eta_of(self.test)

    def eta_of(self, rows: Array) -> Array:
        eta, offset = self.linear(rows), self.dataset.obs.offset[rows]
        return eta + offset if offset.any() else eta

    @cached_property
    def rules(self) -> list[Family]:
        """The families, each with what it needs from the training rows in order to predict."""
        if not self.dataset.family.learns_rule:
            return self.families
        obs = self.dataset.obs.take(self.train)
        return [
            family.given(obs, eta) for family, eta in zip(self.families, self.eta_of(self.train))
        ]

    def means(self) -> Array:
        return np.array([family.mean(eta) for family, eta in zip(self.rules, self.eta)])

    def probabilities(self) -> Array:
        return np.array([family.probabilities(eta) for family, eta in zip(self.rules, self.eta)])

    def shares(self) -> Array:
        """The observed share of each class in each test row."""
        outcome = self.dataset.family.outcome(self.obs)
        return np.vstack([1 - outcome, outcome]) if len(outcome) == 1 else outcome

    def average(self, values: Array) -> Array:
        return values @ self.obs.weights / self.obs.weights.sum()


def deviance(holdout: Holdout) -> Array:
    """The deviance of each observation. For least squares that is the mean squared error."""
    family, obs = holdout.dataset.family, holdout.obs
    if family.likelihood == "partial":
        # A small fold has poor risk sets, so take what it adds to the training rows' likelihood.
        both = np.concatenate([holdout.train, holdout.test])
        whole, part = (
            family.losses(holdout.dataset.obs.take(r), holdout.eta_of(r))
            for r in (both, holdout.train)
        )
        return 2 * (whole - part) / obs.nobs
    if family.learns_rule:
        own = (holdout.probabilities() * holdout.shares()).sum(axis=1)
        return holdout.average(-2 * np.log(np.maximum(own, 1e-300)))
    if family.nuisances:  # Deviances at different dispersions are not comparable.
        pairs = zip(holdout.families, holdout.eta)
        return (
            np.array([-2 * f.best_loglike(obs, f.derivatives(obs, eta)[0]) for f, eta in pairs])
            / obs.nobs
        )
    return 2 * family.losses(obs, holdout.eta) / obs.nobs


def squared_error(holdout: Holdout) -> Array:
    family = holdout.dataset.family
    if family.quadratic:
        return 2 * family.losses(holdout.obs, holdout.eta) / holdout.obs.nobs
    return holdout.average(((family.outcome(holdout.obs) - holdout.means()) ** 2).sum(axis=1))


def absolute_error(holdout: Holdout) -> Array:
    errors = holdout.dataset.family.outcome(holdout.obs) - holdout.means()
    return holdout.average(np.abs(errors).sum(axis=1))


def error_rate(holdout: Holdout) -> Array:
    predicted = holdout.probabilities().argmax(axis=1)
    return holdout.average(1 - holdout.shares()[predicted, np.arange(len(holdout.test))])


def area_under_curve(holdout: Holdout) -> Array:
    """With several classes, the mean over classes of each against the rest."""
    shares, weights, areas = holdout.shares(), holdout.obs.weights, []
    probabilities = holdout.probabilities()
    # Far from the boundary probabilities round to 1, and the linear predictor still ranks.
    plain_binary = (
        len(shares) == 2 and holdout.eta.shape[1] == 1 and not holdout.dataset.family.learns_rule
    )
    for k in [1] if len(shares) == 2 else range(len(shares)):
        hits, misses = shares[k] * weights, (1 - shares[k]) * weights
        if hits.any() and misses.any():
            ranked = holdout.eta[:, 0] if plain_binary else probabilities[:, k]
            areas.append([_area(scores, hits, misses) for scores in ranked])
    if not areas:
        raise ValueError("scoring='auc' needs both classes in every fold. Use fewer folds.")
    return np.mean(areas, axis=0)


def _area(scores: Array, hits: Array, misses: Array) -> float:
    ranks = np.unique(scores, return_inverse=True)[1]
    tied = np.bincount(ranks, misses)
    return float(hits @ (np.cumsum(tied) - tied / 2)[ranks] / (hits.sum() * misses.sum()))


def concordance(holdout: Holdout) -> Array:
    """Harrell's C: how often the row that fails first has the higher risk, within strata."""
    obs, pairs = holdout.obs, np.zeros((len(holdout.eta), 2))
    for stratum in np.unique(obs.extra["stratum"]):
        rows = np.flatnonzero(obs.extra["stratum"] == stratum)
        rows = rows[np.lexsort((obs.y[0, rows], -obs.extra["time"][rows]))]
        part = obs.take(rows)
        time, entry = part.extra["time"], part.extra["entry"]
        leaving = np.argsort(-entry)
        for k, eta in enumerate(holdout.eta[:, 0, rows]):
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
    "auc": area_under_curve,
    "concordance": concordance,
}
_TITLES = {"mse": "MSE", "mae": "MAE", "error": "error rate", "auc": "AUC"}


def check_scoring(scoring: Any) -> None:
    if scoring is not None and not callable(scoring):
        check_choice("scoring", scoring, _SCORES)


@dataclass(frozen=True)
class Score:
    """A named score, or a function of the observed and the predicted values."""

    rule: Any
    title: str

    @classmethod
    def of(cls, scoring: Any, family: Family) -> "Score":
        check_scoring(scoring)
        if callable(scoring):
            return cls(scoring, getattr(scoring, "__name__", "score").strip("<>"))
        survival = family.likelihood == "partial"
        if scoring in ("error", "auc") and not family.classes:
            raise ValueError(f"scoring={scoring!r} needs a response with classes.")
        if scoring != "deviance" and survival != (scoring == "concordance"):
            raise ValueError(f"scoring={scoring!r} does not suit the family {family.name}.")
        if scoring == "deviance" and family.nuisances:
            return cls(scoring, "-2 log-lik.")
        squared = scoring == "deviance" and family.quadratic and not family.learns_rule
        return cls(scoring, "MSE" if squared else _TITLES.get(scoring, scoring))

    @property
    def sign(self) -> int:
        """What a score is multiplied by, so that the lowest wins."""
        return -1 if self.rule in ("auc", "concordance") else 1

    def __call__(self, holdout: Holdout) -> Array:
        if not callable(self.rule):
            return _SCORES[self.rule](holdout)
        obs, family = holdout.obs, holdout.dataset.family
        observed, means = family.outcome(obs).T, holdout.means().transpose(0, 2, 1)
        if family.likelihood == "partial":
            observed, means = np.column_stack([obs.extra["time"], obs.y[0]]), means[..., 0]
        elif observed.shape[1] == 1:
            observed, means = observed[:, 0], means[..., 0]
        weights = {} if (obs.weights == 1).all() else {"sample_weight": obs.weights}
        return np.array(
            [self.rule(observed.copy(), mean, **weights) for mean in means], dtype=float
        )
