"""Frames as people bring them give the clean frame's answer, or an error that names the column."""

import io
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import regselect as rs

ROWS = 60


def make_frame():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "a": rng.integers(-400, 400, ROWS) / 64,  # Exact as float32, and when shifted.
            "b": rng.integers(-400, 400, ROWS) / 64,
            "k": rng.integers(0, 100, ROWS),
            "g": np.resize(["w", "u", "v"], ROWS).astype(object),
            "t": rng.random(ROWS) < 0.5,
        }
    )
    return frame.assign(y=frame.a + 3 * (frame.g == "v") + frame.t + rng.normal(size=ROWS))


CLEAN = make_frame()
NUMERIC = CLEAN[["a", "b", "k"]]
FITS = {
    "full": lambda model: model.fit(),
    "lasso": lambda model: model.fit_regularized(alpha=0.1),
    "best": rs.Bruteforce().fit,
    "step": rs.Stepwise().fit,
    "post": rs.PostLassoCV(cv=3).fit,
}


def levels(order, ordered=False):
    return CLEAN.astype({"g": pd.CategoricalDtype(list(order), ordered)})


def with_blank_rows():
    return CLEAN.reindex([-1, *range(30), -2, *range(30, ROWS), -3])


def polars_frame(dtype):
    return pl.DataFrame(CLEAN.to_dict("list")).with_columns(pl.col("g").cast(dtype))


ARROW_LEVELS = pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))
FRAMES = {
    "nullable": lambda: CLEAN.convert_dtypes(),
    "arrow": lambda: CLEAN.convert_dtypes(dtype_backend="pyarrow"),
    "arrow dictionary": lambda: CLEAN.astype({"g": ARROW_LEVELS}),
    "objects": lambda: CLEAN.astype(object),
    "decimals": lambda: CLEAN.assign(a=CLEAN.a.map(Decimal)),
    "narrow": lambda: CLEAN.astype({"a": "float32", "b": "float16", "k": "uint8"}),
    "sparse": lambda: CLEAN.astype({"a": pd.SparseDtype(float, 0.0), "k": pd.SparseDtype(int)}),
    "unused levels": lambda: levels("auvzw"),
    "ordered": lambda: levels("uvw", ordered=True),
    "padded text": lambda: CLEAN.assign(g=CLEAN.g + np.resize(["", " "], ROWS)),
    "repeated index": lambda: CLEAN.set_axis([7] * ROWS),
    "multi-level index": lambda: CLEAN.set_index([CLEAN.g.rename("u"), CLEAN.k.rename("v")]),
    "date index": lambda: CLEAN.set_axis(pd.date_range("2020", periods=ROWS, tz="UTC")),
    "blank rows": with_blank_rows,
    "blank nullable rows": lambda: with_blank_rows().convert_dtypes(),
    "blank arrow rows": lambda: with_blank_rows().convert_dtypes(dtype_backend="pyarrow"),
    "idle columns": lambda: CLEAN.assign(e=np.nan, n=None, c=4.0, o="x", f=True, d=pd.NaT),
    "idle columns with gaps": lambda: CLEAN.assign(
        c=np.where(CLEAN.t, 1.0, np.nan), o=np.where(CLEAN.t, "x", None)
    ),
    "dict": lambda: CLEAN.to_dict("list"),
    "records": lambda: CLEAN.to_records(index=False),
    "polars": lambda: polars_frame(pl.String),
    "polars categorical": lambda: polars_frame(pl.Categorical),
    "polars enum": lambda: polars_frame(pl.Enum(["u", "v", "w", "z"])),
}


@pytest.fixture(scope="module")
def clean_fits():
    model = rs.OLS.from_formula("y ~ .", CLEAN)
    return {name: fit(model) for name, fit in FITS.items()}


def test_the_clean_frame_gives_statsmodels_fit(clean_fits):
    expected = smf.ols("y ~ a + b + k + g + t", CLEAN).fit()
    pd.testing.assert_series_equal(clean_fits["full"].params, expected.params)


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_give_the_clean_answer(kind, clean_fits):
    frame = FRAMES[kind]()
    model = rs.OLS.from_formula("y ~ .", frame)
    for name, fit in FITS.items():
        results, expected = fit(model), clean_fits[name]
        pd.testing.assert_series_equal(results.params, expected.params, rtol=1e-9)
        assert_allclose(results.predict(CLEAN), expected.fittedvalues)
        assert_allclose(expected.predict(frame).dropna(), expected.fittedvalues)


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_give_the_clean_answer_under_transforms(kind):
    formula = "y ~ center(a) * g + I(k**2) + bs(b, df=3) + t"
    results = rs.OLS.from_formula(formula, FRAMES[kind]()).fit()
    pd.testing.assert_series_equal(results.params, smf.ols(formula, CLEAN).fit().params)


