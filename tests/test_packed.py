"""A formula's sparse columns, which hold no values for dummies and no rows for full columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import regselect as rs
from regselect._kernels.packed import Packed
from regselect.design import predictors
from regselect.design.sampling import Split
from regselect.solvers.compression import Problems

ROWS = 12_000
FORMULAS = ["y ~ a + b + x + z", "y ~ a + C(b, Sum) + b:x + rare + z", "y ~ 0 + a + b:c + x"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["x", "z", "rare"])
    frame["rare"] *= rng.random(ROWS) < 0.1
    frame["z"] *= rng.random(ROWS) < 0.95
    for name, levels in ("a", 100), ("b", 5), ("c", 3):
        frame[name] = pd.Categorical(rng.integers(levels, size=ROWS))
    frame["y"] = rng.poisson(np.exp(frame.x / 4 + frame.a.cat.codes % 3 / 4))
    return frame.assign(w=rng.integers(1, 4, ROWS), g=rng.integers(40, size=ROWS))


def dense_model(monkeypatch, kind, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(predictors, "SMALL_ENTRIES", np.inf)
        return kind.from_formula(*arguments, **options)


@pytest.mark.parametrize("formula", FORMULAS)
def test_each_operation_is_that_of_the_dense_matrix(frame, formula, monkeypatch):
    exog = rs.OLS.from_formula(formula, frame).dataset.exog
    x, rng = dense_model(monkeypatch, rs.OLS, formula, frame).dataset.exog, np.random.default_rng(1)
    columns, slopes = np.flatnonzero(rng.random(x.width) < 0.7), rng.normal(size=(x.width, 2))
    shares = rng.dirichlet(np.ones(ROWS))
    assert_allclose(exog.moments(shares), x.moments(shares), atol=1e-12)
    assert_allclose(exog.times(slopes[0], slopes), x.times(slopes[0], slopes), atol=1e-12)
    some = np.flatnonzero(rng.random(ROWS) < 0.3)
    for rows in None, some, some[:0], np.array([0, ROWS - 1]), rng.integers(ROWS, size=50):
        assert isinstance(exog._held, Packed)
        assert_array_equal(exog.part(rows, columns).dense().values, x.part(rows, columns).values)
    assert_array_equal(exog.values.toarray(), x.values)


def test_dummies_store_no_values_and_full_columns_no_rows(frame):
    held = rs.OLS.from_formula("y ~ 0 + a + x + z", frame).dataset.exog.packed
    assert (held.values.size, held.rows.size) == (2 * ROWS, ROWS)


@pytest.mark.parametrize("kind", [rs.OLS, rs.Poisson])
@pytest.mark.parametrize("formula", FORMULAS[::2])
def test_fits_read_the_columns_where_they_lie(frame, kind, formula, monkeypatch):
    monkeypatch.setattr("regselect.solvers.sharing.SMALL_ENTRIES", 0)
    data = frame.assign(x=frame.x.mask(frame.index % 50 == 0))
    own = kind.from_formula(formula, data, freq_weights="w")
    other = dense_model(monkeypatch, kind, formula, data, freq_weights="w")
    assert_allclose(own.fit().params, other.fit().params, atol=1e-8)
    assert_allclose(own.fit().bse, other.fit().bse, rtol=1e-7)
    folds = np.arange(ROWS) % 5
    selector = rs.LassoCV(alphas=[0.03, 0.01, 0.003], cv=folds)
    assert_allclose(selector.fit(own).params, selector.fit(other).params, atol=1e-5)
    assert isinstance(own.dataset.exog._held, Packed)


def test_clustered_errors_are_those_of_the_dense_fit(frame, monkeypatch):
    own = rs.Poisson.from_formula(FORMULAS[1], frame, groups="g").fit()
    other = dense_model(monkeypatch, rs.Poisson, FORMULAS[1], frame, groups="g").fit()
    assert_allclose(own.bse, other.bse, rtol=1e-6)


def test_an_infinite_column_is_named(frame):
    with pytest.raises(ValueError, match=r"exp\(1000 \* x\)"), np.errstate(over="ignore"):
        rs.OLS.from_formula("y ~ a + z + np.exp(1000 * x) + rare", frame)


def test_a_fold_that_lacks_a_level_is_still_compressed(frame):
    data = frame.assign(a=frame.a.astype(int).mask(frame.index == 0, 100))
    dataset = rs.OLS.from_formula("y ~ C(a) + x", data).dataset
    splits = [Split.testing(np.arange(ROWS) % 4 == k) for k in range(4)]
    square = Problems(dataset, splits=splits).training(0)
    x = dataset.exog.part(splits[0].train.rows).dense().values
    assert square.rows < 200
    assert_allclose(square.centre, x.mean(axis=0), atol=1e-12)
    slopes = square.values[1:] * square.scale[:, None]
    assert_allclose(slopes @ slopes.T / len(x), np.cov(x.T, bias=True), atol=1e-12)
