"""What a likelihood knows of each row, and of the rows that a fit did not see."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from regselect._cached import cached_property
from regselect._typing import Array
from regselect.design.sample import Sample
from regselect.design.sampling import Part, Sampling, Split
from regselect.effects.levels import Effects
from regselect.effects.poisson import Counts
from regselect.effects.random import Blocks
from regselect.effects.separation import separated_rows
from regselect.effects.sweep import Sweep
from regselect.families.slots import Slots
from regselect.families.sums import tallied

#: Sums go through so many rows at a time, which needs no new memory for each row.
BAND = 2**15
#: What plain sums of squares are taken about.
ORIGIN = np.zeros((1, 1))
#: Arrays of one value that are in use, by their length and that value.
_EQUAL_WEIGHTS: WeakValueDictionary[tuple[int, float], Array] = WeakValueDictionary()


class _Fitted(Protocol):
    def held_out(self, holdout: "Holdout[Any]") -> tuple["Observations", Array]: ...


F = TypeVar("F", bound=_Fitted)


@dataclass(frozen=True)
class Observations:
    """The response and the weights of some rows. ``y`` has a row for each output."""

    y: Array
    sampling: Sampling
    precision: Array  # variance weights, times the trials of a binomial
    offset: Array  # to be read only: zeros may be stored once
    extra: dict[str, Array] = field(default_factory=dict)  # whatever else a family needs
    effects: Effects | None = None

    @classmethod
    def of(cls, y: Array, sample: Sample, **extra: Array) -> "Observations":
        """The observations of a sample. They keep ``y`` itself, if it is in their form."""
        precision = sample.numbers("var_weights", 1.0)
        precision *= extra.get("trials", 1)
        y = _for_kernels(np.atleast_2d(y))
        return cls(y, sample.sampling(), precision, sample.offset, extra, sample.effects)

    @property
    def frequency(self) -> Array:
        return self.sampling.frequency

    @cached_property
    def weights(self) -> Array:
        """Frequency times precision, to be read only. If either is all ones, it is the other."""
        if (self.frequency == 1).all():
            return self.precision
        frequency = _for_kernels(self.frequency)
        return frequency * self.precision if self._has_precision else frequency

    def weights_times(self, scale: float) -> Array:
        """To be read only. Folds of one size, whose rows weigh the same, share one array."""
        if scale == 1:
            return self.weights
        if self.weights is not self.precision or self._has_precision:
            return self.weights * scale
        return _EQUAL_WEIGHTS.setdefault((len(self.weights), scale), self.weights * scale)

    @cached_property
    def nobs(self) -> float:
        return float(self.frequency.sum())

    def take(self, part: Part) -> "Observations":
        rows = part.rows
        y, extra = np.take(self.y, rows, axis=1), {k: v[rows] for k, v in self.extra.items()}
        sampling, effects = self.sampling.take(part), self.effects and self.effects.take(rows)
        # Any run of a constant serves for its rows, and is no copy.
        run = slice(len(rows)) if len(rows) <= len(self.offset) else rows
        precision = self.precision[rows if self._has_precision else run]
        offset = self.offset[rows if self._has_offset else run]
        return Observations(y, sampling, precision, offset, extra, effects)

    @property
    def absorbed(self) -> int:
        """The parameters of the fixed effects."""
        return self.effects.rank if self.effects else 0

    @cached_property
    def nested(self) -> int:
        """Those of the effects that are nested in the clusters, besides a constant."""
        return self.effects.nested(self.sampling.clusters) if self.effects else 0

    @cached_property
    def sweep(self) -> Sweep:
        """Least squares on the fixed effects."""
        assert self.effects
        return self.effects.sweep(self.weights)

    @cached_property
    def counts(self) -> Counts:
        """Poisson regression on the fixed effects."""
        assert self.effects
        separated = separated_rows(self.effects, self.y[0] > 0)
        return Counts(self.effects, self.y[0], self.weights, separated)

    @cached_property
    def blocks(self) -> Blocks:
        """The groups' designs of random effects."""
        groups = self.sampling.clusters[0]
        copies = self.sampling.cluster_repeats(groups)
        return Blocks.of(groups, copies, self.weights, self.extra["random"])

    @cached_property
    def slots(self) -> Slots:
        """When each row of a survival model is at risk."""
        extra = self.extra
        return Slots.of(extra["entry"], extra["time"], extra["stratum"], self.y[0] > 0)

    @cached_property
    def tally(self) -> tuple[Array, Array]:
        """The distinct values of one response, and the weight of each."""
        return tallied(self.y[0], self.weights)

    def average(self, values: Array) -> Array:
        return values @ self.weights / self.total_weight

    @cached_property
    def total_weight(self) -> float:
        return self.weights.sum()

    @cached_property
    def centre(self) -> Array:
        """The mean of `net`, as a column."""
        return self.average(self.net)[:, None]

    @cached_property
    def spread(self) -> float:
        """The sum of squares of `net` about its mean."""
        return self.squares(self.net, self.centre)

    @cached_property
    def magnitude(self) -> float:
        """The sum of squares of the response."""
        if self._has_offset:
            return self.squares(self.y, ORIGIN)
        return self.spread + float((self.centre**2).sum() * self.total_weight)

    @property
    def net(self) -> Array:
        """The response less the offset, to be read only."""
        return self.y - self.offset if self._has_offset else self.y

    @property
    def kernel_offset(self) -> Array:
        """The offset for a kernel. It is empty if it is all zeros."""
        return _for_kernels(self.offset) if self._has_offset else np.empty(0)

    @cached_property
    def _has_offset(self) -> bool:
        return bool(self.offset.any())

    @cached_property
    def _has_precision(self) -> bool:
        return bool((self.precision != 1).any())

    def squares(self, values: Array, about: Array) -> float:
        """The weighted sum of squared differences from a column, or from one for each row."""
        total = 0.0
        for band in (slice(i, i + BAND) for i in range(0, len(self.offset), BAND)):
            gaps = values[:, band] - (about[:, band] if about.shape[1] > 1 else about)
            total += float((np.square(gaps, out=gaps) @ self.weights[band]).sum())
        return total


