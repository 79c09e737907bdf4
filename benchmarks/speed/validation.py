"""Contests of bootstrap validation."""

from functools import partial
from typing import Any

import numpy as np

import regselect as rs
from benchmarks.speed import peers
from benchmarks.speed.contest import Bench, Contest, Job, agree


def _same_auc(results: Any, auc: np.ndarray) -> str:
    """The two draw different samples, so they agree only to the bootstrap's own error."""
    spread = (results.training["auc"] - results.test["auc"]).std() * np.sqrt(2 / results.n_boot)
    return agree(results.table.loc["auc", "corrected"], auc.item(), "rms", 5 * spread / auc.item())


def validate(bench: Bench, backward: bool) -> Contest:
    data = bench.inputs.synthetic(5000, 30, 10, "binomial")
    selector = rs.Stepwise(direction="backward") if backward else None
    samples = 10 if bench.inputs.smoke else 200
    return Contest(
        lambda: rs.validate(rs.Logit(data.y, data.x), selector, samples),
        [peers.in_r(bench, "rms", "validate", data, samples=samples, backward=backward)],
        data,
        check=None if backward else _same_auc,
        note="rms approximates each step from the full fit" if backward else "",
        search=True,
    )


JOBS = [
    Job("Validation, 200 samples, logistic, 5000 x 30", partial(validate, backward=False), 5),
    Job("Validation of a backward search, 5000 x 30", partial(validate, backward=True), 5),
]
