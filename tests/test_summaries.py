"""Summaries as text, HTML and LaTeX, and the comparison of fitted models."""

import html
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.iolib.summary import Summary

import regselect as rs

DIABETES = rs.datasets.load_diabetes()
ODD = "<b>R&D_5%$#{x}"
ODD_IN_LATEX = r"\textless{}b\textgreater{}R\&D\_5\%\$\#\{x\}"
FITS = {
    "full": lambda model: model.fit(),
    "ridge": lambda model: model.fit_regularized(alpha=0.1, L1_wt=0),
    "path": lambda model: model.fit_path(),
    "best": rs.Bruteforce("r2").fit,
    "stepwise": rs.Stepwise("pvalue").fit,
    "post_lasso": rs.PostLassoCV(cv=3).fit,
    "criterion": rs.PenalizedIC().fit,
}


def diabetes(formula="y ~ .", data=DIABETES, **options):
    return rs.OLS.from_formula(formula, data, **options)


def words(results):
    return " ".join(str(results.summary()).split())


def odd_model(family):
    """Markup in the names of the response, the columns, the levels and the classes."""
    y, options = DIABETES["y"], {"status": DIABETES["sex"] == 1} if family == "PHReg" else {}
    if family in ("Logit", "MNLogit"):
        y = pd.qcut(y, 2 + (family == "MNLogit"), labels=False).map(lambda k: f"{ODD}{k}")
    levels = np.where(DIABETES["ltg"] > 4.6, f"{ODD}high", "")
    exog = pd.DataFrame({ODD: DIABETES["bmi"], f"{ODD}age": DIABETES["age"], "g": levels})
    return getattr(rs, family)(y.rename(f"{ODD}y"), exog.replace("", "(low)"), **options)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("family", ["OLS", "Logit", "NegativeBinomial", "MNLogit", "PHReg"])
def test_names_stay_text(family, fit):
    results = FITS[fit](odd_model(family))
    summary = results.summary()
    assert isinstance(summary, Summary)
    assert ODD in summary.as_text()
    for page in (summary.as_html(), summary._repr_html_(), results._repr_html_()):
        assert html.escape(ODD) in page
        assert not ElementTree.fromstring(f"<div>{page}</div>").findall(".//b")
    latex = summary.as_latex()
    assert ODD_IN_LATEX in latex
    assert not re.search(r"(?<!\\)[%$#_]|[<>|]", latex)
    assert latex.count("{") == latex.count("}")
    assert "Dep. Variable" in summary.as_csv() or fit == "path"


def test_the_coefficients_are_statsmodels():
    summaries = diabetes("y ~ bmi + age").fit().summary(), smf.ols("y ~ bmi + age", DIABETES).fit()
    printed = [line.split() for line in str(summaries[0]).splitlines()]
    for row in summaries[1].summary().tables[1].data[1:]:
        ours = next(line for line in printed if line[:1] == row[:1])
        assert_allclose(np.array(ours[1:], dtype=float), np.array(row[1:], dtype=float), atol=1e-3)


@pytest.mark.parametrize("fit", FITS)
def test_text_fits_a_terminal(fit):
    assert max(map(len, str(FITS[fit](diabetes()).summary()).splitlines())) <= 80


def test_a_summary_says_how_the_model_was_chosen():
    said = words(rs.Bruteforce("bic").fit(diabetes()))
    for phrase in ("Best subset", "Criterion: BIC", "5 of 10", "take the model as given"):
        assert phrase in said
    assert "Not selected: age, tc, ldl, tch, glu." in said
    assert "as given" not in words(diabetes().fit())
    assert "favours the largest" in words(rs.Bruteforce("r2").fit(diabetes()))


def test_a_shrunken_fit_prints_no_p_values():
    fit = diabetes().fit_regularized(alpha=1.0)
    assert "P>|" not in words(fit)
    assert "Effective Df" in words(fit)
    with pytest.raises(ValueError, match="refit=True"):
        fit.conf_int()


def test_a_cox_summary_has_hazard_ratios():
    fit = rs.PHReg.from_formula("y ~ bmi", DIABETES, status=1).fit()
    row = next(line.split() for line in str(fit.summary()).splitlines() if line.startswith("bmi"))
    expected = np.exp([fit.params["bmi"], *fit.conf_int().loc["bmi"]])
    assert_allclose(np.array(row[1:], dtype=float)[[1, -2, -1]], expected, atol=1e-4)