@pytest.mark.parametrize("kind", [k for k in FRAMES if k not in ("dict", "records")])
def test_frames_work_without_a_formula(kind, clean_fits):
    frame = FRAMES[kind]()
    results = rs.OLS(frame["y"], frame[[name for name in frame.columns if name != "y"]]).fit()
    assert_allclose(results.params, clean_fits["full"].params)


@pytest.mark.parametrize("names", [["a b", "é", "lambda", "class", "t?"], [3, 1, 0, 2, 10]])
def test_column_names_change_nothing(names, clean_fits):
    frame = CLEAN.set_axis([*names, "y"], axis=1)
    for name, fit in FITS.items():
        results = fit(rs.OLS.from_formula("y ~ .", frame))
        assert_allclose(results.predict(frame), clean_fits[name].fittedvalues)
        assert str(names[0]) in results.selected


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


ARRAYS = {
    "read-only": read_only,
    "strided": lambda values: np.repeat(values, 2, axis=-1)[..., ::2],
    "reversed": lambda values: values[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "integer": lambda values: values.astype(np.int32),
    "float32": lambda values: values.astype(np.float32),
    "big-endian": lambda values: values.astype(">f8"),
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_arrays_give_the_clean_answer(kind):
    arrays = [np.round(64 * part.to_numpy()) for part in (CLEAN.y, NUMERIC, 1.0 + CLEAN.t)]
    models = [rs.OLS(y, x, var_weights=w) for y, x, w in (arrays, map(ARRAYS[kind], arrays))]
    for fit in FITS.values():
        assert_allclose(fit(models[1]).params, fit(models[0]).params, rtol=1e-9)


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e10)])
@pytest.mark.parametrize("kind", [rs.OLS, rs.Logit])
def test_units_and_origins_change_nothing(kind, scale, shift, name):
    clean = CLEAN if kind is rs.OLS else CLEAN.assign(y=CLEAN.y + CLEAN.k % 9 > 5)
    moved = clean.assign(a=clean.a * scale + shift)
    results, expected = (FITS[name](kind.from_formula("y ~ .", f)) for f in (moved, clean))
    assert results.selected == expected.selected
    assert_allclose(results.params["a"] * scale, expected.params["a"], rtol=1e-6)
    assert_allclose(results.llf, expected.llf, rtol=1e-6)


def test_the_summary_names_the_columns_left_out():
    frame = CLEAN.assign(blank=np.nan, flat=2.0, single="x", spaces=" ")
    text = " ".join(str(rs.OLS.from_formula("y ~ .", frame).fit().summary()).split())
    assert "Left out as empty or constant: blank, spaces, flat, single" in text


def test_the_summary_names_the_columns_that_cost_most_rows():
    frame = CLEAN.assign(a=CLEAN.a.mask(CLEAN.index < 2), g=CLEAN.g.mask(CLEAN.index > 54))
    results = rs.OLS.from_formula("y ~ .", frame).fit()
    assert "Dropped 7 rows with missing values, in g (5), a (2)" in str(results.summary())
    assert results.fittedvalues.index.equals(frame.dropna().index)
    with pytest.raises(ValueError, match=r"missing values in g \(5\), a \(2\)"):
        rs.OLS.from_formula("y ~ .", frame, missing="raise")


@pytest.mark.parametrize("name", ["rownames", "Unnamed: 0", "ID"])
def test_the_dot_leaves_out_row_numbers(name, clean_fits):
    frame = CLEAN.reset_index(names=name)
    results = rs.OLS.from_formula("y ~ .", frame).fit()
    pd.testing.assert_series_equal(results.params, clean_fits["full"].params)
    assert f"Left out as a row label: {name}" in str(results.summary())
    assert name in rs.OLS.from_formula(f"y ~ . + `{name}`", frame).exog_names


def test_a_gap_under_a_transform_costs_one_row():
    frame = CLEAN.assign(a=CLEAN.a.mask(CLEAN.index == 3))
    expected = smf.ols("y ~ I(a - a.mean()) + bs(b, df=4)", frame).fit().params
    assert_allclose(
        rs.OLS.from_formula("y ~ center(a) + bs(b, df=4)", frame).fit().params, expected
    )


