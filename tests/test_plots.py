"""The pictures: what they draw is checked against the results' own figures."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.linear_model import lasso_path
from sklearn.metrics import roc_auc_score, roc_curve

import regselect as rs

pyplot.switch_backend("agg")
ODD_NAMES = ["$x^$", r"_cost $\nope$", "<b>&"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    return rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())


@pytest.fixture(scope="module")
def wide():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(40, 600))
    return rs.OLS(3 * X[:, 500] + generator.normal(size=40), X)


@pytest.fixture(scope="module")
def odd():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(50, 3)), columns=ODD_NAMES)
    return rs.OLS(X.sum(axis=1) + generator.normal(size=50), X)


def drawn(results, *kind):
    figure = Figure()
    ax = figure.subplots()
    assert results.plot(*kind, ax=ax) is figure
    return ax


def rendered(ax):
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=40)
    return [text.get_text() for text in ax.figure.findobj(Text)]


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_coefficients_have_statsmodels_intervals(model):
    results = rs.Bruteforce("bic").fit(model)
    ax, twin = drawn(results, "coefficients"), results.to_statsmodels()
    assert row_names(ax) == results.selected
    assert_allclose(ax.lines[-1].get_xdata(), twin.params.iloc[1:])
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], twin.conf_int().iloc[1:])


def test_each_class_has_its_own_intervals():
    X, y = load_iris(return_X_y=True)
    generator = np.random.default_rng(0)
    results = rs.MNLogit(y, X[:, :2] + generator.normal(size=(150, 2))).fit()
    for k, bars in enumerate(drawn(results).collections):
        ends = np.array(bars.get_segments())[:, :, 0]
        assert_allclose(ends.mean(axis=1), results.params.iloc[1:, k])
        assert_allclose(np.ptp(ends, axis=1), 2 * 1.959964 * results.bse.iloc[1:, k], rtol=1e-6)


def test_path_lines_are_the_standardized_lasso(model):
    data, fits = rs.datasets.load_diabetes(), model.fit_path()
    y = data.pop("y")
    X = (data - data.mean()) / data.std(ddof=0)
    expected = lasso_path(X, y - y.mean(), alphas=fits.alphas, tol=1e-12, max_iter=10**5)[1]
    lines = {line.get_label(): line for line in drawn(fits).lines}
    for name, coefficients in zip(data, expected):
        assert_allclose(lines[name].get_ydata(), coefficients, atol=0.05)


def test_cv_shows_the_folds_the_mean_and_both_rules(model):
    results = rs.LassoCV(cv=4).fit(model)
    *folds, mean, lowest, within = drawn(results).lines
    assert len(folds) == 4
    assert_allclose(mean.get_ydata(), np.mean([fold.get_ydata() for fold in folds], axis=0))
    assert lowest.get_xdata()[0] == mean.get_xdata()[np.argmin(mean.get_ydata())] == results.alpha
    assert within.get_xdata()[0] == rs.LassoCV(cv=4, rule="1se").fit(model).alpha


def test_an_alpha_of_zero_stays_on_the_log_axis(model):
    results = rs.PostLassoCV(cv=3, alphas=[20.0, 10.0, 0.0]).fit(model)
    ax = drawn(results)
    assert results.alpha == 0
    assert min(ax.get_xlim()) < ax.lines[-2].get_xdata()[0] < 10


def test_surface_has_a_strip_for_each_ratio(model):
    results = rs.ElasticNetCV(L1_wt=[1.0, 0.2], cv=3).fit(model)
    ax = drawn(results, "surface")
    assert row_names(ax) == ["0.2", "1"]
    for mesh, (_, rows) in zip(ax.collections, results.cv_table.groupby("L1_wt"), strict=True):
        assert_array_equal(mesh.get_array().ravel(), rows["score"])
    assert float(row_names(ax)[ax.lines[0].get_ydata()[0]]) == results.L1_wt


def test_criteria_are_lowest_at_the_chosen_model(model):
    tuned, best = rs.PenalizedIC().fit(model), rs.Bruteforce("bic").fit(model)
    assert_allclose(drawn(tuned).lines[0].get_ydata().min(), tuned.bic)
    _, curve, ring = drawn(best, "sizes").lines
    assert_allclose(curve.get_xydata()[np.argmin(curve.get_ydata())], [5, best.bic])
    assert_allclose(ring.get_xydata(), [[5, best.bic]])


def test_subsets_fill_the_terms_of_each_model(model):
    results = rs.Bruteforce(top=4).fit(model)
    ax = drawn(results)
    filled = [{row_names(ax)[round(c.get_center()[1])] for c in bars} for bars in ax.containers]
    assert filled == [set(terms) for terms in results.models["terms"]]


@pytest.mark.parametrize("criterion", ["aic", "pvalue", lambda fit: fit.aic])
def test_steps_run_from_the_full_model_to_the_chosen_one(model, criterion):
    results = rs.Stepwise(criterion, direction="backward").fit(model)
    ax = drawn(results)
    assert row_names(ax)[:2] == ["start", "− age"]
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], [model.fit().aic, results.aic])


def test_wide_pictures_name_only_the_strongest(wide):
    ridge = wide.fit_regularized(alpha=1.0, L1_wt=0)
    ax = drawn(ridge)
    assert set(row_names(ax)) == set(ridge.params.iloc[1:].abs().nlargest(25).index)
    assert "25 of 600" in ax.get_title()
    ax = drawn(rs.LassoCV(cv=3).fit(wide), "path")
    heights = np.sort([text.xyann[1] for text in ax.texts])
    assert "x501" in [text.get_text() for text in ax.texts]
    assert len(heights) == 10 and np.diff(heights).min() > 0.05


def test_supports_too_large_to_refit_leave_a_gap(wide):
    results = rs.ElasticNetCV(cv=3, L1_wt=[0.1, 1.0]).fit(wide)
    assert np.isinf(results.cv_table["score"]).any()
    for kind in ("cv", "surface"):
        assert "Held-out MSE" in rendered(drawn(results, kind))


def test_an_empty_model_says_so(model):
    empty = [model.fit_regularized(alpha=1e4), model.fit_path(alphas=[1e4])]
    for results in [*empty, rs.Bruteforce(max_size=0).fit(model)]:
        assert "No column was selected" in rendered(drawn(results))


@pytest.mark.parametrize(
    ("selector", "kind"),
    [
        (rs.Stepwise(), "coefficients"),
        (rs.Stepwise(), "steps"),
        (rs.Bruteforce(), "subsets"),
        (rs.PenalizedIC(), "path"),
    ],
)
def test_names_stay_text(odd, selector, kind):
    texts = rendered(drawn(selector.fit(odd), kind))
    assert set(ODD_NAMES) <= {text.removeprefix("+ ") for text in texts}


def test_class_names_stay_text_in_a_legend():
    X, y = load_iris(return_X_y=True)
    results = rs.MNLogit(np.array(ODD_NAMES)[y], X).fit_regularized(alpha=0.1)
    assert set(ODD_NAMES) <= set(rendered(drawn(results)))


def test_a_new_figure_is_made_only_without_axes(model):
    drawn(model.fit())
    assert not pyplot.get_fignums()
    assert model.fit().plot() is pyplot.gcf()


def test_saved_results_still_draw(model, tmp_path):
    results = rs.LassoCV(cv=3).fit(model)
    results.save(tmp_path / "fit", remove_data=True)
    for kind in ("cv", "path", "coefficients"):
        assert rendered(drawn(rs.load(tmp_path / "fit"), kind)) == rendered(drawn(results, kind))


def test_mistakes_are_named(model):
    results = rs.Stepwise().fit(model)
    with pytest.raises(ValueError, match=r"'cv' needs .*PenalizedCV.*'coefficients', 'steps'"):
        results.plot("cv")
    with pytest.raises(ValueError, match="kind must be one of"):
        results.plot("pie")
    with pytest.raises(TypeError, match="ax must be one matplotlib Axes"):
        results.plot(ax=Figure().subplots(2))
    assert not pyplot.get_fignums()


def test_the_extras_are_needed_only_when_used():
    script = """
