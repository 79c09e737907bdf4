"""The inputs: seeded synthetic problems, and real data from a folder."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal, sparse, special

import regselect as rs

FOLDS = 10
MODELS = {
    "gaussian": rs.OLS,
    "binomial": rs.Logit,
    "multinomial": rs.MNLogit,
    "cox": rs.PHReg,
    "poisson": rs.Poisson,
}
RESPONSES = {"riboflavin": "log_production", "diabetes64": "y"}

_read = cache(pd.read_csv)


@dataclass
class Data:
    """One problem. ``family`` is glmnet's name for it, and classes are numbered from zero."""

    x: Any
    y: np.ndarray
    family: str = "gaussian"
    weights: np.ndarray | None = None
    status: np.ndarray | None = None
    frame: pd.DataFrame | None = None  # If there is one, regselect is given this and a formula.
    formula: str = "y ~ ."
    group_size: int = 1

    def model(self) -> rs.Model:
        given = {"freq_weights": self.weights, "status": self.status}
        options = {name: values for name, values in given.items() if values is not None}
        if self.frame is None:
            return MODELS[self.family](self.y, self.x, **options)
        return MODELS[self.family].from_formula(self.formula, self.frame, **options)

    def framed(self) -> "Data":
        names = [f"x{j}" for j in range(self.x.shape[1])]
        return replace(self, frame=pd.DataFrame(self.x, columns=names).assign(y=self.y))

    @cached_property
    def folds(self) -> np.ndarray:
        """A shuffled fold label for each row, stratified for classes."""
        order = np.random.default_rng(0).permutation(len(self.y))
        if self.family in ("binomial", "multinomial"):
            order = order[np.argsort(self.y[order], kind="stable")]
        return np.argsort(order) % FOLDS

    @property
    def nbytes(self) -> int:
        """The size of the predictors. A factor counts as its codes, at 8 bytes each."""
        if self.frame is not None:
            return 8 * len(self.frame) * (self.frame.shape[1] - 1)
        if sparse.issparse(self.x):
            return self.x.data.nbytes + self.x.indices.nbytes + self.x.indptr.nbytes
        return self.x.nbytes


def columns(rng: np.random.Generator, n: int, p: int, pattern: str) -> Any:
    if pattern == "sparse":
        density = max(0.001, 10 / n)
        return sparse.random_array(
            (n, p), density=density, format="csc", data_sampler=rng.normal, random_state=rng
        )
    z = rng.normal(size=(n, p))
    if pattern == "autocorrelated":
        z[:, 1:] *= np.sqrt(1 - 0.9**2)
        return signal.lfilter([1.0], [1.0, -0.9], z, axis=1)
    if pattern == "blocks":
        return np.sqrt(0.1) * z + np.sqrt(0.9) * rng.normal(size=(n, p))[:, np.arange(p) // 20]
    return np.sqrt(0.5) * (z + rng.normal(size=(n, 1)))


def respond(rng: np.random.Generator, x: Any, k: int, family: str) -> Data:
    """A response from k columns: the signal-to-noise ratio is 3, or the predictor's SD is 2."""
    n, p = x.shape
    coef = np.zeros(p)
    coef[rng.choice(p, k, replace=False)] = rng.uniform(0.3, 1, k) * rng.choice([-1, 1], k)
    eta = x @ coef
    spread = eta.std() or 1.0
    if family == "gaussian":
        return Data(x, eta + rng.normal(scale=spread / np.sqrt(3), size=n))
    eta *= 2 / spread
    if family == "binomial":
        return Data(x, 1.0 * (rng.random(n) < special.expit(eta)), family)
    event, censoring = rng.exponential(np.exp(-eta)), rng.exponential(4.0, n)
    return Data(x, np.minimum(event, censoring), family, status=1.0 * (event <= censoring))


def synthetic(n: int, p: int, k: int, family: str = "gaussian", pattern: str = "equal") -> Data:
    """A problem whose columns correlate at 0.5, unless the pattern says otherwise."""
    rng = np.random.default_rng([n, p, k])
    data = respond(rng, columns(rng, n, p, pattern), k, family)
    if pattern == "unscaled":
        data.x = (data.x + rng.uniform(-100, 100, p)) * 10 ** rng.uniform(-3, 3, p)
    if pattern == "weighted":
        data.weights = rng.integers(1, 6, n).astype(float)
    if pattern == "fortran":
        data.x = np.asfortranarray(data.x)
    return data.framed() if pattern == "formula" else data


def factors(n: int, count: int, k: int, levels: int) -> Data:
    """Correlated factors. ``x`` holds their dummies, of which k matter."""
    rng = np.random.default_rng([n, count, k])
    codes = (special.ndtr(columns(rng, n, count, "equal")) * levels).astype(int)
    x = 1.0 * (codes[:, :, None] == np.arange(1, levels)).reshape(n, -1)
    data = respond(rng, x, k, "gaussian")
    frame = pd.DataFrame({f"f{j}": pd.Categorical(codes[:, j]) for j in range(count)})
    return replace(data, frame=frame.assign(y=data.y), group_size=levels - 1)


@dataclass(frozen=True)
class Inputs:
    """Makes each input, at full size or shrunken for a smoke run."""

    folder: Path
    smoke: bool

    def size(self, full: int, small: int) -> int:
        return min(full, small) if self.smoke else full

    def synthetic(self, n: int, p: int, k: int, *kind: str) -> Data:
        rows, width = (60, 150) if p >= n else (300, 8)
        return synthetic(self.size(n, rows), self.size(p, width), self.size(k, 3), *kind)

    def factors(self, n: int, count: int, k: int, levels: int) -> Data:
        return factors(self.size(n, 300), self.size(count, 3), self.size(k, 3), levels)

    def table(self, name: str) -> pd.DataFrame:
        plain = self.folder / f"{name}.csv"
        return _read(plain if plain.exists() else plain.with_suffix(".csv.gz"))

    def real(self, name: str, formula: bool = False) -> Data:
        frame, response = self.table(name), RESPONSES.get(name, "class")
        x, y = frame.drop(columns=response), frame[response]
        x = x.iloc[:, : self.size(x.shape[1], 150 if x.shape[1] > len(x) else 12)]
        values, family = y, "gaussian"
        if response == "class":
            values, classes = pd.factorize(y, sort=True)
            family = "binomial" if len(classes) == 2 else "multinomial"
        data = Data(np.ascontiguousarray(x, dtype=float), np.asarray(values, dtype=float), family)
        return replace(data, frame=x.join(y), formula=f"{response} ~ .") if formula else data
