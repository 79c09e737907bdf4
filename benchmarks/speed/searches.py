"""Contests of subset searches, and the checks that both sides find the same model."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import statsmodels.api as sm

import regselect as rs
from benchmarks.speed import peers
from benchmarks.speed.contest import Bench, Contest, Missed, Peer, agree
from benchmarks.speed.data import Data, Inputs
from benchmarks.speed.measure import Timed, timed


def _proved(results: Any, _: Any = None) -> str:
    if not results.exact:
        raise Missed("NOT EXACT: the search stopped before its proof")
    return "exact"


def _loglike(ssr: np.ndarray, n: int) -> np.ndarray:
    return -n / 2 * (np.log(2 * np.pi * ssr / n) + 1)


def _lowest(criterion: str, ssr: np.ndarray, n: int) -> float:
    """The best AIC or BIC, from the least residual sum of squares of each size."""
    charge = 2 if criterion == "aic" else np.log(n)
    return (charge * np.arange(1, len(ssr) + 1) - 2 * _loglike(ssr, n)).min()


def every_size(bench: Bench, data: Data) -> Contest:
    def check(by_size: Any, ssr: np.ndarray) -> str:
        for criterion in ("aic", "bic"):
            best = getattr(rs.Bruteforce(criterion).fit(data.model()), criterion)
            agree(best, _lowest(criterion, ssr, len(data.y)), "leaps")
        return agree(by_size["llf"], _loglike(ssr, len(data.y)), "leaps")

    def ours() -> Any:
        return rs.Bruteforce().fit(data.model()).by_size

    leaps = peers.in_r(bench, "leaps", "subsets", data, method="exhaustive")
    return Contest(ours, [leaps], data, check=check, search=True)


def best_subset(bench: Bench, data: Data, criterion: str, time_limit: float) -> Contest:
    def check(results: Any, _: Any) -> str:
        # leaps cannot finish these, so it searches the columns that our best models use.
        _proved(results)
        used = np.unique(np.concatenate(results.top_columns))
        ssr = bench.r.run("subsets", replace(data, x=data.x[:, used]), method="exhaustive")[1]
        best = _lowest(criterion, ssr, len(data.y))
        return "exact; " + agree(getattr(results, criterion), best, f"leaps on {len(used)} columns")

    selector = rs.Bruteforce(criterion, time_limit=time_limit)
    return Contest(lambda: selector.fit(data.model()), [], data, check=check, search=True)


@cache
def _logit_loop(inputs: Inputs) -> Timed:
    data = inputs.synthetic(1000, 14, 5, "binomial")
    return timed(lambda: peers.lowest_logit_aic(data))


def logistic_subset(bench: Bench, p: int) -> Contest:
    """The peer always searches 14 columns."""
    data, selector = bench.inputs.synthetic(1000, p, 5, "binomial"), rs.Bruteforce(time_limit=20)
    name = f"statsmodels {version('statsmodels')} loop over 14 columns"

    def check(results: Any, aic: float) -> str:
        return _proved(results) + ("; " + agree(results.aic, aic, "the loop") if p == 14 else "")

    loop = Peer(name, lambda: _logit_loop(bench.inputs))
    return Contest(lambda: selector.fit(data.model()), [loop], data, check=check, search=True)


@cache
def _logit_fits(inputs: Inputs, name: str) -> Timed:
    """The time of 10,000 fits of 15 of the columns."""
    data, rng = inputs.real(name), np.random.default_rng(0)
    x = data.x[:, data.x.std(axis=0) > 0]
    subsets = [rng.permutation(x.shape[1])[:15] for _ in range(inputs.size(10_000, 10))]

    def fit_all() -> None:
        with warnings.catch_warnings(action="ignore"):
            for subset in subsets:
                with suppress(np.linalg.LinAlgError):  # Separated subsets can end so.
                    sm.Logit(data.y, sm.add_constant(x[:, subset])).fit(disp=0)

    return timed(fit_all)


def real_logistic_subset(bench: Bench, name: str, criterion: str, least: float) -> Contest:
    """No peer finishes these. The yardstick is 10,000 fits, and ``least`` is the known optimum."""
    data, selector = bench.inputs.real(name), rs.Bruteforce(criterion, time_limit=60)

    def check(results: Any, _: Any) -> str:
        found = getattr(results, criterion)
        if not bench.inputs.smoke and abs(found - least) > 0.01:
            raise Missed(f"WRONG: the least {criterion.upper()} is {least}, not {found:.3f}")
        return _proved(results)

    label = f"statsmodels {version('statsmodels')}, 10,000 fits"
    loop = Peer(label, lambda: _logit_fits(bench.inputs, name))
    return Contest(lambda: selector.fit(data.model()), [loop], data, check=check, search=True)


def hierarchical_subset(bench: Bench, data: Data) -> Contest:
    data, selector = replace(data, formula="y ~ .**2"), rs.Bruteforce(time_limit=10)
    return Contest(lambda: selector.fit(data.model()), check=_proved, search=True)


def stepwise(bench: Bench, data: Data, direction: str) -> Contest:
    def check(results: Any, positions: np.ndarray) -> str:
        names = data.model().exog_names[1:]
        return agree([names.index(name) for name in results.selected], positions, "step")

    if direction == "forward":
        rival, check = peers.in_r(bench, "leaps", "subsets", data, method="forward"), None
    else:
        rival = peers.in_r(bench, "R", "step", data, "step", direction=direction)
    selector = rs.Stepwise(direction=direction)
    return Contest(lambda: selector.fit(data.model()), [rival], data, check=check, search=True)
