"""What the two subset searches share: their options, their candidates and their scorer."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from regselect._checks import as_tuple, check_choice, check_count, listing
from regselect._typing import Data
from regselect.criteria import Rule
from regselect.models.base import Model
from regselect.selection.base import Selector
from regselect.selection.likelihood_scorer import LikelihoodScorer
from regselect.selection.scorers import LeastSquaresScorer, ProfileScorer, Scorer
from regselect.selection.term_space import TermSpace
from regselect.solvers.problem import Dataset
from regselect.solvers.sparse_subsets import is_small

#: The most entries in the triangular factor of a sparse matrix.
MAX_FACTOR = 10**8


@dataclass(frozen=True, repr=False)
class Search(Selector):
    criterion: Rule = "aic"
    _: KW_ONLY
    keep: Data = ()
    max_size: int | None = None
    by: str = "term"
    hierarchy: bool = True

    def __post_init__(self) -> None:
        check_choice("by", self.by, ("term", "column"))
        check_choice("hierarchy", self.hierarchy, (True, False))
        if self.max_size is not None:
            check_count("max_size", self.max_size, getattr(self, "min_size", 0))
        object.__setattr__(self, "keep", as_tuple(self.keep))

    def _space(self, model: Model, min_size: int = 0) -> TermSpace:
        schema, by_term = model.schema, self.by == "term"
        unit_of = schema.term_of if by_term else schema.units()
        firsts = np.flatnonzero(np.diff(unit_of, prepend=-1))
        names = schema.term_names if by_term else [schema.names[j] for j in firsts]
        margins = schema.margins() if by_term and self.hierarchy else {}
        pairs = [(term, margin) for term, inside in margins.items() for margin in inside]
        needs, forced = np.array(pairs, np.int64).reshape(-1, 2), np.zeros(len(names), bool)
        limit = len(names) if self.max_size is None else min(self.max_size, len(names))
        space = TermSpace(schema, names, unit_of, needs, forced, min_size, limit)
        forced[:] = space.named(self.keep, "keep")
        if forced.sum() > limit:
            raise ValueError(f"max_size is {limit}, but keep needs {listing(space.label(forced))}.")
        if min_size > limit:
            raise ValueError(f"min_size is {min_size}, but the largest size allowed is {limit}.")
        return space

    def _facts(self, criterion: str, space: TermSpace) -> dict[str, str]:
        return {"Criterion": criterion, "Candidates": f"{len(space.names)} {self.by}s"}


def make_scorer(dataset: Dataset, space: TermSpace) -> Scorer:
    rows, width = dataset.exog.rows, dataset.exog.width
    if dataset.exog.compact and min(rows, width) * width > MAX_FACTOR:
        raise ValueError(
            f"A search cannot hold the cross-products of {width:,} sparse columns. Screen them "
            "with a penalized fit, and search its selection: model.restrict(results.selected)."
        )
    if rows <= 2 * width or is_small(rows, width):
        dataset = replace(dataset, exog=dataset.exog.dense())
    if dataset.family.has_profile:
        return ProfileScorer(dataset, space)
    kind = LeastSquaresScorer if dataset.family.quadratic else LikelihoodScorer
    return kind(dataset, space)
