"""scikit-learn's scorers, the Brier score, and several scores at once."""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

import regselect as rs

FOLDS = KFold(3, shuffle=True, random_state=0)
LOGISTIC = LogisticRegression(C=1e12, solver="newton-cg", tol=1e-10)
rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3))
Y = X[:, 0] - X[:, 1] + rng.normal(size=150)
EVENT, THREE, COUNTS = 1 * (Y > 0.5), np.digitize(Y, [-0.7, 0.7]), rng.integers(1, 4, 150)
TEXT = np.array(["no", "yes"])[EVENT]
BOTH = {"full": None, "one": rs.Stepwise(max_size=1)}


def ours(model, scoring):
    return rs.cross_validate(model, "full", FOLDS, scoring).scores["full"]


def theirs(estimator, y, scoring, **options):
    return cross_val_score(estimator, X, y, cv=FOLDS, scoring=scoring, **options)


@pytest.mark.parametrize(
    ("kind", "estimator", "y", "names"),
    [
        (rs.OLS, LinearRegression(), Y, "r2 neg_root_mean_squared_error"),
        (rs.OLS, LinearRegression(), np.c_[Y, Y**2], "r2"),
        (rs.Logit, LOGISTIC, EVENT, "roc_auc neg_log_loss accuracy f1 average_precision"),
        (rs.MNLogit, LOGISTIC, THREE, "roc_auc_ovr neg_log_loss f1_macro top_k_accuracy"),
        (rs.FDA, LinearDiscriminantAnalysis(), EVENT, "roc_auc average_precision"),
    ],
)
def test_names_equal_cross_val_score(kind, estimator, y, names):
    checked = rs.cross_validate(kind(y, X), "full", FOLDS, names.split())
    for name in names.split():
        assert_allclose(checked.scores[name]["full"], theirs(estimator, y, name), rtol=1e-6)


@pytest.mark.parametrize(
    "labels", [TEXT, pd.Categorical(EVENT + 1), pd.Categorical.from_codes(EVENT, ["z", "a"])]
)
@pytest.mark.parametrize("name", ["recall", "average_precision", "neg_brier_score"])
def test_a_named_scorer_takes_the_event_as_positive(labels, name):
    for scoring in name, metrics.get_scorer(name):
        assert_allclose(ours(rs.Logit(labels, X), scoring), theirs(LOGISTIC, EVENT, name), 1e-6)


@pytest.mark.parametrize("order", [["no", "yes"], ["yes", "no"]])
def test_a_made_scorer_sees_the_users_labels(order):
    made = metrics.make_scorer
    for scorer in (
        made(metrics.fbeta_score, beta=2, pos_label="no"),
        made(metrics.average_precision_score, response_method="decision_function", pos_label="no"),
        made(metrics.log_loss, response_method="predict_proba", greater_is_better=False),
        lambda estimator, X, y: np.mean((estimator.predict(X) == "yes") & (y == "no")),
    ):
        found = ours(rs.Logit(pd.Categorical(TEXT, order), X), scorer)
        assert_allclose(found, theirs(LOGISTIC, TEXT, scorer), rtol=1e-6)


def test_weights_reach_the_scorer():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = metrics.get_scorer("f1").set_score_request(sample_weight=True)
        estimator = sklearn.clone(LOGISTIC).set_fit_request(sample_weight=True)
        expected = theirs(estimator, EVENT, scorer, params={"sample_weight": COUNTS})
    assert_allclose(ours(rs.Logit(EVENT, X, freq_weights=COUNTS), "f1"), expected)


def test_the_brier_score_is_scikit_learns_even_for_counts():
    assert_allclose(ours(rs.Logit(TEXT, X), "brier"), -theirs(LOGISTIC, EVENT, "neg_brier_score"))
    counts = rs.Logit(np.c_[COUNTS, 3 - COUNTS], X)
    assert_allclose(ours(counts, "brier"), -ours(counts, "neg_brier_score"))
    assert_allclose(ours(counts, "auc"), ours(counts, "roc_auc"))
    assert_allclose(ours(rs.MNLogit(THREE, X), "brier"), ours(rs.MNLogit(THREE, X), "mse"))


