"""Weighted least squares on the dummies of some effects, for many columns at once.

The first effect is eliminated from the normal equations. What is left, its Schur complement, is
factorized if it is small, and otherwise solved by conjugate gradients. Those are slow only where
few rows link the levels, and just there a sparse factorization has little fill.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from regselect._cached import cached_property
from regselect._kernels.effects import (
    add_effects,
    add_level_sums,
    link_levels,
    subtract_products,
    sum_levels,
)
from regselect._threads import thread_map
from regselect._typing import Array, Matrix

#: The most levels, besides the first effect's, that are solved for directly; and for leverages.
MOST_DENSE, MOST_INVERTED = 1000, 10_000
#: The most steps of conjugate gradients, and of the refinement of a factorization's solution.
MOST_STEPS = 150
#: This share of the diagonal makes the equations regular. Refinement takes its effect out again.
RIDGE = 1e-12
#: The equations hold to this share of a column's length, so an absorbed column leaves rounding.
TOLERANCE = 1e-14


def level_totals(codes: Array, levels: int, values: Array) -> Array:
    """The sum of some values over each level."""
    sum_levels(codes, np.require(values, float, ["C", "W"]), totals := np.empty(levels))
    return totals


def level_sums(
    codes: Array, levels: int, weights: Array, columns: Array, origin: Array | None = None
) -> Array:
    """The weighted sums of some columns, one in each row, less any origins, by column and level."""
    sums = np.zeros((len(columns), levels))

    def add_up(j: int) -> None:
        add_level_sums(codes, weights, columns[j], 0.0 if origin is None else origin[j], sums[j])

    thread_map(add_up, range(len(columns)), codes.size / 10)
    return sums


def add_to(columns: Array, codes: Array, effects: Array) -> Array:
    """Add to each column, in place, its own effects."""
    effects = np.ascontiguousarray(effects)
    jobs = range(len(columns))
    thread_map(lambda j: add_effects(codes, effects[j], columns[j]), jobs, codes.size / 10)
    return columns


def _links(codes: Array, first: int, size: int, weights: Array) -> Matrix:
    """The weight that each level of the first effect shares with each other level."""
    starts, values = np.zeros(first + 1, np.int32), np.empty(codes[1:].size)
    columns = np.empty(len(values), np.int32)
    link_levels(codes, weights, np.full(size, -1), starts, columns, values)
    return sparse.csr_array((values[: starts[-1]], columns[: starts[-1]], starts), (first, size))


def _reciprocal(values: Array, floor: Array | float = 0.0) -> Array:
    return np.divide(1.0, values, out=np.zeros(len(values)), where=values > floor)


class Sweep:
    """The projection on some effects under some weights. A level of no weight has no effect.

    ``codes`` has a row for each effect. Its first row holds the levels below ``first``.
    """

    def __init__(self, codes: Array, first: int, levels: int, weights: Array) -> None:
        self.codes, self.first, self.levels, self.weights = codes, first, levels, weights
        totals = level_totals(codes, levels, weights)
        self.inverse, self.totals = _reciprocal(totals[:first]), totals[first:]
        self.size, self.stalled = levels - first, False
        self.links = _links(codes, first, self.size, weights)
        self.own = sparse.diags_array(self.totals, shape=(self.size,) * 2, format="csr")
        for a, b in combinations(codes[1:], 2):
            shared = sparse.csr_array((weights, (a - first, b - first)), self.own.shape)
            self.own = self.own + shared + shared.T

    def effects(self, columns: Array) -> Array:
        """The effects that best fit each of some columns, by column and level."""
        return self.solve(level_sums(self.codes, self.levels, self.weights, columns))

    def take_out(self, columns: Array) -> Array:
        """Replace some columns by their residuals, and return their effects."""
        effects = self.effects(columns)
        add_to(columns, self.codes, -effects)
        return effects

    def residuals(self, columns: Array) -> Array:
        self.take_out(columns := np.array(columns, dtype=float, order="C"))
        return columns

    def solve(self, sums: Array) -> Array:
        """Solve the normal equations, for each row of sums by level."""
        means, others = sums[:, : self.first] * self.inverse, sums[:, self.first :].T
        if not others.size:
            return np.hstack([means, others.T])
        lengths = np.einsum("jl,jl->j", means, sums[:, : self.first])
        effects = self.completed(self.reduced(others - self.links.T @ means.T, lengths, others))
        effects[:, : self.first] += means
        return effects

    def reduced(self, right: Array, explained: Array, sums: Array) -> Array:
        """The other effects, given what the first leaves of their ``sums``, and its squares."""
        return self._reduced(right, explained + self._lengths(sums)) if right.size else right

    def idle(self, count: int) -> Array:
        """Random effects that add up to zero in every row that has weight."""
        drawn = np.random.default_rng(0).standard_normal((self.size, count))
        if self.size:
            drawn -= self._reduced(self._times(drawn), np.full(count, self.totals.sum()))
        return self.completed(drawn)

    def leverages(self) -> Array:
        """The diagonal of the projection."""
        if self.size > MOST_INVERTED:
            raise ValueError(
                f"Leverages take at most {MOST_INVERTED:,} levels besides those of the largest "
                f"effect, and there are {self.size:,}. Pass groups, or cov_type='HC1'."
            )
        squares, rows = self.inverse[self.codes[0]], len(self.weights)
        if self.size:
            root = linalg.lapack.dtrtri(self._cholesky, lower=True)[0].T
            for some in np.array_split(root, self.size // 16 + 1, axis=1):
                basis = add_to(np.zeros((some.shape[1], rows)), self.codes, self.completed(some))
                squares += np.einsum("ji,ji->i", basis, basis)
        return self.weights * squares

    def completed(self, others: Array) -> Array:
        """Effects of the other levels, after those of the first that best cancel them."""
        effects = np.empty((others.shape[1], self.levels))
        np.multiply((self.links @ others).T, -self.inverse, out=effects[:, : self.first])
        effects[:, self.first :] = others.T
        return effects

    def _lengths(self, sums: Array) -> Array:
        return _reciprocal(self.totals) @ sums**2

    def _times(self, others: Array) -> Array:
        """The product with the Schur complement."""
        if self.size <= MOST_DENSE:
            return self._dense @ others
        if self._seldom_linked:
            return self._sparse @ others
        return self.own @ others - self.links.T @ (self.inverse[:, None] * (self.links @ others))

    @cached_property
    def _dense(self) -> Array:
        half, links = np.zeros((self.size,) * 2), self.links
        starts, columns = links.indptr.astype(np.uint32), links.indices.astype(np.uint32)
        subtract_products(starts, columns, links.data, self.inverse, half)
        half.flat[:: self.size + 1] /= 2
        half += half.T
        half += self.own.toarray()
        return half

    @cached_property
    def _seldom_linked(self) -> bool:
        """Whether the Schur complement costs little more to form than to apply."""
        return bool((np.diff(self.links.indptr).astype(float) ** 2).sum() <= 8 * self.links.nnz)

    @cached_property
    def _sparse(self) -> Matrix:
        return self.own - self.links.T @ sparse.diags_array(self.inverse) @ self.links

    @property
    def _ridge(self) -> Array:
        return np.where(self.totals > 0, RIDGE * self.totals, 1.0)

    @cached_property
    def _cholesky(self) -> Array:
        return linalg.cholesky(self._dense + np.diag(self._ridge), lower=True, check_finite=False)

    @cached_property
    def _factorized(self) -> Callable[[Array], Array]:
        if self.size <= MOST_DENSE:
            return partial(linalg.cho_solve, (self._cholesky, True), check_finite=False)
        regular = sparse.csc_array(self._sparse + sparse.diags_array(self._ridge))
        return splu(regular, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve

    def _reduced(self, right: Array, lengths: Array) -> Array:
        """Solve for the other levels. ``lengths`` are the squared lengths of the columns."""
        solution, enough = np.zeros(right.shape), TOLERANCE**2 * lengths
        if self.size > MOST_DENSE and not self.stalled:
            self.stalled = not self._conjugate_gradients(right.copy(), enough, solution)
            if not self.stalled:
                return solution
        solution, before = self._factorized(right), np.full(len(enough), np.inf)
        for _ in range(MOST_STEPS):
            residual = right - self._times(solution)
            solution += self._factorized(residual)
            left = self._lengths(residual)
            if not ((left > enough) & (left < before / 2)).any():
                break
            before = np.minimum(before, left)
        return solution

    def _conjugate_gradients(self, residual: Array, enough: Array, solution: Array) -> bool:
        """Fill in the solution, with the diagonal as preconditioner. Says if it converged."""
        links = self.links  # Its own power would sort it in place, under other threads.
        squares = sparse.csr_array((links.data**2, links.indices, links.indptr), links.shape)
        diagonal = self.totals - squares.T @ self.inverse
        scales = _reciprocal(diagonal, RIDGE * self.totals)[:, None]
        direction, before = np.zeros(residual.shape), np.ones(len(enough))
        for _ in range(MOST_STEPS):
            if not (going := self._lengths(residual) > enough).any():
                return True
            scaled = scales * residual
            length = np.einsum("lj,lj->j", scaled, residual) * going
            direction = scaled + length * _reciprocal(before) * direction
            image = self._times(direction)
            step = length * _reciprocal(np.einsum("lj,lj->j", direction, image))
            solution += step * direction
            residual -= step * image
            before = length
        return False
