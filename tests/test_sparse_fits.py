"""Large factors stay sparse in fits that cross-products alone would not serve."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from test_coded_factors import assert_same, both, build, coupled_figures, peak_of, table, tall

import regselect as rs
from regselect.solvers import factored, sparse_subsets

__all__ = ["both"]

LINKS = sm.families.links
RISK = partial(rs.GLM, family=sm.families.Binomial(LINKS.Log()))
ADDITIVE = partial(rs.GLM, family=sm.families.Poisson(LINKS.Identity()))
COX = partial(rs.PHReg, status="b")
pytestmark = pytest.mark.filterwarnings("ignore:The .* link function does not respect")


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(sparse_subsets, "SMALL", 0)


@pytest.mark.parametrize("edge", [None, "g0", "g5"])
@pytest.mark.parametrize("kind, response, value", [(RISK, "b", 1), (ADDITIVE, "k", 0)])
def test_means_at_the_edge_of_their_range(both, kind, response, value, edge):
    frame = table(1)
    frame.loc[frame.g == edge, response] = value
    model = partial(build, kind, f"{response} ~ x + g + h", frame, freq_weights="w")

    def run():
        fit = model().fit()
        assert fit.converged
        return {"params": fit.params, "llf": fit.llf, "new": fit.predict(frame)}

    assert_same(*both(run), 1e-5)


@pytest.mark.parametrize("kind, response", [(COX, "positive"), (rs.MNLogit, "h"), (RISK, "b")])
def test_nearly_collinear_columns(both, kind, response):
    frame = table(2)
    model = partial(build, kind, f"{response} ~ g + z + I(z**2) + x + near + level", frame)
    assert_same(*both(lambda: coupled_figures(model().fit(), frame)), 1e-5)


@pytest.mark.parametrize("kind, response", [(rs.FDA, "h"), (rs.OLS, "y + k")])
def test_several_outputs_by_least_squares(both, kind, response):
    frame = table(3)

    def run():
        fit = kind.from_formula(f"{response} ~ g + x + near + level", frame, freq_weights="w").fit()
        return {"params": fit.params, "fit": [fit.llf, fit.aic], "new": fit.fittedvalues}

    assert_same(*both(run), 1e-7)


@pytest.mark.parametrize("kind, response", [(rs.Logit, "b"), (rs.Poisson, "k")])
def test_refits_of_separated_levels(both, kind, response):
    frame = table(4)
    frame.loc[frame.g == "g5", response] = 0
    selector = rs.PenalizedCV(alphas=[1e-2, 1e-3], cv=3, refit="relaxed")

    def run():
        fit = selector.fit(kind.from_formula(f"{response} ~ x + g + h", frame))
        return {"params": fit.params, "scores": fit.cv_table["score"]}

    assert_same(*both(run), 1e-4)


@pytest.mark.parametrize(
    "kind, formula",
    [
        (RISK, "I(y == 1) ~ x + g"),
        (rs.FDA, "y ~ x + g"),
        (rs.OLS, "y + z ~ x + g"),
        (partial(rs.PHReg, status=1), "y ~ x + near + g"),
    ],
)
def test_no_dense_matrix_is_made(kind, formula):
    frame = tall(20_000, levels=150).assign(near=lambda own: own.x + 1e-4 * np.sin(own.z))
    assert peak_of(lambda: build(kind, formula, frame).fit().params) < 4 * 20_000 * 150


def test_survival_intervals_come_from_a_few_columns_at_a_time(monkeypatch):
    frame = table(5)
    fit = build(COX, "positive ~ x + g + h", frame, strata="region").fit()
    expected = fit.predict_survival(frame[:40], [1.0, 4.0], alpha=0.05)
    monkeypatch.setattr(factored, "BATCH_ENTRIES", 100)
    assert_allclose(fit.predict_survival(frame[:40], [1.0, 4.0], alpha=0.05), expected, 1e-10)


@pytest.mark.parametrize("options", [{"groups": "cluster"}, {"prob_weights": "w"}])
def test_criteria_of_several_responses_under_a_design(both, options):
    model = partial(rs.OLS.from_formula, "y + k ~ g + x + level", table(6), **options)
    assert_allclose(*both(lambda: model().fit().aic), 1e-10)
