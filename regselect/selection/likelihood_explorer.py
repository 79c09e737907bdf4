"""Explores the nodes of an exact search in compiled code, for a GLM or a Cox model."""

import math
import time

import numpy as np

from regselect._kernels import columns, subset_likelihoods
from regselect._kernels.cox import CoxLoss
from regselect._kernels.loss_bounds import new_expansion
from regselect._kernels.losses import GlmLoss, new_derivatives
from regselect._kernels.subset_splits import Likelihood, Stack, Work
from regselect._kernels.subsets import DROPPED, FREE, KEPT, Search
from regselect._threads import interruptible, stop_flag, thread_count
from regselect._typing import Array
from regselect.selection.explorers import ROWS_PER_COLUMN, Node, search_limits
from regselect.selection.incumbents import Incumbents, ranked
from regselect.selection.likelihood_scorer import LikelihoodScorer

#: Hessians lose too many digits if a column has less than this share of its variance to itself.
LEAST_OWN = 1e-8
#: A search of more columns is one for few of them, which `Explorer` adds in bulk.
MOST_COLUMNS = 128
#: A call to the kernel makes about so many multiplications for its Hessians, and so many fits.
ARITHMETIC, MOST_FITS = 4e8, 2048
#: The losses at which a likelihood with an estimated scale is tabulated.
KNOTS = 24
#: Two fits of one subset differ by far less than this log-likelihood for each observation.
PEARSON_SLACK = 1e-6
#: A search of so few free units ends before anything could be compiled for it.
FEW_UNITS = 5
#: One of so many first tries to improve on the stepwise model, with so many others at a time.
MANY_UNITS, NEWCOMERS = 24, 10


def suits_compiled_fits(scorer: LikelihoodScorer) -> bool:
    """Whether Newton's method alone fits every subset, and only constant columns are aliased."""
    problem, fitter, (rank, share) = scorer.problem, scorer.fitter, scorer.geometry
    if problem.is_sparse or problem.obs.effects or scorer.family.extras or scorer.charges:
        return False
    if np.count_nonzero(~scorer.space.forced) <= FEW_UNITS:
        return False
    plain = isinstance(fitter.loss, GlmLoss | CoxLoss) and fitter.edges is None
    plain &= problem.centred or scorer.family.self_concordant  # Then the null model is in range.
    narrow = 0 < problem.width <= MOST_COLUMNS and ROWS_PER_COLUMN * problem.width < problem.nobs
    return plain and narrow and rank == np.count_nonzero(problem.norm) and share > LEAST_OWN


