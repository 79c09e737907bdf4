"""Cross-validation with several classes. The residuals are those of the path on all rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import regselect as rs
from benchmarks.speed import optimality, peers
from benchmarks.speed.contest import Bench, Contest, Job
from benchmarks.speed.data import Data
from benchmarks.speed.penalized import glmnet_grid


def _contest(
    bench: Bench, data: Data, model: rs.Model, fit: Callable[..., Any], grouped: bool
) -> Contest:
    kind = {"type.multinomial": "grouped" if grouped else "ungrouped"}
    alphas = glmnet_grid(bench, data, **kind)
    rival = peers.in_r(
        bench, "glmnet", "classes_cv", data, data.family, **kind, **{"lambda": alphas}
    )

    def residual(answer: Any) -> float:
        if isinstance(answer, rs.Results):
            path = model.fit_path(alphas=alphas, grouped=grouped)
            answer = path.params.to_numpy().reshape(len(alphas), -1, data.x.shape[1] + 1)
        return optimality.residual(data, alphas[: len(answer)], answer, "elastic_net", grouped)

    ours = partial(fit, alphas=alphas, cv=data.folds)
    return Contest(ours, [rival], data, residual, note=f"{len(alphas)} alphas")


def multinomial_cv(bench: Bench, grouped: bool) -> Contest:
    data = bench.inputs.real("srbct")

    def fit(**options: Any) -> rs.Results:
        return rs.LassoCV(grouped=grouped, **options).fit(data.model())

    return _contest(bench, data, data.model(), fit, grouped)


def discriminant_cv(bench: Bench) -> Contest:
    """The peer regresses the same coded classes."""
    data = bench.inputs.real("srbct")
    scores = rs.LaDA(data.y, data.x).dataset.obs.y.T
    coded = replace(data, y=np.array(scores), family="mgaussian")
    coded.folds = data.folds

    def fit(**options: Any) -> rs.Results:
        return rs.LaDA(data.y, data.x).fit(**options)

    return _contest(bench, coded, rs.OLS(coded.y, data.x), fit, grouped=True)


JOBS = [
    Job("Multinomial CV, srbct", partial(multinomial_cv, grouped=False), 3),
    Job("Grouped multinomial CV, srbct", partial(multinomial_cv, grouped=True), 3),
    Job("LaDA CV, srbct", discriminant_cv, 3),
]
