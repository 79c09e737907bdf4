"""The columns that give away a survival model's status, and so cannot be its predictors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from regselect._typing import Array, Matrix, dense
from regselect.design import frames
from regselect.design.rows import Rows

#: A column with more values than this is a measurement, and not a set of codes.
MOST_CODES = 10
#: A match counts if the chance of one among all the columns is about this small.
CHANCE = 1e-4


def revealing_status(
    matrix: Matrix, names: list[str], arguments: Mapping[str, pd.Series], rows: Rows
) -> list[str]:
    """The columns from which a comparison gives the status, however the status was passed."""
    if "status" not in arguments or not names:
        return []
    status = arguments["status"]
    sides = [
        rows.positions[status.isin([flag, int(flag)]).to_numpy()[rows.positions]]
        for flag in (True, False)
    ]
    events, censored = map(len, sides)
    if not events or not censored:
        return []
    probes = (matrix[side[:: len(side) // 16 + 1]] for side in sides)  # They rule out most.
    suspects = np.flatnonzero(_told_apart(*map(dense, probes)))
    if special.comb(events + censored, events) * CHANCE < len(names):
        suspects = suspects[[names[j] in ("status", status.name) for j in suspects]]
    if not suspects.size:
        return []
    found = _told_apart(*(dense(matrix[:, suspects][side]) for side in sides))
    return [names[j] for j in suspects[found]]


def as_codes(columns: Mapping[str, pd.Series]) -> Array:
    """A matrix with a number for each label, and NaN where there is none."""
    codes = np.array([frames.factorize(column)[0] for column in columns.values()]).T
    return np.where(codes < 0, np.nan, codes)


def _told_apart(events: Array, censored: Array) -> Array:
    """By column, whether a set of codes, one value or a threshold splits two sets of rows."""
    first, second, both = map(_count_values, (events, censored, np.vstack([events, censored])))
    above = np.fmin.reduce(events) > np.fmax.reduce(censored)
    below = np.fmax.reduce(events) < np.fmin.reduce(censored)
    simple = (both <= MOST_CODES) | (np.minimum(first, second) == 1) | above | below
    return simple & (both == first + second)


def _count_values(matrix: Array) -> Array:
    """The different values in each column, of which a missing one is one."""
    ordered = np.sort(np.where(np.isnan(matrix), np.inf, matrix), axis=0)
    return 1 + (ordered[1:] != ordered[:-1]).sum(axis=0)
