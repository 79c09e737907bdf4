"""One pass over a Dask frame, on whichever scheduler Dask has been given."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import pandas as pd

from regselect._typing import Data

T = TypeVar("T")

#: How many partial answers one task merges.
FAN_IN = 8


def one_pass(
    frame: Data,
    columns: list[str],
    summarize: Callable[[pd.DataFrame, int], T | None],
    merge: Callable[[list[T]], T],
) -> T:
    """Summarize some columns of each partition, given with its number, and merge in a tree.

    No task keeps any state, so Dask can run one again if its worker is lost. The tree is fixed,
    and so is the rounding.
    """
    from dask.delayed import delayed

    each, merged = delayed(partial(_unless_empty, summarize)), delayed(partial(_merged, merge))
    needed = frame.columns[frame.columns.isin(columns)].tolist()  # Another order costs a copy.
    parts = (frame if len(needed) == len(frame.columns) else frame[needed]).to_delayed()
    level = [each(part, number) for number, part in enumerate(parts)]
    while len(level) > 1:
        level = [merged(*level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
    if (answer := level[0].compute()) is None:
        raise ValueError("No rows are left: the data is empty, or the subset is.")
    return answer


def _unless_empty(
    summarize: Callable[[pd.DataFrame, int], T | None], part: pd.DataFrame, number: int
) -> T | None:
    return summarize(part, number) if len(part) else None


def _merged(merge: Callable[[list[T]], T], *answers: T | None) -> T | None:
    present = [answer for answer in answers if answer is not None]
    return merge(present) if present else None


def refusal(what: str, remedy: str = "") -> ValueError:
    remedy = remedy or "If the frame fits in memory, pass frame.compute()."
    return ValueError(f"{what} is not supported on a Dask frame. {remedy}")
