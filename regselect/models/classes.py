"""The regression models. Each names its family and its counterpart in statsmodels."""

from typing import ClassVar

import numpy as np

from regselect._checks import check_choice
from regselect._typing import Array, Data, Matrix
from regselect.design.sample import Sample
from regselect.design.schema import Schema
from regselect.families import binary, cox, glm, multinomial, negative_binomial
from regselect.families.base import Family
from regselect.families.bridge import from_statsmodels
from regselect.families.gaussian import Gaussian
from regselect.families.multivariate import Multivariate
from regselect.families.quasi import with_scale
from regselect.models.base import Model
from regselect.models.calculus import DeterminantAt, LikelihoodAt
from regselect.results.interop import counterparts
from regselect.results.least_squares import LeastSquaresResults
from regselect.results.multivariate import MultivariateResults
from regselect.results.results import Results
from regselect.results.survival import SurvivalResults

_COUNT_ARGUMENTS = (*Model.arguments, "exposure")


class _ResultsClass:
    """That of a model's number of responses. Read from the class, it is that of one."""

    def __get__(self, model: Model | None, owner: type) -> type[Results]:
        several = model is not None and model.family.outputs > 1
        return MultivariateResults if several else LeastSquaresResults


class OLS(Model):
    """Least squares. See `Model` for the parameters.

    With several responses, as in ``y1 + y2 ~ .`` or a 2-D ``endog``, a column enters for all
    of them or for none. See `MultivariateResults`.

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> model.fit_regularized(alpha=10.0).selected
    ['bmi', 'map', 'hdl', 'ltg']
    """

    counterpart = staticmethod(counterparts.least_squares)
    results_class = _ResultsClass()
    uses_t = True

    def _family(self) -> Family:
        return Gaussian()

    def _observe(self, family: Family, schema: Schema, exog: Matrix, sample: Sample) -> None:
        if len(sample.response) > 1:
            if schema.effects:
                raise ValueError(
                    "The effects after '|' are absorbed for one response only. With several, "
                    "add them as factors, as in 'y1 + y2 ~ x + C(g)'."
                )
            family = Multivariate()
        super()._observe(family, schema, exog, sample)

    def _likelihood_at(self, params: Data) -> LikelihoodAt:
        kind = DeterminantAt if self.family.outputs > 1 else LikelihoodAt
        return kind(self.schema, self.dataset, params)


class GLM(Model):
    """A generalized linear model. See `Model` for the other parameters.

    Parameters
    ----------
    family : statsmodels family
        Gaussian (the default), Binomial, Poisson, Gamma, InverseGaussian, NegativeBinomial or
        Tweedie, with a logit, probit, cloglog, loglog, Cauchy, log or power link.
    scale : "X2" or float, optional
        As in `Poisson`. The families that have a scale of their own use ``"X2"`` already.
    """

    arguments = _COUNT_ARGUMENTS
    counterpart = staticmethod(counterparts.generalized)
    _shows_family = True

    def _family(self, family: object = None, scale: str | float | None = None) -> Family:
        return with_scale(Gaussian() if family is None else from_statsmodels(family), scale)

    def loglike(self, params: Data, scale: float | None = None) -> float:
        """The log-likelihood. Any scale is estimated as in the results, unless it is given."""
        return Model.loglike(self._at_scale(scale), params)

    def score(self, params: Data, scale: float | None = None) -> Array:
        """The gradient of `loglike`. As in statsmodels, it holds Pearson's scale fixed."""
        return Model.score(self._at_scale(scale), params)

    def hessian(self, params: Data, scale: float | None = None) -> Array:
        """The Hessian of `loglike`. As in statsmodels, it holds Pearson's scale fixed."""
        return Model.hessian(self._at_scale(scale), params)

    def _at_scale(self, scale: float | None) -> Model:
        if scale is None:
            return self
        if not 0 < scale < np.inf:
            raise ValueError(f"scale must be positive, not {scale!r}.")
        normal = glm.Exponential(kind="Gaussian", link="Power")
        family = self.family if isinstance(self.family, glm.Exponential) else normal
        return self.with_data(family=family.at_scale(scale))


class Logit(Model):
    """Logistic regression. See `Model` for the parameters.

    The response is 0/1, boolean, text or categorical, and the event is True or the last
    level. It may also be a proportion, or two columns of successes and failures.

    Parameters
    ----------
    scale : "X2" or float, optional
        As in `Poisson`, for proportions and counts. A response of 0/1 rows has no scale.
    """

    counterpart = staticmethod(counterparts.discrete)

    def _family(self, scale: str | float | None = None) -> Family:
        return with_scale(glm.Exponential(kind="Binomial", link="Logit"), scale)


class Probit(Model):
    """Probit regression, of a response like `Logit`'s. See `Model` for the parameters.

    As in statsmodels, its errors come from the observed information, and those of `GLM` with a
    probit link from the expected.
    """

    counterpart = staticmethod(counterparts.discrete)

    def _family(self) -> Family:
        return binary.ObservedProbit()


class Poisson(Model):
    """Poisson regression with a log link. See `Model` for the other parameters.

    Parameters
    ----------
    scale : "X2" or float, optional
        Makes it a quasi-likelihood, whose variance is multiplied by Pearson's estimate or by a
        number. The criteria are then QAIC, QAICc and QBIC, at the full model's scale.
    """

    arguments = _COUNT_ARGUMENTS
    counterpart = staticmethod(counterparts.discrete)

    def _family(self, scale: str | float | None = None) -> Family:
        return with_scale(glm.Exponential(kind="Poisson", link="Log"), scale)


class NegativeBinomial(Poisson):
    """Counts with the variance ``mean + alpha * mean**2``. See `Model` for the parameters.

    The dispersion is estimated for each candidate, and counts in AIC. The results have it as
    ``dispersion`` and, as in statsmodels, last in an unpenalized fit's ``params``.
    """

    counterpart = staticmethod(counterparts.negative_binomial)

    def _family(self) -> Family:  # type: ignore[override]
        return negative_binomial.EstimatedDispersion()


class MNLogit(Model):
    """Multinomial logistic regression. See `Model` for the parameters.

    An unpenalized fit has coefficients against the first class. A shrunken fit has them for
    every class, so that no class is favoured.
    """

    arguments = ("freq_weights", "var_weights", "prob_weights", "groups")
    counterpart = staticmethod(counterparts.multinomial)

    def _family(self) -> Family:
        return multinomial.Multinomial()


class PHReg(Model):
    """Cox regression, whose response is the time. See `Model` for the other parameters.

    Parameters
    ----------
    status : array_like or str
        1 or True for an event, and 0 or False for a censored time. It is required. A column
        that gives it away is left out of ``.`` and of a frame of predictors. A formula
        may give it instead, as ``Surv(time, status)`` or ``Surv(entry, time, status)``.
    ties : {"efron", "breslow"}
    strata, entry : array_like or str, optional
        Each row's stratum, and the time after which it is at risk.
    freq_weights, var_weights : array_like or str, optional
        Whole frequencies repeat rows. ``var_weights`` are the case weights of R's ``coxph``,
        which differ from repeated rows under Efron's rule. If they are not whole, the errors
        are robust by default.
    """

    arguments = (*Model.arguments, "status", "strata", "entry")
    specials: ClassVar[dict[str, str]] = {"Surv": "status", "strata": "strata"}
    results_class = SurvivalResults
    counterpart = staticmethod(counterparts.cox)
    _shows_family = True

    def _family(self, ties: str = "efron") -> Family:
        check_choice("ties", ties, ("efron", "breslow"))
        return cox.Cox(ties=ties)
