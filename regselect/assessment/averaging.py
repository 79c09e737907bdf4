"""Model averaging over the best subsets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from regselect import plots
from regselect._cached import cached_property
from regselect._checks import check_choice
from regselect._threads import with_serial_blas
from regselect._typing import Array, Axes, Data, Figure, Labelled
from regselect.criteria import INFORMATION_CRITERIA
from regselect.models.base import Model
from regselect.results.display.tables import Displayed, Summary, frame_table
from regselect.results.inference.wald import Wald, flattened
from regselect.results.pooled import PooledResults
from regselect.results.prediction import likeliest
from regselect.results.results import Results
from regselect.results.storage import Saveable


@dataclass(eq=False, repr=False)
class AveragedResults(Saveable, Displayed):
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

    fits: list[Results]
    criterion: str

    @property
    def title(self) -> str:
        kind = type(self.fits[0].model).__name__
        return f"{kind}, {self.criterion.upper()} average of {len(self.fits)} models"

    @cached_property
    def models(self) -> pd.DataFrame:
        values = np.array([getattr(fit, self.criterion) for fit in self.fits])
        terms = [tuple(fit.selected_terms) for fit in self.fits]
        columns = {self.criterion: values, "weight": special.softmax(-values / 2), "terms": terms}
        return pd.DataFrame(columns, pd.RangeIndex(1, len(values) + 1, name="rank"))

    @property
    def weights(self) -> pd.Series:
        return self.models["weight"]

    @property
    def term_weights(self) -> pd.Series:
        candidates = pd.Index(self.fits[0].context.terms)
        shares = self._mean([candidates.isin(own) for own in self.models["terms"]]).clip(max=1.0)
        weights = pd.Series(shares, candidates, name="weight")
        return weights.sort_values(ascending=False, kind="stable")

    @cached_property
    def _estimates(self) -> list[Labelled]:
        labels, used = self.fits[0].context.labels, {k for f in self.fits for k in f.params.index}
        extras = self.fits[0].params.index.difference(labels, sort=False)
        index = [label for label in labels if label in used] + list(extras)
        return [fit.params.reindex(index, fill_value=0.0) for fit in self.fits]

    @cached_property
    def params(self) -> Labelled:
        return self._mean(self._estimates)

    @cached_property
    def bse(self) -> Labelled:
        errors = [fit.bse.reindex(self.params.index).fillna(0.0) for fit in self.fits]
        squares = [s**2 + (b - self.params) ** 2 for s, b in zip(errors, self._estimates)]
        return self._mean(squares) ** 0.5

    @property
    def params_full(self) -> Labelled:
        return self.params.reindex(self.fits[0].context.labels, fill_value=0.0)

    @property
    def selected(self) -> list[str]:
        chosen = {name for fit in self.fits for name in fit.selected}
        return [label for label in self.params.index if label in chosen]

    @property
    def _wald(self) -> Wald:
        return Wald(flattened(self.params), np.diag(flattened(self.bse) ** 2), None)

    def _mean(self, values: list[Labelled]) -> Labelled:
        return sum(weight * value for weight, value in zip(self.weights, values))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Normal intervals from the unconditional standard errors. They are approximate."""
        return self._wald.intervals(alpha)

    def predict(self, exog: Data = None, which: str = "mean", **per_row: Data) -> Labelled | Array:
        """The weighted mean of the models' predictions. The arguments are `Results.predict`'s."""
        if which != "class":
            return self._mean([fit.predict(exog, which, **per_row) for fit in self.fits])
        probabilities = self.predict(exog, "prob", **per_row)
        index = getattr(probabilities, "index", None)
        return likeliest(self.fits[0].family, np.asarray(probabilities).T, index)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The averaged coefficients, the weight of each term, and the models."""
        frame = self._wald.table(alpha)
        tables = [
            frame_table(frame.drop(columns=["z", "P>|z|"]), self.title, len(frame)),
            frame_table(self.term_weights.to_frame(), "Weight of each term"),
            frame_table(self.models, "Models", 10),
        ]
        notes = ["The standard errors include the variance between these models."]
        notes += self.fits[0].family.extras_notes
        if len(self.fits) > 1 and (least := self.weights.min()) > 0.01:
            notes.append(
                f"The last model still has a weight of {least:.2f}, so those beyond it may "
                "matter. Raise Bruteforce's top to include them."
            )
        return Summary(tables, notes)

    def plot(self, kind: str = "weights", ax: Axes = None) -> Figure:
        """Draw the terms' ``"weights"`` or the ``"coefficients"``, and return the Figure."""
        return plots.draw(self, kind, ax)

    def remove_data(self) -> None:
        """Forget the training rows."""
        self.fits = [fit._bare() for fit in self.fits]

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
    if not results.has_tests:
        raise ValueError("Discriminants have no common scale to average on. Use Logit or MNLogit.")
    if isinstance(results, PooledResults):
        raise ValueError("Pooled results cannot be averaged. Average a search of each frame.")
    searched = results.selection.model if model is None else model
    if searched is None:
        raise ValueError("These results no longer hold the model that was searched. Pass model=.")
    if not isinstance(searched, Model) or searched.exog_names != results.context.labels:
        raise ValueError("model is not the one that was searched: its columns differ.")
    errors = results.cov_type, results._need_covariance().options
    fits = [searched.refit(own).with_covariance(*errors) for own in results.top_columns]
    if fits[0].context.response_digest != results.context.response_digest:
        raise ValueError("model is not the one that was searched: its response differs.")
    found, given = results.context, fits[0].context
    if (found.groups_digest, found.weights_digest) != (given.groups_digest, given.weights_digest):
        raise ValueError("model is not the one that was searched: its groups or weights differ.")
    if not np.isfinite(min(getattr(fit, criterion) for fit in fits)):
        raise ValueError(f"The best {criterion.upper()} is not finite, so there are no weights.")
    return AveragedResults(fits, criterion)
