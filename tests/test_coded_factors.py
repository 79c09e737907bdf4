"""Factors with many levels stay sparse, and give the figures of the dense QR fit."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import regselect as rs
from regselect._threads import as_worker, new_stop_flag
from regselect._typing import dense
from regselect.design import contrasts, predictors
from regselect.results.inference.adjusted import seconds_to_fit
from regselect.results.selection import BUDGET
from regselect.solvers import factored

GAMMA = partial(rs.GLM, family=sm.families.Gamma(sm.families.links.Log()))
PROBIT = partial(rs.GLM, family=sm.families.Binomial(sm.families.links.Probit()))
MODELS = [(rs.OLS, "y"), (rs.Poisson, "k"), (rs.Logit, "b"), (rs.NegativeBinomial, "k")]
MODELS += [(GAMMA, "positive"), (PROBIT, "b")]
SIDES = [
    "x + g + h",
    "0 + g + x + h",
    "x*g + h + z",
    "g*h + x",
    "C(g, Sum) + x:C(h, Helmert) + C(h, Treatment('h1'))",
    "g + region + level + x + I(2 * x) + h",  # region and level are functions of g
    "g + x + near + h",
]
SAMPLINGS = [
    {},
    {"freq_weights": "w", "offset": "shift"},
    {"groups": "cluster"},
    {"prob_weights": "w"},
    {"groups": ["cluster", "period"], "var_weights": "precision"},
]


def table(seed, rows=900):
    rng = np.random.default_rng(seed)
    g, h, (x, z) = (
        rng.integers(8, size=rows),
        rng.integers(3, size=rows),
        rng.normal(size=(2, rows)),
    )
    eta = 0.3 * x + 0.3 * np.sin(g) + 0.2 * h
    columns = {
        "x": np.where(rng.random(rows) < 0.02, np.nan, x),
        "z": z + 2000,
        "date": z + 1e6,
        "day": z + 1e6 - 1e6,
        "near": x + 1e-4 * z,
        "g": [f"g{k}" if rng.random() > 0.02 else None for k in g],
        "h": [f"h{k}" for k in h],
        "region": [f"r{k // 3}" for k in g],
        "level": np.cos(g),
        "y": eta + rng.normal(size=rows),
        "k": rng.poisson(np.exp(eta) * rng.gamma(2, size=rows)),
        "b": 1 * (eta + rng.logistic(size=rows) > 0),
        "positive": np.exp(eta) * rng.gamma(3, size=rows),
        "w": rng.integers(1, 4, rows),
        "precision": rng.uniform(0.5, 2, rows),
        "shift": rng.normal(size=rows) / 5,
        "cluster": rng.integers(60, size=rows),
        "period": np.arange(rows) // 20,
    }
    return pd.DataFrame(columns)


@pytest.fixture
def both(monkeypatch):
    """Runs a function with dense columns, and then with sparse ones."""

    def run(function):
        expected = function()
        with monkeypatch.context() as patch:
            patch.setattr(predictors, "SMALL_ENTRIES", 0)
            patch.setattr(predictors, "SPARSE_SHARE", 2)
            patch.setattr(contrasts, "FEW_LEVELS", 0)
            return function(), expected

    return run


def build(kind, formula, frame, **options):
    return getattr(kind, "func", kind).from_formula(
        formula, frame, **getattr(kind, "keywords", {}), **options
    )


def figures(fit, frame):
    return {
        "params": fit.params,
        "bse": fit.bse,
        "cov": fit.cov_params(),
        "fit": [fit.llf, fit.aic, fit.bic, fit.df_model, fit.separated, fit.converged],
        "new": fit.get_prediction(frame[10:90]).summary_frame(),
        "aliased": fit.estimate.aliased,
        "runaway": fit.estimate.runaway,
    }


def assert_same(found, expected, tolerance=1e-8):
    assert list(found["params"].index) == list(expected["params"].index)
    for name, value in expected.items():
        size = np.abs(np.nan_to_num(np.asarray(value, float))).max(initial=0)
        assert_allclose(found[name], value, tolerance, 1e-3 * tolerance * size, err_msg=name)


@pytest.mark.parametrize("side", range(len(SIDES)))
@pytest.mark.parametrize("model", range(len(MODELS)))
def test_sparse_fits_equal_dense_ones(both, model, side):
    (kind, response), frame = MODELS[model], table(10 * side + model)
    options = SAMPLINGS[(model + side) % len(SAMPLINGS)]

    def run():
        fit = build(kind, f"{response} ~ {SIDES[side]}", frame, **options).fit()
        return figures(fit, frame), fit.model.dataset.exog.compact

    (found, is_sparse), (expected, was_sparse) = both(run)
    assert is_sparse and not was_sparse
    assert_same(found, expected, 1e-7 if "near" in SIDES[side] else 1e-8)


@pytest.mark.parametrize("kind, response", MODELS[:4])
@pytest.mark.parametrize("side", ["g + h + {}", "0 + g + h + {}", "h + g / {}"])
def test_a_column_far_from_zero_loses_no_digits(both, kind, response, side):
    frame = table(5)

    def run(name):
        fit = kind.from_formula(f"{response} ~ {side.format(name)}", frame).fit()
        return [fit.params.iloc[-1], fit.bse.iloc[-1], fit.llf]

    assert_allclose(both(partial(run, "date"))[0], run("day"), 1e-8)


@pytest.mark.parametrize("kind, response", MODELS[:4])
@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3", "HAC"])
def test_robust_errors(both, kind, response, cov_type):
    frame, options = table(1), {"maxlags": 3} if cov_type == "HAC" else {}
    if kind is rs.OLS:
        frame.loc[5, ["g", "x", "w"]] = "lone", 0.0, 1  # a leverage of one
    model = partial(build, kind, f"{response} ~ x + z + g + h", frame, freq_weights="w")
    assert_same(*both(lambda: figures(model().fit(cov_type, options), frame)))


@pytest.mark.parametrize("kind, response", [*MODELS[1:4], MODELS[5]])
@pytest.mark.parametrize("level", ["g0", "g5"])
def test_a_level_without_events_is_separated(both, kind, response, level):
    frame = table(2)
    frame.loc[frame.g == level, response] = 0
    model = partial(build, kind, f"{response} ~ x + g + h", frame)
    found, expected = both(lambda: figures(model().fit(), frame))
    assert expected["runaway"]
    assert_same(found, expected, 1e-6)


@pytest.mark.parametrize("kind, response", [*MODELS[:4], (rs.MNLogit, "h"), (rs.PHReg, "positive")])
def test_tests_derivatives_and_files(both, kind, response):
    frame, options = table(3), {"status": "b"} if kind is rs.PHReg else {}

    def run():
        model = kind.from_formula(f"{response} ~ x + g + level", frame, **options)
        fit = pickle.loads(pickle.dumps(model.fit()))
        at = 0.9 * fit.params.to_numpy()
        derivatives = {"loglike": model.loglike(at), "score": model.score(at)}
        tests = {"anova": fit.anova(), "adjusted": fit.pvalues_adjusted, "bse": fit.bse}
        found = {"params": fit.params, "hessian": model.hessian(at), "new": fit.predict(frame)}
        return found | derivatives | tests

    assert_same(*both(run))


@pytest.mark.parametrize(
    "side",
    ["C(g, Sum(2))*h", "0 + C(g, Sum):x + h", "C(g, Treatment(-1)):h:x", "C(w):bs(z, df=4) + g"],
)
def test_sparse_columns_are_patsys(both, side):
    frame = table(4).dropna()
    model, _ = both(lambda: rs.OLS.from_formula(f"y ~ {side}", frame))
    expected = patsy.dmatrix(side, frame.astype({"g": object, "h": object}))
    assert sparse.issparse(model.exog)
    assert model.exog_names == expected.design_info.column_names
    assert_allclose(dense(model.exog), expected, atol=1e-12)


def test_five_thousand_levels_need_no_square_matrix(tmp_path):
    i = np.arange(15_000)
    frame = pd.DataFrame({"g": i // 3, "x": i**2 % 7})
    frame["y"] = 2 * frame.x + frame.g % 11 + i % 5
    rs.OLS.from_formula("y ~ x + C(g)", frame[:3000]).fit()  # It compiles here.
    tracemalloc.start()
    try:
        fit = rs.OLS.from_formula("y ~ x + C(g)", frame).fit()
        errors, means = fit.bse, fit.get_prediction(frame).se_mean
        robust = fit.with_covariance("HC3").bse["x"]
        fit.summary()
        fit.save(tmp_path / "fit.zip")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose([fit.params["x"], errors["x"], fit.df_resid], [2.0004, 0.01, 9999], atol=1e-6)
    x = frame.x - frame.groupby("g").x.transform("mean")
    leverage = 1 / 3 + x**2 / (x @ x)
    assert_allclose(means**2, fit.scale * leverage)
    assert robust == pytest.approx(np.linalg.norm(x * fit.resid / (1 - leverage)) / (x @ x))
    assert peak < 50e6 and (tmp_path / "fit.zip").stat().st_size < 5e6
    assert_array_equal(rs.load(tmp_path / "fit.zip").bse, errors)


def test_too_many_columns_beside_the_largest_factor_are_refused():
    i = np.arange(60_000)
    frame = pd.DataFrame({"y": np.sin(i), "g": i // 3, "h": i % 15_000})
    with pytest.raises(ValueError, match="Beside a factor of 19,999 columns"):
        rs.OLS.from_formula("y ~ C(g) + C(h)", frame).fit()


def test_the_forecast_of_a_fit_counts_only_stored_entries():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.poisson(2, 50_000), "g": rng.integers(400, size=50_000)})
    dataset = rs.Poisson.from_formula("y ~ C(g)", frame).dataset
    assert seconds_to_fit(dataset, "nonrobust") < BUDGET < seconds_to_fit(dataset, "cluster")


@pytest.mark.parametrize(("levels", "is_sparse"), [(3, False), (200, True)])
def test_a_large_matrix_is_sparse_only_if_it_is_mostly_zeros(levels, is_sparse):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 21))).add_prefix("x")
    model = rs.OLS.from_formula("x0 ~ .", frame.assign(g=pd.Categorical(frame.index % levels)))
    assert sparse.issparse(model.exog) == is_sparse


COUPLED = [(rs.PHReg, "positive"), (rs.MNLogit, "C(w)")]


def coupled_figures(fit, frame):
    estimate = fit.estimate
    return {
        "params": fit.params,
        "cov": fit.cov_params(),
        "fit": [fit.llf, fit.aic, fit.df_model, fit.separated, fit.converged],
        "new": fit.predict(frame[10:90]),
        "aliased": estimate.aliased,
        "runaway": estimate.runaway,
    }


@pytest.mark.parametrize("side", range(len(SIDES)))
@pytest.mark.parametrize("kind, response", COUPLED)
def test_sparse_hazards_and_classes_equal_dense_ones(both, kind, response, side):
    frame = table(side)
    options = [{}, {"groups": "cluster"}, {"var_weights": "precision"}][side % 3]
    if kind is rs.PHReg:
        options |= {"status": "b"} | ({"strata": "region"} if side in (0, 5) else {})
        frame["positive"] = np.ceil(5 * frame.positive)

    def run():
        fit = kind.from_formula(f"{response} ~ {SIDES[side]}", frame, **options).fit()
        found = coupled_figures(fit, frame)
        if kind is rs.PHReg:
            found["survival"] = fit.predict_survival(frame[10:30], [3, 10])
        return found

    assert_same(*both(run), 1e-7)


@pytest.mark.parametrize("level", ["g0", "g5"])
@pytest.mark.parametrize("kind, response", COUPLED)
def test_a_level_that_lacks_events_or_a_class_is_separated(both, kind, response, level):
    frame, options = table(2), {"status": "b"} if kind is rs.PHReg else {}
    frame.loc[frame.g == level, "b"] = 0
    frame.loc[(frame.g == level) & (frame.w == 3), "w"] = 1
    model = partial(build, kind, f"{response} ~ x + g + h", frame, **options)
    found, expected = both(lambda: coupled_figures(model().fit(), frame))
    assert expected["runaway"]
    assert_same(found, expected, 1e-6)


def peak_of(call):
    call()  # It compiles here.
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def tall(rows, levels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    for name, count in zip("ghk", (levels, 12, 5)):
        frame[name] = pd.Categorical(rng.integers(count, size=rows))
    return frame.assign(y=1 + rng.integers(3, size=rows))


@pytest.mark.parametrize("kind, options", [(rs.PHReg, {"status": 1}), (rs.MNLogit, {})])
def test_hazards_and_classes_need_no_dense_matrix(kind, options):
    frame = tall(20_000, levels=150)
    peak = peak_of(lambda: kind.from_formula("y ~ x + g", frame, **options).fit().bse)
    assert peak < 8 * 20_000 * 150


def test_a_tall_fit_takes_little_memory_and_equals_least_squares():
    frame = tall(250_000, levels=30)
    frame.loc[::50, "z"] = 0.0
    frame["k"] = frame.k.cat.add_categories(["rare", "unused"])
    frame.loc[1, "k"] = "rare"
    assert peak_of(lambda: rs.OLS.from_formula("y ~ .", frame).fit().bse) < 3 * 8 * frame.size
    fit = rs.OLS.from_formula("y ~ .", frame).fit()
    assert [name for name in fit.params.index if "[T.r" in name or "[T.u" in name] == ["k[T.rare]"]
    exog = fit.model.exog
    inverse = np.linalg.inv(dense(exog.T @ exog))
    assert_allclose(fit.params, inverse @ (exog.T @ frame.y), 1e-7, 1e-10)
    assert_allclose(fit.bse**2, fit.scale * inverse.diagonal(), 1e-8)


def test_cross_validation_adds_a_few_numbers_for_each_row():
    frame = tall(250_000, levels=30)
    model = rs.Poisson.from_formula("y ~ .", frame)
    fit = partial(rs.LassoCV(alphas=[1e-3, 1e-5], cv=5).fit, model)
    assert peak_of(partial(as_worker, new_stop_flag(), fit)) < 12 * 8 * len(frame)  # in one thread


@pytest.mark.parametrize("options", SAMPLINGS[2:])
@pytest.mark.parametrize("kind, response", [MODELS[0], MODELS[3]])
def test_sample_splitting_takes_a_few_clusters_at_a_time(
    both, monkeypatch, kind, response, options
):
    monkeypatch.setattr(factored, "BATCH_ENTRIES", 1000)

    def run():
        model = kind.from_formula(f"{response} ~ x + g + h", table(6), **options)
        tests = rs.split_inference(model, rs.Stepwise(keep=["g", "x"]), n_splits=2, n_jobs=1)
        assert tests.failures.empty
        return {"params": tests.params, "p": tests.pvalues, "limits": tests.conf_int().clip(-9, 9)}

    assert_same(*both(run), 1e-6)
