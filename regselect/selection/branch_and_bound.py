"""The exact search: a stack of open nodes, and two ways to explore one."""

import threading
import time
from dataclasses import dataclass

import numpy as np

from regselect._kernels import subsets
from regselect._kernels.subsets import DROPPED, FREE, KEPT
from regselect._progress import progress_bar
from regselect._threads import LONG_JOB, interruptible, stop_flag, thread_count, thread_map
from regselect._typing import Array
from regselect.selection.leaderboard import Leaderboard
from regselect.selection.scorers import Fit, Scorer
from regselect.selection.term_space import toggled


@dataclass
class Open:
    """A node that is still to be explored."""

    status: Array
    near: Fit | None = None  # a warm start
    ceiling: float = np.inf  # no subset of the node has a higher log-likelihood

    @property
    def share(self) -> float:
        """Its share of all subsets."""
        return 0.5 ** np.count_nonzero(self.status)


def search(scorer: Scorer, board: Leaderboard, seconds: float) -> bool:
    """Fill the board with the best subsets. Says whether they are proved to be the best."""
    deadline = time.monotonic() + seconds
    # Where size is free or fixed, the first dives of the search are as good a start as any.
    by_fit_alone = board.per_size or board.criterion.favours_largest
    if not by_fit_alone or scorer.saturated or np.isfinite(seconds):
        _seed(scorer, board, deadline)
    explorer = (CompiledExplorer if _suits_cross_products(scorer, board) else Explorer)(
        scorer, board
    )
    stack = [Open(np.where(scorer.space.forced, KEPT, FREE).astype(np.int8))]
    changed, busy, whole = threading.Condition(), [0], stack[0].share
    style = "{desc}: {percentage:3.0f}% of subsets ruled out|{bar}| {elapsed}"

    def work(solo_until: float) -> None:
        while time.monotonic() < min(deadline, solo_until) and not stop_flag()[0]:
            with changed:
                if not changed.wait_for(lambda: stack or not busy[0], timeout=0.1):
                    continue
                if not stack:
                    return
                node, busy[0] = stack.pop(), busy[0] + 1
            children = explorer.explore(node)
            with changed:
                stack.extend(children)
                busy[0] -= 1
                done = (node.share - sum(child.share for child in children)) / whole
                bar.update(min(done, 1 - bar.n))
                changed.notify_all()

    with progress_bar("Best subsets", 1.0, bar_format=style, miniters=0) as bar:
        work(time.monotonic() + 0.01 if explorer.threads > 1 else np.inf)
        if stack:
            thread_map(work, [np.inf] * explorer.threads, LONG_JOB)
    return not stack and not scorer.failures


def _seed(scorer: Scorer, board: Leaderboard, deadline: float) -> None:
    """Start the board off with forward selection, so that the bounds have something to beat."""
    space, criterion = scorer.space, board.criterion
    fit, best, worse = scorer.fit(space.forced), np.inf, 0
    offers = [([fit.subset], np.array([fit.llf]), np.array([fit.rank]))]
    thorough = scorer.exact_neighbours
    while (units := space.addable(fit.subset)).size and fit.rank < board.ranks[-1]:
        enough = np.count_nonzero(fit.subset) >= space.min_size
        if enough and (
            worse > 1 or time.monotonic() > deadline or (not thorough and np.isinf(deadline))
        ):
            break
        llf, ranks = scorer.neighbours(fit, units, adding=True)
        order = np.argsort(criterion.cost(llf, criterion.yardstick.df(ranks)), kind="stable")
        order = order[: board.places if thorough else 1]
        chosen = [toggled(fit.subset, unit) for unit in units[order]]
        if thorough:
            fit = Fit(chosen[0], llf[order[0]], ranks[order[0]], llf[order[0]])
            offers.append((chosen, llf[order], ranks[order]))
        else:
            fit = scorer.fit(chosen[0], fit)
            offers.append((chosen, np.array([fit.llf]), np.array([fit.rank])))
        cost = float(criterion.cost(fit.llf, criterion.yardstick.df(fit.rank)))
        improved = cost < best or board.per_size or board.per_rank
        best, worse = min(cost, best), 0 if improved else worse + 1
    # The walk stops just after its best step, so the early steps rarely matter.
    found, llfs, all_ranks = zip(*(offers if board.per_size or board.per_rank else offers[-5:]))
    board.offer(
        [s for part in found for s in part], np.concatenate(llfs), np.concatenate(all_ranks)
    )


def _suits_cross_products(scorer: Scorer, board: Leaderboard) -> bool:
    """Whether this is least squares on which cross-products keep enough digits."""
    stick = board.criterion.yardstick
    if stick.unit_llf is None or scorer.geometry[1] < 1e-9:
        return False
    best = max((entry.llf for entry in board.entries()), default=stick.llnull)
    if not scorer.saturated:
        best = scorer.fit(np.ones(len(scorer.space.names), dtype=bool)).llf
    return bool(stick.ssr(best) > 1e-7 * stick.ssr(stick.llnull))


