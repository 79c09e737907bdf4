"""Searches and penalized fits give on sparse columns what they give on dense ones."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import regselect as rs
from regselect.design.predictors import Predictors
from regselect.solvers import sparse_subsets

RESPONSES = {"OLS": "y", "Poisson": "count", "Logit": "event", "MNLogit": "kind", "PHReg": "time"}
PLAIN, ALIASED = "a + b + x + year", "a + b + nest + x + year + b:x"


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(sparse_subsets, "SMALL", 0)


def pair(family, terms, rows=500, **options):
    """A dense model, and the same one on sparse columns."""
    rng = np.random.default_rng(0)
    a, b, x = rng.integers(11, size=rows), rng.integers(3, size=rows), rng.normal(size=rows)
    year = 1e6 + rng.integers(20, size=rows)
    eta = rng.normal(size=11)[a] / 2 + x * b / 4 + (year - year.mean()) / 20
    frame = pd.DataFrame({"a": a, "b": b, "nest": a // 4}).astype("category")
    frame = frame.assign(x=x, year=year, y=eta + rng.normal(size=rows), unit=np.arange(rows) // 5)
    frame = frame.assign(count=rng.poisson(np.exp(eta)), time=rng.exponential(np.exp(eta)))
    frame = frame.assign(event=1 * (frame.y > 0), kind=np.digitize(frame.y, [-0.5, 0.5]))
    frame["weight"] = rng.uniform(1, 2, rows)
    options |= {"status": 1} if family == "PHReg" else {}
    dense = getattr(rs, family).from_formula(f"{RESPONSES[family]} ~ {terms}", frame, **options)
    return dense, dense.with_data(exog=Predictors.of(sparse.csc_array(dense.dataset.exog.values)))


@pytest.mark.parametrize("terms", [PLAIN, ALIASED])
@pytest.mark.parametrize("family", RESPONSES)
def test_searches(family, terms):
    dense, thin = pair(family, terms)
    expected, found = (rs.Bruteforce().select(model) for model in (dense, thin))
    assert found.exact
    assert_allclose(found.models["aic"], expected.models["aic"], rtol=1e-8)
    expected, found = (rs.Stepwise().select(model) for model in (dense, thin))
    assert_allclose(found.history["aic"], expected.history["aic"], rtol=1e-8)


@pytest.mark.parametrize("family", ["OLS", "Poisson"])
def test_search_equals_enumeration(family):
    terms = ["a", "b", "nest", "x", "year"]
    dense, thin = pair(family, " + ".join(terms))
    subsets = [some for size in range(1, 6) for some in combinations(terms, size)]
    best = sorted(dense.restrict(some).fit().aic for some in subsets)[:10]
    assert_allclose(rs.Bruteforce().select(thin).models["aic"], best, rtol=1e-8)


@pytest.mark.parametrize("sampling", [{"groups": "unit"}, {"prob_weights": "weight"}])
@pytest.mark.parametrize("family", ["OLS", "Poisson"])
def test_complex_samples(family, sampling):
    models = pair(family, PLAIN, **sampling)
    expected, found = (rs.Bruteforce().select(model) for model in models)
    assert_allclose(found.models["aic"], expected.models["aic"], rtol=1e-7)
    for selector in (rs.Stepwise("pvalue"), rs.PenalizedIC(grouped=True, alphas=[0.1, 0.01])):
        expected, found = (selector.fit(model) for model in models)
        assert_allclose(found.predict(), expected.predict(), atol=1e-5)


@pytest.mark.parametrize("terms", [PLAIN, ALIASED, "0 + a + x"])
@pytest.mark.parametrize("family", RESPONSES)
def test_penalized_fits(family, terms):
    models = pair(family, terms)
    kinds = [{"grouped": True}, {"L1_wt": 0}, {"method": "adaptive", "L1_wt": 0.9}, {"alpha": 0}]
    for options in kinds:
        expected, fit = (model.fit_regularized(**{"alpha": 0.02} | options) for model in models)
        assert fit.converged
        assert_allclose(fit.predict(), expected.predict(), rtol=1e-5, atol=1e-5)
        assert fit.df_model == pytest.approx(expected.df_model, abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"refit": True}, {"refit": True, "grouped": True}])
@pytest.mark.parametrize("family", ["OLS", "Poisson"])
def test_cross_validation(family, options):
    selector = rs.PenalizedCV(cv=3, alphas=[0.2, 0.05, 0.01], **options)
    for terms in (PLAIN, "a + b * x"):
        expected, found = (selector.fit(model).cv_table for model in pair(family, terms))
        assert_allclose(found, expected, rtol=1e-3)
