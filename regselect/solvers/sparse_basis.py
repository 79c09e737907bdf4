"""Sparse columns, made fit for the normal equations.

Cross-products square the condition number. So full columns are centred, and a column that the
others nearly explain is replaced by its residual, which is computed from the rows. That residual
also says, as accurately as QR would, whether the column is aliased.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from regselect._cached import cached_property
from regselect._kernels import cross_products
from regselect._kernels.packed import Packed
from regselect._kernels.tolerances import TINY
from regselect._typing import Array, Matrix
from regselect.design.compressed import unsigned
from regselect.design.predictors import Predictors, check_entries
from regselect.families.base import Family
from regselect.solvers.factored import FactoredRoot
from regselect.solvers.linalg import MAX_COLUMNS, invert_upper
from regselect.solvers.problem import Dataset, Problem, from_moments
from regselect.solvers.sparse_columns import Columns

#: With less than this share of its sum of squares to itself, a column has lost too many digits.
WEAK_SHARE = 1e-6
#: A standardized column with less than this share in a dependence plays no part in it.
NO_PART = 1e-7
#: Each round of iterative refinement gains at least eight digits.
REFINEMENTS = 3
#: So a round that moves the residuals by this share of their size leaves only rounding.
LAST_MOVE = 1e-9
#: A move of this share is itself rounding, and is not worth a pass over the rows.
NO_MOVE = 1e-12
#: The most cross-products (1.6 GB) that a fit may hold.
MAX_PRODUCTS = 2 * 10**8


@dataclass(frozen=True)
class Products:
    """Weighted cross-products, with the diagonal block eliminated."""

    diagonal: Array
    #: The regression of each of the other columns on the block.
    slopes: Array
    #: The Schur complement's upper triangle, for columns of length one, and their true lengths.
    rest: Array
    lengths: Array

    @cached_property
    def triangle(self) -> Array:
        """The Cholesky factor of the rest. It is damped if weights have all but vanished."""
        root, failed = lapack.dpotrf(self.rest) if self.rest.size else (self.rest, 0)
        for damping in 10.0 ** np.arange(-14, 1, 2):
            if failed:
                root, failed = lapack.dpotrf(self.rest + damping * np.eye(len(root)))
        return root * self.lengths

    def solve(self, vector: Array) -> Array:
        own, rest = np.split(vector, [len(self.diagonal)])
        if rest.size:
            rest = lapack.dpotrs(self.triangle, rest - own @ self.slopes)[0]
        return np.concatenate([own / self.diagonal - self.slopes @ rest, rest])

    def log_determinant(self) -> float:
        return float(np.log(self.diagonal).sum() + 2 * np.log(self.triangle.diagonal()).sum())

    def root(self, back: Matrix) -> FactoredRoot:
        inverse = invert_upper(self.triangle)
        diagonal = np.pad(1 / self.diagonal, (0, len(inverse)))
        return FactoredRoot(diagonal, np.vstack([-self.slopes @ inverse, inverse]), back)

    def weak(self) -> Array:
        """The columns to set aside, so that the others are far from collinear."""
        if not self.rest.diagonal().max(initial=0.0) > WEAK_SHARE:
            return len(self.diagonal) + np.arange(len(self.rest))
        _, order, rank, _ = lapack.dpstrf(self.rest, tol=WEAK_SHARE)
        return len(self.diagonal) + np.sort(order[rank:] - 1)


class Projection(NamedTuple):
    coef: Array
    left: Array  # the residuals
    gradients: tuple[Array, Array]  # before the last round of refinement, and before the first


@dataclass(frozen=True)
class Basis:
    """Columns, and how they were made from the user's."""

    columns: Columns
    #: Takes coefficients here to the user's, with the intercept first.
    back: Matrix
    #: The user's column that each one was made from.
    sources: Array

    @classmethod
    def of(cls, dataset: Dataset, columns: Array) -> "Basis":
        """The intercept, if there is one, and some of a dataset's columns."""
        values, weights, first = dataset.exog.packed, dataset.obs.weights, int(dataset.intercept)
        own, filled = Columns.of(values, columns, weights, dataset.intercept)
        _check_size(len(columns), own.block)
        centre = np.array([column.centre for column in own.full])
        sources = np.r_[own.thin + first, :first, filled + first]
        size, places = first + dataset.exog.width, np.arange(len(sources))
        at = np.r_[sources, [0] * len(centre)].astype(int), np.r_[places, places[len(own.thin) :]]
        back = sparse.csc_array((np.r_[np.ones(len(places)), -centre], at), (size, len(places)))
        return cls(own, back, sources)

    @property
    def width(self) -> int:
        return len(self.sources)

    def times(self, coef: Array) -> Array:
        return self.columns.add(coef, np.zeros(self.columns.rows))

    def dot(self, vector: Array) -> Array:
        return self.columns.dot(vector)

    def products(self, weights: Array) -> Products:
        diagonal, others = self.columns.cross_products(weights)
        across, rest = np.split(others, [len(diagonal)])
        diagonal, lengths = np.maximum(diagonal, TINY), np.maximum(rest.diagonal(), TINY) ** 0.5
        slopes = across / diagonal[:, None]
        rest -= across.T @ slopes
        return Products(diagonal, slopes, np.triu(rest) / lengths / lengths[:, None], lengths)

    def forms(self, products: Products) -> Array:
        """x'H⁻¹x for each row, where H holds the products."""
        root, columns, count = products.root(self.back), self.columns, len(self.columns.thin)
        own, rest = np.split(root.thin, [columns.block])
        diagonal = 1 / products.diagonal + (own**2).sum(axis=1)
        among, with_full = map(
            np.ascontiguousarray, np.hsplit(root.thin @ rest.T, [count - len(own)])
        )
        full = columns.full_at(slice(None), columns.rows).T.copy()
        out = np.einsum("ik,ik->i", full @ with_full[count:], full)
        rows = unsigned(columns.by_row)
        cross_products.add_row_forms(rows, full, diagonal, among, with_full, out)
        return out

    def project(self, target: Array, weights: Array, products: Products) -> Projection:
        """Least squares by iterative refinement. The target is overwritten by its residuals."""
        coef, left, gradients = np.zeros(self.width), target, []
        for _ in range(REFINEMENTS):
            gradients.append(self.columns.dot(weights * left))
            coef += (step := products.solve(gradients[-1]))
            move, size = abs(step @ gradients[-1]) ** 0.5, _length(left, weights)
            if move > NO_MOVE * size:
                self.columns.add(-step, left)
            if move <= LAST_MOVE * size:
                break
        return Projection(coef, left, (gradients[-1], gradients[0]))

    def without(self, columns: Array) -> "Basis":
        """Without some columns from past the block."""
        stay = ~np.isin(np.arange(self.width), columns)
        back = self.back[:, np.flatnonzero(stay)]
        return Basis(self.columns.keeping(stay), back, self.sources[stay])

    def extended(self, columns: list[Array], back: list[Array], sources: list[int]) -> "Basis":
        """With more full columns."""
        wider = sparse.hstack([self.back, sparse.csc_array(np.transpose(back))], format="csc")
        return Basis(self.columns.extended(columns), wider, np.append(self.sources, sources))


