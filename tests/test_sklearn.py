"""The scikit-learn adapter."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import regselect as rs
from regselect.sklearn import SelectionClassifier, SelectionRegressor

BEST = ["sex", "bmi", "map", "hdl", "ltg"]


@pytest.fixture
def diabetes():
    X = rs.datasets.load_diabetes()
    return X, X.pop("y")


@pytest.mark.filterwarnings("ignore:No features were selected", "ignore:Skipping check")
@pytest.mark.parametrize(
    "estimator",
    [
        SelectionRegressor(),
        SelectionRegressor(rs.Bruteforce("bic", max_size=2)),  # Two checks have 15 rows of 30.
        SelectionClassifier(rs.Stepwise()),
        SelectionClassifier(rs.LassoCV(cv=3, alphas=[0.1, 0.01])),
    ],
    ids=["lasso", "bruteforce", "stepwise classifier", "lasso classifier"],
)
def test_scikit_learns_own_checks(estimator):
    outcomes = check_estimator(estimator, on_fail=None)
    assert len(outcomes) > 40
    failed = {o["check_name"]: o["exception"] for o in outcomes if o["status"] == "failed"}
    # Random folds differ between weighted and repeated rows. A test below fixes the folds.
    draws_folds = isinstance(estimator.selector, rs.PenalizedCV | None)
    assert {k: e for k, e in failed.items() if not (draws_folds and "equivalence" in k)} == {}


def test_a_refit_is_the_linear_regression_of_its_support(diabetes):
    X, y = diabetes
    fitted = SelectionRegressor(rs.Bruteforce("bic")).fit(X, y)
    expected = LinearRegression().fit(X[BEST], y)
    assert fitted.get_feature_names_out().tolist() == BEST
    assert_array_equal(fitted.get_support(), X.columns.isin(BEST))
    assert_array_equal(fitted.transform(X), X[BEST])
    assert_allclose(fitted.coef_[fitted.support_], expected.coef_)
    assert_allclose(fitted.intercept_, expected.intercept_)
    assert_allclose(fitted.predict(X), expected.predict(X[BEST]))
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_shrunken_fit_is_scikit_learns_lasso(diabetes, convert):
    X, y = StandardScaler().fit_transform(diabetes[0]), diabetes[1]
    fitted = SelectionRegressor(rs.LassoCV(alphas=[3.0], cv=3)).fit(convert(X), y)
    assert_allclose(fitted.coef_, Lasso(3.0, tol=1e-12).fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_a_constant_column_does_not_shift_the_support(diabetes, convert):
    X, y = diabetes
    X.insert(2, "flat", 7.0)
    fitted = SelectionRegressor(rs.Bruteforce("bic")).fit(convert(X), y)
    assert X.columns[fitted.support_].tolist() == BEST
    assert_allclose(X.to_numpy() @ fitted.coef_ + fitted.intercept_, fitted.predict(convert(X)))


def test_options_name_the_columns_of_a_frame(diabetes):
    fitted = SelectionRegressor(rs.Stepwise("bic", keep="age")).fit(*diabetes)
    assert "age" in fitted.set_output(transform="pandas").transform(diabetes[0]).columns


def test_rows_and_weights_are_matched_by_position(diabetes):
    X, y = diabetes
    weights = pd.Series(np.arange(len(y)) % 3 + 1, index=y.index[::-1])
    fitted = SelectionRegressor(rs.Stepwise()).fit(
        X, y.set_axis(weights.index), freq_weights=weights
    )
    kept = X.loc[:, fitted.support_]
    expected = LinearRegression().fit(kept, y, sample_weight=weights.to_numpy())
    assert_allclose(fitted.predict(X), expected.predict(kept))


def test_a_grid_search_reaches_the_selectors_options(diabetes):
    selector, folds = rs.Stepwise(), KFold(3)
    pipeline = make_pipeline(StandardScaler(), SelectionRegressor(selector), LinearRegression())
    grid = {"selectionregressor__selector__max_size": [1, 3]}
    search = GridSearchCV(pipeline, grid, cv=folds).fit(*diabetes)
    direct = [
        cross_val_score(SelectionRegressor(rs.Stepwise(max_size=k)), *diabetes, cv=folds).mean()
        for k in (1, 3)
    ]
    assert_allclose(search.cv_results_["mean_test_score"], direct)
    assert search.best_estimator_[1].support_.sum() == 3
    assert selector.max_size is None


def test_a_selector_and_its_options_can_be_set_together():
    estimator = SelectionRegressor().set_params(selector__top=3, selector=rs.Bruteforce("bic"))
    assert clone(estimator).selector == rs.Bruteforce("bic", top=3)
    assert SelectionRegressor().set_params(selector__cv=4).selector == rs.LassoCV(cv=4)
    with pytest.raises(ValueError, match="'depth'"):
        estimator.set_params(selector__depth=3)


def test_two_classes_match_statsmodels():
    data = rs.datasets.load_breast_cancer()
    X, y = data.drop(columns="diagnosis").iloc[:, :6], data["diagnosis"]
    fitted = SelectionClassifier(rs.Stepwise("bic")).fit(X, y)
    expected = sm.Logit(y == "malignant", sm.add_constant(fitted.transform(X))).fit(disp=0)
    assert fitted.classes_.tolist() == ["benign", "malignant"]
    assert_allclose(fitted.predict_proba(X)[:, 1], expected.predict(), atol=1e-7)
    assert_array_equal(fitted.predict(X) == "malignant", expected.predict() > 0.5)


def test_three_classes_have_a_row_of_coefficients_each():
    X, y = load_iris(return_X_y=True)
    fitted = SelectionClassifier(rs.Stepwise(max_size=1)).fit(X[:, :2], y)
    expected = sm.MNLogit(y, sm.add_constant(X[:, 0])).fit(disp=0)
    assert_allclose(fitted.predict_proba(X[:, :2]), expected.predict(), atol=1e-7)
    assert_allclose(fitted.coef_[:, 0], [0, *expected.params[1]], rtol=1e-6)


def test_a_discriminant_matches_scikit_learns():
    X, y = load_iris(return_X_y=True)
    fitted = SelectionClassifier(rs.Stepwise(max_size=2), rs.FDA).fit(X, y)
    kept = fitted.transform(X)
    assert_array_equal(fitted.predict(X), LinearDiscriminantAnalysis().fit(kept, y).predict(kept))
    assert_allclose(X @ fitted.coef_.T + fitted.intercept_, fitted.results_.scores())


def test_another_model_class(diabetes):
    X, y = diabetes
    model = partial(rs.GLM, family=sm.families.Poisson())
    fitted = SelectionRegressor(rs.Stepwise(max_size=2), model).fit(X, y)
    expected = sm.Poisson(y, sm.add_constant(fitted.transform(X))).fit(disp=0)
    assert_allclose(fitted.predict(X), expected.predict(), rtol=1e-6)


def test_what_is_not_a_selector_is_refused(diabetes):
    with pytest.raises(TypeError, match="regselect selector"):
        SelectionRegressor(Lasso()).fit(*diabetes)


@pytest.mark.parametrize("names", [["bmi", "ltg"], ["sex", "bmi", "map", "tc", "ldl", "ltg"]])
def test_coefficients_line_up_after_a_selector_restricts_the_model(names):
    class Restricting(rs.Selector):
        def select(self, model):
            return rs.Stepwise(keep=names).select(model.restrict(names))

    X = rs.datasets.load_diabetes()
    y = X.pop("y")
    fitted = SelectionRegressor(Restricting()).fit(X, y)
    assert fitted.get_feature_names_out().tolist() == names
    assert_allclose(X @ fitted.coef_ + fitted.intercept_, rs.OLS(y, X[names]).fit().fittedvalues)
