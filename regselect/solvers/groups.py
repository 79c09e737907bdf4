"""A penalty, laid out over a problem's coefficients for the compiled solver."""

import numpy as np

from regselect._kernels import thresholds
from regselect._kernels.workspace import Groups
from regselect._typing import Array
from regselect.families.base import coordinates
from regselect.penalties import Penalty
from regselect.solvers.problem import Problem


def make_groups(problem: Problem, penalty: Penalty, l1: Array, l2: Array, usable: Array) -> Groups:
    """Group the coefficients, given each column's strengths and whether it can be used."""
    outputs = problem.family.outputs
    starts = np.concatenate([np.arange(problem.first), problem.positions(penalty.starts)])
    joint = outputs > 1 and (penalty.grouped or problem.family.joint_outputs)
    if joint and penalty.bounded:
        raise ValueError("Bounds cannot be combined with a penalty across classes.")
    norm = problem.norm * usable
    if penalty.blocks:
        l1, l2, norm = (np.maximum.reduceat(part, starts[:-1]) for part in (l1, l2, norm))
        l1 = l1 * np.sqrt(np.add.reduceat(usable, starts[:-1], dtype=float))
    first = starts * outputs
    if outputs > 1 and not joint:
        first = np.arange(problem.width * outputs + 1)
        l1, l2, norm = np.repeat([l1, l2, norm], outputs, 1)
    free = np.full(problem.first, np.inf)
    lower = np.repeat(np.concatenate([-free, penalty.lower * problem.scale]), outputs)
    upper = np.repeat(np.concatenate([free, penalty.upper * problem.scale]), outputs)
    places = coordinates(np.arange(problem.width), range(outputs))
    kind = penalty.shape.kind if penalty.L1_wt else thresholds.LASSO
    first, column, output = (part.astype(np.uint32) for part in (first, *places))
    return Groups(kind, penalty.gamma, joint, first, l1, l2, norm, column, output, lower, upper)
