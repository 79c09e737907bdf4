"""Grambsch and Therneau's score test of proportional hazards."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from regselect._checks import check_choice
from regselect._typing import Array
from regselect.families.observations import Observations
from regselect.families.risk_sets import RiskSets, copies_of
from regselect.results.inference.term_tests import Test

Transform = str | Callable[[Array], Array]


def _kaplan_meier(obs: Observations) -> Array:
    """The share that has failed just before each row's time, in all strata together."""
    times, places = np.unique(obs.extra["time"], return_inverse=True)
    copies, first = copies_of(obs), times.searchsorted(obs.extra["entry"], "right")
    leaving, entering = (np.bincount(at, copies, len(times)) for at in (places, first))
    at_risk = np.cumsum(entering - leaving) + leaving
    surviving = np.cumprod(1 - np.bincount(places, copies * obs.y[0]) / at_risk)
    return 1 - np.r_[1.0, surviving][places]


def _ranks(obs: Observations) -> Array:
    places = np.unique(obs.extra["time"], return_inverse=True)[1]
    counts = np.bincount(places, copies_of(obs))
    return (np.cumsum(counts) - (counts - 1) / 2)[places]


_TRANSFORMS: dict[str, Callable[[Observations], Array]] = {
    "km": _kaplan_meier,
    "rank": _ranks,
    "identity": lambda obs: obs.extra["time"],
    "log": lambda obs: np.log(obs.extra["time"]),
}


def _event_clock(transform: Transform, obs: Observations) -> Array:
    """The transformed time of each event, centred."""
    with np.errstate(all="ignore"):
        if callable(transform):
            clock = np.asarray(transform(obs.extra["time"].copy()), dtype=float)
        else:
            check_choice("transform", transform, _TRANSFORMS)
            clock = _TRANSFORMS[transform](obs)
    if clock.shape != obs.y[0].shape or not np.isfinite(clock := clock[obs.y[0] > 0]).all():
        raise ValueError("The transform must give a finite number for each time. Try 'km'.")
    clock = clock - clock[0]  # Equal times give exact zeros.
    return clock - clock.mean()


def _whitening(information: Array) -> Array:
    """Combinations of the columns that have unit information, and span all that have any."""
    sd = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), np.inf))
    sizes, axes = np.linalg.eigh(information / np.outer(sd, sd))
    real = sizes > 1e-14 * len(sizes)
    return axes[:, real] / np.sqrt(sizes[real]) / sd[:, None]


def hazard_tests(
    sets: RiskSets, terms: list[tuple[str, Array]], transform: Transform
) -> pd.DataFrame:
    """For the columns of each term, the score test of their products with transformed time."""
    obs, events = sets.obs, sets.obs.y[0] > 0
    by_slot = np.zeros(len(sets.loss.steps))
    by_slot[sets.loss.exit[events]] = _event_clock(transform, obs)
    clock = by_slot[sets.slot]
    score = (obs.weights * obs.y[0] * by_slot[sets.loss.exit]) @ sets.values
    score -= (sets.events * clock) @ sets.means
    fitted, mixed, added = (sets.information(clock**power) for power in range(3))
    explained = mixed @ _whitening(fitted)

    def test(columns: Array) -> Test:
        basis = _whitening(added[np.ix_(columns, columns)])
        overlap = basis.T @ explained[columns]
        shares, axes = np.linalg.eigh(np.eye(len(overlap)) - overlap @ overlap.T)
        new = shares > 1e-9  # The rest is what the constant coefficients explain already.
        chi2 = (score[columns] @ basis @ axes[:, new]) ** 2 @ (1 / shares[new])
        return Test.of(int(new.sum()), float(chi2), None)

    return pd.DataFrame([test(columns) for _, columns in terms], [name for name, _ in terms])
