"""The times of a survival model, as places in one list of the events of all its strata."""

from typing import NamedTuple

import numpy as np

from regselect._typing import Array

#: As in R's coxph, times are tied if they differ by less than this share of the mean time.
TIED = np.sqrt(np.finfo(float).eps)


def tie_close_times(times: Array) -> Array:
    """The times, with each run that differs only by rounding set to its earliest."""
    finite = np.isfinite(times)
    distinct, places = np.unique(times[finite], return_inverse=True)
    sizes = np.abs(distinct)
    # A few huge times must not tie all the short ones.
    own = np.maximum(1e-5 * sizes[1:], 1e-12 * np.median(sizes))
    starts = np.append(True, np.diff(distinct) > np.minimum(TIED * sizes.mean(), own))
    tied = times.copy()
    tied[finite] = distinct[starts][np.cumsum(starts) - 1][places]
    return tied


class Slots(NamedTuple):
    """Each stratum has a slot at minus infinity, and then one for each of its event times."""

    entry: Array  # by row: the last slot before it is at risk
    exit: Array  # by row: the last slot at which it is
    times: Array  # by slot

    @classmethod
    def of(cls, entry: Array, time: Array, stratum: Array, events: Array) -> "Slots":
        moments = np.concatenate([[-np.inf], np.unique(time[events])])

        def keys(times: Array) -> Array:
            return stratum * len(moments) + np.searchsorted(moments, times, side="right") - 1

        leave = keys(time)
        slots = np.union1d(np.arange(stratum.max() + 1) * len(moments), leave[events])
        first, last = (slots.searchsorted(key, side="right") - 1 for key in (keys(entry), leave))
        return cls(first, last, moments[slots % len(moments)])

    def linked_rows(self) -> Array:
        """Number the sets of rows that overlapping risk sets link. A row in none is alone."""
        first, last, times = self
        at_risk, count = last > first, len(times)
        opened, closed = (np.bincount(slot[at_risk], minlength=count) for slot in (first + 1, last))
        ends = np.cumsum(opened - closed) == 0  # No row is at risk in both this slot and the next.
        sets = np.where(at_risk, (np.cumsum(ends) - ends)[last], count + np.arange(len(last)))
        return (np.cumsum(np.bincount(sets) > 0) - 1)[sets]
