"""Fixed effects on large data: no second copy of the columns, and factors that stay sparse."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_absorbed import MODELS
from threadpoolctl import threadpool_limits

import regselect as rs


def table(rows, width):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    data["g"], data["t"] = rng.integers(rows // 20, size=rows), rng.integers(5, size=rows)
    data.loc[0, "g"] = rows  # a singleton
    return data.assign(y=rng.poisson(np.exp(0.3 * data.x0 + np.sin(data.g) / 2)))


@MODELS
def test_a_fit_holds_no_second_copy_of_the_columns(kind):
    model = kind.from_formula("y ~ . | g + t", table(60_000, 40), groups="g")
    model.fit()  # Compiling takes memory too.
    with threadpool_limits(1):
        tracemalloc.start()
        model.fit()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 0.7 * model.dataset.exog.values.nbytes


@MODELS
@pytest.mark.parametrize(
    "job",
    [
        lambda model: model.fit("cluster", {"groups": "g"}).bse,
        lambda model: model.fit_regularized(alpha=0.002).params,
        lambda model: model.fit_regularized(alpha=0.002, refit=True).params,
        lambda model: model.fit_regularized(alpha=0.003, grouped=True).params,
        lambda model: rs.LassoCV(cv=2, alphas=[0.02, 0.01], refit=True).fit(model).cv_table,
    ],
)
def test_a_large_factor_stays_sparse_and_changes_nothing(kind, job):
    data = table(10_000, 2)
    levels = np.random.default_rng(1).integers(110, size=len(data))
    data["f"] = pd.Categorical(np.where(data.g == 3, 110, levels))  # The effects absorb the last.
    model = kind.from_formula("y ~ x0 + x1 + f | g + t", data)
    assert model.dataset.exog.compact
    assert model.schema.absorbed == ["f[T.110]"]
    assert_allclose(job(model), job(model.with_data(exog=model.dataset.exog.dense())), atol=1e-5)
