"""The stepwise walk. It is `Stepwise`, and it gives the exact search its first models to beat."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from regselect._typing import Array
from regselect.criteria import Criterion
from regselect.selection.scorers import Fit, Scorer
from regselect.selection.term_space import toggled


@dataclass(frozen=True)
class Rules:
    """Which steps a walk may take."""

    direction: str = "both"
    #: The p-values to enter and to leave, if tests decide and not the criterion.
    levels: tuple[float, float] | None = None
    #: Whether nothing but the criterion keeps the walk from saturation.
    open_ended: bool = False


class Walk:
    """A stepwise search in progress."""

    def __init__(self, rules: Rules, scorer: Scorer, criterion: Criterion, start: Array) -> None:
        self.rules, self.scorer, self.criterion = rules, scorer, criterion
        self.space, self.stick = scorer.space, criterion.yardstick
        self.fit = scorer.fit(start)
        self.steps: list[tuple[int, Fit]] = [(-1, self.fit)]
        self.visited = {start.tobytes()}
        # Near saturation the likelihood grows without bound, and even EBIC follows it.
        self.max_rank = (
            self.stick.nobs / 2 if rules.open_ended else self.stick.nobs - scorer.skip - 1
        )

    def step(self) -> bool:
        """Take the best step. Says whether there was one."""
        rules, fit = self.rules, self.fit
        too_large = np.count_nonzero(fit.subset) > self.space.max_size
        ways = [
            way for way in (False, True) if rules.direction != ("backward" if way else "forward")
        ]
        if rules.levels:
            bars = {
                True: np.log(max(rules.levels[0], 1e-320)),
                False: -np.log(max(rules.levels[1], 1e-320)),
            }
            moves = (self._best_move(way, np.inf if too_large else bars[way]) for way in ways)
            move = next((found for found in moves if found), None)
        else:
            df, move = self.stick.df(fit.rank), None
            cost, tie = self.criterion.cost(fit.llf, df), self.criterion.rounding(fit.llf, df)
            for adding in ways:  # A tie goes to the smaller model.
                bar = (move[0] if move else cost) + (-tie if adding else tie)
                move = self._best_move(adding, np.inf if too_large else float(bar)) or move
        return self._take(move)

    def grow(self) -> bool:
        """Add the best unit, even if it does not help. Says whether there was one."""
        self.visited.clear()
        return self._take(self._best_move(True, np.inf))

    def _take(self, move: tuple[float, int, Fit] | None) -> bool:
        if move:
            _, unit, self.fit = move
            self.steps.append((unit, self.fit))
            self.visited.add(self.fit.subset.tobytes())
        return move is not None

    def _best_move(self, adding: bool, bar: float) -> tuple[float, int, Fit] | None:
        """The cheapest move below a bar. A move is fitted only while its bound could win."""
        fit, scorer, best = self.fit, self.scorer, None
        units = (self.space.addable if adding else self.space.removable)(fit.subset)
        if not units.size:
            return None
        llf, ranks = scorer.neighbours(fit, units, adding)
        nudge = 1e-11 * (abs(fit.llf - self.stick.llnull) + self.stick.nobs)
        costs = np.where(adding & (ranks > self.max_rank), np.inf, self._cost(llf, ranks, adding))
        # Among ties, the first unit enters and the last one leaves.
        order = np.argsort(costs, kind="stable")
        tied = costs <= self._cost(llf[order[:1]] - nudge, ranks[order[:1]], adding)[0]
        for k in [*np.flatnonzero(tied)[:: 1 if adding else -1], *order[tied.sum() :]]:
            if not costs[k] < bar:
                break
            subset = toggled(fit.subset, units[k])
            if subset.tobytes() in self.visited:
                continue
            if scorer.exact_neighbours:
                return costs[k], units[k], Fit(subset, llf[k], ranks[k], llf[k])
            new = scorer.fit(subset, fit)
            cost, clear = self._cost(
                np.array([new.llf, new.llf + nudge]), np.full(2, new.rank), adding
            )
            if cost < bar:
                best, bar = (cost, units[k], new), clear
        return best

    def _cost(self, llf: Array, ranks: Array, adding: bool) -> Array:
        if not self.rules.levels:
            return self.criterion.cost(llf, self.stick.df(ranks))
        statistic, log_p = self._test(self.fit.llf, self.fit.rank, llf, ranks)
        # Where a p-value underflows, the statistic still orders the candidates.
        log_p = np.where(log_p > -700, log_p, -700 - np.log1p(np.minimum(statistic, 1e300)))
        return log_p if adding else -log_p

    def _test(self, llf: Any, rank: Any, new_llf: Array, new_rank: Array) -> tuple[Array, Array]:
        """The statistic and the log of the p-value of the larger model against the smaller."""
        stick, df = self.stick, self.stick.outputs * np.abs(new_rank - rank)
        ratio = 2 * np.maximum(
            (new_llf - llf) * np.sign(new_rank - rank), 0.0, where=df > 0, out=np.zeros(df.shape)
        )
        with np.errstate(all="ignore"):
            if stick.unit_llf is None:
                statistic, p = ratio, special.chdtrc(df, ratio)
            else:
                left = stick.nobs - stick.df(np.maximum(rank, new_rank))
                statistic = np.expm1(ratio / stick.nobs) * left / df
                p = special.fdtrc(df, left, statistic)
            return np.where(df > 0, statistic, 0.0), np.log(np.where(df > 0, p, 1.0))

    def history(self) -> pd.DataFrame:
        fits = [fit for _, fit in self.steps]
        llf, ranks = np.array([fit.llf for fit in fits]), np.array([fit.rank for fit in fits])
        statistic, log_p = self._test(llf[:-1], ranks[:-1], llf[1:], ranks[1:])
        moves = self.steps[1:]
        columns = {
            "action": ["start", *("add" if fit.subset[unit] else "drop" for unit, fit in moves)],
            "term": ["", *(self.space.names[unit] for unit, _ in moves)],
            "size": [np.count_nonzero(fit.subset) for fit in fits],
            **self.criterion.columns(llf, self.stick.df(ranks)),
            "statistic": [np.nan, *statistic],
            "pvalue": [np.nan, *np.exp(log_p)],
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(len(fits), name="step"))
