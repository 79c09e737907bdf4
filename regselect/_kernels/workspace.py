"""The state of the penalized solver.

A *coordinate* is one coefficient: a column and the output that it feeds. A *group* is a run
of coordinates that the penalty treats as one. The solver works on the *working set*, the
groups that have been near entering; there a group is a *block*. The *active set* is the
part of it that is off zero and off its bounds.
Positions are unsigned, which spares numba a test for a negative index at each use.
"""

from typing import Any, NamedTuple

import numpy as np

from regselect._kernels.columns import BATCH, Columns, Crossed, Dense, Sparse
from regselect._kernels.losses import Derivatives, Loss, is_diagonal, new_derivatives
from regselect._kernels.scaling import absolute_sums
from regselect._kernels.thresholds import LASSO
from regselect._kernels.views import View
from regselect._typing import Array

#: The most coefficients whose Hessian is stored.
MAX_HESSIAN = 5200
#: A pass over rows with no more entries than this costs about what it does to screen the groups.
SHORT_ROW = 16
#: The most rows for the dual form, which factors a matrix of that size at each alpha.
DUAL_ROWS = 400
#: There, columns with no ridge get this share of the others'. It slows no step that matters.
SLIGHT_RIDGE = 1e-7


class Groups(NamedTuple):
    """The coordinates and their penalty."""

    kind: int
    gamma: float
    across_outputs: bool  # whether a group spans several outputs
    first: Array  # each group's first coordinate, and then the end
    l1: Array  # by group: the factors of alpha
    l2: Array
    norm: Array  # by group: the root mean square of its columns
    column: Array  # by coordinate
    output: Array
    lower: Array
    upper: Array


_STATE = np.dtype(
    [
        ("alpha", "f8"),
        ("damping", "f8"),  # inflates curvatures after a jump that did not pay
        ("loss", "f8"),
        ("max_curvature", "f8"),  # the largest ratio of curvature to weight in any row
        ("slight_ridge", "f8"),  # for the dual form, or zero if that cannot serve
        ("dual_alpha", "f8"),  # the alpha at which that form is factored, or zero
        ("n_coefs", "i8"),
        ("blocks", "i8"),
        ("modelled", "i8"),  # the blocks that the quadratic model covers
        ("factored", "i8"),  # the columns of the Cholesky factor
        ("wasted", "i8"),  # iterations spent because that factor is out of date
        ("stalled", "?"),  # whether the last step had to be cut to almost nothing
        ("unshifted", "?"),  # whether the factor is that of the Hessian alone
        ("stored", "?"),  # whether the Hessian is stored
        ("triangular", "?"),  # whether only its lower triangle is, with the factor above that
        ("dual", "?"),  # whether the dual form is in use
        ("steady", "?"),  # whether alpha has fallen by the same share twice running
        ("patient", "?"),  # whether a new Hessian costs several steps, however small it is
        ("quadratic", "?"),  # whether the Hessian is the same everywhere
    ],
    align=True,
)


class Workspace(NamedTuple):
    """Every array of the solver, allocated once."""

    state: Any  # one record of _STATE, which has no static type
    stop: Array
    # By group.
    inside: Array
    candidate: Array  # whether its bound is high enough for it to enter
    bound: Array  # no less than the norm of the gradient
    gradient_norm: Array  # that norm, over the directions that the bounds allow, when last computed
    group_curvature: Array  # the curvature, when last computed
    mass: Array  # the gradient's largest norm if no score exceeds 1; empty unless sparse
    # By block.
    group: Array
    start: Array
    curvature: Array
    # By coefficient of the working set.
    coordinate: Array
    column: Array
    output: Array
    block: Array
    coef: Array
    old_coef: Array  # the coefficients at which the quadratic model was built
    gradient: Array  # minus the gradient there
    missed: Array  # how much of the gradient's change the model missed, at the last alpha
    trend: Array  # how much of that was more than at the alpha before
    active: Array  # whether it is in the active set
    summed: Array  # its column's weight in the dual form's products
    support: Array  # the columns of the factor
    vectors: Array
    # The quadratic model. Hessian-vector products are by coefficient if the Hessian is
    # stored, and otherwise by observation.
    hessian: Array
    factor: Array
    products: Array
    row_products: Array
    # By output and observation.
    eta: Array
    checked: Array  # the score at the last check of all groups, or empty if none are screened
    batch: Array
    current: Derivatives
    frozen: Derivatives  # the model's, which has no score or scratch of its own


