"""The path of a plain ridge, whose penalty is the same however the columns are rotated."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regselect._kernels.columns import Dense
from regselect._kernels.tolerances import TINY
from regselect._typing import Array
from regselect.design.grouping import Grouping
from regselect.families.base import Family
from regselect.penalties import Penalty
from regselect.solvers.path import Path
from regselect.solvers.problem import Problem
from regselect.solvers.ridge import ridge_path, spectrum

#: Fits a problem under a penalty at some alphas, with tolerances of some scale.
Solve = Callable[[Problem, Penalty, Array, float], Path]


@dataclass(frozen=True)
class Rotation:
    """A problem whose columns are shrunk by alpha times ``l2``."""

    problem: Problem
    family: Family
    l2: Array
    largest_gradient: float  # the unit of the residuals

    def helps(self, usable: Array) -> bool:
        """Whether every usable column is shrunk, and a rotation is the quicker way."""
        problem, family = self.problem, self.family
        if problem.is_sparse or family.alternates or not self.l2.any():
            return False
        all_shrunk = ((self.l2 > 0) == usable)[problem.slopes].all()
        return bool(all_shrunk and (family.quadratic or problem.width > 2 * problem.rows))

    @property
    def stretch(self) -> Array:
        """What to multiply each column by, so that ridge shrinks them all alike."""
        l2 = self.l2[self.problem.slopes, None]
        return np.sqrt(np.where(l2 > 0, 1 / np.maximum(l2, TINY), 0.0))

    def path(self, alphas: Array, solve: Solve) -> Path:
        """Fit at positive alphas. ``solve`` serves the losses that have no closed form."""
        problem, slopes, stretch = self.problem, self.problem.slopes, self.stretch
        columns = problem.values[slopes] * stretch
        coefs = np.zeros((len(alphas), problem.width, self.family.outputs))
        if self.family.quadratic:
            solved, residuals = self._least_squares(columns, alphas)
        else:
            coefs[:, : problem.first], solved, residuals = self._components(columns, alphas, solve)
        coefs[:, slopes] = solved * stretch
        return Path(alphas, np.arange(problem.width), coefs, residuals, [self.family] * len(alphas))

    def _least_squares(self, columns: Array, alphas: Array) -> tuple[Array, Array]:
        """The slopes and the residuals, in closed form. It overwrites the columns."""
        problem = self.problem
        root = np.sqrt(problem.obs.weights / problem.nobs)
        columns *= root
        y = problem.obs.y * root
        solved, left = ridge_path(columns, y, alphas), np.zeros((len(alphas), len(columns)))
        for k, response in enumerate(y):
            part = np.ascontiguousarray(solved[:, :, k])
            gradient = (response - part @ columns) @ columns.T - alphas[:, None] * part
            left = np.maximum(left, np.abs(gradient))
        return solved, (left * np.sqrt(self.l2[problem.slopes])).max(axis=1) / self.largest_gradient

    def _components(
        self, columns: Array, alphas: Array, solve: Solve
    ) -> tuple[Array, Array, Array]:
        """Fit wide columns through their principal components, of which there are few."""
        problem, slopes = self.problem, self.problem.slopes
        values, vectors = spectrum(columns)
        components = np.vstack([problem.values[: problem.first], (vectors * np.sqrt(values)).T])
        norm = np.sqrt(components**2 @ problem.obs.weights / problem.nobs)
        ones, free = np.ones(len(values)), np.full(len(values), np.inf)
        matrix, singly = Dense(np.ascontiguousarray(components)), Grouping.singly(len(values))
        small = replace(problem, matrix=matrix, norm=norm, scale=ones, centre=0 * ones, bases=[])
        plain = Penalty("elastic_net", 0.0, 0.0, False, False, ones, -free, free, singly)
        # A gradient in the original columns is no longer than the whole rotated gradient.
        reach = np.sqrt(self.l2.max() * (norm**2).sum()) / self.largest_gradient
        path = solve(small, plain, alphas, 1 / reach)
        dual = (vectors / np.sqrt(values)) @ path.coefs[:, slopes]
        solved = np.tensordot(dual, columns, axes=(1, 1)).transpose(0, 2, 1)
        return path.coefs[:, : problem.first], solved, path.residuals
