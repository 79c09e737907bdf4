"""Write a saved result of each kind in the current format, and the figures that each gives.

The files of a format that has been released are never rewritten: they are the proof that a
release opens what earlier releases saved.
"""

import json
import pickle
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

import regselect as rs
from regselect.results.storage import FORMAT_VERSION


def make_frame(rows=60):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 3, (rows, 3)), columns=["a", "b", "hours"])
    frame["g"] = np.resize(["u", "v", "w"], rows)
    eta = (1.5 * (frame.a - 2) + (frame.g == "v")).to_numpy()
    return frame.assign(
        y=rng.gamma(5, np.exp(eta)),
        count=rng.poisson(rng.gamma(2, np.exp(eta)) * frame.hours),
        event=np.where(rng.logistic(eta) > 0, "yes", "no"),
        kind=np.array(["low", "mid", "top"])[np.digitize(rng.logistic(2 * eta), [-0.7, 1.5])],
        status=rng.random(rows) < 0.8,
    )


def make_results(frame):
    def model(kind, response, right="center(a) + np.log(b) + g", **options):
        return kind.from_formula(f"{response} ~ {right}", frame, **options)

    gamma, alphas = sm.families.Gamma(sm.families.links.Log()), [0.1, 0.03, 0.01]
    return {
        "OLS": rs.Bruteforce(keep="bs(b, df=3)").fit(model(rs.OLS, "y", "a * g + bs(b, df=3)")),
        "OLS_arrays": rs.OLS(frame.y, frame[["a", "b"]]).fit(cov_type="HC1"),
        "Logit": rs.LassoCV(alphas=alphas, cv=3).fit(model(rs.Logit, "event")),
        "Poisson": rs.Stepwise().fit(model(rs.Poisson, "count", exposure="hours")),
        "GLM": model(rs.GLM, "y", "cr(a, df=3) - 1 + offset(np.log(b))", family=gamma).fit(),
        "OLS_responses": rs.Stepwise().fit(model(rs.OLS, "y + hours")),
        "WLS": model(rs.WLS, "y", weights="hours").fit(),
        "Probit": model(rs.Probit, "event").fit(firth=True),
        "Poisson_quasi": rs.Bruteforce().fit(model(rs.Poisson, "count", scale="X2")),
        "GLM_tweedie": model(rs.GLM, "count", family=sm.families.Tweedie(var_power=1.5)).fit(),
        "NegativeBinomial": model(rs.NegativeBinomial, "count").fit(),
        "MNLogit": rs.PenalizedIC(alphas=alphas).fit(model(rs.MNLogit, "kind")),
        "OrderedModel": model(rs.OrderedModel, "count").fit(),
        "PHReg": model(rs.PHReg, "y", status="status").fit(),
        "PHReg_strata": model(rs.PHReg, "Surv(y, status)", "ns(a, 2) + log(b) + strata(g)").fit(),
        "ConditionalLogit": model(rs.ConditionalLogit, "event", groups="g").fit(),
        "MixedLM": model(rs.MixedLM, "y", groups="g").fit(),
        "FDA": model(rs.FDA, "event").fit(),
        "RFDA": model(rs.RFDA, "kind").fit(alpha=0.1),
        "RFDA_kernel": model(rs.RFDA, "kind", "a + b").fit(alpha=0.1, kernel="rbf"),
        "RDA": model(rs.RDA, "kind").fit(),
        "RRDA": model(rs.RRDA, "event").fit(alpha=0.1),
        "LaDA": model(rs.LaDA, "kind").fit(alpha=0.02),
        "ENDA": model(rs.ENDA, "event").fit(alpha=0.02, L1_wt=0.5),
    }


def make_assessments(frame):
    formula, gappy = "y ~ a + b + g", frame.assign(a=frame.a.mask(frame.index % 7 == 0))
    model = rs.OLS.from_formula(formula, frame)
    return {
        "path": rs.LassoCV(alphas=[1, 0.1], cv=3).fit(model).path,
        "average": rs.average(rs.Bruteforce(top=3).fit(model)),
        "cross_validate": rs.cross_validate(model, ["full", rs.Stepwise()], cv=3),
        "validate": rs.validate(model, rs.Stepwise(), n_boot=3),
        "several_scores": rs.cross_validate(model, ["full", rs.Stepwise()], 3, ["mse", "mae"]),
        "split_inference": rs.split_inference(model, rs.Stepwise(), n_splits=4),
        "double_selection": rs.double_selection(model, "a"),
        "pool": rs.pool([model, rs.OLS.from_formula(formula, gappy.fillna(2))], rs.Stepwise()),
        "indicator": rs.OLS.from_formula(formula, gappy, missing="indicator").fit(),
    }


FIGURES = """params bse pvalues aic df_resid fittedvalues history models by_size ic_table cv_table
    fold_scores frequencies alpha alphas table scores marks"""


def figures(results):
    """The numbers and the text that results give, as JSON holds them."""
    found = {}
    for name in FIGURES.split():
        with suppress(AttributeError, ValueError):  # Not of this kind, or gone with the rows.
            found[name] = getattr(results, name)
    if hasattr(results, "path"):
        found["path"] = results.path.params
    if hasattr(results, "predict") and not isinstance(results, rs.PathResults):
        with suppress(ValueError):  # A model of arrays takes no frame.
            found["predictions"] = results.predict(make_frame().head(4))
    numbers, text = {}, {}
    for name, value in found.items():
        table = pd.DataFrame(value if np.ndim(value) else [value]).head(8)
        numbers[name] = table.select_dtypes("number").to_numpy(float).tolist()
        text[name] = table.select_dtypes(exclude="number").map(str).to_numpy().tolist()
    summary = str(results.summary()) if hasattr(results, "summary") else repr(results)
    return {"numbers": numbers, "text": text, "summary": summary}


def write_figures(found, path):
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in found.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write(folder, fits):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, results in fits.items():
        if name.endswith(".pkl"):
            (folder / name).write_bytes(pickle.dumps(results))
        else:
            results.save(folder / name)
    found = {name: figures(results) for name, results in fits.items()}
    write_figures(found, folder.with_name(f"{folder.name}_figures.json"))


if __name__ == "__main__":
    frame = make_frame()
    fits = {f"{k}.zip": v for k, v in (make_results(frame) | make_assessments(frame)).items()}
    write(Path(__file__).with_name(f"v{FORMAT_VERSION}"), fits | {"OLS.pkl": fits["OLS.zip"]})
