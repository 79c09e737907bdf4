"""Unpenalized fits of sparse columns, for likelihoods in which each row has one curvature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from regselect._cached import cached_property
from regselect._kernels import tolerances as tol
from regselect._kernels.newton import CONVERGED, FAILED, RUNAWAY
from regselect._threads import stop_flag
from regselect._typing import Array
from regselect.families.base import Family
from regselect.families.observations import ORIGIN
from regselect.solvers.factored import FactoredRoot
from regselect.solvers.firth import prior_score
from regselect.solvers.likelihood import (
    MAX_ALTERNATIONS,
    PRECISE_STEP,
    WEAK_RIDGE,
    Optimum,
    gradient_share,
    newton_limits,
)
from regselect.solvers.problem import Dataset
from regselect.solvers.sparse_basis import Independent, Projection

MAX_STEPS = 500

#: The value of an objective, and what gives its downhill gradient and Newton's step.
Evaluated = tuple[float, Callable[[], tuple[Array, Array]]]


def fits_sparsely(dataset: Dataset) -> bool:
    """Whether an unpenalized fit leaves the columns sparse."""
    return dataset.stays_sparse and dataset.family.by_row and not dataset.family.edges(dataset.obs)


class Solution(NamedTuple):
    family: Family
    coef: Array  # in the basis
    loss: float  # its infimum, where the coefficients run away
    status: int
    step: Array  # the last
    projection: Projection | None = None  # of least squares


@dataclass
class SparseFitter:
    """What `Fitter` does for dense columns, by the normal equations."""

    columns: Independent

    def __post_init__(self) -> None:
        self.basis, self.dataset = self.columns.basis, self.columns.dataset
        self.family, self.obs = self.dataset.family, self.dataset.obs
        self.ones, self.spans_constant = 1.0 * (self.basis.sources == 0), True
        plain = np.arange(self.basis.back.shape[0]) == 0
        if not (self.dataset.intercept and np.array_equal(self.basis.back @ self.ones, plain)):
            self.ones, left, _ = self.columns.project(np.ones(self.dataset.exog.rows))
            self.spans_constant = bool(self.shares @ left**2 < 1e-20)

    @cached_property
    def shares(self) -> Array:
        return self.obs.weights / self.obs.weights.sum()

    def predictor(self, coef: Array) -> Array:
        return self.basis.columns.add(coef, self.obs.offset.copy())[None]

    @cached_property
    def centre(self) -> Array:
        """What least squares takes out of the response first."""
        return self.family.start(self.obs) * self.dataset.intercept

    def fitted(self, fit: Solution) -> Array:
        return self.obs.y - fit.projection.left if fit.projection else self.predictor(fit.coef)

    def fit(self) -> Solution:
        if (family := self.family).quadratic:
            found = self.columns.project(self.obs.net[0] - self.centre)
            loss = self.obs.squares(found.left[None], ORIGIN) / 2
            coef = found.coef + self.ones * self.centre
            return Solution(family, coef, loss, CONVERGED, 0 * coef, found)
        cold = self.ones * family.start(self.obs)
        limits = newton_limits(family, self.obs, precise=True)
        fit = self._newton(family, self._likelihood, cold, limits)
        for _ in range(MAX_ALTERNATIONS if family.extras else 0):
            family = fit.family.given(self.obs, self.predictor(fit.coef))
            if family.settled(fit.family):
                break
            start = cold if fit.status == FAILED else fit.coef
            fit = self._newton(family, self._likelihood, start, limits)
        return fit

    def optimum(self) -> Optimum:
        """The fit as `Fitter` gives it, but in the user's units."""
        fit, columns = self.fit(), np.sort(self.basis.sources)
        coef = (self.basis.back @ fit.coef)[columns, None]
        return Optimum(fit.family, columns, coef, fit.loss, fit.status, self.fitted(fit))

    def finite(self, fit: Solution) -> Solution:
        """A fit with finite coefficients in the place of any that ran away."""
        if fit.status != RUNAWAY and not self.family.always_firth:
            return fit
        objective = self._firth if self.family.has_firth else self._ridged
        limits = (PRECISE_STEP, newton_limits(self.family, self.obs, True)[1], -np.inf)
        cold = self.ones * self.family.start(self.obs)
        found = self._newton(fit.family, objective, cold, limits, bounded=True)
        return fit._replace(
            coef=found.coef, status=FAILED if found.status == FAILED else fit.status
        )

    def runaway(self, fit: Solution) -> list[int]:
        """The columns along which the likelihood has flattened out."""
        problem = self.columns.problem
        if fit.loss == 0:
            return np.sort(self.basis.sources)[problem.slopes].tolist()
        sizes = np.abs(self.basis.back @ fit.step) * problem.norm
        sizes[: problem.first] = 0.0
        return np.flatnonzero(sizes > 1e-3 * sizes.max()).tolist()

    def root(self, fit: Solution, eta: Array) -> FactoredRoot:
        """The inverse information, of the coefficients and any extra parameter."""
        family, basis = fit.family, self.basis
        if family.quadratic:
            return self.columns.products.root(basis.back)
        weights = family.working_weights(self.obs, eta, observed=bool(family.extras))
        if fit.status == RUNAWAY and not family.has_firth:
            root = self._ridged_root(weights)
        else:
            root = basis.products(weights).root(basis.back)
        for mixed, (own,) in family.extra_information(self.obs, eta):
            root = root.bordered(basis.dot(mixed), own)
        return root

    def relative_gradient(self, fit: Solution, eta: Array) -> float:
        """The largest score of a column of unit size, as a share of the null model's."""
        products, obs = self.columns.products, self.obs
        if fit.projection:
            gradients = fit.projection.gradients
            squares = obs.spread if self.dataset.intercept else obs.squares(obs.net, ORIGIN)
        else:
            last = self.basis.dot(fit.family.score(obs, eta)[0])
            null = fit.family.score(obs, fit.family.start(obs)[:, None] + obs.offset)[0]
            gradients, squares = (last, self.basis.dot(null)), null @ (null / obs.weights)
        sizes = np.r_[products.diagonal**0.5, products.lengths] / obs.total_weight**0.5
        left, initial = (np.abs(own / sizes).max(initial=0.0) for own in gradients)
        return gradient_share(obs.total_weight, left, initial, squares)

    # The objectives

    def _likelihood(self, family: Family, eta: Array) -> Evaluated:
        loss, at = family.derivatives(self.obs, eta)
        return loss, partial(self._step, at.score[0], at.curvature[0])

    def _step(self, score: Array, curvature: Array) -> tuple[Array, Array]:
        gradient = self.basis.dot(score)
        return gradient, self.basis.products(curvature).solve(gradient)

    def _ridged(self, family: Family, eta: Array) -> Evaluated:
        """The loss, with the weak ridge on the variance of the linear predictor."""
        (loss, at), spread = family.derivatives(self.obs, eta), eta[0] - self.obs.offset
        spread -= self.dataset.intercept * (self.shares @ spread)
        pull = WEAK_RIDGE * self.shares * spread

        def step() -> tuple[Array, Array]:
            gradient = self.basis.dot(at.score[0] - pull)
            return gradient, self._ridged_root(at.curvature[0]).solve(gradient)

        return loss + pull @ spread / 2, step

    def _ridged_root(self, curvature: Array) -> FactoredRoot:
        """The mean is free of the ridge, which is a change of rank one (Sherman and Morrison)."""
        root = self.basis.products(curvature + WEAK_RIDGE * self.shares).root(self.basis.back)
        if not self.dataset.intercept:
            return root
        along = root.solve(means := self.basis.dot(self.shares))
        return root.widened(along / np.sqrt(max(1 / WEAK_RIDGE - means @ along, tol.TINY)))

    def _firth(self, family: Family, eta: Array) -> Evaluated:
        """The loss less the log of Jeffreys' prior. Each row gains its leverage as weight."""
        loss, at = family.derivatives(self.obs, eta)
        weights = family.expected_weights(self.obs, eta)
        products = self.basis.products(weights)

        def step() -> tuple[Array, Array]:
            forms = self.basis.forms(products)
            score = at.score[0] + prior_score(family, self.obs, eta, forms)
            gained = forms * weights**2 / self.obs.weights
            return self._step(score, at.curvature[0] + gained)

        return loss - products.log_determinant() / 2, step

    def _newton(
        self,
        family: Family,
        objective: Callable[[Family, Array], Evaluated],
        coef: Array,
        limits: tuple[float, float, float],
        bounded: bool = False,
    ) -> Solution:
        """The method and the limits of `maximize_likelihood`. A ``bounded`` fit cannot run away."""
        short_step, no_gain, separated = limits
        best, gain, length = Solution(family, coef, np.inf, FAILED, 0 * coef), np.inf, 0.0
        eta, move = self.predictor(coef), np.zeros(self.dataset.exog.rows)
        for _ in range(MAX_STEPS):
            value, derive = objective(family, eta + length * move)
            if stop_flag()[0]:
                break
            if not value - tol.LOSS_ROUNDING * abs(value) <= best.loss + no_gain / 100:
                if (length := length / 2) < tol.SHORTEST_STEP:
                    break
                continue
            coef = best.coef + length * best.step
            eta += length * move
            if value < separated:
                return Solution(family, coef, 0.0, RUNAWAY, best.step)
            del move  # This and the derivatives have values for each row.
            gradient, step = derive()
            del derive
            best, move = Solution(family, coef, value, FAILED, step), self.basis.times(step)
            last_gain, gain, reach, length = gain, gradient @ step / 2, np.abs(move).max(), 1.0
            if reach <= short_step:
                return Solution(family, coef + step, value - gain, CONVERGED, step)
            if last_gain / 10 < gain <= no_gain:
                if reach > tol.RUNAWAY_STEP and not bounded:
                    return Solution(family, coef, value - gain, RUNAWAY, step)
                if gain >= last_gain and reach <= tol.RUNAWAY_STEP:  # Only rounding is left.
                    return best._replace(status=CONVERGED)
        return best
