"""The bounds that spare the penalized solver a look at most sparse columns."""

import numpy as np
import pytest
from scipy import sparse, special

import regselect as rs
from regselect._kernels import workspace
from regselect.design.predictors import SMALL_ENTRIES


def sparse_problem(rows, width, per_column):
    """Ten columns have no gradient until ten others enter, so a bound too low would miss them."""
    rng = np.random.default_rng(0)
    x = sparse.random_array((rows, width), density=per_column / rows, random_state=rng).tocsc()
    eta = 8 * x[:, :10].sum(axis=1)
    x = sparse.hstack([x[:, :10] + x[:, 10:20], x[:, 10:]])
    x = sparse.csc_array(x * rng.uniform(0.8, 1.25, width))
    return x, eta, rng


@pytest.mark.parametrize(
    ("kind", "options"),
    [(rs.OLS, {}), (rs.OLS, {"standardize": False}), (rs.OLS, {"method": "mcp"}), (rs.Logit, {})],
)
@pytest.mark.parametrize("shape", [(3000, 4000, 20), (20_000, SMALL_ENTRIES // 100, 110)])
def test_the_bound_for_sparse_columns_changes_no_fit(kind, options, shape, monkeypatch):
    x, eta, rng = sparse_problem(*shape)
    noise = rng.logistic(size=len(eta))
    y = eta + noise if kind is rs.OLS else 1.0 * (rng.random(len(eta)) < special.expit(eta - 1))
    weights = rng.integers(1, 4, len(y))
    model, shares = kind(y, x, freq_weights=weights), weights / weights.sum()
    scale = np.sqrt(shares @ x.power(2)) if options.get("standardize", True) else 1.0
    alphas = np.max(np.abs(shares * (y - shares @ y) @ x) / scale) * np.geomspace(1, 0.2, 30)
    screened = model.fit_path(alphas=alphas, **options)
    calls = []
    monkeypatch.setattr(workspace, "_masses", lambda *given: calls.append(1) or np.empty(0))
    plain = model.fit_path(alphas=alphas, **options)
    assert calls
    assert np.count_nonzero(plain.params.iloc[-1]) > 2
    np.testing.assert_allclose(screened.params, plain.params, rtol=1e-9, atol=1e-12)
