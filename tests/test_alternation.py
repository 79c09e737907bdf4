"""Penalized paths on which extra parameters are fitted in turn with the coefficients."""

import numpy as np
import pytest
from scipy import optimize, stats

import regselect as rs


def violation(gradient, slopes, alpha):
    """How far slopes are from the lasso's optimality conditions."""
    return np.where(slopes, abs(gradient - alpha * np.sign(slopes)), abs(gradient) - alpha).max()


def likeliest(loglike):
    """The positive number at which a function is highest."""
    options = {"bounds": (-8, 8), "options": {"xatol": 1e-9}}
    return np.exp(optimize.minimize_scalar(lambda t: -loglike(np.exp(t)), **options).x)


def count_scores(y, eta):
    mean = np.exp(eta)
    size = likeliest(lambda size: stats.nbinom.logpmf(y, size, size / (size + mean)).sum())
    return (y - mean) / (1 + mean / size)


def grouped_scores(y, eta):
    left = (y - eta).reshape(-1, 5)

    def scores(psi):
        return left - psi / (1 + 5 * psi) * left.sum(axis=1, keepdims=True)

    def loglike(psi):
        return -left.size * np.log((left * scores(psi)).sum()) - len(left) * np.log1p(5 * psi)

    return scores(likeliest(loglike)).ravel()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("mixed", [False, True])
def test_every_fit_is_optimal_at_its_likeliest_extra_parameter(seed, mixed):
    rng, groups = np.random.default_rng(seed), np.arange(200) // 5
    x = rng.normal(size=(200, 6)) + rng.normal(size=(200, 1))
    signal = x[:, :3] @ [0.5, -0.4, 0.2]
    if mixed:
        y = signal + rng.normal(size=40)[groups] + rng.normal(size=200)
        model, scores = rs.MixedLM(y, x, groups=groups), grouped_scores
    else:
        y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + signal)))
        model, scores = rs.NegativeBinomial(y, x), count_scores
    path = model.fit_path(standardize=False)
    for alpha, params in zip(path.alphas[::3], np.asarray(path.params)[::3]):
        gradient = x.T @ scores(y, params[0] + x @ params[1:]) / len(y)
        assert violation(gradient, params[1:], alpha) < 1e-5 * path.alphas[0]
