"""The best subsets so far, and what a newcomer needs in order to join them."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regselect._typing import Array
from regselect.criteria import Criterion
from regselect.selection.term_space import TermSpace


@dataclass
class Entry:
    subset: Array
    llf: float
    rank: int
    size: int
    cost: float
    rounding: float


def entries_of(
    criterion: Criterion, subsets: Iterable[Array], llf: Array, ranks: Array
) -> list[Entry]:
    df = criterion.yardstick.df(ranks)
    figures = zip(
        llf.tolist(),
        ranks.tolist(),
        criterion.cost(llf, df).tolist(),
        criterion.rounding(llf, df).tolist(),
    )
    return [
        Entry(subset, value, rank, int(np.count_nonzero(subset)), cost, rounding)
        for subset, (value, rank, cost, rounding) in zip(subsets, figures)
    ]


def ranked(entries: Iterable[Entry]) -> list[Entry]:
    """Best first. Ties within rounding go to the smaller model, and then to earlier units."""
    keyed, level = [], -np.inf
    for entry in sorted(entries, key=lambda entry: entry.cost):
        level = entry.cost if entry.cost > level + entry.rounding else level
        keyed.append(((level, entry.size, entry.rank, (~entry.subset).tobytes()), entry))
    return [entry for _, entry in sorted(keyed, key=lambda pair: pair[0])]


class Leaderboard:
    """Keeps the best ``places`` subsets, overall or of each size.

    A criterion function cannot be inverted. For one, the best of each rank are kept, by
    log-likelihood, since the function's own best are among those.
    """

    def __init__(self, criterion: Criterion, space: TermSpace, places: int, per_size: bool) -> None:
        self.per_rank, self.per_size = callable(criterion.rule), per_size
        self.criterion = replace(criterion, rule="llf") if self.per_rank else criterion
        self.space, self.places = space, places
        self.cells: dict[Hashable, dict[bytes, Entry]] = {}
        stick = criterion.yardstick
        # A candidate has to leave a residual degree of freedom.
        most = np.ceil(stick.nobs) - 1 - stick.base // stick.outputs
        self.ranks = np.arange(int(max(min(space.most_columns, most), 0)) + 1)
        #: By size and rank, the log-likelihood to beat. It is replaced, never edited.
        self.needed = self._needed({})

    def entries(self) -> list[Entry]:
        return [entry for cell in self.cells.values() for entry in cell.values()]

    def matters(self, size: Any, rank: Any, llf: float) -> bool:
        return size < len(self.needed) and rank < len(self.ranks) and llf >= self.needed[size, rank]

    def offer(self, subsets: Iterable[Array], llf: Array, ranks: Array) -> None:
        changed = set()
        for entry in entries_of(self.criterion, subsets, llf, ranks):
            allowed = self.space.min_size <= entry.size <= self.space.max_size
            if allowed and entry.rank < len(self.ranks) and np.isfinite(entry.cost):
                key = (entry.size if self.per_size else None, entry.rank if self.per_rank else None)
                self.cells.setdefault(key, {}).setdefault(entry.subset.tobytes(), entry)
                changed.add(key)
        for key in changed:
            self._trim(key)
        if changed:
            full = {
                key: list(c.values())[self.places - 1]
                for key, c in self.cells.items()
                if len(c) >= self.places
            }
            self.needed = self._needed(full)

    def _trim(self, key: Hashable) -> None:
        """Keep the best, and a few that rounding in the search might have put behind them."""
        order = ranked(self.cells[key].values())
        last = order[min(self.places, len(order)) - 1]
        close = [e for e in order[self.places :][:10] if e.cost <= last.cost + 1e4 * last.rounding]
        self.cells[key] = {entry.subset.tobytes(): entry for entry in order[: self.places] + close}

    def _needed(self, last: dict) -> Array:
        sizes = np.arange(self.space.max_size + 1)
        costs = np.full((len(sizes), len(self.ranks)), np.inf)
        for (size, rank), entry in last.items():
            # A tie only displaces a larger model.
            rows = sizes if size is None else size
            bar = entry.cost + entry.rounding * np.where(rows < entry.size, 1, -1)
            if rank is None:
                costs[rows] = bar[..., None]
            else:
                costs[rows, rank] = bar
        needed = self.criterion.needed_llf(costs, self.criterion.yardstick.df(self.ranks))
        needed[: self.space.min_size] = np.inf
        return needed
