"""Models of Dask frames, against the same models in memory."""

import os
import pickle
import subprocess
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from statsmodels.genmod import families

import regselect as rs

FORMULA = "y ~ x + z + u + v + g"


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 600
    df = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("xzuv"))
    df["g"] = np.sort(rng.choice(list("abcd"), n))[::-1]
    eta = 0.6 * df.x - 0.4 * df.z + 0.7 * (df.g == "c")
    df["y"], df["k"] = eta + rng.normal(size=n), rng.poisson(np.exp(eta))
    df["b"] = np.where(rng.logistic(size=n) < 2 * eta, "yes", "no")
    df["s"], df["w"] = rng.gamma(3, np.exp(eta)), rng.uniform(0.5, 2, n)
    for name, most in {"f": 4, "fold": 5, "inner": 3, "firm": 35}.items():
        df[name] = rng.integers(most, size=n)
    df.loc[[3, 400], "x"] = np.nan
    df.loc[[3, 9], "g"] = ["only in a dropped row", None]
    return df


def both(kind, formula, table, **options):
    frames = dd.from_pandas(table, npartitions=3), table
    return [kind.from_formula(formula, frame, **options) for frame in frames]


def assert_same(ours, theirs, rtol=1e-7):
    assert list(ours.params.index) == list(theirs.params.index)
    names = ["params", "llf", "llnull", "aic", "bic", "nobs", "df_resid", "deviance", "scale"]
    for name in names + ["bse", "pvalues"] * (not theirs.shrunken):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol, 1e-9, err_msg=name)


def counted(table):
    reads = []

    def read(k):
        reads.append(k)
        return table.iloc[k::2]

    return dd.from_map(read, range(2), meta=table.head(0)), lambda: len(reads) / 2


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]])
def test_partitions_that_each_see_one_level(dtype, order):
    x, y = [1, 3, 2, 5, 4, 7, 6, 9, 8, 12, 10, 11], [2, 5, 3, 4, 8, 9, 5, 12, 10, 11, 15, 13]
    df = pd.DataFrame({"x": x, "y": y, "g": list("aaabbbcccddd")})
    frame = dd.from_map(lambda k: df[3 * k : 3 * k + 3].astype({"g": dtype}), order)
    expected = [1.383333, 0.416667, 0.141667, 0.891667, 0.975]
    assert_allclose(rs.OLS.from_formula("y ~ x + g", frame).fit().params, expected, atol=1e-6)
    fit = rs.OLS.from_formula("y ~ x + g", rest := frame[frame.g != "a"]).fit()
    assert_allclose(fit.params, [2.294118, -0.058824, 1.0, 0.882353], atol=1e-6)
    for lazy in fit.predict(rest), fit.predict():
        assert isinstance(lazy, dd.Series)
        assert_allclose(lazy.compute().sort_index(), fit.predict(df[3:]))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {"freq_weights": "f", "var_weights": "w", "offset": "s"}),
        ("np.log(s) ~ 0 + g * x + C(f) + offset(z)", {}),
        ("y ~ center(x) * standardize(z) + I((u - u.mean()) / u.std()) + I(v > np.mean(v))", {}),
        ("y ~ bs(x, knots=[0]) + cr(z, knots=[0, 1]) + poly(center(u), 2, raw=True)", {}),
        ("y ~ x + I(2 * x) + I(z + 1e6)", {}),
        ("y ~ 1", {}),
        (FORMULA, {"groups": "firm"}),
        (FORMULA, {"groups": ["firm", "fold"]}),
    ],
)
def test_least_squares(table, formula, options):
    ours, theirs = (model.fit() for model in both(rs.OLS, formula, table, **options))
    assert_same(ours, theirs)
    assert str(ours.summary()) == str(theirs.summary()) or formula.endswith(("1e6)", "~ 1"))
    assert_allclose(ours.anova(), theirs.anova(), 1e-6)
    pd.testing.assert_series_equal(ours.resid.compute(), theirs.resid, atol=1e-7)


def test_the_dot_leaves_out_the_same_columns(table):
    table = table.assign(id=np.arange(600), flat=1.0, empty=np.nan)
    table["g"] = pd.Categorical(table.g, ["d", "unused", "b", "a", "c", table.g[3]])
    ours, theirs = (model.fit() for model in both(rs.OLS, "y ~ . - fold", table))
    assert str(ours.summary()) == str(theirs.summary())


