"""Write a saved result of each model class, and what it predicts.

Run this once for each new format version. The files of older versions are never rewritten:
they are the proof that a release opens what earlier releases saved.
"""

import json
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
        "NegativeBinomial": model(rs.NegativeBinomial, "count").fit(),
        "MNLogit": rs.PenalizedIC(alphas=alphas).fit(model(rs.MNLogit, "kind")),
        "PHReg": model(rs.PHReg, "y", status="status").fit(),
        "FDA": model(rs.FDA, "event").fit(),
        "RFDA": model(rs.RFDA, "kind").fit(alpha=0.1),
        "RFDA_kernel": model(rs.RFDA, "kind", "a + b").fit(alpha=0.1, kernel="rbf"),
        "RDA": model(rs.RDA, "kind").fit(),
        "RRDA": model(rs.RRDA, "event").fit(alpha=0.1),
        "LaDA": model(rs.LaDA, "kind").fit(alpha=0.02),
        "ENDA": model(rs.ENDA, "event").fit(alpha=0.02, L1_wt=0.5),
    }


def main():
    folder, frame = Path(__file__).with_name(f"v{FORMAT_VERSION}"), make_frame()
    fits, new = make_results(frame), frame[["a", "b", "g", "hours"]].head(4)
    folder.mkdir()
    predictions = {}
    for name, results in fits.items():
        results.save(folder / f"{name}.zip")
        predictions[name] = results.predict(new, which="mean").to_numpy().tolist()
    expected = {"new": new.to_dict("list"), "predictions": predictions}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
