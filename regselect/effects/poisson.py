"""Newton's method for Poisson slopes and effects together: each step sweeps all the columns."""

from typing import NamedTuple

import numpy as np
from scipy import special

from regselect._kernels import tolerances as tol
from regselect._kernels.newton import CONVERGED, FAILED, RUNAWAY
from regselect._threads import stop_flag
from regselect._typing import Array, Matrix
from regselect.effects.levels import Effects
from regselect.effects.residuals import residuals_of
from regselect.effects.sweep import level_totals

#: The linear predictor of a row whose mean is zero.
NEVER = -100.0
#: A higher linear predictor would overflow.
HIGHEST = 700.0
#: A Newton step this short ends the fit: it leaves an error of its square.
LAST_STEP = 1e-7
MAX_STEPS = 200


class Maximum(NamedTuple):
    coef: Array
    loss: float
    status: int
    eta: Array  # with the effects
    hessian: Array  # of the slopes, with the effects profiled out
    effects: Array


class Counts:
    """Counts under some effects. The rows that those separate have no weight here."""

    def __init__(self, effects: Effects, y: Array, weights: Array, separated: Array) -> None:
        self.effects, self.separated = effects, separated
        self.weights = np.where(separated, 0.0, weights)
        self.counts = self.weights * y
        self.totals = effects.totals(self.counts)
        self.constant = float((special.xlogy(self.counts, y) - self.counts).sum())

    def means(self, eta: Array) -> Array:
        """Each row's mean, times its weight."""
        return self.weights * np.exp(np.minimum(eta, HIGHEST))

    def loss(self, eta: Array, means: Array) -> float:
        return self.constant - float(self.counts @ eta - means.sum())

    def profiled(self, eta: Array) -> Maximum:
        """The best effects to add to a linear predictor."""
        return self.maximize(np.zeros((0, len(eta))), eta, np.zeros(0), np.zeros((0, 0)))

    def maximize(
        self, columns: Matrix, offset: Array, coef: Array, ridge: Array, scale: Array | None = None
    ) -> Maximum:
        """Fit some columns, one in each row, from ``coef``, under any quadratic penalty.

        Columns that are not standardized come with their ``scale``.
        """
        scale = np.ones(len(coef)) if scale is None else scale
        ridge = ridge if ridge.size else np.zeros((len(coef),) * 2)
        eta, effects, settled = self._match_margins(coef @ columns + offset)
        means, hessian, last_gain = self.means(eta), ridge, np.inf
        loss, no_gain = self.loss(eta, means) + coef @ ridge @ coef / 2, 1e-13 * self.counts.sum()
        status = CONVERGED if settled and not len(coef) else FAILED
        for _ in range(MAX_STEPS if status == FAILED and np.isfinite(loss) else 0):
            step, shift, hessian = self._newton_step(columns, means, ridge, coef, scale)
            move = np.where(self.separated, 0.0, step @ columns + self.effects.by_row(shift)[0])
            gain, reach = (self.counts - means) @ move - step @ ridge @ coef, np.abs(move).max()
            # The shorter step is sure to descend, as curvature grows by exp(move) at most.
            for share in 1.0, np.log1p(rise := max(move.max(), 1e-300)) / rise:
                trial, moved = eta + share * move, coef + share * step
                means = self.means(trial)
                value = self.loss(trial, means) + moved @ ridge @ moved / 2
                if value <= loss - gain / 10 + no_gain:
                    break
            eta, coef, loss, effects = trial, moved, value, effects + share * shift[0]
            if reach <= LAST_STEP or last_gain / 10 < gain <= no_gain or gain <= 0:
                status = RUNAWAY if reach > tol.RUNAWAY_STEP else CONVERGED
                break
            if stop_flag()[0]:
                break
            last_gain = gain
        eta[self.separated] = NEVER
        return Maximum(coef, max(float(loss), 0.0), status, eta, hessian, effects)

    def _match_margins(self, eta: Array) -> tuple[Array, Array, bool]:
        """Scale the means to the counts of each effect in turn. Says if they all matched."""
        codes, levels, used = self.effects.codes, len(self.totals), self.totals > 0
        tops = np.full(levels, -np.inf)
        np.maximum.at(tops, codes[0], np.where(self.separated, -np.inf, eta))
        effects = -np.where(np.isfinite(tops), tops, 0.0)
        means, change = self.means(eta + effects[codes[0]]), np.zeros(levels)
        for k in [*range(len(codes))] * 2:
            fitted = level_totals(codes[k : k + 1], levels, means)
            ratios = np.divide(self.totals, fitted, out=np.ones(levels), where=used & (fitted > 0))
            means *= ratios.take(codes[k])
            effects += np.log(ratios)
            change = np.where(fitted > 0, ratios - 1, change)
        settled = np.abs(change).max() < tol.LOSS_ROUNDING
        return eta + self.effects.by_row(effects[None])[0], effects, settled

    def _newton_step(
        self, columns: Matrix, means: Array, ridge: Array, coef: Array, scale: Array
    ) -> tuple[Array, Array, Array]:
        """The steps of the slopes and the effects, and the Hessian."""
        sweep = self.effects.sweep(means)
        swept = residuals_of(sweep, columns)
        products = swept.rough_products(self.counts - means)
        gradient, hessian = products[:, -1] - ridge @ coef, products[:, :-1] + ridge
        step = np.linalg.lstsq(hessian / scale / scale[:, None], gradient / scale, 1e-15)[0] / scale
        # With the means added, the equations are solved to a share of those, and not of rounding.
        shift = sweep.solve(self.totals[None])
        shift[:, : sweep.first] -= 1.0
        return step, shift - swept.effects_of(step), hessian
