"""Least squares and Poisson regression with fixed effects, which are profiled out.

A linear predictor counts here only up to the effects: `completed` adds the best ones. Rows that
carry no effects, because those are already swept out or added in, have the plain likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import sparse

from regselect._kernels.losses import Derivatives, Loss, evaluate_loss, new_derivatives
from regselect._kernels.profiled_poisson import EFFECTS, ProfiledPoissonLoss
from regselect._typing import Array, Matrix, dense
from regselect.design.predictors import Predictors
from regselect.design.sampling import Part, Split
from regselect.effects.levels import Effects, can_predict
from regselect.effects.poisson import NEVER, Maximum
from regselect.effects.residuals import Combinations, SparseResiduals, residuals_of
from regselect.effects.sweep import Sweep
from regselect.families.base import Coordinates, Family
from regselect.families.gaussian import Gaussian
from regselect.families.glm import Exponential
from regselect.families.observations import Holdout, Observations
from regselect.families.row_parts import RowParts


@dataclass
class SweptParts:
    """The `RowParts` of what the effects leave of sparse columns."""

    swept: SparseResiduals
    score: Array
    depth: ClassVar[int] = 1
    _last: Combinations | None = None  # Band after band comes with the same root.

    def scores(self, rows: Array, root: Array) -> Array:
        return self._times(root).at(rows) * self.score[rows, None]

    def roots(self, rows: Array, root: Array) -> Array:
        return (self._times(root).at(rows) * np.sqrt(self.swept.sweep.weights[rows, None]))[:, None]

    def _times(self, root: Array) -> Combinations:
        if (found := self._last) is None or found.coefs is not root:
            found = self._last = self.swept.combinations(root)
        return found


class Absorbing(Family):
    """What the families with fixed effects share."""

    has_intercept: ClassVar[bool] = False
    #: The same likelihood without the effects.
    plain: ClassVar[Family]

    @property
    def name(self) -> str:
        return self.plain.name

    @property
    def by_row(self) -> bool:
        return False  # The rows of a level share its effect.

    def fit_effects(self, obs: Observations, etas: Array) -> Array:
        """For each of several linear predictors, one in each row, the best effects by level."""
        raise NotImplementedError

    def informative(self, obs: Observations) -> Array:
        """The rows whose effects are finite."""
        return np.arange(len(obs.offset))

    def _sweep_at(self, obs: Observations, eta: Array) -> Sweep:
        raise NotImplementedError

    def pooled(self) -> Family:
        return self.plain

    def partialled(self, obs: Observations, eta: Array, columns: Matrix) -> Matrix:
        return self._sweep_at(obs, eta).residuals(dense(columns)) if obs.effects else columns

    def absorbed_leverages(self, obs: Observations, eta: Array) -> Array:
        return self._sweep_at(obs, eta).leverages()

    def losses(self, obs: Observations, etas: Array) -> Array:
        return self.plain.losses(obs, self._each_completed(obs, etas) if obs.effects else etas)

    def _each_completed(self, obs: Observations, etas: Array) -> Array:
        assert obs.effects
        rows, completed = self.informative(obs), np.full(etas.shape, NEVER)
        whole = etas + obs.effects.by_row(self.fit_effects(obs, etas[:, 0]))[:, None]
        completed[..., rows] = whole[..., rows]
        return completed

    def derivatives(self, obs: Observations, eta: Array) -> tuple[float, Derivatives]:
        return self.plain.derivatives(obs, self.completed(obs, eta))

    def score(self, obs: Observations, eta: Array) -> Array:
        return self.plain.score(obs, self.completed(obs, eta))

    def working_weights(self, obs: Observations, eta: Array, observed: bool = False) -> Array:
        return self.derivatives(obs, eta)[1].curvature[0]

    def scores(
        self, obs: Observations, eta: Array, exog: Predictors, intercept: bool, units: Array
    ) -> Array:
        score, columns = self.score(obs, eta)[0], exog.values.T
        return residuals_of(self._sweep_at(obs, eta), columns).sums(units, score).T

    def information(
        self, obs: Observations, eta: Array, block: Matrix, at: Coordinates, observed: bool = False
    ) -> Array:
        if not obs.effects:
            return self.plain.information(obs, eta, block, at)
        return residuals_of(self._sweep_at(obs, eta), block).products()[np.ix_(at[0], at[0])]

    def information_rows(self, obs: Observations, eta: Array, exog: Array) -> Array:
        return super().information_rows(obs, eta, self.partialled(obs, eta, exog.T).T)

    def row_parts(self, obs: Observations, eta: Array, exog: Matrix) -> RowParts:
        swept = SparseResiduals(self._sweep_at(obs, eta), sparse.csr_array(exog.T))
        return SweptParts(swept, self.score(obs, eta)[0])

    def held_out(self, holdout: Holdout[Family]) -> tuple[Observations, Array]:
        """The effects are those of the training rows. What these leave open, the test rows fit."""
        (train, fitted), (test, etas) = map(holdout.at, holdout.split)
        if len(rows := self.informative(train)) < len(train.offset):
            train, fitted = train.take(Part(rows)), fitted[..., rows]
        assert train.effects and test.effects and holdout.whole.effects
        learnt, labels, count = train.effects, test.effects.labels, holdout.whole.effects.count
        effects = learnt.by_label(self.fit_effects(train, fitted[:, 0]), count, 0.0)
        etas = etas + test.effects.by_row(effects[:, test.effects.present])[:, None]
        if (rows := np.flatnonzero(~can_predict(learnt.witnesses(count), labels))).size:
            # A level that was not seen moves by itself, and a block of linked levels as one.
            blocks = np.arange(count) + count
            blocks[learnt.present] = learnt.blocks(len(labels))
            free = blocks[labels[:, rows]] + 2 * count * np.arange(len(labels))[:, None]
            own = replace(test.take(Part(rows)), effects=Effects(free))
            etas[..., rows] = self._each_completed(own, etas[..., rows])
        return replace(test, effects=None), etas

    def held_out_notes(self, obs: Observations, splits: Sequence[Split]) -> list[str]:
        assert obs.effects
        unseen = 0
        for train, test in splits:
            seen = np.zeros(obs.effects.count, dtype=bool)
            seen[obs.effects.labels[:, train.rows[self.informative(obs.take(train))]]] = True
            unseen += int(np.sum(~seen[obs.effects.labels[:, test.rows]].all(axis=0)))
        if not unseen:
            return ["Held-out rows are scored with the fixed effects of the training rows."]
        return [
            f"{unseen} of the {sum(len(test.rows) for _, test in splits)} held-out rows have a "
            "level whose fixed effect the training rows do not give. It is estimated within the "
            "held-out rows, for every candidate alike, so their score is of the fit within groups."
        ]


@dataclass(frozen=True)
class AbsorbedGaussian(Absorbing, Gaussian):
    """Least squares. A problem has the effects swept out of its columns and its response."""

    key: ClassVar[str] = "gaussian with effects"
    plain: ClassVar[Family] = Gaussian()

    def _sweep_at(self, obs: Observations, eta: Array) -> Sweep:
        return obs.sweep

    def fit_effects(self, obs: Observations, etas: Array) -> Array:
        return obs.sweep.effects(obs.y - etas)

    def _left(self, obs: Observations, eta: Array) -> Array:
        """The residuals at the best effects."""
        left = obs.y - eta
        if obs.effects:
            left -= obs.average(left)
            obs.sweep.take_out(left)
        return left

    def score(self, obs: Observations, eta: Array) -> Array:
        return np.multiply(left := self._left(obs, eta), obs.weights, out=left)

    def completed(self, obs: Observations, eta: Array) -> Array:
        return np.subtract(obs.y, left := self._left(obs, eta), out=left) if obs.effects else eta


@dataclass(frozen=True)
class AbsorbedPoisson(Absorbing, Exponential):
    """Poisson regression. The effects depend on the slopes, so each step solves for them."""

    key: ClassVar[str] = "poisson with effects"
    plain: ClassVar[Family] = Exponential(kind="Poisson", link="Log")

    kind: str = "Poisson"
    link: str = "Log"

    @property
    def self_concordant(self) -> bool:
        return False  # Each row's loss is, but not the profile.

    def loss(self, obs: Observations, scale: float = 1.0) -> Loss:  # type: ignore[override]
        counts = obs.counts
        levels = counts.effects.codes, counts.effects.sizes[0], counts.totals * scale
        return ProfiledPoissonLoss(obs.y, counts.weights * scale, *levels)

    def maximum(self, obs: Observations, columns: Array, start: Array, ridge: Array) -> Maximum:
        return obs.counts.maximize(columns, obs.offset, start, ridge)

    def informative(self, obs: Observations) -> Array:
        return np.flatnonzero(~obs.counts.separated)

    def _sweep_at(self, obs: Observations, eta: Array) -> Sweep:
        return obs.counts.effects.sweep(obs.counts.means(self.completed(obs, eta)[0]))

    def fit_effects(self, obs: Observations, etas: Array) -> Array:
        loss, first = self.loss(obs), obs.counts.profiled(etas[0]).effects
        at, effects = new_derivatives(loss), np.tile(first, (len(etas), 1))
        at.sums[EFFECTS] = first
        for k in range(1, len(etas)):  # Along a path, each starts from the last.
            evaluate_loss(loss, etas[[k]], at)
            effects[k] = at.sums[EFFECTS]
        return effects

    def completed(self, obs: Observations, eta: Array) -> Array:
        return obs.counts.profiled(eta[0]).eta[None] if obs.effects else eta
