"""A factor's contrasts, as patsy defines them. With many levels the usual ones are sparse."""

from collections.abc import Hashable

import numpy as np
import patsy
from patsy.contrasts import code_contrast_matrix
from scipy import sparse

from regselect._typing import Data, Matrix

#: Past this many levels, `Treatment` and `Sum` contrasts are held sparse.
FEW_LEVELS = 100
#: The most levels under any other contrast, whose matrix (800 MB) is dense.
MAX_DENSE_LEVELS = 10_000


def contrast_of(
    kind: Data, levels: list[Hashable], full: bool, label: str
) -> tuple[Matrix, list[str]]:
    """A matrix with a row for each level, and the suffixes of its columns' names."""
    kind = patsy.Treatment if kind is None else kind
    kind = kind() if kind is patsy.Treatment or kind is patsy.Sum else kind
    try:
        if len(levels) > FEW_LEVELS and type(kind) in _SPARSE:
            return _SPARSE[type(kind)](kind, levels, full)
        if len(levels) > MAX_DENSE_LEVELS:
            raise ValueError(f"past {MAX_DENSE_LEVELS:,} levels it must be Treatment or Sum.")
        contrast = code_contrast_matrix(full, levels, kind)
    except (patsy.PatsyError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"The contrast of {label!r} could not be built: {error}") from error
    if len(contrast.matrix) != len(levels):
        raise ValueError(f"The contrast of {label!r} needs a row for each of {levels}.")
    return contrast.matrix.astype(float), contrast.column_suffixes


def _treatment(kind: Data, levels: list[Hashable], full: bool) -> tuple[Matrix, list[str]]:
    identity = sparse.eye_array(len(levels), format="csc")
    if full:
        return identity, _suffixes("", levels)
    others = np.delete(np.arange(len(levels)), _position(kind.reference, levels, 0))
    return identity[:, others], _suffixes("T.", [levels[k] for k in others])


def _sum(kind: Data, levels: list[Hashable], full: bool) -> tuple[Matrix, list[str]]:
    identity = sparse.eye_array(len(levels), format="csc")
    omitted = _position(kind.omit, levels, -1)
    others = np.delete(np.arange(len(levels)), omitted)
    matrix = identity[:, others] - identity[:, np.full(len(others), omitted)]
    suffixes = _suffixes("S.", [levels[k] for k in others])
    if not full:
        return matrix, suffixes
    mean = sparse.csc_array(np.ones((len(levels), 1)))
    return sparse.hstack([mean, matrix], format="csc"), ["[mean]", *suffixes]


_SPARSE = {patsy.Treatment: _treatment, patsy.Sum: _sum}


def _position(level: Hashable, levels: list[Hashable], default: int) -> int:
    """The place of a level that is given by its value, or else by its place."""
    if level is not None and level in levels:
        return levels.index(level)
    place = default if level is None else level
    if not isinstance(place, int) or not -len(levels) <= place < len(levels):
        raise ValueError(f"it has no level {level!r}.")
    return place % len(levels)


def _suffixes(prefix: str, levels: list[Hashable]) -> list[str]:
    texts = (level.decode() if isinstance(level, bytes) else level for level in levels)
    return [f"[{prefix}{text if isinstance(text, str) else repr(text)}]" for text in texts]
