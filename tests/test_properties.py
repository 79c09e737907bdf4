"""What must hold for every model and every selector, on random data."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import regselect as rs

ROWS, NAMES = 72, list("abcd")
FOLDS = np.arange(ROWS) % 3
SEEDS = st.integers(1, 10**6)
few = settings(
    derandomize=True, deadline=None, database=None, max_examples=2, phases=[Phase.generate]
)

#: Each class, with a way to draw its response from a linear predictor, and its options.
MODELS = {
    "OLS": (lambda rng, eta: rng.normal(eta), {}),
    "Logit": (lambda rng, eta: rng.logistic(eta) > 0, {}),
    "Poisson": (lambda rng, eta: rng.poisson(np.exp(eta)), {}),
    "GLM": (
        lambda rng, eta: rng.gamma(3, np.exp(eta)),
        {"family": sm.families.Gamma(sm.families.links.Log())},
    ),
    "NegativeBinomial": (lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta))), {}),
    "MNLogit": (lambda rng, eta: np.digitize(rng.logistic(eta), [-0.7, 0.7]), {}),
    "PHReg": (lambda rng, eta: rng.exponential(np.exp(-eta)), {"status": "event"}),
}
ALPHAS = [0.3, 0.1, 0.03, 0.01]
FITS = [
    lambda model, folds: model.fit(),
    lambda model, folds: model.fit_regularized(alpha=0.05, L1_wt=0.5),
    lambda model, folds: rs.Bruteforce("bic").fit(model),
    lambda model, folds: rs.Stepwise().fit(model),
    lambda model, folds: rs.PenalizedIC(alphas=ALPHAS).fit(model),
    lambda model, folds: rs.LassoCV(alphas=ALPHAS, cv=folds).fit(model),
    lambda model, folds: rs.PostLassoCV(alphas=ALPHAS, cv=folds).fit(model),
]
every_model = pytest.mark.parametrize("kind", MODELS)


def draw(kind, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 4)) + rng.normal(size=(ROWS, 1)), columns=NAMES)
    frame["y"] = MODELS[kind][0](rng, (0.7 * frame.a - 0.5 * frame.c).to_numpy())
    return frame.assign(event=rng.random(ROWS) < 0.8), rng


def build(kind, frame, names=NAMES, **options):
    formula = "y ~ " + " + ".join(names)
    return getattr(rs, kind).from_formula(formula, frame, **MODELS[kind][1], **options)


def assert_same_answers(first, second, folds=FOLDS, units=1.0):
    for fit in FITS:
        expected, found = fit(first, FOLDS), fit(second, folds)
        assert set(found.selected) == set(expected.selected), found.title
        slopes = found.params_full.loc[NAMES].mul(units, axis=0)
        assert_allclose(slopes, expected.params_full.loc[NAMES], atol=1e-6, err_msg=found.title)
        assert_allclose(found.bic, expected.bic, rtol=1e-6, err_msg=found.title)


@every_model
@few
@given(seed=SEEDS)
def test_row_order_does_not_matter(kind, seed):
    frame, rng = draw(kind, seed)
    order = rng.permutation(ROWS)
    assert_same_answers(build(kind, frame), build(kind, frame.iloc[order]), FOLDS[order])


@every_model
@few
@given(seed=SEEDS, names=st.permutations(NAMES[::-1]))
def test_column_order_does_not_matter(kind, seed, names):
    frame, _ = draw(kind, seed)
    assert_same_answers(build(kind, frame), build(kind, frame, names))


@every_model
@few
@given(seed=SEEDS)
def test_units_do_not_matter(kind, seed):
    frame, rng = draw(kind, seed)
    units = rng.choice([-1, 1], 4) * 10 ** rng.uniform(-9, 9, 4)
    converted = frame.assign(**((frame[NAMES] + rng.normal(0, 100, 4)) * units))
    assert_same_answers(build(kind, frame), build(kind, converted), units=units)


@pytest.mark.parametrize(
    "selector",
    [rs.ElasticNetCV(cv=3), rs.RidgeCV(cv=3), rs.PenalizedCV(method="l1_half", cv=3)],
    ids=repr,
)
@few
@given(seed=SEEDS, unit=st.sampled_from([1e-6, 1e6]))
def test_the_units_of_the_response_do_not_matter(selector, seed, unit):
    frame, _ = draw("OLS", seed)
    converted = selector.fit(build("OLS", frame.assign(y=frame.y * unit)))
    assert_allclose(converted.params / unit, selector.fit(build("OLS", frame)).params, atol=1e-6)


@every_model
@few
@given(seed=SEEDS)
def test_frequency_weights_equal_repeated_rows(kind, seed):
    frame, rng = draw(kind, seed)
    counts = rng.integers(1, 4, ROWS)
    rows = np.repeat(np.arange(ROWS), counts)
    weighted = build(kind, frame, freq_weights=counts)
    assert_same_answers(weighted, build(kind, frame.iloc[rows]), FOLDS[rows])


@every_model
@few
@given(seed=SEEDS, criterion=st.sampled_from(["aic", "bic", "aicc"]))
def test_exact_search_is_never_worse_than_stepwise(kind, seed, criterion):
    model = build(kind, draw(kind, seed)[0], [*NAMES, "a:b", "c:d", "I(a**2)"])
    best = getattr(rs.Bruteforce(criterion).fit(model), criterion)
    for direction in ("forward", "backward", "both"):
        stepwise = rs.Stepwise(criterion, direction=direction).fit(model)
        assert best <= getattr(stepwise, criterion) + 1e-7


@every_model
@pytest.mark.parametrize("layout", ["C", "F"])
def test_inputs_are_never_modified(kind, layout):
    frame, rng = draw(kind, 0)
    exog, weights = np.array(frame[NAMES], order=layout), rng.uniform(1, 2, ROWS)
    endog, folds = frame.y.to_numpy(copy=True), FOLDS.copy()
    inputs = [frame, exog, endog, weights, folds]
    copies = [value.copy() for value in inputs]
    options = {"status": 1} if kind == "PHReg" else MODELS[kind][1]
    from_arrays = getattr(rs, kind)(endog, exog, var_weights=weights, **options)
    for model, new in [(from_arrays, exog), (build(kind, frame), frame)]:
        for fit in FITS:
            fit(model, folds).predict(new)
    for value, copy in zip(inputs, copies):
        pd.testing.assert_frame_equal(pd.DataFrame(value), pd.DataFrame(copy), check_exact=True)
    assert exog.flags.writeable
