"""The third layer of `Results`: its predictions and residuals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from regselect._checks import check_choice
from regselect._typing import Array, Data, Labelled
from regselect.design import frames
from regselect.design.predictors import Predictors
from regselect.families.absorbed import Absorbing
from regselect.families.observations import Observations
from regselect.results import prediction
from regselect.results.fixed_effects import FixedEffects
from regselect.results.inference.evidence import Evidence
from regselect.results.prediction import NewRows
from regselect.results.selection import Selection
from regselect.results.with_tests import WithTests


class WithPredictions(WithTests):
    """A fit that predicts new rows and its own."""

    def predict(
        self, exog: Data = None, which: str = "mean", *, offset: Data = None, exposure: Data = None
    ) -> Labelled | Array:
        """Predict new rows, or the training rows.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            A frame needs only the selected variables. A row that lacks one gives NaN.
            A Dask frame gives a lazy Dask series.
        which : {"mean", "linear", "prob", "class"}
            ``"prob"`` has a column for each class.
        offset, exposure : array_like or str, optional
            For the new rows. By default they are read from the columns that training used.

        Returns
        -------
        Series, DataFrame or ndarray
            With the index of ``exog``, if it has one.
        """
        check_choice("which", which, ("mean", "linear", "prob", "class"))
        if frames.is_dask(exog):
            if np.ndim(offset) or np.ndim(exposure):
                raise ValueError("On a Dask frame, offset and exposure are columns' names.")
            light = self.for_prediction()
            each = partial(light.predict, which=which, offset=offset, exposure=exposure)
            return exog.map_partitions(each, meta=each(exog._meta))
        rows = self._new_rows(exog, offset, exposure)
        eta = self._eta(rows)
        if (effects := self.model.schema.effects) and exog is None:
            eta = self.estimate.eta.copy()  # It has the digits that a column's large mean cancels.
        elif effects:
            eta += self._effects().of_new_rows(effects, self._as_rows(exog))
        return prediction.predict(self.family, eta, which, rows.index)

    def get_prediction(
        self,
        exog: Data = None,
        *,
        offset: Data = None,
        exposure: Data = None,
        var_weights: Data = None,
    ) -> prediction.Prediction:
        """Predicted means with standard errors and intervals.

        The arguments are `predict`'s. ``var_weights`` are read as ``offset`` is, and set the
        width of the intervals for new observations.
        """
        self._refuse_effects("get_prediction needs the errors of the fixed effects")
        rows = self._new_rows(exog, offset, exposure)
        precision = partial(prediction.precision, self.model, exog, var_weights, rows.exog.rows)
        return replace(self._means(rows), precision=precision)

    def for_prediction(self) -> Self:
        """A copy that holds only what `predict` needs for new rows, to send to workers."""
        fit = self.estimate
        return replace(
            self,
            model=self.model.without_rows(),
            estimate=replace(fit, eta=fit.eta[:, :0], root=None, effective=fit.df),
            covariance=None,
            context=replace(self.context, has_data=False),
            selection=Selection(None, self.selection.columns, ""),
            evidence=Evidence(),
        )

    def _as_rows(self, exog: Data) -> Data:
        return frames.as_rows(exog, self._candidates + len(self.model.schema.effects))

    def _new_rows(self, exog: Data, offset: Data = None, exposure: Data = None) -> NewRows:
        if exog is None:
            self._need_data()
        else:
            exog = self._as_rows(exog)
        return NewRows.of(self.model, self._columns, exog, offset, exposure)

    def _linear(self, exog: Predictors) -> Array:
        """The linear predictor of the selected columns, by output and row, without the offset."""
        intercepts, slopes = self.layout.split(self.estimate.coef)
        return exog.times(intercepts, slopes[self._columns])

    def _eta(self, rows: NewRows) -> Array:
        """`_linear`, with the offset."""
        return self._linear(rows.exog) + rows.offset

    def _means(self, rows: NewRows) -> prediction.Prediction:
        """The means of some coded rows, with their errors."""
        cov, eta = self._need_covariance().matrix, self._eta(rows)
        columns = rows.exog.suited().design(self.model.dataset.intercept)
        means = prediction.delta_method(self.family, eta, columns, cov, self.scale)
        return replace(means, df=self._wald.df, index=rows.index)

    # Absorbed effects

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each absorbed effect, its value at each level. The first holds the constant."""
        effects = self.model.schema.effects
        return self._effects().labelled(effects) if effects else {}

    def _effects(self) -> FixedEffects:
        if "effects" not in self.training:
            assert isinstance(self.family, Absorbing)
            effects, obs = self.model.schema.effects, self.model.dataset.obs
            eta = self._eta(NewRows.of(self.model, self._columns, None, None, None))
            self.training["effects"] = FixedEffects.of(effects, self.family, obs, eta)
        return self.training["effects"]

    # The training rows

    @property
    def fittedvalues(self) -> Labelled:
        """The fitted means. Under a link they are on the scale of the response."""
        return self.predict(which="mean")

    @property
    def mu(self) -> Array:
        """`fittedvalues`, without labels."""
        self._need_data()
        return np.asarray(self.fittedvalues)

    @property
    def resid(self) -> Labelled:
        """The response less the fitted mean. For a Cox model, martingale residuals."""
        return self._by_row(self.family.residuals)

    @property
    def resid_response(self) -> Labelled:
        """Another name for `resid`."""
        return self.resid

    @property
    def resid_pearson(self) -> Labelled:
        """`resid` over its deviation at a scale of one, or in `OLS` at the estimated scale."""
        return self._by_row(self.family.pearson_residuals)

    @property
    def resid_deviance(self) -> Labelled:
        """The roots of each row's deviance, with the signs of `resid` if it has one column."""
        return self._by_row(self.family.deviance_residuals)

    def _by_row(self, figure: Callable[[Observations, Array], Array]) -> Labelled:
        self._need_data()
        values = figure(self.model.dataset.obs, self.estimate.eta)
        return prediction.labelled(values, self.model.rows.index, self.family)

    @property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals, at a scale of one."""
        self._need_data()
        return self.family.pearson_chi2(self.model.dataset.obs, self.estimate.eta)

    def pred_table(self, threshold: float | None = None) -> Data:
        """The weighted counts of the training rows, by observed and by predicted class.

        Of two classes, the second is predicted above ``threshold``, which is 0.5 by default.
        """
        self._need_data()
        obs, eta = self.model.dataset.obs, self.estimate.eta
        return prediction.confusion(self.family, obs, eta, threshold)
