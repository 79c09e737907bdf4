"""Two small data sets for examples. ``CREDITS.rst``, beside them, gives their sources."""

from importlib import resources

import pandas as pd


def _read(name: str) -> pd.DataFrame:
    with resources.files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file)


def load_diabetes() -> pd.DataFrame:
    """The diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004), in raw units.

    Returns
    -------
    DataFrame
        442 patients: ten baseline measurements, and ``y``, the progression after a year.
    """
    return _read("diabetes.csv")


def load_breast_cancer() -> pd.DataFrame:
    """The Wisconsin diagnostic breast cancer data of Wolberg, Street and Mangasarian (1995).

    Returns
    -------
    DataFrame
        569 tumours: thirty features of their cell nuclei, and ``diagnosis``, which is
        ``"benign"`` or ``"malignant"``.
    """
    return _read("breast_cancer.csv")
