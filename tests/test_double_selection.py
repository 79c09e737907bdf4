"""Double selection."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.iolib.summary2 import summary_col
from test_assessment import spy

import regselect as rs


def confounded():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(150, 200))).add_prefix("x")
    X["d"] = X.x0 + 0.4 * rng.normal(size=150)
    return 0.5 * X.d - 0.5 * X.x0 + 2 * X.x1 + rng.normal(size=150), X


def test_double_selection_keeps_the_confounder():
    y, X = confounded()
    effect = rs.double_selection(rs.OLS(y, X), "d")
    assert list(effect.controls_for.values()) == [["x1"], ["x0"]]
    peer = sm.OLS(y, sm.add_constant(X[["x0", "x1", "d"]])).fit(cov_type="HC3")
    assert_allclose([effect.params["d"], effect.bse["d"]], [peer.params["d"], peer.bse["d"]])
    assert_allclose(effect.conf_int(), peer.conf_int().loc[["d"]])
    assert "2 of 200" in effect.summary().as_text()
    assert rs.double_selection(rs.OLS(y, X), "d", keep="x7").controls == ["x0", "x1", "x7"]


def test_double_selection_ignores_units_storage_and_aggregation():
    y, X = confounded()
    counts = np.arange(150) % 2 + 1
    rows = np.repeat(np.arange(150), counts)
    expected = rs.double_selection(rs.OLS(y.to_numpy()[rows], X.to_numpy()[rows]), "x201")
    scaled = sparse.csr_array((X * np.geomspace(1e-3, 1, 201) + 1).to_numpy())
    effect = rs.double_selection(rs.OLS(y, scaled, freq_weights=counts), "x201")
    assert effect.controls == expected.controls
    assert_allclose(effect.conf_int(), expected.conf_int())


def test_double_selection_takes_one_sparse_column():
    x, noise = np.random.default_rng(0).normal(size=(2, 40, 1))
    dense, thin = (rs.OLS((x + noise)[:, 0], exog) for exog in (x, sparse.csc_array(x)))
    assert_allclose(rs.double_selection(thin, "x1").bse, rs.double_selection(dense, "x1").bse)


@pytest.mark.parametrize("selector", [None, rs.Stepwise("bic"), rs.Stepwise("bic", keep="C(g)")])
def test_kept_terms_are_partialled_out(selector):
    rng, g = np.random.default_rng(2), np.arange(200) // 5
    a, b = 5 * rng.normal(size=(2, 40))[:, g]
    x, e, v = rng.normal(size=(3, 200))
    data = pd.DataFrame({"d": a + x + v, "y": b + x + e, "x": x, "g": g, "of_group": a})
    model = rs.OLS.from_formula("y ~ d + x + C(g) + of_group", data)
    effect = rs.double_selection(model, "d", selector, keep="C(g)")
    assert effect.controls_for == {"y": ["x"], "d": ["x"]}
    assert_allclose([effect.params["d"], effect.pvalues["d"]], [-0.0824393, 0.429047], rtol=1e-5)


def counts_and_events(n=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 30))).add_prefix("x")
    X["d"] = X.x0 + 0.7 * rng.normal(size=n)
    eta, time = 0.4 * X.d + 0.9 * X.x1, rng.uniform(0.5, 2, n)
    responses = {
        "Logit": 1 * (eta + np.log(time) > rng.logistic(size=n)),
        "Poisson": rng.poisson(time * np.exp(eta)),
    }
    return responses, X, np.log(time)


@pytest.mark.parametrize("selector", [None, rs.Stepwise("bic")])
@pytest.mark.parametrize("kind", ["Logit", "Poisson"])
def test_other_families_equal_statsmodels_on_the_union(kind, selector):
    (responses, X, offset), g = counts_and_events(), np.arange(600) // 4
    model = getattr(rs, kind)(responses[kind], X, offset=offset, groups=g)
    effect = rs.double_selection(model, "d", selector, keep="x5")
    assert "x1" in effect.controls_for[model.endog_names]
    assert "x0" in effect.controls_for["d"]
    peer = getattr(sm, kind)(
        responses[kind], sm.add_constant(X[[*effect.controls, "d"]]), offset=offset
    ).fit(disp=0, cov_type="cluster", cov_kwds={"groups": g})
    assert_allclose([effect.params["d"], effect.bse["d"]], [peer.params["d"], peer.bse["d"]], 1e-6)
    assert f"{kind}, double selection" in effect.summary().as_text()


def test_the_treatments_regression_takes_the_working_weights():
    (responses, X, offset), seen = counts_and_events(), []
    X, counts = X[["x0", "x1", "d"]], np.arange(600) % 3 + 1
    model = rs.Logit(responses["Logit"], X, offset=offset, freq_weights=counts)
    assert rs.double_selection(model, "d", spy(seen.append)).results.cov_type == "HC3"
    options = {"family": sm.families.Binomial(), "offset": offset, "freq_weights": counts}
    mean = sm.GLM(responses["Logit"], sm.add_constant(X), **options).fit().mu
    peer = sm.WLS(X.d, sm.add_constant(X[["x0", "x1"]]), counts * mean * (1 - mean)).fit()
    assert_allclose(seen[1].fit().params, peer.params, rtol=1e-6)


def test_rows_repeated_within_clusters_buy_no_controls():
    (y, X), rows = confounded(), np.repeat(np.arange(150), 20)
    y, X = y.to_numpy()[rows], X.iloc[rows, [*range(40), -1]].reset_index(drop=True)
    assert rs.double_selection(rs.OLS(y, X, groups=rows), "d").controls == ["x0", "x1"]
    assert len(rs.double_selection(rs.OLS(y, X), "d").controls) > 10


def test_the_scale_of_sampling_weights_does_not_matter():
    (responses, X, _), w = counts_and_events(), np.linspace(1, 4, 600)
    small, large = (
        rs.double_selection(rs.Poisson(responses["Poisson"], X, prob_weights=k * w), "d")
        for k in (1, 5000)
    )
    assert small.controls == large.controls
    assert_allclose(small.conf_int(), large.conf_int())
    assert_allclose(small.bse["d"], small.results.model.fit().bse["d"])


def clustered_controls(seed):
    """Ten of 60 controls confound a treatment that has no effect, in 50 uneven clusters."""
    rng = np.random.default_rng(seed)
    groups = np.arange(50).repeat(np.ceil(rng.lognormal(3, 0.9, 50)).astype(int))
    z = rng.normal(size=(len(groups), 62)) + rng.normal(size=(50, 62))[groups] / 2
    signal = z[:, 2:12] @ (0.4 / np.sqrt(np.arange(1, 11)))
    return rs.OLS(signal + z[:, 0], np.c_[signal + z[:, 1], z[:, 2:]], groups=groups)


def test_few_clusters_do_not_hide_the_confounders():
    models = list(map(clustered_controls, range(20)))
    effects = [rs.double_selection(model, "x1") for model in models]
    gaps = [own.params["x1"] - model.fit().params["x1"] for own, model in zip(effects, models)]
    assert abs(np.mean(gaps)) < 0.02  # From a small refit's noise, the gap is 0.06.
    assert np.mean([len(own.controls) for own in effects]) < 15
    assert f"x1 {models[0].fit().params['x1']:.4g} (SE" in " ".join(effects[0].notes)


def test_columns_that_could_fit_every_cluster_are_not_all_kept():
    rng, groups = np.random.default_rng(0), np.arange(40).repeat(20)
    X = rng.normal(size=(40, 61))[groups]
    model = rs.OLS(X[:, 1] + rng.normal(size=800), X, groups=groups)
    assert len(rs.double_selection(model, "x1").controls) < 10


def test_levels_of_one_row_are_no_controls():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["y", "d"])
    frame["g"] = [f"r{i}" for i in range(30)] + ["a"] * 1970
    assert rs.double_selection(rs.OLS.from_formula("y ~ d + g", frame), "d").controls == []


def test_the_effects_go_into_a_table_of_statsmodels():
    model = clustered_controls(0)
    effect = rs.double_selection(model, "x1")
    assert f"{effect.params['x1']:.4f}" in str(summary_col([model.fit(), effect.results]))
