"""What a selector found."""

import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from regselect._cached import Deferred
from regselect._typing import Array
from regselect.design.predictors import Predictors
from regselect.design.rows import Rows
from regselect.design.schema import Schema
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.results.interop.counterparts import Recipe
from regselect.results.path import PathResults
from regselect.solvers.estimate import Estimate
from regselect.solvers.problem import Dataset

#: The seconds that a summary or a save gives to each figure that has not been computed yet.
BUDGET = 2.0


@dataclass(frozen=True)
class Candidates:
    """All the columns of a model, as those restricted from it remember them. None is copied."""

    schema: Schema
    exog: Predictors
    #: The rows of ``exog`` that the model has, if not all.
    rows: Array | None = None

    def take(self, rows: Array) -> "Candidates":
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def beside(self, dataset: Dataset) -> Dataset:
        """A restricted model's data, with every candidate column."""
        return replace(dataset, exog=self.exog.part(self.rows))


class ModelLike(Protocol):
    """What results need of a `Model`, which is built on them."""

    schema: Schema
    dataset: Dataset
    rows: Rows
    uses_t: ClassVar[bool]

    @property
    def candidates(self) -> Candidates: ...
    def counterpart(self, family: Family, obs: Observations, /) -> Recipe: ...
    def facts(self) -> dict[str, str]: ...
    def without_rows(self) -> Self: ...


@dataclass(eq=False, repr=False)
class Findings:
    """The attributes that `Results` takes from its `Selection`, declared for type checkers.

    Where a selection has None, results lack the attribute. So no type here is optional.
    """

    criterion: str = field(init=False)
    method: str = field(init=False)
    scoring: str = field(init=False)
    history: pd.DataFrame = field(init=False)
    models: pd.DataFrame = field(init=False)
    ic_table: pd.DataFrame = field(init=False)
    cv_table: pd.DataFrame = field(init=False)
    fold_scores: pd.DataFrame = field(init=False)
    frequencies: pd.DataFrame = field(init=False)
    failures: pd.DataFrame = field(init=False)
    alpha: float = field(init=False)
    alpha_min: float = field(init=False)
    alpha_1se: float = field(init=False)
    L1_wt: float = field(init=False)
    blend: float = field(init=False)
    blend_min: float = field(init=False)
    blend_1se: float = field(init=False)
    selected_groups: list[str] = field(init=False)
    cv_score: float = field(init=False)
    threshold: float = field(init=False)
    false_bound: float = field(init=False)
    exact: bool = field(init=False)
    top_columns: list[Array] = field(init=False)
    path: PathResults = field(init=False)


FINDINGS = tuple(item.name for item in fields(Findings))


def excerpt(
    title: str, table: Callable[[], pd.DataFrame], columns: list[str], rows: int | None = None
) -> dict[str, pd.DataFrame]:
    """The part of a table that a summary shows, under its title."""
    return {title: table()[columns].iloc[:rows]}


@dataclass(eq=False, repr=False)
class Selection:
    """The columns that a selector chose, and what it has to say about how.

    Parameters
    ----------
    model : Model
        The model whose columns were the candidates.
    columns : array_like
        Those chosen: the names of terms or columns, their positions, or a mask.
    title : str
        The name of the method, for the summary.
    facts, tables, notes
        What the summary adds to its header, below the coefficients, and at its foot.
    picture : str
        The kind that ``plot()`` draws by default.
    keep : tuple of str
        Terms that were fixed before the data were seen. Their ``P adj.`` is not corrected.

    Notes
    -----
    The other fields are the findings of the built-in selectors, which `Results` has as
    attributes. Those that a selector does not make are None.

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> rs.Selection(model, ["ltg", "bmi"], "By hand").selected
    ['bmi', 'ltg']
    """

    model: ModelLike | None
    columns: Array
    title: str = "Selected"  # empty where nothing was selected
    _: KW_ONLY
    facts: dict[str, str] = field(default_factory=dict)
    tables: Deferred[dict[str, pd.DataFrame]] = Deferred(dict)
    notes: list[str] = field(default_factory=list)
    picture: str = "coefficients"
    keep: tuple[str, ...] = ()
    #: The penalized fit to report, in place of a refit of the columns.
    shrunken: Estimate | None = None
    # Searches
    criterion: str | None = None
    history: Deferred[pd.DataFrame | None] = Deferred(None)
    models: Deferred[pd.DataFrame | None] = Deferred(None)
    top_columns: list[Array] | None = None
    exact: bool | None = None
    #: The table, or until it is first read the search for it, which takes a limit in seconds.
    by_size: pd.DataFrame | Callable[[float], pd.DataFrame] | None = None
    # Penalties
    method: str | None = None
    alpha: float | None = None
    L1_wt: float | None = None
    path: PathResults | None = None
    ic_table: Deferred[pd.DataFrame | None] = Deferred(None)
    cv_table: Deferred[pd.DataFrame | None] = Deferred(None)
    fold_scores: pd.DataFrame | None = None
    scoring: str | None = None
    cv_score: float | None = None
    alpha_min: float | None = None
    alpha_1se: float | None = None
    blend: float | None = None
    blend_min: float | None = None
    blend_1se: float | None = None
    selected_groups: list[str] | None = None
    # Stability
    frequencies: pd.DataFrame | None = None
    threshold: float | None = None
    false_bound: float | None = None
    failures: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        if self.model is not None:
            self.columns = self.model.schema.positions(self.columns)

    @property
    def selected(self) -> list[str]:
        """The names of the chosen columns."""
        if self.model is None:
            raise ValueError("This selection no longer holds its model. Read results.selected.")
        return [self.model.schema.names[j] for j in self.columns]

    def findings(self) -> list[str]:
        """The names of the findings that were made, whether or not they were put off."""
        return [name for name in (*FINDINGS, "by_size") if vars(self)[name] is not None]

    def finding(self, name: str, seconds: float = np.inf) -> Any:
        """One of the findings. If it was put off, it is worked out now."""
        if callable(deferred := getattr(self, name)):
            setattr(self, name, deferred(seconds))
        return getattr(self, name)

    def settle(self) -> None:
        """Work out, briefly, what was put off, so that the model is no longer needed."""
        self.finding("by_size", BUDGET)

    def warn(self, message: str) -> None:
        self.notes.append(message)
        warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def __repr__(self) -> str:
        return f"<{self.title or 'No selection'}: {len(self.columns)} columns>"
