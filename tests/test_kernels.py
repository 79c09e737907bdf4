"""The kernels on a numba that they were not tested on."""

import os
import subprocess
import sys

_UNTESTED_NUMBA = """
import sys
from typing import NamedTuple

import numba
import numpy as np

numba.__version__ = "0.999.0"

from regselect._kernels.columns import Dense, column_dot
from regselect._kernels.compiler import by_reference, inner
from regselect._kernels.vectors import fetch_start


class Record(NamedTuple):
    matrix: Dense
    vector: np.ndarray
    state: np.void


@inner
def product(record):
    fetch_start(record.vector)
    return column_dot(record.matrix, record.state.column, record.vector)


run = numba.njit(lambda record: product(by_reference(record)))
matrix, state = Dense(np.array([[1.0, 2.0], [3.0, 4.0]])), np.ones(1, [("column", "i8")])[0]
assert run(Record(matrix, np.array([5.0, 6.0]), state)) == 39
for name in ("linking", "prefetching", "references"):
    assert f"regselect._kernels.{name}" not in sys.modules
"""


def test_an_untested_numba_compiles_without_the_private_extensions(tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", _UNTESTED_NUMBA], check=True, env=environment)
