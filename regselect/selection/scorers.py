"""The log-likelihoods of subsets. Searches see a model only through a scorer."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from regselect._cached import cached_property
from regselect._kernels import newton
from regselect._typing import Array
from regselect.families.gaussian import Gaussian, log_determinant
from regselect.selection.projection import Projection
from regselect.selection.term_space import TermSpace
from regselect.solvers.compression import Problems
from regselect.solvers.effective import Charges, effective_parameters
from regselect.solvers.estimate import unpenalized
from regselect.solvers.likelihood import Optimum
from regselect.solvers.linalg import drop_aliased, invert_upper, triangle, weighted_triangle
from regselect.solvers.problem import Dataset
from regselect.solvers.sparse_factor import factor
from regselect.solvers.swept import SweptSquares, sweeps_by_blocks
from regselect.solvers.swept_charges import SweptCharges, suits_bands


@dataclass(slots=True)
class Scored:
    subset: Array
    llf: float
    rank: int  # without the intercept
    #: Under clusters or sampling weights, the parameters that it is charged for, once known.
    effective: float | None = field(default=None, kw_only=True)


@dataclass
class Fit(Scored):
    #: No part of the subset has a higher log-likelihood than this.
    ceiling: float
    optimum: Optimum | None = None
    #: By unit, the same for the parts that lack it, if a larger fit has told.
    ceilings: Array | None = None


def figures_of(fits: Sequence[Scored]) -> tuple[Array, Array, Array | None]:
    """The log-likelihoods, the ranks, and the effective parameters if there are any."""
    effective = [fit.effective for fit in fits]
    known = None if None in effective else np.array(effective)
    return np.array([fit.llf for fit in fits]), np.array([fit.rank for fit in fits]), known


class Scorer:
    """What all scorers share: the problem, and the geometry of its columns."""

    #: Whether ``neighbours`` gives the log-likelihoods themselves, and not just bounds.
    exact_neighbours = False

    def __init__(self, dataset: Dataset, space: TermSpace) -> None:
        self.dataset, self.space, self.family = dataset, space, dataset.family
        swept = self.family.quadratic and sweeps_by_blocks(dataset)
        self.problem = SweptSquares(dataset).problem if swept else Problems(dataset).whole()
        #: The fits that did not converge. A search that met one has not proved its answer.
        self.failures = 0
        #: Whether fits are charged for their effective parameters.
        self.charges = dataset.design_based

    @cached_property
    def projection(self) -> Projection:
        obs = self.problem.obs
        if self.problem.is_sparse:
            square = factor(self.problem, np.arange(self.problem.width))
            return Projection(square.T.copy(), self.problem.aliasing())
        parts, root_weights = [self.problem.values, obs.y], np.sqrt(obs.weights)
        if self.problem.rows > 2 * sum(map(len, parts)):
            return Projection(weighted_triangle(parts, root_weights).T, self.problem.aliasing())
        return Projection(np.vstack(parts) * root_weights, self.problem.aliasing())

    def fresh(self) -> "Scorer":
        """A scorer for another search. It shares nothing that a search changes."""
        other = copy(self)
        other.projection, other.failures = self.projection.fresh(), 0
        return other

    @cached_property
    def geometry(self) -> tuple[int, float]:
        """The rank of the problem, and the least share that an independent column has alone."""
        columns = self.projection.factor[:, : self.problem.width]
        if columns.shape[1] > 2 * len(columns):
            return len(columns), 0.0
        root, kept = drop_aliased(triangle(columns.T.copy()), self.projection.aliasing)
        own = 1 / (invert_upper(root[: len(kept)]) ** 2).sum(axis=1)
        return len(kept), float((own / (root**2).sum(axis=0)).min(initial=1.0))

    @property
    def full_rank(self) -> bool:
        """If not, the least share says nothing of how collinear a subset can be."""
        return self.geometry[0] == self.problem.width

    @property
    def saturated(self) -> bool:
        """Whether the full model would leave no residual degrees of freedom."""
        nobs = self.dataset.obs.nobs - self.problem.absorbed
        return self.problem.width >= nobs and self.geometry[0] >= nobs

    def columns(self, subset: Array) -> Array:
        return self.problem.with_intercept(self.space.columns(subset))

    def fit(self, subset: Array, near: Fit | None = None) -> Fit:
        """Score a subset, perhaps starting from a fit that is near it."""
        raise NotImplementedError

    def neighbours(self, fit: Fit, units: Array, adding: bool) -> tuple[Array, Array]:
        """Upper bounds on the log-likelihood, and the ranks, with each unit added or dropped."""
        raise NotImplementedError

    def charged(self, fit: Fit) -> Fit:
        """The fit, which now has its effective parameters if the sampling calls for them."""
        if self.charges and fit.effective is None:
            refits = self.problem.is_sparse and not self.problem.absorbed
            fit.effective = (self._refitted if refits else self._effective)(fit)
        return fit

    @cached_property
    def _charges(self) -> Charges | SweptCharges:
        dataset = self.dataset
        return SweptCharges(dataset) if suits_bands(dataset) else Charges(dataset, many=True)

    def _refitted(self, fit: Fit) -> float:
        """The effective parameters as results find them, from the subset's own columns."""
        if not np.isfinite(fit.llf):
            return len(self.columns(fit.subset))
        dataset = self.dataset.select(self.space.columns(fit.subset))
        own = unpenalized(dataset)
        return effective_parameters(dataset, own.family, own.eta, own.df)

    def _effective(self, fit: Fit) -> float:
        raise NotImplementedError

    def wald(self, fit: Fit, units: Array) -> Array:
        """Roughly how much each unit is needed, to order those that the bounds do not."""
        best = fit.optimum
        if best is None or best.hessian is None or best.status != newton.CONVERGED:
            return np.zeros(len(units))
        free = self.family.free_outputs
        covariance = np.linalg.inv(best.hessian)
        if best.root is not None:
            back = np.kron(np.linalg.inv(best.root), np.eye(len(free)))
            covariance = back @ covariance @ back.T
        variances = covariance.diagonal().reshape(-1, len(free))
        squares = (best.coef[:, free.start :] ** 2 / variances).sum(axis=1)[self.problem.slopes]
        owners = self.space.unit_of[self.problem.original(best.columns)]
        return np.bincount(owners, squares, len(self.space.names))[units]

    def _ranks(self, fit: Fit, units: Array, adding: bool, unaliased: bool) -> Array:
        """The ranks of the neighbours. Where no column can be aliased, they are counts."""
        if unaliased:
            return fit.rank + self.space.widths[units] * (1 if adding else -1)
        return self._project(fit, units, adding)[1]

    def _project(self, fit: Fit, units: Array, adding: bool) -> tuple[Array, Array]:
        """The residual cross-products and the ranks of the neighbours."""
        projection, outputs = self.projection, self.family.outputs
        projection.move_to(self.columns(fit.subset))
        products, ranks = np.empty((len(units), outputs, outputs)), np.empty(len(units), dtype=int)
        move = projection.after_adding if adding else projection.after_dropping
        for places, blocks in self.space.by_width(units):
            products[places], ranks[places] = move(self.problem.positions(blocks))
        return products, ranks - self.problem.first


