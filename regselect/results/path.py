"""The coefficients along a path of alphas."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from regselect import plots
from regselect._cached import cached_property
from regselect._checks import listing
from regselect._typing import Array, Axes, Figure
from regselect.design.layout import Layout
from regselect.design.schema import Schema
from regselect.results.display.tables import Displayed, Summary, frame_table
from regselect.results.storage import Saveable
from regselect.solvers.penalized import PATH_TOLERANCE, Path, PenalizedSolver


@dataclass(repr=False, eq=False)
class PathResults(Saveable, Displayed):
    """Penalized fits at decreasing alphas.

    Attributes
    ----------
    alphas : ndarray
    L1_wt : float
    kkt_residual : ndarray
        By alpha, the violation of the optimality conditions, as a share of the null model's
        largest gradient.
    """

    title: str
    alphas: Array
    L1_wt: float
    kkt_residual: Array
    layout: Layout
    columns: Array  # those that are ever non-zero
    slopes: Array  # by alpha, by each of those columns, and by output
    intercepts: Array
    scale: Array  # what each of those columns was divided by
    #: The columns of each named group.
    groups: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, schema: Schema, solver: PenalizedSolver, path: Path) -> "PathResults":
        problem, penalty, family = solver.problem, solver.penalty, solver.family
        intercepts, slopes = problem.restore(path.coefs, path.columns)
        if family.free_outputs.start:
            intercepts = intercepts - intercepts.mean(axis=1, keepdims=True)
        columns, layout = problem.original(path.columns), family.layout(schema, shrunken=True)
        fits = (columns, slopes, intercepts, problem.scale[columns], penalty.grouping.named)
        return cls(penalty.title, path.alphas, penalty.L1_wt, path.residuals, layout, *fits)

    @property
    def names(self) -> list[str]:
        return self.layout.columns

    @property
    def classes(self) -> tuple[object, ...]:
        return self.layout.outputs

    @property
    def converged(self) -> bool:
        """Whether every fit meets its optimality conditions."""
        return bool((self.kkt_residual <= PATH_TOLERANCE).all())

    @property
    def sizes(self) -> Array:
        """The number of non-zero columns at each alpha."""
        return self.slopes.any(axis=2).sum(axis=1)

    @cached_property
    def params(self) -> pd.DataFrame:
        """A row for each alpha. With several classes, the columns are by class and then name."""
        layout, index = self.layout, pd.Index(self.alphas, name="alpha")
        coefs = np.zeros((len(index), len(layout.labels), len(layout.outputs)))
        coefs[:, : layout.first] = self.intercepts[:, None]
        coefs[:, layout.first + self.columns] = self.slopes
        return pd.DataFrame(layout.to_user(coefs.reshape(len(index), -1)), index, layout.index)

    def summary(self) -> Summary:
        """The alphas at which columns, or named groups, enter and leave."""
        names = np.array(self.names, dtype=object)
        for name, columns in self.groups.items():
            names[columns] = name
        active = (
            pd.DataFrame(self.slopes.any(axis=2).T).groupby(names[self.columns], sort=False).any()
        )
        changes = np.diff(active.to_numpy(int).T, axis=0, prepend=0)
        events = [
            listing((("+" if c > 0 else "-") + name for c, name in zip(row, active.index) if c), 6)
            for row in changes
        ]
        table = pd.DataFrame({"alpha": self.alphas, "size": self.sizes, "change": events})
        notes = [] if self.converged else ["Some of the fits did not converge."]
        return Summary([frame_table(table[changes.any(axis=1)], f"{self.title} path", 40)], notes)

    def plot(self, ax: Axes = None) -> Figure:
        """Draw the coefficient paths, and return the Figure."""
        return plots.draw(self, "path", ax)

    def __repr__(self) -> str:
        span = f"{len(self.alphas)} alphas from {self.alphas[0]:.4g} to {self.alphas[-1]:.4g}"
        return f"<{self.title} path: {span}, up to {self.sizes.max()} of {len(self.names)} columns>"
