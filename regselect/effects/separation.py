"""The columns that the effects absorb, and the zero counts that a fit can drive to zero.

A Poisson fit has no maximum if some combination of columns and effects vanishes wherever the count
is positive, and has one sign elsewhere (Correia, Guimarães and Zylkin 2021). Such combinations are
found on the positive rows, and a linear program looks among them for those of one sign.
"""

import numpy as np
from scipy import optimize, sparse

from regselect._kernels.scaling import ROUNDING
from regselect._typing import Array, Matrix, dense
from regselect.effects.levels import CANCELLED, Effects
from regselect.effects.residuals import BAND_ENTRIES, residuals_of
from regselect.effects.sweep import Sweep, add_to

#: A column is absorbed if the effects leave less than this share of its spread.
LEAST_SHARE = 1e-10
#: Only a column with less than this share to itself, by a quick measure, gets the exact one.
SUSPECT = 1e-4
#: The linear program's bound on a coefficient, which keeps it from magnifying rounding.
LONGEST = 1e4


def _lengths(exog: Matrix) -> Array:
    squares = (exog**2).sum(axis=0) if sparse.issparse(exog) else np.einsum("ij,ij->j", exog, exog)
    return np.sqrt(squares)


def absorbed_columns(sweep: Sweep, exog: Matrix) -> Array:
    """Which columns the effects explain. They are orthogonal to any residual."""
    weights, probe = sweep.weights, np.random.default_rng(0).random((1, exog.shape[0]))
    sweep.take_out(probe)
    probe *= weights
    absorbed = np.abs(probe[0] @ exog) <= SUSPECT * weights.max() * _lengths(exog)
    suspects, step = np.flatnonzero(absorbed), 4 * BAND_ENTRIES // len(weights) + 1
    for some in (suspects[k : k + step] for k in range(0, len(suspects), step)):
        absorbed[some] = _leave_nothing(sweep, dense(exog.T[some]))
    return absorbed


def _leave_nothing(sweep: Sweep, whole: Array) -> Array:
    weights = sweep.weights
    centred = whole - (whole @ weights / weights.sum())[:, None]
    floor = np.maximum(LEAST_SHARE**2 * centred**2 @ weights, ROUNDING**2 * whole**2 @ weights)
    return sweep.residuals(centred) ** 2 @ weights <= floor


def separated_rows(effects: Effects, positive: Array, exog: Matrix | None = None) -> Array:
    """The rows that the effects, and any columns, separate."""
    separated = effects.never_positive(positive)
    zeros = np.flatnonzero(~positive & ~separated)
    if not zeros.size:
        return separated
    fitted, count = effects.take(np.flatnonzero(positive)), effects.count
    codes = fitted.by_label(np.arange(len(fitted.present)), count, 0)[effects.labels[:, zeros]]
    codes = np.ascontiguousarray(codes, np.uint32)
    moves = [sum(fitted.idle[own] for own in codes)]
    # So many columns as fit the positive rows exactly separate by chance, and need a penalty.
    few = exog is not None and 0 < exog.shape[1] < positive.sum() - fitted.rank
    if exog is not None and few and _may_vanish(sweep := effects.sweep(1.0 * positive), exog):
        if sparse.issparse(exog):
            # A column that is zero wherever the count is not, such as a level's, needs no search.
            alone = positive @ abs(exog) == 0
            moves.append(exog[:, alone][zeros] / np.maximum(_lengths(exog[:, alone]), 1e-300))
            idle = absorbed_columns(effects.sweep(np.ones(len(positive))), exog)
            exog = _involved(sweep, exog[:, ~(alone | idle)])
        if exog.shape[1]:
            moves.append(sparse.csr_array(_vanishing(fitted, exog, positive, zeros, codes)))
    separated[zeros] = _of_one_sign(sparse.hstack(moves, format="csr"))
    return separated


def _may_vanish(sweep: Sweep, exog: Matrix) -> bool:
    """Whether the effects leave little of some combination of columns. It copies none of them."""
    return bool(np.linalg.eigvalsh(_shares(sweep, exog, _lengths(exog)))[0] <= SUSPECT**2)


def _shares(sweep: Sweep, exog: Matrix, lengths: Array) -> Array:
    lengths = np.maximum(lengths, 1e-300)
    return residuals_of(sweep, exog.T).rough_products() / lengths / lengths[:, None]


def _involved(sweep: Sweep, exog: Matrix) -> Array:
    """A few dense combinations of sparse columns, which span all that may vanish."""
    lengths = _lengths(exog)
    shares, axes = np.linalg.eigh(_shares(sweep, exog, lengths))
    return exog @ (axes[:, shares <= SUSPECT**2] / lengths[:, None])


def _vanishing(fitted: Effects, exog: Array, positive: Array, zeros: Array, codes: Array) -> Array:
    """On some zero rows, the combinations of columns and effects that vanish on the positive."""
    inside, outside = exog.T.compress(positive, axis=1), exog.T.take(zeros, axis=1)
    centre = inside.mean(axis=1, keepdims=True)
    inside -= centre
    outside -= centre
    lengths = np.sqrt(sum(np.einsum("ji,ji->j", part, part) for part in (inside, outside)))
    lengths = np.maximum(lengths, 1e-300)
    lengths = np.maximum(lengths, ROUNDING / LEAST_SHARE * np.abs(centre[:, 0]) * len(exog) ** 0.5)
    effects = fitted.sweep(np.ones(inside.shape[1])).take_out(inside)
    if np.linalg.eigvalsh(inside @ inside.T / lengths / lengths[:, None])[0] > SUSPECT**2:
        return np.zeros((len(zeros), 0))
    _, sizes, axes = np.linalg.svd(np.linalg.qr(inside.T / lengths, "r"))
    return (axes[sizes < LEAST_SHARE] / lengths @ add_to(outside, codes, -effects)).T


def _of_one_sign(moves: Matrix) -> Array:
    """The most rows that a combination of some columns lowers, while it raises none."""
    moves.data[np.abs(moves.data) < CANCELLED**1.5] = 0.0
    moves.eliminate_zeros()
    found = np.diff(moves.indptr) > 0
    if found.any():
        moves = moves[np.flatnonzero(found)][:, np.unique(moves.indices)]
        rows, width = moves.shape
        best = optimize.linprog(
            np.repeat([0.0, -1.0], [width, rows]),
            sparse.hstack([moves, sparse.eye_array(rows)]),
            np.zeros(rows),
            bounds=np.repeat([[-LONGEST, LONGEST], [0, 1]], [width, rows], axis=0),
        )
        found[found] = best.x[width:] > 1 / LONGEST
    return found
