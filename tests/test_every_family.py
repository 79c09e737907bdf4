"""Every family, under every selector and through everything that takes results."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import special

import regselect as rs

ROWS, STRONG, TERMS = 240, {"up", "down"}, ["up", "down", "noise", "colour"]
GAMMA = sm.families.Gamma(sm.families.links.Log())
TWEEDIE = sm.families.Tweedie(var_power=1.5)

#: Each line has a class, a way to draw its response from a linear predictor, and its options.
#: Those may name the columns ``group``, ``event`` and ``weight``. Several responses are a tuple.
FAMILIES = {
    "OLS": (rs.OLS, lambda rng, eta: rng.normal(eta), {}),
    "responses": (rs.OLS, lambda rng, eta: (rng.normal(eta / 2), rng.normal(eta)), {}),
    "Logit": (rs.Logit, lambda rng, eta: rng.logistic(2 * eta) > 0, {}),
    "Poisson": (rs.Poisson, lambda rng, eta: rng.poisson(np.exp(eta)), {}),
    "Gamma": (rs.GLM, lambda rng, eta: rng.gamma(3, np.exp(eta)), {"family": GAMMA}),
    "WLS": (rs.WLS, lambda rng, eta: rng.normal(eta), {"weights": "weight"}),
    "Probit": (rs.Probit, lambda rng, eta: rng.normal(eta) > 0, {}),
    "quasi": (rs.Poisson, lambda rng, eta: 2 * rng.poisson(np.exp(eta)), {"scale": "X2"}),
    "Tweedie": (rs.GLM, lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta))), {"family": TWEEDIE}),
    "NB": (rs.NegativeBinomial, lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(eta))), {}),
    "MNLogit": (rs.MNLogit, lambda rng, eta: np.digitize(rng.logistic(2 * eta), [-1, 1]), {}),
    "ordinal": (rs.OrderedModel, lambda rng, eta: np.digitize(rng.normal(eta), [-1, 0, 1]), {}),
    "PHReg": (rs.PHReg, lambda rng, eta: rng.exponential(np.exp(-eta)), {"status": "event"}),
    "mixed": (
        rs.MixedLM,
        lambda rng, eta: rng.normal(eta + rng.normal(size=ROWS // 6).repeat(6)),
        {"groups": "group", "re_formula": "~ weight"},
    ),
    "matched": (
        rs.ConditionalLogit,
        lambda rng, eta: rng.logistic(2 * eta) > 0,
        {"groups": "group"},
    ),
}

TUNING = {"alphas": np.geomspace(1, 0.003, 8), "cv": 3}
#: Each selector, with the pictures that it adds.
SELECTORS = [
    (rs.Bruteforce("bic"), ["sizes", "subsets"]),
    (rs.Stepwise("bic"), ["steps"]),
    (rs.Stepwise("pvalue"), []),
    (rs.LassoCV(**TUNING), ["path", "cv"]),
    (rs.PostLassoCV(**TUNING), []),
    (rs.LassoCV(refit="relaxed", grouped={"idle": ["colour", "noise"]}, **TUNING), ["cv"]),
    (rs.RidgeCV(**TUNING), []),
    (rs.ElasticNetCV(L1_wt=[0.5, 1], grouped=True, **TUNING), ["surface"]),
    *((rs.PenalizedCV(method=name, **TUNING), []) for name in ("mcp", "scad", "l1_half")),
    (rs.PenalizedIC(method="adaptive"), ["ic"]),
    (rs.StabilitySelection(rs.Stepwise("bic"), n_splits=5, bootstrap=True), ["frequencies"]),
]


class Nothing(rs.Selector):
    def select(self, model):
        return rs.Selection(model, [], "Nothing")


@pytest.fixture(scope="module", params=FAMILIES)
def model(request):
    kind, draw, options = FAMILIES[request.param]
    rng, frame = np.random.default_rng(1), predictors()
    drawn = draw(rng, 0.8 * (frame.up - frame.down).to_numpy())
    responses = {f"y{k}": y for k, y in enumerate(drawn if isinstance(drawn, tuple) else [drawn])}
    formula = f"{' + '.join(responses)} ~ {' + '.join(TERMS)}"
    return kind.from_formula(formula, frame.assign(**responses), **options)


def predictors():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=TERMS[:3]).assign(
        colour=rng.choice(["red", "green", "blue"], ROWS),
        group=np.arange(ROWS) // 6,
        event=rng.random(ROWS) < 0.8,
        weight=rng.uniform(0.5, 2, ROWS),
    )


def slopes(results):
    """Those of the last class or response."""
    return pd.DataFrame(results.params_full).iloc[:, -1]


def assert_draws(results, kind):
    ax = Figure().subplots()
    results.plot(kind, ax)
    assert ax.has_data(), kind
    if kind in ("coefficients", "subsets", "path", "frequencies", "weights"):
        assert {word for t in ax.findobj(Text) for word in t.get_text().split()} >= STRONG, kind


def test_the_table_has_every_regression():
    public = [getattr(rs, name) for name in rs.__all__ if name != "Model"]
    models = {kind for kind in public if isinstance(kind, type) and issubclass(kind, rs.Model)}
    regressions = {kind for kind in models if kind.results_class.has_tests}
    assert regressions == {kind for kind, _, _ in FAMILIES.values()}


def test_each_selector_finds_the_signal_and_predicts_draws_and_saves_it(model, tmp_path):
    new = predictors().head(12)
    for selector, pictures in SELECTORS:
        fit = selector.fit(model)
        found = slopes(fit)
        assert fit.converged and min(found["up"], -found["down"]) > 2 * abs(found["noise"]), (
            selector
        )
        step = fit.predict(new.assign(up=new.up + 1), "linear") - fit.predict(new, "linear")
        assert_allclose(pd.DataFrame(step).iloc[:, -1], found["up"], err_msg=repr(selector))
        if not pictures:
            continue
        fit.save(tmp_path / "fit.zip")
        loaded = rs.load(tmp_path / "fit.zip")
        assert str(loaded.summary()) == str(fit.summary())
        assert_allclose(loaded.predict(predictors().loc[model.rows.index]), fit.predict())
        for kind in pictures:
            assert_draws(loaded, kind)


def test_searches_and_averages_equal_enumeration(model):
    subsets = (s for size in range(len(TERMS) + 1) for s in combinations(TERMS, size))
    fits = {frozenset(terms): model.refit(list(terms)) for terms in subsets}
    bic = pd.Series({terms: fit.bic for terms, fit in fits.items()})
    best = rs.Bruteforce("bic", top=len(fits)).fit(model)
    assert set(best.selected_terms) == bic.idxmin() == STRONG
    assert set(rs.Stepwise("bic").fit(model).selected_terms) == STRONG
    assert_allclose(best.bic, bic.min())
    averaged, weights = rs.average(best), special.softmax(-bic.to_numpy() / 2)
    assert_allclose(averaged.weights, np.sort(weights)[::-1], rtol=1e-4)
    means = [np.asarray(fit.predict()) for fit in fits.values()]
    assert_allclose(averaged.predict(), np.average(means, 0, weights), rtol=1e-5, atol=1e-7)
    assert_draws(averaged, "weights")


def test_anova_is_near_the_wald_test_of_each_idle_term(model):
    full = model.fit()
    table, names = full.anova(), full.cov_params().index.get_level_values(-1)
    assert table.df["colour"] == 2 * table.df["noise"] and table.pvalue[list(STRONG)].max() < 1e-6
    for term in "noise", "colour":
        wald = full.wald_test(np.eye(len(names))[names.str.startswith(term)])
        assert_allclose(table.pvalue[term], wald.pvalue, atol=0.03)
    assert_draws(full, "coefficients")


def test_cross_validation_prefers_the_signal_to_nothing(model):
    checked = rs.cross_validate(model, {"bic": rs.Stepwise("bic"), "nothing": Nothing()}, cv=3)
    assert checked.failures.empty and (checked.scores["bic"] < checked.scores["nothing"]).all()
    assert (checked.frequencies.loc[list(STRONG), "bic"] == 1).all()
    assert set(checked.predictions.row) == set(model.rows.index)
    assert_draws(checked, "comparison")