def new_workspace(matrix: Columns | View, loss: Loss, groups: Groups, quadratic: bool) -> Workspace:
    """Make room to solve a problem."""
    n_groups, n_coefs, (outputs, rows) = groups.l1.size, groups.column.size, loss.y.shape
    stored, height = matrix, rows
    if isinstance(matrix, View):
        stored, height = matrix.stored, matrix.padded.size or rows
    capacity = min(n_coefs, 5 * loss.y.size // 2 + 100, MAX_HESSIAN)
    capacity *= isinstance(stored, Dense | Crossed)
    always_stored, patient = n_coefs <= min(capacity, loss.y.size), isinstance(stored, Crossed)
    batch = np.zeros((1 if patient else BATCH if capacity else 0, outputs, height))
    eta = batch[0, :1, :rows] if patient else np.empty((outputs, rows))  # Neither is kept.
    # Beside shared sparse columns, the workspaces are most of what a cross-validation holds.
    lean = always_stored and groups.kind == LASSO and is_diagonal(loss)
    if lean and isinstance(matrix, View) and isinstance(stored, Crossed):
        current, (hessian, factor) = _in_scratch(eta, matrix.padded), _triangles(capacity)
        triangular, screened = True, stored.by_column.counts.sum() > SHORT_ROW * height
    else:
        current, (hessian, factor) = new_derivatives(loss), np.empty((2, capacity, capacity))
        triangular, screened = False, True
    state = np.zeros(1, _STATE)[0]
    state["quadratic"], state["patient"], state["triangular"] = quadratic, patient, triangular
    if isinstance(stored, Dense) and is_diagonal(loss) and outputs == 1 and not always_stored:
        state["slight_ridge"] = _slight_ridge(groups) if rows <= DUAL_ROWS else 0.0
    coordinate, column, output, block, support = np.empty((5, n_coefs), np.uint32)
    coef, old_coef, gradient = np.empty((3, n_coefs))
    curvature = np.zeros((outputs, rows))
    fitted = current.fitted if is_diagonal(loss) else curvature.copy()  # Only couplings read it.
    return Workspace(
        state=state,
        stop=np.zeros(1, np.bool_),
        inside=np.zeros(n_groups, np.bool_),
        candidate=np.empty(n_groups, np.bool_),
        bound=np.full(n_groups, np.inf),
        gradient_norm=np.zeros(n_groups),
        group_curvature=groups.norm**2,
        mass=_masses(matrix, stored, groups, rows) if isinstance(stored, Sparse) else np.empty(0),
        group=np.empty(n_groups + 1, np.uint32),
        start=np.zeros(n_groups + 1, np.uint32),
        curvature=np.empty(n_groups),
        coordinate=coordinate,
        column=column,
        output=output,
        block=block,
        coef=coef,
        old_coef=old_coef,
        gradient=gradient,
        missed=np.zeros(n_coefs),
        trend=np.zeros(n_coefs),
        active=np.zeros(n_coefs, np.bool_),
        summed=np.zeros(n_coefs),
        support=support,
        vectors=np.empty((10, n_coefs)),
        hessian=hessian,
        factor=factor,
        products=np.empty((3, capacity)),
        row_products=np.empty((3, outputs, 0 if always_stored else rows)),
        eta=eta,
        checked=np.zeros((outputs, rows * screened)),
        batch=batch,
        current=current,
        frozen=current._replace(curvature=curvature, fitted=fitted, sums=current.sums.copy()),
    )


def _masses(matrix: Columns | View, stored: Sparse, groups: Groups, rows: int) -> Array:
    """By group, no less than the norm of its columns' sums of absolute values."""
    sums = np.empty(stored.starts.size - 1)
    absolute_sums(stored.values, stored.starts, sums)
    if isinstance(matrix, View):
        sums = (sums + rows * np.abs(matrix.shift)) * np.abs(matrix.gain)
    return np.hypot.reduceat(sums[groups.column], groups.first[:-1])


def _slight_ridge(groups: Groups) -> float:
    """The dual form's ridge for unpenalized columns. It is zero for all but an elastic net."""
    ridged = (groups.l2 > 0) & (groups.norm > 0)
    if groups.kind != LASSO or groups.l1.size < groups.column.size or not ridged.any():
        return 0.0
    return SLIGHT_RIDGE * float((groups.l2[ridged] / groups.norm[ridged] ** 2).min())


def _in_scratch(eta: Array, padded: Array) -> Derivatives:
    """Derivatives that keep only their score, for a convex fit with a stored Hessian.

    The curvature replaces the linear predictor, row by row. A new model copies it straight
    after an evaluation, and nothing else reads it or the means.
    """
    fitted = padded[:, : eta.size] if padded.size else np.empty(eta.shape)
    return Derivatives(np.zeros(eta.shape), eta, fitted, np.zeros((0, 0)), np.empty(0))


def _triangles(size: int) -> tuple[Array, Array]:
    """A Hessian with a spare row, and a factor that lies over its upper triangle.

    They are two rows apart, because a factor that loses a column passes below its diagonal.
    Columns that join the Hessian are beyond the factor's, so they may be written whole.
    """
    both = np.empty((size + 3, size))
    return both[2:], both[:size]
