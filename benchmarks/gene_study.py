"""Gene selection by L1/2, lasso and elastic-net logistic regression, after Liang et al. (2013).

    python benchmarks/gene_study.py DATA_FOLDER

The folder holds colon, leukemia_3571, prostate_singh and dlbcl as NAME.csv.gz, each with a row
for each sample, a column for each gene, and the diagnosis in the column "class".
"""

import argparse
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import regselect as rs

SELECTORS = {
    "L1HalfCV": rs.L1HalfCV(),
    "L1/2 alone": rs.PenalizedCV(method="l1_half"),
    "lasso": rs.LassoCV(),
    "elastic net": rs.ElasticNetCV(L1_wt=0.5, refit=False),
}
#: Of the splits. None of them had a part in the choice of L1HalfCV's ratios.
SEED = 2013
# The publication's own values of these three were not at hand.
TRUE_SLOPES = np.array([3.0, -3.0, 3.0, -3.0, 3.0])
SIMULATED_COLUMNS = 1000
SIMULATED_TEST_ROWS = 1000
#: The SD of the noise in the simulated logit.
NOISE = 0.2

Sample = tuple[np.ndarray, np.ndarray]


def logged(intensities: pd.DataFrame) -> pd.DataFrame:
    """Logarithms, standardized within each sample."""
    logs = np.log10(intensities)
    return logs.sub(logs.mean(axis=1), axis=0).div(logs.std(axis=1), axis=0)


def filtered(intensities: pd.DataFrame) -> pd.DataFrame:
    """The genes that vary enough, once clipped to the scanner's range. It reads no diagnosis."""
    clipped = intensities.clip(20, 16000)
    low, high = clipped.min(), clipped.max()
    return clipped.loc[:, (high / low > 3) & (high - low > 100)]


#: What each set still needs of the preprocessing of Dudoit, Fridlyand and Speed (2002).
GENE_SETS = {
    "colon": [logged],
    "leukemia_3571": [],
    "prostate_singh": [],
    "dlbcl": [filtered, logged],
}


def assess(results: rs.Results, test: Sample) -> dict[str, Any]:
    """The test error in percent, and the positions of the columns in use."""
    y, X = test
    used = np.flatnonzero(results.params_full.to_numpy()[1:])
    wrong = results.predict(X, which="class") != y
    return {"test error": 100 * wrong.mean(), "size": len(used), "used": used}


def study_genes(y: np.ndarray, X: np.ndarray, runs: int) -> pd.DataFrame:
    """A row for each stratified 70/30 split and each method."""
    records = []
    splits = rs.Folds(test_size=0.3, repeats=runs, seed=SEED).split(rs.Logit(y, X))
    for run, (train, test) in enumerate(splits):
        model = rs.Logit(y[train], X[train])
        for method, selector in SELECTORS.items():
            record = assess(selector.fit(model), (y[test], X[test]))
            records.append({"run": run, "method": method} | record)
    return pd.DataFrame(records)


def simulate(generator: np.random.Generator, rows: int, rho: float) -> Sample:
    """Equally correlated columns, of which the first five set the logit."""
    own = generator.standard_normal((rows, SIMULATED_COLUMNS))
    X = np.sqrt(1 - rho) * own + np.sqrt(rho) * generator.standard_normal((rows, 1))
    logit = X[:, : len(TRUE_SLOPES)] @ TRUE_SLOPES + NOISE * generator.standard_normal(rows)
    return generator.binomial(1, expit(logit)), X


def study_simulation(rows: int, rho: float, runs: int) -> pd.DataFrame:
    """A row for each run and each method, with the number of true predictors found."""
    records = []
    for run in range(runs):
        generator = np.random.default_rng(run)
        model = rs.Logit(*simulate(generator, rows, rho))
        test = simulate(generator, SIMULATED_TEST_ROWS, rho)
        for method, selector in SELECTORS.items():
            record = assess(selector.fit(model), test)
            found = np.count_nonzero(record["used"] < len(TRUE_SLOPES))
            records.append({"run": run, "method": method, "true": found} | record)
    return pd.DataFrame(records)


def summarize(records: pd.DataFrame) -> str:
    """Means over the runs, and the SDs of the test error and of its excess over the lasso's."""
    table = records.drop(columns=["run", "used"]).groupby("method", sort=False).mean()
    errors = records.pivot(index="run", columns="method", values="test error")
    table["SD"], table["SD less lasso"] = errors.std(), errors.sub(errors["lasso"], axis=0).std()
    return table.round(2).to_string()


def most_chosen(records: pd.DataFrame, genes: pd.Index) -> str:
    """The five genes that L1HalfCV chose in the most runs."""
    used = np.concatenate(records.loc[records["method"] == "L1HalfCV", "used"].tolist())
    return ", ".join(f"{genes[j]} ({count})" for j, count in Counter(np.sort(used)).most_common(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the four gene sets are")
    parser.add_argument("--runs", type=int, default=50, help="splits, and simulated samples")
    arguments = parser.parse_args()
    paths = {name: arguments.folder / f"{name}.csv.gz" for name in GENE_SETS}
    if absent := [str(path) for path in paths.values() if not path.is_file()]:
        parser.error(f"missing: {', '.join(absent)}")
    rs.options.progress = False
    for name, path in paths.items():
        genes = pd.read_csv(path)
        y = pd.factorize(genes.pop("class"), sort=True)[0]
        for step in GENE_SETS[name]:
            genes = step(genes)
        records = study_genes(y, genes.to_numpy(float), arguments.runs)
        print(f"\n{name}: {genes.shape[0]} samples, {genes.shape[1]} genes")
        print(summarize(records), most_chosen(records, genes.columns), sep="\n", flush=True)
    for rho, rows in product((0.1, 0.4), (100, 50)):
        records = study_simulation(rows, rho, arguments.runs)
        print(f"\nsimulation: rho {rho}, n {rows}")
        print(summarize(records), flush=True)


if __name__ == "__main__":
    main()
