"""Model averaging over the best subsets."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regselect import plots
from regselect._checks import check_choice
from regselect._threads import with_serial_blas
from regselect.criteria import INFORMATION_CRITERIA
from regselect.models.base import Model
from regselect.results.inference import flattened, intervals
from regselect.results.prediction import likeliest
from regselect.results.report import Report
from regselect.results.results import Results
from regselect.results.tables import Displayed, Summary, coefficient_frame, frame_table


class AveragedResults(Displayed):
    """A weighted average of models. A model that lacks a column counts as a zero for it.

    Attributes
    ----------
    params, bse : Series or DataFrame
        For the columns of any of the models. The standard errors are unconditional: they add
        the variance between the models to that within them.
    params_full : Series or DataFrame
        For every candidate column.
    selected : list of str
        The columns of any of the models.
    term_weights : Series
        The total weight of the models that have each term, highest first.
    weights : Series
        Of each model, by its rank in the search.
    models : DataFrame
        Each model's terms, criterion and weight.
    fits : list of Results
    """

    def __init__(self, fits: list[Results], criterion: str) -> None:
        self.fits, self.criterion, first = fits, criterion, fits[0]
        self.title = (
            f"{type(first.model).__name__}, {criterion.upper()} average of {len(fits)} models"
        )
        values = np.array([getattr(fit, criterion) for fit in fits])
        if not np.isfinite(values.min()):
            raise ValueError(
                f"The best {criterion.upper()} is not finite, so there are no weights."
            )
        ranks = pd.RangeIndex(1, len(fits) + 1, name="rank")
        self.weights = pd.Series(special.softmax(-values / 2), ranks, name="weight")
        terms = [tuple(fit.selected_terms) for fit in fits]
        self.models = pd.DataFrame({criterion: values, "weight": self.weights, "terms": terms})
        candidates = pd.Index(first.context.terms)
        shares = self._mean([candidates.isin(own) for own in terms]).clip(max=1.0)
        self.term_weights = pd.Series(shares, candidates, name="weight").sort_values(
            ascending=False, kind="stable"
        )
        self._average_coefficients()

    def _average_coefficients(self) -> None:
        labels, used = self.fits[0].context.labels, {k for f in self.fits for k in f.params.index}
        index = [label for label in labels if label in used] + sorted(used - set(labels))
        params = [fit.params.reindex(index, fill_value=0.0) for fit in self.fits]
        self.params = self._mean(params)
        errors = [fit.bse.reindex(index).fillna(0.0) for fit in self.fits]
        spreads = [se**2 + (own - self.params) ** 2 for se, own in zip(errors, params)]
        self.bse = self._mean(spreads) ** 0.5
        self.params_full = self.params.reindex(labels, fill_value=0.0)
        chosen = {name for fit in self.fits for name in fit.selected}
        self.selected = [label for label in labels if label in chosen]

    def _mean(self, values: list[Any]) -> Any:
        return sum(weight * value for weight, value in zip(self.weights, values))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Normal intervals from the unconditional standard errors. They are approximate."""
        return intervals(flattened(self.params), flattened(self.bse), alpha, None)

    def predict(self, exog: Any = None, which: str = "mean", **per_row: Any) -> Any:
        """The weighted mean of the models' predictions. The arguments are `Results.predict`'s."""
        if which != "class":
            return self._mean([fit.predict(exog, which, **per_row) for fit in self.fits])
        probabilities = self.predict(exog, "prob", **per_row)
        index = getattr(probabilities, "index", None)
        return likeliest(self.fits[0].family.classes, np.asarray(probabilities).T, index)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The averaged coefficients, the weight of each term, and the models."""
        params, bse = flattened(self.params), flattened(self.bse)
        frame = coefficient_frame(params, bse, np.nan * bse, self.conf_int(alpha), alpha, "z")
        tables = [
            frame_table(frame.drop(columns=["z", "P>|z|"]), self.title, len(frame)),
            frame_table(self.term_weights.to_frame(), "Weight of each term"),
            frame_table(self.models, "Models", 10),
        ]
        notes = ["The standard errors include the variance between these models."]
        if len(self.fits) > 1 and (least := self.weights.min()) > 0.01:
            notes.append(
                f"The last model still has a weight of {least:.2f}, so those beyond it may "
                "matter. Raise Bruteforce's top to include them."
            )
        return Summary(tables, notes)

    def plot(self, kind: str = "weights", ax: Any = None) -> Any:
        """Draw the terms' ``"weights"`` or the ``"coefficients"``, and return the Figure."""
        return plots.draw(self, kind, ax)

    def __repr__(self) -> str:
        return f"<{self.title}>"


@with_serial_blas
def average(
    results: Results, criterion: str | None = None, model: Model | None = None
) -> AveragedResults:
    """Average the top models of a best-subset search.

    Parameters
    ----------
    results : Results
        From `Bruteforce`, whose ``top`` sets the number of models.
    criterion : {"aic", "aicc", "bic"}, optional
        A model's weight is proportional to ``exp(-criterion / 2)``. By default it is the
        search's own; BIC after a search by EBIC; and AIC after any other.
    model : Model, optional
        The model that was searched. It is needed only after ``load`` or ``remove_data``.

    Returns
    -------
    AveragedResults

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> averaged = rs.average(rs.Bruteforce(top=50).fit(model))
    >>> round(float(averaged.term_weights["bmi"]), 2)
    1.0
    """
    if not isinstance(results, Results) or not hasattr(results, "top_columns"):
        raise TypeError("average takes the results of Bruteforce.")
    if criterion is None:
        own = {"ebic": "bic"}.get(results.criterion, results.criterion)
        criterion = own if own in INFORMATION_CRITERIA else "aic"
    check_choice("criterion", criterion, INFORMATION_CRITERIA)
    if results.family.learns_rule:
        raise ValueError("Discriminants have no common scale to average on. Use Logit or MNLogit.")
    model = results.report.candidates if model is None else model
    if model is None:
        raise ValueError("These results no longer hold the model that was searched. Pass model=.")
    if not isinstance(model, Model) or model.design.labels != results.context.labels:
        raise ValueError("model is not the one that was searched: its columns differ.")
    robust = results.cov_type, results.report.attributes.get("cov_kwds")
    fits = [model.refit(own, Report()).with_covariance(*robust) for own in results.top_columns]
    if fits[0].context.response_digest != results.context.response_digest:
        raise ValueError("model is not the one that was searched: its response differs.")
    return AveragedResults(fits, criterion)
