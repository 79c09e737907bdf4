"""Contests of penalized paths, and of what is built on cross-validating them."""

from dataclasses import replace
from typing import Any

import numpy as np

import regselect as rs
from benchmarks.speed import optimality, peers, rst
from benchmarks.speed.contest import Bench, Contest, Peer, agree
from benchmarks.speed.data import Data
from benchmarks.speed.measure import timed
from benchmarks.speed.standardize import standardize

#: The half-samples of stability selection. R takes a minute for the default of 100.
HALF_SAMPLES = 20


def glmnet_grid(bench: Bench, data: Data, **options: Any) -> np.ndarray:
    """glmnet's default alphas, as far down as it goes. Every side is then given these."""
    return bench.r.run("grid", data, **options)[1]


def _path_contest(data: Data, alphas: np.ndarray, rivals: list[Peer], **penalty: Any) -> Contest:
    def residual(answer: Any) -> float | None:
        if answer is None:
            return None
        method = "elastic_net"
        if isinstance(answer, rs.PathResults):
            method = penalty.get("method", method)
            answer = answer.params.to_numpy().reshape(len(alphas), len(answer.classes), -1)
            answer = np.pad(answer, [(0, 0), (0, 0), (int(data.family == "cox"), 0)])
        return optimality.residual(data, alphas[: len(answer)], answer, method)

    def ours() -> Any:
        return data.model().fit_path(alphas=alphas, **penalty)

    return Contest(ours, rivals, data, residual, note=f"{len(alphas)} alphas")


def lasso_path(bench: Bench, data: Data) -> Contest:
    alphas, (n, p) = glmnet_grid(bench, data), data.x.shape
    rivals = [peers.in_r(bench, "glmnet", "path", data, **{"lambda": alphas})]
    if data.family in ("gaussian", "binomial") and isinstance(data.x, np.ndarray):
        rivals += peers.adelie_paths(bench, data, alphas)
    if data.family == "gaussian" and data.weights is None and (n > p or bench.all_peers):
        rivals.append(peers.sklearn_path(data, alphas))
    return _path_contest(data, alphas, rivals)


def concave_path(bench: Bench, data: Data, method: str) -> Contest:
    alphas = glmnet_grid(bench, data)
    lasso = peers.in_r(bench, "glmnet", "path", data, "lasso", **{"lambda": alphas})
    return _path_contest(data, alphas, [lasso], method=method)


def sparse_path(bench: Bench, data: Data) -> Contest:
    alphas = glmnet_grid(bench, data, nlambda=30, **{"lambda.min.ratio": 0.05})
    glmnet = peers.in_r(bench, "glmnet", "path", data, **{"lambda": alphas})
    return _path_contest(data, alphas, [glmnet])


def group_path(bench: Bench, data: Data) -> Contest:
    alphas = data.model().fit_path(grouped=True).alphas[0] * np.geomspace(1, 0.01, 100)
    rivals = peers.adelie_paths(bench, data, alphas)
    if bench.all_peers or not rivals:
        rivals.append(peers.skglm_path(data, alphas))
    coding = timed(lambda: peers.dummies(data))[0]
    contest = _path_contest(data, alphas, [peers.after(coding, p) for p in rivals], grouped=True)
    note = f"{contest.note}; the peer's time includes {rst.duration(coding)} of pandas.get_dummies"
    return replace(contest, note=note)


def cross_validation(bench: Bench, data: Data, L1_wt: Any = 1.0, refit: bool = False) -> Contest:
    """Several mixing ratios share the grid of the middle one."""
    alphas, (n, p) = glmnet_grid(bench, data, alpha=float(np.median(L1_wt))), data.x.shape
    options = {"lambda": alphas, "alpha": L1_wt, "relax": refit}
    rivals = [peers.in_r(bench, "glmnet", "cv", data, "relaxed" * refit, **options)]
    if data.family == "gaussian" and L1_wt and not refit and (n > p or bench.all_peers):
        rivals.append(peers.sklearn_cv(data, alphas, L1_wt))
    selector = rs.PenalizedCV(L1_wt=L1_wt, alphas=alphas, cv=data.folds, refit=refit)
    return Contest(lambda: selector.fit(data.model()), rivals, data, note=f"{len(alphas)} alphas")


def ridge_loo(bench: Bench, data: Data, rescaled: bool) -> Contest:
    """scikit-learn scales the columns once. glmnet, and our default, scale them in each fold."""
    alphas = glmnet_grid(bench, data, alpha=0)
    if rescaled:
        data, selector = replace(data), rs.RidgeCV(alphas=alphas, cv="loo")
        data.folds = np.arange(len(data.y))
        glmnet = peers.in_r(bench, "glmnet", "cv", data, alpha=0, relax=False, **{"lambda": alphas})
        return Contest(lambda: selector.fit(data.model()), [glmnet], data)
    alphas = alphas / data.y.std()
    selector = rs.RidgeCV(alphas=alphas, cv="loo", standardize=False)

    def check(results: Any, ridge: Any) -> str:
        return agree(results.cv_score, -ridge.best_score_, "scikit-learn")

    def ours() -> Any:
        return selector.fit(rs.OLS(data.y, standardize(data.x)[0]))

    return Contest(ours, [peers.sklearn_ridge_loo(data, alphas)], data, check=check)


def l1_half_cv(bench: Bench, data: Data) -> Contest:
    return Contest(lambda: rs.PenalizedCV(method="l1_half").fit(data.model()), data=data)


def discriminant_cv(bench: Bench, data: Data, name: str) -> Contest:
    """The peer regresses the coded classes, under the same kind of penalty."""
    coded = replace(data, y=(data.y - data.y.mean()) / data.y.std(), family="gaussian")
    coded.folds, sparse = data.folds, name == "LaDA"
    alphas = glmnet_grid(bench, coded, alpha=int(sparse))
    label = "lasso" if sparse else "ridge"
    rival = peers.in_r(bench, "glmnet", "cv", coded, label, alpha=int(sparse), **{"lambda": alphas})

    def ours() -> Any:
        return getattr(rs, name)(data.y, data.x).fit(cv=data.folds, alphas=alphas)

    return Contest(ours, [rival], data, note=f"{len(alphas)} alphas")


def stability(bench: Bench, data: Data) -> Contest:
    splits = bench.inputs.size(HALF_SAMPLES, 2)
    selector = rs.StabilitySelection(n_splits=splits)
    loop = peers.in_r(bench, "glmnet", "stability", data, "loop", splits=splits, alpha=(1, 0.5))
    return Contest(lambda: selector.fit(data.model()), [loop], data, search=True)


def stability_jobs(bench: Bench, data: Data) -> Contest:
    def fit(n_jobs: int) -> Any:
        selector = rs.StabilitySelection(n_splits=bench.inputs.size(100, 4), n_jobs=n_jobs)
        return selector.fit(data.model())

    serial = Peer("regselect, n_jobs=1", lambda: timed(lambda: fit(1)))
    return Contest(lambda: fit(2), [serial], data, search=True)
