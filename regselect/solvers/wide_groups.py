"""Paths of the group lasso for wide least squares, where selected columns outnumber the rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from regselect._kernels import thresholds
from regselect._kernels import tolerances as tol
from regselect._kernels.columns import Dense
from regselect._kernels.multipliers import Candidates, Equations, refine
from regselect._kernels.workspace import Groups
from regselect._threads import stop_flag
from regselect._typing import Array
from regselect.solvers.problem import Problem

#: Until a fit is large enough for this method, the general solver takes so many alphas at a time.
STRETCH = 8
#: One factorization serves up to so many alphas, down to this share of the last one solved.
BATCH, REACH = 3, 0.8
#: After so many factorizations without a fit, the general solver takes over.
MAX_FAILURES = 8
#: The largest systems that are factorized.
MAX_ROWS, MAX_GROUPS = 2000, 3000


class Stretch(NamedTuple):
    """Fits at consecutive alphas."""

    columns: Array
    coefs: Array  # by alpha, column and response
    residuals: Array


class Trail(NamedTuple):
    """The size of each group at one alpha, and how fast it grows as alpha falls."""

    alpha: float
    sizes: Array
    trend: Array

    def at(self, alpha: float) -> Array:
        return np.maximum(self.sizes + self.trend * (self.alpha - alpha), 0.0)

    def then(self, alpha: float, sizes: Array) -> "Trail":
        return Trail(alpha, sizes, (sizes - self.sizes) / (self.alpha - alpha) * (sizes > 0))


class WideGroups:
    """Solves for each group's multiplier, as `regselect._kernels.multipliers` describes."""

    @staticmethod
    def suits(problem: Problem, groups: Groups) -> bool:
        """Whether it is wide least squares, with a convex penalty on every group of slopes."""
        dense = isinstance(problem.matrix, Dense) and problem.rows < min(problem.width, MAX_ROWS)
        if not (dense and problem.family.quadratic and groups.l1.size < groups.column.size):
            return False
        penalized = ((groups.l1 > 0) | (groups.norm == 0))[problem.first :].all()
        bounded = np.isfinite(groups.lower).any() or np.isfinite(groups.upper).any()
        convex = groups.kind == thresholds.LASSO
        return bool(convex and penalized and not bounded and problem.obs.weights.all())

    def __init__(self, problem: Problem, groups: Groups, fixed: Array) -> None:
        self.fixed = fixed  # the columns that every path has to hold
        self.x, self.groups, self.outputs = problem.values, groups, problem.family.outputs
        self.y = np.ascontiguousarray(problem.obs.y - problem.obs.offset)
        self.weights = problem.obs.weights / problem.nobs
        self.order = groups.column[:: self.outputs].astype(np.int64)
        self.first = groups.first.astype(np.int64) // self.outputs
        self.widths = np.diff(self.first)
        self.group_of = np.empty_like(self.order)
        self.group_of[self.order] = np.repeat(np.arange(len(self.widths)), self.widths)
        self.penalized = (groups.l1 > 0) & (groups.norm > 0)
        self.reciprocal_norm = (groups.norm > 0) / np.maximum(groups.norm, tol.TINY)

    def follow(
        self, general: Callable[..., tuple[Array, ...]], alphas: Array, goals: Array, start: Array
    ) -> Stretch:
        """Fit at each alpha. ``general`` takes the small fits, and those that this method fails."""
        stretches: list[Stretch] = []
        done, coef, tried = 0, start, False
        while done < len(alphas):
            if not tried and 2 * np.count_nonzero(coef) > len(self.weights):
                stretches += self._descend(coef, alphas[done:], goals[done:])
                tried = True
            else:
                some = slice(done, None if tried else done + STRETCH)
                stretches.append(Stretch(*general(alphas[some], goals[some], coef)))
            if stretches:
                done, coef = sum(len(own.coefs) for own in stretches), np.zeros(start.shape)
                coef[stretches[-1].columns] = stretches[-1].coefs[-1]
        return _joined(stretches, self.fixed)

    def _descend(self, coef: Array, alphas: Array, goals: Array) -> Iterator[Stretch]:
        """From the fit at a higher alpha, those at as many of the alphas as can be solved."""
        sizes, failures = self._norms(coef.T[None])[0] * self.penalized, 0
        (lengths,) = self._lengths((self.weights * (self.y - coef.T @ self.x))[None])
        balanced = lengths / np.maximum(self.groups.l1 + self.groups.l2 * sizes, tol.TINY)
        above = balanced.max(where=self.penalized, initial=1.001 * alphas[0])
        trail = Trail(above, sizes, 0 * sizes)
        while len(alphas) and failures < MAX_FAILURES and not stop_flag()[0]:
            count = 1 if failures else np.count_nonzero(alphas[:BATCH] > REACH * trail.alpha) or 1
            batch = alphas[:count]
            if not (batch[-1] > 0 and (np.diff(batch, prepend=trail.alpha) < 0).all()):
                return
            middle = (batch[0] + batch[-1]) / 2
            # Gradients shrink with alpha. After a failure, they are already those of this one.
            near = lengths > self.groups.l1 * (0.99 * middle if failures else middle)
            if (found := self._candidates(trail.at(middle), near, middle)) is None:
                return
            chosen, candidates = found
            if (equations := self._factorize(candidates)) is None:
                return
            fits, trail, lengths = self._solve(chosen, candidates, equations, trail, batch, goals)
            solved = len(fits.coefs)
            alphas, goals, failures = alphas[solved:], goals[solved:], 0 if solved else failures + 1
            if solved:
                yield fits

    def _solve(
        self,
        chosen: Array,
        own: Candidates,
        at: Equations,
        trail: Trail,
        alphas: Array,
        goals: Array,
    ) -> tuple[Stretch, Trail, Array]:
        """The fits up to the first that fails, where they lead, and the gradients' lengths."""
        trails, coefs, scores, errors = [trail], [], [], []
        l1, l2, widths = self.groups.l1[chosen], self.groups.l2[chosen], np.diff(own.starts)
        for alpha, goal in zip(alphas, goals):
            sizes = trails[-1].at(alpha)
            own.l1[:], own.l2[:] = alpha * l1, alpha * l2
            own.multiplier[:] = sizes[chosen] / (own.l1 + own.l2 * sizes[chosen])
            errors.append(refine(self.y, self.weights, own, at, goal))
            sizes[chosen] = own.multiplier * own.length
            trails.append(trails[-1].then(alpha, sizes))
            coefs.append(own.gradient * np.repeat(own.multiplier, widths)[:, None])
            scores.append(own.score.copy())
            if not sum(errors[-1]) <= goal:
                break
        lengths, count = self._lengths(np.array(scores)), len(coefs)
        worst, slack = np.transpose(errors)
        excess = (lengths - alphas[:count, None] * self.groups.l1) * self.reciprocal_norm
        excess[:, chosen] = 0.0
        residuals = np.maximum(worst, excess.max(axis=1)) + slack
        solved = np.logical_and.accumulate(residuals <= goals[:count]).sum()
        trail = trails[solved]
        if solved < count:  # The next attempt starts where this one ended.
            missed = trails[solved + 1]
            trail = trail._replace(
                trend=(missed.sizes - trail.sizes) / (trail.alpha - missed.alpha)
            )
        fits = Stretch(own.columns, np.array(coefs)[:solved], residuals[:solved])
        return fits, trail, lengths[min(solved, count - 1)]

    def _lengths(self, scores: Array) -> Array:
        """Those of every group's gradient, for several scores in one pass over the columns."""
        products = scores.reshape(-1, len(self.weights)) @ self.x.T
        return self._norms(products.reshape(-1, self.outputs, len(self.x)))

    def _norms(self, values: Array) -> Array:
        """By fit and group, of values by fit, response and column."""
        squares = np.einsum("akj,akj->aj", values, values)
        return np.sqrt([np.bincount(self.group_of, own) for own in squares])

    def _candidates(
        self, sizes: Array, near: Array, alpha: float
    ) -> tuple[Array, Candidates] | None:
        """The selected groups and then those near entering, unless they are too many."""
        selected, groups = np.flatnonzero(sizes), self.groups
        chosen = np.append(selected, np.flatnonzero(near & self.penalized & (sizes == 0)))
        if not 0 < len(selected) <= len(chosen) <= min(3 * self.y.size, MAX_GROUPS):
            return None
        widths, sizes = self.widths[chosen], sizes[chosen]
        starts = np.append(0, widths.cumsum())
        places = np.repeat(self.first[chosen] - starts[:-1], widths) + np.arange(starts[-1])
        l1, l2 = alpha * groups.l1[chosen], alpha * groups.l2[chosen]
        room = np.empty(len(chosen)), np.empty((len(places), self.outputs)), np.empty(self.y.shape)
        by_group = l1, l2, groups.norm[chosen], sizes / (l1 + l2 * sizes)
        columns = self.order[places]
        return chosen, Candidates(columns, self.x[columns], starts, *by_group, *room)

    def _factorize(self, own: Candidates) -> Equations | None:
        """Newton's equations, if rounding lets them be solved. It fills in the exact score."""
        x, widths, count = own.values, np.diff(own.starts), np.count_nonzero(own.multiplier)
        roots = np.repeat(np.sqrt(own.multiplier[:count]), widths[:count])
        scaled = x[: len(roots)] * roots[:, None]
        system = scaled.T @ scaled
        system.flat[:: len(system) + 1] += 1 / self.weights
        rows, failed = lapack.dpotrf(system.T, lower=True, overwrite_a=True)
        if failed:
            return None
        own.score[:] = lapack.dpotrs(rows, self.y.T, lower=True)[0].T
        own.gradient[:] = x @ own.score.T
        own.length[:] = np.sqrt(np.add.reduceat((own.gradient**2).sum(axis=1), own.starts[:-1]))
        directions = own.gradient / np.repeat(np.maximum(own.length, tol.TINY), widths)[:, None]
        hessian = _radial_products(x, own.starts, directions, lapack.dtrtri(rows, lower=True)[0])
        ridge = own.l2 * own.length / own.l1 + tol.WEAK_PIVOT * hessian.diagonal()
        hessian.flat[:: len(hessian) + 1] += ridge
        factor, support = np.empty(hessian.shape), np.arange(len(hessian))
        lower, failed = lapack.dpotrf(hessian[:count, :count].T, lower=True, clean=False)
        factor[:count, :count] = lower.T
        return None if failed else Equations(rows.T, hessian, factor, support, support < count)


def _radial_products(x: Array, starts: Array, directions: Array, whitening: Array) -> Array:
    """The whitened cross-products of what each group fits, when it moves along its direction."""
    if len(x) == len(starts) - 1:  # With one column in each group, the responses factor out.
        whitened = x @ whitening.T
        products = whitened @ whitened.T
        products *= directions @ directions.T.copy()
        return products
    moves = (sparse.csr_array((own, np.arange(len(x)), starts)) @ x for own in directions.T)
    whitened = np.hstack([move @ whitening.T for move in moves])
    return whitened @ whitened.T


def _joined(stretches: list[Stretch], fixed: Array) -> Stretch:
    columns = np.unique(np.concatenate([fixed, *(own.columns for own in stretches)]))
    residuals = np.concatenate([own.residuals for own in stretches])
    coefs, done = np.zeros((len(residuals), len(columns), stretches[0].coefs.shape[2])), 0
    for own in stretches:
        coefs[done : done + len(own.coefs), np.searchsorted(columns, own.columns)] = own.coefs
        done += len(own.coefs)
    return Stretch(columns, coefs, residuals)
