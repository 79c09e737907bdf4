"""Write more files of format 1, and the figures of those in v1. It needs commit 5dc7018."""

from pathlib import Path

import numpy as np
import pandas as pd
from make import figures, make_frame, write, write_figures
from regselect.results.report import Report
from scipy import sparse

import regselect as rs

HERE, frame = Path(__file__).parent, make_frame()
ols = rs.OLS.from_formula("y ~ a + b + g", frame)
counts = rs.NegativeBinomial.from_formula("count ~ a + g", frame)
zoned = frame.set_axis(pd.date_range("2020", periods=60, tz="dateutil/Europe/London"))
clusters = {"groups": frame.index.to_numpy() // 5}
custom = Report("By hand", attributes={"marks": pd.Series([1.5, 2.5])}, notes=["A note."])

fits = {
    "bare_search.zip": rs.Bruteforce(top=3).fit(ols),
    "bare_strata.zip": rs.PHReg.from_formula("y ~ a", frame, status="status", strata="g").fit(),
    "cluster.zip": ols.fit("cluster", clusters),
    "cluster_counts.zip": counts.fit("cluster", clusters),
    "HAC.zip": ols.fit("HAC", {"maxlags": 2}),
    "stepwise_HC3.pkl": rs.Stepwise().fit(ols, "HC3"),
    "stability.zip": rs.StabilitySelection(rs.Stepwise(), n_splits=6).fit(ols),
    "custom.zip": ols.refit(np.array([0, 2]), custom),
    "sparse.zip": rs.OLS(frame.y, sparse.csr_array(frame[["a", "b"]])).fit_regularized(alpha=0.1),
    "zoned.zip": rs.OLS.from_formula("y ~ a", zoned).fit(),
    "centred.zip": rs.OLS.from_formula("y ~ I(a - a.mean())", frame).fit(),
    "shrunken_counts.zip": counts.fit_regularized(alpha=0.05),
}
fits["bare_search.zip"].remove_data()
fits["bare_strata.zip"].remove_data()
write(HERE / "v1_more", fits)
released = {file.name: figures(rs.load(file)) for file in sorted(HERE.glob("v1/*.zip"))}
write_figures(released, HERE / "v1_figures.json")
