"""The results of a model that was fitted to several imputations."""

from functools import cache
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults

from regselect._cached import cached_property
from regselect.results.display.tables import Table, frame_table
from regselect.results.inference.rubin import PooledCovariance, PooledWald
from regselect.results.inference.wald import NoInference
from regselect.results.results import Results
from regselect.results.selection import ModelLike


class PooledResults(Results):
    """`Results` by Rubin's rules. They also have what the results of their kind of model have.

    Figures of fit, such as ``llf`` and ``aic``, are means over the imputations. ``model``,
    and so ``fittedvalues`` and ``resid``, has the mean of the imputed columns, and the first
    frame's response.
    """

    @staticmethod
    def of(model: ModelLike, **parts: Any) -> "PooledResults":
        return _pooled_kind(model.results_class)(model, **parts)  # type: ignore[attr-defined]

    @cached_property
    def _wald(self) -> PooledWald:
        known = self._need_covariance()
        assert isinstance(known, PooledCovariance)
        params = pd.Series(self._vector, self.layout.index)
        spread = known.spread.to_user(self.layout)
        return PooledWald(params, spread.total, known.df, spread=spread)

    @property
    def missing_information(self) -> pd.DataFrame:
        """By coefficient, what the missing values cost.

        ``df`` is Barnard and Rubin's degrees of freedom, ``riv`` the relative increase in
        variance, and ``fmi`` the fraction of missing information.
        """
        return self._wald.information()

    def _slopes_test(self) -> ContrastResults:
        slopes = self._slopes_with_errors()
        if not slopes.size:
            return ContrastResults(F=np.nan, df_num=0, df_denom=np.nan)
        return self.wald_test(np.eye(len(self._vector))[slopes])

    @property
    def fvalue(self) -> float:
        """The pooled Wald statistic of all the slopes."""
        return float(self._slopes_test().fvalue)

    @property
    def f_pvalue(self) -> float:
        return float(self._slopes_test().pvalue)

    @property
    def llr_pvalue(self) -> float:
        raise NoInference("Pooled results have no likelihood-ratio test. Read f_pvalue.")

    def with_covariance(self, cov_type: str | None, cov_kwds: dict[str, Any] | None = None) -> Self:
        if cov_kwds or cov_type not in (None, self.cov_type):
            raise ValueError("Other errors need each fit again. Pass cov_type to rs.pool.")
        return self

    def _need_counterpart(self, *arguments: object, **options: object) -> NoReturn:
        raise ValueError(
            "This needs one completed frame, and pooled results have several. Call it on "
            "model.refit(results.selected), for each of the models."
        )

    to_statsmodels = test_hazards = _need_counterpart

    def compare_lr_test(self, *arguments: object, **options: object) -> NoReturn:
        raise ValueError("Pooled results have Wald tests only. Call wald_test on the larger model.")

    compare_f_test = compare_lr_test

    def _tables(self, alpha: float) -> list[Table]:
        if self.tests_withheld or not len(self._vector):
            return super()._tables(alpha)
        table = self.missing_information
        return [*super()._tables(alpha), frame_table(table, "Missing information", len(table))]


@cache
def _pooled_kind(kind: type[Results]) -> type[PooledResults]:
    return PooledResults if kind is Results else type("PooledResults", (PooledResults, kind), {})