def test_compare():
    formulas = {"small": "y ~ bmi + ltg + map", "large": "y ~ bmi + ltg + map + age + glu"}
    table = rs.compare({name: diabetes(formula).fit() for name, formula in formulas.items()})
    fits = [smf.ols(formulas[name], DIABETES).fit() for name in table.index]
    aic, k = np.array([fit.aic for fit in fits]), np.array([4, 6])
    assert table["size"].to_dict() == {"small": 3, "large": 5}
    assert_allclose(table[["llf", "aic", "bic"]], [[fit.llf, fit.aic, fit.bic] for fit in fits])
    assert_allclose(table["aicc"], aic + 2 * (k + 1) * (k + 2) / (442 - k - 2))  # with the variance
    assert_allclose(table["delta_aic"], aic - aic[0])
    assert table["weight"].iloc[0] == pytest.approx(1 / (1 + np.exp((aic[0] - aic[1]) / 2)))


def test_compare_names_a_list_and_sorts_it():
    fits = [rs.Bruteforce(criterion).fit(diabetes()) for criterion in ("aic", "bic")]
    assert rs.compare(fits)["size"].tolist() == [6, 5]
    assert rs.compare(fits, "bic")["size"].tolist() == [5, 6]
    assert rs.compare(fits).index.is_unique


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: diabetes(data=DIABETES[1:]), "different rows"),
        (lambda: diabetes("np.log(y) ~ bmi"), "different responses"),
        (lambda: rs.PHReg.from_formula("y ~ bmi", DIABETES, status=1), "kinds of likelihood"),
    ],
)
def test_compare_refuses_what_is_not_comparable(other, message):
    with pytest.raises(ValueError, match=message):
        rs.compare([diabetes().fit(), other().fit()])


@pytest.mark.parametrize("options", [{"status": DIABETES["sex"] == 1}, {"strata": "sex"}])
def test_compare_refuses_cox_models_with_other_events_or_risk_sets(options):
    both = ({"status": 1}, {"status": 1} | options)
    fits = [rs.PHReg.from_formula("y ~ bmi", DIABETES, **given).fit() for given in both]
    with pytest.raises(ValueError, match="different responses"):
        rs.compare(fits)


def test_a_cut_summary_keeps_every_term_and_its_exports_are_whole():
    frame = DIABETES.assign(g=np.arange(len(DIABETES)) % 120)
    fit = diabetes("y ~ C(g) + bmi", frame).fit_regularized(alpha=0.1, L1_wt=0)
    summary, levels = fit.summary(), fit.params.filter(like="C(g)").abs()
    for shown in (str(summary), fit._repr_html_()):
        assert "bmi" in shown and "(21 more: see params)" in shown
        assert levels.idxmax() in shown and levels.idxmin() not in shown
    for export in (summary.as_csv(), summary.as_latex(), summary.as_html()):
        assert export.count("[T.") + export.count("{[}T.") == 119 and "more:" not in export


def test_long_runners_up_are_shown_by_their_differences():
    frame = DIABETES.rename(columns=lambda name: name if name == "y" else name + "_" * 50)
    fit = rs.Bruteforce("bic").fit(diabetes(data=frame))
    best, *others = map(set, fit.models["terms"].head(5))
    cells = [row[-1] for row in fit.summary().tables[-1].rows[1:]]
    expected = {f"+{t}" for t in others[0] - best} | {f"-{t}" for t in best - others[0]}
    assert set(cells[0].split(", ")) == expected and len(set(cells)) == 4


def test_untested_coefficients_stay_beside_their_names():
    frame = DIABETES.assign(bmi=DIABETES["bmi"].mask(DIABETES.index < 9))
    fit = diabetes("y ~ bmi", frame, missing="indicator").fit()
    assert re.search(r"\nIntercept {2,8}-?\d+\.\d+\n", str(fit.summary()))


def test_weighted_errors_are_said_to_be_those_of_a_row_of_weight_one():
    weighted = rs.WLS(DIABETES["y"], DIABETES[["bmi"]], weights=DIABETES["bmi"].to_numpy())
    for model, said in [(weighted, True), (diabetes(), False)]:
        assert ("weight one" in words(model.fit())) is said
        assert ("weight one" in words(rs.cross_validate(model, "full", cv=2))) is said


def test_a_random_intercept_is_called_one():
    frame = DIABETES.assign(school=np.arange(len(DIABETES)) % 20)
    fit = rs.MixedLM.from_formula("y ~ sex", frame, groups="school", re_formula="~sex").fit()
    table = fit.summary().tables[-1]
    assert table.header == ["school", "variance", "std dev", "corr Intercept"]
    assert [row[0] for row in table.rows] == ["Intercept", "sex", "Residual"]
