"""The derivatives of a log-likelihood with respect to the user's parameters."""

import numpy as np

from regselect._typing import Array, Matrix, dense
from regselect.families.base import Family, Observations
from regselect.families.negative_binomial import EstimatedDispersion


def score(family: Family, eta: Array, obs: Observations, exog: Matrix) -> Array:
    """The gradient, one output after another, and then by any dispersion."""
    loss, at = family.derivatives(obs, eta)
    gradient = (at.score[family.free_outputs.start :] @ exog).ravel() / _scale(
        family, eta, obs, exog, loss
    )
    if isinstance(family, EstimatedDispersion):
        return np.append(gradient, family.dispersion_score(obs, eta))
    return gradient


def hessian(family: Family, eta: Array, obs: Observations, exog: Matrix) -> Array:
    """The Hessian, in the order of `score`."""
    columns = dense(exog).T
    free, loss = np.array(family.free_outputs), family.derivatives(obs, eta)[0]
    places = np.tile(np.arange(len(columns)), len(free)), np.repeat(free, len(columns))
    information = family.information(obs, eta, columns, places) / _scale(
        family, eta, obs, exog, loss
    )
    if family.quadratic:  # The scale is profiled out.
        gradient = score(family, eta, obs, exog)
        information -= 2 * np.outer(gradient, gradient) / obs.nobs
    if isinstance(family, EstimatedDispersion):
        mixed, own = family.dispersion_information(obs, eta)
        edge = (columns @ mixed)[:, None]
        information = np.block([[information, edge], [edge.T, np.array([[own]])]])
    return -information


def _scale(family: Family, eta: Array, obs: Observations, exog: Matrix, loss: float) -> float:
    return 2 * loss / obs.nobs if family.quadratic else family.scale(obs, eta, exog.shape[1])
