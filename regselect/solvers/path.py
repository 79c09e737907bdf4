"""Fits at several alphas, in the units of a problem."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regselect._kernels.losses import Loss
from regselect._typing import Array
from regselect.families.base import Family

#: From a loss, alphas, tolerances and a start, the coefficients and their residuals.
Run = Callable[[Loss, Array, Array, Array], tuple[Array, Array]]


@dataclass
class Path:
    """Fits at some alphas. ``coefs`` is by alpha, by each of ``columns``, and by output."""

    alphas: Array
    columns: Array
    coefs: Array
    residuals: Array  # of the optimality conditions, not of the rows
    families: list[Family]

    def full(self, k: int, width: int) -> Array:
        """The coefficients of every column at one alpha."""
        coef = np.zeros((width, self.coefs.shape[2]))
        coef[self.columns] = self.coefs[k]
        return coef

    def last_penalized(self) -> "Path":
        """The fit at the least positive alpha, from which the path can go on."""
        k = max(int(np.count_nonzero(self.alphas)) - 1, 0)
        alphas, coefs, residuals = self.alphas[[k]], self.coefs[[k]], self.residuals[[k]]
        return Path(alphas, self.columns, coefs, residuals, [self.families[k]])

    def joined(self, other: "Path") -> tuple["Path", Array]:
        """The fits of both paths by decreasing alpha, and the order that puts them so."""
        alphas = np.concatenate([self.alphas, other.alphas])
        columns = np.union1d(self.columns, other.columns)
        coefs = np.zeros((len(alphas), len(columns), self.coefs.shape[2]))
        coefs[: len(self.alphas), np.searchsorted(columns, self.columns)] = self.coefs
        coefs[len(self.alphas) :, np.searchsorted(columns, other.columns)] = other.coefs
        order, families = np.argsort(-alphas), self.families + other.families
        residuals = np.concatenate([self.residuals, other.residuals])[order]
        families = [families[k] for k in order]
        return Path(alphas[order], columns, coefs[order], residuals, families), order
