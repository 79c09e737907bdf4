"""Exact fits of generalized linear models, by a pass for each step. Several share their passes.

The solvers' own loop needs the rows at hand. Here a pass reduces them to the stand-ins of a
weighted least-squares problem, and `unpenalized` solves that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from regselect._checks import listing
from regselect._typing import Array
from regselect.families.base import Family
from regselect.families.gaussian import Gaussian
from regselect.families.glm import Exponential
from regselect.families.observations import Holdout, Observations
from regselect.partitioned.passes import refusal
from regselect.partitioned.source import Block, Key, Source
from regselect.partitioned.stand_ins import StandIns
from regselect.solvers.estimate import Estimate, unpenalized
from regselect.solvers.problem import Dataset

MAX_STEPS = 60
#: A fit has converged at a step of this many standard errors, which it still takes.
SHORT_STEP = 1e-6
#: Steps that no longer shrink, though they are below this many errors, are running away.
FLAT_STEP = 1e-2
#: A loss that rises by less than this, absolutely or as a share, has not risen.
LOSS_SLACK = 1e-10
#: A row's curvature counts as at least this share of the mean, so that its response is finite.
LEAST_CURVATURE = 1e-14


class Point(NamedTuple):
    """Some columns with their coefficients, after any intercept. None starts from the response."""

    columns: Array
    coef: Array | None = None

    def eta(self, dataset: Dataset) -> Array:
        assert self.coef is not None
        first = int(dataset.intercept)
        exog = dataset.exog.part(columns=self.columns)
        return exog.times(self.coef[:first].sum(axis=0), self.coef[first:]) + dataset.obs.offset


class Expansion(NamedTuple):
    """The loss at a point, and the least-squares problem with its gradient and its curvature."""

    rows: StandIns  # whose constants make their squares add up to the loss
    loss: float
    pearson: float
    saturated: float


@dataclass(frozen=True)
class Quadratic(Exponential):
    """An expansion as a likelihood, for selectors to search (Wang and Leng 2007)."""

    kind: str = "Gaussian"
    link: str = "Power"
    #: The log-likelihood where the squares are zero.
    summit: float = 0.0

    @property
    def estimates_scale(self) -> bool:
        return False

    @property
    def self_concordant(self) -> bool:
        return True

    def check(self, obs: Observations) -> None:
        """Any working response can be fitted."""

    def step_unit(self, obs: Observations) -> float:
        return float(np.sqrt(obs.average(obs.y[0] ** 2))) or 1.0

    def saturated(self, obs: Observations) -> float:
        return self.summit

    def held_out_loss(self, holdout: Holdout[Family]) -> Array:
        obs = holdout.test[0]
        return super().held_out_loss(holdout) + 2 * obs.extra["constant"].sum() / obs.nobs


def _exponential(family: Family) -> Exponential:
    assert isinstance(family, Exponential)
    return family


def expand(
    source: Source, points: Sequence[Point], keys: Sequence[Key] = (), mean: float = np.nan
) -> list[Expansion]:
    """One pass. Points without coefficients start between each response and the ``mean``."""
    return source.total(partial(_expand_block, points, mean), _merge, keys)


def _expand_block(points: Sequence[Point], mean: float, block: Block) -> list[Expansion]:
    dataset, obs, found = block.dataset, block.dataset.obs, []
    family = _exponential(dataset.family)
    theirs, saturated = family.statsmodels(), 0 if family.estimates_scale else family.saturated(obs)
    for point in points:
        start = np.where(obs.y * mean > 0, obs.y + mean, mean) / 2
        eta = theirs.link(start) if point.coef is None else point.eta(dataset)
        loss, at = family.derivatives(obs, eta)
        with np.errstate(all="ignore"):  # A step may overshoot. Its loss then says so.
            curvature = family.working_weights(obs, eta)
            curvature = np.maximum(curvature, LEAST_CURVATURE * curvature.mean() + 1e-300)
            residuals, means = at.score[0] / curvature, family.mean(eta)[0]
            pearson = (obs.y[0] - means) ** 2 / theirs.variance(means) @ obs.weights
            exog = dataset.exog.part(columns=point.columns).values
            values = np.vstack([exog.T, eta - obs.offset + residuals])
            constants = -curvature * residuals**2 / 2
            if block.keys.shape[1]:
                constants += theirs.resid_dev(obs.y[0], means, obs.weights) ** 2 / 2
            rows = StandIns(block.keys, values, curvature, obs.frequency, constants).reduced()
        found.append(Expansion(rows, loss, pearson, saturated))
    return found


def _merge(parts: list[list[Expansion]]) -> list[Expansion]:
    merged = []
    for own in zip(*parts):
        with np.errstate(all="ignore"):
            rows = StandIns.merged([part.rows for part in own])
        merged.append(Expansion(rows, *np.sum([part[1:] for part in own], axis=0)))
    return merged


class _Climb:
    """One fit on its way. ``whole`` has the stand-ins of all columns under the prior weights."""

    def __init__(self, whole: Dataset, point: Point, names: list[str]) -> None:
        self.data, self.point = whole.select(point.columns), point
        self.labels = ["Intercept"] * whole.intercept + [names[j] for j in point.columns]
        self.best: tuple[Array, float] | None = None  # the coefficients of least loss, and that
        self.move, self.done = np.inf, False

    def step(self, at: Expansion) -> None:
        """Go on from the current point, given the expansion there."""
        data, coef = self.data, self.point.coef
        ceiling = self.best[1] * (1 + LOSS_SLACK) + LOSS_SLACK if self.best else np.inf
        if not at.loss < ceiling:
            self._retreat()
            return
        working = at.rows.dataset(Gaussian(), data.intercept)
        working = replace(working, exog=replace(working.exog, precedence=data.exog.precedence))
        self.at, self.fit = at, unpenalized(working)
        self.point = self.point._replace(coef=self.fit.coef)
        if coef is not None:
            self.best = coef, at.loss
            self._judge(working, (self.fit.coef - coef)[:, 0])

    def _judge(self, working: Dataset, change: Array) -> None:
        """Note whether a step ends the fit, and refuse one that is running away."""
        data = self.data
        scale = self.at.pearson / data.obs.nobs if data.family.estimates_scale else 1.0
        errors = np.sqrt((working.columns() @ change) ** 2 @ working.obs.weights / scale)
        before, self.move = self.move, math.sqrt(data.obs.average((data.columns() @ change) ** 2))
        self.done = errors < SHORT_STEP or self.move <= 1e-13 * np.abs(self.fit.eta).max()
        if not self.done and errors < FLAT_STEP and 0.95 * before < self.move < 1.05 * before:
            sizes = np.abs(change) * np.sqrt(data.obs.average(data.columns().T ** 2))
            names = listing(np.array(self.labels)[sizes > 1e-2 * sizes.max()])
            raise refusal(
                f"A separated fit, in which {names} would run away,",
                "Leave out those terms, or merge their rare levels.",
            )

    def _retreat(self) -> None:
        """Halve a step that did not lower the loss. Without any earlier point, try the null."""
        if self.best is not None:
            self.point = self.point._replace(coef=(self.point.coef + self.best[0]) / 2)
            return
        coef = np.zeros((len(self.labels), 1))
        coef[: int(self.data.intercept)] = self.data.family.start(self.data.obs)
        if self.point.coef is not None and np.array_equal(coef, self.point.coef):
            raise refusal(f"A fit at the edge of the range of the family {self.data.family.name}")
        self.point = self.point._replace(coef=coef)


def maximize(source: Source, whole: Dataset, points: Sequence[Point]) -> list[Estimate]:
    """The maximum-likelihood fit of each point's columns."""
    climbs = [_Climb(whole, point, source.coder.schema.names) for point in points]
    mean = float(whole.obs.average(whole.obs.y[0]))
    for _ in range(MAX_STEPS):
        if not (active := [climb for climb in climbs if not climb.done]):
            break
        for climb, at in zip(active, expand(source, [climb.point for climb in active], (), mean)):
            climb.step(at)
    fits = [replace(climb.fit, converged=bool(climb.done)) for climb in climbs]
    for fit, climb in zip(fits, climbs):
        if not climb.done:
            fit.residual = np.nan
    return measured(source, whole, fits, [climb.at for climb in climbs])


def measured(
    source: Source, whole: Dataset, fits: list[Estimate], expansions: list[Expansion]
) -> list[Estimate]:
    """Estimates with the figures of the true likelihood. An estimated scale costs a pass."""
    family, nobs = whole.family, whole.obs.nobs
    scales, tops = np.ones(len(fits)), np.array([at.saturated for at in expansions])
    if family.estimates_scale:
        spare = [nobs - fit.df if nobs > fit.df else np.nan for fit in fits]
        scales = np.maximum([at.pearson for at in expansions], 1e-300) / np.array(spare)
        tops = source.total(partial(_saturated, scales), partial(np.sum, axis=0))
    return [
        replace(fit, family=family, loss=at.loss, llf=top - at.loss / scale, scale=scale)
        for fit, at, top, scale in zip(fits, expansions, tops.tolist(), scales.tolist())
    ]


def _saturated(scales: Array, block: Block) -> Array:
    family, obs = _exponential(block.dataset.family), block.dataset.obs
    return np.array([family.loglike_at_scale(obs, 0.0, scale) for scale in scales])
