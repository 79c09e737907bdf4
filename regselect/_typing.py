"""The types of arrays, and of what users pass."""

from typing import Any, TypeAlias

import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
#: A dense array or a ``scipy.sparse`` array, with a row for each observation.
Matrix: TypeAlias = Any
#: Whatever a user may pass as data: a frame of any library, an array, a list or a column's name.
Data: TypeAlias = Any
Labelled: TypeAlias = pd.Series | pd.DataFrame
#: matplotlib's, which is optional.
Axes: TypeAlias = Any
Figure: TypeAlias = Any


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