def test_an_arrow_dictionary_keeps_the_order_of_its_levels():
    y = pd.Categorical.from_codes([0, 0, 1, 0, 1, 1], ["low", "high"])
    table = pa.Table.from_pandas(pd.DataFrame({"x": range(1, 7), "y": y}))
    for data in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        params = rs.Logit.from_formula("y ~ x", data).fit().params
        assert_allclose(params, [-4.24910, 1.21403], rtol=1e-5)


def test_polars_frames_need_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import polars as pl, regselect as rs
frame = pl.DataFrame({"x": [1, 2, 3, 4, None], "y": [3, 5, 6, 9, 1], "g": list("ababa")})
print(*rs.OLS.from_formula("y ~ x", frame).fit().params)
print(*rs.OLS(frame["y"], frame["x"]).fit().params)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert_allclose(np.array(printed.split(), dtype=float), [1, 1.9, 1, 1.9])


@pytest.mark.parametrize("convert", [pd.DataFrame, np.array])
def test_a_constant_column_is_read_where_there_is_no_intercept(convert):
    frame, y = pd.DataFrame({"dose": 2, "x": [1, 2, 3, 4]}), [3, 5, 6, 9]
    new = convert(pd.DataFrame({"dose": [4], "x": [1]}))
    assert_allclose(rs.OLS(y, convert(frame), intercept=False).fit().predict(new), [3.9])
    with pytest.raises(ValueError, match="was all ones"):
        rs.OLS(y, convert(frame.assign(dose=1)), intercept=False).fit().predict(new)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age;ldl\n1;2\n", "only one column, 'age;ldl'.*sep"),
        ("age\tldl\n1\t2\n", "only one column"),
        ("Heart study,,\nage,sbp,ldl\n1,2,3\n", "'Heart study'.*skiprows"),
        ("AGE,LDL\n1,2\n", "Did you mean 'LDL'.*'AGE', 'LDL'"),
        ("g,ldl\nYes,1\nNo,2\nYES,3\nNo,4\n", "both 'Yes' and 'YES'"),
    ],
)
def test_a_misread_file_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        rs.OLS.from_formula("ldl ~ .", pd.read_csv(io.StringIO(text)))


def test_columns_and_rows_are_chosen_by_mask_or_position():
    model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    mask = np.isin(model.schema.names, ["bmi", "ltg"])
    for chosen in (mask, list(mask), [8, 2], [2, 8, 8, 2, 2, 2, 2, 2, 2, 2], [2, -2]):
        assert_allclose(model.refit(chosen).params, [-299.958, 7.276, 56.0564], rtol=1e-5)
    assert_allclose(model.take(model.endog > 200).endog, model.endog[model.endog > 200])
    assert_allclose(model.take([5, 1, 1]).exog, model.exog[[5, 1, 1]])
    for choose in (model.refit, model.take):
        for chosen, message in [([999], "out of range"), ([True], "mask has 1"), ([0.5], "whole")]:
            with pytest.raises(ValueError, match=message):
                choose(chosen)


def column_of(values):
    return CLEAN.assign(odd=np.resize(np.array(values, dtype=object), ROWS))


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["1,5", "2,25", "3"], "1,5"),
        (["1.5", "2", "?"], "?"),
        ([1.5, 2, "?"], "?"),
        (["12%", "7%"], "12%"),
        (["$1,200", "$15"], "$1,200"),
        (["1", "2", "3"], "1"),
        (["0.4", "0.7", "<0.1"], "<0.1"),
        (["1.5", "2.5", "3.5", "unknown"], "unknown"),
        ([*map(str, range(20)), "twenty"], "twenty"),
        (["1.5", "2.5", "3.5", "broken"], "broken"),
        ([f"{k} kg" for k in range(20)], "0 kg"),
    ],
)
def test_numbers_as_text_are_refused_unless_a_factor_is_meant(values, shown):
    frame = column_of(values)
    builds = [
        lambda: rs.OLS.from_formula("y ~ .", frame),
        lambda: rs.OLS.from_formula("y ~ a:odd", frame),
        lambda: rs.OLS.from_formula("y ~ I(odd)", frame),
        lambda: rs.OLS(frame.y, frame[["a", "odd"]]),
    ]
    for build in builds:
        with pytest.raises(ValueError, match=r"odd.*to_numeric.*C\(\)") as error:
            build()
        assert repr(shown) in str(error.value)
    assert len(rs.OLS.from_formula("y ~ C(odd)", frame).exog_names) == len(values)
    for dtype in ("category", ARROW_LEVELS):
        declared = frame.astype({"odd": str}).astype({"odd": dtype})
        assert len(rs.OLS.from_formula("y ~ odd", declared).exog_names) == len(values)


