"""Does selection by LaDA cost accuracy? Repeat a published study, and run three simulations.

    python benchmarks/discriminant_study.py DATA_FOLDER --splits 5

The folder holds NAME.csv or NAME.csv.gz for each set of PUBLISHED, with the class in the last
column. Tables are printed as CSV.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tqdm import tqdm

import regselect as rs

#: The kernel methods are trained on a stratified sample of at most this many rows.
KERNEL_ROWS = 500
#: The rows that train, and the published number of errors on the rest.
EXACT = {"spectf": (80, 64), "hill_valley_noise": (606, 240)}
PUBLISHED = pd.DataFrame.from_dict(
    {
        "appendicitis": (5, 0.125, 0.125, 0.125, 0.125),
        "australian": (8, 0.1353, 0.1353, 0.1353, 0.1353),
        "coil2000": (50, 0.2538, 0.2633, 0.2691, 0.2721),
        "colon": (18, np.nan, np.nan, 0.2105, 0.1579),
        "heart_statlog": (11, 0.1489, 0.1489, 0.1489, 0.1489),
        "haberman": (2, 0.2418, 0.2418, 0.2418, 0.2527),
        "hepatitis": (3, 0.1667, 0.1944, 0.1389, 0.1944),
        "hill_valley_clean": (36, np.nan, np.nan, 0.33, 0.3449),
        "hill_valley_noise": (30, 0.396, 0.33, 0.3152, 0.3284),
        "ionosphere": (20, 0.181, 0.1619, 0.1714, 0.1619),
        "leukemia_3571": (37, np.nan, np.nan, 0.0, 0.0),
        "magic": (9, 0.2064, 0.207, 0.2075, 0.2079),
        "mammographic": (2, 0.2088, 0.2209, 0.2088, 0.2209),
        "parkinsons": (20, 0.1379, 0.1207, 0.1897, 0.1724),
        "prostate_singh": (68, np.nan, np.nan, 0.0968, 0.0968),
        "ringnorm": (20, 0.2477, 0.2477, 0.2482, 0.2482),
        "saheart": (7, 0.3381, 0.3453, 0.3381, 0.3453),
        "sonar": (17, 0.1935, 0.2419, 0.1935, 0.2581),
        "spambase": (52, 0.1138, 0.1123, 0.1145, 0.1145),
        "spectf": (22, 0.3422, 0.3476, 0.2834, 0.3048),
        "twonorm": (20, 0.0216, 0.0216, 0.0216, 0.0216),
        "wdbc": (25, 0.0234, 0.0175, 0.0175, 0.0234),
    },
    orient="index",
    columns=["LaDA's variables", "FDA all", "FDA selected", "RRDA all", "RRDA selected"],
)


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The predictors and the classes of a set's complete rows."""
    paths = sorted(folder.glob(f"{name}.csv*"))
    if not paths:
        raise SystemExit(f"{folder} has no {name}.csv or {name}.csv.gz.")
    data = pd.read_csv(paths[0]).dropna()
    X = pd.get_dummies(data.iloc[:, :-1], drop_first=True)
    return X.to_numpy(dtype=float), pd.factorize(data.iloc[:, -1], sort=True)[0]


def exact_counts(folder: Path) -> pd.DataFrame:
    rows = {}
    for name, (train, published) in EXACT.items():
        X, y = load(folder, name)
        predicted = rs.FDA(y[:train], X[:train], priors="equal").fit().predict(X[train:])
        errors = (predicted != y[train:]).sum()
        rows[name] = {"test rows": len(predicted), "errors": errors, "published": published}
    return pd.DataFrame(rows).T


