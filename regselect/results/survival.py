"""The results of a Cox model."""

from typing import Any

import numpy as np
import pandas as pd

from regselect._checks import check_choice
from regselect._typing import Array, dense
from regselect.design import frames
from regselect.families.cox import Cox
from regselect.results.results import Results


class SurvivalResults(Results):
    """`Results` with hazard ratios and survival curves."""

    family: Cox

    @property
    def hazard_ratios(self) -> pd.Series:
        return np.exp(self.params)

    def _fit_facts(self) -> dict[str, Any]:
        return {"No. Events": f"{self.context.sample_size:g}", **super()._fit_facts()}

    def _robust_covariance(
        self, cov_type: str, cov_kwds: dict[str, Any]
    ) -> tuple[Array, dict[str, Any]]:
        """Lin and Wei's sandwich. statsmodels' takes no weights, and ignores Efron's rule."""
        check_choice("A Cox model's cov_type", cov_type, ("nonrobust", "HC0", "cluster"))
        dataset, bread = self.model.dataset, self.model.fit().estimate.cov
        assert bread is not None
        if cov_type == "nonrobust":
            return bread, {}
        obs, exog = dataset.obs, dense(dataset.exog)
        scores = self.family.score_residuals(obs, self.estimate.eta, exog) * obs.weights[:, None]
        if cov_type == "cluster":
            scores = pd.DataFrame(scores).groupby(cov_kwds["groups"]).sum().to_numpy()
        else:
            scores /= np.sqrt(obs.frequency)[:, None]
        influence = scores @ np.nan_to_num(bread)
        return np.where(np.isnan(bread), np.nan, influence.T @ influence), {}

    def _robust_options(self, cov_type: str, cov_kwds: dict[str, Any], rows: int) -> dict[str, Any]:
        return {"groups": cov_kwds["groups"] if cov_type == "cluster" else np.arange(rows)}

    def predict_survival(
        self, exog: Any = None, times: Any = None, *, strata: Any = None, offset: Any = None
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
        elif (labels := self.design.argument_for("strata", exog, strata, len(eta))) is None:
            codes = np.zeros(len(eta), dtype=int)
        else:
            found, levels = pd.factorize(frames.tidy(labels))
            codes = frames.recode(found, levels.tolist(), list(self.family.strata), "strata")
        curves = self.report.attributes["baseline"]
        times = (
            np.unique(np.concatenate([c[0] for c in curves]))
            if times is None
            else np.atleast_1d(times)
        )
        if pd.isna(times).any():
            raise ValueError("times has missing values.")
        hazards = [
            np.append(-np.inf, logs)[np.searchsorted(at, times, side="right")]
            for at, logs in curves
        ]
        hazards.append(np.full(len(times), np.nan))  # for a missing stratum
        with np.errstate(over="ignore"):
            survival = np.exp(-np.exp(np.array(hazards)[codes] + eta[:, None]))
        return pd.DataFrame(survival, index=index, columns=pd.Index(times, name="time"))
