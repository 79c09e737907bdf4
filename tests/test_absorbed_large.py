"""Fixed effects on large data: no second copy of the columns, and factors that stay sparse."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_absorbed import MODELS
from threadpoolctl import threadpool_limits

import regselect as rs


def table(rows, width):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    data["g"], data["t"] = rng.integers(rows // 20, size=rows), rng.integers(5, size=rows)
    data.loc[0, "g"] = rows  # a singleton
    return data.assign(y=rng.poisson(np.exp(0.3 * data.x0 + np.sin(data.g) / 2)))


@MODELS
def test_a_fit_holds_no_second_copy_of_the_columns(kind):
    model = kind.from_formula("y ~ . | g + t", table(60_000, 40), groups="g")
    model.fit()  # Compiling takes memory too.
    with threadpool_limits(1):
        tracemalloc.start()
        model.fit()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 0.7 * model.dataset.exog.values.nbytes


@MODELS
@pytest.mark.parametrize(
    "job",
    [
        lambda model: model.fit("cluster", {"groups": "g"}).bse,
        lambda model: model.fit_regularized(alpha=0.002).params,
        lambda model: model.fit_regularized(alpha=0.002, refit=True).params,
        lambda model: model.fit_regularized(alpha=0.003, grouped=True).params,
        lambda model: rs.LassoCV(cv=2, alphas=[0.02, 0.01], refit=True).fit(model).cv_table,
    ],
)
def test_a_large_factor_stays_sparse_and_changes_nothing(kind, job):
    data = table(10_000, 2)
    levels = np.random.default_rng(1).integers(110, size=len(data))
    data["f"] = pd.Categorical(np.where(data.g == 3, 110, levels))  # The effects absorb the last.
    model = kind.from_formula("y ~ x0 + x1 + f | g + t", data)
    assert model.dataset.exog.compact
    assert model.schema.absorbed == ["f[T.110]"]
    assert_allclose(job(model), job(model.with_data(exog=model.dataset.exog.dense())), atol=1e-5)


def with_factor(rows, levels):
    """A table with a large factor, weights, gaps, and a level that has only zero counts."""
    data, rng = table(rows, 3), np.random.default_rng(2)
    codes = rng.integers(levels, size=rows)
    data["f"], data["w"] = pd.Categorical(codes), rng.integers(1, 4, size=rows)
    data["y"] = (data.y + rng.poisson(codes % 7 == 0)) * (codes != 5)
    data["c"] = rng.integers(rows // 50, size=rows)
    data.loc[1:20, "x1"] = np.nan
    return data


def search(selector):
    def job(model):
        fit = selector.fit(model)
        return [*fit.params, fit.aic]

    return job


JOBS = {
    "fit": lambda model: [*(fit := model.fit()).params, *fit.bse, fit.aic],
    "HC3": lambda model: model.fit("HC3").bse,
    "raw": lambda model: model.fit_regularized(alpha=0.001, L1_wt=0.5, standardize=False).params,
    "grouped": lambda model: model.fit_regularized(alpha=0.003, grouped=True).aic,
    "ridge": lambda model: model.fit_regularized(alpha=0.1, L1_wt=0).aic,
    "cv": search(rs.LassoCV(cv=2, alphas=[0.02, 0.005], refit=True)),
    "ic": search(rs.PenalizedIC(alphas=[0.02, 0.005])),
    "adjusted": lambda model: model.fit().pvalues_adjusted,
    "tests": search(rs.Stepwise(criterion="pvalue")),
    "stepwise": search(rs.Stepwise()),
    "bruteforce": search(rs.Bruteforce(criterion="aic")),
    "double": lambda model: rs.double_selection(model, "x0", keep="x1").results.params,
}


@MODELS
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    "options", [{"freq_weights": "w"}, {"prob_weights": "w", "groups": ["g", "c"]}], ids=str
)
def test_sparse_columns_give_the_dense_answer(kind, job, options, monkeypatch):
    monkeypatch.setattr("regselect.design.predictors.SMALL_ENTRIES", 1000)
    for module in "search", "likelihood_scorer":
        monkeypatch.setattr(f"regselect.selection.{module}.is_small", lambda *shape: False)
    monkeypatch.setattr("regselect.effects.residuals.BAND_ENTRIES", 4000)
    monkeypatch.setattr("regselect.effects.residuals.HELD_BANDS", int("groups" in options) * 10)
    model = kind.from_formula("y ~ x0 + x1 + x2 + f | g + t", with_factor(3000, 30), **options)
    assert model.dataset.exog.compact
    twin = model.with_data(exog=model.dataset.exog.dense())
    assert_allclose(JOBS[job](model), JOBS[job](twin), rtol=1e-6, atol=1e-5)


@MODELS
@pytest.mark.parametrize("extra", ["C(f.astype(int) // 10)", "C(f.astype(int) % 29)", "I(x0 + g)"])
def test_collinear_sparse_columns_are_aliased_as_dense_ones_are(kind, extra, monkeypatch):
    data = with_factor(3000, 60)
    data["y"] *= (data.f != 7) & (data.f != 0)  # The reference level is separated too.
    formula = f"y ~ x0 + I(x0 + 1e-4 * x2) + f + {extra} | g + t"
    twin = kind.from_formula(formula, data, groups="g").fit()
    monkeypatch.setattr("regselect.design.predictors.SMALL_ENTRIES", 1000)
    fit = kind.from_formula(formula, data, groups="g").fit()
    assert fit.model.dataset.exog.compact and not twin.model.dataset.exog.compact
    assert fit.nobs == twin.nobs
    assert_allclose([*fit.params, *fit.bse], [*twin.params, *twin.bse], rtol=1e-6, atol=1e-8)
    assert_allclose(fit.aic, twin.aic, rtol=1e-8)


@MODELS
def test_no_selector_holds_rows_by_levels(kind, monkeypatch):
    monkeypatch.setattr("regselect.effects.residuals.BAND_ENTRIES", 50_000)
    monkeypatch.setattr("regselect.solvers.factored.BATCH_ENTRIES", 200_000)
    data = with_factor(40_000, 200)
    for name in "HC3", "cv", "ic", "bruteforce", "double":
        for _ in range(2 if name == "HC3" else 1):  # Compiling takes memory too.
            tracemalloc.start()
            with threadpool_limits(1):
                JOBS[name](kind.from_formula("y ~ x0 + x1 + f | g + t", data, groups="g"))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 8 * 40_000 * 200, name


@MODELS
def test_fitted_values_keep_their_digits_beside_a_huge_mean(kind):
    data = table(500, 2)
    data["x0"] = np.round(data.x0 * 64) / 64  # So adding the mean rounds nothing.
    near, far = (kind.from_formula("y ~ . | g + t", data.assign(x0=data.x0 + m)) for m in (0, 1e9))
    assert_allclose(far.fit().fittedvalues, near.fit().fittedvalues, rtol=1e-10, atol=1e-10)
