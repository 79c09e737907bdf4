"""What every family provides."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special
from statsmodels.genmod import families as sm_families

from regselect._kernels.columns import columns_of
from regselect._kernels.losses import (
    Derivatives,
    Loss,
    evaluate_each,
    evaluate_loss,
    new_derivatives,
)
from regselect._kernels.newton import loss_hessian
from regselect._typing import Array, Matrix, dense
from regselect.design.draws import draws_of
from regselect.design.layout import Layout
from regselect.design.predictors import Predictors
from regselect.design.sample import Sample
from regselect.design.sampling import Shuffle, Split
from regselect.design.schema import Schema
from regselect.effects.poisson import Maximum
from regselect.families.observations import Edges, Holdout, Observations
from regselect.families.row_parts import RowParts, SparseParts
from regselect.families.sums import summing, weighted_products

#: The column and the output of each of some coefficients.
Coordinates = tuple[Array, Array]


class Peak(NamedTuple):
    """The fit of some coefficients together with a family's extra parameters."""

    family: "Family"
    coef: Array
    loss: float
    converged: bool
    #: Columns times ``basis`` have this ``information``.
    basis: Array
    information: Array


class Profile(Protocol):
    """Summaries of some columns, from which any independent ones are fitted without the rows."""

    def maximum(self, columns: Array, precise: bool = False) -> Peak: ...


