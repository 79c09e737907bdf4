"""The results of a discriminant."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import stats

from regselect._checks import listing
from regselect._typing import Array, Data, Labelled
from regselect.families.discriminant import Discriminant
from regselect.results.display.tables import Table, frame_table
from regselect.results.inference.covariance import Covariance
from regselect.results.inference.wald import NoInference
from regselect.results.results import Results


class DiscriminantResults(Results):
    """`Results` of a classifier. ``predict`` gives labels, and ``fittedvalues`` posteriors.

    ``params`` are the canonical coefficients, which turn a row into its `scores`: a Series for
    two classes, and otherwise a frame with the columns LD1, LD2 and so on. They have no
    standard errors.

    Attributes
    ----------
    priors : Series
        The prior probability of each class.
    error_rate : float
        The share of the *training* rows that are misclassified.
    """

    family: Discriminant
    has_tests: ClassVar[bool] = False
    _estimates_title = "Canonical coefficients"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.training:
            family, obs = self.family, self.model.dataset.obs
            predicted = family.probabilities(self.estimate.eta).argmax(axis=0)
            counts = _confusion_table(family, family.labels(obs), predicted, obs.weights)
            self.training["training_confusion"] = counts

    @property
    def error_rate(self) -> float:
        counts = self.training["training_confusion"].to_numpy()
        return float((counts.sum() - counts.trace()) / counts.sum())

    @property
    def priors(self) -> pd.Series:
        return pd.Series(np.exp(self.family.log_priors), list(self.family.classes), name="prior")

    @property
    def _axes(self) -> list[str]:
        return [f"LD{k + 1}" for k in range(self.family.outputs)]

    @property
    def _canonical(self) -> Array:
        """The coefficients of the discriminant scores, with the intercept first."""
        coef = self.estimate.coef
        return np.vstack([coef[0] - self.family.origin, coef[1:]]) @ self.family.rotation

    def _by_axis(self, values: Array, index: Iterable[Hashable] | None) -> Labelled:
        if values.shape[1] == 1:
            return pd.Series(values[:, 0], index)
        return pd.DataFrame(values, index, self._axes)

    @property
    def params(self) -> Labelled:
        """The canonical coefficients."""
        layout = replace(self.layout, outputs=tuple(self._axes))
        return layout.labelled(layout.to_user(self._canonical.ravel()))

    def _need_covariance(self) -> Covariance:
        raise NoInference(
            "Discriminant coefficients have no standard errors or p-values. For those, fit "
            "Logit or MNLogit to the selected columns."
        )

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom of each coded score."""
        return self.nobs - self.estimate.df / self.family.outputs

    @property
    def wilks_lambda(self) -> float:
        """The share of the coded classes' generalized variance that is left unexplained."""
        return float(np.exp(-self.llr / self.nobs))

    @property
    def prsquared(self) -> float:
        """One less Wilks' lambda. McFadden's measure does not suit a joint likelihood."""
        return 1 - self.wilks_lambda

    @property
    def llr_pvalue(self) -> float:
        """Bartlett's test that the classes have equal means. It takes the columns as given."""
        if self.shrunken:
            raise NoInference("A shrunken fit has no p-values. Pass refit=True.")
        size = self.df_model / self.family.outputs + len(self.family.classes)
        return float(stats.chi2.sf(self.llr * (1 - (1 + size / 2) / self.nobs), self.df_model))

    def predict(
        self, exog: Data = None, which: str = "class", *, offset: Data = None, exposure: Data = None
    ) -> Labelled | Array:
        """Classify new rows, or the training rows.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            A frame needs only the selected variables. A row that lacks one gives NaN.
        which : {"class", "prob", "mean", "linear"}
            Labels, posterior probabilities (``"prob"`` and ``"mean"``), or discriminant scores.
        offset, exposure : None
            A discriminant has neither.

        Returns
        -------
        Series, DataFrame or ndarray
            With the index of ``exog``, if it has one.
        """
        if offset is not None or exposure is not None:
            raise ValueError("A discriminant takes no offset or exposure.")
        if which != "linear":
            return super().predict(exog, which)
        values, index = self._variates(exog)
        scores = self._by_axis(values, index)
        return scores.to_numpy() if index is None else scores

    def _variates(self, exog: Data) -> tuple[Array, pd.Index | None]:
        matrix, _, index = self._new_rows(exog)
        return self.family.variates(self._linear(matrix)).T, index

    def scores(self, exog: Data = None) -> pd.DataFrame:
        """The discriminant scores of new rows, or of the training rows.

        They have unit variance within classes (for `RFDA`, with the ridge counted in), and LD1
        separates the classes most. An axis that too few columns are selected to span is zero.

        Parameters
        ----------
        exog : DataFrame or array_like, optional

        Returns
        -------
        DataFrame
            A column for each class but one.
        """
        return pd.DataFrame(*self._variates(exog), self._axes)

    def confusion(self, exog: Data = None, endog: Data = None) -> pd.DataFrame:
        """Count the rows by their observed and their predicted class.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            New rows. By default, the training rows. Incomplete rows are not counted.
        endog : array_like or str, optional
            Their classes, or the name of that column. A Series is aligned by its index.

        Returns
        -------
        DataFrame
        """
        if exog is None and endog is None:
            return self.training["training_confusion"].copy()
        if exog is None or endog is None:
            raise ValueError("Pass both the new rows and their classes, or neither.")
        known = pd.Index(self.family.classes)
        predicted = known.get_indexer(self.predict(exog))
        labels: Data = self.model.schema.argument_for("endog", exog, endog, len(predicted))
        observed = known.get_indexer(labels)
        if len(unseen := labels[(observed < 0) & labels.notna()].unique()):
            raise ValueError(f"These classes were not in the training rows: {listing(unseen)}.")
        both = (observed >= 0) & (predicted >= 0)
        return _confusion_table(self.family, observed[both], predicted[both], np.ones(both.sum()))

    def _fit_facts(self) -> dict[str, object]:
        return {
            "Training error": f"{self.error_rate:.4f}",
            "Wilks' lambda": f"{self.wilks_lambda:.4g}",
            "Log-Likelihood": self.llf,
        }

    def _tables(self, alpha: float) -> list[Table]:
        counts = self.confusion()
        classes = pd.DataFrame({"prior": self.priors, "count": counts.sum(axis=1)})
        classes = classes.join(counts.rename(columns="as {}".format)).rename_axis("class")
        tables = {"Classes, and how the training rows are classified": classes}
        return [frame_table(t, title) for title, t in (tables | self._coefficient_tables()).items()]

    def _caveats(self) -> list[str]:
        return ["The training error understates the error on new rows."]

    def _coefficient_tables(self) -> dict[str, pd.DataFrame]:
        table = pd.DataFrame(self.params).set_axis(self._axes, axis=1)
        return {self._estimates_title: table[table.any(axis=1)] if self.shrunken else table}


def _confusion_table(
    family: Discriminant, observed: Array, predicted: Array, weights: Array
) -> pd.DataFrame:
    """The weight of each pair of an observed and a predicted class code."""
    classes, size = pd.Index(family.classes), len(family.classes)
    counts = np.bincount(observed * size + predicted, weights, size**2).reshape(size, size)
    counts = counts.astype(int) if (counts == counts.round()).all() else counts
    return pd.DataFrame(counts, classes.rename("observed"), classes.rename("predicted"))
