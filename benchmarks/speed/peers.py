"""The peers. Each runs at its default tolerance."""

import os
from collections.abc import Callable
from importlib.metadata import version
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
from sklearn import linear_model, model_selection

from benchmarks.speed.contest import Bench, Peer
from benchmarks.speed.data import Data
from benchmarks.speed.measure import Timed, repeat, timed
from benchmarks.speed.standardize import standardize


def in_r(bench: Bench, package: str, job: str, data: Data, label: str = "", **options: Any) -> Peer:
    name = f"{package} {bench.r.versions[package]} {label}".strip()
    return Peer(name, lambda: repeat(lambda: bench.r.run(job, data, **options)))


def in_python(package: str, call: Callable[[], Any], label: str = "") -> Peer:
    return Peer(f"{package} {version(package)} {label}".strip(), lambda: timed(call))


def after(seconds: float, peer: Peer) -> Peer:
    """A peer that needs some seconds of work done first."""

    def measure() -> Timed:
        own, answer = peer.measure()
        return seconds + own, answer

    return Peer(peer.name, measure)


def dummies(data: Data) -> np.ndarray:
    return pd.get_dummies(data.frame.drop(columns="y"), drop_first=True).to_numpy(dtype=float)


def adelie_paths(bench: Bench, data: Data, alphas: np.ndarray) -> list[Peer]:
    """adelie on one thread, and on all if the data is large enough for them."""
    if bench.adelie is None:
        return []

    def peer(threads: int) -> Peer:
        name = f"adelie {bench.adelie.versions['adelie']}" + f", {threads} threads" * (threads > 1)
        options = {"alphas": alphas, "size": data.group_size, "threads": threads}
        return Peer(name, lambda: repeat(lambda: bench.adelie.run("path", data, **options)))

    threaded = data.x.size >= 10**6 or bench.all_peers
    return [peer(threads) for threads in sorted({1, os.cpu_count() if threaded else 1})]


def _centred_path(package: str, data: Data, solve: Callable[..., np.ndarray]) -> Peer:
    """A least-squares path whose solver takes standardized columns and a centred response."""

    def call() -> Any:
        z, restore = standardize(data.x, size=data.group_size)
        return solve(z, data.y - data.y.mean()), restore

    def measure() -> Timed:
        seconds, (slopes, restore) = timed(call)
        return seconds, restore(data.y.mean(), slopes)

    return Peer(f"{package} {version(package)}", measure)


def sklearn_path(data: Data, alphas: np.ndarray) -> Peer:
    def solve(z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return linear_model.lasso_path(z, y, alphas=alphas)[1].T

    return _centred_path("scikit-learn", data, solve)


def skglm_path(data: Data, alphas: np.ndarray) -> Peer:
    from skglm import GroupLasso

    def solve(z: np.ndarray, y: np.ndarray, alphas: np.ndarray = alphas) -> np.ndarray:
        size = data.group_size
        weights = np.full(z.shape[1] // size, np.sqrt(size))
        lasso = GroupLasso(size, weights=weights, fit_intercept=False, warm_start=True)
        return np.array([lasso.set_params(alpha=a).fit(z, y).coef_.copy() for a in alphas])

    solve(standardize(data.x, size=data.group_size)[0], data.y, alphas[:2])  # It compiles here.
    return _centred_path("skglm", data, solve)


def sklearn_cv(data: Data, alphas: np.ndarray, ratios: Any) -> Peer:
    def call() -> Any:
        # A response of unit variance makes its objective glmnet's.
        spread, folds = data.y.std(), model_selection.PredefinedSplit(data.folds)
        net = linear_model.ElasticNetCV(
            l1_ratio=ratios, alphas=alphas / spread, cv=folds, n_jobs=-1
        )
        return net.fit(standardize(data.x)[0], data.y / spread)

    return in_python("scikit-learn", call)


def sklearn_ridge_loo(data: Data, alphas: np.ndarray) -> Peer:
    ridge = linear_model.RidgeCV(alphas * (len(data.y) - 1))
    return in_python("scikit-learn", lambda: ridge.fit(standardize(data.x)[0], data.y))


def lowest_logit_aic(data: Data) -> float:
    """Fit every subset with statsmodels."""
    x, p = sm.add_constant(data.x), data.x.shape[1]
    subsets = (s for size in range(p + 1) for s in combinations(range(1, p + 1), size))
    return min(sm.Logit(data.y, x[:, [0, *subset]]).fit(disp=0).aic for subset in subsets)


def patsy_matrices(data: Data) -> Any:
    """patsy is handed its terms ready made, because its parser overflows the stack."""
    *slopes, response = (patsy.Term([patsy.EvalFactor(name)]) for name in data.frame)
    return patsy.dmatrices(patsy.ModelDesc([response], [patsy.INTERCEPT, *slopes]), data.frame)
