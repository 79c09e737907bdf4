"""Unpenalized refits of the supports along a path, and their blends with the shrunken fits."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from regselect._kernels import newton
from regselect._products import cross_products
from regselect._threads import stop_flag
from regselect._typing import Array
from regselect.solvers.compression import LEAST_PIVOT
from regselect.solvers.likelihood import Optimum
from regselect.solvers.path import Path
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.problem import Problem
from regselect.solvers.sparse_subsets import fitter_for


def supporting_path(solver: PenalizedSolver, alphas: Array, start: Array | None) -> Path:
    """A path that is wanted for its supports. At alpha = 0 that is every column, with no fit."""
    if alphas[-1] > 0 or len(alphas) == 1:
        return solver.path(alphas, start)
    columns, zeros = np.arange(solver.problem.width), np.zeros((1, *solver.null.shape))
    unfitted = Path(alphas[-1:], columns, zeros, np.zeros(1), [solver.family])
    return solver.path(alphas[:-1], start).joined(unfitted)[0]


def supports_of(solver: PenalizedSolver, path: Path) -> Array:
    """By alpha, which of the path's columns are selected or unpenalized."""
    problem, penalty = solver.problem, solver.penalty
    supports = path.coefs.any(axis=2)
    supports |= ((solver.l1 == 0) & solver.usable)[path.columns]
    supports[path.alphas == 0] |= solver.usable[path.columns]
    for columns, margins in sorted(penalty.blocks, key=lambda block: -len(block.margins)):
        own = np.searchsorted(path.columns, problem.positions(columns))
        touched = np.concatenate([own, np.searchsorted(path.columns, problem.positions(margins))])
        supports[:, touched] |= supports[:, own].any(axis=1, keepdims=True)
    supports[:, : problem.first] = True
    return supports


def can_refit(problem: Problem, supports: Array) -> Array:
    """Which supports leave residual degrees of freedom."""
    spare = problem.nobs if problem.family.quadratic else problem.family.sample_size(problem.obs)
    return supports.sum(axis=1) < min(spare, problem.height + 1) - problem.absorbed


def refit_path(problem: Problem, path: Path, supports: Array) -> Path:
    """Refit each support. One that leaves no residual degrees of freedom gets NaN."""
    changed = np.concatenate([[True], (supports[1:] != supports[:-1]).any(axis=1)])
    distinct, which = supports[changed], np.cumsum(changed) - 1
    feasible = np.flatnonzero(can_refit(problem, distinct))
    coefs = np.full((len(distinct), *path.coefs.shape[1:]), np.nan)
    families = [problem.family] * len(distinct)
    if problem.family.quadratic and feasible.size:
        coefs[feasible], weakest = _least_squares(problem, path.columns, distinct[feasible])
        feasible = feasible[weakest < LEAST_PIVOT]
    if feasible.size:
        for k, fit in zip(feasible, _in_turn(problem, path.columns, distinct[feasible])):
            coefs[k], families[k] = 0.0, fit.family
            coefs[k, np.searchsorted(path.columns, fit.columns)] = fit.coef
    return replace(path, coefs=coefs[which], families=[families[k] for k in which])


def blended(problem: Problem, path: Path, refits: Path, blend: float) -> Path:
    """``blend`` times the shrunken fits, and the rest times their refits."""
    if blend == 1:
        return path
    free = refits.coefs
    if problem.family.free_outputs.start:  # No class is the reference here.
        free = free - free.mean(axis=2, keepdims=True)
    mixed = replace(refits, coefs=blend * path.coefs + (1 - blend) * free)
    if blend and problem.family.extras:
        mixed.families = list(path.families)
        for k in np.flatnonzero(~np.isnan(free).any(axis=(1, 2))).tolist():
            eta = problem.predictor(mixed.full(k, problem.width))
            mixed.families[k] = path.families[k].given(problem.obs, eta)
    return mixed


def _in_turn(problem: Problem, columns: Array, supports: Array) -> Iterator[Optimum]:
    """The finite fit of each support, started from the one before."""
    fitter, separates = fitter_for(problem.written_out()), False
    last: Array | None = None
    for support in supports:
        # Coefficients that separate the rows prove it again at once, if all of them are kept.
        start = None if last is None or (separates and last[~support].any()) else last[support]
        best = fitter.fit(columns[support], start)
        yield fitter.finite(best)
        last, separates = None, best.status == newton.RUNAWAY and not best.loss
        if separates or best.status == newton.CONVERGED:
            last = np.zeros((len(columns), best.coef.shape[1]))
            last[np.searchsorted(columns, best.columns)] = best.coef
        if stop_flag()[0]:
            return


def _least_squares(problem: Problem, columns: Array, supports: Array) -> tuple[Array, Array]:
    used = supports.any(axis=0)
    values = problem.some(columns[used])
    weighted = values * problem.obs.weights
    gram = cross_products(values, problem.obs.weights) if problem.is_sparse else weighted @ values.T
    targets = (weighted @ problem.obs.y.T).T.copy()
    solved, weakest = np.zeros((len(supports), *targets.shape)), np.empty(len(supports))
    newton.solve_supports(gram, targets, np.ascontiguousarray(supports[:, used]), solved, weakest)
    coefs = np.zeros((len(supports), len(columns), len(targets)))
    coefs[:, used] = solved.transpose(0, 2, 1)
    return coefs, weakest
