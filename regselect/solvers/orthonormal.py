"""Orthonormal bases of the blocks of columns that a group penalty takes whole."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from regselect._kernels.columns import Dense, columns_of
from regselect._typing import Array
from regselect.design.grouping import Block
from regselect.solvers.linalg import triangle
from regselect.solvers.problem import Problem

#: A direction with less than this share of the length of its block's longest column has none.
FLAT = 1e-9
#: Columns that alias the constant leave it no more than this share of its squared length.
LEAST_SHARE = 1e-11


def orthonormalized(problem: Problem, blocks: list[Block]) -> Problem:
    """The problem with some blocks of columns made orthonormal, and free of their margins."""
    if not blocks:
        return problem
    if problem.is_sparse:
        return _of_sparse(problem, blocks)
    values, norm, bases = problem.values.copy(), problem.norm.copy(), []
    unit = np.sqrt(problem.total_weight / problem.nobs)
    for members, margins in blocks:
        made = problem.positions(members)
        source = np.concatenate([problem.positions(margins), made])
        columns, floor = problem.values[source], FLAT * problem.norm[made].max()
        weights = unit * _whitening(problem.unswept(source), len(margins), floor)
        values[made], norm[made] = weights.T @ columns, unit * weights.any(axis=0)
        bases.append((source, made, weights))
    return replace(problem, matrix=Dense(values), norm=norm, bases=bases)


def _of_sparse(problem: Problem, blocks: list[Block]) -> Problem:
    """Blocks with no margins, whose columns share no row, stay sparse. Others fill up."""
    shares, norm, bases = problem.obs.weights / problem.total_weight, problem.norm.copy(), []
    unit, pieces = np.sqrt(problem.total_weight / problem.nobs), []
    for members, margins in blocks:
        made = problem.positions(members)
        source = np.concatenate([problem.positions(margins), made])
        columns = sparse.diags_array(1.0 * (problem.norm[source] > 0)) @ problem.values[source]
        means, floor = columns @ shares * problem.centred, FLAT * problem.norm[made].max() / unit
        if not len(margins) and np.bincount(columns.indices, minlength=1).max() <= 1:
            block, weights = _wavelets(columns, shares, means)
        else:
            columns = columns.toarray() - means[:, None]
            weights = _whitening(columns * np.sqrt(shares), len(margins), floor)
            block = weights.T @ columns
        pieces.append(sparse.csr_array(block))
        norm[made] = unit * weights.any(axis=0)
        if problem.intercept:
            source, weights = np.append(0, source), np.vstack([-means @ weights, weights])
        bases.append((source, made, weights))
    changed = np.concatenate([made for _, made, _ in bases])
    others = np.setdiff1d(np.arange(problem.width), changed)
    values = sparse.vstack([*pieces, problem.values[others]], format="csr")
    del pieces
    values = values[np.argsort(np.append(changed, others))]
    return replace(problem, matrix=columns_of(values), norm=norm, bases=bases)


def _whitening(columns: Array, margins: int, floor: float) -> Array:
    """Weights that make some columns orthonormal, and free of the first ``margins`` of them.

    ``columns`` has one in each row, and is overwritten. Directions below ``floor`` get zeros.
    """
    root, partial = triangle(columns), np.eye(len(columns))[:, margins:]
    if margins:
        partial[:margins] = -np.linalg.lstsq(root[:, :margins], root[:, margins:], 1e-12)[0]
    elif len(root) == len(columns) > 0:
        inverse, singular = lapack.dtrtri(root)
        if not singular and floor * len(root) * np.abs(inverse).max() < 1e-3:
            return inverse  # No direction is near the floor.
    _, sizes, axes = np.linalg.svd(root @ partial)
    rank, weights = np.count_nonzero(sizes > floor), np.zeros_like(partial)
    weights[:, :rank] = partial @ axes[:rank].T / sizes[:rank]
    return weights


def _wavelets(
    columns: sparse.csr_array, shares: Array, means: Array
) -> tuple[sparse.csr_array, Array]:
    """An orthonormal basis of columns with no row in common, less their means, and its weights.

    These are unbalanced Haar wavelets (Girardi and Sweldens 1997): a row is in about log2 of
    them. Only the first can be full. Directions that are missing get zeros.
    """
    squares = columns**2 @ shares
    weights, used = np.zeros((len(squares),) * 2), np.flatnonzero(squares)
    weights[used, used] = squares[used] ** -0.5
    along = means * weights.diagonal()
    while len(used) > 1:
        for left, right in zip(used[::2], used[1::2]):
            if length := np.hypot(along[left], along[right]):
                cos, sin = along[left] / length, along[right] / length
                weights[[left, right]] = [[cos, sin], [-sin, cos]] @ weights[[left, right]]
                along[left] = length
        used = used[::2]
    for first in used:
        spare = 1 - along[first] ** 2
        weights[first] *= spare**-0.5 if spare > LEAST_SHARE else 0.0
        weights[np.r_[0, first]] = weights[np.r_[first, 0]]
    basis = sparse.csr_array(weights) @ columns
    top = sparse.csr_array(basis[:1].toarray() - weights[0] @ means)
    if used.size and not weights[0].any():  # The columns sum to a constant: take the least weights.
        idle = np.divide(means, squares, out=np.zeros(len(means)), where=squares > 0)
        weights -= np.outer(weights @ idle, idle / (idle @ idle))
    return sparse.vstack([top, basis[1:]], format="csr"), weights.T
