"""The effective degrees of freedom of a penalized fit."""

import numpy as np
from scipy.linalg import lapack

from regselect._kernels import thresholds
from regselect._threads import interruptible
from regselect._typing import Array, dense
from regselect.families.base import Family, coordinates
from regselect.solvers.linalg import invert_upper
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.ridge import spectrum

#: Past this many non-zero coefficients of a sparse design, their correlations are ignored.
MAX_SPARSE = 1000


def effective_df(solver: PenalizedSolver, alpha: float, coef: Array, family: Family) -> float:
    """The trace of the hat matrix, ``tr[H (H + P)^-1]``, over the coefficients that are free.

    H is the loss's Hessian, and P that of the ridge and of a group penalty. For the lasso
    this is the rank of the selected columns.
    """
    problem, groups, flat = solver.problem, solver.groups, coef.reshape(-1)
    widths = np.diff(groups.first)
    sizes = np.sqrt(np.add.reduceat(flat**2, groups.first[:-1])) if flat.size else flat
    active = np.repeat((sizes > 0) | ((groups.l1 == 0) & (groups.norm > 0)), widths)
    free = np.flatnonzero(active & (flat > groups.lower) & (flat < groups.upper))
    ridge = np.repeat(alpha * groups.l2, widths)[free] * problem.nobs
    used, column = np.unique(groups.column[free], return_inverse=True)
    eta, places = problem.predictor(coef), (column, groups.output[free])
    if problem.is_sparse and len(free) > MAX_SPARSE:
        curvature = family.derivatives(problem.obs, eta)[1].curvature
        diagonal = (problem.values[used].power(2) @ curvature.T)[places]
        return float((diagonal / (diagonal + ridge)).sum()) + len(family.extras)
    columns = problem.values[used]
    if not groups.l1.any() and len(used) > problem.rows and len(free) == len(used) * family.outputs:
        columns, ridge = _fewer_columns(dense(columns), ridge[:: family.outputs])
        places = coordinates(np.arange(len(ridge)), range(family.outputs))
        ridge = np.repeat(ridge, family.outputs)
    hessian = family.information(problem.obs, eta, columns, places)
    floor = 1e-9 * hessian.diagonal() + 1e-300
    hessian[np.diag_indices_from(hessian)] += ridge + floor
    bends = []
    for group in np.flatnonzero((widths > 1) & (sizes > 0) & (groups.l1 > 0)):
        span = np.arange(groups.first[group], groups.first[group + 1])
        level, size = alpha * groups.l1[group], sizes[group]
        shrink = thresholds.penalty_at(groups.kind, groups.gamma, level, size)[1] / size
        across = np.eye(len(span)) - np.outer(flat[span], flat[span]) / size**2
        bend = problem.nobs * shrink * across
        bends.append((np.searchsorted(free, span), bend))
        hessian[np.ix_(bends[-1][0], bends[-1][0])] += bend
    inverse = interruptible(lambda: _inverse_root(hessian), hessian.size)
    lost = (ridge + floor) @ np.einsum("ij,ij->i", inverse, inverse)
    lost += sum(np.sum(bend * (inverse[span] @ inverse[span].T)) for span, bend in bends)
    df = len(ridge) - lost
    return float(df if ridge.any() or bends else round(df)) + len(family.extras)


def _inverse_root(matrix: Array) -> Array:
    return invert_upper(lapack.dpotrf(matrix.T, overwrite_a=True)[0]) if matrix.size else matrix


def _fewer_columns(columns: Array, ridge: Array) -> tuple[Array, Array]:
    """Replace the shrunken columns by their principal components, which fit the same."""
    shrunk = ridge > 0
    if shrunk.sum() <= columns.shape[1]:
        return columns, ridge
    values, vectors = spectrum(columns[shrunk] / np.sqrt(ridge[shrunk, None]))
    fewer = np.vstack([columns[~shrunk], (vectors * np.sqrt(values)).T])
    return fewer, np.concatenate([ridge[~shrunk], np.ones(len(values))])