class LeastSquaresScorer(Scorer):
    """Scores from one factorization, which is updated as the search moves."""

    exact_neighbours = True

    def __init__(self, dataset: Dataset, space: TermSpace) -> None:
        super().__init__(dataset, space)
        assert isinstance(self.family, Gaussian)
        self.unit_llf = self.family.saturated(dataset.obs)
        self.floor = self.family.rounding(dataset.obs)

    def _loglike(self, products: Array) -> Array:
        return self.unit_llf - self.problem.nobs / 2 * log_determinant(products, self.floor)

    def fit(self, subset: Array, near: Fit | None = None) -> Fit:
        products, rank = self.projection.fit(self.columns(subset))
        llf = float(self._loglike(products))
        return Fit(subset, llf, rank - self.problem.first, llf)

    def neighbours(self, fit: Fit, units: Array, adding: bool) -> tuple[Array, Array]:
        products, ranks = self._project(fit, units, adding)
        return self._loglike(products), ranks

    def _effective(self, fit: Fit) -> float:
        return self._charges.least_squares(self.columns(fit.subset))


class ProfileScorer(Scorer):
    """Scores from a family's summaries of the rows. A subset is bounded by any that holds it."""

    def __init__(self, dataset: Dataset, space: TermSpace) -> None:
        super().__init__(dataset, space)
        self.profile = self.family.profile(self.problem.obs, self.problem.values)

    def fit(self, subset: Array, near: Fit | None = None) -> Fit:
        columns, projection = self.columns(subset), self.projection
        if not self.full_rank:
            root = triangle(projection.factor.T[columns])
            columns = columns[drop_aliased(root, projection.aliasing[columns])[1]]
        peak = self.profile.maximum(columns)
        llf = peak.family.best_loglike(self.problem.obs, peak.loss)
        self.failures += not peak.converged
        status, ceiling = (newton.CONVERGED, llf) if peak.converged else (newton.FAILED, np.inf)
        found = peak.coef[:, None], peak.loss, status, np.empty((1, 0)), None, peak.information
        best = Optimum(peak.family, columns, *found, invert_upper(peak.basis))
        return Fit(subset, llf, len(columns) - self.problem.first, ceiling, best)

    def neighbours(self, fit: Fit, units: Array, adding: bool) -> tuple[Array, Array]:
        ranks = self._ranks(fit, units, adding, self.full_rank)
        return np.full(len(units), np.inf if adding else fit.ceiling), ranks
