"""Robust errors, criteria and tests of sparse columns: by bands of rows, with the dense figures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_coded_factors import both, peak_of, table  # noqa: F401

import regselect as rs
from regselect.results.inference import small_sample, wishart
from regselect.solvers import factored

MODELS = {
    "ols": (rs.OLS, "y", {}),
    "counts": (rs.NegativeBinomial, "k", {}),
    "classes": (rs.MNLogit, "grade", {}),
    "ordered": (rs.OrderedModel, "grade", {}),
    "cox": (rs.PHReg, "positive", {"status": "b"}),
    "ties": (rs.PHReg, "week", {"status": "b", "entry": "entry", "strata": "site"}),
    "breslow": (rs.PHReg, "week", {"status": "b", "ties": "breslow"}),
}
SAMPLINGS = [
    {"groups": "cluster"},
    {"prob_weights": "precision"},
    {"groups": ["cluster", "period"], "freq_weights": "w"},
    {"groups": "cluster", "prob_weights": "w"},
]


def model_of(name, side, frame, **options):
    kind, response, own = MODELS[name]
    week = np.ceil(3 * frame.positive)
    frame = frame.assign(grade=np.digitize(frame.y, [0, 0.8]), week=week, site=frame.index % 3)
    frame["entry"] = np.floor(week * (frame.index % 4) / 5)
    return kind.from_formula(f"{response} ~ {side}", frame, **own, **options)


@pytest.fixture
def same(both, monkeypatch):  # noqa: F811
    """Asserts that small bands of sparse rows give the figures of the dense matrix."""

    def check(figures):
        def run():
            with monkeypatch.context() as patch:
                if runs:
                    patch.setattr(factored, "BATCH_ENTRIES", 20_000)
                    for module in (small_sample, wishart):
                        patch.setattr(module, "HELD_ENTRIES", 6000)
                runs.append(figures())

        runs = []
        both(run)
        for expected, found in zip(*runs):
            assert np.isfinite(np.asarray(expected)).any()
            assert_allclose(found, expected, rtol=2e-6, atol=1e-12)

    return check


@pytest.mark.parametrize("options", SAMPLINGS)
@pytest.mark.parametrize("name", MODELS)
def test_errors_criteria_and_adjusted_pvalues(same, name, options):
    def figures():
        fit = model_of(name, "x + z + g + h", table(1), **options).fit()
        return fit.bse, fit.aic, fit.anova()["statistic"], np.log(fit.pvalues_adjusted)

    same(figures)


@pytest.mark.parametrize("name", list(MODELS)[2:])
def test_every_kind_of_errors(same, name):
    frame = table(2).dropna()
    kinds = {"HC0": {}, "HC3": {}, "HAC": {"maxlags": 4}}
    kinds["hac-panel"] = {"maxlags": 3, "groups": frame.period}
    kinds["hac-groupsum"] = {"maxlags": 2, "time": frame.period}

    def figures():
        model = model_of(name, "x + g + h", frame, freq_weights="w")
        return [model.fit(cov_type=kind, cov_kwds=own).bse for kind, own in kinds.items()]

    same(figures)


@pytest.mark.parametrize("options", [{}, SAMPLINGS[0]])
@pytest.mark.parametrize("name", list(MODELS)[1:6])
def test_aliased_terms(same, name, options):
    def figures():
        frame = table(3).dropna()
        fit = model_of(name, "region + g + x*h + I(2 * x)", frame, **options).fit()
        return fit.aic, fit.anova()[["df", "statistic"]], fit.pvalues_adjusted

    same(figures)


@pytest.mark.parametrize("name", list(MODELS)[1:5])
def test_criteria_of_nearly_collinear_columns(same, name):
    same(lambda: [model_of(name, "g + x + near", table(3), groups="cluster").fit().aic])


@pytest.mark.parametrize("options", SAMPLINGS[:2])
@pytest.mark.parametrize("name", list(MODELS)[:6])
def test_selections(same, name, options):
    def figures():
        model = model_of(name, "x + z + g + h", table(4), **options)
        split = rs.split_inference(model, rs.Stepwise(keep=["g", "x"]), n_splits=1, n_jobs=1)
        steps = rs.Stepwise("pvalue").fit(model)
        shrunken = model.fit_regularized(alpha=0.003, L1_wt=0.5)
        return split.pvalues, split.conf_int().clip(-9, 9), steps.params, shrunken.aic

    same(figures)


@pytest.mark.parametrize("tested, height", [(1, 1), (3, 1), (3, 2), (2, 2)])
def test_both_sums_over_pairs_of_clusters_equal_enumeration(tested, height):
    rng = np.random.default_rng(0)
    along, left = rng.normal(size=(12, height, tested)), rng.normal(size=(12, height, 4))
    own, right = rng.random((12, 1, 1)) * np.eye(height), left * rng.normal(size=4)
    expected = 0.0
    for g, h in np.ndindex(12, 12):
        pair = along[g].T @ (left[g] @ right[h].T + (g == h) * own[g]) @ along[h]
        expected += np.trace(pair @ pair) + np.trace(pair) ** 2

    def scores(number):
        return wishart.Scores(*(part[number::3] for part in (along, own, left, right, np.ones(12))))

    found = wishart._by_pairs(scores, 3, 2), wishart._by_moments(scores, 3, tested, 4)
    assert_allclose(found, expected)


@pytest.mark.parametrize("name", list(MODELS)[1:5])
def test_memory_is_far_below_rows_times_levels(monkeypatch, name):
    monkeypatch.setattr(factored, "BATCH_ENTRIES", 200_000)
    rows, levels, rng = 20_000, 200, np.random.default_rng(0)
    frame = table(5, rows).assign(g=pd.Categorical(rng.integers(levels, size=rows)))
    model = model_of(name, "z + g", frame.assign(c=np.arange(rows) // 8), groups="c")
    assert peak_of(lambda: model.fit().aic) < 8 * rows * levels * len(model.family.free_outputs)
