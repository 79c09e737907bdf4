"""Formulas give patsy's designs, and the extensions give a design or a clear error."""

import gc
import pickle
import traceback
import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import regselect as rs

ODD_NAMES = ["1007_s_at", "Solar.R", "class", "C", "I", "Q", "a b", "âge", "x-1", "it's", "ﬁ", "np"]


def make_frame(rows=48):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 3, (rows, 4)), columns=["y", "a", "b", "c"])
    place = np.arange(rows)
    return frame.assign(
        g=np.array(["v", "u", "w"], dtype=object)[place % 3],
        h=pd.Categorical.from_codes(place // 3 % 2, ["lo", "hi"]),
        k=place // 6 % 4,
        t=place // 24 == 0,
    )


FRAME = make_frame()


def assert_patsys_design(formula, written_out=None, frame=FRAME):
    model = rs.OLS.from_formula(formula, frame)
    endog, exog = patsy.dmatrices(written_out or formula, frame)
    assert model.exog_names == exog.design_info.column_names
    assert_allclose(model.exog, exog, atol=1e-12)
    assert_allclose(model.endog, endog[:, 0])
    return model, exog.design_info


@pytest.mark.parametrize(
    "right",
    [
        *("1", "a", "b + a + b", "0 + a", "a - 1", "-1 + g", "a + 0 + 1", "+a"),
        *("g", "t", "h + a + g", "g * h", "g:h", "0 + g:h", "a:g", "a + a:g", "g + a:g"),
        *("a * b * g", "g / a", "(g + h) / a", "a / (b + c)", "(a + b + g)**2", "(a + g + h)**3"),
        *("a * b - a", "a:b + b:a", "a:a", "(a + b):(g + h)", "g * h * t - g:h", "a + (b - a)"),
        *("C(k)", "C(k, Sum)", "C(g, Treatment('w'))", "C(k, Poly)", "C(k, Helmert):a"),
        *("C(g, Diff) * h", "C(g, levels=['w', 'v', 'u'])", "C(g, [[1, 0], [0, 2], [3, 3]])"),
        *("I(a + b)", "I(a**2)+I( a*b )", "np.log(a):g", "I(a > 2)", "I(g == 'u')", "I(-a)"),
        *("center(a)", "standardize(a)", "scale(a, ddof=1)", "center(np.log(center(a) + 5))"),
        *("bs(a, 4)", "bs(a, df=5, degree=2):h", "bs(a, knots=[1.5, 2])", "cr(a, df=4)"),
        *("cc(a, df=4)", "cr(a, df=3, constraints='center')", "te(cr(a, df=3), cr(b, df=3))"),
        *("np.column_stack([a, b])", "a.clip(1.5, 2.5)", "g.str.upper()", "I(k // 2)"),
        "g.map({'u': 1.0, 'v': 2.0, 'w': 4.0})",
    ],
)
def test_design_is_patsys_on_training_and_new_rows(right):
    model, info = assert_patsys_design(f"np.log(y) ~ {right}")
    results, new = model.fit(), FRAME.iloc[[30, 2, 7]]
    expected = patsy.build_design_matrices([info], new, return_type="dataframe")[0]
    assert_allclose(results.predict(new), expected @ results.params, atol=1e-9)


SIDES = st.recursive(
    st.sampled_from(["a", "b", "g", "h", "t", "np.log(c)"]),
    lambda side: (
        st.builds("{} {} {}".format, side, st.sampled_from("++-*:/"), side)
        | st.builds("({})".format, side)
        | st.builds("(({} + k + np.sqrt(c))**2)".format, side)
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=80)
@given(SIDES, st.sampled_from(["", " - 1"]))
def test_random_formulas_are_patsys(right, ending):
    assert_patsys_design(f"y ~ c + {right}{ending}")


@pytest.mark.parametrize(
    ("formula", "written_out"),
    [
        ("y ~ .", "y ~ a + b + g"),
        ("y ~ . - b", "y ~ a + g"),
        ("y ~ .-1", "y ~ a + b + g - 1"),
        ("y ~ .**2", "y ~ (a + b + g)**2"),
        ("y ~ (. - g) * g", "y ~ (a + b) * g"),
        ("y ~ . + I(a**2)", "y ~ a + b + g + I(a**2)"),
        ("I(y / a) ~ .", "I(y / a) ~ b + g"),
    ],
)
def test_dot_is_every_other_column(formula, written_out):
    assert_patsys_design(formula, written_out, FRAME[["a", "y", "b", "g"]])


@pytest.mark.parametrize("code", ["a.apply(lambda b: b * b)", "I([v * v for v in a])"])
def test_code_may_bind_names_of_its_own(code):
    results = rs.OLS.from_formula(f"y ~ {code}", FRAME).fit()
    assert_allclose(results.model.exog[:, 1], FRAME.a**2)
    assert_allclose(results.predict(FRAME[["a"]]), results.fittedvalues)


@pytest.mark.parametrize("right", ["a + -1", "-1 + a", "a - +1", "a - -0"])
def test_signs_before_the_intercept_multiply(right):
    assert rs.OLS.from_formula(f"y ~ {right}", FRAME).exog_names == ["a"]


def test_dot_leaves_out_the_columns_that_have_another_use():
    frame = FRAME[["y", "a", "b", "c", "k", "t"]]
    model = rs.PHReg.from_formula("y ~ . + offset(np.log(b))", frame, status="t", var_weights="c")
    assert model.exog_names == ["a", "k"]
    assert rs.OLS.from_formula("y ~ .", frame[["y", "a", "c"]], offset=frame.c).exog_names == [
        "Intercept",
        "a",
    ]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_odd_names_work_in_every_place(name):
    clean = FRAME[["y", "a", "g"]]
    expected = rs.OLS.from_formula("y ~ a + C(g)", clean).fit().fittedvalues
    frame = clean.rename(columns={"a": name})
    for right in [".", f"Q({name!r}) + C(g)", f"`{name}` + g", f"center(`{name}`) + g"]:
        results = rs.OLS.from_formula(f"y ~ {right}", frame).fit()
        assert_allclose(results.predict(frame), expected)
        assert_allclose(rs.OLS.from_formula(results.formula, frame).fit().fittedvalues, expected)
    assert name in rs.OLS.from_formula("y ~ .", frame).exog_names
    response = rs.OLS.from_formula(f"{name} ~ .", clean.rename(columns={"y": name}))
    assert response.endog_names == name
    assert_allclose(response.fit().fittedvalues, expected)


def test_offsets_add_up_and_reach_predictions():
    results = rs.OLS.from_formula("y ~ offset(b) + a + offset(2 * c)", FRAME).fit()
    offset = FRAME.b + 2 * FRAME.c
    line = np.polyfit(FRAME.a, FRAME.y - offset, 1)
    assert_allclose(results.params, line[::-1])
    assert_allclose(results.predict(FRAME), np.polyval(line, FRAME.a) + offset)


def test_the_callers_names_are_read_once():
    def cube(values):
        return values**3

    shift, extra = [1.0], FRAME.b.to_numpy()  # noqa: F841
    results = rs.OLS.from_formula("y ~ cube(a - shift[0]) + extra", FRAME).fit()
    assert_allclose(results.model.exog[:, 1:], np.column_stack([(FRAME.a - 1) ** 3, FRAME.b]))
    shift[0] = 5.0
    assert_allclose(results.predict(FRAME.assign(extra=FRAME.b)), results.fittedvalues)


def test_thousands_of_written_out_terms():
    names = [f"x{j}" for j in range(5000)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 5001)), columns=["y", *names])
    model = rs.OLS.from_formula("y ~ " + " + ".join(reversed(names)), frame)
    assert model.exog_names == ["Intercept", *reversed(names)]
    assert_allclose(model.exog[:, 1:], frame[names[::-1]])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + b", "needs a response"),
        ("~ a", "needs a response"),
        ("y ~", "lacks a term"),
        ("y ~ a +", "lacks a term"),
        ("y ~ a ~ b", "unexpected '~'"),
        ("y ~ (a + b", "not closed"),
        ("y ~ np.log(a", "unbalanced"),
        ("y ~ `a", "unclosed"),
        ("y ~ (a + b)^2", r"I\(x\*\*2\).*\(a \+ b \+ c\)\*\*2"),
        ("y ~ a + a**2", r"write I\(a\*\*2\)"),
        ("y ~ (a - b)**2", r"write I\(x\*\*2\)"),
        ("y ~ I(k^2)", r"I\(x\*\*2\)"),
        ("y ~ I(a^2)", r"I\(x\*\*2\)"),
        ("y ~ a + -b", r"I\(-x\)"),
        ("y ~ poly(k, 4)", "distinct values"),
        ("y ~ a**0.5", "whole number"),
        ("y ~ aa", "no column 'aa'. Did you mean 'a'"),
        ("y ~ sin(a)", "Write np.sin"),
        ("y ~ a b", "neither a column nor Python"),
        ("y ~ y + a", "both the response and a predictor"),
        ("y ~ a:offset(b)", "offset"),
        ("y ~ a + offset(g)", "'g' must hold numbers"),
        ("y ~ a.mean()", "one value for each"),
        ("y ~ np.log(k)", "infinite"),
        ("y ~ C(g, Treatment('zz'))", "zz"),
        ("y ~ C(g, 3)", "contrast of 'C"),
        pytest.param("y ~ " + "(" * 2000 + "a" + ")" * 2000, "too deeply", id="brackets"),
        pytest.param("y ~ I(" + "+".join("a" * 2000) + ")", "too deeply", id="long code"),
    ],
)
def test_errors_name_the_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        rs.OLS.from_formula(formula, FRAME)


