"""Tests and intervals by repeated sample splitting."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from test_assessment import linear, ols, spy

import regselect as rs


def test_split_pvalues_equal_ones_made_from_statsmodels():
    y, X = linear(n=120)
    model, selector, rows = rs.OLS(y, X), rs.Stepwise(), []
    for train, test in rs.Folds(test_size=0.5, repeats=20).split(model):
        chosen = selector.fit(rs.OLS(y[train], X.loc[train])).selected
        rows.append(ols(y[test], X.loc[test, chosen]).pvalues[chosen] * len(chosen))
    each = pd.DataFrame(rows).reindex(columns=X.columns).fillna(1)
    levels = np.arange(1, 21) / 20
    quantiles = np.quantile(each, levels - 1e-9, axis=0, method="inverted_cdf") / levels[:, None]
    tests = rs.split_inference(model, selector, n_splits=20)
    assert_allclose(tests.pvalues, np.minimum(quantiles.min(axis=0) * (1 - np.log(0.05)), 1))
    assert tests.selected == ["x0", "x1"]
    # An interval just touches zero at the level of the p-value.
    assert tests.conf_int(tests.pvalues["x1"]).loc["x1", 1] == pytest.approx(0, abs=1e-6)
    assert tests.conf_int().loc["x0", 0] < 2 < tests.conf_int().loc["x0", 1]


def test_one_split_of_several_classes_is_bonferroni():
    y, X = linear(n=300, p=3)
    y = pd.qcut(y, 3, labels=False)
    model = rs.MNLogit(y, X)
    ((_, test),) = rs.Folds(test_size=0.5).split(model)
    peer = sm.MNLogit(y[test], sm.add_constant(X.loc[test])).fit(disp=0)
    tests = rs.split_inference(model, "full", n_splits=1)
    assert_allclose(tests.params, peer.params[1:], rtol=1e-6)
    assert_allclose(tests.pvalues, np.minimum(6 * peer.pvalues[1:], 1), rtol=1e-5)
    assert "2: x0" in tests.summary().as_text()


def test_splitting_finds_nothing_in_noise():
    rng = np.random.default_rng(1)
    model = rs.OLS(rng.normal(size=60), rng.normal(size=(60, 200)))
    selector = rs.Stepwise(max_size=3)
    assert selector.fit(model).pvalues.min() < 0.01
    assert rs.split_inference(model, selector, n_splits=20).pvalues.min() > 0.05
    nothing = rs.split_inference(model, rs.Stepwise(max_size=0), n_splits=2)
    assert (nothing.pvalues == 1).all()
    assert np.isinf(nothing.conf_int()).all(axis=None)
    assert "(none)" in nothing.summary().as_text()


def test_estimates_lie_in_their_intervals_where_the_splits_disagree():
    a, u, e = np.random.default_rng(3).normal(size=(3, 200))
    X = pd.DataFrame({"a": a, "b": a + 0.1 * u})
    tests = rs.split_inference(rs.OLS(X.a + X.b + 0.3 * e, X), rs.Stepwise("bic"))
    for alpha in (0.001, 0.05, 0.9):
        lower, upper = tests.conf_int(alpha).T.to_numpy()
        for values in (tests.params, [1.02590, 0.944311]):  # The second are least squares'.
            assert ((lower < values) & (values < upper)).all()
    assert "disagree about a, b" in " ".join(tests.summary().as_text().split())
    assert "disagree" not in rs.split_inference(rs.OLS(*linear()), "full").summary().as_text()


def test_a_frequency_table_is_split_by_observation():
    rows = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (2000, 5)), columns=list("abcdy"))
    model = rs.Logit.from_formula("y ~ .", rows.value_counts().reset_index(), freq_weights="count")
    assert (rs.split_inference(model, rs.Stepwise("aic")).pvalues == 1).all()


def clustered(count=24):
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(count), rng.integers(2, 9, count))
    X = pd.DataFrame(rng.normal(size=(len(g), 2)) + rng.normal(size=(count, 2))[g]).add_prefix("x")
    return X.x0 + rng.normal(size=count)[g] + rng.normal(size=len(g)), X, g


@pytest.mark.parametrize("grouped", [True, False])
def test_errors_are_those_of_leaving_out_each_cluster(grouped):
    y, X, g = clustered()
    w, seen = np.linspace(1, 5, len(y)), []
    model = rs.OLS(y, X, prob_weights=w, groups=g if grouped else None)
    tests = rs.split_inference(model, spy(seen.append), n_splits=1)
    g, exog = g if grouped else np.arange(len(y)), sm.add_constant(X).to_numpy()
    held = ~np.isin(g, g[seen[0].rows.positions])
    assert held.sum() + seen[0].nobs == pytest.approx(len(y))

    def fit(rows):
        return sm.WLS(y.to_numpy()[rows], exog[rows], w[rows]).fit()

    whole, labels = fit(held), np.unique(g[held])
    errors = np.linalg.norm([fit(held & (g != k)).params - whole.params for k in labels], axis=0)
    shares = pd.DataFrame(whole.model.pinv_wexog.T**2).groupby(g[held]).sum()
    df = shares.sum() ** 2 / (shares**2).sum() - 1
    reach = errors * stats.t.isf(0.05 / 4, df)
    assert_allclose(tests.conf_int(), np.c_[whole.params - reach, whole.params + reach][1:])


def test_a_column_of_one_cluster_has_no_test():
    y, X, g = clustered()
    model = rs.OLS(y + 50 * (g == 3), X.assign(lone=1.0 * (g == 3)), groups=g)
    tests = rs.split_inference(model, "full", n_splits=10)
    assert tests.pvalues["lone"] == 1
    assert tests.params["lone"] == pytest.approx(50, abs=4)
    assert np.isinf(tests.conf_int().loc["lone"]).all()
    assert "too few clusters" in " ".join(tests.summary().as_text().split())
    with pytest.raises(ValueError, match="at least two groups"):
        rs.split_inference(rs.OLS(y, X, groups=g % 3), "full")


def test_halves_that_share_clusters_count_every_candidate():
    y, X, g = clustered(60)
    X["x2"], ways = np.cos(np.arange(len(y))), [g, np.arange(len(y)) % 40]
    selector = rs.Stepwise(keep="x0", max_size=1)
    three, one = (
        rs.split_inference(rs.OLS(y, own, groups=ways), selector, 1) for own in (X, X[["x0"]])
    )
    assert three.pvalues["x0"] == pytest.approx(3 * one.pvalues["x0"], rel=1e-6, abs=0)


@pytest.mark.parametrize("kind", ["OLS", "Logit", "PHReg"])
def test_noise_that_is_constant_in_clusters_is_not_found(kind):
    rng, g = np.random.default_rng(0), np.arange(900) // 30
    X, effect = rng.normal(size=(30, 4))[g], 2 * rng.normal(size=30)[g] + rng.normal(size=900)
    y = {"OLS": effect, "Logit": effect > 0, "PHReg": np.exp(effect)}[kind]
    options = {"status": np.ones(900)} if kind == "PHReg" else {}
    plain, grouped = (getattr(rs, kind)(y, X, groups=own, **options) for own in (None, g))
    assert rs.split_inference(plain, "full", 10).selected
    assert not rs.split_inference(grouped, "full", 10).selected


def test_ratios_and_notes_of_clustered_splits():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 2)), columns=["a", "b"])
    frame = frame.assign(y=frame.a + rng.logistic(size=400) > 0, g=np.arange(400) % 40)
    frame.loc[0, "b"] = np.nan
    model = rs.Logit.from_formula("y ~ a + b", frame, groups="g")
    found = rs.split_inference(model, rs.Stepwise("bic"), 4)
    table = found.ratios(0.1)
    assert list(table.index) == list(found.frequencies.index[found.frequencies > 0])
    logs = [found.params["a"], *found.conf_int(0.1).loc["a"]]
    assert_allclose(table.loc["a"], [*np.exp(logs), found.pvalues["a"]])
    said = " ".join(str(found.summary()).split())
    assert "40 clusters went whole" in said and "Dropped 1 row" in said
    with pytest.raises(ValueError, match="no ratios"):
        rs.split_inference(rs.OLS.from_formula("a ~ b", frame), rs.Stepwise(), 1).ratios()
