"""Nested validation, averaging, and what all resampling shares: workers, failures and errors."""

import pickle
import threading
from dataclasses import dataclass
from itertools import combinations

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn import linear_model, metrics, model_selection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import regselect as rs
from regselect._threads import thread_count
from regselect.assessment import procedures

QUICK_LASSO = rs.LassoCV(cv=3, alphas=[0.4, 0.2, 0.1])


def linear(n=80, p=6, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return (2 * X.x0 - X.x1 + rng.normal(size=n)).rename("y"), X


def ols(y, X):
    return sm.OLS(y, sm.add_constant(X, has_constant="add")).fit()


def spy(record):
    """A selector that shows each model it is given to ``record``, and then fits it whole."""

    @dataclass(frozen=True, repr=False)
    class Spy(rs.Selector):
        def select(self, model):
            record(model)
            return rs.Selection(model, model.exog_names)

    return Spy()


def needs_row_zero(model):
    if 0 not in model.rows.positions:
        raise ArithmeticError("no row zero")


# cross_validate


def test_scores_and_predictions_equal_scikit_learns():
    y, X = linear()
    y.index = X.index = [f"r{k}" for k in range(len(y))]
    cv, peer = (
        model_selection.KFold(5, shuffle=True, random_state=1),
        linear_model.LinearRegression(),
    )
    checked = rs.cross_validate(rs.OLS(y, X), ["full"], cv=cv)
    scores = -model_selection.cross_val_score(peer, X, y, cv=cv, scoring="neg_mean_squared_error")
    assert_allclose(checked.scores["full"], scores)
    expected = [scores.mean(), stats.sem(scores), 6]
    assert_allclose(checked.table.loc["full", ["score", "se", "size"]], expected)
    held_out = checked.predictions.set_index("row").loc[y.index]
    assert_allclose(held_out["predicted"], model_selection.cross_val_predict(peer, X, y, cv=cv))
    assert_allclose(held_out["observed"], y)
    assert checked.failures.empty
    assert checked.comparisons.empty


@pytest.mark.parametrize("selector", [rs.Stepwise("bic"), rs.Bruteforce(), QUICK_LASSO])
def test_equals_a_loop_over_frames(selector):
    y, X = linear()
    data = X.assign(y=y, g=np.tile(list("abcd"), 20), w=np.linspace(0.5, 2, 80))
    formula, labels = "y ~ x0 * g + x1 + np.abs(x2) + offset(x3)", np.arange(80) % 3
    model = rs.OLS.from_formula(formula, data, var_weights="w")
    checked = rs.cross_validate(model, {"it": selector}, cv=labels)
    counts = pd.Series(0.0, model.schema.names)
    for k in range(3):
        fit = selector.fit(rs.OLS.from_formula(formula, data[labels != k], var_weights="w"))
        test = data[labels == k]
        assert_allclose(
            checked.scores["it"][k], np.mean(test.w * (test.y - fit.predict(test)) ** 2)
        )
        counts[fit.selected] += 1 / 3
    assert_allclose(checked.frequencies["it"], counts)


def test_pure_noise_scores_chance():
    rng = np.random.default_rng(0)
    selector, honest, apparent = rs.Stepwise(max_size=3, direction="forward"), [], []
    for _ in range(8):
        y, X = np.arange(60) % 2, rng.normal(size=(60, 1000))
        model = rs.FDA(y, X)
        honest.append(rs.cross_validate(model, selector, cv=5).table["score"].iloc[0])
        leaked = model.restrict(selector.fit(model).selected)
        apparent.append(rs.cross_validate(leaked, "full", cv=5).table["score"].iloc[0])
    assert abs(np.mean(honest) - 0.5) < 0.08
    assert np.mean(apparent) < 0.3


def test_paired_comparison_is_nadeau_and_bengios():
    model, cv = rs.OLS(*linear()), rs.Folds(test_size=0.25, repeats=12)
    checked = rs.cross_validate(model, {"a": None, "b": rs.Stepwise("bic"), "c": None}, cv=cv)
    plain = stats.ttest_rel(checked.scores["a"], checked.scores["b"]).statistic
    corrected = plain / np.sqrt(1 + 12 * 20 / 60)
    row = checked.comparisons.loc["a", "b"]
    assert_allclose(row[["t", "pvalue"]], [corrected, 2 * stats.t.sf(abs(corrected), 11)])
    assert checked.comparisons.loc[("a", "c"), "pvalue"] == 1


def test_permutations_redo_the_selection():
    y, X = linear(n=50)
    selector = {"it": rs.Stepwise("bic")}
    checked = rs.cross_validate(rs.OLS(y, X), selector, cv=3, permutations=19)
    assert checked.table.loc["it", "pvalue"] == pytest.approx(1 / 20)
    order = np.random.default_rng([0, 1]).permutation(50)
    again = rs.cross_validate(rs.OLS(y.to_numpy()[order], X), selector, cv=3, permutations=9)
    score = again.table.loc["it", "score"]
    assert_allclose(checked.permutation_scores.loc[1, "it"], score)
    as_good = (again.permutation_scores["it"] <= score).sum()
    assert again.table.loc["it", "pvalue"] == pytest.approx((1 + as_good) / 10)


def test_two_classes_give_the_events_probability():
    y, X = linear()
    model = rs.Logit(pd.Series(np.where(y > 0, "yes", "no")), X[["x0", "x2"]])
    checked = rs.cross_validate(model, "full", cv=4, scoring="auc", permutations=4)
    folds = [part for _, part in checked.predictions.groupby("split")]
    areas = [metrics.roc_auc_score(part.observed, part.predicted) for part in folds]
    assert_allclose(checked.scores["full"], areas)
    assert checked.table.loc["full", "pvalue"] == pytest.approx(0.2)


def test_discriminant_is_scored_by_its_error_rate():
    y, X = linear(n=120)
    labels, cv = pd.qcut(y, 3, labels=list("abc")).astype(str), model_selection.StratifiedKFold(4)
    checked = rs.cross_validate(rs.FDA(labels, X), None, cv=cv)
    expected = model_selection.cross_val_predict(LinearDiscriminantAnalysis(), X, labels, cv=cv)
    assert list(checked.predictions.sort_values("row")["predicted"]) == list(expected)
    assert_allclose(checked.table["score"], np.mean(expected != labels))


def test_failures_are_counted_and_reported():
    model = rs.OLS(*linear())
    with pytest.warns(rs.ResampleWarning, match="1 of 8 fits failed"):
        checked = rs.cross_validate(model, {"full": None, "<b>": spy(needs_row_zero)}, cv=4)
    assert checked.failures[["procedure", "error"]].values.tolist() == [
        ["<b>", "ArithmeticError: no row zero"]
    ]
    assert list(checked.scores["<b>"].isna()) == [k == checked.failures.split[0] for k in range(4)]
    assert "no row zero" in checked.summary().as_text()
    assert "<b>" not in checked._repr_html_()
    with pytest.warns(rs.ResampleWarning):
        stable = rs.StabilitySelection(spy(needs_row_zero), n_splits=10).fit(model)
    assert 0 < len(stable.failures) < 10
    assert (stable.frequencies == 1).all(axis=None)
    with pytest.warns(rs.ResampleWarning, match="p-values of 1"):
        assert len(rs.split_inference(model, spy(needs_row_zero), 10).failures)
    with pytest.raises(ValueError, match=r"Every resample failed.*'absent'"):
        rs.cross_validate(model, rs.Stepwise(keep="absent"))


def test_a_procedure_that_always_fails_leaves_the_others():
    with pytest.warns(rs.ResampleWarning, match="saturated"):
        checked = rs.cross_validate(rs.OLS(*linear(30, 60)), [None, QUICK_LASSO], cv=3)
    assert list(checked.table["score"].isna()) == [True, False]
    assert "full" in checked.summary().as_text()


def test_inner_groups_follow_the_rows():
    y, X = linear()
    data = X.assign(y=y, site=np.arange(80) // 5, x2=X.x2.mask(X.index == 3))
    model, labels = rs.OLS.from_formula("y ~ . - site", data), np.arange(79) % 2
    selector = rs.LassoCV(cv=rs.Folds(3, groups="site"))
    checked, complete = rs.cross_validate(model, selector, cv=labels), data.dropna()
    fit = selector.fit(rs.OLS.from_formula("y ~ . - site", complete[labels == 1]))
    assert_allclose(checked.predictions.query("split == 0").predicted, fit.predict(complete[::2]))


# Workers


def test_any_number_of_workers_gives_the_same():
    model = rs.OLS(*linear())
    one, two = (rs.cross_validate(model, [None, QUICK_LASSO], n_jobs=n) for n in (1, 2))
    assert_frame_equal(one.scores, two.scores, check_exact=True)
    assert_frame_equal(one.predictions, two.predictions, check_exact=True)


def test_workers_start_no_threads():
    seen, model = [], rs.OLS(*linear())
    selector = spy(lambda _: seen.append((threading.get_ident(), thread_count())))
    rs.cross_validate(model, selector, n_jobs=1)
    assert set(seen) == {(threading.get_ident(), 1)}
    seen.clear()
    rs.cross_validate(model, selector, n_jobs=2)
    assert {count for _, count in seen} == {1}
    assert threading.get_ident() not in dict(seen)


def test_resamples_use_every_thread_by_default(monkeypatch):
    monkeypatch.setattr("regselect._executor.thread_count", lambda: 2)
    seen, model = set(), rs.OLS(*linear())
    selector = spy(lambda _: seen.add(threading.get_ident()))
    with joblib.parallel_config(n_jobs=1):
        rs.cross_validate(model, selector)
    assert seen == {threading.get_ident()}
    seen.clear()
    rs.cross_validate(model, selector)
    assert seen and threading.get_ident() not in seen


def test_workers_get_neither_the_frame_nor_the_environment():
    y, X = linear()
    lock = threading.Lock()

    def local(x):
        return x * (not lock.locked())

    model = rs.OLS.from_formula("y ~ local(x0) + x1", X.assign(y=y, note="private"))
    assert b"private" not in pickle.dumps(procedures.slim(model))


def test_dask_gets_the_data_once(monkeypatch):
    from distributed import Client, LocalCluster

    y, X = linear(n=200, p=20)
    model, sent = rs.OLS.from_formula("y ~ .", X.assign(y=y)), []
    expected = rs.cross_validate(model, QUICK_LASSO, cv=20, n_jobs=1)

    def counted(design):
        sent.append(design.exog.values.shape)
        return vars(design)

    monkeypatch.setattr(type(model.dataset), "__getstate__", counted, raising=False)
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            checked = rs.cross_validate(model, QUICK_LASSO, cv=20)
        (tasks,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert tasks > 1
    assert sent == [(200, 20)]
    assert_frame_equal(checked.scores, expected.scores, check_exact=True)


# Averaging


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_average_equals_one_made_from_statsmodels(criterion):
    y, X = linear(p=3)
    y = y - 1.9 * X.x0 + 0.8 * X.x1
    fits = [ols(y, X[list(own)]) for size in range(4) for own in combinations(X, size)]
    weights = np.exp([-getattr(fit, criterion) / 2 for fit in fits])
    weights /= weights.sum()
    params, bse = (pd.DataFrame([getattr(f, k) for f in fits]).fillna(0) for k in ("params", "bse"))
    mean = weights @ params
    averaged = rs.average(rs.Bruteforce(top=8).fit(rs.OLS(y, X)), criterion=criterion)
    assert_allclose(averaged.params, mean)
    assert_allclose(averaged.bse, np.sqrt(weights @ (bse**2 + (params - mean) ** 2)))
    assert_allclose(averaged.term_weights[X.columns], weights @ (params[X.columns] != 0))
    assert_allclose(averaged.predict(X), sm.add_constant(X) @ mean)
    assert_allclose(averaged.conf_int()[1], mean + stats.norm.ppf(0.975) * averaged.bse.to_numpy())


def test_average_keeps_robust_errors():
    y, X = linear()
    best = rs.Bruteforce(top=1).fit(rs.OLS(y, X), cov_type="HC1")
    peer = sm.OLS(y, sm.add_constant(X[best.selected])).fit(cov_type="HC1")
    assert_allclose(rs.average(best).bse, peer.bse)


def test_average_of_logits_averages_probabilities(tmp_path):
    y, X = linear(p=3)
    y = (y > 0).astype(int)
    model = rs.Logit(y, X)
    rs.Bruteforce(top=3).fit(model).save(tmp_path / "best")
    with pytest.raises(ValueError, match="Pass model="):
        rs.average(rs.load(tmp_path / "best"))
    averaged = rs.average(rs.load(tmp_path / "best"), model=model)
    fits = [sm.Logit(y, sm.add_constant(X[list(own)])).fit(disp=0) for own in averaged.models.terms]
    expected = averaged.weights.to_numpy() @ [fit.predict() for fit in fits]
    assert_allclose(averaged.predict(X), expected, atol=1e-8)
    assert list(averaged.predict(X, "class")) == list(expected > 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: rs.cross_validate(m, []), "empty"),
        (lambda m: rs.cross_validate(m, [rs.LassoCV]), "Expected a selector"),
        (lambda m: rs.cross_validate(m.fit(), "full"), "takes a regselect model"),
        (lambda m: rs.cross_validate(m, "full", n_jobs=0), "n_jobs"),
        (lambda m: rs.cross_validate(m, "full", scoring="auc"), "classes"),
        (lambda m: rs.StabilitySelection(threshold=80), "threshold"),
        (lambda m: rs.StabilitySelection(max_false=1, bootstrap=True), "half-samples"),
        (lambda m: rs.StabilitySelection(max_false=0.01).fit(m), "no column"),
        (lambda m: rs.average(m.fit()), "Bruteforce"),
        (lambda m: rs.split_inference(m, "full", n_splits=0), "n_splits"),
        (lambda m: rs.double_selection(m, "absent"), "not a term"),
        (lambda m: rs.double_selection(rs.OLS(m.endog, m.exog[:, [1, 1, 2]]), "x1"), "combination"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(rs.OLS(*linear()))


def test_weights_follow_the_criterion_of_the_search_or_the_comparison():
    model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    averaged = rs.average(rs.Bruteforce("bic").fit(model))
    likelihoods = np.exp(-(averaged.models["bic"] - averaged.models["bic"].min()) / 2)
    assert_allclose(averaged.weights, likelihoods / likelihoods.sum())
    assert_allclose(rs.compare(averaged.fits, "bic")["weight"], averaged.weights)


def test_the_seed_shuffles_the_folds_of_a_number():
    model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    scores = rs.cross_validate(model, "full", cv=3, seed=7).scores
    assert scores.equals(rs.cross_validate(model, "full", cv=rs.Folds(3, seed=7)).scores)
    assert not scores.equals(rs.cross_validate(model, "full", cv=3).scores)


def test_summaries_show_the_direction_of_differences_and_even_decimals():
    model = rs.OLS.from_formula("y ~ bmi + age", rs.datasets.load_diabetes())
    assert "\na - b " in str(rs.cross_validate(model, {"a": None, "b": None}, cv=2).summary())
    checked = rs.validate(model, n_boot=2)
    checked.table.loc["r2", "optimism"] = 4.01e-4
    assert " 0.0004 " in str(checked.summary())
    with pytest.raises(TypeError, match="validate takes a list"):
        rs.cross_validate([model, model], "full")
