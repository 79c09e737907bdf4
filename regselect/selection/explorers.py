"""Nodes of the exact search, and how to explore them: for any scorer, and for least squares."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regselect._kernels import subsets
from regselect._kernels.subset_bounds import ZERO_PIVOT
from regselect._kernels.subsets import ALIASED, DROPPED, FREE, KEPT, PENDING
from regselect._kernels.tolerances import TINY
from regselect._threads import interruptible, thread_count
from regselect._typing import Array
from regselect.selection.incumbents import Incumbents
from regselect.selection.scorers import Fit, Scorer
from regselect.selection.term_space import toggled

#: Where some columns depend on others, a pivot below this is left to QR.
DOUBTFUL_PIVOT = 1e-6
#: Cross-products lose too many digits if a column has less than the first share of its variance
#: to itself, or if the best fit leaves less than the second share of the response's.
LEAST_OWN, LEAST_UNEXPLAINED = 1e-9, 1e-7
#: About how many subsets compiled code finds before it reports them.
BATCH = 2048
#: The multiplications that a call to the kernel may make, at first and at most.
FIRST_BUDGET, LAST_BUDGET = 1e6, 1e8
#: A fit with fewer rows than this for each column is slow, and bounds little.
ROWS_PER_COLUMN = 1.5


class Products(NamedTuple):
    """The cross-products of the response and some free columns, given some kept ones."""

    gram: Array
    units: Array  # of the free columns
    rank: int  # of the kept columns

    def copies_first(self) -> "Products":
        """Units with a near copy come first, so that few nodes hold both and need QR."""
        inner = self.gram[1:, 1:]
        least = np.sqrt(np.abs(inner.diagonal()) * (1 - DOUBTFUL_PIVOT))
        copied = [j for j, row in enumerate(inner) if (abs(row[:j]) > least[j] * least[:j]).any()]
        if not copied:
            return self
        order = np.argsort(~np.isin(self.units, self.units[copied]), kind="stable")
        places = np.concatenate([[0], order + 1])
        return Products(self.gram[np.ix_(places, places)], self.units[order], self.rank)


@dataclass
class Node:
    """A node that is still to be explored."""

    status: Array
    near: Fit | None = None  # a warm start
    ceiling: float = np.inf  # no subset of the node has a higher log-likelihood
    products: Products | None = None
    # For compiled fits: coefficients to start from, and a loss that no subset gets below.
    start: Array | None = None
    floor: float = -np.inf

    @property
    def share(self) -> float:
        """Its share of all subsets."""
        return 0.5 ** np.count_nonzero(self.status)


def suits_cross_products(scorer: Scorer, incumbents: Incumbents) -> bool:
    """Whether this is least squares on which cross-products keep enough digits."""
    null = incumbents.criterion.null
    if null.unit_llf is None or (scorer.full_rank and scorer.geometry[1] < LEAST_OWN):
        return False
    best = max((entry.llf for entry in incumbents.entries()), default=null.llf)
    if not scorer.saturated:
        best = scorer.fit(np.ones(len(scorer.space.names), dtype=bool)).llf
    return bool(null.ssr(best) > LEAST_UNEXPLAINED * null.total_ssr)


def search_limits(
    incumbents: Incumbents, ceilings: Array, margin: float, ranked: bool
) -> subsets.Search:
    """A kernel's limits. It lowers its own ceilings if subsets are ``ranked`` by its figures."""
    top, seen = incumbents.top, np.zeros(ceilings.shape, np.int64)
    best = np.empty((*ceilings.shape, top if ranked and top < BATCH else 0))
    return subsets.Search(incumbents.space.needs, ceilings, margin, 0.0, 0, seen, best)


class Explorer:
    """Bounds a node by the fit of every unit that it has not dropped. It serves any scorer."""

    threads = 1

    def __init__(self, scorer: Scorer, incumbents: Incumbents) -> None:
        self.scorer, self.incumbents, self.space = scorer, incumbents, scorer.space

    def explore(self, node: Node) -> list[Node]:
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
        self.incumbents.consider(fit)
        return fit

    def _least_needed(self, kept: Array, slots: int) -> float:
        size, scorer = np.count_nonzero(kept), self.scorer
        if scorer.full_rank:
            rank = int(self.space.widths @ kept)
        else:
            rank = scorer.projection.fit(scorer.columns(kept))[1] - scorer.problem.first
        needed = self.incumbents.needed[size : size + slots + 1, rank:]
        return float(needed.min(initial=np.inf))

    def _add_each(self, fit: Fit, units: Array) -> None:
        bounds, ranks = self.scorer.neighbours(fit, units, adding=True)
        size = int(np.count_nonzero(fit.subset)) + 1
        for k in np.argsort(-bounds, kind="stable"):
            if self.incumbents.matters(size, ranks[k], bounds[k]):
                self._fit(toggled(fit.subset, units[k]), fit)

    def _branch(self, node: Node, kept: Array, free: Array, slots: int) -> list[Node]:
        """Split a node by the first unit that it drops, with the most needed units first."""
        upper, fit = node.status != DROPPED, node.near
        ceilings = np.full(len(free), node.ceiling)
        narrow = ROWS_PER_COLUMN * (self.space.widths @ upper) < self.scorer.problem.nobs
        if narrow or slots == len(free):
            fit = self._fit(upper, node.near)
            if fit.ceiling < self._least_needed(kept, slots):
                return []
            ceilings = np.minimum(self.scorer.neighbours(fit, free, adding=False)[0], fit.ceiling)
            uninformed = (ceilings == fit.ceiling).all()
            priority = -self.scorer.wald(fit, free) if uninformed else ceilings
            order = np.argsort(priority, kind="stable")
            free, ceilings = free[order], ceilings[order]
        children, status = [], node.status.copy()
        for unit, ceiling in zip(free[: slots + 1], ceilings.tolist()):
            children.append(Node(status.copy(), fit, ceiling))
            children[-1].status[unit], status[unit] = DROPPED, KEPT
        return children


