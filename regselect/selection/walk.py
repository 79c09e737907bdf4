"""The stepwise walk. It is `Stepwise`, and it gives the exact search its first models to beat."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import special

from regselect._typing import Array, Data
from regselect.criteria import Criterion, Numbers
from regselect.families.multivariate import wilks_test
from regselect.selection.robust_tests import robust_test
from regselect.selection.scorers import Fit, Scorer, figures_of
from regselect.selection.term_space import toggled

#: The cost that a step reaches, the unit that it adds or drops, and the new fit.
Move = tuple[float, int, Fit]
#: Robust p-values whose logs are this close differ by the rounding of their fits.
TIED_LOG_P = 1e-7
#: The least p-value that has a logarithm, and the logarithm below which one has lost its digits.
LEAST_P, UNDERFLOW = 1e-320, -700


@dataclass
class Walk:
    """A stepwise search in progress."""

    scorer: Scorer
    criterion: Criterion
    start: Array
    direction: str
    #: The p-values to enter and to leave, if tests decide and not the criterion.
    levels: tuple[float, float] | None = None
    #: Whether nothing but the criterion keeps the walk from saturation.
    open_ended: bool = False

    def __post_init__(self) -> None:
        self.space, self.null = self.scorer.space, self.criterion.null
        self.fit = self.scorer.charged(self.scorer.fit(self.start))
        self.steps, self.visited = [(-1, self.fit)], {self.start.tobytes()}
        # Near saturation the likelihood grows without bound, and even EBIC follows it.
        half = (self.null.nobs - self.scorer.problem.absorbed) / 2
        self.max_rank = half if self.open_ended else self.null.max_rank

    def step(self) -> bool:
        """Take the best step. Says whether there was one."""
        too_large = np.count_nonzero(self.fit.subset) > self.space.max_size
        ways = {"forward": [True], "backward": [False], "both": [False, True]}[self.direction]
        move = None
        if self.levels:
            enter, leave = np.log(np.maximum(self.levels, LEAST_P))
            for adding in ways:  # A term enters only if none leaves.
                bar = enter if adding else -leave
                move = move or self._best_move(adding, np.inf if too_large else bar)
        else:
            cost, tie = self.cost_and_tie(self.fit)
            for adding in ways:  # A tie goes to the smaller model.
                bar = (move[0] if move else cost) + (-tie if adding else tie)
                move = self._best_move(adding, np.inf if too_large else bar) or move
        return self._take(move)

    def cost_and_tie(self, fit: Fit) -> tuple[float, float]:
        """A fit's cost by the criterion, and the difference in that which counts as a tie."""
        cost, tie = self.criterion.cost_and_tie(fit.llf, self.null.df(fit.rank), fit.effective)
        return float(cost), float(tie)

    def grow(self) -> bool:
        """Add the best unit, even if it does not help. Says whether there was one."""
        self.visited.clear()
        return self._take(self._best_move(True, np.inf))

    def _take(self, move: Move | None) -> bool:
        if move:
            _, unit, self.fit = move
            self.steps.append((unit, self.fit))
            self.visited.add(self.fit.subset.tobytes())
        return move is not None

    def _best_move(self, adding: bool, bar: float) -> Move | None:
        """The cheapest move below a bar. A move is fitted only while its bound could win."""
        fit, scorer, best = self.fit, self.scorer, None
        units = (self.space.addable if adding else self.space.removable)(fit.subset)
        if not units.size:
            return None
        llf, ranks = scorer.neighbours(fit, units, adding)
        if self.null.design_based:
            return self._best_charged_move(units, llf, ranks, adding, bar)
        costs = self._cost(llf, ranks, adding)
        if adding:
            costs[ranks > self.max_rank] = np.inf
        order = costs.argsort(kind="stable")
        if not costs[first := order[0]] < bar:
            return None
        # Among ties, the first unit enters and the last one leaves.
        nudge = self.null.rounding(fit.llf)
        tied = (costs <= self._cost(llf[first] - nudge, ranks[first], adding)).nonzero()[0]
        for k in chain(tied[:: 1 if adding else -1], order[len(tied) :]):
            if not costs[k] < bar:
                break
            subset = toggled(fit.subset, units[k])
            if subset.tobytes() in self.visited:
                continue
            if scorer.exact_neighbours:
                return costs[k], units[k], Fit(subset, llf[k], ranks[k], llf[k])
            new = scorer.fit(subset, fit)
            cost, clear = self._cost(new.llf + np.array([0, nudge]), np.full(2, new.rank), adding)
            if cost < bar:
                best, bar = (cost, units[k], new), clear
        return best

    def _best_charged_move(
        self, units: Array, llf: Array, ranks: Array, adding: bool, bar: float
    ) -> Move | None:
        """The same under clusters or sampling weights, where the plain cost is only a bound."""
        scorer, criterion, best = self.scorer, self.criterion, None
        bounded = not (self.levels or callable(criterion.rule))
        bounds = self._cost(llf, ranks, adding) if bounded else np.full(len(units), -np.inf)
        bounds[adding & (ranks > self.max_rank)] = np.inf
        # Among ties, the first unit enters and the last one leaves.
        for k in range(len(units))[:: 1 if adding else -1]:
            subset = toggled(self.fit.subset, units[k])
            if not bounds[k] < bar or subset.tobytes() in self.visited:
                continue
            if self.levels:
                cost = float(_log_p_cost(*self._robust_test(subset, units[k]), adding))
                if cost < bar:
                    best = cost, units[k], scorer.charged(scorer.fit(subset, self.fit))
                    bar = cost - TIED_LOG_P
                continue
            new = scorer.charged(scorer.fit(subset, self.fit))
            cost, tie = self.cost_and_tie(new)
            if cost < bar:
                best, bar = (cost, units[k], new), cost - tie
        return best

    def _cost(self, llf: Array, ranks: Array, adding: bool) -> Array:
        if not self.levels:
            return self.criterion.cost(llf, self.null.df(ranks))
        return _log_p_cost(*self._test(llf - self.fit.llf, self.fit.rank, ranks), adding)

    def _robust_test(self, subset: Array, unit: int) -> tuple[float, float]:
        """The statistic and the log of the p-value of a unit, beside the others of a subset."""
        own = np.arange(len(subset)) == unit
        columns = self.space.columns(subset & ~own), self.space.columns(own)
        statistic, p = robust_test(self.scorer.dataset, *columns)
        return statistic, np.log(max(p, LEAST_P))

    def _test(self, gain: Array, rank: Numbers, new_rank: Array) -> tuple[Array, Array]:
        """The statistic and the log of the p-value of steps that change llf by ``gain``."""
        null, df = self.null, self.null.outputs * np.abs(new_rank - rank)
        with np.errstate(all="ignore"):
            ratio = 2 * np.maximum(gain * np.sign(new_rank - rank), 0.0)
            if null.scales > 1:
                left = null.nobs - null.df(np.maximum(rank, new_rank)) / null.scales
                statistic, p = wilks_test(ratio / null.nobs, null.scales, df / null.scales, left)
            elif null.unit_llf is None:
                statistic, p = ratio, special.chdtrc(df, ratio)
            else:
                left = null.nobs - null.df(np.maximum(rank, new_rank))
                statistic = np.expm1(ratio / null.nobs) * left / df
                p = special.fdtrc(df, left, statistic)
            return np.where(df > 0, statistic, 0.0), np.log(np.where(df > 0, p, 1.0))

    def history(self) -> dict[str, Data]:
        """The columns of a table with a row for the start, and for each step."""
        fits = [fit for _, fit in self.steps]
        (llf, ranks, effective), moves = figures_of(fits), self.steps[1:]
        if self.null.design_based:
            tests = [self._robust_test(fit.subset, unit) for unit, fit in moves]
            statistic, log_p = np.reshape(tests, (-1, 2)).T
        else:
            statistic, log_p = self._test(np.diff(llf), ranks[:-1], ranks[1:])
        return {
            "action": ["start", *("add" if fit.subset[unit] else "drop" for unit, fit in moves)],
            "term": ["", *(self.space.names[unit] for unit, _ in moves)],
            "size": [np.count_nonzero(fit.subset) for fit in fits],
            **self.criterion.columns(llf, self.null.df(ranks), effective),
            "statistic": [np.nan, *statistic],
            "pvalue": [np.nan, *np.exp(log_p)],
        }


def _log_p_cost(statistic: Numbers, log_p: Numbers, adding: bool) -> Array:
    """Where a p-value underflows, the statistic still orders the candidates."""
    cost = np.where(log_p > UNDERFLOW, log_p, UNDERFLOW - np.log1p(np.minimum(statistic, 1e300)))
    return cost if adding else -cost
