"""The results of a model of ordered classes."""

import numpy as np
import pandas as pd

from regselect.families.ordinal import Ordinal
from regselect.results.display.tables import Table, frame_table
from regselect.results.inference.wald import Wald
from regselect.results.results import Results


class OrderedResults(Results):
    """`Results` with cut points."""

    family: Ordinal
    _extras_apart = True

    @property
    def thresholds(self) -> pd.Series:
        """The cut points, each named after the classes on its two sides."""
        return pd.Series(self.family.cuts, list(self.family.extras))

    def threshold_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """The cut points, with standard errors and intervals at the level ``1 - alpha``."""
        jacobian, own = self.family.jacobian, slice(len(self.layout.labels), None)
        cov = jacobian @ np.asarray(self._wald.cov)[own, own] @ jacobian.T
        table = Wald(self.thresholds, cov, self._wald.df).table(alpha)
        return table.drop(columns=table.columns[2:4])

    def pred_table(self, threshold: float | None = None) -> pd.DataFrame:
        """As for other results but, as in statsmodels, a frame with totals."""
        table = pd.DataFrame(super().pred_table(threshold))
        table["All"] = table.sum(axis=1)
        table.loc["All"] = table.sum()
        return table

    @property
    def df_resid(self) -> float:
        return self.nobs - self.estimate.df

    def _tables(self, alpha: float) -> list[Table]:
        bare = self.shrunken or self.tests_withheld
        cuts = self.thresholds.to_frame("coef") if bare else self.threshold_table(alpha)
        slopes = super()._tables(alpha) if self.selected else []
        return [*slopes, frame_table(cuts, "Thresholds", len(cuts))]