def test_tuning_takes_the_highest_score():
    alphas = [1.0, 0.3, 0.01]
    fit = rs.LassoCV(alphas=alphas, cv=FOLDS, scoring="r2", standardize=False).fit(rs.OLS(Y, X))
    expected = [theirs(Lasso(alpha, tol=1e-12), Y, "r2").mean() for alpha in alphas]
    assert_allclose(fit.cv_table["score"], expected, atol=1e-6)
    assert fit.alpha == alphas[np.argmax(expected)]


def test_several_scores_equal_each_alone(tmp_path):
    run = partial(rs.cross_validate, rs.Logit(TEXT, X), BOTH, 3, permutations=2)
    scorings = {"area": "auc", "loss": "deviance", "f1": "f1"}
    run(scorings).save(tmp_path / "several")
    several = rs.load(tmp_path / "several")
    for name, scoring in scorings.items():
        part, alone = several.only(name), run(scoring)
        assert_frame_equal(part.table.drop(columns="time"), alone.table.drop(columns="time"))
        for frame in "scores", "comparisons", "permutation_scores", "predictions":
            assert_frame_equal(getattr(part, frame), getattr(alone, frame))
        assert f"Paired differences in {name}" in several.summary().as_text()
    assert [ax.get_xlabel() for ax in several.plot().axes] == [f"Held-out {n}" for n in scorings]


def test_several_scores_share_their_fits():
    seen = []

    class Counting(rs.Selector):
        def select(self, model):
            seen.append(model.nobs)
            return rs.Stepwise().select(model)

    checked = rs.cross_validate(
        rs.OLS(Y, X), Counting(), 3, ["mse", "r2", metrics.max_error], n_jobs=1
    )
    assert len(seen) == 3
    assert checked.scoring == ["mse", "r2", "max_error"]
    assert checked.only("r2").comparisons.empty


def test_a_score_that_fails_in_a_fold_spares_the_others():
    folds = np.where((EVENT == 0) & (np.arange(150) < 20), 2, np.arange(150) % 2)
    with pytest.warns(UserWarning, match="1 of 3 fits have no auc"):
        checked = rs.cross_validate(rs.Logit(EVENT, X), "full", folds, ["auc", "brier"])
    assert checked.scores.count().tolist() == [2, 3]
    assert checked.failures["split"].tolist() == [2]


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ([], "empty"),
        ({"size": "mse"}, "two columns called 'size'"),
        (["mse", "rocauc"], "get_scorer_names"),
        (["mse", "roc_auc"], "'roc_auc' failed on every split"),
        ("accuracy", "'accuracy' failed on held-out rows"),
        ("brier", "needs a response with classes"),
    ],
)
def test_unsuitable_scores_are_refused(scoring, message):
    with pytest.raises(ValueError, match=message):
        rs.cross_validate(rs.OLS(Y, X), "full", 3, scoring)


def test_what_cannot_be_tuned_by_is_refused():
    with pytest.raises(ValueError, match="cross_validate takes several"):
        rs.LassoCV(scoring=["mse", "mae"])
    with pytest.raises(ValueError, match="'concordance'"):
        rs.LassoCV(scoring="r2").fit(rs.PHReg(np.exp(Y), X, status=EVENT))
    with pytest.raises(TypeError, match="takes no sample_weight"):
        rs.LassoCV(scoring="neg_max_error").fit(rs.OLS(Y, X, var_weights=COUNTS))
    with pytest.raises(TypeError, match="cannot read it"):
        rs.LassoCV(scoring=lambda estimator, X, y: X[:, 0].mean()).fit(rs.OLS(Y, X))


def test_the_absence_of_scikit_learn_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "regselect.selection.sklearn_scorers", raising=False)
    monkeypatch.delattr(rs.selection, "sklearn_scorers", raising=False)
    assert rs.LassoCV(scoring="brier").scoring == "brier"
    with pytest.raises(ImportError, match=r"regselect\[sklearn\]"):
        rs.LassoCV(scoring="r2")