import sys
sys.modules["matplotlib"] = sys.modules["sklearn"] = None
import regselect as rs
results = rs.OLS([1.0, 3, 2, 5], [1.0, 2, 3, 4]).fit()
for use in (results.plot, lambda: __import__("regselect.sklearn")):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "regselect[plot]" in run.stdout and "regselect[sklearn]" in run.stdout


def test_roc_curves_and_their_areas_are_scikit_learns():
    data = rs.datasets.load_breast_cancer()
    tumours = rs.Logit(data.pop("diagnosis"), data.iloc[:, :3].round())
    checked = rs.cross_validate(tumours, {"$all$": None, "_one": rs.Stepwise(max_size=1)}, cv=3)
    ax = drawn(checked, "roc")
    for line, (name, rows) in zip(ax.lines[1:], checked.predictions.groupby("procedure")):
        pair = rows["observed"], rows["predicted"]
        assert_allclose(line.get_data(), roc_curve(*pair, drop_intermediate=False)[:2])
        assert f"{name} (pooled AUC {roc_auc_score(*pair):.3f})" in rendered(ax)


def test_comparison_shows_every_split_and_roc_needs_classes(model):
    checked = rs.cross_validate(model, {"$x^$": None, "bic": rs.Stepwise("bic")}, cv=4)
    ax = drawn(checked)
    assert row_names(ax) == ["$x^$", "bic"] and "Held-out MSE" in rendered(ax)
    splits, means = ax.lines[:2]
    assert_allclose(
        np.reshape(splits.get_xdata(), (4, 2)).mean(axis=0), means.get_xdata(orig=False)
    )
    with pytest.raises(ValueError, match="two classes"):
        checked.plot("roc")
    assert not pyplot.get_fignums()