class CompiledExplorer:
    """Explores least squares in compiled code, for some milliseconds at a time."""

    def __init__(self, scorer: Scorer, incumbents: Incumbents) -> None:
        self.scorer, self.incumbents = scorer, incumbents
        # With one thread, a budget of charges is always spent on the same candidates.
        self.threads = 1 if scorer.charges else thread_count()
        self.null, self.budget = incumbents.criterion.null, FIRST_BUDGET
        self.total = self.null.total_ssr
        self.lengths = np.linalg.norm(scorer.projection.factor[:, :-1], axis=0)
        rank, share = scorer.geometry
        self.least_pivot = ZERO_PIVOT
        if not scorer.full_rank:
            doubt = scorer.projection.aliasing.doubt
            shares = (doubt / self.lengths)[np.isfinite(doubt)]
            self.least_pivot = share = max(DOUBTFUL_PIVOT, shares.max(initial=0.0) ** 2)
        self.margin = 1e-11 + 1e-14 / share
        self.max_rank = rank - scorer.problem.first if scorer.saturated else scorer.problem.width

    def explore(self, node: Node) -> list[Node]:
        """Deal with a node. Returns the nodes below it that are still open."""
        products = node.products or self._products(node.status)
        statuses, fits, ceilings = self._run(products, node.status, 2 * BATCH)
        rss, ranks = fits[:, 0], fits[:, 1].astype(int)
        whole = np.flatnonzero(ranks >= 0)
        chosen = statuses[whole] == KEPT
        still = rss[whole] <= ceilings[chosen.sum(axis=1), ranks[whole]]
        self._offer(chosen[still], rss[whole[still]], ranks[whole[still]])
        if (ranks == PENDING).any():
            self.budget = min(self.budget * 2, LAST_BUDGET)
        return [
            Node(statuses[k].copy(), products=products if ranks[k] == PENDING else None)
            for k in np.flatnonzero(ranks < 0)
        ]

    def _products(self, status: Array) -> Products:
        """Partial out the kept columns by QR, which also tells which others they alias."""
        scorer, projection = self.scorer, self.scorer.projection.fresh()
        projection.move_to(scorer.columns(status == KEPT))
        own = scorer.space.columns(status == FREE)
        free, count = scorer.problem.positions(own), len(projection.members)
        columns = projection.rotated[count:, np.concatenate([[-1], free])]
        left = np.linalg.norm(columns[:, 1:], axis=0)
        aliased = np.flatnonzero(list(map(projection.explains, free.tolist(), left.tolist()))) + 1
        columns[:, aliased] = 0.0
        columns /= np.maximum(np.concatenate([[np.sqrt(self.total)], self.lengths[free]]), TINY)
        gram = interruptible(lambda: columns.T @ columns, columns.size)
        gram[aliased, aliased] = ALIASED
        products = Products(gram, scorer.space.unit_of[own], count - scorer.problem.first)
        return products if scorer.full_rank else products.copies_first()

    def _run(self, products: Products, status: Array, room: int) -> tuple[Array, Array, Array]:
        """The statuses that the kernel reports, their RSS and ranks, and its last ceilings."""
        needed = self.incumbents.needed
        with np.errstate(over="ignore"):
            ceilings = self.null.ssr(needed) / self.total + self.margin
        ceilings[needed == np.inf] = -np.inf
        limits = search_limits(self.incumbents, ceilings, self.margin, not self.scorer.charges)
        limits = limits._replace(least_pivot=self.least_pivot, max_rank=self.max_rank)
        statuses, fits = np.empty((room, len(status)), np.int8), np.empty((room, 2))
        count = subsets.explore(*products, status, limits, self.budget, statuses, fits)
        if count > room:
            return self._run(products, status, 2 * count)
        return statuses[:count], fits[:count], ceilings

    def _offer(self, chosen: Array, rss: Array, ranks: Array) -> None:
        """Offer subsets to the incumbents. Those whose RSS has too few digits are fitted by QR."""
        incumbents, null = self.incumbents, self.null
        llf = null.loglike(np.maximum(rss, 1e-16) * self.total)
        rough = rss < 1e6 * self.margin
        incumbents.offer(chosen[~rough], llf[~rough], ranks[~rough])
        for k in np.flatnonzero(rough)[np.argsort(rss[rough], kind="stable")]:
            size, least = np.count_nonzero(chosen[k]), rss[k] - self.margin
            if least < 0 or least * self.total <= null.ssr(incumbents.needed[size, ranks[k]]):
                incumbents.consider(self.scorer.fit(chosen[k]))
