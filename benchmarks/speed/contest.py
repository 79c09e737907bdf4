"""What a row of the table is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.speed.data import Data, Inputs
from benchmarks.speed.measure import Timed
from benchmarks.speed.workers import Worker


@dataclass(frozen=True)
class Bench:
    """The inputs, and the processes of the peers."""

    inputs: Inputs
    r: Worker
    adelie: Worker | None
    all_peers: bool


@dataclass(frozen=True)
class Peer:
    name: str
    measure: Callable[[], Timed]


@dataclass(frozen=True)
class Contest:
    """One call of regselect, and the same work done by each peer."""

    ours: Callable[[], Any]
    peers: Sequence[Peer] = ()
    data: Data | None = None  # What peak memory is a multiple of.
    #: The optimality residual of our answer or a peer's.
    residual: Callable[[Any], float | None] | None = None
    #: From our answer and the first peer's, a remark. It raises `Missed` if ours falls short.
    check: Callable[[Any, Any], str] | None = None
    note: str = ""
    search: bool = False  # A long search is not run again for its memory.
    warm: bool = True


@dataclass(frozen=True)
class Job:
    """A row. The target is a least ratio of the peer's time to ours, or a most in seconds."""

    title: str
    build: Callable[[Bench], Contest]
    ratio: float | None = 2
    seconds: float | None = None


class Missed(Exception):
    """The answer misses the target, whatever the time."""


def agree(ours: Any, theirs: Any, peer: str, tolerance: float = 1e-9) -> str:
    if np.shape(ours) != np.shape(theirs) or not np.allclose(ours, theirs, rtol=tolerance, atol=0):
        raise Missed(f"DISAGREES with {peer}")
    return f"agrees with {peer}"