def test_frequencies_put_the_most_stable_first(wide):
    results = rs.StabilitySelection(max_false=1, n_splits=10).fit(wide)
    ax = drawn(results)
    assert row_names(ax)[0] == "x501"
    assert_allclose(ax.lines[0].get_xdata(), results.frequencies["lasso"].nlargest(25))
    assert ax.lines[-1].get_xdata()[0] == 0.8


def test_scores_group_the_rows_by_class():
    X, y = load_iris(return_X_y=True)
    results = rs.FDA(y, X).fit()
    for k, dots in enumerate(drawn(results).collections):
        assert_allclose(dots.get_offsets(), results.scores()[y == k])
    assert row_names(drawn(results, "coefficients")) == results.selected
    for one_axis in (rs.FDA(y[:70], X[:70]), rs.FDA(y, X[:, :1])):
        counts = [bars.get_data().values.sum() for bars in drawn(one_axis.fit()).patches]
        assert_array_equal(counts, np.bincount(one_axis.endog))


def test_weights_of_averaged_models(model):
    averaged = rs.average(rs.Bruteforce().fit(model), model=model)
    ax = drawn(averaged)
    assert_allclose([bar.get_width() for bar in ax.patches], averaged.term_weights[row_names(ax)])
    assert row_names(drawn(averaged, "coefficients")) == averaged.selected


def test_inference_after_selection(model):
    assert row_names(drawn(rs.double_selection(model, "bmi"))) == ["bmi"]
    tests = rs.split_inference(model, rs.Stepwise("bic"), n_splits=30)
    ax = drawn(tests)
    assert row_names(ax) == list(tests.frequencies.index[tests.frequencies > 0])
    unbounded = np.isinf(tests.conf_int().loc[row_names(ax)]).all(axis=1).sum()
    assert unbounded
    assert_allclose(
        np.array(ax.collections[1].get_segments())[:, :, 0], [ax.get_xlim()] * unbounded
    )


def test_a_roc_curve_counts_rows_by_their_weights():
    rng = np.random.default_rng(0)
    x, counts = rng.normal(size=(60, 1)), rng.integers(1, 9, 60)
    model = rs.Logit(rng.logistic(x[:, 0]) > 0, x, freq_weights=counts)
    checked = rs.cross_validate(model, "full", cv=np.arange(60) % 3)
    rows = checked.predictions
    area = roc_auc_score(rows.observed, rows.predicted, sample_weight=counts[rows.row])
    false, true = checked.plot("roc").axes[0].lines[-1].get_data()
    assert np.trapezoid(true, false) == pytest.approx(area)
