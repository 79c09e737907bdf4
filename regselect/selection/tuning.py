"""The one tuner: it scores each penalty on a grid of alphas, extends that, and picks a point."""

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from regselect._typing import Array, Data
from regselect.models.base import Model
from regselect.models.fitting import selection_at
from regselect.penalties import PenaltyOptions, read_alphas
from regselect.results.path import PathResults
from regselect.results.selection import Selection
from regselect.selection.base import Selector
from regselect.solvers.path import Path
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.refits import supports_of

#: With more rows and more columns than this, small alphas are dear. The grid starts shallow.
LARGE = 2000
#: No grid goes below this share of its first alpha.
DEEPEST = 1e-12
#: Costs that differ by this share are equal but for rounding.
TIE = 1e-10
#: A grid is extended while its last steps gain this share of the cost, or of its fall so far.
WORTHWHILE = 1e-7
#: Those last steps; and for a refit, the steps over which its support has to have grown.
LAST_STEPS, GROWING_STEPS = 5, 40
#: The alphas in each extension of a grid, and of a large problem's.
MORE, MORE_IF_LARGE = 25, 8

#: The alphas at which to run each solver.
Grids = dict[PenalizedSolver, Array]


@dataclass
class Curve:
    """One penalty's path on all the rows, and how each of its alphas did."""

    solver: PenalizedSolver
    path: Path
    sizes: Array
    costs: Array  # the lowest wins
    #: What the costs came from, such as each fold's score. Its last axis is by alpha.
    figures: Array
    starts: list[Path] = field(default_factory=list)  # where each fold's path stopped
    #: In a relaxed fit, the weight of the shrunken fit against its refit.
    blend: float | None = None

    def joined(self, lower: "Curve") -> "Curve":
        path, order = self.path.joined(lower.path)
        pairs = (self.sizes, lower.sizes), (self.costs, lower.costs), (self.figures, lower.figures)
        sizes, costs, figures = (np.concatenate(pair, axis=-1)[..., order] for pair in pairs)
        return Curve(self.solver, path, sizes, costs, figures, lower.starts)


class Judge(Protocol):
    """What gives alphas their costs: cross-validation, or a criterion."""

    #: Whether it scores the refits of the supports, and whether the full model is among them.
    scores_refits: bool
    scores_zero: bool
    solvers: list[PenalizedSolver]  # one for each penalty, on all the rows

    def score(self, grids: Grids, previous: Curve | None = None) -> list[Curve]:
        """A curve for each solver. ``previous`` is the one that a lone solver's grid continues."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Tuned(PenaltyOptions, Selector):
    """What the tuned penalties share."""

    _cross_validated: ClassVar[bool] = False

    alphas: Data = None
    refit: bool | str = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_refit(self.refit, self._cross_validated)
        if self.alphas is not None:
            object.__setattr__(self, "alphas", tuple(read_alphas(self.alphas).tolist()))

    def _curves(self, judge: Judge) -> list[Curve]:
        """Score each penalty's grid, and go further down while the best point is at an edge."""
        if self.alphas is not None:
            return judge.score(dict.fromkeys(judge.solvers, np.array(self.alphas)))
        curves = judge.score({s: _first_grid(s, judge.scores_zero) for s in judge.solvers})
        while True:
            k = int(np.argmin([curve.costs.min() for curve in curves]))
            if not (alphas := _more_alphas(curves[k], judge.scores_refits)).size:
                return curves
            curves[k] = curves[k].joined(judge.score({curves[k].solver: alphas}, curves[k])[0])

    def _selection(self, model: Model, curve: Curve, place: int, tuning: str) -> Selection:
        solver, path = curve.solver, curve.path
        start = path.full(place, solver.problem.width)
        alpha, refit = path.alphas[place], bool(self.refit) and curve.blend is None
        selection = selection_at(model, solver, alpha, start, refit, tuning, curve.blend)
        selection.path = PathResults.of(model.schema, solver, path)
        return selection


def _is_large(solver: PenalizedSolver) -> bool:
    return min(solver.problem.nobs, solver.problem.width) > LARGE