@pytest.mark.parametrize(
    "values", [["0", "1", "2+"], ["1st", "2nd"], ["5 mg", "10 mg"], ["18-25", "26-40", "?"]]
)
def test_levels_that_only_resemble_numbers_are_a_factor(values):
    assert len(rs.OLS.from_formula("y ~ odd", column_of(values)).exog_names) == len(values)


def test_one_bad_value_is_found_among_thousands():
    frame = pd.DataFrame({"y": np.arange(3001.0), "x": [*map(str, range(3000)), "?"]})
    with pytest.raises(ValueError, match=r"'x' holds numbers as text, such as '\?'"):
        rs.OLS.from_formula("y ~ .", frame)


DAYS = pd.Series(pd.date_range("2020-01-01", periods=3).repeat(ROWS // 3))


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        DAYS.dt.tz_localize("UTC"),
        DAYS.dt.date,
        DAYS.astype(str),
        DAYS.dt.strftime("%d %b %Y"),
        DAYS.dt.to_period("M"),
        DAYS.astype(pd.ArrowDtype(pa.date32())),
    ],
)
def test_dates_are_refused_under_the_dot(dates):
    frame = CLEAN.assign(when=dates)
    with pytest.raises(ValueError, match=r"'when' holds dates.*2020.*leave it out"):
        rs.OLS.from_formula("y ~ .", frame)
    assert len(rs.OLS.from_formula("y ~ . - when", frame).exog_names) == 7


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (column_of([f"id{k}" for k in range(ROWS)]), "'odd' is different.*'id0'.*Leave it out"),
        (pd.concat([CLEAN, CLEAN.a], axis=1), "repeated: a. Rename"),
        (CLEAN.rename(columns={"a": 1, "b": "1"}), "repeated: 1. Rename"),
        (column_of([1.0, np.inf]), "infinite values in odd"),
        (column_of([1.0, 2j]), "'odd' holds complex"),
        (CLEAN.assign(odd=[[1, 2]] * ROWS), r"'odd' holds.*\[1, 2\]"),
        (CLEAN.assign(y=CLEAN.y.astype(object).mask(CLEAN.t, "?")), "'y' must hold numbers.*'?'"),
        (CLEAN.assign(y=np.nan), "No rows are left.*y"),
        (CLEAN.iloc[:0], "No rows are left"),
    ],
)
def test_errors_name_the_column(frame, message):
    with pytest.raises(ValueError, match=message):
        rs.OLS.from_formula("y ~ .", frame)


def test_series_are_aligned_by_index():
    weights = 1.0 + CLEAN.k
    expected = smf.wls("y ~ a + b + k", CLEAN, weights=weights).fit().params
    model = rs.OLS(CLEAN.y[::-1], NUMERIC, var_weights=weights.sample(frac=1, random_state=0))
    assert_allclose(model.fit().params, expected)
    with pytest.raises(ValueError, match="endog cannot be aligned"):
        rs.OLS(CLEAN.y.set_axis(CLEAN.index + 1), NUMERIC)


def test_predict_keeps_a_repeated_index_and_marks_incomplete_rows(clean_fits):
    new = CLEAN.iloc[:4, ::-1].set_axis([5, 5, 2, 2])
    new = new.assign(a=new.a * [1, np.nan, 1, 1], g=["w", "u", None, "w"])
    expected = clean_fits["full"].fittedvalues[:4] * [1, np.nan, np.nan, 1]
    pd.testing.assert_series_equal(clean_fits["full"].predict(new), expected.set_axis(new.index))


def test_predict_takes_one_row_or_none(clean_fits):
    results = clean_fits["full"]
    for row in (CLEAN.iloc[[3]], CLEAN.iloc[3], CLEAN.iloc[3].to_dict()):
        assert_allclose(results.predict(row), [results.fittedvalues[3]])
    assert results.predict(CLEAN.iloc[:0]).empty


