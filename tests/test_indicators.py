from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import regselect as rs


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(1, 3, (120, 4)), columns=["a", "b", "c", "w"])
    data["f"] = rng.choice(["u", "v"], 120)
    data["y"] = 2 * data.a + data.c + (data.f == "v") + rng.normal(size=120)
    for name in "abf":
        data.loc[rng.random(120) < 0.25, name] = None
    return data


def marked(formula, frame, kind=rs.OLS, **options):
    return kind.from_formula(formula, frame, missing="indicator", **options)


def test_equals_a_design_that_is_filled_beforehand(frame):
    fit = marked("y ~ f + a + c", frame).fit()
    columns = [frame.f == "v", frame.f.isna(), frame.a.fillna(frame.a.mean()), frame.a.isna()]
    right = sm.OLS(frame.y, sm.add_constant(np.column_stack([*columns, frame.c]))).fit()
    assert fit.selected == ["f[T.v]", "f[T.missing]", "a", "a[missing]", "c"]
    assert (fit.selected_terms, fit.formula) == (["f", "a", "c"], "y ~ f + a + c")
    assert_allclose(fit.params, right.params)
    assert_allclose(fit.predict(frame), right.fittedvalues)


@pytest.mark.parametrize("form", [lambda x: x, np.asarray, lambda x: sparse.csr_array(x.values)])
def test_arrays_equal_formulas(frame, form):
    exog, right = form(frame[["a", "c", "b"]]), marked("y ~ a + c + b", frame).fit()
    model = rs.OLS(frame.y, exog, missing="indicator")
    assert_allclose(model.fit().params, right.params)
    assert_allclose(model.fit().predict(exog), right.fittedvalues)
    chosen = rs.Bruteforce("bic").fit(model)
    assert (len(chosen.selected), len(chosen.selected_terms)) == (3, 2)
    assert_allclose(chosen.predict(exog), chosen.fittedvalues)
    assert frame.a.isna().any()


@pytest.mark.parametrize(
    "right",
    ["bs(a, df=4) + np.log(b)", "a * f + b:c", "a * b", "a + I(a**2)", "C(a > 2) + C(f)", "."],
)
def test_transforms_and_interactions_keep_every_row(frame, right, tmp_path):
    fit = marked(f"y ~ {right}", frame).fit()
    fit.save(tmp_path / "fit.zip", remove_data=True)
    loaded, row = rs.load(tmp_path / "fit.zip"), frame.a.isna().idxmax()
    assert fit.nobs == 120
    assert loaded.tests_withheld
    assert_allclose(loaded.predict(frame), fit.fittedvalues, equal_nan=False)
    assert_allclose(loaded.predict(frame.loc[[row]].assign(a=None)), fit.fittedvalues[row])


def test_a_new_kind_of_gap_predicts_nan(frame):
    new = frame.assign(c=frame.c.mask(frame.index < 9))
    fits = [marked(f"y ~ {right}", frame).fit() for right in ("a + c", "I(a + c)", "f + a:c")]
    for fit in [*fits, rs.OLS(frame.y, frame[["a", "c"]], missing="indicator").fit()]:
        assert fit.predict(new).isna().tolist() == new.c.isna().tolist()


def test_rows_still_need_their_response_weights_and_groups(frame):
    frame["g"] = np.arange(120.0) // 2
    frame.loc[0, "y"] = frame.loc[1, "w"] = frame.loc[2, "g"] = np.nan
    model = marked("y ~ a", frame, var_weights="w", groups="g")
    assert model.nobs == 117
    assert_allclose(model.exog[:, 1], frame.a[3:].fillna(frame.a[3:].mean()))


@pytest.mark.parametrize(
    "selector",
    [
        rs.LassoCV(),
        rs.RidgeCV(standardize=False),
        rs.PenalizedIC(method="adaptive", penalty_factor={"a": 2}),
        rs.PenalizedCV(method="mcp", grouped={"both": ["a", "c"]}),
        rs.Stepwise(by="column"),
    ],
)
def test_markers_move_with_their_numbers_and_the_fill_has_no_effect(frame, selector):
    model = marked("y ~ a + b + c", frame)
    values = model.dataset.exog.values.copy()
    values[:, [0, 2]] += 5 * values[:, [1, 3]]
    other = model.with_data(exog=replace(model.dataset.exog, values=values))
    fit = selector.fit(model)
    assert all((name in fit.selected) == (f"{name}[missing]" in fit.selected) for name in "ab")
    assert_allclose(selector.fit(other).fittedvalues, fit.fittedvalues, rtol=1e-5)


def test_markers_move_with_their_numbers_in_every_class(frame):
    model = marked("kind ~ a + b + c", frame.assign(kind=pd.qcut(frame.y, 3, False)), rs.MNLogit)
    fits = (model.fit_regularized(alpha=alpha) for alpha in np.geomspace(1, 0.01, 10))
    counts = {np.count_nonzero(fit.params.loc[["a", "a[missing]"]]) for fit in fits}
    assert counts == {0, 6}


def test_a_fold_fits_as_if_it_had_never_seen_the_other_rows(frame):
    frame.loc[90:, "a"] += 10
    models = marked("y ~ a + b + c", frame).take(np.arange(90)), marked("y ~ a + b + c", frame[:90])
    assert_allclose(*(m.fit_regularized(alpha=0.1).predict(frame) for m in models), rtol=1e-6)


def test_tests_are_withheld(frame):
    model = marked("y ~ a + c", frame)
    for fit in model.fit(), rs.Stepwise().fit(model):
        assert "rs.pool" in str(fit.summary())
        assert "P>|t|" not in str(fit.summary())
        assert fit.anova().pvalue.isna().all()
    with pytest.raises(ValueError, match=r"rs\.pool"):
        rs.split_inference(model, rs.Stepwise())
    assert not marked("y ~ c", frame).fit().tests_withheld
