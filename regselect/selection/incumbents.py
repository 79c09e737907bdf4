"""The best subsets so far, and what a newcomer needs in order to join them."""

import math
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from regselect._threads import stop_flag
from regselect._typing import Array
from regselect.criteria import Criterion
from regselect.selection.scorers import Fit, Scored, Scorer, figures_of
from regselect.selection.term_space import TermSpace

#: A search's own figures are rougher than those of QR, by up to this many ties.
ROUGHNESS = 1e4
#: So many candidates are charged between two updates of what a newcomer needs.
CHARGED_AT_ONCE = 32

_cost = attrgetter("cost")
#: Subsets compete within a size and a rank. None stands for any.
Cell = tuple[int | None, int | None]


@dataclass(slots=True)
class Entry(Scored):
    size: int
    cost: float
    rounding: float


def entries_of(
    criterion: Criterion,
    subsets: Sequence[Array] | Array,
    llf: Array,
    ranks: Array,
    effective: Array | None = None,
) -> list[Entry]:
    fit, masks = (llf, criterion.null.df(ranks), effective), np.array(subsets, dtype=bool)
    figures = llf, ranks, masks.sum(axis=-1), *criterion.cost_and_tie(*fit)
    entries = list(map(Entry, masks, *(figure.tolist() for figure in figures)))
    for entry, count in zip(entries, [] if effective is None else effective.tolist()):
        entry.effective = count
    return entries


def ranked(entries: Iterable[Entry]) -> list[Entry]:
    """Best first. Ties within rounding go to the smaller model, and then to earlier units."""
    keyed, level = [], -np.inf
    for entry in sorted(entries, key=_cost):
        level = entry.cost if entry.cost > level + entry.rounding else level
        keyed.append(((level, entry.size, entry.rank, (~entry.subset).tobytes()), entry))
    return [entry for _, entry in sorted(keyed, key=lambda pair: pair[0])]


