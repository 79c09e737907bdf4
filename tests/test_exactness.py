"""A proved search equals enumeration on hard columns, and every fit aliases the same ones."""

from itertools import combinations, product

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special

import regselect as rs
from regselect._kernels import links, losses
from regselect.selection import likelihood_explorer
from regselect.selection.search import make_scorer

rng = np.random.default_rng


def bic(kind, y, X, subset):
    """The BIC of a fit to an orthonormal basis of the columns that are more than rounding."""
    part = X[:, [j for j in subset if np.ptp(X[:, j]) > 1e-15 * abs(X[0, j])]]
    part = part - part[0]
    exog = np.column_stack([np.ones(len(y)), part / np.linalg.norm(part, axis=0)])
    axes, sizes, _ = np.linalg.svd(exog, full_matrices=False)
    basis, n = axes[:, sizes > 1e-12], len(y)
    if kind is rs.OLS:
        llf = -n / 2 * (np.log(2 * np.pi * np.mean((y - basis @ (basis.T @ y)) ** 2)) + 1)
    else:
        llf = sm.GLM(y, basis, sm.families.Poisson()).fit().llf
    return basis.shape[1] * np.log(n) - 2 * llf


def assert_equals_enumeration(kind, y, X, max_size):
    sizes = range(max_size + 1)
    scores = [[bic(kind, y, X, s) for s in combinations(range(X.shape[1]), k)] for k in sizes]
    fit = rs.Bruteforce("bic", max_size=max_size, top=5).fit(kind(y, X))
    assert fit.exact and fit.by_size["exact"].all()
    assert_allclose(fit.models["bic"], np.sort(np.concatenate(scores))[:5], atol=1e-3)
    assert_allclose(fit.by_size["bic"], [min(part) for part in scores], atol=1e-3)
    assert fit.bic == pytest.approx(fit.models["bic"].iloc[0], abs=1e-3)


def hard_data(kind, seed, rows, width):
    """The response follows a small difference of columns, beside awkward bystanders."""
    r = rng(seed)
    X, gap = r.normal(size=(rows, width)), 10.0 ** -r.integers(3, 9)
    signal = X[:, 1].copy()
    X[:, 1] = X[:, 0] + (seed % 2) * X[:, 2] + gap * signal
    X[:, 3] = [7 + np.spacing(7.0) * r.integers(0, 2, rows), 1e11 + X[:, 3], X[:, 2]][seed % 3]
    if seed % 4 == 0:
        X[:, 4] = signal
    y = signal + 0.1 * r.normal(size=rows) if kind is rs.OLS else r.poisson(np.exp(3 + signal / 2))
    return y, r.permutation(X, axis=1)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("rows", "width", "max_size"), [(40, 8, 8), (400, 7, 7), (12, 16, 3), (9, 20, 3)]
)
def test_least_squares_on_hard_columns(rows, width, max_size, seed):
    assert_equals_enumeration(rs.OLS, *hard_data(rs.OLS, seed, rows, width), max_size)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("rows", "width", "max_size"), [(40, 6, 6), (7, 15, 2)])
def test_poisson_on_hard_columns(rows, width, max_size, seed):
    assert_equals_enumeration(rs.Poisson, *hard_data(rs.Poisson, seed, rows, width), max_size)


@pytest.mark.parametrize("seed", range(4))
def test_wide_binary_columns_with_many_copies(seed):
    X = rng(seed).integers(0, 2, (8, 8)).astype(float)
    X = np.c_[X, X[:, :4], 1 - X[:, 2:5], X[:, :3] + X[:, 3:6]]
    assert_equals_enumeration(rs.OLS, rng(seed).normal(size=8), X, 4)


@pytest.mark.parametrize("last", [[1 - 2**-53, 1], [1e12, 1e12 + 1]])
def test_the_rounding_of_one_column_does_not_alias_others(last):
    a, b, e, u = rng(0).normal(size=(4, 50))
    model = rs.OLS(b + 0.1 * e, np.c_[a, a + 1e-5 * b, u, np.resize(last, 50)])
    fit = rs.Bruteforce("bic").fit(model)
    assert fit.exact and fit.selected == ["x1", "x2"]
    assert fit.bic == pytest.approx(-82.5462, abs=1e-4)
    assert model.fit().params["x2"] == pytest.approx(1e5, rel=0.05)


@pytest.mark.parametrize("order", [1, -1])
def test_a_shifted_copy_is_aliased_in_either_order(order):
    a, e = rng(0).normal(size=(2, 50))
    model = rs.OLS(a + e, np.c_[a, a + 1e9][:, ::order])
    assert model.fit().df_model == 1
    assert rs.Bruteforce().fit(model).by_size["df_model"].tolist() == [0, 1, 1]
    assert len(rs.Stepwise("llf").fit(model).selected) == 1


def test_a_column_that_is_constant_but_for_rounding_is_aliased():
    data = rs.datasets.load_diabetes()
    data["c"] = data["bmi"] * 0.1 / data["bmi"] * 10
    assert data["c"].nunique() > 1
    fit = rs.OLS.from_formula("y ~ bmi + c", data).fit()
    assert_allclose(fit.params, [-117.773, 10.2331, 0], rtol=1e-5)


