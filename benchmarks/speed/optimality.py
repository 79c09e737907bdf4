"""The optimality residual of anyone's path, from its coefficients alone."""

import numpy as np
from scipy import sparse, special

from benchmarks.speed.data import Data

#: Each penalty's slope at the size t, with the default gamma.
SLOPES = {
    "elastic_net": lambda t, alpha: alpha + 0 * t,
    "mcp": lambda t, alpha: np.maximum(alpha - t / 3, 0),
    "scad": lambda t, alpha: np.clip((3.7 * alpha - t) / 2.7, 0, alpha),
    "l1_half": lambda t, alpha: alpha / (2 * np.sqrt(np.maximum(t, 1e-300))),
}


def residual(
    data: Data, alphas: np.ndarray, coefs: np.ndarray, method: str, joint: bool = False
) -> float:
    """The worst violation on a path, as a share of the null model's largest gradient.

    ``coefs`` is by alpha, output and column, in the original units, with the intercept first.
    ``joint`` says that a column is penalized across all outputs at once.
    """
    weights = np.ones(len(data.y)) if data.weights is None else data.weights
    share = weights / weights.sum()
    mean = share @ data.x
    roots = _roots(data, share, mean)

    def gradient(eta: np.ndarray) -> tuple[np.ndarray, float]:
        """Along the standardized columns (by alpha, output, group, place), and the intercept."""
        score = _score(data, eta) * share
        total = score.sum(axis=-1, keepdims=True)
        raw = score.reshape(-1, len(share)) @ data.x - total.reshape(-1, 1) * mean
        raw = raw.reshape(*eta.shape[:2], *roots.shape[:2])
        return np.einsum("gij,akgj->akgi", np.linalg.inv(roots), raw), np.abs(total).max()

    slopes = coefs[:, :, 1:]
    eta = (slopes.reshape(-1, len(mean)) @ data.x.T).reshape(*coefs.shape[:2], -1)
    pull, on_intercept = gradient(eta + coefs[:, :, :1])
    coef = np.einsum("gji,akgj->akgi", roots, slopes.reshape(pull.shape))
    if joint:
        pull, coef = pull.swapaxes(1, 3), coef.swapaxes(1, 3)
    size = np.linalg.norm(coef, axis=-1)
    slope = SLOPES[method](size, alphas[:, None, None] * np.sqrt(data.group_size))
    direction = coef / np.where(size > 0, size, 1)[..., None]
    left = np.linalg.norm(pull - slope[..., None] * direction, axis=-1) - slope * (size == 0)
    # With centred columns, any constant predictor gives the null model's gradient.
    return max(left.max(), on_intercept) / np.abs(gradient(0 * eta[:1])[0]).max()


def _roots(data: Data, share: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The Cholesky factor of each group's covariance."""
    if sparse.issparse(data.x):
        variance = share @ data.x.power(2) - mean**2
        return np.sqrt(np.where(variance > 0, variance, 1)).reshape(-1, 1, 1)
    blocks = (data.x - mean).T.reshape(-1, data.group_size, len(share))
    return np.linalg.cholesky((blocks * share) @ blocks.transpose(0, 2, 1))


def _score(data: Data, eta: np.ndarray) -> np.ndarray:
    """The log-likelihood's derivative in each row's predictor. Cox times have no ties."""
    if data.family in ("gaussian", "mgaussian"):
        return data.y.T - eta
    if data.family == "binomial":
        return data.y - special.expit(eta)
    if data.family == "poisson":
        return data.y - np.exp(eta)
    if data.family == "multinomial":
        return (data.y == np.arange(eta.shape[1])[:, None]) - special.softmax(eta, axis=1)
    order = np.argsort(data.y)
    risk, status = np.exp(eta[..., order]), data.status[order]
    at_risk = np.cumsum(risk[..., ::-1], axis=-1)[..., ::-1]
    return (status - risk * np.cumsum(status / at_risk, axis=-1))[..., np.argsort(order)]