PIECES = st.sampled_from(
    [*"abgty.+-*:/()~`'012, [", "**", "**2", "`a`", "Q('b')", "C(", "I(", "offset(", "center("]
)
CALLS = st.recursive(
    st.sampled_from([*"aghty.01", "`b`", "''", "", "[a]", "None", "np", "C"]),
    lambda code: (
        st.builds("{}({})".format, st.sampled_from(["offset", "C", "Q", "I", "bs", "scale"]), code)
        | st.builds("{}{}{}".format, code, st.sampled_from("+-*:,"), code)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.just("y") | CALLS, st.lists(PIECES, max_size=7).map("".join) | CALLS)
@example("y", "offset(C(g))")
@example("C(g)", "a")
def test_any_text_gives_a_design_or_a_clear_error(left, right):
    try:
        model = rs.OLS.from_formula(f"{left} ~ {right}", FRAME)
    except (ValueError, TypeError) as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        assert frame.f_globals["__name__"].startswith("regselect."), "raised by a dependency"
    else:
        assert model.exog.shape == (model.nobs, len(model.exog_names))
        assert np.isfinite(model.exog).all()


@pytest.mark.parametrize(
    "code", ["I((bmi - bmi.mean()) / np.std(bmi))", "I(bmi > bmi.median())", "I(bmi / max(bmi))"]
)
def test_summaries_of_the_training_rows_hold_for_new_rows(code):
    diabetes = rs.datasets.load_diabetes()
    results = rs.OLS.from_formula(f"y ~ {code} + age", diabetes).fit()
    for restored in (results, pickle.loads(pickle.dumps(results))):
        np.testing.assert_allclose(restored.predict(diabetes[:2]), results.fittedvalues[:2])


def test_a_cox_formula_with_a_factor_gives_the_same_fit_again():
    data = rs.datasets.load_diabetes().assign(band=lambda d: pd.qcut(d["bmi"], 3))
    results = rs.PHReg.from_formula("y ~ band + age", data, status=1).fit()
    assert results.formula == "y ~ band + age"
    pd.testing.assert_series_equal(
        rs.PHReg.from_formula(results.formula, data, status=1).fit().params, results.params
    )
    robust = results.with_covariance("HC0")
    pd.testing.assert_series_equal(robust.with_covariance("nonrobust").bse, results.bse)


def test_reading_a_formula_leaves_no_columns_to_the_garbage_collector():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 11))).add_prefix("x")
    formula = "x0 ~ . + np.sin(x1)"  # The matrix is then not the block of plain columns.
    rs.OLS.from_formula(formula, frame)
    gc.disable()
    tracemalloc.start()
    try:
        rs.OLS.from_formula(formula, frame)
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < frame.to_numpy().nbytes / 4
