"""Discriminant analysis as least squares on coded classes."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg, special

from regselect._kernels.tolerances import TINY
from regselect._typing import Array, Data
from regselect.design.sample import Sample
from regselect.families.base import Family
from regselect.families.gaussian import JointGaussian
from regselect.families.multinomial import read_classes
from regselect.families.observations import Holdout, Observations


@dataclass(frozen=True)
class Discriminant(JointGaussian):
    """K classes are coded as K - 1 orthonormal scores, and classified by LDA on the fitted ones.

    The likelihood is the joint normal one of all candidate variables, in which those left out
    say nothing of the class given those selected. It is ``-n/2`` times the log of Wilks' lambda,
    up to a constant that is the same for all subsets.
    """

    key: ClassVar[str] = "discriminant"
    design_based: ClassVar[bool] = False
    needs_training: ClassVar[bool] = True
    likelihood: ClassVar[str] = "joint"
    tuning_score: ClassVar[str] = "mse"
    assessment_score: ClassVar[str] = "error"

    priors: Data = None  # None, "equal", or one for each class
    #: Whether the ridge also counts as within-class covariance, as in ``S + alpha * I``.
    regularized: bool = False
    # From ``trained``: the map from fitted scores to canonical variates, and the class means there.
    rotation: Any = None
    origin: Any = None
    centroids: Any = None
    log_priors: Any = None

    @property
    def outputs(self) -> int:
        return len(self.classes) - 1

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        codes, classes = read_classes(sample)
        shares = np.bincount(codes, sample.sampling().frequency)
        roots = np.sqrt(shares / shares.sum())
        scores = linalg.null_space(roots[None]) / roots[:, None]
        scores *= np.where(scores[-1] < 0, -1, 1)
        family = replace(self, classes=classes, priors=_read_priors(self.priors, classes))
        return family, Observations.of(scores[codes].T, sample, label=codes)

    def check(self, obs: Observations) -> None:
        if not (counts := self.counts(obs)).all():
            absent = self.classes[int(counts.argmin())]
            raise ValueError(f"The class {absent!r} is not in the rows to be fitted.")

    def counts(self, obs: Observations) -> Array:
        return np.bincount(self.labels(obs), obs.weights, len(self.classes))

    def labels(self, obs: Observations) -> Array:
        return obs.extra["label"]

    def endog(self, obs: Observations) -> Array:
        return self.labels(obs)

    def outcome(self, obs: Observations) -> Array:
        return (self.labels(obs) == np.arange(len(self.classes))[:, None]).astype(float)

    def saturated(self, obs: Observations) -> float:
        counts, total = self.counts(obs), self.log_spread(obs, self.start(obs)[:, None])
        return float(special.xlogy(counts, counts / obs.nobs).sum() + obs.nobs / 2 * total)

    def trained(self, obs: Observations, eta: Array) -> Self:
        """The family with the LDA rule of these fitted scores."""
        counts, labels = self.counts(obs), self.labels(obs)
        class_shares = counts / counts.sum()
        priors = class_shares if self.priors is None else np.array(self.priors) * (counts > 0)
        centred = eta - (eta @ obs.weights / obs.nobs)[:, None]
        means = self.outcome(obs) * obs.weights @ eta.T / np.maximum(counts, TINY)[:, None]
        spread = (obs.y if self.regularized else eta) - means[labels].T
        within = (centred if self.regularized else spread) * obs.weights @ spread.T
        within = (within + within.T) / (2 * max(obs.nobs - np.count_nonzero(counts), 1))
        # Work in the directions along which the scores vary at all.
        variances, axes = np.linalg.eigh(centred * obs.weights @ centred.T / obs.nobs)
        varies = variances > max(1e-12 * variances[-1], 1e-24)
        axes = axes[:, varies] / np.sqrt(variances[varies])
        shares, turn = np.linalg.eigh(axes.T @ within @ axes)
        sphere = axes @ turn / np.sqrt(np.maximum(shares, 1e-12))
        origin = priors @ means
        placed = (means - origin) @ sphere
        rotation = sphere @ np.linalg.eigh(placed.T * priors @ placed)[1][:, ::-1]
        rotation *= np.where((means[-1] - origin) @ rotation < 0, -1, 1)
        rotation = np.pad(rotation, [(0, 0), (0, len(rotation) - rotation.shape[1])])
        with np.errstate(divide="ignore"):
            log_priors = np.log(priors)
        centroids = (means - origin) @ rotation
        return replace(
            self, rotation=rotation, origin=origin, centroids=centroids, log_priors=log_priors
        )

    def held_out_loss(self, holdout: Holdout[Family]) -> Array:
        obs = holdout.test[0]
        own = (self.held_out_means(holdout) * self.outcome(obs)).sum(axis=1)
        return obs.average(-2 * np.log(np.maximum(own, TINY)))

    @property
    def scorings(self) -> dict[str, str]:
        return super().scorings | {"deviance": "deviance"}

    @property
    def measures(self) -> tuple[str, ...]:
        return ("auc", "brier")

    def variates(self, eta: Array) -> Array:
        """The discriminant scores, which have unit variance within classes."""
        return self.rotation.T @ (eta - self.origin[:, None])

    def probabilities(self, eta: Array) -> Array:
        constants = self.log_priors - (self.centroids**2).sum(axis=1) / 2
        return special.softmax(self.centroids @ self.variates(eta) + constants[:, None], axis=-2)

    def mean(self, eta: Array) -> Array:
        return self.probabilities(eta)


def _read_priors(priors: Data, classes: tuple[Hashable, ...]) -> tuple[float, ...] | None:
    if priors is None:
        return None
    if isinstance(priors, str):
        values = np.full(len(classes), 1 / len(classes) if priors == "equal" else np.nan)
    elif hasattr(priors, "keys"):
        values = np.array([priors.get(label, np.nan) for label in classes], dtype=float)
    else:
        values = np.asarray(priors, dtype=float)
    if values.shape != (len(classes),) or not (values > 0).all() or abs(values.sum() - 1) > 1e-6:
        raise ValueError(
            f"priors must be 'equal', or positive numbers that sum to 1, one for each of "
            f"{list(classes)}. It is {priors!r}."
        )
    return tuple(values.tolist())
