"""The regression models. Each names its family and its twin in statsmodels."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from regselect._checks import check_choice
from regselect._typing import Array
from regselect.families import cox, glm, multinomial, negative_binomial
from regselect.families.base import Family
from regselect.families.gaussian import Gaussian
from regselect.models.base import Model
from regselect.results.report import Report
from regselect.results.results import LeastSquaresResults, Results
from regselect.results.survival import SurvivalResults
from regselect.solvers.estimate import Estimate

_Twin = tuple[Any, Array, dict[str, Any], dict[str, Any]]
_COUNT_ARGUMENTS = (*Model.arguments, "exposure")


def _statsmodels() -> Any:
    import statsmodels.api  # It is slow to import, and only twins need it.

    return statsmodels.api


class _Regression(Model):
    def _unweighted(self, rows: Array) -> bool:
        obs = self.dataset.obs
        return len(rows) == obs.nobs and bool((obs.precision == 1).all())

    def _need_unweighted(self, rows: Array) -> None:
        if not self._unweighted(rows):
            raise ValueError(
                f"statsmodels' {type(self).__name__} takes no such weights, so there is no twin."
            )

    def _offset(self, rows: Array) -> dict[str, Any]:
        offset = self.dataset.obs.offset
        return {"offset": offset[rows]} if offset.any() else {}

    def _start(self, results: Results) -> dict[str, Any]:
        known = ~np.isnan(results._covariance().diagonal()) | (results.df_resid <= 0)
        return {"start_params": results._flat_params.to_numpy()[known]}

    def twin(self, results: Results, rows: Array) -> _Twin:
        sm, obs = _statsmodels(), self.dataset.obs
        family = (
            results.family.statsmodels()
            if isinstance(results.family, glm.Exponential)
            else sm.families.Gaussian()
        )
        arguments = {"family": family, **self._offset(rows)}
        endog, trials = obs.y[0, rows], obs.extra.get("trials", np.ones(len(obs.offset)))[rows]
        if "trials" in obs.extra:
            endog = np.column_stack([endog, 1 - endog]) * trials[:, None]
        if (obs.precision[rows] != trials).any():
            arguments["var_weights"] = obs.precision[rows] / trials
        if len(rows) != obs.nobs:
            arguments["freq_weights"] = obs.frequency
        return sm.GLM, endog, arguments, self._start(results)


class OLS(_Regression):
    """Least squares. See `Model` for the parameters.

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> model.fit_regularized(alpha=10.0).selected
    ['bmi', 'map', 'hdl', 'ltg']
    """

    results_class = LeastSquaresResults
    uses_t: ClassVar[bool] = True

    def _family(self) -> Family:
        return Gaussian()

    def twin(self, results: Results, rows: Array) -> _Twin:
        sm, obs = _statsmodels(), self.dataset.obs
        if len(rows) != obs.nobs:
            return super().twin(results, rows)
        endog = (obs.y[0] - obs.offset)[rows]
        return (
            (sm.OLS, endog, {}, {})
            if self._unweighted(rows)
            else (sm.WLS, endog, {"weights": obs.precision[rows]}, {})
        )


class GLM(_Regression):
    """A generalized linear model. See `Model` for the other parameters.

    Parameters
    ----------
    family : statsmodels family
        Gaussian (the default), Binomial, Poisson, Gamma, InverseGaussian or NegativeBinomial,
        with a logit, probit, cloglog, loglog, Cauchy, log or power link.
    """

    arguments = _COUNT_ARGUMENTS

    def _family(self, family: Any = None) -> Family:
        return Gaussian() if family is None else glm.from_statsmodels(family)

    def loglike(self, params: Any, scale: float | None = None) -> float:
        """The log-likelihood. Any scale is estimated as in the results, unless it is given."""
        return Model.loglike(self._with_scale(scale), params)

    def score(self, params: Any, scale: float | None = None) -> Array:
        """The gradient of `loglike`. As in statsmodels, it holds Pearson's scale fixed."""
        return Model.score(self._with_scale(scale), params)

    def hessian(self, params: Any, scale: float | None = None) -> Array:
        """The Hessian of `loglike`. As in statsmodels, it holds Pearson's scale fixed."""
        return Model.hessian(self._with_scale(scale), params)

    def _with_scale(self, scale: float | None) -> Model:
        if scale is None:
            return self
        known = glm.with_scale(self.family, scale)
        return self.assemble(self.design, known, self.dataset.obs)


