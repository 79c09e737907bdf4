"""Proportional hazards."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from statsmodels.genmod import families as sm_families

from regselect._checks import listing
from regselect._kernels.cox import HAZARD, CoxLoss
from regselect._kernels.tolerances import TINY
from regselect._typing import Array, Matrix, dense
from regselect.design import frames
from regselect.design.misread import check_spellings
from regselect.design.predictors import Predictors
from regselect.design.sample import Sample
from regselect.families.base import Conditional, Family
from regselect.families.observations import Holdout, Observations, quantiles
from regselect.families.risk_parts import RiskParts
from regselect.families.risk_sets import RiskSets, copies_of
from regselect.families.slots import tie_close_times
from regselect.families.sums import summing


@dataclass(frozen=True)
class Cox(Conditional):
    """The partial likelihood. ``y`` is the status; times and strata are in ``extra``."""

    key: ClassVar[str] = "cox"
    #: Its leverages leave out the risk sets' own movement, so they need the jackknife's power.
    leverage_power: ClassVar[float] = 1.0
    likelihood: ClassVar[str] = "partial"

    ties: str = "efron"
    strata: tuple[Hashable, ...] = ()
    #: The columns that were left out because they give the status away.
    revealing: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"Cox ({self.ties.title()} ties)"

    @property
    def ratio_name(self) -> str:
        return "Hazard ratio"

    @property
    def checks(self) -> tuple[str, ...]:
        return "martingale", "outliers"

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        given = np.array([sample.numeric_response(), sample.numbers("entry", -np.inf)])
        time, entry = tie_close_times(given)
        if (late := entry >= time).any():
            raise ValueError(
                f"entry must come before the time, but a row enters at {entry[late][0]:g} "
                f"and leaves at {time[late][0]:g}."
            )
        codes, strata = frames.factorize(sample.arguments.get("strata", np.zeros(len(time))))
        obs = Observations.of(_read_status(sample), sample, time=time, entry=entry, stratum=codes)
        if self.default_cov_type(obs) == "nonrobust":
            sample.warn_of_weights("cases")
        labels = tuple(strata) if "strata" in sample.arguments else ()
        if labels and sample.arguments["strata"].dtype == object:
            check_spellings([own for own in labels if isinstance(own, str)], "strata")
        return replace(self, strata=labels, revealing=sample.revealing), obs

    def check(self, obs: Observations) -> None:
        if not obs.y.any():
            raise ValueError("There are no events in the rows to be fitted: every status is 0.")

    def loss(self, obs: Observations, scale: float = 1.0) -> CoxLoss:
        entry, leave, times = obs.slots
        tied = np.bincount(leave, obs.y[0] * copies_of(obs), len(times))
        steps = (tied if self.ties == "efron" else tied > 0).astype(np.int64)
        events = np.bincount(leave, obs.y[0] * obs.weights * scale, len(times))
        return CoxLoss(obs.y, obs.weights_times(scale), entry, leave, steps, events)

    def centred_within(self, obs: Observations) -> Array | None:
        sets = obs.slots.linked_rows()
        return sets if sets.any() else None

    def labels(self, obs: Observations) -> Array:
        return obs.y[0].astype(np.int64)

    def endog(self, obs: Observations) -> Array:
        return obs.extra["time"]

    def observed(self, obs: Observations) -> Array:
        return np.array([obs.extra["time"], obs.y[0]])

    def ideal(self, obs: Observations) -> Array:
        """Hazards that fall with the time of the event, and are least where there was none."""
        ranks = np.unique(obs.extra["time"], return_inverse=True)[1]
        return np.exp(2 - 4 * np.where(obs.y > 0, ranks / (ranks.max() + 1), 1.0))

    def fingerprint(self, obs: Observations) -> list[Array]:
        strata = pd.factorize(obs.extra["stratum"])[0]
        return [*super().fingerprint(obs), obs.y, obs.extra["entry"], strata]

    def prediction_table(self, obs: Observations, means: Array) -> dict[str, Array]:
        return {"observed": obs.extra["time"], "predicted": means[0], "status": obs.y[0]}

    def held_out_loss(self, holdout: Holdout[Family]) -> Array:
        """A small fold has poor risk sets, so take what it adds to the training rows' loss."""
        whole = self.losses(*holdout.at(holdout.whole.sampling.joined(holdout.split)))
        training = self.losses(*holdout.at(holdout.split.train))
        return 2 * (whole - training) / holdout.test[0].nobs

    def held_out_means(self, holdout: Holdout[Family]) -> Array:
        """Hazards relative to the mean training row, so that no column's origin matters."""
        training, etas = holdout.at(holdout.split.train)
        return self.mean(holdout.test[1] - training.average(etas)[..., None])

    @property
    def scorings(self) -> dict[str, str]:
        return {"deviance": "deviance", "concordance": "concordance"}

    @property
    def measures(self) -> tuple[str, ...]:
        return ("concordance", "slope")

    def horizon(self, obs: Observations, time: float | None) -> float:
        """By default, the median time of the events."""
        times, events = obs.extra["time"], obs.y[0] * obs.weights
        if time is None:
            return float(quantiles(times, events, [0.5])[0])
        first, last = times[events > 0].min(), times.max()
        if not (isinstance(time, Real) and first <= time <= last):
            raise ValueError(
                f"time must be one number from the first event, at {first:g}, to the end of "
                f"follow-up, at {last:g}. It is {time!r}."
            )
        return float(time)

    def notes(self, response: str, shrunken: bool) -> list[str]:
        notes = ["HR is the hazard ratio, and any intervals are for it. BIC counts events."]
        if self.revealing:
            notes.append(f"Left out for giving the status away: {listing(self.revealing)}.")
        return notes

    def residuals(self, obs: Observations, eta: Array) -> Array:
        """Martingale residuals."""
        return self.derivatives(obs, eta)[1].score / obs.weights

    def row_means(self, obs: Observations, eta: Array) -> Array:
        """The expected number of events, kept above zero for a row that is in no risk set."""
        return np.maximum(obs.y - self.residuals(obs, eta), TINY)

    def statsmodels(self) -> sm_families.Family:
        return sm_families.Poisson()

    def scores(
        self, obs: Observations, eta: Array, exog: Predictors, intercept: bool, units: Array
    ) -> Array:
        """Sums of Lin and Wei's score residuals."""
        observed, expected = self.risk_sets(obs, eta, dense(exog.values)).score_parts()
        return summing(units, obs.weights) @ (observed - expected)

    def information_rows(self, obs: Observations, eta: Array, exog: Array) -> Array:
        """From each row's distance to the risk sets' means, averaged over its time at risk."""
        expected = self.risk_sets(obs, eta, exog).score_parts()[1] * obs.weights[:, None]
        roots = np.sqrt(np.maximum(self.working_weights(obs, eta), TINY))
        return (expected / roots[:, None])[:, None]

    def row_parts(self, obs: Observations, eta: Array, exog: Matrix) -> RiskParts:
        sets = self.risk_sets(obs, eta, np.empty((exog.shape[0], 0)))
        return RiskParts(sets, self.working_weights(obs, eta), exog)

    def default_cov_type(self, obs: Observations) -> str:
        """Case weights that are not whole cannot be counts, so the information misleads."""
        return "HC0" if (obs.precision % 1).any() else "nonrobust"

    def cluster_factor(self, obs: Observations, clusters: float, parameters: float) -> float:
        return 1.0

    def risk_sets(self, obs: Observations, eta: Array, exog: Array) -> RiskSets:
        return RiskSets(self.loss(obs), obs, eta, exog)

    def baseline(self, obs: Observations, eta: Array) -> list[Array]:
        """For each stratum, its event times and the log of the cumulative hazard at eta = 0."""
        times, jumps = obs.slots.times, self.derivatives(obs, eta)[1].sums[HAZARD]
        heads = np.flatnonzero(times == -np.inf)
        curves = zip(np.split(times, heads[1:]), np.split(jumps, heads[1:]))
        return [np.array([t[1:], np.log(np.cumsum(h[1:])) - eta.max()]) for t, h in curves]


def _read_status(sample: Sample) -> Array:
    if "status" not in sample.arguments:
        raise ValueError(
            "status is required: 1 or True for an event, and 0 or False for a censored time. "
            "Pass status=, or write 'Surv(time, status) ~ x'. "
            "If no time is censored, pass status=1."
        )
    status = sample.arguments["status"]
    if not status.isin([0, 1, True, False]).all():
        values = frames.factorize(status)[1]
        raise ValueError(
            f"status must be 1 or True for an event and 0 or False for a censored time, but it "
            f"has {listing(map(repr, values), 5)}. Pass a comparison, such as "
            f"status=data[{status.name or 'status'!r}] == {values[-1]!r}."
        )
    return status.to_numpy(dtype=float)
