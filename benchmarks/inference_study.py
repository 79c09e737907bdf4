"""Do the p-values hold their level, and do the intervals cover?

Usage: python benchmarks/inference_study.py [OLS] [Logit] [Cox] [limits] [double] [--runs 100]
"""

import argparse
import warnings
from collections.abc import Callable
from unittest import mock

import numpy as np
import pandas as pd
from scipy import signal

import regselect as rs
from regselect.results.inference import adjusted

LEVEL, EFFECT, ROWS, SPLITS, SPLIT_EVERY = 0.05, 0.5, 300, 3, 2
LIMITS = ("OBSERVATIONS_PER_SLOPE", "EVENTS_PER_SLOPE", "LEAST_CLUSTERS", "CLUSTERS_PER_COLUMN")


def predictors(rng: np.random.Generator, n: int, p: int) -> pd.DataFrame:
    """Normal columns, with correlation 0.5 between neighbours."""
    noise = rng.normal(size=(n, p))
    noise[:, 1:] *= np.sqrt(0.75)
    return pd.DataFrame(signal.lfilter([1], [1, -0.5], noise, axis=1)).add_prefix("x")


def clusters(count: int, uneven: bool) -> np.ndarray:
    """The cluster of each of about `ROWS` rows. Uneven sizes span a factor of 20."""
    shares = np.geomspace(1, 20 if uneven else 1, count)
    return np.repeat(
        np.arange(count), np.maximum(np.round(ROWS * shares / shares.sum()), 1).astype(int)
    )


def response(rng: np.random.Generator, kind: type[rs.Model], eta: np.ndarray) -> dict[str, object]:
    """The arguments that give a model its response."""
    if kind is rs.PHReg:
        return {"endog": rng.exponential(np.exp(-eta)), "status": rng.random(len(eta)) < 0.7}
    return {"endog": rng.normal(eta) if kind is rs.OLS else rng.logistic(eta) > 0}


def selection_run(
    rng: np.random.Generator, kind: type[rs.Model], count: int, uneven: bool, split: bool
) -> dict[str, float]:
    """One real column and five of noise. Half of the noise is constant within a cluster."""
    groups = clusters(count, uneven) if count else None
    X, shared = predictors(rng, ROWS if groups is None else len(groups), 6), 0.0
    if count:
        X.iloc[:, 1::2] = 0.0
        X, shared = X + predictors(rng, count, 6).to_numpy()[groups], rng.normal(size=count)[groups]
    data = response(rng, kind, EFFECT * X["x0"].to_numpy() + shared)
    model, selector = kind(exog=X, groups=groups, **data), rs.Stepwise("bic", direction="forward")
    plain = selector.fit(kind(exog=X, **data))
    fit = selector.fit(model) if count else plain
    tests = {"naive": plain.pvalues[plain.selected], "adj": fit.pvalues_adjusted}
    if split:
        tests["split"] = rs.split_inference(model, selector, SPLITS, n_jobs=1).pvalues
    found = {name: set(p.index[p <= LEVEL]) for name, p in tests.items()}
    return {
        **{f"false {name}": bool(own - {"x0"}) for name, own in found.items()},
        **{f"power {name}": "x0" in own for name, own in found.items()},
        "withheld": fit.tests_withheld,
        "noise plain": len(set(plain.selected) - {"x0"}),
        "noise groups": len(set(fit.selected) - {"x0"}),
    }


def limit_run(
    rng: np.random.Generator, kind: type[rs.Model], n: int, p: int, count: int
) -> dict[str, float]:
    """Whether any column of noise is a finding in the full model, with the limits lifted."""
    groups = clusters(count, uneven=True) if count else np.arange(n)
    X, eta = rng.normal(size=(len(groups), p)), np.zeros(len(groups))
    if count:
        X = X * (np.arange(p) % 2) + rng.normal(size=(count, p))[groups]
        eta = rng.normal(size=count)[groups]
    model = kind(exog=X, groups=groups if count else None, **response(rng, kind, eta))
    with mock.patch.multiple(adjusted, **dict.fromkeys(LIMITS, 0)):
        false = (model.fit().pvalues_adjusted <= LEVEL).any()
    return {"false": false}


def double_run(rng: np.random.Generator, n: int, p: int, unequal: bool) -> dict[str, float]:
    """Whether each interval covers. The controls drive the treatment more than the response."""
    X = predictors(rng, n, p)
    index = X @ (1 / np.arange(1, p + 1) ** 2)
    spread = np.sqrt((1 + index**2) / np.mean(1 + index**2)) if unequal else 1.0
    d = 1.5 * index + spread * rng.normal(size=n)
    model = rs.OLS(EFFECT * d + 0.4 * index + spread * rng.normal(size=n), X.assign(d=d))
    naive = rs.PenalizedIC(criterion="ebic", keep="d", refit=True).fit(model, cov_type="HC3")
    figures = {}
    for name, fit in {"naive": naive, "double": rs.double_selection(model, "d")}.items():
        lower, upper = fit.conf_int(LEVEL).loc["d"]
        figures[f"{name} coverage"] = lower <= EFFECT <= upper
        figures[f"{name} bias"] = fit.params["d"] - EFFECT
    return figures


def report(run: Callable[..., dict[str, float]], settings: dict[str, tuple], runs: int) -> None:
    """Print the means of some runs of each setting. Splitting is slow, so half of them have it."""
    for k, (name, setting) in enumerate(settings.items()):
        outcomes = []
        for seed in range(runs):
            more = [seed % SPLIT_EVERY == 0] if run is selection_run else []
            outcomes.append(run(np.random.default_rng([k, seed]), *setting, *more))
        means = pd.DataFrame(outcomes, dtype=float).mean()
        print(f"{name}, {runs} runs:", means.round(3).to_dict(), flush=True)


def main() -> None:
    kinds = {"OLS": rs.OLS, "Logit": rs.Logit, "Cox": rs.PHReg}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*kinds, "limits", "double"])
    parser.add_argument("--runs", type=int, default=100, help="limits and double take 4 times more")
    options, rs.options.progress = parser.parse_args(), False
    warnings.simplefilter("ignore")  # of few clusters, in many runs
    designs = {"independent": (0, False)} | {
        f"{count} {name}": (count, name == "uneven")
        for count in (10, 30, 100)
        for name in ("even", "uneven")
    }
    for part in filter(kinds.__contains__, options.parts):
        settings = {f"{part}, {name}": (kinds[part], *own) for name, own in designs.items()}
        report(selection_run, settings, options.runs)
    if "limits" in options.parts:
        limits = {f"Logit, {n} x 10": (rs.Logit, n, 10, 0) for n in (50, 100, 200)}
        limits |= {f"Cox, {g} uneven": (rs.PHReg, ROWS, 6, g) for g in (10, 20, 30)}
        report(limit_run, limits, 4 * options.runs)
    if "double" in options.parts:
        double = {
            "100 x 200, equal variances": (100, 200, False),
            "200 x 100, unequal": (200, 100, True),
        }
        report(double_run, double, 4 * options.runs)


if __name__ == "__main__":
    main()