class Logit(_Regression):
    """Logistic regression. See `Model` for the parameters.

    The response is 0/1, boolean, text or categorical, and the event is True or the last
    level. It may also be a proportion, or two columns of successes and failures.
    """

    def _family(self) -> Family:
        return glm.Exponential(kind="Binomial", link="Logit")

    def twin(self, results: Results, rows: Array) -> _Twin:
        if not self._unweighted(rows) or self.family.labels(self.dataset.obs) is None:
            return super().twin(results, rows)
        return (
            _statsmodels().Logit,
            self.endog[rows],
            self._offset(rows),
            {**self._start(results), "disp": 0},
        )


class Poisson(_Regression):
    """Poisson regression with a log link. See `Model` for the parameters."""

    arguments = _COUNT_ARGUMENTS

    def _family(self) -> Family:
        return glm.Exponential(kind="Poisson", link="Log")

    def twin(self, results: Results, rows: Array) -> _Twin:
        if not self._unweighted(rows):
            return super().twin(results, rows)
        return (
            _statsmodels().Poisson,
            self.endog[rows],
            self._offset(rows),
            {**self._start(results), "disp": 0},
        )


class NegativeBinomial(Poisson):
    """Counts with the variance ``mean + alpha * mean**2``. See `Model` for the parameters.

    The dispersion is estimated for each candidate, and counts in AIC. The results have it as
    ``dispersion`` and, as in statsmodels, last in an unpenalized fit's ``params``.
    """

    def _family(self) -> Family:
        return negative_binomial.EstimatedDispersion()

    def twin(self, results: Results, rows: Array) -> _Twin:
        self._need_unweighted(rows)
        kind, endog, arguments, options = super().twin(results, rows)
        return (
            _statsmodels().NegativeBinomial if results.dispersion else kind,
            endog,
            arguments,
            options,
        )


class MNLogit(_Regression):
    """Multinomial logistic regression. See `Model` for the parameters.

    An unpenalized fit has coefficients against the first class. A shrunken fit has them for
    every class, so that no class is favoured.
    """

    arguments = ("freq_weights", "var_weights")

    def _family(self) -> Family:
        return multinomial.Multinomial()

    def twin(self, results: Results, rows: Array) -> _Twin:
        self._need_unweighted(rows)
        return _statsmodels().MNLogit, self.endog[rows], {}, {**self._start(results), "disp": 0}


class PHReg(_Regression):
    """Cox regression, whose response is the time. See `Model` for the other parameters.

    Parameters
    ----------
    status : array_like or str, optional
        1 or True for an event, and 0 or False for a censored time.
    ties : {"efron", "breslow"}
    strata, entry : array_like or str, optional
        Each row's stratum, and the time after which it is at risk.
    freq_weights, var_weights : array_like or str, optional
        Whole frequencies repeat rows. ``var_weights`` are the case weights of R's ``coxph``,
        which differ from repeated rows under Efron's rule.
    """

    arguments = (*Model.arguments, "status", "strata", "entry")
    results_class = SurvivalResults

    def _family(self, ties: str = "efron") -> Family:
        check_choice("ties", ties, ("efron", "breslow"))
        return cox.Cox(ties=ties)

    def _explained(self) -> list[Array]:
        obs = self.dataset.obs
        strata = pd.factorize(obs.extra["stratum"])[0]
        return [*super()._explained(), obs.y, obs.extra["entry"], strata]

    def _add_to_report(self, fitted: Model, estimate: Estimate, report: Report) -> None:
        assert isinstance(self.family, cox.Cox)
        # The estimate's own linear predictor may come from centred columns.
        eta = (fitted.dataset.exog @ estimate.coef).T + self.dataset.obs.offset
        report.attributes["baseline"] = self.family.baseline(self.dataset.obs, eta)

    def twin(self, results: Results, rows: Array) -> _Twin:
        assert isinstance(self.family, cox.Cox)
        self._need_unweighted(rows)
        obs = self.dataset.obs.take(rows)
        arguments = {"status": obs.y[0], "strata": obs.extra["stratum"], "ties": self.family.ties}
        if np.isfinite(obs.extra["entry"]).all():
            # statsmodels counts a row as at risk at its entry time; R and this package do not.
            arguments["entry"] = np.nextafter(obs.extra["entry"], np.inf)
        return (
            _statsmodels().PHReg,
            obs.extra["time"],
            arguments | self._offset(rows),
            self._start(results),
        )

    def robust_options(self, cov_type: str, cov_kwds: dict[str, Any], rows: int) -> dict[str, Any]:
        return {"groups": cov_kwds["groups"] if cov_type == "cluster" else np.arange(rows)}