@dataclass(frozen=True)
class Edges:
    """Limits of the linear predictor, at which a mean leaves its range with a finite loss."""

    rows: Array
    limits: Array
    sides: Array  # 1 where the predictor has to stay above its limit, and -1 below
    unit: float  # what counts as a change of one in the predictor

    def slack(self, eta: Array) -> Array:
        return self.sides * (eta[0, self.rows] - self.limits)

    def reached(self, eta: Array, within: float = 1e-5) -> Array:
        """Which of all the rows are on an edge."""
        reached = np.zeros(eta.shape[1], dtype=bool)
        reached[self.rows[self.slack(eta) < within * self.unit]] = True
        return reached


@dataclass
class Holdout(Generic[F]):
    """Several fits from the same training rows, to be scored on the test rows."""

    whole: Observations
    split: Split
    #: The family of each fit, with its extra parameters.
    fits: list[F]
    #: The linear predictors of some rows, by fit, output and row, without the offset.
    linear: Callable[[Array], Array]

    def at(self, part: Part) -> tuple[Observations, Array]:
        """Some rows, and their linear predictors."""
        obs, eta = self.whole.take(part), self.linear(part.rows)
        return obs, eta + obs.offset if obs.offset.any() else eta

    @cached_property
    def test(self) -> tuple[Observations, Array]:
        return self.fits[0].held_out(self)


def _for_kernels(values: Array) -> Array:
    """The one type of array that kernels are compiled for, copied only if it has another."""
    return np.require(values, float, ["C", "W"])


def quantiles(values: Array, weights: Array, shares: list[float]) -> Array:
    """The least values that have these shares of the weight at or below them."""
    return np.quantile(values, shares, method="inverted_cdf", weights=weights)
