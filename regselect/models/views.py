"""A model's data and likelihood, under the names that statsmodels gives them."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
from statsmodels.base.data import ModelData
from statsmodels.base.model import LikelihoodModel

from regselect._cached import cached_property
from regselect._typing import Array, Data, Labelled, Matrix, dense
from regselect.design.rows import Rows
from regselect.design.schema import Schema
from regselect.families.base import Family
from regselect.models.calculus import LikelihoodAt
from regselect.results.interop import bridge
from regselect.results.interop.counterparts import as_given
from regselect.results.interop.pointers import PointsToStatsmodels
from regselect.results.selection import ModelLike
from regselect.solvers.problem import Dataset


class StatsmodelsView(PointsToStatsmodels, LikelihoodModel):
    """What statsmodels' models offer besides fits, derived from a model's three parts."""

    _counterpart_code = "results.to_statsmodels().model"

    #: What the formula learnt; the arrays that solvers see; and which of the user's rows they are.
    schema: Schema
    dataset: Dataset
    rows: Rows

    @property
    def family(self) -> Family:
        return self.dataset.family

    @property
    def nobs(self) -> float:
        """The number of observations, which is the sum of the frequency weights."""
        return self.dataset.obs.nobs

    @property
    def endog(self) -> Array:
        return np.array(self.family.endog(self.dataset.obs))

    @cached_property
    def exog(self) -> Matrix:
        """The design matrix, with the intercept's column."""
        return self.schema.with_constant(self.dataset.exog)

    @property
    def freq_weights(self) -> Array:
        return self.dataset.obs.frequency.copy()

    @property
    def var_weights(self) -> Array:
        return self.dataset.obs.precision / self.dataset.obs.extra.get("trials", 1)

    @property
    def endog_names(self) -> str:
        return self.schema.response

    @property
    def exog_names(self) -> list[str]:
        return self.schema.labels

    @property
    def k_constant(self) -> int:
        return int(self.dataset.intercept)

    def predict(self, *arguments: Data, **options: Data) -> NoReturn:
        """Results predict, and a model does not."""
        raise NotImplementedError(
            "Write results.predict(exog), or for other coefficients "
            "results.to_statsmodels().model.predict(params, exog)."
        )

    def loglike(self, params: Data) -> float:
        """The log-likelihood, with any scale estimated as the results estimate it."""
        return self._likelihood_at(params).loglike()

    def score(self, params: Data) -> Array:
        """The gradient of `loglike`."""
        return self._likelihood_at(params).score()

    def hessian(self, params: Data) -> Array:
        """The Hessian of `loglike`."""
        return self._likelihood_at(params).hessian()

    def information(self, params: Data) -> Array:
        return -self.hessian(params)

    def _likelihood_at(self, params: Data) -> LikelihoodAt:
        return LikelihoodAt(self.schema, self.dataset, params)


class LabelledData(PointsToStatsmodels, ModelData):
    """A model's ``data``. What is as large as the design is built only when it is read."""

    _counterpart_code = "results.to_statsmodels().model.data"

    def __init__(self, model: ModelLike, endog: Array) -> None:
        self._model, self._cache = model, dict[str, object]()
        self.endog, self.k_constant = endog, int(model.dataset.intercept)
        self.xnames, self.ynames = model.schema.labels, model.schema.response
        self.param_names = [*model.schema.labels, *model.dataset.family.extras]

    @property
    def row_labels(self) -> pd.Index:
        return self._model.rows.index

    @property
    def exog(self) -> Array:
        return dense(self._model.schema.with_constant(self._model.dataset.exog))

    @property
    def orig_exog(self) -> pd.DataFrame:
        return pd.DataFrame(self.exog, self.row_labels, self.xnames, copy=True)

    @property
    def orig_endog(self) -> Labelled:
        if (endog := as_given(self.endog, self._model.dataset.obs)).ndim > 1:
            return pd.DataFrame(endog, self.row_labels)
        return pd.Series(endog, self.row_labels, name=self.ynames)

    @property
    def frame(self) -> pd.DataFrame | None:
        """What was given to ``from_formula``. A saved model does not keep it."""
        return self._model.rows.source

    @property
    def model_spec(self) -> Any:
        """patsy's description of the terms, which ``anova_lm`` reads."""
        return bridge.description(self._model)

    design_info = model_spec  # Its name before statsmodels 0.15.
