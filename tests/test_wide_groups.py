"""The group lasso on wide least squares, against its optimality conditions."""

import numpy as np
import pytest
from scipy import sparse

import regselect as rs

ROWS, COLUMNS = 30, 120


def problem(seed, responses):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, COLUMNS)) + rng.normal(size=(ROWS, 1))
    y = x[:, :6] @ rng.normal(size=(6, responses)) + 2 * rng.normal(size=(ROWS, responses))
    return x, y + 5, rng.integers(1, 4, ROWS) if seed % 2 else np.ones(ROWS)


def violation(x, y, weights, params, alpha, width, L1_wt=1.0, kept=0):
    """The worst over the intercept and the groups, as a share of the null model's gradient."""
    shares, params = weights / weights.sum(), params.reshape(y.shape[1], -1).T
    score = shares[:, None] * (y - params[0] - x @ params[1:])
    pull, coef = (part.reshape(COLUMNS // width, -1) for part in (x.T @ score, params[1:]))
    size, level = np.linalg.norm(coef, axis=1), alpha * (np.arange(len(coef)) >= kept)
    sparse_level = level * L1_wt * np.sqrt(x.any(axis=0).reshape(-1, width).sum(axis=1))
    shrink = sparse_level / np.where(size > 0, size, 1) + level * (1 - L1_wt)
    left = np.linalg.norm(pull - shrink[:, None] * coef, axis=1) - sparse_level * (size == 0)
    null = np.abs(x.T @ (shares[:, None] * (y - shares @ y))).max()
    return max(left.max(), np.abs(score.sum(axis=0)).max()) / null


def check_path(x, y, weights, width, stored=np.asarray, kept=0, **options):
    groups = {f"g{j}": list(range(j, j + width)) for j in range(0, COLUMNS, width)}
    model = rs.OLS(y.squeeze(), stored(x), freq_weights=weights)
    factor = 1.0 * (np.arange(COLUMNS) >= kept * width)
    path = model.fit_path(grouped=groups, standardize=False, penalty_factor=factor, **options)
    for alpha, params in zip(path.alphas, path.params.to_numpy()):
        assert violation(x, y, weights, params, alpha, width, options.get("L1_wt", 1), kept) < 3e-5
    assert np.count_nonzero(params) > ROWS


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("L1_wt", [1.0, 0.5, 0.02])
@pytest.mark.parametrize(("responses", "width"), [(3, 1), (1, 5), (2, 4)])
def test_paths_are_optimal(responses, width, L1_wt, seed):
    check_path(*problem(seed, responses), width, L1_wt=L1_wt)


def test_alphas_may_leap_and_go_deep():
    check_path(*problem(0, 3), 1, alphas=[2, 0.5, 0.499, 0.01, 1e-4])


def test_copies_and_empty_columns():
    x, y, weights = problem(1, 3)
    x[:, 60:100], x[:, 7] = x[:, 10:50], 0.0
    check_path(x, y, weights, 1)
    check_path(x, y, weights, 4)


def test_unpenalized_groups_and_sparse_columns():
    check_path(*problem(2, 3), 1, kept=2)
    check_path(*problem(3, 1), 5, stored=sparse.csc_array)


def test_one_fit_meets_the_final_tolerance():
    x, y, weights = problem(4, 3)
    fit = rs.OLS(y, x).fit_regularized(alpha=0.05, standardize=False)
    assert fit.converged
    assert violation(x, y, weights, np.asarray(fit.params).T, 0.05, 1) < 3e-8


@pytest.mark.parametrize(("responses", "width"), [(3, 1), (1, 5)])
def test_a_tuned_fit_starts_from_a_large_one(responses, width):
    x, y, _ = problem(4, responses)
    model, alphas = rs.OLS(y.squeeze(), x), [0.1, 0.09]
    groups = {f"g{j}": list(range(j, j + width)) for j in range(0, COLUMNS, width)}
    tuned = rs.LassoCV(alphas=alphas, cv=3, grouped=groups).fit(model)
    general = rs.OLS(y.squeeze(), sparse.csc_array(x))
    expected = general.fit_regularized(alpha=tuned.alpha, grouped=groups).params
    np.testing.assert_allclose(tuned.params, expected, atol=1e-5)
