"""Type aliases."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A dense array or a ``scipy.sparse`` array, with a row for each observation.
Matrix: TypeAlias = Any
