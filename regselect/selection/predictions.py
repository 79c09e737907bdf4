"""Predictions in the forms that scores take them."""

import numpy as np

from regselect._typing import Array
from regselect.families.base import Family
from regselect.families.observations import Holdout


def class_shares(family: Family, holdout: Holdout[Family]) -> tuple[Array, Array]:
    """The observed share of each class in each test row, and each fit's probabilities."""
    outcome, fits = family.outcome(holdout.test[0]), zip(family.ready(holdout), holdout.test[1])
    shares = np.vstack([1 - outcome, outcome]) if len(outcome) == 1 else outcome
    return shares, np.array([fit.probabilities(eta) for fit, eta in fits])


def log_odds(probabilities: Array) -> Array:
    """Of the second of two classes, or the log of each of more. Classes are in columns."""
    logs = np.log(np.maximum(probabilities, np.finfo(float).tiny))
    return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs


def by_row(values: Array) -> Array:
    return np.array(values[0] if len(values) == 1 else values.T)


def weight_argument(weights: Array) -> dict[str, Array]:
    """What a metric is told of the weights. Without any, it need not take them."""
    return {} if (weights == 1).all() else {"sample_weight": weights}