@dataclass(frozen=True)
class Family:
    """A likelihood. Its linear predictor ``eta`` has a row for each output.

    The *loss* is half the deviance. Only ``observe``, ``loss``, ``start``, ``saturated`` and
    ``mean`` have no default. A saved file holds a family's ``key`` and its fields.
    """

    key: ClassVar[str] = ""
    #: Whether a constant in the linear predictor changes the likelihood.
    has_intercept: ClassVar[bool] = True
    #: Whether the loss is at the best extra parameters, so that no solver has to fit them.
    profiles_extras: ClassVar[bool] = False
    #: Whether the loss is a sum of squares.
    quadratic: ClassVar[bool] = False
    #: Whether a penalty always takes a column out of all outputs at once.
    joint_outputs: ClassVar[bool] = False
    #: Whether groups and sampling weights reach the errors and the criteria, or resamples alone.
    design_based: ClassVar[bool] = True
    #: Whether the groups are part of the likelihood, so that no resample may part one.
    of_groups: ClassVar[bool] = False
    #: The power of one less a cluster's leverage that small-sample tests divide its score by.
    leverage_power: ClassVar[float] = 0.5
    #: Whether `profile` fits in the place of Newton's method.
    has_profile: ClassVar[bool] = False
    #: Whether the residual variance is among the `extras`, and so counts in the criteria.
    scale_in_extras: ClassVar[bool] = False
    #: Only likelihoods of the same kind can be compared.
    likelihood: ClassVar[str] = "conditional"
    #: Whether the log-likelihood can be summed from parts of the rows, each seen alone.
    additive: ClassVar[bool] = True
    #: Whether the criteria charge for the scale as for a parameter.
    counts_scale: ClassVar[bool] = False
    #: Whether unpenalized fits give Firth's estimates even where the likelihood has a maximum.
    always_firth: ClassVar[bool] = False
    #: Whether a fit can predict only once it is `trained`.
    needs_training: ClassVar[bool] = False
    #: The default scores, for tuning and for the assessment of a whole procedure.
    tuning_score: ClassVar[str] = "deviance"
    assessment_score: ClassVar[str] = "deviance"

    #: The labels of a categorical response.
    classes: tuple[Hashable, ...] = ()

    # The likelihood

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        """Check and code the response. Returns the family with what it learnt, such as classes."""
        raise NotImplementedError

    def check(self, obs: Observations) -> None:
        """Raise an error if these rows cannot be fitted."""

    def loss(self, obs: Observations, scale: float = 1.0) -> Loss:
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

    def best_loglike(self, obs: Observations, loss: float) -> float:
        """The highest log-likelihood that a fit with this loss can have."""
        return self.saturated(obs) - loss

    def loglike(self, obs: Observations, eta: Array, loss: float, df: float) -> float:
        """The log-likelihood of a fit with ``df`` parameters."""
        return self.best_loglike(obs, loss)

    @property
    def at_pearson_scale(self) -> bool:
        """Whether `loglike` is at Pearson's scale, and so can be well below `best_loglike`."""
        return False

    def loglikes(self, obs: Observations, etas: Array, losses: Array, dfs: Array) -> Array:
        """`loglike` of several fits, if it is `at_pearson_scale`."""
        raise NotImplementedError

    def sample_size(self, obs: Observations) -> float:
        """The n in BIC."""
        return obs.nobs

    def centred_within(self, obs: Observations) -> Array | None:
        """Each row's set, numbered from zero, if a constant added within a set changes nothing."""
        return None

    # Fixed effects, which `regselect.families.absorbed` profiles out

    def pooled(self) -> "Family":
        """The family without them."""
        return self

    def completed(self, obs: Observations, eta: Array) -> Array:
        """A linear predictor with the best effects added."""
        return eta

    def partialled(self, obs: Observations, eta: Array, columns: Matrix) -> Matrix:
        """Some columns, one in each row, less the effects' fit of them under working weights."""
        return columns

    def absorbed_leverages(self, obs: Observations, eta: Array) -> Array:
        """The leverage that the effects give each row."""
        return np.zeros(len(obs.offset))

    def maximum(
        self, obs: Observations, columns: Array, start: Array, ridge: Array
    ) -> Maximum | None:
        """The fit of some columns, if the family has a quicker way to it than the solvers'."""
        return None

    # Parameters

    @property
    def outputs(self) -> int:
        return 1

    @property
    def free_outputs(self) -> range:
        """The outputs that have coefficients in an unpenalized fit."""
        return range(self.outputs)

    @property
    def headings(self) -> tuple[Hashable, ...]:
        """The labels of the columns of predictions, where there are several."""
        return self.classes

    def layout(self, schema: Schema, shrunken: bool = False) -> Layout:
        """The parameters that a fit reports. A shrunken one has every output, and no extras."""
        labels = self.headings if len(self.headings) == self.outputs else tuple(range(self.outputs))
        if shrunken:
            return Layout(schema.names, schema.intercept, labels)
        free = labels[self.free_outputs.start :]
        return Layout(schema.names, schema.intercept, free, tuple(self.extras))

    @property
    def extras(self) -> dict[str, float]:
        """The parameters, besides coefficients, that are estimated and count in AIC."""
        return {}

    def with_extras(self, values: Array) -> Self:
        return self

    @property
    def alternates(self) -> bool:
        """Whether solvers fit the extra parameters and the coefficients in turn."""
        return not self.profiles_extras and bool(self.extras)

    @property
    def extra_shifts(self) -> Array:
        """How far each extra parameter moves to make up for adding one to every ``eta``."""
        return np.zeros(len(self.extras))

    def given(self, obs: Observations, eta: Array) -> Self:
        """The family at the likeliest extra parameters for this linear predictor."""
        return self

    def profile(self, obs: Observations, columns: Matrix) -> Profile:
        """The summaries of some columns, which are given one in each row."""
        raise NotImplementedError

    def settled(self, earlier: "Family") -> bool:
        """Whether the alternation between coefficients and extra parameters has converged."""
        pairs = zip(self.extras.values(), earlier.extras.values())
        return all(abs(new - old) <= 1e-8 * abs(new) + 1e-12 for new, old in pairs)

    def trained(self, obs: Observations, eta: Array) -> Self:
        """The family with whatever else it learns from the training rows in order to predict."""
        return self

    @property
    def estimates_scale(self) -> bool:
        return False

    def scale(self, obs: Observations, eta: Array, df: float) -> float:
        return 1.0

    @property
    def scales(self) -> int:
        """The number of responses whose variance is estimated."""
        return int(self.estimates_scale)

    def per_response(self, df: float) -> float:
        """Of some parameters, those that the residual degrees of freedom lose."""
        return df / self.scales if self.scales > 1 else df

    @property
    def output_units(self) -> Array:
        """With several `scales`, the size of each output's scores."""
        return np.ones(1)

    def classical_covariance(self, inverse: Matrix, scale: float) -> Matrix:
        """The covariance of the estimates, from the inverse Hessian of the loss."""
        return inverse * scale

    def joint_test(self, explained: Array, df: int, df_resid: float) -> tuple[int, float, float]:
        """With several `scales`, the degrees of freedom, statistic and p-value of a term.

        ``explained`` is what its ``df`` parameters take from the residuals' cross-products.
        """
        raise NotImplementedError

    def check_criterion(self, rule: object) -> None:
        """Raise an error if fits cannot be ranked by this criterion."""

    def loglike_scale(self, obs: Observations, eta: Array, df: float) -> tuple[float, float]:
        """The scale in `loglike`, and the information of its log: infinite unless profiled out."""
        return self.scale(obs, eta, df), np.inf

    @property
    def needs_full_model(self) -> bool:
        """Whether all candidates share something that the fit of all the columns gives."""
        return False

    def from_full_model(self, obs: Observations, eta: Array, df: float) -> Self:
        """The family with that, if this fit can give it."""
        return self

    def check_ready(self) -> None:
        """Raise an error if the family still lacks it."""

    def mismatch(self, other: "Family") -> str:
        """Why criteria cannot be compared with those of another family, if there is a reason."""
        return ""

    # What Newton's method may assume

    @property
    def self_concordant(self) -> bool:
        """Whether each row's third derivative is no larger than its second."""
        return False

    @property
    def search_step(self) -> float:
        """A Newton step so short that the quadratic model gives the loss, as a search needs it."""
        return 1e-3 if self.self_concordant else 1e-5

    @property
    def has_firth(self) -> bool:
        return False

    @property
    def by_row(self) -> bool:
        """Whether the Hessian by ``eta`` is one curvature for each row."""
        return self.outputs == 1

    def step_unit(self, obs: Observations) -> float:
        """What counts as a change of one in ``eta``."""
        return 1.0

    def response_unit(self, obs: Observations) -> float:
        """What standardized penalties divide the response by, if the loss is not `quadratic`."""
        return 1.0

    def separated_below(self, obs: Observations) -> float:
        """A loss so low that it proves complete separation."""
        return -np.inf

    def edges(self, obs: Observations) -> Edges | None:
        """The limits of ``eta`` on which a maximum can lie, if there are any."""
        return None

    # Derivatives. Parameters come in the solvers' order: see `Layout`.

    def derivatives(self, obs: Observations, eta: Array) -> tuple[float, Derivatives]:
        """The loss and its derivatives by ``eta``."""
        loss = self.loss(obs)
        at = new_derivatives(loss)
        return evaluate_loss(loss, np.require(eta, None, ["C", "W"]), at), at

    def score(self, obs: Observations, eta: Array) -> Array:
        """The downhill slope of the loss by ``eta``, without the other derivatives."""
        return self.derivatives(obs, eta)[1].score.copy()

    def loss_at(self, obs: Observations, eta: Array) -> float:
        """The loss at the family's own extra parameters, even if `loss` profiles them out."""
        return self.derivatives(obs, eta)[0]

    def row_scores(self, obs: Observations, eta: Array) -> Array:
        """The downhill slope of `loss_at` by ``eta``."""
        return self.derivatives(obs, eta)[1].score

    def losses(self, obs: Observations, etas: Array) -> Array:
        """The loss at each of several linear predictors."""
        loss, out = self.loss(obs), np.empty(len(etas))
        evaluate_each(loss, np.ascontiguousarray(etas), new_derivatives(loss), out)
        return out

    def scores(
        self, obs: Observations, eta: Array, exog: Predictors, intercept: bool, units: Array
    ) -> Array:
        """The part that each unit of rows has in the score, by unit and parameter."""
        blocks = []
        for score in self.row_scores(obs, eta)[self.free_outputs.start :]:
            slopes = dense(summing(units, score) @ exog.values)
            blocks.append(np.c_[np.bincount(units, score), slopes] if intercept else slopes)
        extras = [np.bincount(units, score) for score in self.extra_scores(obs, eta)]
        return np.column_stack([np.stack(blocks, axis=2).reshape(len(slopes), -1), *extras])

    def extra_scores(self, obs: Observations, eta: Array) -> list[Array]:
        """For each extra parameter, each row's part in its score."""
        return []

    def extra_information(self, obs: Observations, eta: Array) -> list[tuple[Array, Array]]:
        """For each extra parameter, its information with each row's ``eta``, and with them all."""
        return []

    def working_weights(self, obs: Observations, eta: Array, observed: bool = False) -> Array:
        """Each row's curvature, where the Hessian is diagonal: its expectation, or as observed."""
        return self.derivatives(obs, eta)[1].curvature[0]

    def expected_weights(self, obs: Observations, eta: Array) -> Array:
        """The weights of Jeffreys' prior, even in a family whose errors use the observed ones."""
        return self.working_weights(obs, eta)

    def information(
        self, obs: Observations, eta: Array, block: Matrix, at: Coordinates, observed: bool = False
    ) -> Array:
        """The Hessian of the loss by some coefficients. ``block`` has a column in each row."""
        weights, (column, output) = self.working_weights(obs, eta, observed), at
        products = weighted_products(block, weights)
        return products[np.ix_(column, column)] * (output[:, None] == output)

    def joint_information(
        self, obs: Observations, eta: Array, columns: Matrix, observed: bool = False
    ) -> Array:
        """The information of all parameters. One at the edge of its range has NaN."""
        at = coordinates(np.arange(columns.shape[0]), self.free_outputs)
        return self.information(obs, eta, columns, at, observed)

    def information_rows(self, obs: Observations, eta: Array, exog: Array) -> Array:
        """For each row a matrix R, such that R'R is its part in the coefficients' information."""
        return (np.sqrt(self.working_weights(obs, eta))[:, None] * exog)[:, None]

    def row_parts(self, obs: Observations, eta: Array, exog: Matrix) -> RowParts:
        """`scores` and `information_rows` of sparse columns, if the family is `design_based`."""
        ones = np.ones((exog.shape[0], 1))
        scores = self.scores(obs, eta, Predictors(ones), False, np.arange(len(ones)))
        roots = self.information_rows(obs, eta, ones)
        return SparseParts.of(exog, len(self.free_outputs), scores, roots)

    def default_cov_type(self, obs: Observations) -> str:
        """The kind of covariance of independent rows."""
        return "nonrobust"

    def cluster_factor(self, obs: Observations, clusters: float, parameters: float) -> float:
        """The small-sample factor of a clustered covariance: statsmodels', or else svyglm's."""
        if obs.sampling.weights is not None:
            return 1 + 1 / (clusters + obs.sampling.unweighted - 1)
        return clusters / (clusters - 1) * (obs.nobs - 1) / max(obs.nobs - parameters, 1)

    # Rows, seen and held out

    def labels(self, obs: Observations) -> Array | None:
        """The class of each row, by which folds are stratified, if there are classes."""
        return None

    def outcome(self, obs: Observations) -> Array:
        """The response on the scale of ``mean``."""
        return obs.y

    def endog(self, obs: Observations) -> Array:
        """The response as statsmodels holds it."""
        return obs.y[0]

    def events(self, obs: Observations) -> Array:
        """The weighted count of each kind of event, by which a sample is judged large enough."""
        return obs.y @ obs.weights

    def as_durations(self, obs: Observations) -> Observations:
        """The rows as times to an event, which a high ``eta`` shortens, for their concordance."""
        return obs

    def fingerprint(self, obs: Observations) -> list[Array]:
        """What two models have to share for their likelihoods to be compared."""
        return [self.endog(obs).astype(float, copy=False), obs.frequency]

    def observed(self, obs: Observations) -> Array:
        """The response as a scoring function gets it."""
        return self.outcome(obs)

    def ideal(self, obs: Observations) -> Array:
        """The predictions of one who knew the response."""
        return self.outcome(obs)

    def residuals(self, obs: Observations, eta: Array) -> Array:
        return self.outcome(obs) - self.row_means(obs, eta)

    def statsmodels(self) -> sm_families.Family:
        """A statsmodels family with the variance and the deviance of one row's `outcome`."""
        return sm_families.Binomial() if self.classes else sm_families.Gaussian()

    def row_means(self, obs: Observations, eta: Array) -> Array:
        """What is expected of each row's `outcome`."""
        return self.mean(eta)

    def pearson_residuals(self, obs: Observations, eta: Array) -> Array:
        """`residuals` over their deviation at a scale of one. Frequencies do not enter."""
        means = self.row_means(obs, eta)
        variances = self.statsmodels().variance(means.ravel()).reshape(means.shape)
        return self.residuals(obs, eta) * np.sqrt(obs.precision / variances)

    def pearson_chi2(self, obs: Observations, eta: Array) -> float:
        """Pearson's statistic. An outcome for each class has the variances of counts."""
        squares = self.pearson_residuals(obs, eta) ** 2
        if self.classes and len(squares) > 1:
            squares *= 1 - self.row_means(obs, eta)
        return float((squares @ obs.frequency).sum())

    def deviance_residuals(self, obs: Observations, eta: Array) -> Array:
        """Roots of each row's deviance. With an outcome for each class they have no sign."""
        outcome, means = self.outcome(obs), self.row_means(obs, eta)
        if self.classes and len(outcome) > 1:
            return np.sqrt(-2 * obs.precision * special.xlogy(outcome, means).sum(0, keepdims=True))
        return self.statsmodels().resid_dev(outcome, means, obs.precision)

    def prediction_table(self, obs: Observations, means: Array) -> dict[str, Array | pd.Index]:
        """The observed and the predicted values of some rows, as columns."""
        outcome, classes = self.outcome(obs), pd.Index(self.classes)
        if len(classes) <= 2:
            return {"observed": outcome[-1], "predicted": means[-1]}
        table = {"observed": classes[outcome.argmax(axis=0)], "predicted": classes[means.argmax(0)]}
        return table | {f"P({label})": values for label, values in zip(classes, means)}

    def permutation(self, obs: Observations, generator: Generator) -> Shuffle:
        """An order of the responses that is as likely as theirs, if no column matters."""
        return draws_of(obs.sampling).permutation(generator)

    def held_out(self, holdout: Holdout["Family"]) -> tuple[Observations, Array]:
        """The test rows, and their linear predictors."""
        return holdout.at(holdout.split.test)

    def held_out_notes(self, obs: Observations, splits: Sequence[Split]) -> list[str]:
        """What has to be said for a score on these splits to be read rightly."""
        return []

    def held_out_loss(self, holdout: Holdout["Family"]) -> Array:
        """For each fit, the deviance of a held-out observation."""
        obs, etas = holdout.test
        return 2 * self.losses(obs, etas) / obs.nobs

    def held_out_means(self, holdout: Holdout["Family"]) -> Array:
        """The predictions of the held-out rows, by fit, output and row."""
        return np.array([fit.mean(eta) for fit, eta in zip(self.ready(holdout), holdout.test[1])])

    def held_out_errors(self, holdout: Holdout["Family"]) -> Array:
        """What the squared and the absolute error are taken of, by fit, output and row."""
        return self.outcome(holdout.test[0]) - self.held_out_means(holdout)

    def ready(self, holdout: Holdout["Family"]) -> list["Family"]:
        """The fits of a holdout, `trained` so that they can predict."""
        if not self.needs_training:
            return holdout.fits
        obs, etas = holdout.at(holdout.split.train)
        return [self.trained(obs, eta) for eta in etas]

    # Words

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def ratio_name(self) -> str:
        """What the exponential of a coefficient is, if it is a ratio."""
        return ""

    @property
    def checks(self) -> tuple[str, ...]:
        """The panels of the diagnostic plot that suit the family's residuals."""
        return ("binned", "outliers") if self.classes else ("residuals", "normal", "spread")

    @property
    def scorings(self) -> dict[str, str]:
        """The named scores that suit the family, with their titles."""
        of_classes = {"error": "error rate", "auc": "AUC", "brier": "Brier score"}
        of_means = {"deviance": "deviance", "mse": "MSE", "mae": "MAE"}
        return of_means | of_classes if self.classes else of_means

    @property
    def measures(self) -> tuple[str, ...]:
        """The rows of `validate`'s table. One linear predictor can be recalibrated by a line."""
        line = ("slope", "intercept") if self.outputs == 1 else ()
        return (("auc", "brier") if self.classes else ("r2", "mse")) + line

    def horizon(self, obs: Observations, time: float | None) -> float | None:
        """The time at which predictions are calibrated, if they depend on one."""
        if time is not None:
            raise ValueError(f"time is for a Cox model, and not for the family {self.name}.")
        return None

    def facts(self, deviance: float, scale: float) -> dict[str, float]:
        """What a summary shows of a fit, besides its likelihood."""
        return {"Deviance": deviance} | ({"Scale": scale} if self.estimates_scale else {})

    @property
    def extras_notes(self) -> list[str]:
        """What a table that shows the extra parameters has to say of them."""
        return []

    def notes(self, response: str, shrunken: bool) -> list[str]:
        """What a summary has to say for the coefficients to be read rightly."""
        return []


