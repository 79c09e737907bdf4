"""One matrix for a large penalized fit and all its folds, each with its own scaling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from regselect._cached import cached_property
from regselect._kernels.columns import Columns, Crossed, Dense, columns_of
from regselect._kernels.packed import Packed, dot_columns
from regselect._kernels.scaling import ROUNDING, dense_moments, sparse_moments
from regselect._kernels.thresholds import LASSO
from regselect._kernels.views import View
from regselect._kernels.workspace import DUAL_ROWS
from regselect._threads import LONG_JOB
from regselect._typing import Array, Matrix
from regselect.design.compressed import combination, unpacked
from regselect.design.predictors import Predictors
from regselect.design.sampling import Part, Split
from regselect.penalties import Penalty
from regselect.solvers.problem import Dataset, Problem, from_moments, standardized
from regselect.solvers.sparse import as_array, borrowed, crossed, indexed, suits_rows

#: A matrix with no more entries than this is copied, which costs next to nothing.
SMALL_ENTRIES = LONG_JOB
#: A view centres products, not entries. That costs a digit for a mean of so many deviations.
FAR = 4.0
#: A fold with less than this share of the rows is quicker on a copy of them.
LEAST_ROWS = 0.75


def can_share(dataset: Dataset, penalties: Sequence[Penalty], splits: Sequence[Split]) -> bool:
    """Whether views can serve these fits, and as quickly as copies."""
    exog, family, obs = dataset.exog, dataset.family, dataset.obs
    if exog.entries <= SMALL_ENTRIES or not penalties or not penalties[0].grouping.is_trivial:
        return False
    if not family.by_row or obs.effects or family.edges(obs):
        return False
    if not splits:
        return exog.compact
    # A fold's view is quick only while the solver takes its columns many at a time.
    if exog.compact:
        convex = all(own.shape.kind == LASSO for own in penalties)
        quick = convex and suits_rows(exog.packed)
    else:
        quick = exog.width > exog.rows and all(_suits_wide(dataset, own) for own in penalties)
    return quick and all(_is_most(train, exog.rows) for train, _ in splits)


def _suits_wide(dataset: Dataset, penalty: Penalty) -> bool:
    """Whether a wide fit keeps to a stored Hessian or the dual form, and screens by gradients."""
    convex = penalty.shape.kind == LASSO
    if penalty.method == "adaptive" or not penalty.L1_wt:  # A ridge rotates a copy.
        return False
    if penalty.L1_wt < 1:
        return convex and dataset.exog.rows <= DUAL_ROWS
    return convex or dataset.family.quadratic


def _is_most(part: Part, rows: int) -> bool:
    """Whether a part has most of the rows, and none twice."""
    return np.count_nonzero(np.bincount(part.rows)) == len(part.rows) >= LEAST_ROWS * rows


def share(dataset: Dataset, unit_scale: bool) -> tuple["Shared", Problem]:
    """The matrix to share, and the problem on all rows.

    That is the model's own if it is sparse and near zero, and otherwise one standardized copy.
    """
    exog, zeros, first = dataset.exog, np.zeros(dataset.exog.width), int(dataset.intercept)
    if exog.compact:
        own = crossed(exog.packed.after(first)) or borrowed(exog.values, first)
        shared = Shared(dataset, unit_scale, own, zeros, zeros + 1)
        if whole := shared.view():
            return shared, whole
    whole = standardized(dataset, None, unit_scale)
    stored = indexed(whole.matrix, exog.rows) if exog.compact else whole.matrix
    shared = Shared(dataset, unit_scale, stored, whole.centre, whole.scale)
    return shared, (exog.compact and shared.view()) or whole


@dataclass(frozen=True)
class Shared:
    """Columns for views to read. The dataset's are ``stored * scale + centre``."""

    dataset: Dataset
    unit_scale: bool
    stored: Columns  # after the intercept's, which may be empty
    centre: Array
    scale: Array

    def view(self, part: Part | None = None) -> Problem | None:
        """The problem on some rows, scaled by those alone, unless a view would lose digits."""
        dataset, first = self.dataset, int(self.dataset.intercept)
        obs = dataset.obs if part is None else dataset.obs.take(part)
        rows = np.empty(0, np.uint32) if part is None else part.rows.astype(np.uint32)
        shares = np.zeros(dataset.exog.rows)
        shares[slice(None) if part is None else rows] = obs.weights / obs.weights.sum()
        level, spread, full = self._moments(shares)
        centred = full[first:] & dataset.centred
        far = np.flatnonzero(centred & (np.abs(level) > FAR * spread))
        if far.size:  # They do no harm if they are constant.
            suspects = dataset.exog.part(part and part.rows, far)
            if suspects.moments(obs.weights / obs.weights.sum())[1].any():
                return None
        mean, sd = level * self.scale + self.centre, spread * self.scale
        sd[far] = 0.0
        sd[sd <= ROUNDING * np.abs(mean)] = 0.0
        problem = from_moments(dataset, obs, mean, sd, self.unit_scale, None, centred)
        shift = np.append([full[0] - 1.0] * first, level * centred)
        gain = np.append([1.0] * first, self.scale / problem.scale) * (problem.norm > 0)
        padded = np.empty((1, 0)) if part is None else shares[None]
        view = View(self.stored, shift, gain, rows, padded, *np.empty((2, len(gain))))
        return problem.with_matrix(
            view, ViewedPacked if isinstance(self.stored, Crossed) else Viewed
        )

    def _moments(self, shares: Array) -> tuple[Array, Array, Array]:
        """The means and deviations of the stored predictors, and which of all columns are full."""
        stored, first = self.stored, int(self.dataset.intercept)
        mean, sd = np.empty((2, len(self.scale)))
        if isinstance(stored, Dense):
            dense_moments(stored.values[first:], int(shares.argmax()), shares, mean, sd)
            return mean, sd, np.ones(len(stored.values), bool)
        own = stored.by_column if isinstance(stored, Crossed) else Packed.of(*stored, len(shares))
        sparse_moments(own.some(slice(first, None)), shares, False, mean, sd)
        return mean, sd, own.full


