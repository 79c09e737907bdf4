"""The results of a Cox model."""

import numpy as np
import pandas as pd

from regselect._typing import Data
from regselect.design import frames
from regselect.families.cox import Cox
from regselect.results.results import Results


class SurvivalResults(Results):
    """`Results` with hazard ratios and survival curves."""

    family: Cox

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.training:
            # The estimate's own linear predictor may come from centred columns.
            rows = self._new_rows(None)
            eta = self._linear(rows.exog) + rows.offset
            self.training["baseline"] = self.family.baseline(self.model.dataset.obs, eta)

    @property
    def hazard_ratios(self) -> pd.Series:
        return np.exp(self.params)

    def _fit_facts(self) -> dict[str, object]:
        return {"No. Events": f"{self.context.sample_size:g}", **super()._fit_facts()}

    def _coefficient_table(self, alpha: float) -> pd.DataFrame:
        coefficients = super()._coefficient_table(alpha)
        with np.errstate(over="ignore"):
            coefficients.insert(1, "HR", np.exp(coefficients["coef"]))
            if not (self.shrunken or self.tests_withheld):
                coefficients.iloc[:, -2:] = np.exp(coefficients.iloc[:, -2:])
        return coefficients

    def predict_survival(
        self, exog: Data = None, times: Data = None, *, strata: Data = None, offset: Data = None
    ) -> pd.DataFrame:
        """The probability of surviving past each time.

        Parameters
        ----------
        exog, offset
            As in `predict`.
        times : array_like, optional
            By default, every event time of the training rows. A curve stays level after its last.
        strata : array_like or str, optional
            For the new rows. By default they are read from the column that training used.

        Returns
        -------
        DataFrame
            A row for each row of ``exog``, and a column for each time.
        """
        matrix, total, index = self._new_rows(exog, offset, None)
        eta = (self._linear(matrix) + total)[0]
        if exog is None:
            codes = self.model.dataset.obs.extra["stratum"]
        elif (labels := self.model.schema.argument_for("strata", exog, strata, len(eta))) is None:
            codes = np.zeros(len(eta), dtype=int)
        else:
            found, levels = pd.factorize(frames.tidy(labels))
            codes = frames.recode(found, levels.tolist(), list(self.family.strata), "strata")
        curves = self.training["baseline"]
        if times is None:
            times = np.unique(np.concatenate([at for at, _ in curves]))
        times = np.atleast_1d(times)
        if pd.isna(times).any():
            raise ValueError("times has missing values.")
        hazards = [np.r_[-np.inf, logs][at.searchsorted(times, "right")] for at, logs in curves]
        hazards.append(np.full(len(times), np.nan))  # for a missing stratum
        with np.errstate(over="ignore"):
            survival = np.exp(-np.exp(np.array(hazards)[codes] + eta[:, None]))
        return pd.DataFrame(survival, index=index, columns=pd.Index(times, name="time"))
