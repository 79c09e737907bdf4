"""How rows and clusters move a fit of sparse columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels.tolerances import TINY
from regselect._typing import Array, Matrix
from regselect.families.base import Family
from regselect.families.gaussian import Gaussian
from regselect.families.sums import summing
from regselect.solvers.clusters import Clusters, trace_by_parts, ways_of
from regselect.solvers.factored import Factored, FactoredRoot, scale_rows
from regselect.solvers.influence import EXACT_FIT
from regselect.solvers.problem import Dataset
from regselect.solvers.sparse_basis import Basis, Independent


@dataclass
class SparseInfluence:
    """What `Influence` gives a covariance, but in the fit's basis, where the scores are sparse."""

    dataset: Dataset
    family: Family
    eta: Array
    root: FactoredRoot

    @cached_property
    def _rows(self) -> Matrix:
        """The rows in the basis, with zero for any extra parameter."""
        rows = self.dataset.exog.design(self.dataset.intercept)
        return rows.tocsr() @ self.root.back[: rows.shape[1]].tocsr()

    def _scores(self, by_eta: Array) -> Matrix:
        scores, extras = scale_rows(self._rows, by_eta), self._extra_scores
        if not extras:
            return scores
        return sparse.hstack([scores[:, : -len(extras)], np.transpose(extras)], format="csr")

    @cached_property
    def _extra_scores(self) -> list[Array]:
        return self.family.extra_scores(self.dataset.obs, self.eta)

    @cached_property
    def _by_eta(self) -> Array:
        return self.family.derivatives(self.dataset.obs, self.eta)[1].score[0]

    def scores(self, units: Array | None = None) -> Matrix:
        scores = self._scores(self._by_eta)
        return scores if units is None else summing(units, np.ones(len(units))).tocsr() @ scores

    def bands(self) -> list[slice]:
        return [slice(0, self.dataset.exog.rows)]

    def scores_in(self, band: slice) -> Matrix:
        return self.scores()[band]

    def products(self, units: Array | None, power: float = 0) -> tuple[Matrix, Matrix | None]:
        """As in `Influence`, but only single rows can be corrected for their leverage."""
        scores, lost = self._adjusted(power) if power else (self.scores(units), None)
        scores = scale_rows(scores, self.dataset.obs.sampling.cluster_repeats(units) ** -0.5)
        return scores.T @ scores, lost

    def _adjusted(self, power: float) -> tuple[Matrix, Matrix]:
        obs, rows, inverse = self.dataset.obs, self._rows, self.root.inverse()
        forms, along = np.maximum(inverse.forms(rows), TINY), self._by_eta
        leverages = forms * self.family.working_weights(obs, self.eta)
        leverages /= np.maximum(obs.sampling.cluster_repeats(None), 1)
        for score in self._extra_scores:
            along = along + score * (rows @ (self.root.thin @ self.root.thin[-1])) / forms
        exact = leverages > 1 - EXACT_FIT
        stretch = np.where(exact, 0.0, np.maximum(1 - leverages, EXACT_FIT) ** -power) - 1
        lost = scale_rows(rows[np.flatnonzero(exact)], forms[exact] ** -0.5)
        return self._scores(self._by_eta + stretch * along), lost

    def rests_on(self, directions: Matrix) -> Array:
        if directions is None:
            return np.zeros(len(self.root), dtype=bool)
        moves = self.sandwich(directions.T @ directions).diagonal()
        return moves > EXACT_FIT * self.inverse().diagonal()

    def inverse(self) -> Factored:
        return self.root.inverse().mapped(self.root.back)

    def sandwich(self, meat: Matrix) -> Factored:
        return self.root.sandwich(meat).mapped(self.root.back)


def sparse_parameters(dataset: Dataset, family: Family, eta: Array, df: float) -> float:
    """The effective number of parameters, from a few clusters at a time."""
    obs, basis = dataset.obs, Independent(dataset).basis
    (loss, at), scale = family.derivatives(obs, eta), family.scale(obs, eta, df)
    if not scale > 0 or (family.quadratic and 2 * loss <= Gaussian().rounding(obs)):
        return float(df)
    weights = np.maximum(family.working_weights(obs, eta), TINY)
    root, residuals = basis.products(weights).root(basis.back), at.score[0] / np.sqrt(scale)

    def trace(part: Clusters, rows: Array) -> float:
        whitened = _whitened(basis, root, rows, part.labels)
        roots = whitened * np.sqrt(weights[rows, None])
        return part.trace(roots[:, None], whitened * residuals[rows, None])

    def entries(height: int) -> int:
        return height * (root.thin.shape[1] + min(height, basis.columns.block))

    return max(float(df), trace_by_parts(ways_of(obs.sampling), trace, entries))


def _whitened(basis: Basis, root: FactoredRoot, rows: Array, clusters: Array) -> Array:
    """Some rows, in coordinates where the information is the identity.

    Only products within a cluster matter, so each numbers the block's columns that it has.
    """
    columns, count = basis.columns, len(basis.columns.thin)
    coded, full = columns.by_row[rows], columns.full_at(rows, len(rows))
    thin = coded @ root.thin[:count] + full.T @ root.thin[count:]
    block = coded[:, : columns.block].tocoo()
    places = pd.Series(block.col).groupby(clusters[block.row]).rank("dense").to_numpy(int) - 1
    own = np.zeros((len(rows), places.max(initial=-1) + 1))
    own[block.row, places] = block.data * np.sqrt(root.diagonal[block.col])
    return np.hstack([own, thin])
