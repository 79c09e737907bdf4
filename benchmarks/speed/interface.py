"""Contests of what surrounds a fit: formulas, predictions, summaries and start-up."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory
from typing import Any

import statsmodels.formula.api as smf

import regselect as rs
from benchmarks.speed import peers
from benchmarks.speed.contest import Bench, Contest
from benchmarks.speed.data import Data

FIRST_FIT = """
import regselect as rs
rs.LassoCV().fit(rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes()))
"""


def _hitters(bench: Bench) -> tuple[Any, str]:
    frame = bench.inputs.table("hitters")
    return frame, "Salary ~ " + " + ".join(frame.columns.drop("Salary"))


def formula_to_summary(bench: Bench, selector: rs.Selector) -> Contest:
    frame, formula = _hitters(bench)
    rival = peers.in_python("statsmodels", lambda: str(smf.ols(formula, frame).fit().summary()))
    return Contest(
        lambda: str(selector.fit(rs.OLS.from_formula(formula, frame)).summary()), [rival]
    )


def predict(bench: Bench, rows: int) -> Contest:
    frame, formula = _hitters(bench)
    new = frame.sample(bench.inputs.size(rows, 100), replace=True, random_state=0)
    new = new.reset_index(drop=True)
    ours, theirs = rs.OLS.from_formula(formula, frame).fit(), smf.ols(formula, frame).fit()
    rival = peers.in_python("statsmodels", lambda: theirs.predict(new))
    return Contest(lambda: ours.predict(new), [rival])


def summary(bench: Bench) -> Contest:
    frame, formula = _hitters(bench)
    ours, theirs = rs.OLS.from_formula(formula, frame).fit(), smf.ols(formula, frame).fit()
    rival = peers.in_python("statsmodels", lambda: str(theirs.summary()))
    return Contest(lambda: str(ours.summary()), [rival])


def wide_formula(bench: Bench, data: Data) -> Contest:
    return Contest(data.model, [peers.in_python("patsy", lambda: peers.patsy_matrices(data))], data)


def _in_new_process(code: str, **variables: str) -> None:
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, check=True)


def _cold_first_fit() -> None:
    with TemporaryDirectory() as folder:
        _in_new_process(FIRST_FIT, NUMBA_CACHE_DIR=folder)


def first_fit(bench: Bench, cold: bool) -> Contest:
    rival = peers.in_python(
        "statsmodels", lambda: _in_new_process("import statsmodels.api"), "import"
    )
    ours = _cold_first_fit if cold else lambda: _in_new_process(FIRST_FIT)
    return Contest(ours, [rival], note="LassoCV on diabetes, in a new process", warm=not cold)