class LikelihoodExplorer:
    """Explores a likelihood in compiled code, for some milliseconds at a time."""

    def __init__(self, scorer: LikelihoodScorer, incumbents: Incumbents) -> None:
        self.scorer, self.incumbents, self.threads = scorer, incumbents, thread_count()
        problem, space, fitter = scorer.problem, scorer.space, scorer.fitter
        live, obs = np.flatnonzero(problem.norm), problem.obs
        widths = np.bincount(space.unit_of[problem.original(live)], minlength=len(space.names))
        cold = np.zeros(problem.width)
        cold[: problem.first] = fitter.constant / problem.values[: problem.first, 0]
        cold_loss = scorer.family.derivatives(obs, problem.predictor(cold[:, None]))[0]
        design = live, problem.first, widths, cold, cold_loss
        self.model = Likelihood(fitter.loss, obs.kernel_offset, *design, fitter.limits, stop_flag())
        self.lowest = 0.0 if isinstance(fitter.loss, GlmLoss) else -np.inf
        self.arithmetic = problem.rows * (problem.width**2 + 100)
        self.budget, self.most = 8, int(np.clip(ARITHMETIC / self.arithmetic, 1, MOST_FITS))
        self.table = None if scorer.fixed_scale else self._tabulate()

    def _tabulate(self) -> tuple[Array, Array]:
        """Rising log-likelihoods, at their likeliest scales, and the losses that have them.

        The curve is convex, so its chords never understate the loss that a subset may have.
        """
        scorer, cold = self.scorer, self.model.cold_loss
        full = scorer.fitter.fit(np.arange(scorer.problem.width)).loss
        losses = np.geomspace(1.01 * cold, np.clip(full, 1e-12 * cold, cold), KNOTS)
        llf = [scorer.family.best_loglike(scorer.problem.obs, loss) for loss in losses]
        return np.array(llf), losses

    def _losses(self, llf: Array) -> Array:
        """The highest losses at which a fit can reach some log-likelihoods."""
        if self.table is None:
            return self.scorer.highest - llf
        return np.where(llf == np.inf, -np.inf, np.interp(llf, *self.table, left=np.inf))

    def explore(self, node: Node) -> list[Node]:
        """Deal with a node. Returns the nodes below it that are still open."""
        ceilings, model = self._losses(self.incumbents.needed), self.model
        limits = search_limits(self.incumbents, ceilings, 1e3 * model.limits[1], self.table is None)
        units, budget = len(node.status), min(self.budget, self.most)
        room = 4 * units + 256
        stack = Stack(
            np.empty((room, units), np.int8), np.empty((room, len(model.cold))), np.empty(room)
        )
        stack.statuses[0], stack.floors[0] = node.status, max(node.floor, self.lowest)
        stack.starts[0] = model.cold if node.start is None else node.start
        statuses, fits = np.empty((budget, units), np.int8), np.empty((budget, 2))
        found = statuses, fits, (coefs := np.empty((budget, len(model.cold))))
        count, left = interruptible(lambda: self._run(limits, stack, *found), self.arithmetic / 100)
        self._offer(statuses[:count] == KEPT, fits[:count, 0], fits[:count, 1], coefs[:count])
        if left:
            self.budget = 2 * budget
        return [
            Node(stack.statuses[k].copy(), start=stack.starts[k].copy(), floor=stack.floors[k])
            for k in range(left)
        ]

    def improve(self, deadline: float) -> None:
        """Search the best subset with a few more units at a time, while that finds a better one."""
        forced, tried = self.scorer.space.forced, set()
        while np.count_nonzero(~forced) >= MANY_UNITS and (entries := self.incumbents.entries()):
            best = ranked(entries)[0].subset
            others = np.flatnonzero(~best)
            turns = math.ceil(len(others) / NEWCOMERS)
            if best.tobytes() in tried or turns < 2:
                return
            tried.add(best.tobytes())
            for turn in range(turns):
                status = np.where(forced, KEPT, np.where(best, FREE, DROPPED)).astype(np.int8)
                status[others[turn::turns]] = FREE
                nodes = [Node(status)]
                while nodes and time.monotonic() < deadline and not stop_flag()[0]:
                    nodes += self.explore(nodes.pop())

    def _run(self, limits: Search, stack: Stack, *found: Array) -> tuple[int, int]:
        """Call the kernel, with this thread's flag and scratch of its own."""
        model, problem = self.model._replace(stop=stop_flag()), self.scorer.problem
        width, rows, units = problem.width, problem.rows, len(model.widths)
        at, outputs = new_derivatives(model.loss), np.zeros(width, np.int64)
        shape, no_gain = self.scorer.bounds.shape, model.limits[1]
        expansion = new_expansion(problem.values, outputs.copy(), at, shape, no_gain)
        by_row = np.empty((1, rows)), np.zeros((columns.BATCH, 1, rows))
        by_column = np.empty((width, width)), outputs, np.empty((2, width))
        by_unit = np.empty(units), np.empty(units, np.int64), np.empty(units, np.int64)
        work = Work(at, *by_row, *by_column, *by_unit, outputs.copy(), np.empty(units + 1))
        return subset_likelihoods.explore(
            model, expansion, work, limits, len(found[0]), stack, *found
        )

    def _offer(self, chosen: Array, losses: Array, ranks: Array, coefs: Array) -> None:
        """Offer subsets to the incumbents. The scorer fits those whose loss does not rank them."""
        scorer, incumbents, ranks = self.scorer, self.incumbents, ranks.astype(int)
        known = np.isfinite(losses) & scorer.fixed_scale
        incumbents.offer(chosen[known], scorer.highest - losses[known], ranks[known])
        sizes, bounds = chosen.sum(axis=1), self._pearson_bounds(losses, ranks, coefs)
        left = np.flatnonzero(~known & (bounds >= incumbents.needed[sizes, ranks]))
        for k in left[np.lexsort([losses[left], -bounds[left]])]:
            needed = incumbents.needed[sizes[k], ranks[k]]
            if bounds[k] >= needed and losses[k] <= self._losses(needed) and not stop_flag()[0]:
                incumbents.consider(scorer.fit(chosen[k]))

    def _pearson_bounds(self, losses: Array, ranks: Array, coefs: Array) -> Array:
        """Just above each log-likelihood that is at Pearson's scale. Others have no bound."""
        family, problem = self.scorer.family, self.scorer.problem
        bounds, fitted = np.full(len(losses), np.inf), ~np.isnan(coefs[:, 0])
        if family.at_pearson_scale and fitted.any():
            etas = (coefs[fitted] @ problem.values + problem.obs.offset)[:, None]
            llf = family.loglikes(problem.obs, etas, losses[fitted], ranks[fitted] + problem.first)
            bounds[fitted] = np.where(np.isfinite(llf), llf + PEARSON_SLACK * problem.nobs, np.inf)
        return bounds