def _first_grid(solver: PenalizedSolver, with_zero: bool) -> Array:
    grid = solver.grid(0.1 if _is_large(solver) else None)
    if _is_large(solver) and solver.penalty.L1_wt:
        grid = grid[::3].copy()
    return np.append(grid, 0.0) if with_zero else grid


def _more_alphas(curve: Curve, refit: bool) -> Array:
    """The next stretch of a grid whose best point is at its lower edge, if that could matter."""
    solver, costs, sizes = curve.solver, curve.costs, curve.sizes
    best, positive = lowest(costs), curve.path.alphas[curve.path.alphas > 0]
    edge, step = len(positive) - 1, positive[-1] / positive[-2]
    if refit:  # The refit changes only with the support.
        at_edge = best > edge or (sizes[best] == sizes[edge] and costs[edge] <= costs[best])
        room = min(solver.usable[solver.problem.slopes].sum(), solver.problem.nobs / 2)
        growing = best > edge or sizes[edge] > sizes[max(edge - GROWING_STEPS, 0)]
        promising = at_edge and growing and sizes[edge] < room
    else:
        worthwhile = WORTHWHILE * min(abs(costs[0] - costs[edge]), abs(costs[edge]))
        promising = best == edge and costs[edge - LAST_STEPS] - costs[edge] > worthwhile
    if not promising or positive[-1] < DEEPEST * positive[0]:
        return np.empty(0)
    count = MORE_IF_LARGE if _is_large(solver) else MORE
    return positive[-1] * step ** np.arange(1, count + 1)


def _tying(costs: Array) -> float:
    """The highest cost that equals the lowest to within rounding."""
    least, first = costs.min(), costs[0] if np.isfinite(costs[0]) else 0.0
    return float(least + TIE * abs(least) + TIE**2 * abs(first))


def lowest(costs: Array) -> int:
    """The first place whose cost is the lowest to within rounding."""
    return int(np.argmax(costs <= _tying(costs)))


def pick(curves: list[Curve]) -> tuple[int, int]:
    """The best curve, and its best place. Penalties that tie go to the smaller model."""
    places = [lowest(curve.costs) for curve in curves]
    order = sorted(range(len(curves)), key=lambda k: (curves[k].sizes[places[k]], -k))
    minima = np.array([curves[k].costs[places[k]] for k in order])
    if not np.isfinite(minima).any():
        raise ValueError(
            "No alpha could be scored. With refit=True, every support has too many columns "
            "for the rows of a fold: add larger alphas, or pass refit=False."
        )
    best = curves[order[int(np.argmax(minima <= minima.min() + TIE * abs(minima.min())))]]
    return first_within(curves, best.solver, _tying(best.costs))


def first_within(curves: list[Curve], solver: PenalizedSolver, cost: float) -> tuple[int, int]:
    """The curve and the place of a penalty's largest alpha, and then blend, within some cost."""
    reached = {k: curve.costs <= cost for k, curve in enumerate(curves) if curve.solver is solver}
    place, last = min((int(own.argmax()), -k) for k, own in reached.items() if own.any())
    return -last, place


def whole_path(solver: PenalizedSolver, grid: Array, previous: Curve | None) -> tuple[Path, Array]:
    """The path on all rows, and the support at each alpha."""
    start = previous.path.last_penalized().full(0, solver.problem.width) if previous else None
    path = solver.path(grid, start)
    return path, supports_of(solver, path)


def grid_columns(curves: list[Curve], **figures: list[Array]) -> dict[str, Array]:
    """The columns of a table with a row for each alpha of each curve."""
    alphas = [curve.path.alphas for curve in curves]
    ratios = [np.full(len(curve.sizes), curve.solver.penalty.L1_wt) for curve in curves]
    columns = {"alpha": alphas, "L1_wt": ratios}
    if curves[0].blend is not None:
        columns["blend"] = [np.full(len(curve.sizes), curve.blend) for curve in curves]
    return {name: np.concatenate(own) for name, own in (columns | figures).items()}
