"""What the two subset searches share."""

from dataclasses import KW_ONLY, dataclass

from regselect._checks import as_tuple, check_choice, check_count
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
        return TermSpace.of(
            model.schema, self.by, self.hierarchy, self.keep, min_size, self.max_size
        )

    def _facts(self, criterion: str, space: TermSpace) -> dict[str, str]:
        return {"Criterion": criterion, "Candidates": f"{len(space.names)} {self.by}s"}