def _length(vector: Array, weights: Array) -> float:
    return float(np.einsum("i,i,i->", vector, vector, weights) ** 0.5)


def _check_size(columns: int, block: int) -> None:
    if (rest := columns - block) > (most := min(MAX_COLUMNS, MAX_PRODUCTS // max(columns, 1))):
        raise ValueError(
            f"Beside a factor of {block:,} columns, an unpenalized fit takes at most {most:,} "
            f"others, and there are {rest:,}. Use a penalty."
        )


class Independent:
    """A basis of the columns that are not aliased, by the rule and the precedence of dense fits."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.weights = dataset, dataset.obs.weights
        used = np.arange(dataset.intercept + dataset.exog.width)
        if not _plainly_vary(dataset.exog.packed):
            used = np.flatnonzero(self.problem.norm)
        if dependences := self._span(used):
            problem, precedence = self.problem, dataset.exog.precedence
            claims = np.zeros(dataset.exog.width) if precedence is None else precedence
            order = problem.with_intercept(np.argsort(-claims, kind="stable"))
            aliased = order[_last_involved((np.array(dependences) * problem.norm)[:, order])]
            if np.isin(aliased, self.basis.sources).any():
                self._span(np.setdiff1d(used, aliased))

    @cached_property
    def problem(self) -> Problem:
        return _as_if_dense(self.dataset)

    def project(self, target: Array) -> Projection:
        return self.basis.project(target, self.weights, self.products)

    def combinations(self, columns: list[int]) -> Array:
        """Each of some aliased columns, as a combination of the others."""
        design = self.dataset.exog.design(self.dataset.intercept)
        coefs = [self.project(design[:, [j]].toarray().ravel()).coef for j in columns]
        return self.basis.back @ np.transpose(coefs)

    def _span(self, columns: Array) -> list[Array]:
        """Set the basis to span some columns. Returns the combinations of them that vanish."""
        first = int(self.dataset.intercept)
        whole = self.basis = Basis.of(self.dataset, columns[first:] - first)
        self.products = whole.products(self.weights)
        if not (weak := self.products.weak()).size:
            return []
        self.basis = whole.without(weak)
        self.products, aliasing = self.basis.products(self.weights), self.problem.aliasing()
        residuals: list[Array] = []
        recipes: list[Array] = []  # each residual, as a combination of the user's columns
        sources, dependences = [], []
        for j in weak:
            unit = 1.0 * (np.arange(whole.width) == j)
            coef, left, _ = self.project(whole.times(unit))
            recipe = whole.back @ unit - self.basis.back @ coef
            for earlier, its_recipe in [*zip(residuals, recipes)] * 2:  # Gram-Schmidt, twice
                share = (self.weights * left) @ earlier
                left, recipe = left - share * earlier, recipe - share * its_recipe
            length = _length(left, self.weights)
            if aliasing.is_rounding(length, whole.sources[j], recipe):
                dependences.append(recipe)
                continue
            check_entries(len(left), len(residuals) + 1)
            residuals.append(left / length)
            recipes.append(recipe / length)
            sources.append(whole.sources[j])
        if residuals:
            self.basis = self.basis.extended(residuals, recipes, sources)
            self.products = self.basis.products(self.weights)
        return dependences


def _plainly_vary(matrix: Packed) -> bool:
    """Whether the ends of the columns show that none is constant, which saves a pass."""
    if not (counts := matrix.counts).all():
        return False
    (starts, ends), (first, last) = matrix.spans.T[:2], np.ones((2, len(counts)))
    stored = starts < ends
    first[stored], last[stored] = matrix.values[starts[stored]], matrix.values[ends[stored] - 1]
    other = np.where(counts < matrix.height, 0.0, last)
    return bool((np.abs(first - other) > 1e-3 * np.abs(first) + 1e-100).all())


def _as_if_dense(dataset: Dataset) -> Problem:
    """A problem with only the lengths of the centred columns, in their own units."""
    mean, sd = dataset.exog.moments(dataset.obs.weights / dataset.obs.weights.sum())
    plain = replace(dataset, family=Family(), exog=Predictors(np.empty((0, 0))))
    return from_moments(plain, dataset.obs, mean, sd, False, None)


def _last_involved(dependences: Array) -> list[int]:
    """The columns that earlier ones explain, by elimination from the right. It overwrites."""
    found = []
    dependences /= np.abs(dependences[:, 1:]).max(axis=1, keepdims=True)
    for j in np.flatnonzero(np.abs(dependences).max(axis=0) > NO_PART)[::-1]:
        parts = dependences[:, j].copy()
        if abs(parts[pivot := np.abs(parts).argmax()]) > NO_PART:
            rows = np.flatnonzero(np.abs(parts) > NO_PART**2)
            dependences[rows] -= np.outer(parts[rows] / parts[pivot], dependences[pivot])
            found.append(int(j))
    return found