class Incumbents:
    """Keeps the best ``top`` subsets, overall or of each size.

    A criterion function cannot be inverted. For one, the best of each rank are kept, by
    log-likelihood, since the function's own best are among those.
    """

    def __init__(self, criterion: Criterion, space: TermSpace, top: int, per_size: bool) -> None:
        self.per_rank = callable(criterion.rule) and not criterion.null.design_based
        #: ``cut`` is whether a candidate that could matter was turned away.
        self.per_size, self.cut = per_size, False
        self.ranking = replace(criterion, rule="llf") if self.per_rank else criterion
        self.criterion, self.space, self.top = criterion, space, top
        self.cells: dict[Cell, dict[bytes, Entry]] = {}
        #: For each full cell, its worst incumbent when it was last sorted, and its length then.
        self.last: dict[Cell, Entry] = {}
        self.sorted_length: dict[Cell, int] = {}
        self.lock = threading.Lock()
        self.ranks = np.arange(min(space.most_columns, criterion.null.max_rank) + 1)
        #: By size and rank, the log-likelihood to beat. It is replaced, never edited.
        self.needed = self._needed()

    def entries(self) -> list[Entry]:
        with self.lock:
            for key, cell in self.cells.items():
                if len(cell) != self.sorted_length.get(key):
                    self._trim(key)
            return [entry for cell in self.cells.values() for entry in cell.values()]

    def matters(self, size: int, rank: int, llf: float) -> bool:
        return size < len(self.needed) and rank < len(self.ranks) and llf >= self.needed[size, rank]

    def consider(self, fit: Fit) -> None:
        if self.matters(int(np.count_nonzero(fit.subset)), fit.rank, fit.llf):
            self.offer_fits([fit])

    def offer_fits(self, fits: list[Fit]) -> None:
        if fits:
            self._admit(entries_of(self.ranking, [fit.subset for fit in fits], *figures_of(fits)))

    def offer(self, subsets: Sequence[Array] | Array, llf: Array, ranks: Array) -> None:
        if len(subsets):
            self._admit(entries_of(self.ranking, subsets, llf, ranks))

    def _admit(self, entries: list[Entry]) -> None:
        changed = set()
        with self.lock:
            for entry in filter(self._allowed, entries):
                key = (entry.size if self.per_size else None, entry.rank if self.per_rank else None)
                self.cells.setdefault(key, {}).setdefault(entry.subset.tobytes(), entry)
                changed.add(key)
            if crowded := list(filter(self._crowded, changed)):
                for key in crowded:
                    self._trim(key)
                self.needed = self._needed()

    def _allowed(self, entry: Entry) -> bool:
        sized = self.space.min_size <= entry.size <= self.space.max_size
        return sized and entry.rank < len(self.ranks) and math.isfinite(entry.cost)

    def _crowded(self, key: Cell) -> bool:
        """Whether to sort a cell. A long one waits for newcomers in proportion to its length."""
        if key not in self.last:
            return len(self.cells[key]) >= self.top
        return len(self.cells[key]) > self.sorted_length[key] + self.top // 20 * 10

    def _trim(self, key: Cell) -> None:
        """Keep the best, and a few that rounding in the search might have put behind them."""
        order = sorted(self.cells[key].values(), key=_cost)
        place = min(self.top, len(order)) - 1
        edge, reach = order[place].cost, ROUGHNESS * order[place].rounding
        low = bisect_left(order, edge - reach, key=_cost)
        high = bisect_right(order, edge + reach, key=_cost)
        if high > low + 1:
            order[low:high] = ranked(order[low:high])
        last, close = order[place], order[self.top : high][:10]
        self.cells[key] = {entry.subset.tobytes(): entry for entry in order[: self.top] + close}
        if len(order) >= self.top:
            self.sorted_length[key], self.last[key] = len(self.cells[key]), last

    def _needed(self) -> Array:
        sizes = np.arange(self.space.max_size + 1)
        costs = np.full((len(sizes), len(self.ranks)), np.inf)
        for (size, rank), entry in self.last.items():
            # A tie only displaces a larger model.
            rows = sizes if size is None else size
            bar = entry.cost + entry.rounding * np.where(rows < entry.size, 1, -1)
            costs[rows, slice(None) if rank is None else slice(rank, rank + 1)] = bar[..., None]
        needed = self.ranking.needed_llf(costs, self.ranking.null.df(self.ranks))
        needed[: self.space.min_size] = np.inf
        return needed


class ChargedIncumbents(Incumbents):
    """Under clusters or sampling weights. It charges each candidate that its rank would let in.

    Once it has charged ``budget`` of them, or the ``seconds`` have passed, it takes only fits
    that come with their charge.
    """

    def __init__(
        self,
        criterion: Criterion,
        scorer: Scorer,
        top: int,
        per_size: bool,
        budget: float,
        seconds: float,
    ) -> None:
        super().__init__(criterion, scorer.space, top, per_size)
        self.scorer, self.budget, self.deadline = scorer, budget, time.monotonic() + seconds
        self.seen: set[bytes] = set()

    def offer(self, subsets: Sequence[Array] | Array, llf: Array, ranks: Array) -> None:
        order = np.lexsort([-llf, ranks])  # Small models tend to win, and then spare the others.
        self.offer_fits([Fit(subsets[k], llf[k], ranks[k], llf[k]) for k in order])

    def offer_fits(self, fits: list[Fit]) -> None:
        for start in range(0, len(fits), CHARGED_AT_ONCE):
            batch = fits[start : start + CHARGED_AT_ONCE]
            super().offer_fits(list(filter(self._charge, batch)))

    def _charge(self, fit: Fit) -> bool:
        """Charge a fit, if it could matter and there are the means. Says whether it did."""
        key, size = fit.subset.tobytes(), int(np.count_nonzero(fit.subset))
        if key in self.seen or not self.matters(size, fit.rank, fit.llf):
            return False
        late = time.monotonic() > self.deadline or stop_flag()[0]
        if fit.effective is None and (late or len(self.seen) >= self.budget):
            self.cut = True
            return False
        self.seen.add(key)
        self.scorer.charged(fit)
        return True
