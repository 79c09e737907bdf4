"""Hard problems, against exact rational arithmetic, and degenerate ones."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import regselect as rs
from regselect.solvers import estimate

FITS = {
    "full": lambda model: model.fit(),
    "lasso": lambda model: model.fit_regularized(alpha=0.01),
    "ridge": lambda model: model.fit_regularized(alpha=0.01, L1_wt=0),
    "best": rs.Bruteforce().fit,
    "forward": rs.Stepwise().fit,
    "backward": rs.Stepwise(direction="backward").fit,
    "pvalue": rs.Stepwise("pvalue").fit,
    "lasso cv": rs.LassoCV(cv=3).fit,
    "post": rs.PostLassoCV(cv=3).fit,
    "ic": rs.PenalizedIC().fit,
}
SELECTORS = ["best", "forward", "backward", "pvalue", "post"]


def exact_fit(endog, exog):
    """The coefficients, intercept first, and the residual sum of squares, without rounding."""
    table = np.column_stack([np.ones(len(endog)), exog, endog])
    table = np.vectorize(Fraction, otypes=[object])(table)
    cross = table.T @ table
    for k in range(len(cross) - 1):
        pivot = cross[k] / cross[k, k]
        cross = cross - np.outer(cross[:, k], pivot)
        cross[k] = pivot
    return cross[:-1, -1].astype(float), float(cross[-1, -1])


def digits(found, exact):
    return -np.log10(np.abs(np.asarray(found) / exact - 1).max() + 1e-15)


def longley():
    data = sm.datasets.longley.load_pandas()
    return data.endog.to_numpy(), data.exog.to_numpy()


def wampler(noise):
    powers = np.arange(21.0)[:, None] ** np.arange(1, 6)
    return 1 + powers.sum(axis=1) + noise * np.random.default_rng(0).integers(-9, 10, 21), powers


def tenth_degree():
    x = np.linspace(-9, -3, 82)
    noise = np.random.default_rng(0).normal(0, 0.003, len(x))
    return 0.85 + 0.07 * np.tanh(2 * (x + 6.5)) + noise, x[:, None] ** np.arange(1, 11)


def near_copies(gap):
    """Columns that differ by ``gap``, and a response that depends on their differences."""
    rng = np.random.default_rng(2)
    own = rng.normal(size=(30, 6))
    endog = own[:, 0] - own[:, 1] + 0.5 * (own[:, 2] - own[:, 3]) + rng.normal(0, 0.3, 30)
    shared = rng.normal(size=(30, 1))
    return endog + shared[:, 0], shared + gap * own


COLLINEAR = {"longley": longley(), "1e-5": near_copies(1e-5), "1e-8": near_copies(1e-8)}


@pytest.mark.parametrize(
    ("data", "at_least"),
    [(longley(), 11), (wampler(0), 8), (wampler(200), 8), (wampler(2e6), 8), (tenth_degree(), 6)],
)
def test_fit_has_the_digits_of_a_qr_fit(data, at_least):
    exact, results = exact_fit(*data)[0], rs.OLS(*data).fit()
    peer = sm.OLS(data[0], sm.add_constant(data[1])).fit(method="qr")
    assert results.df_model == data[1].shape[1]
    assert digits(results.params, exact) >= max(at_least, digits(peer.params, exact) - 1)


def test_longley_has_the_certified_standard_errors():
    results = rs.OLS(*longley()).fit()
    assert_allclose(results.bse.iloc[:2], [890420.383607373, 84.9149257747669], rtol=1e-11)
    assert_allclose(results.rsquared, 0.995479004577296, rtol=1e-13)


@pytest.fixture(scope="module", params=COLLINEAR)
def collinear(request):
    """A model, and the exact AIC of each of its subsets."""
    endog, exog = COLLINEAR[request.param]
    aic = {}
    for subset in (c for size in range(7) for c in combinations(range(6), size)):
        variance = exact_fit(endog, exog[:, subset])[1] / len(endog)
        names = frozenset(f"x{j + 1}" for j in subset)
        aic[names] = len(endog) * (np.log(2 * np.pi * variance) + 1) + 2 * (len(subset) + 1)
    return rs.OLS(endog, exog), aic


def test_exact_search_is_right_on_collinear_columns(collinear):
    model, aic = collinear
    results = rs.Bruteforce().fit(model)
    assert frozenset(results.selected) == min(aic, key=aic.get)
    assert_allclose(results.models["aic"], sorted(aic.values())[:10], atol=1e-5)


@pytest.mark.parametrize("start", ["null", "full"])
def test_stepwise_takes_the_exact_steps_on_collinear_columns(collinear, start):
    model, aic = collinear
    current = frozenset(model.exog_names[1:] if start == "full" else [])
    while (best := min((s for s in aic if len(s ^ current) <= 1), key=aic.get)) != current:
        current = best
    assert frozenset(rs.Stepwise(start=start).fit(model).selected) == current


@pytest.mark.parametrize("name", COLLINEAR)
def test_the_lasso_path_is_optimal_on_collinear_columns(name):
    endog, exog = COLLINEAR[name]
    path = rs.OLS(endog, exog).fit_path(alphas=endog.std() * np.geomspace(1, 1e-7, 30))
    scaled, centred = (exog - exog.mean(axis=0)) / exog.std(axis=0), endog - endog.mean()
    slopes, alphas = path.params.to_numpy()[:, 1:] * exog.std(axis=0), path.alphas[:, None]
    pull = (centred - slopes @ scaled.T) @ scaled / len(endog)
    violation = np.where(slopes != 0, abs(pull - alphas * np.sign(slopes)), abs(pull) - alphas)
    assert path.converged
    assert violation.max() <= 1e-5 * abs(centred @ scaled).max() / len(endog)


EXOG = pd.DataFrame(np.random.default_rng(3).normal(size=(40, 4)), columns=list("abcd"))
NOISE = np.random.default_rng(4).normal(size=40)


@pytest.mark.parametrize("name", FITS)
def test_a_perfect_fit_keeps_just_the_true_columns(name):
    endog = 1 + 2 * EXOG.a - EXOG.c
    results = FITS[name](rs.OLS(endog, EXOG))
    assert results.converged
    assert_allclose(results.params_full, [1, 2, 0, -1, 0], atol=0.1 if results.shrunken else 1e-12)
    assert name not in SELECTORS or results.selected == ["a", "c"]
    assert "R-squared" in str(results.summary())


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_a_constant_response_is_predicted_or_refused(name, value):
    try:
        results = FITS[name](rs.OLS(np.full(40, value), EXOG))
    except ValueError as error:
        assert "constant" in str(error)
    else:
        assert_allclose(results.params_full, [value, 0, 0, 0, 0], atol=1e-12)
        assert name == "full" or not results.selected
        assert "const" in str(results.summary())


@pytest.mark.parametrize("kind", [rs.Logit, rs.MNLogit])
def test_one_class_is_refused(kind):
    with pytest.raises(ValueError, match=r"one class|one value|constant"):
        kind(np.ones(40), EXOG).fit()


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("argument", ["freq_weights", "var_weights"])
def test_rows_of_zero_weight_count_for_nothing(name, argument):
    endog, used = EXOG.a + NOISE, np.arange(40) % 5 > 0
    results = FITS[name](rs.OLS(endog.where(used, 1e9), EXOG, **{argument: used * 1.0}))
    expected = FITS[name](rs.OLS(endog[used], EXOG[used]))
    assert_allclose(results.params, expected.params)
    assert_allclose(results.bic, expected.bic)


@pytest.mark.parametrize(("weight", "message"), [(0, "every weight is zero"), (-1, "negative")])
def test_impossible_weights_are_refused(weight, message):
    with pytest.raises(ValueError, match=message):
        rs.OLS(NOISE, EXOG, freq_weights=np.full(40, weight))


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("events", [1, 2])
def test_a_rare_class_gives_probabilities_or_a_clear_error(name, events):
    try:
        results = FITS[name](rs.Logit(np.arange(40) < events, EXOG))
    except ValueError as error:
        assert events == 1 and name in ("lasso cv", "post") and "class" in str(error)
    else:
        assert np.isfinite(results.params).all()
        assert results.separated or results.fittedvalues.sum() == pytest.approx(events)


@pytest.mark.parametrize("name", FITS)
def test_one_predictor(name):
    endog = 3 * EXOG.a + 0.3 * NOISE
    results = FITS[name](rs.OLS(endog, EXOG.a))
    line = np.polyfit(EXOG.a, endog, 1)[::-1]
    assert_allclose(results.params, line, atol=0.1 if results.shrunken else 1e-12)
    assert_allclose(results.predict(np.array([0.0, 1.0])), results.params.cumsum())


@pytest.mark.parametrize("name", ["lasso", "lasso cv"])
def test_a_fit_that_misses_its_tolerance_says_so_everywhere(name, monkeypatch):
    monkeypatch.setattr(estimate, "FINAL_TOLERANCE", -1.0)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        results = FITS[name](rs.OLS(EXOG.a + NOISE, EXOG))
    assert not results.converged
    assert "did not converge" in str(results.summary())


def smooth_curves(rows, points):
    """Bumps and dips at very different heights, whose columns are nearly collinear."""
    rng = np.random.default_rng(0)
    sign, grid = rng.choice([-1, 1], (rows, 1)), np.linspace(0, 1, points)
    bumps = np.exp(-(((grid - rng.uniform(0.2, 0.8, (rows, 1))) / 0.15) ** 2))
    curves = 10 ** rng.uniform(0, 5, (rows, 1)) * (1 + 0.1 * sign * bumps)
    return 1.0 * (sign[:, 0] > 0), curves * (1 + 1e-8 * rng.normal(size=curves.shape))


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_no_penalty_gives_least_squares_on_collinear_columns():
    model = rs.OLS(*smooth_curves(400, 60))
    assert_allclose(model.fit_regularized(alpha=0).ssr, model.fit().ssr, rtol=1e-6)


def test_firth_converges_when_a_few_rows_hold_all_the_information():
    y, curves = smooth_curves(400, 60)
    results = rs.Logit(y, np.column_stack([curves[:, 0], curves.mean(axis=1)])).fit()
    assert results.separated and results.converged


@pytest.mark.parametrize("kind", [rs.Poisson, rs.NegativeBinomial])
@pytest.mark.parametrize("L1_wt", [0.0, 0.5])
def test_penalized_fits_converge_on_large_counts(kind, L1_wt):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 4))
    y = rng.poisson(1e6 * np.exp(0.01 * x[:, 0]) * rng.gamma(1e5, 1e-5, 30))
    model = kind(y, x)
    for alpha in model.fit_path(L1_wt=L1_wt).alphas[10::20]:
        assert model.fit_regularized(alpha=alpha, L1_wt=L1_wt).converged