class Coupled(Family):
    """A family whose Hessian ties together several entries of ``eta``."""

    @property
    def by_row(self) -> bool:
        return False

    def information(
        self, obs: Observations, eta: Array, block: Matrix, at: Coordinates, observed: bool = False
    ) -> Array:
        hessian, derivatives = np.empty((len(at[0]),) * 2), self.derivatives(obs, eta)[1]
        loss_hessian(columns_of(block), self.loss(obs), derivatives, *at, hessian)
        return hessian


class Conditional(Coupled):
    """A likelihood of which rows have the events, given the sets that they are compared within."""

    has_intercept: ClassVar[bool] = False

    def start(self, obs: Observations) -> Array:
        return np.zeros(1)

    def saturated(self, obs: Observations) -> float:
        return 0.0

    def mean(self, eta: Array) -> Array:
        """The hazard, or the odds, relative to a row of zeros in the same set."""
        return np.exp(eta)

    def sample_size(self, obs: Observations) -> float:
        return float(obs.y[0] @ obs.frequency)

    def facts(self, deviance: float, scale: float) -> dict[str, float]:
        return {}


def separating_loss(obs: Observations) -> float:
    """A loss below which every row has more than half of the probability on its own class."""
    return float(np.log(2) * obs.weights.min()) * 0.999


def coordinates(columns: Array, outputs: range) -> Coordinates:
    """The coefficients of some columns, with outputs varying fastest."""
    if len(outputs) == 1:
        return np.asarray(columns, np.int64), np.full(len(columns), outputs[0])
    return np.repeat(columns, len(outputs)), np.tile(np.array(outputs), len(columns))
