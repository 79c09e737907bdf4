"""Penalized fits of one problem, at any alphas."""

from dataclasses import replace
from functools import partial

import numpy as np

from regselect._cached import cached_property
from regselect._kernels import thresholds
from regselect._kernels.losses import Loss
from regselect._kernels.newton import CONVERGED
from regselect._kernels.path import follow_path
from regselect._kernels.screening import first_entry
from regselect._kernels.tolerances import ROOT_TINY
from regselect._kernels.views import View
from regselect._kernels.workspace import MAX_HESSIAN, Groups, Workspace, new_workspace
from regselect._threads import interruptible, stop_flag
from regselect._typing import Array, Matrix
from regselect.design.grouping import Grouping
from regselect.families.base import Family
from regselect.penalties import Penalty
from regselect.solvers.alternation import alternate
from regselect.solvers.boundary import follow_within
from regselect.solvers.groups import make_groups
from regselect.solvers.likelihood import Fitter
from regselect.solvers.orthonormal import orthonormalized
from regselect.solvers.path import Path
from regselect.solvers.problem import Problem
from regselect.solvers.rotation import Rotation
from regselect.solvers.sparse_subsets import fitter_for, kernel_columns
from regselect.solvers.wide_groups import WideGroups

#: The optimality conditions hold to these shares of the null model's largest gradient.
PATH_TOLERANCE, FINAL_TOLERANCE = 1e-5, 1e-8
#: A path aims lower than it promises, so that rounding does not break the promise.
_PATH_TARGET = 0.4 * PATH_TOLERANCE
GRID_SIZE = 100
#: At this alpha, only the unpenalized columns are fitted.
_HUGE_ALPHA = 1e60
#: The least ratio of one alpha to the one before it: for a ridge, a lasso and a concave penalty.
_RIDGE_STRIDE, _CONVEX_STRIDE, _CONCAVE_STRIDE = 0.2, 0.7, 0.9


