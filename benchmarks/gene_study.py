"""Gene selection by L1/2, lasso and elastic-net logistic regression, after Liang et al. (2013).

    python benchmarks/gene_study.py DATA_FOLDER

The folder holds colon, leukemia_raw, prostate_singh and dlbcl as NAME.csv.gz, each with a row
for each sample, a column for each gene, and the diagnosis in the column "class".
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import regselect as rs

GENE_SETS = ("colon", "leukemia_raw", "prostate_singh", "dlbcl")
SELECTORS = {
    "L1/2": rs.PenalizedCV(method="l1_half"),
    "lasso": rs.LassoCV(),
    "elastic net": rs.ElasticNetCV(L1_wt=0.5, refit=False),
}
# These run on the gene sets only.
VARIANTS = {
    "L1/2, by errors": rs.PenalizedCV(method="l1_half", scoring="error"),
    "L1/2 with ridge": rs.PenalizedCV(method="l1_half", L1_wt=0.5),
}
# The publication's own values of these three were not at hand.
TRUE_SLOPES = np.array([3.0, -3.0, 3.0, -3.0, 3.0])
SIMULATED_COLUMNS = 1000
SIMULATED_TEST_ROWS = 1000

Sample = tuple[np.ndarray, np.ndarray]


def assess(results: rs.Results, test: Sample) -> dict[str, Any]:
    """The test error in percent, and the positions of the columns in use."""
    y, X = test
    used = np.flatnonzero(results.params_full.to_numpy()[1:])
    wrong = results.predict(X, which="class") != y
    return {"test error": 100 * wrong.mean(), "size": len(used), "used": used}


def study_genes(y: np.ndarray, X: np.ndarray, runs: int) -> pd.DataFrame:
    """A row for each stratified 70/30 split and each method."""
    records = []
    splits = rs.Folds(test_size=0.3, repeats=runs).split(rs.Logit(y, X))
    for run, (train, test) in enumerate(splits):
        model = rs.Logit(y[train], X[train])
        for method, selector in (SELECTORS | VARIANTS).items():
            results = selector.fit(model)
            # Whichever score chose alpha, the same folds now count the errors at it.
            counted = replace(selector, alphas=[results.alpha], scoring="error").fit(model)
            record = {"run": run, "method": method, "CV error": 100 * counted.cv_score}
            records.append(record | assess(results, (y[test], X[test])))
    return pd.DataFrame(records)


def simulate(generator: np.random.Generator, rows: int, rho: float, noise: float) -> Sample:
    """Equally correlated columns, of which the first five set the logit."""
    own = generator.standard_normal((rows, SIMULATED_COLUMNS))
    X = np.sqrt(1 - rho) * own + np.sqrt(rho) * generator.standard_normal((rows, 1))
    logit = X[:, : len(TRUE_SLOPES)] @ TRUE_SLOPES + noise * generator.standard_normal(rows)
    return generator.binomial(1, expit(logit)), X


def study_simulation(rows: int, rho: float, noise: float, runs: int) -> pd.DataFrame:
    """A row for each run and each method, with a flag for each true predictor found."""
    records = []
    for run in range(runs):
        generator = np.random.default_rng(run)
        model = rs.Logit(*simulate(generator, rows, rho, noise))
        test = simulate(generator, SIMULATED_TEST_ROWS, rho, noise)
        for method, selector in SELECTORS.items():
            record = assess(selector.fit(model), test)
            found = {f"x{j + 1}": j in record["used"] for j in range(len(TRUE_SLOPES))}
            records.append({"run": run, "method": method} | record | found)
    return pd.DataFrame(records)


def summarize(records: pd.DataFrame) -> str:
    """Means over the runs, the SD of the test error, and a count for each flag."""
    by_method = records.drop(columns=["run", "used"]).groupby("method", sort=False)
    table = by_method.mean()
    flags = records.select_dtypes(bool).columns
    table[flags] = by_method.sum()[flags]
    table["SD of test error"] = by_method["test error"].std()
    return table.round(1).to_string()


def most_chosen(records: pd.DataFrame, genes: pd.Index) -> str:
    """For each method, the ten genes chosen in the most runs."""
    lines = []
    for method, used in records.groupby("method", sort=False)["used"]:
        top = Counter(np.sort(np.concatenate(used.tolist()))).most_common(10)
        lines.append(f"{method}: " + ", ".join(f"{genes[j]} ({count})" for j, count in top))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the four gene sets are")
    parser.add_argument("--runs", type=int, default=30, help="splits, and simulated samples")
    arguments = parser.parse_args()
    paths = {name: arguments.folder / f"{name}.csv.gz" for name in GENE_SETS}
    if absent := [str(path) for path in paths.values() if not path.is_file()]:
        parser.error(f"missing: {', '.join(absent)}")
    rs.options.progress = False
    for name, path in paths.items():
        genes = pd.read_csv(path)
        y = pd.factorize(genes.pop("class"), sort=True)[0]
        records = study_genes(y, genes.to_numpy(float), arguments.runs)
        print(f"\n{name}: {genes.shape[0]} samples, {genes.shape[1]} genes")
        print(summarize(records), most_chosen(records, genes.columns), sep="\n", flush=True)
    for rho, noise, rows in product((0.1, 0.4), (0.2, 0.6), (100, 50)):
        records = study_simulation(rows, rho, noise, arguments.runs)
        print(f"\nsimulation: rho {rho}, noise {noise}, n {rows}")
        print(summarize(records), flush=True)


if __name__ == "__main__":
    main()