@pytest.mark.parametrize("options", [{"freq_weights": "f", "var_weights": "w"}, {"groups": "firm"}])
def test_selectors_of_least_squares(table, options):
    ours, theirs = both(rs.OLS, FORMULA, table, **options)
    selectors = [rs.Bruteforce("bic"), rs.Stepwise("pvalue"), rs.PenalizedIC()]
    selectors += [kind(cv="fold") for kind in (rs.LassoCV, rs.RidgeCV, rs.ElasticNetCV)]
    selectors += [
        rs.LassoCV(cv=rs.Folds(4, groups="firm")),
        *[rs.LassoCV()] * ("groups" in options),
    ]
    for selector in selectors:
        found, expected = selector.fit(ours), selector.fit(theirs)
        assert_same(found, expected, 1e-5)
        assert_allclose(found.pvalues_adjusted, expected.pvalues_adjusted, 1e-6)
        if hasattr(expected, "cv_table"):
            assert_allclose(found.fold_scores, expected.fold_scores, 1e-5)
    assert_same(ours.fit_regularized(alpha=0.05), theirs.fit_regularized(alpha=0.05), 1e-5)
    assert_allclose(ours.fit_path().params, theirs.fit_path().params, atol=1e-6)
    assert_same(*(rs.Stepwise().fit(model.restrict(["x", "u"])) for model in (ours, theirs)))


def test_cross_validate(table):
    selectors = [None, rs.Bruteforce(), rs.LassoCV(cv="inner")]
    models = both(rs.OLS, FORMULA, table, var_weights="w")
    ours, theirs = (rs.cross_validate(model, selectors, cv="fold") for model in models)
    for name in "scores", "frequencies", "comparisons":
        pd.testing.assert_frame_equal(getattr(ours, name), getattr(theirs, name), rtol=1e-4)
    assert ours.predictions.empty
    first, again = (rs.cross_validate(models[0], rs.LassoCV(), cv=3).scores for _ in range(2))
    assert first.equals(again)


@pytest.mark.parametrize(
    ("kind", "formula", "options"),
    [
        (rs.Logit, "b ~ x + z + g", {"freq_weights": "f"}),
        (rs.Logit, "b ~ x + z + I(2 * z)", {"groups": "firm"}),
        (rs.Logit, "k + I(f + 1) ~ x", {}),
        (rs.Poisson, "k ~ 0 + x + g", {"exposure": "w"}),
        (rs.Poisson, "k ~ 0 + x", {}),
        (rs.GLM, "s ~ x + z", {"family": families.Gamma(families.links.Log()), "groups": "firm"}),
        (rs.GLM, "b ~ x + z", {"family": families.Binomial(families.links.Probit())}),
        (rs.GLM, "y ~ x + z", {}),
    ],
)
def test_generalized_linear_models(table, kind, formula, options):
    ours, theirs = (model.fit() for model in both(kind, formula, table, **options))
    assert_same(ours, theirs, 1e-5)
    assert_allclose(ours.anova(), theirs.anova(), 1e-4)
    assert_allclose(ours.predict().compute(), theirs.predict(), 1e-5)


@pytest.mark.parametrize(("kind", "response"), [(rs.OLS, "y"), (rs.Poisson, "k")])
def test_robust_errors(table, kind, response):
    ours, theirs = (m.fit() for m in both(kind, f"{response} ~ x + g", table, freq_weights="f"))
    clusters = [("cluster", {"groups": ways}) for ways in ("firm", ["firm", "fold"])]
    for errors in [("HC0",), ("HC1",), ("HC3",), *clusters]:
        found, expected = ours.with_covariance(*errors), theirs.with_covariance(*errors)
        assert_same(found, expected, 1e-5)
        assert_allclose(found.anova(), expected.anova(), 1e-4)


def test_approximate_selection_says_so(table):
    ours, theirs = both(rs.Logit, "b ~ x + z + u + v + g", table)
    for selector in rs.Stepwise("bic"), rs.PenalizedIC(refit=True), rs.Bruteforce("bic", top=3):
        found, expected = selector.fit(ours), selector.fit(theirs)
        assert_same(found, expected, 1e-5)
        assert found.exact is False and "quadratic approximation" in str(found.summary())
    pd.testing.assert_frame_equal(found.models, expected.models, check_dtype=False)
    assert_allclose(found.pvalues_adjusted, expected.pvalues_adjusted, 1e-5)
    lasso = rs.LassoCV(cv="fold").fit(ours)
    assert_allclose(lasso.llf, theirs.loglike(lasso.params))
    assert_allclose(lasso.cv_score, rs.LassoCV(cv="fold").fit(theirs).cv_score, 0.02)
    assert lasso.exact is False and "approximate" in str(lasso.summary())


