"""Gaps that are filled and marked, so that incomplete rows can be fitted and predicted.

A number and its marker span the same columns whatever fills the gaps. So no fit that takes them
together depends on the mean, and a fold learns nothing of its held-out rows through it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from regselect._typing import Array, Matrix, dense
from regselect.design.coding import MARKER, Values
from regselect.design.rows import Rows

LEVEL = "missing"


@dataclass
class Fill:
    """What stands in for the gaps of one factor of a formula."""

    #: The mean of each of its columns. A factor with levels has none, and uses its last level.
    means: Array | None
    #: Those of its variables that had no gaps in training. It cannot stand in for them.
    complete: tuple[str, ...] = ()

    @classmethod
    def learn(cls, value: Values, weights: Array, complete: tuple[str, ...] = ()) -> "Fill":
        """From the values and the weights of the rows that have no gap."""
        if value.levels is not None:
            return cls(None, complete)
        return cls(weights @ value.data / (weights.sum() or 1.0), complete)

    def apply(self, value: Values, present: Array, levels: list[object] | None) -> Values:
        """The values of all the rows, from those of the rows that are ``present``."""
        if self.means is None:
            assert levels is not None
            codes = np.full(len(present), len(levels) - 1)
            codes[present] = value.data.ravel()
            return Values(codes, levels, value.contrast)
        data = np.tile(np.append(self.means, 1.0), (len(present), 1))
        data[present, :-1], data[present, -1] = value.data, 0.0
        return Values(data, marked=True)


def with_gap_level(levels: list[object] | None) -> list[object] | None:
    level = LEVEL
    while level in (levels or ()):
        level += "_"
    return None if levels is None else [*levels, level]


def row_weights(arguments: Mapping[str, pd.Series], rows: Rows) -> Array:
    """What each row in use counts for in a mean."""
    weights = np.ones(len(rows))
    for name in arguments.keys() & {"freq_weights", "prob_weights"}:
        weights *= arguments[name].to_numpy()[rows.positions]
    return weights


def _present(matrix: Matrix, column: int) -> tuple[Values, Array]:
    data = dense(matrix[:, [column]])
    present = ~np.isnan(data[:, 0])
    return Values(data[present]), present


def learn_fills(matrix: Matrix, names: list[str], weights: Array) -> dict[str, Fill]:
    """A fill for each column that has gaps."""
    fills = {}
    for j in np.flatnonzero(np.isnan(matrix.sum(axis=0))).tolist():
        value, present = _present(matrix, j)
        fills[names[j]] = Fill.learn(value, weights[present])
    return fills


def with_markers(
    matrix: Matrix, names: list[str], fills: Mapping[str, Fill]
) -> tuple[Matrix, list[str]]:
    """A new matrix, with some columns filled and followed by their markers, and its names."""
    blocks, labels, start = [], [], 0
    for j, name in enumerate(names):
        labels += [name, name + MARKER] if name in fills else [name]
        if name in fills:
            blocks += [matrix[:, start:j], fills[name].apply(*_present(matrix, j), None).data]
            start = j + 1
    blocks.append(matrix[:, start:])
    if sparse.issparse(matrix):
        return sparse.hstack([*map(sparse.csc_array, blocks)], format="csc"), labels
    return np.hstack(blocks), labels
