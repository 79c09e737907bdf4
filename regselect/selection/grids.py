"""Default grids of alpha, and the choice of a point on them."""

import numpy as np

from regselect._typing import Array
from regselect.solvers.penalized import PenalizedSolver

#: With more rows and more columns than this, small alphas are dear. The grid starts shallow.
LARGE = 2000
#: No grid goes below this share of its first alpha.
DEEPEST = 1e-12


def first_grid(solver: PenalizedSolver, with_zero: bool) -> Array:
    large = min(solver.problem.nobs, solver.problem.width) > LARGE
    grid = solver.grid(0.1 if large else None)
    if large and solver.penalty.L1_wt:
        grid = grid[::3].copy()
    return np.append(grid, 0.0) if with_zero else grid


def more_alphas(
    solver: PenalizedSolver, alphas: Array, costs: Array, sizes: Array, refit: bool
) -> Array:
    """The next stretch of a grid whose best point is at its lower edge, if that could matter."""
    best = lowest(costs)
    positive = alphas[alphas > 0]
    edge, step = len(positive) - 1, positive[-1] / positive[-2]
    if refit:
        # The refit changes only with the support.
        at_edge = best > edge or (sizes[best] == sizes[edge] and costs[edge] <= costs[best])
        promising = at_edge and sizes[edge] < min(
            solver.usable.sum() - solver.problem.intercept, solver.problem.nobs / 2
        )
        promising = promising and (best > edge or sizes[edge] > sizes[max(edge - 40, 0)])
    else:
        worthwhile = 1e-7 * min(abs(costs[0] - costs[edge]), abs(costs[edge]))
        promising = best == edge and costs[edge - 5] - costs[edge] > worthwhile
    if not promising or positive[-1] < DEEPEST * positive[0]:
        return np.empty(0)
    count = 8 if min(solver.problem.nobs, solver.problem.width) > LARGE else 25
    return positive[-1] * step ** np.arange(1, count + 1)


def lowest(costs: Array) -> int:
    """The first place whose cost is the lowest to within rounding."""
    least = costs.min()
    return int(np.argmax(costs <= least + 1e-10 * abs(least) + 1e-20 * abs(costs[0])))


def pick(costs: list[Array], errors: list[Array], sizes: list[Array]) -> tuple[int, int, int]:
    """The best curve, its best place, and its first place within one standard error of that.

    Curves that tie go to the one with the smaller model.
    """
    places = [lowest(cost) for cost in costs]
    order = sorted(range(len(costs)), key=lambda k: (sizes[k][places[k]], -k))
    minima = np.array([costs[k][places[k]] for k in order])
    if not np.isfinite(minima).any():
        raise ValueError(
            "No alpha could be scored. With refit=True, every support has too many columns "
            "for the rows of a fold: add larger alphas, or pass refit=False."
        )
    curve = order[int(np.argmax(minima <= minima.min() + 1e-10 * abs(minima.min())))]
    best = places[curve]
    return curve, best, int(np.argmax(costs[curve] <= costs[curve][best] + errors[curve][best]))