def one_split(X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    """The size of LaDA's selection, and each method's test error, on one 70/30 split."""
    X, new, y, truth = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
    lasso, ridge = rs.LaDA(y, X, priors="equal").fit(), rs.RRDA(y, X, priors="equal")
    fits = {"RRDA all": ridge.fit(), "RRDA selected": ridge.restrict(lasso.selected).fit()}
    if X.shape[1] < len(y):
        fisher = rs.FDA(y, X, priors="equal")
        fits |= {"FDA all": fisher.fit(), "FDA selected": fisher.restrict(lasso.selected).fit()}
    fits |= {"LaDA": lasso, "ENDA": rs.ENDA(y, X, priors="equal").fit()}
    fits |= kernel_fits(X, y, seed)
    errors = {name: np.mean(fit.predict(new) != truth) for name, fit in fits.items()}
    return {"LaDA's variables": len(lasso.selected), **errors}


def kernel_fits(X: np.ndarray, y: np.ndarray, seed: int) -> dict:
    """Both have the same RBF kernel, equal priors, and a penalty tuned by 5-fold CV."""
    if len(y) > KERNEL_ROWS:
        X, _, y, _ = train_test_split(X, y, train_size=KERNEL_ROWS, stratify=y, random_state=seed)
    svm = GridSearchCV(
        make_pipeline(StandardScaler(), SVC(class_weight="balanced")),
        {"svc__C": [0.1, 1, 10, 100]},
        scoring="balanced_accuracy",
    )
    return {
        "kernel RFDA": rs.RFDA(y, X, priors="equal").fit(cv=5, kernel="rbf"),
        "SVM": svm.fit(X, y),
    }


def repeated_splits(folder: Path, splits: int) -> pd.DataFrame:
    means = {}
    for name in tqdm(PUBLISHED.index, disable=None):
        X, y = load(folder, name)
        means[name] = pd.DataFrame([one_split(X, y, seed) for seed in range(splits)]).mean()
    return pd.DataFrame(means).T[[*PUBLISHED.columns, "LaDA", "ENDA", "kernel RFDA", "SVM"]]


def beside_published(table: pd.DataFrame) -> pd.DataFrame:
    """Errors as percentages, each with the published figure in parentheses."""
    texts = {}
    for name in table:
        unit, digits = (1, 0) if name == "LaDA's variables" else (100, 1)
        texts[name] = (table[name] * unit).map("{:.1f}".format, na_action="ignore").fillna("")
        if name in PUBLISHED:
            known = (PUBLISHED[name] * unit).map(f" ({{:.{digits}f}})".format, na_action="ignore")
            texts[name] += known.fillna("")
    return pd.DataFrame(texts)


def paired_tests(table: pd.DataFrame) -> pd.DataFrame:
    """Tests, across the sets, of the differences between two columns of errors."""
    pairs = [(f"{method} selected", f"{method} all") for method in ("FDA", "RRDA")]
    rows = {}
    for first, second in [*pairs, ("ENDA", "LaDA"), ("kernel RFDA", "SVM")]:
        if first in table:
            differences = (100 * (table[first] - table[second])).dropna().round(9)
            rows[f"{first} less {second}"] = {
                "sets": len(differences),
                "mean (points)": differences.mean(),
                "Shapiro-Wilk p": stats.shapiro(differences).pvalue,
                "Wilcoxon p": stats.wilcoxon(differences).pvalue,
            }
    return pd.DataFrame.from_dict(rows, orient="index")


def two_classes(generator, rows: int, shift: np.ndarray, rho: float = 0.0):
    """Normal classes of equal size. The columns have unit variance and correlation ``rho``."""
    y, noise = np.arange(rows) % 2, generator.normal(size=(rows, len(shift) + 1))
    return np.sqrt(1 - rho) * noise[:, 1:] + np.sqrt(rho) * noise[:, :1] + np.outer(y, shift), y


def largest_selection(generator) -> dict[str, float]:
    """The most columns at any alpha, with 30 rows and 200 columns, of which 60 matter."""
    X, y = two_classes(generator, 30, 0.8 * (np.arange(200) < 60))
    return {
        name: rs.RDA(y, X).fit_path(L1_wt=L1_wt).sizes.max()
        for name, L1_wt in {"LaDA": 1.0, "ENDA 0.5": 0.5, "ENDA 0.1": 0.1}.items()
    }


def group_members(generator, rho: float) -> dict[str, float]:
    """How many of five copies of one signal are selected, beside 20 columns of noise."""
    X, y = two_classes(generator, 100, 1.5 * (np.arange(25) < 5))
    X[:, :5] = two_classes(generator, 100, np.full(5, 1.5), rho)[0]
    model = rs.ENDA(y, X)
    return {
        name: np.isin(model.fit(L1_wt=L1_wt).selected, model.exog_names[1:6]).sum()
        for name, L1_wt in {"LaDA": 1.0, "ENDA 0.5": 0.5, "ENDA 0.1": 0.1}.items()
    }


def correlated_errors(generator, active: int) -> dict[str, float]:
    """Test errors in percent, with 60 rows and 30 columns of correlation 0.9."""
    covariance = 0.1 * np.eye(30) + 0.9
    direction = generator.normal(size=30) * (np.arange(30) < active)
    direction -= (np.arange(30) < active) * direction.sum() / active  # not just the common factor
    shift = covariance @ direction
    shift *= 2.5 / np.sqrt(direction @ shift)  # The Bayes error is 10.6%.
    (X, y), (new, truth) = (two_classes(generator, rows, shift, 0.9) for rows in (60, 4000))
    return {
        kind.__name__: 100 * np.mean(kind(y, X).fit().predict(new) != truth)
        for kind in (rs.FDA, rs.RRDA, rs.LaDA, rs.ENDA)
    }


def simulate(runs: int) -> None:
    def repeat(experiment, *settings) -> pd.DataFrame:
        generators = map(np.random.default_rng, range(runs))
        return pd.DataFrame([experiment(generator, *settings) for generator in generators])

    show("Largest selection, n = 30", repeat(largest_selection).agg(["min", "mean", "max"]))
    members = {f"correlation {rho}": repeat(group_members, rho).mean() for rho in (0.9, 0.9999)}
    show("Members selected from a group of 5", pd.DataFrame(members).T)
    errors = {
        f"{active} of 30 matter": repeat(correlated_errors, active).agg(["mean", "sem"])
        for active in (30, 3)
    }
    show("Test error under strong correlation", pd.concat(errors))


def show(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n{table.to_csv(float_format='%.3g')}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder of the data sets")
    parser.add_argument("--splits", type=int, default=30, help="70/30 splits of each set")
    parser.add_argument("--runs", type=int, default=30, help="runs of each simulation")
    arguments = parser.parse_args()
    show("FDA on the original splits", exact_counts(arguments.folder))
    simulate(arguments.runs)
    table = repeated_splits(arguments.folder, arguments.splits)
    show("Mean test error in percent (published)", beside_published(table))
    show("Tests of the measured differences", paired_tests(table))
    show("Tests of the published differences", paired_tests(PUBLISHED))


if __name__ == "__main__":
    main()
