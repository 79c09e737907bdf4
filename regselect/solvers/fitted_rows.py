"""The trace of H⁻¹J from a likelihood's rows. Sparse ones are made dense a few at a time."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels.tolerances import TINY
from regselect._typing import Array, Matrix, dense
from regselect.design.predictors import Predictors
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.families.row_parts import RowParts, SparseParts
from regselect.families.sums import summing
from regselect.solvers.clusters import Clusters, combined, inverse_root, trace_by_parts
from regselect.solvers.factored import batches, scale_rows
from regselect.solvers.influence import COPIES

#: Past this many strata, their baselines have the leverage of a single one.
MAX_BASELINES = 100


@dataclass
class FittedRows:
    """A fit of some ``columns``, which are given one in each row."""

    family: Family
    obs: Observations
    eta: Array
    columns: Matrix

    def trace(
        self, ways: list[Clusters], root: Array, of_scores: Array, penalty: Array | None = None
    ) -> float:
        """``root`` and ``of_scores`` whiten the rows and the scores. A ``penalty`` is whitened."""
        roots, root = self._leverage_roots(root, 0.0 if penalty is None else penalty)
        # Extra parameters have scores and no rows. A baseline hazard has rows and no score.
        if not (width := max(root.shape[1], of_scores.shape[1])):
            return 0.0
        root, of_scores = _widened(root, width), _widened(of_scores, width)
        count = len(self.obs.offset)
        depth, shares = roots.shape[0] // count, self.obs.frequency / self.obs.nobs
        if not sparse.issparse(roots):
            exog = Predictors.of(self.columns.T)
            scores = self.family.scores(self.obs, self.eta, exog, False, np.arange(count))
            rows, scores = (roots @ root).reshape(count, depth, width), scores @ of_scores
            if penalty is not None:
                scores -= np.outer(shares, scores.sum(axis=0))  # the penalty's gradient
            return combined([way.trace(rows, scores) for way in ways])
        leverages = SparseParts(self.columns.T, roots)
        gradient = np.zeros(width) if penalty is None else self._gradient(of_scores)

        def trace(part: Clusters, rows: Array) -> float:
            scores = self._parts.scores(rows, of_scores) - np.outer(shares[rows], gradient)
            return part.trace(leverages.roots(rows, root), scores)

        return trace_by_parts(ways, trace, lambda height: COPIES * height * depth * width)

    @cached_property
    def _parts(self) -> RowParts:
        return self.family.row_parts(self.obs, self.eta, self.columns.T)

    def _gradient(self, root: Array) -> Array:
        rows = np.arange(len(self.obs.offset))
        bands = batches(len(rows), COPIES * len(root))
        return np.sum([self._parts.scores(rows[some], root).sum(axis=0) for some in bands], axis=0)

    def _leverage_roots(self, root: Array, penalty: Array | float) -> tuple[Matrix, Array]:
        """Roots of the rows' information, and what makes it sum with the penalty to the identity.

        Each constant that the likelihood absorbs has leverage, as an intercept would. Without
        that, a cluster that has a column to itself would not be seen to be fitted exactly.
        """
        family, obs, exog = self.family, self.obs, self.columns.T
        if family.has_intercept or family.extra_shifts.any() or obs.effects:
            if sparse.issparse(exog):
                rows = cast(SparseParts, self._parts).by_root
            else:
                rows = family.information_rows(obs, self.eta, exog)
                rows = rows.reshape(rows.shape[0] * rows.shape[1], -1)
            return rows, _whitening(rows, root[: rows.shape[1]], penalty)
        weights = np.maximum(family.working_weights(obs, self.eta), TINY)
        sets = family.centred_within(obs)
        if sets is None or sets.max() >= MAX_BASELINES:
            sets = np.zeros(len(weights), dtype=int)
        constants = summing(sets, np.sqrt(weights / np.bincount(sets, weights)[sets])).T
        rows = scale_rows(exog, np.sqrt(weights))
        centred = np.vstack([root, -dense(constants.T @ rows) @ root])
        if sparse.issparse(rows):
            rows = sparse.hstack([rows, constants], format="csr")
        else:
            rows = np.hstack([rows, constants.toarray()])
        own = np.eye(len(centred), constants.shape[1], -len(root))
        return rows, np.hstack([_whitening(rows, centred, penalty), own])


def _whitening(rows: Matrix, root: Array, penalty: Array | float) -> Array:
    if sparse.issparse(rows):
        products = root.T @ (dense(rows.T @ rows) @ root)
    else:
        flat = rows @ root
        products = flat.T @ flat
    inverse, axes = inverse_root(products + penalty)
    return root @ (inverse @ axes.T)


def _widened(matrix: Array, width: int) -> Array:
    return np.hstack([matrix, np.zeros((len(matrix), width - matrix.shape[1]))])
