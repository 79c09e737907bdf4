"""Time and peak memory."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from statistics import median
from typing import Any

#: A call that takes longer than this many seconds is run once.
LONG = 1.5
#: Other calls are repeated this many times, or until they have used this many seconds.
RUNS, BUDGET = 9, 0.3
#: The sides of a contest take this many turns. One that has used this many seconds stops.
TURNS, ALLOWANCE = 5, 4.0

#: The seconds that something took, and what it returned.
Timed = tuple[float, Any]


def clock(call: Callable[[], Any]) -> Timed:
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def repeat(run: Callable[[], Timed]) -> Timed:
    """The median time after a warm-up, or the first time if that is long."""
    gc.collect()
    seconds, value = run()
    if seconds > LONG:
        return seconds, value
    times: list[float] = []
    while len(times) < RUNS and sum(times) < BUDGET:
        times.append(run()[0])
    return median(times), value


def timed(call: Callable[[], Any]) -> Timed:
    return repeat(lambda: clock(call))


def in_turn(sides: list[Callable[[], Timed]]) -> list[Timed]:
    """Each side's median over some turns, so that a machine whose speed drifts favours none."""
    turns: list[list[Timed]] = [[] for _ in sides]
    for _ in range(TURNS):
        for side, own in zip(sides, turns):
            if sum(used for used, _ in own) < ALLOWANCE:
                own.append(clock(side))
    return [(median(seconds for _, (seconds, _) in own), own[0][1][1]) for own in turns]


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most that a call holds at once, its result included and its input not."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