class Explorer:
    """Bounds a node by the fit of every unit that it has not dropped. It serves any scorer."""

    threads = 1

    def __init__(self, scorer: Scorer, board: Leaderboard) -> None:
        self.scorer, self.board, self.space = scorer, board, scorer.space
        self.full_rank = scorer.geometry[0] == len(self.space.unit_of)

    def explore(self, node: Open) -> list[Open]:
        """Deal with a node. Returns its children that are still open."""
        space, status = self.space, node.status
        if not subsets.close(status, space.needs):
            return []
        kept, free = status == KEPT, np.flatnonzero(status == FREE)
        slots = min(space.max_size - int(np.count_nonzero(kept)), len(free))
        if slots < 0 or node.ceiling < self._least_needed(kept, slots):
            return []
        if slots > 1 or slots == len(free) == 1:
            return self._branch(node, kept, free, slots)
        fit = self._fit(kept, node.near)
        if slots:
            self._add_each(fit, np.intersect1d(space.addable(kept), free))
        return []

    def _fit(self, subset: Array, near: Fit | None) -> Fit:
        fit = self.scorer.fit(subset, near)
        if self.board.matters(np.count_nonzero(subset), fit.rank, fit.llf):
            self.board.offer([subset], np.array([fit.llf]), np.array([fit.rank]))
        return fit

    def _least_needed(self, kept: Array, slots: int) -> float:
        size, scorer = np.count_nonzero(kept), self.scorer
        if self.full_rank:
            rank = int(self.space.widths @ kept)
        else:
            rank = scorer.projection.fit(scorer.columns(kept))[1] - scorer.skip
        needed = self.board.needed[size : size + slots + 1, rank:]
        return float(needed.min(initial=np.inf))

    def _add_each(self, fit: Fit, units: Array) -> None:
        bounds, ranks = self.scorer.neighbours(fit, units, adding=True)
        size = np.count_nonzero(fit.subset) + 1
        for k in np.argsort(-bounds, kind="stable"):
            if self.board.matters(size, ranks[k], bounds[k]):
                self._fit(toggled(fit.subset, units[k]), fit)

    def _branch(self, node: Open, kept: Array, free: Array, slots: int) -> list[Open]:
        """Split a node by the first unit that it drops, with the most needed units first."""
        upper, fit = node.status != DROPPED, node.near
        ceilings = np.full(len(free), node.ceiling)
        # A fit of nearly as many columns as rows is slow, and bounds little.
        if slots == len(free) or 1.5 * (self.space.widths @ upper) < self.scorer.problem.nobs:
            fit = self._fit(upper, node.near)
            if fit.ceiling < self._least_needed(kept, slots):
                return []
            ceilings = np.minimum(self.scorer.neighbours(fit, free, adding=False)[0], fit.ceiling)
            uninformed = (ceilings == fit.ceiling).all()
            order = np.argsort(
                -self.scorer.wald(fit, free) if uninformed else ceilings, kind="stable"
            )
            free, ceilings = free[order], ceilings[order]
        children, status = [], node.status.copy()
        for unit, ceiling in zip(free[: slots + 1], ceilings.tolist()):
            children.append(Open(status.copy(), fit, ceiling))
            children[-1].status[unit], status[unit] = DROPPED, KEPT
        return children


class CompiledExplorer:
    """Explores least squares in compiled code, for some milliseconds at a time."""

    def __init__(self, scorer: Scorer, board: Leaderboard) -> None:
        self.scorer, self.board, self.threads = scorer, board, thread_count()
        self.lock, self.budget = threading.Lock(), 1e6
        projection = scorer.projection
        projection.move_to(np.arange(scorer.skip))
        columns = np.roll(projection.rotated[scorer.skip :, scorer.skip :], 1, axis=1)
        lengths = np.sqrt((columns**2).sum(axis=0))
        alive = np.concatenate([[True], lengths[1:] > projection.tolerances[scorer.skip :]])
        columns *= alive / np.maximum(lengths, 1e-300)
        self.gram = interruptible(lambda: columns.T @ columns, columns.size)
        self.total, self.margin = lengths[0] ** 2, 1e-11 + 1e-14 / scorer.geometry[1]

    def explore(self, node: Open) -> list[Open]:
        board, space, stick = self.board, self.scorer.space, self.board.criterion.yardstick
        with np.errstate(over="ignore"):
            ceilings = stick.ssr(board.needed) / self.total + self.margin
        ceilings[board.needed == np.inf] = -np.inf
        seen, best = np.zeros(ceilings.shape, np.int64), np.empty((*ceilings.shape, board.places))
        limits = subsets.Search(
            space.needs, ceilings, self.margin, self.scorer.geometry[0], seen, best
        )
        found, fits, pending = subsets.explore(
            self.gram, space.unit_of, node.status, limits, self.budget
        )
        self.budget = min(self.budget * 2, 1e8) if len(pending) else self.budget
        chosen, ranks = found == KEPT, fits[:, 1].astype(int)
        still = fits[:, 0] <= ceilings[chosen.sum(axis=1), ranks]
        if still.any():
            rss = np.maximum(fits[still, 0], 1e-16) * self.total
            with self.lock:
                board.offer(
                    chosen[still], stick.unit_llf - stick.nobs / 2 * np.log(rss), ranks[still]
                )
        return [Open(status) for status in pending]
