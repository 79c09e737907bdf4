"""The effective number of parameters under clusters or sampling weights."""

from regselect._typing import Array
from regselect.families.base import Family
from regselect.solvers.problem import Dataset


def effective_parameters(
    dataset: Dataset, family: Family, eta: Array, root: Array | None, df: float
) -> float:
    return df
