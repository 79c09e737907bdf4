"""Which rows of a partition a formula can use."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.design import frames
from regselect.design.coding import missing_rows
from regselect.design.evaluation import Columns
from regselect.partitioned.learning import Taught


def tidy(column: pd.Series) -> pd.Series:
    """`frames.tidy`, with text as a categorical, so that each word is looked at only once."""
    if not isinstance(column.dtype, pd.StringDtype):
        return frames.tidy(column)
    codes, words = pd.factorize(column)
    places, levels = pd.factorize(frames.tidy(pd.Series(words)))
    factor = pd.Categorical.from_codes(np.append(places, -1)[codes], levels)
    return pd.Series(factor, name=column.name)


@dataclass(frozen=True)
class Screen:
    """The columns, the code and the per-row arguments that a row needs values for."""

    plain: list[str]
    code: list[Taught]
    arguments: dict[str, str]

    @property
    def coded(self) -> list[str]:
        return [name for expression in self.code for name in expression.variables]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys([*self.plain, *self.coded, *self.arguments.values()]))

    def tidied(self, part: pd.DataFrame) -> dict[str, pd.Series]:
        """Every column of a partition. Code gets its text as text."""
        coded, part = set(self.coded), part.reset_index(drop=True)
        return {k: frames.tidy(v) if k in coded else tidy(v) for k, v in part.items()}

    def evaluate(self, columns: Columns) -> dict[str, Data]:
        return {expression.code: expression.evaluate(columns) for expression in self.code}

    def usable(self, columns: Columns, results: Mapping[str, Data]) -> tuple[Array, Array, Counter]:
        """The masks of the rows in use and of the complete ones, and the gaps by their cause."""
        count = len(next(iter(columns.values())))
        gaps = {name: frames.missing(columns[name]) for name in self.plain}
        for expression in self.code:
            unexplained = lost = missing_rows(results[expression.code], expression.label, count)
            for name in expression.variables:
                own = frames.missing(columns[name]) & lost
                gaps[name], unexplained = gaps.get(name, False) | own, unexplained & ~own
            gaps[expression.label] = unexplained
        gaps |= {name: frames.missing(columns[source]) for name, source in self.arguments.items()}
        gaps = {name: mask for name, mask in gaps.items() if mask.any()}
        used = complete = ~np.logical_or.reduce([np.zeros(count, bool), *gaps.values()])
        for name, source in self.arguments.items():
            if name.endswith("_weights"):
                used = used & (frames.as_numbers(columns[source], name) != 0)
        return used, complete, Counter({name: int(mask.sum()) for name, mask in gaps.items()})

    def mask(self, part: pd.DataFrame) -> Array:
        """The rows in use."""
        if not len(part):
            return np.zeros(0, bool)
        columns = self.tidied(part[self.variables])
        return self.usable(columns, self.evaluate(columns))[0]
