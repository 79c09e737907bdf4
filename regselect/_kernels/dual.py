"""The elastic net's quadratic model, solved with one equation for each row.

A ridge makes each coefficient a function of its own gradient, which is linear while its
sign holds. So with more active columns than rows, a Newton step needs only the smaller matrix
``X_A L^-1 X_A' + alpha W^-1``, where L holds the ridge's factors and W the rows' curvature.
The steps are those of Hintermueller, Ito and Kunisch (2002). The first term is kept in the
upper triangle of ``Workspace.hessian``, and the factor of the sum in ``Workspace.factor``.
"""

import math

from regselect._kernels import cholesky
from regselect._kernels import tolerances as tol
from regselect._kernels.chain_rule import add_predictor, fill_gradient
from regselect._kernels.columns import Columns
from regselect._kernels.compiler import helper, inner
from regselect._kernels.vectors import add_scaled, assign, clear
from regselect._kernels.workspace import Groups, Workspace
from regselect._typing import Array

#: The signs settle in a few rounds, or they cycle.
MAX_ROUNDS = 12
#: A move of this share of a coefficient is rounding error.
ROUNDING = 1e-11
#: An error in a linear predictor that is too large to be of second order, and so to recur.
MOST_MISSED = 0.1
# The rows of ``Workspace.vectors`` that serve here, all as scratch.
GRADIENTS, MOVES, YIELDS, SHIFTS = range(4)
# Those of ``Workspace.row_products``: the system's two sides in turn, the score that the model
# expects, and what it has missed at this alpha, in units of the linear predictor.
SOLVED, EXPECTED, MISSED = range(3)


@helper
def start_dual(w: Workspace) -> None:
    """Begin with no columns, and with nothing learnt."""
    clear(w.summed)
    for k in range(w.eta.size):
        clear(w.hessian[k, : w.eta.size])
    assign(w.row_products[EXPECTED, 0], w.current.score[0])
    clear(w.row_products[MISSED, 0])


@helper
def dual_solve(
    matrix: Columns, groups: Groups, w: Workspace, tolerance: float, first: bool
) -> bool:
    """Minimize the quadratic model plus the penalty. If that fails, say so and move nothing.

    The ``first`` step at an alpha allows for what the model missed at the one before.
    """
    state, v, rows = w.state, w.vectors, w.row_products[SOLVED]
    expected, missed = w.row_products[EXPECTED, 0], w.row_products[MISSED, 0]
    for k in range(missed.size):
        score, curvature = w.current.score[0, k], w.frozen.curvature[0, k]
        missed[k] += (score - expected[k]) / max(curvature, tol.ROOT_TINY)
        if first and not (state.steady and abs(missed[k]) < MOST_MISSED):
            missed[k] = 0.0
        expected[k] = score
    coef, gradient = w.coef[: state.n_coefs], v[GRADIENTS, : state.n_coefs]
    columns, outputs = w.column[: coef.size], w.output[: coef.size]
    assign(w.old_coef[: coef.size], coef)
    assign(gradient, w.gradient)
    for attempt in range(MAX_ROUNDS):
        moved = _follow_gradients(groups, w, attempt == 0)
        if attempt and moved * state.max_curvature <= tolerance:
            return True
        _update_products(matrix, w)
        if state.dual_alpha != state.alpha:
            _factorize(w)
        clear(rows[0])
        if first and attempt == 0:
            add_scaled(rows[0], -1.0, missed)
        add_predictor(matrix, (columns, outputs, v[MOVES, : coef.size]), rows)
        cholesky.solve(w.factor, rows[0])
        add_scaled(expected, -state.alpha, rows[0])
        fill_gradient(matrix, columns, outputs, rows, v[SHIFTS, : coef.size])
        for i in range(coef.size):
            gradient[i] -= state.alpha * v[SHIFTS, i]
            coef[i] -= v[YIELDS, i] * v[SHIFTS, i]
    assign(coef, w.old_coef)
    return False


@helper
def _follow_gradients(groups: Groups, w: Workspace, keep_signs: bool) -> float:
    """Move each coefficient to where its gradient puts it. Returns how far they went in all.

    A free one yields to its gradient by the reciprocal of its ridge. One that has no ridge is
    tied to its old value by a slight one.
    """
    state, v, moved, per_alpha = w.state, w.vectors, 0.0, 1 / w.state.alpha
    for i in range(state.n_coefs):
        group, coef, pull = w.group[i], w.coef[i], v[GRADIENTS, i] * per_alpha
        l1, l2, norm = groups.l1[group], groups.l2[group], groups.norm[group]
        lower, upper = groups.lower[group], groups.upper[group]
        if l2 == 0:
            l2 = state.slight_ridge * norm * norm
            pull += l2 * w.old_coef[i]
        yields = 1 / l2
        if keep_signs:
            free = (coef != 0 or l1 == 0) and lower < coef < upper
            target = (pull - math.copysign(l1, coef)) * yields if free else coef
        else:
            target = min(max((pull - min(max(pull, -l1), l1)) * yields, lower), upper)
            free = (target != 0 or l1 == 0) and lower < target < upper
        move = target - coef if abs(target - coef) > ROUNDING * abs(target) else 0.0
        w.coef[i], v[MOVES, i], v[YIELDS, i] = target, move, yields if free else 0.0
        moved += abs(move) * norm
    return moved


@helper
def _update_products(matrix: Columns, w: Workspace) -> None:
    """Add the columns that have come free to the rows' products, and take out the others."""
    rows, yields, one = w.row_products[SOLVED], w.vectors[YIELDS], w.vectors[SHIFTS, :1]
    column, one[0] = rows[0], 1.0
    for i in range(w.state.n_coefs):
        weight = yields[i] - w.summed[i]
        if weight != 0:
            w.summed[i] = yields[i]
            clear(column)
            add_predictor(matrix, (w.column[i : i + 1], w.output[i : i + 1], one), rows)
            for k in range(column.size):
                add_scaled(w.hessian[k, k : column.size], weight * column[k], column[k:])
            if w.state.dual_alpha == w.state.alpha:
                _update_factor(w.factor, weight, column)


@inner
def _update_factor(factor: Array, weight: float, vector: Array) -> None:
    """Add ``weight * outer(vector, vector)`` to what is factored. It overwrites the vector."""
    for k in range(vector.size):
        row, rest = factor[k, k : vector.size], vector[k:]
        share = rest[0] / row[0]
        growth = 1 + weight * share * share
        root = math.sqrt(growth)
        weight /= growth
        gain = weight * share * root
        for j in range(row.size):
            rest[j] -= share * row[j]
            row[j] = root * row[j] + gain * rest[j]


@helper
def _factorize(w: Workspace) -> None:
    """Factor the system at this alpha. Each row takes in four earlier ones at a time."""
    factor, curvature = w.factor, w.frozen.curvature[0]
    for i in range(curvature.size):
        row = factor[i, i : curvature.size]
        assign(row, w.hessian[i, i:])
        row[0] += w.state.alpha / max(curvature[i], tol.ROOT_TINY)
        for k in range(i % 4):
            add_scaled(row, -factor[k, i], factor[k, i:])
        for k in range(i % 4, i, 4):
            p, q, r, s = factor[k, i:], factor[k + 1, i:], factor[k + 2, i:], factor[k + 3, i:]
            a, b, c, d = p[0], q[0], r[0], s[0]
            for j in range(row.size):
                row[j] -= a * p[j] + b * q[j] + c * r[j] + d * s[j]
        scale = 1 / math.sqrt(row[0])
        for j in range(row.size):
            row[j] *= scale
    w.state.dual_alpha = w.state.alpha
