"""Do the p-values hold their level, and do the intervals cover?

Usage: python benchmarks/inference_study.py [--runs 200]
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import signal, special

import regselect as rs

LEVEL, SPLITS, EFFECT = 0.05, 20, 0.5


def predictors(rng: np.random.Generator, n: int, p: int) -> pd.DataFrame:
    """Normal columns, with correlation 0.5 between neighbours."""
    noise = rng.normal(size=(n, p))
    noise[:, 1:] *= np.sqrt(0.75)
    return pd.DataFrame(signal.lfilter([1], [1, -0.5], noise, axis=1)).add_prefix("x")


def splitting_run(
    rng: np.random.Generator, kind: type[rs.Model], n: int, p: int, signals: int
) -> dict[str, float]:
    """Whether any noise column is significant, and the share of the real ones that are."""
    X = predictors(rng, n, p)
    real = list(X.columns[: 5 * signals : 5])
    eta = X[real].sum(axis=1)
    y = eta + rng.normal(size=n) if kind is rs.OLS else rng.random(n) < special.expit(eta)
    model, selector = kind(y, X), rs.Stepwise("aic", direction="forward", max_size=5)
    naive = selector.fit(model).pvalues.reindex(X.columns, fill_value=1.0) <= LEVEL
    split = rs.split_inference(model, selector, SPLITS, n_jobs=1).pvalues <= LEVEL
    return {
        "naive false": naive.drop(real).any(),
        "splitting false": split.drop(real).any(),
        "splitting power": split[real].mean(),
    }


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
    rows = {}
    for k, (name, setting) in enumerate(settings.items()):
        outcomes = [run(np.random.default_rng([k, seed]), *setting) for seed in range(runs)]
        rows[name] = pd.DataFrame(outcomes, dtype=float).mean()
    print(f"{runs} runs", pd.DataFrame(rows).T.round(3).to_string(), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="twice as many for double selection")
    runs, rs.options.progress = parser.parse_args().runs, False
    splitting = {
        "OLS, 100 x 20, noise": (rs.OLS, 100, 20, 0),
        "OLS, 100 x 200, 3 real": (rs.OLS, 100, 200, 3),
        "Logit, 200 x 20, 2 real": (rs.Logit, 200, 20, 2),
    }
    report(splitting_run, splitting, runs)
    double = {
        "100 x 200, equal variances": (100, 200, False),
        "200 x 100, unequal": (200, 100, True),
    }
    report(double_run, double, 2 * runs)


if __name__ == "__main__":
    main()