@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.parametrize("kind", [rs.OLS, rs.Poisson])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("rows", [50, 5000])
def test_it_is_constant_in_penalized_fits_too(rows, form, kind, alpha):
    X = rng(0).normal(size=(rows, 2))
    y = rng(1).poisson(np.exp(X[:, 0] / 2))
    nearly = 0.3 + np.spacing(0.3) * (y > 1)
    found = kind(y, form(np.c_[X, nearly])).fit_regularized(alpha=alpha).params_full
    assert_allclose(found, [*kind(y, X).fit_regularized(alpha=alpha).params_full, 0], atol=1e-5)


def test_a_nearly_collinear_pair_among_many_columns():
    r = rng(0)
    X = r.normal(size=(12, 30))
    y = X[:, 1] + 0.01 * r.normal(size=12)
    X[:, 1] = X[:, 0] + 1e-6 * X[:, 1]
    fit = rs.Bruteforce("bic", max_size=2).fit(rs.OLS(y, X))
    assert fit.exact and fit.selected == ["x1", "x2"]
    assert fit.bic == pytest.approx(-71.1522, abs=1e-4)


def test_a_long_leaderboard_equals_enumeration():
    X, y = rng(0).normal(size=(60, 12)), rng(1).normal(size=60)
    scores = sorted(bic(rs.OLS, y, X, s) for k in range(13) for s in combinations(range(12), k))
    for top in (300, 3000):
        assert_allclose(rs.Bruteforce("bic", top=top).fit(rs.OLS(y, X)).models["bic"], scores[:top])


def awkward_model(seed, width):
    """Strong effects, heavy tails, weights or an offset, and a column that separates some rows."""
    r, kind = rng(seed), [rs.Logit, rs.Poisson][seed % 3 == 2]
    rows = r.integers(30, 150)
    X = r.standard_t(3, size=(rows, width)) + r.uniform(0, 3) * r.normal(size=(rows, 1))
    eta = X @ (r.normal(size=width) * r.choice([0, 0.3, 2], width))
    y = 1.0 * (r.logistic(eta) > 0) if kind is rs.Logit else r.poisson(np.exp(2 * np.tanh(eta)))
    if seed % 2:
        X[:, 0] = (y == 0) & (r.random(rows) < 0.4)
    if seed % 5 == 0:
        X[:, 1] = 0.0
    extra = [{}, {"freq_weights": r.integers(1, 4, rows)}, {"offset": r.normal(size=rows)}, {}]
    return kind(y, X, **extra[seed % 4])


@pytest.mark.parametrize("seed", range(12))
def test_dual_bounds_lose_no_subset(seed, monkeypatch):
    monkeypatch.setattr(likelihood_explorer, "MANY_UNITS", 0)
    monkeypatch.setattr(likelihood_explorer, "NEWCOMERS", 2)
    model = awkward_model(seed, 9)
    scorer = make_scorer(model.dataset, rs.Bruteforce()._space(model))
    fits = [scorer.fit(np.array(mask)) for mask in product([False, True], repeat=9)]
    llf, ranks, sizes = np.array([(f.llf, f.rank + 1, f.subset.sum()) for f in fits]).T
    for criterion, charge in [("aic", 2), ("bic", np.log(model.nobs))]:
        scores = charge * ranks - 2 * llf
        fit = rs.Bruteforce(criterion, top=3).fit(model)
        assert fit.exact
        assert_allclose(fit.models[criterion], np.sort(scores)[:3], atol=1e-6)
    assert_allclose(fit.by_size["bic"], [scores[sizes == k].min() for k in range(10)], atol=1e-6)


@pytest.mark.parametrize("seed", range(0, 24, 2))
def test_no_drop_beats_its_bound(seed):
    model = awkward_model(seed, 5)
    scorer, others = make_scorer(model.dataset, rs.Bruteforce()._space(model)), np.eye(5) == 0
    bounds = scorer.neighbours(scorer.fit(np.ones(5, bool)), np.arange(5), adding=False)[0]
    assert (bounds >= np.array([scorer.fit(subset).llf for subset in others]) - 1e-9).all()


@pytest.mark.parametrize("y", [0.0, 1.0, 0.25])
def test_the_logistic_loss_keeps_its_digits_in_the_tails(y):
    loss = losses.GlmLoss(np.full((1, 9), y), np.ones(9), links.BINOMIAL, links.LOGIT, 1.0, 0.0, 0)
    at, entropy = losses.new_derivatives(loss), special.entr(y) + special.entr(1 - y)
    for eta in [0.0, *np.geomspace(1e-9, 500, 40), *-np.geomspace(1e-9, 500, 40)]:
        value = losses.evaluate_loss(loss, np.full((1, 9), eta), at) / 9
        expected = y * np.logaddexp(0, -eta) + (1 - y) * np.logaddexp(0, eta) - entropy
        mean, rest = special.expit([eta, -eta])
        found = value, at.score[0, 0], at.curvature[0, 0]
        wanted = expected, y * rest - (1 - y) * mean, mean * rest
        assert_allclose(found, wanted, rtol=(1 + abs(eta)) * (1e-13 if y % 1 else 1e-15))