def test_predict_needs_only_the_selected_variables(clean_fits):
    results = clean_fits["best"]
    assert len(results.selected_terms) < 5
    assert_allclose(results.predict(CLEAN[results.selected_terms]), results.fittedvalues)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (CLEAN.assign(g="zz"), "'g' has the level 'zz'"),
        (CLEAN.drop(columns="a"), "lacks these columns: a"),
        (CLEAN.assign(a="1,5"), "'a' must hold numbers, but it has '1,5'"),
        (CLEAN.assign(a=np.inf), "infinite values in a"),
    ],
)
def test_predict_names_the_faulty_column(new, message, clean_fits):
    with pytest.raises(ValueError, match=message):
        clean_fits["full"].predict(new)


def test_predict_gives_the_range_of_a_spline():
    results = rs.OLS.from_formula("y ~ bs(a, df=4)", CLEAN).fit()
    with pytest.raises(ValueError, match=r"bs\(a, df=4\).*99 is outside.*upper_bound"):
        results.predict({"a": [0, 99]})


def test_editing_the_frame_later_changes_nothing():
    frame = CLEAN.copy()
    model = rs.OLS.from_formula("y ~ a * g + k", frame)
    before = model.fit().params
    frame.loc[:, ["a", "y"]] = 0.0
    pd.testing.assert_series_equal(model.fit().params, before)


def mostly_gaps(kept=5):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 7)), columns=list("yabcdef"))
    late = frame.index >= kept
    return frame.assign(f=frame.f.mask(late), late=late.astype(int))


def test_errors_of_a_new_model_tell_of_dropped_rows():
    frame, blame = mostly_gaps(), r"Dropped 35 rows with missing values, in f \(35\)\.$"
    with pytest.raises(ValueError, match=f"only one class.*{blame}"):
        rs.Logit.from_formula("late ~ a + f", frame)
    with pytest.raises(ValueError, match=f"only one class.*{blame}"):
        rs.Logit(frame.late, frame[["a", "f"]])
    with pytest.raises(ValueError, match=f"No rows are left.*{blame}"):
        rs.OLS.from_formula("y ~ f | a", frame)


def test_losing_most_rows_warns_once_and_explains_later_errors():
    with pytest.warns(UserWarning, match=r"in f \(35\). That leaves 5 of 40") as caught:
        model = rs.OLS.from_formula("y ~ .", mostly_gaps())
    assert [warning.filename for warning in caught] == [__file__]
    for fit in rs.Stepwise().fit, rs.Bruteforce().fit, rs.OLS.fit:
        with pytest.raises(ValueError, match=r"saturated.*Dropped 35 rows"):
            fit(model)
    with pytest.raises(ValueError, match="'late', which was left out as empty or constant"):
        rs.double_selection(model, "late")


@pytest.mark.filterwarnings("error")
def test_losing_half_of_the_rows_does_not_warn():
    assert rs.OLS.from_formula("y ~ .", mostly_gaps(kept=20)).nobs == 20


def test_unseen_levels_are_counted_and_the_remedy_works():
    frame = make_frame()
    fit = rs.OLS.from_formula("a ~ b + g", frame).fit()
    new = frame.head(5).assign(g=["u", "x", "x", "z", "v"])
    with pytest.raises(ValueError, match=r"level 'x'.*nor 'z' \(3 rows\).*set them to NaN"):
        fit.predict(new)
    predicted = fit.predict(new.assign(g=new.g.where(new.g.isin(frame.g))))
    assert predicted.isna().tolist() == [False, True, True, True, False]


@pytest.mark.parametrize(
    "selector", [rs.LassoCV(penalty_factor={"g": np.inf}), rs.Stepwise(max_size=1)]
)
def test_a_factor_that_is_not_selected_may_have_unseen_levels(selector):
    frame = make_frame().assign(y=lambda f: f.a + f.b / 9)
    fit = selector.fit(rs.OLS.from_formula("y ~ a + g", frame))
    assert fit.selected == ["a"]
    assert_allclose(fit.predict(frame.assign(g="new")), fit.predict(frame))


def test_a_level_of_the_index_is_not_taken_for_a_typo():
    frame = make_frame()
    indexed, hint = frame.set_index(["g", "k"]), r"'g' is in the index: call reset_index\(\)"
    for formula, groups in ("a ~ C(g)", None), ("a ~ b | g", None), ("a ~ b", "g"):
        with pytest.raises(ValueError, match=hint):
            rs.OLS.from_formula(formula, indexed, groups=groups)
    with pytest.raises(ValueError, match=hint):
        rs.OLS.from_formula("a ~ g", frame).fit().predict(indexed)
