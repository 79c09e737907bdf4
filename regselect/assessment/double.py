"""Double selection: the effect of named variables among many controls."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from regselect import plots
from regselect._checks import as_tuple, listing
from regselect._threads import with_serial_blas
from regselect._typing import Array, Axes, Data, Figure, dense
from regselect.assessment import procedures
from regselect.assessment.plug_in import PlugInLasso
from regselect.models.base import Model
from regselect.models.classes import OLS
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.results.storage import Saveable
from regselect.results.tables import (
    Displayed,
    Summary,
    facts_table,
    frame_table,
)
from regselect.selection.base import Selector, check_model


@dataclass(eq=False, repr=False)
class DoubleSelectionResults(Saveable, Displayed):
    """The effects of the named columns, with inference that allows for the choice of controls.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        Of the named columns alone.
    controls : list of str
        The controls in the final fit.
    controls_for : dict
        The controls that were chosen for the response, and for each named column.
    results : Results
        The final fit. Its figures for the controls do not allow for their selection.
    """

    title = "OLS, double selection"

    results: Results
    names: list[str]
    controls_for: dict[str, list[str]]

    params = property(lambda self: self.results.params[self.names])
    bse = property(lambda self: self.results.bse[self.names])
    tvalues = property(lambda self: self.results.tvalues[self.names])
    pvalues = property(lambda self: self.results.pvalues[self.names])

    @property
    def controls(self) -> list[str]:
        return [name for name in self.results.selected if name not in self.names]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals at the level ``1 - alpha``."""
        return self.results.conf_int(alpha).loc[self.params.index]

    def summary(self, alpha: float = 0.05) -> Summary:
        """The effects, and the controls that each regression chose."""
        fit = self.results
        candidates = fit._candidates - len(self.params)
        left = {"Dep. Variable": fit.model.schema.response[:28], "Covariance Type": fit.cov_type}
        right = {
            "No. Observations": f"{fit.nobs:.10g}",
            "Controls used": f"{len(self.controls)} of {candidates}",
        }
        frame = fit._wald.table(alpha).loc[self.names]
        notes = [
            f"Controls chosen for {name}: {listing(own) or 'none'}."
            for name, own in self.controls_for.items()
        ]
        notes.append("The figures allow for that choice, provided that few controls matter.")
        tables = [facts_table(self.title, left, right), frame_table(frame, most=len(frame))]
        return Summary(tables, notes + fit.model.rows.notes() + fit.model.schema.notes())

    def plot(self, kind: str = "coefficients", ax: Axes = None) -> Figure:
        """Draw the effects with their intervals, and return the Figure."""
        return plots.draw(self, kind, ax)

    def remove_data(self) -> None:
        """Forget the training rows."""
        self.results = self.results._bare()

    def __repr__(self) -> str:
        return f"<{self.title}: {listing(self.params.index, 6)}, {len(self.controls)} controls>"


@with_serial_blas
def double_selection(
    model: Model,
    names: Data,
    selector: Selector | None = None,
    *,
    keep: Data = (),
    cov_type: str = "HC3",
    cov_kwds: dict[str, Any] | None = None,
) -> DoubleSelectionResults:
    """Estimate the effects of some variables, choosing among the others as controls.

    The controls are those that predict the response, and those that predict any named column
    (Belloni, Chernozhukov and Hansen). One that both selections miss biases the effect little.

    Parameters
    ----------
    model : OLS
    names : str or list of str
        The terms or columns of interest.
    selector : Selector, optional
        By default the lasso with a plug-in penalty that allows for unequal variances.
    keep : str or list of str
        Controls that are always in the final fit.
    cov_type, cov_kwds
        The standard errors, as in `Model.fit`.

    Returns
    -------
    DoubleSelectionResults

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> bool(rs.double_selection(model, "bmi").pvalues["bmi"] < 0.001)
    True
    """
    check_model(model, "double_selection")
    if not isinstance(model, OLS):
        raise TypeError(
            f"double_selection takes an OLS model, not {type(model).__name__}. "
            "split_inference takes the others."
        )
    schema = model.schema
    targets = schema.find(as_tuple(names), "names")
    if not len(targets):
        raise ValueError("names is empty. Name at least one term or column.")
    procedure = PlugInLasso() if selector is None else procedures.read_procedure(selector)
    others = np.setdiff1d(np.arange(len(schema.names)), targets)
    pool = model.with_columns(others)
    regressions = [pool, *(_explaining(model, j, pool) for j in targets)]
    chosen = [
        others[procedures.choose(procedure, own)] if len(others) else others for own in regressions
    ]
    columns = np.unique(np.concatenate([targets, schema.find(as_tuple(keep), "keep"), *chosen]))
    _check_identified(model, targets, columns)
    results = model.results_of(Selection(model, columns, "Double selection")).with_covariance(
        cov_type, cov_kwds
    )
    named = [schema.names[j] for j in targets]
    controls = [[schema.names[j] for j in own] for own in chosen]
    return DoubleSelectionResults(results, named, dict(zip([schema.response, *named], controls)))


def _explaining(model: Model, column: int, predictors: Model) -> Model:
    """The regression of one of ``model``'s columns on those of ``predictors``."""
    obs, values = model.dataset.obs, dense(model.dataset.exog.values[:, [column]])
    obs = replace(obs, y=np.array(values.T, order="C"), offset=np.zeros(len(values)))
    return predictors.with_data(obs=obs)


def _check_identified(model: Model, targets: Array, columns: Array) -> None:
    if len(columns) + model.k_constant >= model.nobs:
        raise ValueError(
            f"The {len(columns)} columns chosen are too many for {model.nobs:g} rows. "
            "Use a selector that chooses fewer."
        )
    for target in targets:
        fit = _explaining(model, target, model.with_columns(columns[columns != target])).fit()
        if fit.deviance <= 1e-14 * fit.null_deviance:
            raise ValueError(
                f"The effect of {model.schema.names[target]!r} cannot be estimated, because it "
                f"is a combination of {listing(fit.selected) or 'the intercept'}."
            )
