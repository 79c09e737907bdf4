"""A model's ``data``, from which statsmodels' functions read labels and terms."""

from typing import Any

import pandas as pd
from statsmodels.base.data import ModelData

from regselect._typing import Array, Labelled, dense
from regselect.results.interop import bridge
from regselect.results.interop.counterparts import as_given
from regselect.results.interop.pointers import PointsToStatsmodels
from regselect.results.selection import ModelLike


class LabelledData(PointsToStatsmodels, ModelData):
    """What is as large as the design is built only when it is read."""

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
