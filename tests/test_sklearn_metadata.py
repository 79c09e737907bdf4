"""Weights, groups and decisions in the scikit-learn estimators."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regselect as rs
from regselect.sklearn import SelectionClassifier, SelectionRegressor

rng = np.random.default_rng(1)
X, GROUPS, COUNTS = rng.normal(size=(120, 3)), np.arange(120) // 6, rng.integers(0, 4, 120)
Y = X[:, 0] - X[:, 1] + rng.normal(size=20)[GROUPS] + rng.normal(size=120)
EVENT, THREE = 1 * (Y > 0), np.digitize(Y, [-0.7, 0.7])
EVERYTHING = rs.Stepwise(keep=["x1", "x2", "x3"])


@pytest.mark.parametrize(("kind", "y"), [(SelectionRegressor, Y), (SelectionClassifier, EVENT)])
def test_weights_repeat_rows_on_the_same_folds(kind, y):
    rows, folds = np.repeat(np.arange(120), COUNTS), GROUPS % 3
    weighted = kind(rs.LassoCV(cv=folds)).fit(X, y, sample_weight=COUNTS)
    assert_allclose(
        weighted.coef_, kind(rs.LassoCV(cv=folds[rows])).fit(X[rows], y[rows]).coef_, 1e-5
    )


def test_normalized_weights_average_one():
    weights = COUNTS / COUNTS.sum()
    fitted = SelectionRegressor(EVERYTHING).fit(X, Y, weights)
    assert_allclose(fitted.results_.nobs, np.count_nonzero(COUNTS))
    assert_allclose(fitted.coef_, LinearRegression().fit(X, Y, weights).coef_)
    boosted = AdaBoostClassifier(SelectionClassifier(rs.Stepwise()), n_estimators=3).fit(X, EVENT)
    assert_allclose([own.results_.nobs for own in boosted.estimators_], 120)


def test_a_class_without_weight_keeps_its_column():
    fitted = SelectionClassifier(EVERYTHING).fit(X, THREE, sample_weight=THREE > 0)
    assert_array_equal(fitted.predict_proba(X)[:, 0], 0)
    assert_allclose(softmax(fitted.decision_function(X), axis=1), fitted.predict_proba(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": COUNTS, "freq_weights": COUNTS}, "Pass one of them"),
        ({"sample_weight": -COUNTS}, "negative"),
        ({"groups": "clinic"}, "a label for each of the 120 rows"),
        ({}, "GroupKFold needs groups"),
    ],
)
def test_bad_metadata_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        SelectionRegressor(rs.LassoCV(cv=GroupKFold(3))).fit(X, Y, **options)


def test_groups_reach_the_errors_and_the_splitter():
    groups = pd.Series(GROUPS, index=np.arange(120)[::-1])
    fitted = SelectionRegressor(EVERYTHING).fit(X, Y, groups=groups)
    expected = sm.OLS(Y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": GROUPS})
    assert_allclose(fitted.results_.bse, expected.bse)
    tuned = SelectionRegressor(rs.LassoCV(cv=GroupKFold(3))).fit(X, Y, groups=groups).results_
    direct = rs.LassoCV(cv=GroupKFold(3).split(X, Y, GROUPS)).fit(rs.OLS(Y, X))
    assert_allclose(tuned.fold_scores, direct.fold_scores)


def test_a_mixed_model():
    fitted = SelectionRegressor(EVERYTHING, rs.MixedLM).fit(X, Y, groups=GROUPS)
    expected = sm.MixedLM(Y, sm.add_constant(X), GROUPS).fit(reml=False)
    assert_allclose([fitted.intercept_, *fitted.coef_], expected.fe_params, atol=1e-4)
    assert_allclose(fitted.predict(X), expected.predict(), atol=1e-3)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_a_conditional_logit_with_a_column_that_is_constant_in_each_set():
    wide = np.c_[GROUPS, X]
    fitted = SelectionClassifier(rs.Stepwise(keep=["x2", "x3", "x4"]), rs.ConditionalLogit)
    fitted.fit(wide, EVENT, groups=GROUPS)
    expected = sm.ConditionalLogit(EVENT, X, groups=GROUPS).fit(method="newton", disp=0).params
    assert_array_equal(fitted.transform(wide), X)
    assert_allclose(fitted.decision_function(wide), X @ expected, atol=1e-5)
    with pytest.raises(ValueError, match="Use decision_function"):
        fitted.predict(wide)


@pytest.mark.parametrize("model", [None, rs.MNLogit, rs.FDA, rs.OrderedModel])
@pytest.mark.parametrize("y", [EVENT, THREE])
def test_decisions_give_the_probabilities(model, y):
    fitted = SelectionClassifier(EVERYTHING, model).fit(X, y)
    decisions = fitted.decision_function(X)
    decisions = np.c_[0 * decisions, decisions] if y is EVENT else decisions
    assert_allclose(softmax(decisions, axis=1), fitted.predict_proba(X), atol=1e-12)


def test_a_partial_of_the_ordered_model_keeps_the_order_of_classes():
    codes = np.unique(THREE, return_inverse=True)[1]
    named = pd.Series(pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True))
    expected = rs.OrderedModel(codes, X, distr="logit").fit().params.to_numpy()[: X.shape[1]]
    for y in codes, named:
        fitted = SelectionClassifier(EVERYTHING, partial(rs.OrderedModel, distr="logit")).fit(X, y)
        assert_allclose(fitted.coef_[0], expected, atol=1e-8)


def test_metadata_is_routed():
    folds, given = GroupKFold(3), {"groups": GROUPS, "sample_weight": COUNTS + 1}
    with sklearn.config_context(enable_metadata_routing=True):
        last = SelectionRegressor(rs.LassoCV(cv=folds)).set_fit_request(sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, last)
        r2 = get_scorer("r2").set_score_request(sample_weight=True)
        found = cross_validate(pipeline, X, Y, cv=folds, scoring=r2, params=given)["test_score"]
        grid = {"selectionregressor__selector__rule": ["min"]}
        search = GridSearchCV(pipeline, grid, cv=folds, scoring=r2).fit(X, Y, **given)
        final = LinearRegression().set_fit_request(sample_weight=True)
        middle = make_pipeline(last, final).fit(X, Y, **given)[0]
    model = rs.OLS(Y, X, groups=GROUPS, freq_weights=COUNTS + 1)
    expected = rs.cross_validate(model, rs.LassoCV(cv=folds), folds, "r2").scores.squeeze()
    assert_allclose(found, expected, rtol=1e-6)
    assert_allclose(search.best_score_, expected.mean(), rtol=1e-6)
    assert middle.results_.nobs == model.nobs
