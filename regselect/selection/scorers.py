"""The log-likelihoods of subsets. Searches see a model only through a scorer."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from regselect._cached import cached_property
from regselect._kernels import loss_bounds, newton
from regselect._typing import Array
from regselect.criteria import Criterion, NullModel, Rule
from regselect.families.gaussian import Gaussian, log_determinant
from regselect.selection.move_bounds import MoveBounds
from regselect.selection.projection import Projection
from regselect.selection.term_space import TermSpace
from regselect.solvers.compression import Problems
from regselect.solvers.effective import Charges, effective_parameters, sample_size
from regselect.solvers.estimate import null_loglike, unpenalized
from regselect.solvers.likelihood import Optimum
from regselect.solvers.linalg import drop_aliased, invert_upper, triangle, weighted_triangle
from regselect.solvers.problem import Dataset
from regselect.solvers.sparse_factor import factor
from regselect.solvers.sparse_subsets import fitter_for, is_small
from regselect.solvers.swept import SweptSquares, sweeps_by_blocks
from regselect.solvers.swept_charges import SweptCharges, suits_bands
from regselect.solvers.swept_subsets import SweptFitter

#: Where each column has this share of its variance to itself, fits need no orthonormal basis.
INDEPENDENT = 1e-5
#: The most entries in the triangular factor of a sparse matrix.
MAX_FACTOR = 10**8
#: A unit that is worth this much log-likelihood seldom goes, so its bound is not sharpened.
FAR_BELOW = 8.0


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


def criterion_for(dataset: Dataset, rule: Rule) -> Criterion:
    family, obs, columns = dataset.family, dataset.obs, dataset.exog.width
    family.check_criterion(rule)
    outputs = len(family.free_outputs)
    unit_llf = family.saturated(obs) if family.quadratic and outputs == 1 else None
    llnull = null_loglike(dataset, dataset.intercept)[0]
    base = min(dataset.constants, 1) * outputs + len(family.extras)
    null = NullModel(obs.nobs, sample_size(dataset), llnull, base, outputs, columns, unit_llf)
    null = replace(null, scales=family.scales, design_based=dataset.design_based)
    null = replace(null, absorbed=max(obs.absorbed - 1, 0), charged_scales=family.counts_scale)
    if rule != "cp" or unit_llf is None:
        return Criterion(rule, null)
    if columns + dataset.constants >= obs.nobs:
        raise ValueError(
            "Cp needs more rows than the full model has columns. Use another criterion."
        )
    full = unpenalized(dataset)
    scale = float(null.ssr(full.llf)) / (obs.nobs - full.df)
    return Criterion(rule, replace(null, full_scale=scale))


def make_scorer(dataset: Dataset, space: TermSpace) -> "Scorer":
    rows, width = dataset.exog.rows, dataset.exog.width
    if dataset.exog.compact and min(rows, width) * width > MAX_FACTOR:
        raise ValueError(
            f"A search cannot hold the cross-products of {width:,} sparse columns. Screen them "
            "with a penalized fit, and search its selection: model.restrict(results.selected)."
        )
    if rows <= 2 * width or is_small(rows, width):
        dataset = replace(dataset, exog=dataset.exog.dense())
    if dataset.family.has_profile:
        return ProfileScorer(dataset, space)
    kind = LeastSquaresScorer if dataset.family.quadratic else LikelihoodScorer
    return kind(dataset, space)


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


class LikelihoodScorer(Scorer):
    """Scores by Newton's method from warm starts, with bounds that spare most of the fits."""

    def __init__(self, dataset: Dataset, space: TermSpace) -> None:
        super().__init__(dataset, space)
        precise = self.family.estimates_scale or dataset.design_based
        self.fitter = fitter_for(self.problem, precise)
        self.independent = self.full_rank and self.geometry[1] > INDEPENDENT
        self.fixed_scale = not (self.family.estimates_scale or self.family.extras)
        self.highest = self.family.saturated(dataset.obs) if self.fixed_scale else np.inf
        self.bounds = MoveBounds(self.fitter, self.independent)

    @cached_property
    def projection(self) -> Projection:
        if isinstance(self.fitter, SweptFitter):
            return Projection(self.fitter.factor.T.copy(), self.problem.aliasing())
        return super().projection

    def fit(self, subset: Array, near: Fit | None = None) -> Fit:
        columns, obs = self.columns(subset), self.problem.obs
        start = self._start(near.optimum, columns) if near and near.optimum else None
        best = (self.fitter.fit_directly if self.independent else self.fitter.fit)(columns, start)
        llf = ceiling = self.highest - best.loss
        if not self.fixed_scale:
            llf = ceiling = best.family.best_loglike(obs, best.loss)
        if self.family.at_pearson_scale:
            llf = best.family.loglike(obs, best.eta, best.loss, len(best.columns))
        if best.status == newton.FAILED:
            self.failures += 1
            llf, ceiling = llf if np.isfinite(llf) else -np.inf, self.highest
        inherited = near.ceilings if near and (subset <= near.subset).all() else None
        return Fit(subset, llf, len(best.columns) - self.problem.first, ceiling, best, inherited)

    def _effective(self, fit: Fit) -> float:
        best = fit.optimum
        assert best is not None
        df = len(best.columns) * len(self.family.free_outputs) + len(self.family.extras)
        df += self.problem.absorbed
        if not np.isfinite(fit.llf):
            return df
        if best.status == newton.RUNAWAY:  # It is charged at the estimates that results report.
            best = self.fitter.finite(self.fitter.fit(self.columns(fit.subset)))
        return self._charges.likelihood(best.columns, best.family, best.eta, df)

    def _start(self, near: Optimum, columns: Array) -> Array | None:
        """A fit's coefficients on other columns, adjusted for those that leave."""
        if near.status != newton.CONVERGED:
            return None
        full = np.zeros((self.problem.width, near.coef.shape[1]))
        full[near.columns] = near.coef
        staying = np.zeros(len(full), dtype=bool)
        staying[columns] = True
        stay = staying[near.columns]
        if near.root is None and near.hessian is not None and full.shape[1] == 1 and not stay.all():
            rows = near.hessian[stay]
            full[near.columns[stay]] = np.linalg.solve(rows[:, stay], rows @ near.coef)
        return full[columns]

    def neighbours(self, fit: Fit, units: Array, adding: bool) -> tuple[Array, Array]:
        ranks = self._ranks(fit, units, adding, self.independent)
        bounds, best = np.full(len(units), self.highest if adding else fit.ceiling), fit.optimum
        assert best is not None
        unaliased = 0 < len(best.columns) == len(self.columns(fit.subset))
        regular = unaliased and best.status == newton.CONVERGED
        if regular and self.bounds.shape != loss_bounds.UNKNOWN and not self.family.extras:
            own = self._bounds(fit, units, adding) if adding else self._ceilings(fit, units)
            bounds = np.minimum(bounds, own)
        return bounds, ranks

    def _ceilings(self, fit: Fit, units: Array) -> Array:
        """Bounds without each unit. A larger fit's still hold, and serve if they are far below."""
        known = np.full(len(fit.subset), np.inf) if fit.ceilings is None else fit.ceilings.copy()
        if (near := units[known[units] > fit.llf - FAR_BELOW]).size:
            known[near] = np.minimum(known[near], self._bounds(fit, near, adding=False))
        fit.ceilings = known
        return known[units]

    def _bounds(self, fit: Fit, units: Array, adding: bool) -> Array:
        changes, best = np.full(len(units), -np.inf), fit.optimum
        assert best is not None
        bound = self.bounds.most_gained if adding else self.bounds.least_lost
        for places, blocks in self.space.by_width(units):
            count = len(best.columns) + blocks.size
            if self.problem.is_sparse and not is_small(self.problem.rows, count):
                continue  # Sparse fits cost less than this bound.
            changes[places] = bound(best, self.problem.positions(blocks)) * (-1 if adding else 1)
        if self.fixed_scale:
            return fit.ceiling - changes
        return self._along_chord(fit.ceiling, best.loss, changes)

    def _along_chord(self, ceiling: float, loss: float, changes: Array) -> Array:
        """Bounds after some changes in the loss, all of one sign, where a scale is estimated.

        The highest log-likelihood is convex in the loss, so it is below a chord to the farthest.
        """
        usable = (loss + changes > 0) & (changes != 0)
        bounds = np.where(changes == 0, ceiling, np.inf)
        if usable.any():
            farthest = changes[usable][np.abs(changes[usable]).argmax()]
            end = self.family.best_loglike(self.problem.obs, loss + farthest)
            bounds[usable] = ceiling + (end - ceiling) * changes[usable] / farthest
        return bounds