class PenalizedSolver:
    """Solves one problem under one penalty."""

    problem: Problem
    usable: Array  # by column: whether it varies, and is not excluded

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        self.penalty, self.family = penalty, problem.family
        self.take_up(problem)
        problem = self.problem
        self.null = np.zeros((problem.width, self.family.outputs))
        self._fit_constant()
        self.edges = self.family.edges(problem.obs)
        self.l1, self.l2 = self._strengths()
        self.groups = make_groups(problem, penalty, self.l1, self.l2, self.usable)
        if penalty.method == "adaptive" and penalty.L1_wt:
            self.groups = self._adapted(self.groups)
        self._measure_gradient()

    @cached_property
    def loss(self) -> Loss:
        return self.family.loss(self.problem.obs, 1 / self.problem.nobs)

    @cached_property
    def columns(self) -> Matrix:
        matrix = self.problem.matrix
        return matrix if isinstance(matrix, View) else kernel_columns(self.problem, self.loss)

    @cached_property
    def workspace(self) -> Workspace:
        return new_workspace(self.columns, self.loss, self.groups, self.family.quadratic)

    @property
    def rotation(self) -> Rotation:
        return Rotation(self.problem, self.family, self.l2, self.largest_gradient)

    @cached_property
    def _rotates(self) -> bool:
        return not (self.penalty.L1_wt or self.penalty.bounded) and self.rotation.helps(self.usable)

    def set_aside(self) -> None:
        """Free the columns and the workspace, until `take_up`."""
        self.problem = replace(self.problem, matrix=None)
        self.free_workspace()

    def free_workspace(self) -> None:
        for name in ("workspace", "columns", "loss"):
            vars(self).pop(name, None)

    def take_up(self, problem: Problem) -> None:
        """Work on a problem. After `set_aside`, it has to be the same one, built again."""
        self.problem = orthonormalized(problem, self.penalty.blocks)

    def _fit_constant(self) -> None:
        problem, family = self.problem, self.family
        if family.quadratic or not problem.intercept:
            return
        if problem.obs.offset.any() or family.extras:
            fit = Fitter(problem.constant(), precise=True).fit(np.arange(1))
            self.null[0], self.family = fit.coef[0], fit.family
        else:
            self.null[0] = family.start(problem.obs)

    def _strengths(self) -> tuple[Array, Array]:
        """What alpha is multiplied by, for each column, in the sparse penalty and the ridge."""
        problem, penalty = self.problem, self.penalty
        factor = np.concatenate([np.zeros(problem.first), penalty.factor])
        self.usable = (problem.norm > 0) & np.isfinite(factor)
        factor = np.where(self.usable, factor, 0.0)
        units = problem.y_scale**penalty.shape.power if penalty.standardize else 1.0
        return factor * penalty.L1_wt, factor * (1 - penalty.L1_wt) / units

    def _adapted(self, groups: Groups) -> Groups:
        """Divide each group's penalty by its size in a ridge fit, as a share of the largest."""
        problem, penalized = self.problem, groups.l1 > 0
        if not penalized.any():
            return groups
        ridge = replace(self.penalty, method="elastic_net", L1_wt=0.0, grouped=False)
        solver = PenalizedSolver(
            problem, replace(ridge, grouping=Grouping.singly(len(ridge.factor)))
        )
        alpha = solver.ridge_trace / problem.nobs
        coef = solver.path(np.array([alpha])).full(0, problem.width)[groups.column, groups.output]
        sizes = np.sqrt(np.add.reduceat(coef**2, groups.first[:-1]) / np.diff(groups.first))
        shares = np.maximum(sizes / (sizes[penalized].max() or 1.0), 1e-12)
        return groups._replace(l1=groups.l1 / shares)

    def _measure_gradient(self) -> None:
        """Find the null model's largest gradient, which sets the scale of every tolerance."""
        problem = self.problem
        loss, at_null = self.family.derivatives(problem.obs, problem.predictor(self.null))
        if not np.isfinite(loss):
            raise ValueError(
                f"A penalized fit of the family {self.family.name} needs an intercept."
            )
        score, slopes = at_null.score, problem.slopes
        self.steepness = at_null.curvature.sum() / problem.obs.weights.sum()
        gradient = np.abs(problem.products(score))[slopes][self.usable[slopes]].max(initial=0.0)
        largest_norm = problem.norm[slopes][self.usable[slopes]].max(initial=0.0) or 1.0
        noise = np.sqrt((score**2 / problem.obs.weights).sum() / problem.nobs)
        self.gradient_scale = max(gradient / problem.nobs / largest_norm, 1e-4 * noise, ROOT_TINY)
        self.largest_gradient = self.gradient_scale * largest_norm

    @cached_property
    def ridge_trace(self) -> float:
        """The effective degrees of freedom of a ridge fit, times alpha, as alpha grows."""
        shrunk = self.l2 > 0
        trace = (self.problem.spread[shrunk] ** 2 / self.l2[shrunk]).sum()
        return float(self.steepness * trace) or 1.0

    @cached_property
    def alpha_max(self) -> float:
        """Where the first column enters; for ridge, where the degrees of freedom are 0.01."""
        if not self.penalty.L1_wt:
            return 100 * self.ridge_trace
        tolerance = np.array([1e-3 * FINAL_TOLERANCE * self.gradient_scale])
        self.workspace.bound[:] = np.inf
        self.null = self._run(self.loss, np.array([_HUGE_ALPHA]), tolerance, self.null)[0][0]
        alpha = first_entry(
            self.groups, self.workspace.gradient_norm, self.workspace.group_curvature
        )
        return max(alpha * (1 + 1e-8), 1e-6 * self.largest_gradient)

    def grid(self, depth: float | None = None) -> Array:
        """The default alphas, which fall from ``alpha_max`` by ``depth``."""
        wide = self.problem.nobs <= len(self.penalty.factor)
        depth = depth or (1e-2 if wide else 1e-4)  # as in glmnet
        if not self.penalty.L1_wt:
            rank = max(min(self.problem.nobs, int(np.count_nonzero(self.l2))), 1)
            lowest = self.ridge_trace / rank * depth
        else:
            power = self.penalty.shape.power if self.family.quadratic else 1.0
            lowest = self.alpha_max * depth**power
        return self.alpha_max * (lowest / self.alpha_max) ** np.linspace(0, 1, GRID_SIZE)

    def path(self, alphas: Array, start: Array | None = None, final: bool = False) -> Path:
        """Fit at decreasing alphas. Without a start, come down to them from ``alpha_max``."""
        if alphas[-1] > 0 or (maximum := self._unpenalized()) is None:
            return self._descend(alphas, start, final)
        last = self._descend(alphas[-1:], maximum, final)
        return self._descend(alphas[:-1], start, final).joined(last)[0] if alphas[0] else last

    def _unpenalized(self) -> Array | None:
        """The fit at alpha = 0 by QR, if it exists. Cross-products may lack the digits for it."""
        problem = self.problem
        most = min(problem.rows, MAX_HESSIAN) if problem.is_sparse else problem.rows
        if self.penalty.bounded or problem.width > most:
            return None
        fit = fitter_for(problem.written_out(), precise=True).fit(np.flatnonzero(self.usable))
        coef = np.zeros(self.null.shape)
        coef[fit.columns] = fit.coef
        if self.family.free_outputs.start:  # No class is the reference here.
            coef -= coef.mean(axis=1, keepdims=True)
        return coef if fit.status == CONVERGED else None

    def _descend(self, alphas: Array, start: Array | None, final: bool) -> Path:
        shares = np.minimum(_PATH_TARGET, 0.02 * alphas / self.largest_gradient)
        shares[alphas == 0] = _PATH_TARGET
        shares = np.maximum(shares * (not final), FINAL_TOLERANCE / 10)
        if not final and self._rotates and alphas[-1] > 0:
            path = self.rotation.path(alphas, _path_to_scale)
            if (path.residuals <= PATH_TOLERANCE).all():
                return path
        route, wanted = (alphas, slice(None)) if start is not None else self._bridged(alphas)
        tolerances = np.full(len(route), _PATH_TARGET)
        tolerances[wanted] = shares
        plain = self.penalty.L1_wt == 1 and self.groups.l1.size == self.null.size
        if self.family.quadratic and plain and not self.problem.is_sparse:
            tolerances = np.minimum(tolerances, FINAL_TOLERANCE)  # Exact solves make it free.
        tolerances *= self.gradient_scale
        columns, coefs, residuals, families = self._follow(route, tolerances, start)
        coefs, families = coefs[wanted], list(np.array(families, dtype=object)[wanted])
        return Path(alphas, columns, coefs, residuals[wanted] / self.gradient_scale, families)

    def solve(self, alpha: float, start: Array | None = None) -> Path:
        """Fit at one alpha, to the final tolerance."""
        alphas = np.array([float(alpha)])
        if start is None and self._rotates:
            start = self.path(alphas).full(0, self.problem.width)
        fit = self.path(alphas, start, final=True)
        self.free_workspace()  # What is reported of the fit needs as much room.
        return fit

    def _bridged(self, alphas: Array) -> tuple[Array, Array]:
        """The alphas with stops put in wherever they leap, and their places among those."""
        above = np.concatenate([[self.alpha_max], np.minimum(alphas[:-1], self.alpha_max)])
        below = np.maximum(alphas, np.where(alphas > 0, 1e-8, 1e-4) * self.alpha_max)
        stride = _CONVEX_STRIDE if self.groups.kind == thresholds.LASSO else _CONCAVE_STRIDE
        stride = stride if self.penalty.L1_wt else _RIDGE_STRIDE
        stops = np.maximum(np.log(below / np.maximum(above, below)) / np.log(stride), 0).astype(int)
        extra = [above[k] * stride ** np.arange(1, stops[k] + 1) for k in np.flatnonzero(stops)]
        # The solver looks one alpha ahead. A stop at alpha_max keeps the fits above it null.
        stop = [self.alpha_max] if alphas[0] >= self.alpha_max else []
        route = np.sort(np.concatenate([alphas, *extra, stop]))[::-1].copy()
        return route, np.searchsorted(-route, -alphas)

    def _with_fixed(self, touched: Array) -> Array:
        """Some columns and, in order among them, those that every path has to hold."""
        always = [np.arange(self.problem.first), *(basis[0] for basis in self.problem.bases)]
        return np.unique(np.concatenate([touched, *always]))

    def _run_touched(
        self, loss: Loss, alphas: Array, tolerances: Array, start: Array
    ) -> tuple[Array, Array, Array]:
        """The columns that a path touches, their coefficients, and the residuals."""
        problem, workspace, residuals = self.problem, self.workspace, np.empty(len(alphas))
        groups = self.groups
        first = np.clip(start[groups.column, groups.output], groups.lower, groups.upper)

        def run() -> Array:
            offset, own = problem.obs.kernel_offset, workspace._replace(stop=stop_flag())
            return follow_path(
                self.columns, loss, offset, groups, own, first, alphas, tolerances, residuals
            )

        found = interruptible(run, problem.entries * (50 if alphas[0] < _HUGE_ALPHA else 0.02))
        working = slice(workspace.state["n_coefs"])
        columns = self._with_fixed(touched := workspace.column[working])
        coefs = np.zeros((len(alphas), len(columns), start.shape[1]))
        coefs[:, np.searchsorted(columns, touched), workspace.output[working]] = found[:, working]
        return columns, coefs, residuals

    def _run(
        self, loss: Loss, alphas: Array, tolerances: Array, start: Array
    ) -> tuple[Array, Array]:
        """The coefficients of every column, and the residuals."""
        columns, touched, residuals = self._run_touched(loss, alphas, tolerances, start)
        coefs = np.zeros((len(alphas), *start.shape))
        coefs[:, columns] = touched
        return coefs, residuals

    def _follow(
        self, alphas: Array, tolerances: Array, start: Array | None
    ) -> tuple[Array, Array, Array, list[Family]]:
        """Follow the path. Returns some columns, their coefficients, residuals and families."""
        route = alphas, tolerances, self.null if start is None else start
        families = [self.family] * len(alphas)
        if self.family.alternates:
            coefs, residuals, families = alternate(
                self._run, self.problem, self.family, *route, self.groups.kind
            )
        elif self.edges:
            coefs, residuals = follow_within(self._run, self.problem, self.loss, *route)
        elif WideGroups.suits(self.problem, self.groups):
            general = partial(self._run_touched, self.loss)
            wide = WideGroups(self.problem, self.groups, self._with_fixed(np.arange(0)))
            return *wide.follow(general, *route), families
        else:
            return *self._run_touched(self.loss, *route), families
        columns = self._with_fixed(np.flatnonzero(coefs.any(axis=(0, 2))))
        return columns, coefs[:, columns], residuals, families


def _path_to_scale(problem: Problem, penalty: Penalty, alphas: Array, scale: float) -> Path:
    """A path whose tolerances are shares of ``scale``, and not of its own gradient."""
    solver = PenalizedSolver(problem, penalty)
    solver.gradient_scale = scale
    return solver.path(alphas)
