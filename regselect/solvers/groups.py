"""A penalty, laid out over a problem's coefficients for the compiled solver."""

import numpy as np

from regselect._kernels import thresholds
from regselect._kernels.workspace import Groups
from regselect._typing import Array, dense
from regselect.families.base import coordinates
from regselect.penalties import Penalty
from regselect.solvers.problem import Problem


def make_groups(problem: Problem, penalty: Penalty, l1: Array, l2: Array, usable: Array) -> Groups:
    """Group the coefficients, given each column's strengths and whether it can be used."""
    outputs, grouping, constant = problem.family.outputs, penalty.grouping, np.arange(problem.first)
    starts = np.concatenate([constant, problem.positions(grouping.starts)])
    order = np.concatenate([constant, problem.positions(grouping.order)])
    grouped = penalty.grouped or not grouping.is_trivial
    joint = outputs > 1 and (grouped or problem.family.joint_outputs)
    if joint and penalty.bounded:
        raise ValueError("Bounds cannot be combined with a penalty across classes or responses.")
    if penalty.standardize:
        _check_room(problem, penalty)
    l1, l2, norm = l1[order], l2[order], (problem.norm * usable)[order]
    if not grouping.is_trivial:
        l1, l2, norm = (np.maximum.reduceat(part, starts[:-1]) for part in (l1, l2, norm))
        l1 = l1 * np.sqrt(np.add.reduceat(usable[order], starts[:-1], dtype=float))
    if not penalty.standardize:  # Named groups are then not orthonormal.
        for own in map(problem.positions, grouping.named.values()):
            if len(own) > 1 and usable[own].any():
                group = np.searchsorted(starts, np.argmax(order == own[0]))
                norm[group] = _largest_norm(problem, own)
    first = starts * outputs
    if outputs > 1 and not joint:
        first = np.arange(problem.width * outputs + 1)
        l1, l2, norm = np.repeat([l1, l2, norm], outputs, 1)
    free = np.full(problem.first, np.inf)
    lower = np.repeat(np.concatenate([-free, penalty.lower * problem.scale])[order], outputs)
    upper = np.repeat(np.concatenate([free, penalty.upper * problem.scale])[order], outputs)
    places = coordinates(order, range(outputs))
    kind = penalty.shape.kind if penalty.L1_wt else thresholds.LASSO
    first, column, output = (part.astype(np.uint32) for part in (first, *places))
    return Groups(kind, penalty.gamma, joint, first, l1, l2, norm, column, output, lower, upper)


def _largest_norm(problem: Problem, columns: Array) -> float:
    """That of any unit combination of some columns. The solver's bounds rest on it."""
    values = problem.some(columns) * np.sqrt(problem.obs.weights / problem.nobs)
    products = values @ values.T if len(columns) < problem.rows else values.T @ values
    return float(np.sqrt(np.linalg.eigvalsh(dense(products))[-1]))


def _check_room(problem: Problem, penalty: Penalty) -> None:
    """An orthonormal basis of all the rows is the same whichever columns it came from."""
    for name, columns in penalty.grouping.named.items():
        rank = np.count_nonzero(problem.norm[problem.positions(columns)])
        if rank >= problem.nobs - problem.centred:
            raise ValueError(
                f"The group {name!r} can fit any response on {problem.nobs:g} rows, so made "
                "orthonormal it says nothing. Scale the columns, and pass standardize=False."
            )
