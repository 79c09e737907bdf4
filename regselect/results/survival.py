"""The results of a Cox model."""

import numpy as np
import pandas as pd

from regselect._threads import with_serial_blas
from regselect._typing import Array, Data, Matrix, dense
from regselect.design import frames
from regselect.design.specials import strata_of
from regselect.families.cox import Cox
from regselect.results.concordance import count_pairs
from regselect.results.inference import curves
from regselect.results.inference.hazards import Transform, hazard_tests
from regselect.results.inference.wald import NoInference, critical_value
from regselect.results.results import Results
from regselect.results.selection import FINDINGS
from regselect.solvers.factored import batches
from regselect.solvers.influence import COPIES

_WITHHELD = "No tests or intervals are shown, as they would ignore the selection. See the summary."


class SurvivalResults(Results):
    """`Results` with hazard ratios and survival curves."""

    family: Cox

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.training:
            obs = self.model.dataset.obs
            self.training["baseline"] = self.family.baseline(obs, self._training_eta())

    def _training_eta(self) -> Array:
        """The estimate's own linear predictor may come from centred columns."""
        return self._eta(self._new_rows(None))

    @property
    def hazard_ratios(self) -> pd.Series:
        return np.exp(self.params)

    @property
    def concordance(self) -> float:
        """Harrell's C on the training rows, within strata. `validate` corrects its optimism."""
        self._need_data()
        concordant, comparable = count_pairs(self.model.dataset.obs, self._training_eta())
        return float(concordant[0] / comparable[0]) if comparable[0] else np.nan

    def _why_absent(self, name: str) -> str:
        from statsmodels.duration.hazard_regression import PHRegResults

        if name in FINDINGS or hasattr(PHRegResults, name):
            return super()._why_absent(name)
        return "See concordance, hazard_ratios, predict_survival and test_hazards, or rs.validate."

    def _fit_facts(self) -> dict[str, object]:
        return {"No. Events": f"{self.context.sample_size:g}", **super()._fit_facts()}

    def _coefficient_table(self, alpha: float) -> pd.DataFrame:
        coefficients = super()._coefficient_table(alpha)
        with np.errstate(over="ignore"):
            coefficients.insert(1, "HR", np.exp(coefficients["coef"]))
            if not (self.shrunken or self.tests_withheld):
                coefficients.iloc[:, -2:] = np.exp(coefficients.iloc[:, -2:])
        return coefficients

    @with_serial_blas
    def test_hazards(self, transform: Transform = "km") -> pd.DataFrame:
        """Score tests of proportional hazards, as in R's ``cox.zph``.

        Each asks whether a term's coefficients drift with time. Like R's, they rest on the
        model's own information, even where the errors are robust.

        Parameters
        ----------
        transform : {"km", "rank", "identity", "log"} or callable
            The scale of time on which the drift is linear. ``"km"`` is one less the
            Kaplan-Meier curve of all the rows.

        Returns
        -------
        DataFrame
            ``df``, ``statistic`` and ``pvalue`` by term, and for all together as ``"global"``.
        """
        self._need_covariance()
        self._need_data()
        schema = self.model.schema
        if not schema.names:
            raise ValueError("The model has no terms, so there are no hazard ratios to test.")
        columns = np.arange(len(schema.names))
        blocks = [*np.split(columns, schema.term_starts()[1:-1]), columns]
        fitted = (np.setdiff1d(block, self.estimate.aliased) for block in blocks)
        terms = list(zip([*schema.term_names, "global"], fitted))
        dataset = self.model.dataset
        sets = self.family.risk_sets(dataset.obs, self.estimate.eta, dense(dataset.exog.values))
        table = hazard_tests(sets, terms, transform)
        return self._withholding(table, ["statistic", "pvalue"])

    def _withholding(self, table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
        if self.tests_withheld:
            table.loc[:, columns] = np.nan
            table.attrs["note"] = _WITHHELD
        return table

    def predict_survival(
        self,
        exog: Data = None,
        times: Data = None,
        *,
        strata: Data = None,
        offset: Data = None,
        alpha: float | None = None,
        conf_type: str = "log",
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
        alpha : float, optional
            Asks for pointwise intervals at the level ``1 - alpha``, as in R's ``survfit``.
        conf_type : {"log", "log-log", "plain"}
            The scale on which the intervals are symmetric.

        Returns
        -------
        DataFrame
            A row for each row of ``exog``, and a column for each time. With ``alpha`` there
            are four such frames side by side, under ``"survival"``, ``"se"``, ``"lower"``
            and ``"upper"``.
        """
        if alpha is None and conf_type != "log":
            raise ValueError("conf_type is for intervals. Ask for them with alpha=0.05.")
        rows = self._new_rows(exog, offset)
        eta, index = self._eta(rows)[0], rows.index
        codes, baseline = self._strata(exog, strata, len(eta)), self.training["baseline"]
        if times is None:
            times = np.unique(np.concatenate([at for at, _ in baseline]))
        times = np.atleast_1d(times)
        if pd.isna(times).any():
            raise ValueError("times has missing values.")
        logs = [np.r_[-np.inf, logs][at.searchsorted(times, "right")] for at, logs in baseline]
        logs.append(np.full(len(times), np.nan))  # for a missing stratum
        with np.errstate(over="ignore"):
            hazard = np.exp(np.array(logs)[codes] + eta[:, None])
        columns = pd.Index(times, name="time")
        if alpha is None:
            return pd.DataFrame(np.exp(-hazard), index, columns)
        errors = self._log_hazard_errors(rows.exog.values, codes, times)
        bands = curves.bands(hazard, errors, critical_value(alpha, self._wald.df), conf_type)
        table = pd.concat({k: pd.DataFrame(v, index, columns) for k, v in bands.items()}, axis=1)
        return self._withholding(table, ["se", "lower", "upper"])

    def _strata(self, exog: Data, given: Data, length: int) -> Array:
        """The number of each row's stratum, or -1 where it is missing."""
        schema = self.model.schema
        if exog is None:
            return self.model.dataset.obs.extra["stratum"]
        if given is None and schema.strata:
            labels = strata_of(schema.strata, frames.as_frame(self._as_rows(exog)))
        elif (column := schema.argument_for("strata", exog, given, length)) is not None:
            labels = frames.tidy(column)
        else:
            return np.zeros(length, dtype=int)
        found, levels = pd.factorize(labels)
        return frames.recode(found, levels.tolist(), list(self.family.strata), "strata")

    @with_serial_blas
    def _log_hazard_errors(self, exog: Matrix, codes: Array, times: Array) -> Array:
        cov = np.nan_to_num(np.asarray(self._need_covariance().matrix))  # Aliased columns are NaN.
        if self.separated:
            raise NoInference("This fit is separated, so its curves have no intervals.")
        self._need_data()  # The risk sets' means are never kept: they would give the rows away.
        baseline, errors = self.training["baseline"], np.zeros((len(codes), len(times)))
        passed = [at.searchsorted(times, "right") for at, _ in baseline]
        moments = self._curve_moments([np.maximum(own - 1, 0) for own in passed])
        for code, rows in pd.Series(codes).groupby(codes).indices.items():
            if code != -1 and passed[code].any():  # Before its first event a curve is exactly one.
                for band in batches(len(rows), COPIES * len(cov)):
                    some = rows[band]
                    errors[some] = curves.log_hazard_errors(exog[some], moments[code], cov)
        return errors

    def _curve_moments(self, events: list[Array]) -> list[Array]:
        """`curves.curve_moments` at some events of each stratum, a few columns at a time."""
        dataset, eta = self.model.dataset, self._training_eta()
        found: list[list[Array]] = []
        columns = np.arange(dataset.exog.width)
        for band in [slice(0), *batches(len(columns), COPIES * dataset.exog.rows)]:
            values = dense(dataset.exog.part(columns=columns[band]).values)
            strata = curves.curve_moments(self.family.risk_sets(dataset.obs, eta, values))
            first = 1 if found else 0  # Every band begins with the same column.
            found.append([own[at[at < len(own)], first:] for own, at in zip(strata, events)])
        return [np.hstack(parts) for parts in zip(*found)]
