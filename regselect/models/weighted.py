"""Weighted least squares, under statsmodels' names."""

from typing import Any, ClassVar

from regselect._typing import Array, Data, Matrix
from regselect.design.sample import Sample
from regselect.design.schema import Schema
from regselect.families.base import Family
from regselect.models.classes import OLS
from regselect.results.least_squares import LeastSquaresResults
from regselect.results.prediction import Prediction


class WeightedResults(LeastSquaresResults):
    def get_prediction(
        self, exog: Data = None, *, weights: Data = None, **rows: Data
    ) -> Prediction:
        """As for other results, with ``weights`` for ``var_weights``."""
        return super().get_prediction(exog, **_renamed(weights, rows))


class WLS(OLS):
    """Weighted least squares. See `Model` for the other parameters.

    Parameters
    ----------
    weights : array_like or str, optional
        Each row's precision, which `OLS` calls ``var_weights``. Sampling weights belong in
        ``prob_weights``.

    Examples
    --------
    >>> fit = rs.WLS([1, 3, 2, 6], [0, 1, 2, 3], weights=[1, 1, 4, 1]).fit()
    >>> round(float(fit.params["x1"]), 4)
    1.1316
    """

    arguments = (*OLS.arguments, "weights")
    results_class: ClassVar[Any] = WeightedResults

    def __init__(
        self, endog: Data, exog: Data = None, weights: Data = None, **options: Any
    ) -> None:
        super().__init__(endog, exog, weights=weights, **options)

    def _read_options(self, options: dict[str, Any]) -> tuple[Family, dict[str, Data]]:
        return super()._read_options(_renamed(options.pop("weights", None), options))

    def _observe(self, family: Family, schema: Schema, exog: Matrix, sample: Sample) -> None:
        if len(sample.response) > 1:
            raise ValueError("WLS takes one response. For several, use OLS with var_weights.")
        super()._observe(family, schema, exog, sample)

    @property
    def weights(self) -> Array:
        return self.dataset.obs.precision.copy()


def _renamed(weights: Data, options: dict[str, Any]) -> dict[str, Any]:
    if weights is None:
        return options
    if options.get("var_weights") is not None:
        raise ValueError("weights and var_weights are two names for one thing. Pass only one.")
    return options | {"var_weights": weights}
