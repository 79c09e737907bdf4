"""The exact search: a stepwise walk for models to beat, and then a stack of open nodes."""

import threading
import time

import numpy as np

from regselect._kernels.subsets import FREE, KEPT
from regselect._progress import Progress
from regselect._threads import LONG_JOB, stop_flag, thread_map
from regselect.selection.explorers import CompiledExplorer, Explorer, Node, suits_cross_products
from regselect.selection.incumbents import Incumbents
from regselect.selection.likelihood_explorer import LikelihoodExplorer, suits_compiled_fits
from regselect.selection.likelihood_scorer import LikelihoodScorer
from regselect.selection.scorers import Fit, Scorer
from regselect.selection.term_space import toggled
from regselect.selection.walk import Walk

#: A least-squares search that ends within these seconds is spared threads and the walk.
QUICK = 0.01
#: So is another search within these, if its data have too few entries for any fit to be slow.
QUICK_LIKELIHOOD, FEW_ENTRIES = 0.2, 10_000
#: With fewer units than this, the search's first dives are as good a start as the walk.
FEW_UNITS = 16


def search(scorer: Scorer, incumbents: Incumbents, seconds: float) -> bool:
    """Fill the incumbents with the best subsets. Says whether they are proved to be the best.

    However short the time, the overall incumbents end with a subset as good as that of `Stepwise`.
    """
    deadline = time.monotonic() + seconds
    per_size, few = incumbents.per_size, len(scorer.space.names) < FEW_UNITS
    dives = few or per_size or incumbents.ranking.favours_largest  # or size is fixed, or free
    may_be_cut = per_size and np.isfinite(seconds)
    if scorer.charges:  # The budget can cut any such search.
        _seed(scorer, incumbents, "forward" if per_size else "both", deadline)
    elif may_be_cut or (scorer.exact_neighbours and (scorer.saturated or not dives)):
        _seed(scorer, incumbents, "forward", deadline)
    small = scorer.dataset.exog.entries < FEW_ENTRIES
    quick = QUICK if scorer.exact_neighbours else QUICK_LIKELIHOOD * small
    style = "{desc}: {percentage:3.0f}% of subsets ruled out|{bar}| {elapsed}"
    with Progress("Best subsets", 1.0, bar_format=style, miniters=0) as bar:
        tree = _Tree(scorer, incumbents, bar)
        tree.work(min(deadline, time.monotonic() + quick))
        if tree.stack and not (per_size or scorer.charges):
            _seed(scorer, incumbents, "both", deadline)
            if isinstance(tree.explorer, LikelihoodExplorer):
                tree.explorer.improve(deadline)
        if tree.stack and tree.explorer.threads > 1:
            thread_map(tree.work, [deadline] * tree.explorer.threads, LONG_JOB)
        else:
            tree.work(deadline)
    return not (tree.stack or tree.busy or scorer.failures or incumbents.cut)


def _explorer(
    scorer: Scorer, incumbents: Incumbents
) -> Explorer | CompiledExplorer | LikelihoodExplorer:
    if suits_cross_products(scorer, incumbents):
        return CompiledExplorer(scorer, incumbents)
    if isinstance(scorer, LikelihoodScorer) and suits_compiled_fits(scorer):
        return LikelihoodExplorer(scorer, incumbents)
    return Explorer(scorer, incumbents)


class _Tree:
    """The open nodes, which any number of threads can work on."""

    def __init__(self, scorer: Scorer, incumbents: Incumbents, bar: Progress) -> None:
        self.explorer = _explorer(scorer, incumbents)
        self.bar, self.incumbents = bar, incumbents
        self.stack = [Node(np.where(scorer.space.forced, KEPT, FREE).astype(np.int8))]
        self.changed, self.busy, self.whole = threading.Condition(), 0, self.stack[0].share

    def work(self, deadline: float) -> None:
        """Explore nodes. An error in any thread raises the flag that stops the others."""
        while time.monotonic() < deadline and not (stop_flag()[0] or self.incumbents.cut):
            with self.changed:
                if not self.changed.wait_for(lambda: self.stack or not self.busy, timeout=0.05):
                    continue
                if not self.stack:
                    return
                node, self.busy = self.stack.pop(), self.busy + 1
            children = self.explorer.explore(node)
            with self.changed:
                self.stack.extend(children)
                self.busy -= 1
                closed = (node.share - sum(child.share for child in children)) / self.whole
                self.bar.update(min(closed, 1 - self.bar.n))
                self.changed.notify_all()


def _seed(scorer: Scorer, incumbents: Incumbents, direction: str, deadline: float) -> None:
    """Offer the steps of a stepwise walk, even of one that Ctrl-C cuts short."""
    space, failures = scorer.space, scorer.failures
    walk = Walk(scorer, incumbents.criterion, space.forced, direction)
    try:
        while not (incumbents.per_size or stop_flag()[0]) and walk.step():
            pass
        while not stop_flag()[0]:  # Then on to the sizes that it has not reached.
            too_small = np.count_nonzero(walk.fit.subset) < space.min_size
            wanted = too_small or (incumbents.per_size and time.monotonic() < deadline)
            if not (wanted and walk.grow()):
                break
    finally:
        incumbents.offer_fits([fit for _, fit in walk.steps])
    if scorer.exact_neighbours and not incumbents.per_size:
        incumbents.offer_fits(_runners_up(scorer, walk.fit, incumbents.top))
    scorer.failures = failures  # The proof does not rest on these fits.


def _runners_up(scorer: Scorer, fit: Fit, count: int) -> list[Fit]:
    """The best subsets with one more unit, or one less where there is no room for more."""
    space = scorer.space
    adding = bool(space.addable(fit.subset).size)
    units = (space.addable if adding else space.removable)(fit.subset)
    if not units.size:
        return []
    llf, ranks = scorer.neighbours(fit, units, adding)
    best = np.argsort(-llf, kind="stable")[:count]
    return [Fit(toggled(fit.subset, units[k]), llf[k], ranks[k], llf[k]) for k in best]
