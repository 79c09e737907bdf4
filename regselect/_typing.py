"""The types of arrays."""

from typing import Any, TypeAlias

from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
#: A dense array or a ``scipy.sparse`` array, with a row for each observation.
Matrix: TypeAlias = Any


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
