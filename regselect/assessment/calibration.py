"""Calibration curves: what is observed, as a smooth function of what a fit predicts."""

from dataclasses import dataclass, replace

import numpy as np

from regselect._typing import Array
from regselect.assessment.measures import regress
from regselect.design.sampling import Part
from regselect.families.base import Family
from regselect.families.cox import Cox
from regselect.families.observations import Holdout, Observations, quantiles

#: A curve has so many points, and leaves out this share of the predictions at each end.
POINTS, TAIL = 50, 0.01
#: The share of the weight that each local line is fitted to.
SPAN = 2 / 3
#: Rows are summed in so many runs of like predictions, each of which has one kernel weight.
RUNS = 200
#: Beyond this, a log cumulative hazard is a survival of zero or one.
FAR = 30.0


@dataclass(frozen=True)
class MeanCurve:
    """The response against its predicted mean. Many classes' probabilities are taken together."""

    family: Family

    def predictions(self, holdout: Holdout[Family]) -> Array:
        """By output and test row."""
        return self._shown(self.family.held_out_means(holdout)[0])

    def observed(self, holdout: Holdout[Family], grid: Array) -> Array:
        obs = holdout.test[0]
        outcome = self._shown(self.family.outcome(obs))
        weights = np.tile(obs.weights, len(outcome))
        return local_lines(self.predictions(holdout).ravel(), outcome.ravel(), weights, grid)

    def grid(self, holdout: Holdout[Family]) -> Array:
        """Where the curve is drawn. Responses in different units have no one curve."""
        predicted = self.predictions(holdout)
        if len(predicted) > 1 and not self.family.classes:
            return np.empty(0)
        weights = np.tile(holdout.test[0].weights, len(predicted))
        low, high = quantiles(predicted.ravel(), weights, [TAIL, 1 - TAIL])
        return np.unique(np.linspace(low, high, POINTS))

    def in_range(self, values: Array) -> Array:
        return values.clip(0, 1) if "brier" in self.family.measures else values

    def _shown(self, values: Array) -> Array:
        return values[1:] if len(self.family.classes) == len(values) == 2 else values


@dataclass(frozen=True)
class SurvivalCurve(MeanCurve):
    """Survival past a time, from a Cox model of a spline in the predicted log cumulative hazard.

    The method is that of Austin, Harrell and van Klaveren (2020), with follow-up cut at the time.
    """

    time: float

    def predictions(self, holdout: Holdout[Family]) -> Array:
        return _survival(self._log_hazards(holdout))[None]

    def observed(self, holdout: Holdout[Family], grid: Array) -> Array:
        obs = holdout.test[0]
        rows = np.flatnonzero(obs.extra["entry"] < self.time)
        obs, hazards = self._cut_short(obs.take(Part(rows))), self._log_hazards(holdout)[rows]
        if not obs.y.any():
            return np.ones(len(grid))
        with np.errstate(divide="ignore"):
            places = np.log(-np.log(grid)).clip(-FAR, FAR)
        knots = quantiles(hazards, obs.weights, [0.1, 0.5, 0.9])
        columns = _spline(hazards, knots)
        slopes = regress(self.family, obs, columns)[1]
        level = self._baseline(obs, (columns @ slopes)[None])
        return _survival(level + _spline(places, knots) @ slopes)

    def in_range(self, values: Array) -> Array:
        return values.clip(0, 1)

    def _baseline(self, obs: Observations, eta: Array) -> float:
        """The log cumulative hazard of one stratum at the time."""
        assert isinstance(self.family, Cox)
        if not obs.y.any():
            return -np.inf
        times, logs = self.family.baseline(_one_stratum(obs), eta)[0]
        return float(np.append(-np.inf, logs)[times.searchsorted(self.time, "right")])

    def _log_hazards(self, holdout: Holdout[Family]) -> Array:
        """Of the test rows. A stratum that training lacks has the baseline of all rows together."""
        (train, fitted), (test, etas) = holdout.at(holdout.split.train), holdout.test
        hazards = etas[0, 0].copy()
        for stratum in np.unique(test.extra["stratum"]):
            rows = np.flatnonzero(train.extra["stratum"] == stratum)
            rows = rows if rows.size else np.arange(len(train.offset))
            level = self._baseline(train.take(Part(rows)), fitted[0][:, rows])
            hazards[test.extra["stratum"] == stratum] += level
        return hazards.clip(-FAR, FAR)

    def _cut_short(self, obs: Observations) -> Observations:
        times = obs.extra["time"]
        extra = obs.extra | {"time": np.minimum(times, self.time)}
        cut = replace(obs, y=obs.y * (times <= self.time), offset=0 * obs.offset, extra=extra)
        return _one_stratum(cut)


def _one_stratum(obs: Observations) -> Observations:
    return replace(obs, extra=obs.extra | {"stratum": 0 * obs.extra["stratum"]})


def _survival(log_hazards: Array) -> Array:
    return np.exp(-np.exp(np.minimum(log_hazards, FAR)))


def _spline(x: Array, knots: Array) -> Array:
    """A natural cubic spline with three knots, or a line if two of them coincide."""
    if not (gaps := np.diff(knots)).all():
        return x[:, None]
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    return np.column_stack([x, cubes @ [gaps[1], -gaps.sum(), gaps[0]]])


def local_lines(x: Array, y: Array, weights: Array, grid: Array) -> Array:
    """Cleveland's lowess at some points, with weights, and without its robustness steps."""
    centre, (values, which) = grid.mean(), np.unique(x, return_inverse=True)
    if len(values) > RUNS:
        below = np.bincount(which, weights).cumsum()
        which = (below * (RUNS / below[-1]) - 1e-9).astype(int)[which]
    x, grid = x - centre, grid - centre
    sums = np.array([np.bincount(which, weights * part) for part in (1, x, y, x * x, x * y)])
    sums = sums[:, sums[0] > 0]
    distances = np.abs(sums[1] / sums[0] - grid[:, None])
    nearest = np.argsort(distances, axis=1, kind="stable")
    last = (sums[0, nearest].cumsum(axis=1) < (SPAN - 1e-9) * sums[0].sum()).sum(axis=1)
    points = np.arange(len(grid))
    reach = distances[points, nearest[points, last]][:, None] * (1 + 1e-6) + 1e-300
    near = np.minimum(distances, reach) / reach
    kernel = 1 - near * near * near
    total, *moments = sums @ (kernel * kernel * kernel).T
    mean_x, mean_y, squares, products = np.divide(moments, total)
    variance, covariance = squares - mean_x**2, products - mean_x * mean_y
    sloped = variance > 1e-10 * np.maximum(squares, reach[:, 0] ** 2) + 1e-24 * centre**2
    slopes = np.divide(covariance, variance, out=np.zeros(len(grid)), where=sloped)
    return mean_y + slopes * (grid - mean_x)
