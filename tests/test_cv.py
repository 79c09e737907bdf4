"""Tuning by cross-validation and by criteria, against loops that fit one model at a time."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import linear_model, metrics, model_selection

import regselect as rs

ROWS = 90
FAMILIES = ["OLS", "Logit", "Poisson", "NegativeBinomial", "MNLogit", "PHReg"]
FOLDS = np.arange(ROWS) % 3
ALPHAS = [0.2, 0.08, 0.03]


def frame(family):
    rng = np.random.default_rng(2)
    z = rng.normal(size=(ROWS, 5)) + 0.5 * rng.normal(size=(ROWS, 1))
    signal = z[:, :3] @ [0.8, -0.5, 0.2]
    y = {
        "OLS": signal + rng.normal(size=ROWS),
        "Logit": rng.binomial(1, special.expit(signal)),
        "Poisson": rng.poisson(np.exp(signal)),
        "NegativeBinomial": rng.poisson(rng.gamma(1, np.exp(1 + signal))),
        "MNLogit": np.digitize(signal + rng.normal(size=ROWS), [-0.5, 0.5]),
        "PHReg": np.ceil(20 * rng.exponential(np.exp(-signal))),
    }[family]
    data = pd.DataFrame(z * [1, 10, 0.1, 1, 5], columns=list("abcde"))
    extra = {"event": rng.random(ROWS) < 0.7, "w": rng.integers(1, 4, ROWS)}
    return data.assign(y=y, shift=0.2 * rng.normal(size=ROWS), **extra)


def model_of(family, data=None, plain=False):
    options = {"status": "event"} if family == "PHReg" else {}
    if not plain:
        options |= {"freq_weights": "w"} | ({} if family == "MNLogit" else {"offset": "shift"})
    data = frame(family) if data is None else data
    return getattr(rs, family).from_formula("y ~ a + b + c + d + e", data, **options)


def deviance(family, fit, train, test):
    y, mean = test["y"].to_numpy(), fit.predict(test).to_numpy()
    if family == "PHReg":
        models = (model_of(family, rows) for rows in (train, pd.concat([train, test])))
        part, whole = (model.loglike(fit.params_full) for model in models)
        return 2 * (part - whole) / test["w"].sum()
    if family == "NegativeBinomial":
        size = 1 / fit.dispersion
        each = -2 * stats.nbinom.logpmf(y, size, size / (size + mean))
    elif family == "MNLogit":
        each = -2 * np.log(mean[np.arange(len(y)), y])
    else:
        kind = getattr(sm.families, {"OLS": "Gaussian", "Logit": "Binomial"}.get(family, family))
        each = kind().resid_dev(y, mean) ** 2
    return np.average(each, weights=test["w"])


def naive_scores(family, score, plain=False, **options):
    """By fold and alpha."""
    data, scores = frame(family), []
    for fold in range(3):
        train, test = data[fold != FOLDS], data[fold == FOLDS]
        model = model_of(family, train, plain)
        fits = [model.fit_regularized(alpha=alpha, **options) for alpha in ALPHAS]
        scores.append([score(family, fit, train, test) for fit in fits])
    return np.array(scores)


def assert_equals_naive_loop(family, **options):
    model, scores = model_of(family), naive_scores(family, deviance, **options)
    fit = rs.PenalizedCV(alphas=ALPHAS, cv=FOLDS, **options).fit(model)
    assert_allclose(fit.fold_scores.T, scores, rtol=1e-4)
    assert_allclose(fit.cv_table["score"], scores.mean(axis=0), rtol=1e-4)
    assert_allclose(fit.cv_table["se"], stats.sem(scores), rtol=1e-2)
    assert fit.alpha == ALPHAS[scores.mean(axis=0).round(9).argmin()]
    final = model.fit_regularized(alpha=fit.alpha, **options)
    assert_allclose(fit.params, final.params, atol=1e-6)


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_lasso_equals_a_naive_loop(family, refit):
    assert_equals_naive_loop(family, refit=refit)


@pytest.mark.parametrize(
    "options",
    [
        {"L1_wt": 0.0},
        {"L1_wt": 0.5},
        {"L1_wt": 0.5, "refit": True},
        {"standardize": False},
        {"method": "adaptive"},
        {"method": "mcp"},
        {"method": "l1_half"},
        {"keep": "e", "lower": -0.01},
    ],
    ids=str,
)
@pytest.mark.parametrize("family", ["OLS", "Logit"])
def test_other_penalties_equal_a_naive_loop(family, options):
    assert_equals_naive_loop(family, **options)


def test_unstandardized_scores_equal_scikit_learn():
    data, splitter = frame("OLS"), model_selection.KFold(4)
    peer = linear_model.LassoCV(alphas=ALPHAS, cv=splitter, tol=1e-12)
    peer.fit(data[list("abcde")], data["y"])
    selector = rs.LassoCV(alphas=ALPHAS, cv=splitter, standardize=False)
    assert_allclose(selector.fit(model_of("OLS", plain=True)).fold_scores, peer.mse_path_)


def harrell(fit, test):
    time, event, risk = (np.asarray(part) for part in (test["y"], test["event"], fit.predict(test)))
    later = (time > time[:, None]) | ((time == time[:, None]) & ~event)
    return ((np.sign(risk[:, None] - risk) + 1) / 2)[later & event[:, None]].mean()


def by_metric(metric, which="mean"):
    return lambda fit, test: metric(test["y"], fit.predict(test, which))


@pytest.mark.parametrize(
    ("family", "scoring", "score"),
    [
        ("OLS", "mae", by_metric(metrics.mean_absolute_error)),
        ("OLS", metrics.max_error, by_metric(metrics.max_error)),
        ("Poisson", "mse", by_metric(metrics.mean_squared_error)),
        ("Logit", "error", by_metric(metrics.zero_one_loss, "class")),
        ("Logit", "auc", by_metric(metrics.roc_auc_score)),
        ("MNLogit", "error", by_metric(metrics.zero_one_loss, "class")),
        ("MNLogit", "auc", by_metric(lambda *a: metrics.roc_auc_score(*a, multi_class="ovr"))),
        ("PHReg", "concordance", harrell),
    ],
)
def test_scorings(family, scoring, score):
    means = naive_scores(family, lambda _, fit, __, test: score(fit, test), True).mean(axis=0)
    fit = rs.LassoCV(alphas=ALPHAS, cv=FOLDS, scoring=scoring).fit(model_of(family, plain=True))
    assert_allclose(fit.cv_table["score"], means, rtol=1e-5)
    costs = -means if scoring in ("auc", "concordance") else means
    assert fit.alpha == ALPHAS[costs.round(9).argmin()]


def test_the_one_standard_error_rule():
    fit = rs.LassoCV(rule="1se").fit(model_of("OLS"))
    table = fit.cv_table
    best = table.loc[table["score"].idxmin()]
    assert fit.alpha == table["alpha"][table["score"] <= best["score"] + best["se"]].max()
    assert fit.alpha > fit.alpha_min == best["alpha"]


def test_the_mixing_ratio_is_tuned_too():
    model = model_of("OLS")
    fit = rs.ElasticNetCV(L1_wt=[0.2, 1.0], refit=False).fit(model)
    alone = {mix: rs.PenalizedCV(L1_wt=mix).fit(model).cv_score for mix in (0.2, 1.0)}
    assert fit.L1_wt == min(alone, key=alone.get)
    assert fit.cv_score == pytest.approx(min(alone.values()))


def test_l1_half_takes_the_best_of_three_shares_of_ridge():
    model = model_of("Logit")
    fit = rs.L1HalfCV().fit(model)
    alone = [rs.PenalizedCV(method="l1_half", L1_wt=mix).fit(model) for mix in (1, 0.5, 0.25)]
    best = min(alone, key=lambda own: own.cv_score)
    assert fit.shrunken
    assert (fit.method, fit.L1_wt) == ("l1_half", best.L1_wt)
    assert_allclose(fit.params, best.params, atol=1e-6)


def test_post_lasso_reaches_the_full_model():
    data = frame("OLS")
    fit = rs.PostLassoCV(cv="loo").fit(model_of("OLS", plain=True))
    full = sm.OLS(data["y"], sm.add_constant(data[list("abcde")])).fit()
    last = fit.cv_table.iloc[-1]
    assert last["alpha"] == 0
    assert last["score"] == pytest.approx((full.get_influence().resid_press ** 2).mean())


@pytest.mark.parametrize("selector", [rs.LassoCV, rs.RidgeCV])
def test_a_grid_goes_on_while_its_edge_is_best(selector):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4))
    model = rs.OLS(x @ [1000, 1, 0.01, 0] + 1e-3 * rng.normal(size=60), x)
    fit = selector().fit(model)
    assert len(fit.cv_table) > 100
    assert fit.cv_score < 2e-6  # The noise has a variance of 1e-6.


def test_a_support_too_large_to_refit_cannot_win():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(24, 100))
    fit = rs.ElasticNetCV(cv=4).fit(rs.OLS(3 * x[:, 0] + rng.normal(size=24), x))
    table = fit.cv_table
    assert table["size"].max() >= 24
    assert np.isinf(table["score"][table["size"] >= 23]).all()
    assert fit.df_resid > 0


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_tuning_by_a_criterion_equals_a_naive_loop(family, refit):
    model = model_of(family)
    bics = [model.fit_regularized(alpha=alpha, refit=refit).bic for alpha in ALPHAS]
    fit = rs.PenalizedIC(alphas=ALPHAS, refit=refit).fit(model)
    assert_allclose(fit.ic_table["bic"], bics, rtol=1e-5)
    assert fit.bic == pytest.approx(min(bics))


# Folds


def held_out(folds, family="OLS"):
    splits = folds.split(model_of(family))
    assert all(sorted([*train, *test]) == list(range(ROWS)) for train, test in splits)
    return [test.tolist() for _, test in splits]


def test_folds_are_a_seeded_partition():
    parts = held_out(rs.Folds(4, repeats=2))
    for one_round in (parts[:4], parts[4:]):
        assert sorted(np.concatenate(one_round)) == list(range(ROWS))
    assert {len(part) for part in parts} == {22, 23}
    assert parts[:4] != parts[4:]
    assert parts[:4] == held_out(rs.Folds(4)) != held_out(rs.Folds(4, seed=1))


@pytest.mark.parametrize(("family", "name"), [("Logit", "y"), ("MNLogit", "y"), ("PHReg", "event")])
def test_classes_and_events_are_stratified(family, name):
    labels = frame(family)[name].to_numpy(dtype=int)
    counts = [np.bincount(labels[part]) for part in held_out(rs.Folds(5), family)]
    assert np.ptp(counts, axis=0).max() <= 1


def test_a_continuous_response_is_stratified_by_quantiles():
    thirds = pd.qcut(frame("OLS")["y"], 3, labels=False).to_numpy()
    for part in held_out(rs.Folds(5, stratify=True)):
        assert np.bincount(thirds[part]).tolist() == [6, 6, 6]


def test_a_group_is_never_split():
    groups = np.arange(ROWS) // 7
    parts = held_out(rs.Folds(4, groups=groups))
    assert sum(len(set(groups[part])) for part in parts) == len(set(groups))


def test_random_splits_have_the_size_asked_for():
    assert [len(part) for part in held_out(rs.Folds(test_size=0.3, repeats=3))] == [27] * 3


def test_fold_labels_follow_the_rows_that_are_dropped():
    data = frame("OLS")
    data.loc[[3, 10], "a"] = np.nan
    gaps = rs.LassoCV(cv=FOLDS).fit(model_of("OLS", data))
    clean = rs.LassoCV(cv=np.delete(FOLDS, [3, 10])).fit(model_of("OLS", data.dropna()))
    pd.testing.assert_frame_equal(gaps.cv_table, clean.cv_table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 3 * ROWS + 1}, "more folds"),
        ({"cv": 1}, "cv"),
        ({"cv": "lol"}, "cv"),
        ({"cv": [0, 1, 2]}, "cv"),
        ({"cv": np.zeros(ROWS)}, "fold"),
        ({"alphas": [1, -1]}, "negative"),
        ({"alphas": [np.nan]}, "finite"),
        ({"L1_wt": 2}, "L1_wt"),
        ({"rule": "2se"}, "rule"),
        ({"method": "lars"}, "lars"),
        ({"method": "scad", "gamma": 2}, "gamma"),
        ({"scoring": "auc"}, "classes"),
        ({"scoring": "concordance"}, "concordance"),
        ({"keep": "absent"}, "absent"),
        ({"penalty_factor": [1, 2]}, "penalty_factor"),
        ({"lower": 1}, "allow zero"),
        ({"lower": 0, "refit": True}, "bounds"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        rs.PenalizedCV(**options).fit(model_of("OLS"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "negative"),
        ({"alpha": [1, 2]}, "alpha"),
        ({"alpha": None}, "alpha"),
        ({"alpha": 1, "profile_scale": True}, "profile_scale"),
        ({"alpha": 1, "start_params": [0]}, "start_params"),
        ({"alpha": 1, "L1_wt": [0.5, 1]}, "L1_wt"),
        ({"alpha": 1, "cov_type": "HC0"}, "refit"),
    ],
    ids=str,
)
def test_bad_options_of_one_fit_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        model_of("OLS").fit_regularized(**options)


def test_unknown_keywords_are_errors():
    with pytest.raises(TypeError, match="wieghts"):
        rs.OLS.from_formula("y ~ a", frame("OLS"), wieghts="w")
    with pytest.raises(TypeError, match=r"l1_ratio.*L1_wt"):
        model_of("OLS").fit_regularized(alpha=1, l1_ratio=0.5)


@pytest.mark.parametrize("shape", [(40, 5), (15, 14), (15, 60)])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_leave_one_out_in_closed_form_equals_a_fit_for_each_row(shape, intercept):
    rng = np.random.default_rng(5)
    x = rng.normal(size=shape) * np.geomspace(0.1, 10, shape[1]) + 1
    x[:, 1] = np.arange(len(x)) == 3
    y, weights = x[:, 0] + rng.normal(size=len(x)), rng.uniform(0.5, 2, len(x))
    factor, alphas = rng.uniform(0.5, 2, shape[1]), [10.0, 0.3, 1e-4]
    model = rs.OLS(y, x, intercept=intercept, var_weights=weights)
    results = rs.RidgeCV(alphas=alphas, cv="loo", standardize=False, penalty_factor=factor).fit(
        model
    )
    z = x / np.sqrt(factor)
    for i in range(len(x)):
        rest = np.arange(len(x)) != i
        for k, alpha in enumerate(alphas):
            ridge = linear_model.Ridge(alpha * rest.sum(), fit_intercept=intercept, solver="svd")
            error = y[i] - ridge.fit(z[rest], y[rest], weights[rest]).predict(z[[i]])[0]
            assert_allclose(results.fold_scores.iloc[k, i], weights[i] * error**2, rtol=1e-7)


@pytest.mark.parametrize("family", ["OLS", "Logit"])
def test_setting_the_whole_problem_aside_changes_nothing(family, monkeypatch):
    data = frame(family)[:12].assign(y=np.arange(12) % 2)
    model = getattr(rs, family).from_formula("y ~ .", data)
    selector = rs.PenalizedCV(L1_wt=[0.5, 1.0], cv=3)
    kept = selector.fit(model)
    monkeypatch.setattr("regselect.selection.fold_paths.LONG_JOB", 0)
    rebuilt = selector.fit(model)
    assert_allclose(rebuilt.cv_table, kept.cv_table)
    assert_allclose(rebuilt.params, kept.params, atol=1e-7)


def correlation(observed, predicted):
    return np.corrcoef(observed, predicted + 1e-12 * np.arange(len(predicted)))[0, 1]


@pytest.mark.parametrize(
    ("family", "function", "best"),
    [
        ("Logit", metrics.roc_auc_score, max),
        ("Logit", metrics.log_loss, min),
        ("Logit", lambda y, p: metrics.recall_score(y, p > 0.5), max),
        ("OLS", metrics.r2_score, max),
        ("OLS", correlation, max),
        ("OLS", lambda y, mean: -metrics.mean_squared_error(y, mean), max),
        ("OLS", lambda y, mean: abs(np.mean(y - mean)), min),
        ("Poisson", metrics.mean_poisson_deviance, min),
        ("NegativeBinomial", metrics.mean_poisson_deviance, min),
        ("MNLogit", metrics.log_loss, min),
        ("MNLogit", metrics.roc_auc_score, max),
    ],
)
def test_a_functions_direction_is_read_from_it(family, function, best):
    fit = rs.LassoCV(alphas=ALPHAS, cv=3, scoring=function).fit(model_of(family, plain=True))
    assert fit.cv_table["score"].nunique() > 1
    assert fit.cv_score == pytest.approx(best(fit.cv_table["score"]))


def test_a_weighted_function_chooses_as_the_named_score_does():
    model = model_of("Logit")
    fits = [rs.LassoCV(alphas=ALPHAS, scoring=s).fit(model) for s in ("auc", metrics.roc_auc_score)]
    assert_allclose(*([fit.alpha, fit.cv_score] for fit in fits))


@pytest.mark.parametrize("function", [lambda y, mean: 1.0, lambda y, mean: np.mean(y - mean)])
def test_a_function_without_a_direction_is_only_reported(function):
    model = model_of("OLS", plain=True)
    with pytest.raises(ValueError, match="high or low"):
        rs.LassoCV(scoring=function).fit(model)
    assert rs.cross_validate(model, "full", 3, function).scores.notna().all(axis=None)
