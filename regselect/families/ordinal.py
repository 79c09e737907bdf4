"""Ordered classes: a latent response, and the cut points between its classes."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from regselect._checks import listing
from regselect._kernels import ordinal as kernels
from regselect._typing import Array, Matrix
from regselect.design.sample import Sample
from regselect.families.base import Coupled, Family, separating_loss
from regselect.families.multinomial import read_classes
from regselect.families.observations import Holdout, Observations
from regselect.families.sums import bordered, weighted_products

#: The distribution function of each latent error, and its inverse.
DISTRIBUTIONS = {"probit": (special.ndtr, special.ndtri), "logit": (special.expit, special.logit)}


class _Intervals(NamedTuple):
    """Each row's weighted loss and derivatives. Those by its two cut points have two rows."""

    places: Array  # of those cut points, where the lowest class starts at place zero
    loss: Array
    slopes: Array  # of the log-likelihood
    bends: Array  # the information with minus ``eta``
    link: Array  # minus the information of one with the other


@dataclass(frozen=True)
class Ordinal(Coupled):
    """``P(y <= k) = F(cuts[k] - eta)``. ``y`` holds the position of each row's class.

    Solvers see the loss at the best cut points. The extra parameters are statsmodels': the first
    cut point, and the logarithm of each gap.
    """

    key: ClassVar[str] = "ordinal"
    has_intercept: ClassVar[bool] = False
    profiles_extras: ClassVar[bool] = True
    needs_training: ClassVar[bool] = True

    distr: str = "probit"
    #: The positions of the classes that the fitted rows have, and the cut points between those.
    seen: tuple[int, ...] = ()
    cuts: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        return f"Ordered {self.distr}"

    @property
    def ratio_name(self) -> str:
        return "Odds ratio of a higher class" if self.distr == "logit" else ""

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        codes, classes = read_classes(sample)
        _check_ordered(sample.response[0], classes)
        sample.warn_of_weights("trials")
        obs = Observations.of(codes, sample)
        return replace(self, classes=classes).at_null(obs), obs

    def check(self, obs: Observations) -> None:
        if obs.y.min() == obs.y.max():
            only = self.classes[int(obs.y.max())]
            raise ValueError(f"The rows to be fitted have only one class, {only!r}.")

    def loss(self, obs: Observations, scale: float = 1.0) -> kernels.OrdinalLoss:
        null, normal = self.at_null(obs), self.distr == "probit"
        ranks = null._ranks(obs).astype(np.uint32)
        return kernels.OrdinalLoss(
            obs.y, obs.weights_times(scale), ranks, np.array(null.cuts), normal
        )

    def start(self, obs: Observations) -> Array:
        return np.zeros(1)

    def saturated(self, obs: Observations) -> float:
        return 0.0

    def separated_below(self, obs: Observations) -> float:
        return separating_loss(obs)

    @property
    def search_step(self) -> float:
        return 1e-3  # As in a logit, the third derivative is of the size of the second.

    def mean(self, eta: Array) -> Array:
        """The probability of each class, from the nearer tail. One that was not seen has none."""
        cdf = DISTRIBUTIONS[self.distr][0]
        ends = np.array([-np.inf, *self.cuts, np.inf])[:, None] - eta
        below, above = np.diff(cdf(ends), axis=-2), np.diff(-cdf(-ends), axis=-2)
        shares = np.zeros((*eta.shape[:-2], len(self.classes), eta.shape[-1]))
        shares[..., self.seen, :] = np.where(ends[..., :-1, :] > 0, above, below)
        return np.where(np.isnan(eta), np.nan, shares)

    def probabilities(self, eta: Array) -> Array:
        return self.mean(eta)

    # The cut points

    def at_null(self, obs: Observations) -> Self:
        """The family with the classes of some rows, and the cut points that give their shares."""
        totals = np.bincount(self.labels(obs), obs.weights)
        seen = np.flatnonzero(totals)
        cuts = DISTRIBUTIONS[self.distr][1](totals[seen[:-1]].cumsum() / totals.sum())
        return replace(self, seen=tuple(seen.tolist()), cuts=tuple(cuts.tolist()))

    def given(self, obs: Observations, eta: Array) -> Self:
        null, cuts = self.at_null(obs), self.derivatives(obs, eta)[1].sums[kernels.CUT]
        return replace(null, cuts=tuple(cuts[1 : len(null.seen)].tolist()))

    def trained(self, obs: Observations, eta: Array) -> Self:
        return self.given(obs, eta)

    @property
    def extras(self) -> dict[str, float]:
        names = [f"{self.classes[a]}/{self.classes[b]}" for a, b in pairwise(self.seen)]
        return dict(zip(names, [*self.cuts[:1], *np.log(np.diff(self.cuts)).tolist()]))

    def with_extras(self, values: Array) -> Self:
        return replace(self, cuts=tuple(np.cumsum([values[0], *np.exp(values[1:])]).tolist()))

    @property
    def extra_shifts(self) -> Array:
        return 1.0 * (np.arange(len(self.cuts)) == 0)

    @property
    def jacobian(self) -> Array:
        """The derivatives of the cut points, one in each row, by the extra parameters."""
        return np.tri(len(self.cuts)) * np.append(1.0, np.diff(self.cuts))

    # The likelihood at the family's own cut points

    def _ranks(self, obs: Observations) -> Array:
        """Each row's place among the classes that were seen, or that of a neighbour."""
        places = np.searchsorted(self.seen[:-1], np.arange(len(self.classes)))
        return places[self.labels(obs)]

    def _intervals(self, obs: Observations, eta: Array) -> _Intervals:
        places = self._ranks(obs) + np.arange(2)[:, None]
        table = np.empty((kernels.INTERVAL_ROWS, eta.shape[1]))
        table[kernels.END :][:2] = np.array([-kernels.FAR, *self.cuts, kernels.FAR])[places] - eta
        kernels.fill_intervals(self.distr == "probit", table)
        (low, high), bends = table[kernels.SLOPE :][:2], table[kernels.BEND :][:2]
        parts = table[kernels.LOSS], np.array([-low, high]), bends, low * high
        return _Intervals(places, *(part * obs.weights for part in parts))

    @property
    def _moves(self) -> Array:
        """How the cut point at each place moves with each extra parameter, one in each row."""
        return np.pad(self.jacobian, [(1, 1), (0, 0)]).T

    def _by_extra(self, places: Array, values: Array) -> Array:
        """Derivatives by each row's two cut points, as derivatives by the extra parameters."""
        return self._moves[:, places[0]] * values[0] + self._moves[:, places[1]] * values[1]

    def loss_at(self, obs: Observations, eta: Array) -> float:
        return float(self._intervals(obs, eta).loss.sum())

    def row_scores(self, obs: Observations, eta: Array) -> Array:
        return -self._intervals(obs, eta).slopes.sum(axis=0, keepdims=True)

    def extra_scores(self, obs: Observations, eta: Array) -> list[Array]:
        rows = self._intervals(obs, eta)
        return list(self._by_extra(rows.places, rows.slopes))

    def extra_information(self, obs: Observations, eta: Array) -> list[tuple[Array, Array]]:
        rows, moves, gaps = self._intervals(obs, eta), self._moves, np.diff(self._moves)
        slopes, bends = (
            np.bincount(rows.places.ravel(), own.ravel(), len(moves.T))
            for own in (rows.slopes, rows.bends)
        )
        links = np.bincount(rows.places[0], rows.link, len(gaps.T))
        own = moves * bends @ moves.T + gaps * links @ gaps.T
        own -= np.diag(moves @ slopes * (1 - self.extra_shifts))  # A gap is an exponential.
        return list(zip(-self._by_extra(rows.places, rows.bends), own))

    def joint_information(
        self, obs: Observations, eta: Array, columns: Matrix, observed: bool = False
    ) -> Array:
        """The observed information, as in statsmodels and in R."""
        weights = self._intervals(obs, eta).bends.sum(axis=0)
        return bordered(
            weighted_products(columns, weights), columns, self.extra_information(obs, eta)
        )

    def information_rows(self, obs: Observations, eta: Array, exog: Array) -> Array:
        """These reach the extra parameters too: a part for each end, and one for their gap."""
        rows = self._intervals(obs, eta)
        lower, upper = (np.hstack([-exog, self._moves.T[own]]) for own in rows.places)
        roots = np.sqrt([*rows.bends, rows.link]).T
        return np.stack([lower, upper, upper - lower], axis=1) * roots[..., None]

    # Rows, seen and held out

    def labels(self, obs: Observations) -> Array:
        return obs.y[0].astype(np.int64)

    def endog(self, obs: Observations) -> Array:
        return self.labels(obs)

    def outcome(self, obs: Observations) -> Array:
        return 1.0 * (obs.y == np.arange(len(self.classes))[:, None])

    def events(self, obs: Observations) -> Array:
        """The weight below the cut point that splits the rows most evenly."""
        below = np.bincount(self.labels(obs), obs.weights).cumsum()
        return below[[np.abs(below - below[-1] / 2).argmin()]]

    def as_durations(self, obs: Observations) -> Observations:
        ones = np.ones(len(obs.offset))
        extra = {"time": -obs.y[0], "entry": -np.inf * ones, "stratum": 0 * ones}
        return replace(obs, y=ones[None], extra=extra)

    def held_out_loss(self, holdout: Holdout[Family]) -> Array:
        """A class that n training rows lack has the probability 1 / (n + 1), in every fit."""
        (obs, etas), training = holdout.test, holdout.whole.take(holdout.split.train)
        known = np.isin(obs.y[0], self.at_null(training).seen)
        scored = replace(obs, precision=obs.precision * known)
        losses = [fit.loss_at(scored, eta) for fit, eta in zip(self.ready(holdout), etas)]
        return 2 * (np.array(losses) + obs.weights @ ~known * np.log1p(training.nobs)) / obs.nobs

    def held_out_errors(self, holdout: Holdout[Family]) -> Array:
        """The position of each row's class, less its expectation."""
        expected = np.arange(len(self.classes)) @ self.held_out_means(holdout)
        return holdout.test[0].y - expected[:, None]

    # Words

    @property
    def scorings(self) -> dict[str, str]:
        return super().scorings | {"rps": "RPS", "concordance": "concordance"}

    @property
    def measures(self) -> tuple[str, ...]:
        return ("concordance", "brier", "slope")

    @property
    def extras_notes(self) -> list[str]:
        return [
            "The coefficients end with the first cut point, and the log of each gap to the next."
        ]

    def notes(self, response: str, shrunken: bool) -> list[str]:
        order = " < ".join(str(self.classes[k]) for k in self.seen)
        return [f"The order of {response} is {order}. A positive coefficient raises it."]


def _check_ordered(response: pd.Series, classes: tuple[object, ...]) -> None:
    """Numbers and truth values have an order. Labels have one only if the user has given it."""
    if getattr(response.dtype, "ordered", response.dtype.kind in "fiub"):
        return
    kind = "an unordered categorical" if response.dtype == "category" else "not numeric"
    raise ValueError(
        f"The order of the classes of {response.name!r} is not known, as it is {kind}: "
        f"{listing(map(repr, classes), 6)}. Give the order, lowest first, with "
        "pd.Categorical(values, categories=[...], ordered=True)."
    )
