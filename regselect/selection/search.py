"""What the two subset searches share."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from regselect._checks import as_tuple, check_choice, check_count, listing
from regselect._typing import Data
from regselect.criteria import Rule
from regselect.models.base import Model
from regselect.selection.base import Selector
from regselect.selection.term_space import TermSpace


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