def test_passes(table):
    frame, passes = counted(table)
    model = rs.OLS.from_formula(FORMULA, frame)
    for selector in rs.Bruteforce(), rs.Stepwise(), rs.PenalizedIC(), rs.LassoCV():
        (fit := selector.fit(model)).summary(), fit.predict(), fit.predict(frame)
    assert passes() == 2
    model.fit("HC3"), model.fit("cluster", {"groups": "firm"})
    assert passes() == 4
    rs.cross_validate(model, [rs.LassoCV(), rs.Stepwise()], cv=3)
    assert passes() == 5
    rs.Poisson.from_formula("k ~ x + g", frame).fit().summary()
    assert passes() <= 5 + 2 + 7


@pytest.mark.parametrize(("kind", "response"), [(rs.OLS, "y"), (rs.Logit, "b")])
def test_results_are_saved_and_compared(table, tmp_path, kind, response):
    frame, table = dd.from_pandas(table[10:], npartitions=2), table[10:]
    fit = rs.Bruteforce().fit(kind.from_formula(f"{response} ~ center(x) + z + u + g", frame))
    fit.save(tmp_path / "fit.zip")
    for loaded in rs.load(tmp_path / "fit.zip"), pickle.loads(pickle.dumps(fit)):
        assert type(loaded.model) is kind
        assert_allclose(loaded.predict(frame).compute(), fit.predict(table))
        assert_allclose(loaded.bse, fit.bse)
        with pytest.raises(ValueError, match="training rows"):
            loaded.predict()
    small = kind.from_formula(f"{response} ~ x", frame.repartition(npartitions=5)).fit()
    assert list(rs.compare({"small": small, "best": fit}).index) == ["best", "small"]
    with pytest.raises(ValueError, match="different"):
        rs.compare([fit, kind.from_formula("I(k > 0) ~ x", frame).fit()])


REFUSED = {
    "MNLogit": lambda frame, model: rs.MNLogit.from_formula("g ~ x", frame),
    "shift": lambda frame, model: rs.OLS.from_formula("y ~ x.shift(1)", frame),
    r"\|": lambda frame, model: rs.OLS.from_formula("y ~ x | g", frame),
    "median": lambda frame, model: rs.OLS.from_formula("y ~ I(x - x.median())", frame),
    "knots": lambda frame, model: rs.OLS.from_formula("y ~ bs(x, df=4)", frame),
    "prob_weights": lambda frame, model: rs.OLS.from_formula("y ~ x", frame, prob_weights="w"),
    "column's name": lambda frame, model: rs.OLS.from_formula("y ~ x", frame, offset=frame.w),
    r"x \(2\)": lambda frame, model: rs.OLS.from_formula("y ~ x", frame, missing="raise"),
    "No rows": lambda frame, model: rs.OLS.from_formula("y ~ x", frame[frame.w < 0]),
    "separated": lambda frame, model: rs.Poisson.from_formula("k ~ x + I(k == 0)", frame).fit(),
    "fit_path": lambda frame, model: rs.Poisson.from_formula("k ~ x", frame).fit_path(),
    "from_formula": lambda frame, model: rs.OLS(frame.y, frame[["x"]]),
    "loo": lambda frame, model: rs.LassoCV(cv="loo").fit(model),
    "mae": lambda frame, model: rs.LassoCV(scoring="mae").fit(model),
    "StabilitySelection": lambda frame, model: rs.StabilitySelection().fit(model),
    "split_inference": lambda frame, model: rs.split_inference(model, rs.LassoCV()),
    "double_selection": lambda frame, model: rs.double_selection(model, "x"),
    "HAC": lambda frame, model: model.fit("HAC", {"maxlags": 1}),
    "to_statsmodels": lambda frame, model: model.fit().to_statsmodels(),
    "exog": lambda frame, model: model.exog,
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(table, name):
    frame = dd.from_pandas(table, npartitions=2)
    with pytest.raises((ValueError, TypeError), match=name):
        REFUSED[name](frame, rs.OLS.from_formula("y ~ x + z", frame))


def test_dask_is_not_imported_unasked():
    code = "import sys, regselect; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_cluster_that_loses_a_worker(table, tmp_path):
    table.to_parquet(path := tmp_path / "table.parquet")
    armed = tmp_path / "armed"

    def read(k):
        if k == 3 and armed.exists():
            armed.unlink()
            os._exit(1)
        return pd.read_parquet(path)[k::4]

    expected = rs.LassoCV(cv="fold").fit(rs.OLS.from_formula(FORMULA, table))
    place = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    place["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster, Client(cluster):
        frame = dd.from_map(read, range(4), meta=table.head(0))
        model = rs.OLS.from_formula(FORMULA, frame)
        armed.touch()
        fit = rs.LassoCV(cv="fold").fit(model)
        assert not armed.exists()
        assert_same(fit, expected, 1e-5)
        assert_allclose(fit.predict().compute().sort_index(), expected.predict(), 1e-5)