class Viewed(Problem):
    """A problem whose matrix is a `View`. Only `values` writes all of it out."""

    matrix: View

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.matrix.stored, Dense)

    @property
    def entries(self) -> int:
        return int(self._stored.size)

    @cached_property
    def _stored(self) -> Matrix:
        return as_array(self.matrix.stored, self.matrix.padded.size or self.rows)

    @property
    def _own_rows(self) -> Array | slice:
        return self.matrix.rows if self.matrix.rows.size else slice(None)

    @cached_property
    def values(self) -> Matrix:
        return self.some(np.arange(self.width))

    def some(self, columns: Array) -> Matrix:
        values = self._stored_columns(columns)[:, self._own_rows]
        shift, gain = self.matrix.shift[columns, None], self.matrix.gain[columns]
        if not self.is_sparse:
            return np.ascontiguousarray((values - shift) * gain[:, None])
        values = values - sparse.csr_array(shift) @ sparse.csr_array(np.ones((1, self.rows)))
        values.data *= np.repeat(gain, np.diff(values.indptr))
        return values

    def products(self, vectors: Array) -> Array:
        padded = np.zeros((self.matrix.padded.size or self.rows, len(vectors)))
        padded[self._own_rows] = vectors.T
        products = self._stored_products(padded) - np.outer(self.matrix.shift, vectors.sum(axis=1))
        return products * self.matrix.gain[:, None]

    def predictor(self, coef: Array) -> Array:
        coef = coef * self.matrix.gain[:, None]
        eta = self._stored_combination(coef)[self._own_rows] - self.matrix.shift @ coef
        return eta.T + self.obs.offset

    def written_out(self) -> Problem:
        return self.with_matrix(columns_of(self.values))

    def _stored_columns(self, columns: Array) -> Matrix:
        return self._stored[columns]

    def _stored_products(self, vectors: Array) -> Array:
        return self._stored @ vectors

    def _stored_combination(self, coef: Array) -> Array:
        return combination(self._stored, coef)


class ViewedPacked(Viewed):
    """The same of `Crossed` columns, which scipy cannot read where they lie."""

    @property
    def entries(self) -> int:
        return int(self._stored.counts.sum())

    @cached_property
    def _stored(self) -> Packed:
        assert isinstance(self.matrix.stored, Crossed)
        return self.matrix.stored.by_column

    def _stored_columns(self, columns: Array) -> Matrix:
        return unpacked(self._stored.some(columns)).T

    def _stored_products(self, vectors: Array) -> Array:
        products = np.empty((vectors.shape[1], self.width))
        for vector, own in zip(np.ascontiguousarray(vectors.T), products):
            dot_columns(self._stored, vector, own)
        return products.T

    def _stored_combination(self, coef: Array) -> Array:
        return Predictors.of(self._stored).combination(coef)
