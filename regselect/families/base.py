"""What every family provides."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from regselect._cached import cached_property
from regselect._kernels.columns import columns_of
from regselect._kernels.losses import Derivatives, evaluate_each, evaluate_loss, new_derivatives
from regselect._kernels.newton import loss_hessian
from regselect._typing import Array, Matrix, dense
from regselect.design.sample import Sample


@dataclass(frozen=True)
class Observations:
    """The response and the weights of some rows. ``y`` has a row for each output."""

    y: Array
    frequency: Array
    precision: Array  # variance weights, times the trials of a binomial
    offset: Array
    extra: dict[str, Array] = field(default_factory=dict)  # whatever else a family needs

    @classmethod
    def of(cls, y: Array, sample: Sample, **extra: Array) -> "Observations":
        frequency, precision = sample.numbers("freq_weights", 1), sample.numbers("var_weights", 1)
        y = np.array(np.atleast_2d(y), dtype=float, order="C")
        return cls(y, frequency, precision * extra.get("trials", 1), sample.offset, extra)

    @cached_property
    def weights(self) -> Array:
        return self.frequency * self.precision

    @cached_property
    def nobs(self) -> float:
        return float(self.frequency.sum())

    def take(self, rows: Array) -> "Observations":
        extra = {name: values[rows] for name, values in self.extra.items()}
        y = np.take(self.y, rows, axis=1)
        return Observations(y, self.frequency[rows], self.precision[rows], self.offset[rows], extra)


@dataclass(frozen=True)
class Family:
    """A likelihood. Its linear predictor ``eta`` has a row for each output.

    The *loss* is half the deviance. Only ``observe``, ``loss``, ``start``, ``saturated`` and
    ``mean`` have no default.
    """

    #: Whether a constant in the linear predictor changes the likelihood.
    has_intercept: ClassVar[bool] = True
    #: Whether the loss is a sum of squares.
    quadratic: ClassVar[bool] = False
    #: Whether the Hessian ties together several entries of ``eta``.
    coupled: ClassVar[bool] = False
    #: Whether a penalty always takes a column out of all outputs at once.
    joint_outputs: ClassVar[bool] = False
    #: The parameters, besides coefficients, that are estimated by ``given`` and count in AIC.
    nuisances: ClassVar[int] = 0
    #: Whether ``given`` has to learn a rule from the training rows before classes are predicted.
    learns_rule: ClassVar[bool] = False
    #: Only likelihoods of the same kind can be compared.
    likelihood: ClassVar[str] = "conditional"
    #: The default scores, for tuning and for the assessment of a whole procedure.
    tuning_score: ClassVar[str] = "deviance"
    assessment_score: ClassVar[str] = "deviance"

    #: The labels of a categorical response.
    classes: tuple[Any, ...] = ()

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def outputs(self) -> int:
        return 1

    @property
    def free_outputs(self) -> range:
        """The outputs that have coefficients in an unpenalized fit."""
        return range(self.outputs)

    @property
    def estimates_scale(self) -> bool:
        return False

    @property
    def self_concordant(self) -> bool:
        """Whether each row's third derivative is no larger than its second."""
        return False

    @property
    def has_firth(self) -> bool:
        return False

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        """Check and code the response. Returns the family with what it learnt, such as classes."""
        raise NotImplementedError

    def check(self, obs: Observations) -> None:
        """Raise an error if these rows cannot be fitted."""

    def loss(self, obs: Observations, scale: float = 1.0) -> Any:
        """The compiled loss, with its weights multiplied by ``scale``."""
        raise NotImplementedError

    def start(self, obs: Observations) -> Array:
        """A constant for each output from which to start."""
        raise NotImplementedError

    def saturated(self, obs: Observations) -> float:
        """The log-likelihood at zero loss."""
        raise NotImplementedError

    def mean(self, eta: Array) -> Array:
        """Predictions, with outputs on the last axis but one."""
        raise NotImplementedError

    def probabilities(self, eta: Array) -> Array:
        """Class probabilities, with classes on the last axis but one."""
        raise ValueError(f"The {self.name} family predicts no classes.")

    def given(self, obs: Observations, eta: Array) -> Self:
        """The family with anything else that it needs estimated at this linear predictor."""
        return self

    def step_unit(self, obs: Observations) -> float:
        """What counts as a change of one in ``eta``."""
        return 1.0

    def separated_below(self, obs: Observations) -> float:
        """A loss so low that it proves complete separation."""
        return -np.inf

    def best_loglike(self, obs: Observations, loss: float) -> float:
        """The highest log-likelihood that a fit with this loss can have."""
        return self.saturated(obs) - loss

    def loglike(self, obs: Observations, eta: Array, loss: float, df: float) -> float:
        """The log-likelihood of a fit with ``df`` parameters."""
        return self.best_loglike(obs, loss)

    def scale(self, obs: Observations, eta: Array, df: float) -> float:
        return 1.0

    def sample_size(self, obs: Observations) -> float:
        """The n in BIC."""
        return obs.nobs

    def labels(self, obs: Observations) -> Array | None:
        """The class of each row, by which folds are stratified, if there are classes."""
        return None

    def outcome(self, obs: Observations) -> Array:
        """The response on the scale of ``mean``."""
        return obs.y

    def residuals(self, obs: Observations, eta: Array) -> Array:
        return self.outcome(obs) - self.mean(eta)

    def derivatives(self, obs: Observations, eta: Array) -> tuple[float, Derivatives]:
        """The loss and its derivatives."""
        loss = self.loss(obs)
        at = new_derivatives(loss)
        return evaluate_loss(loss, np.array(eta, order="C"), at), at

    def losses(self, obs: Observations, etas: Array) -> Array:
        """The loss at each of several linear predictors."""
        loss, out = self.loss(obs), np.empty(len(etas))
        evaluate_each(loss, np.ascontiguousarray(etas), new_derivatives(loss), out)
        return out

    def information(
        self, obs: Observations, eta: Array, columns: Matrix, places: tuple[Array, Array]
    ) -> Array:
        """The Hessian of the loss. ``places`` gives each coefficient's column and output."""
        at = self.derivatives(obs, eta)[1]
        if self.coupled:
            hessian = np.empty((len(places[0]),) * 2)
            loss_hessian(columns_of(columns), self.loss(obs), at, *places, hessian)
            return hessian
        return self.weighted_products(at.curvature[0], columns, places)

    @staticmethod
    def weighted_products(weights: Array, columns: Matrix, places: tuple[Array, Array]) -> Array:
        if (weights >= 0).all():
            scaled = columns * np.sqrt(weights)
            products = scaled @ scaled.T
        else:
            products = (columns * weights) @ columns.T
        column, output = places
        return dense(products)[np.ix_(column, column)] * (output[:, None] == output)

    def expected_information(
        self, obs: Observations, eta: Array, columns: Matrix, places: tuple[Array, Array]
    ) -> Array:
        """The information that standard errors come from."""
        return self.information(obs, eta, columns, places)


def places_of(columns: Array, outputs: range) -> tuple[Array, Array]:
    """The column and the output of each coefficient, with outputs varying fastest."""
    if len(outputs) == 1:
        return np.asarray(columns, np.int64), np.full(len(columns), outputs[0])
    return np.repeat(columns, len(outputs)), np.tile(np.array(outputs), len(columns))
