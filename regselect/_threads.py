"""Threads: how many to use, how to share work among them, and how to stop them.

A call learns its share of the machine from a context variable, which is only ever set in a
copy of the context. However the call ends, there is nothing to undo.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache, partial, wraps
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

from regselect._kernels.compiler import MAX_THREADS
from regselect._typing import Array

T = TypeVar("T")
Item = TypeVar("Item")
P = ParamSpec("P")

#: Jobs on fewer matrix entries than this end too soon for a thread to pay.
SMALL_JOB = 20_000
#: Jobs on more entries than this may outlast a user's patience after Ctrl-C.
LONG_JOB = 1_000_000

_NEVER = np.zeros(1, dtype=np.bool_)


class _Share(NamedTuple):
    threads: int
    stop: Array | None = None  # only a worker has one


_share: ContextVar[_Share | None] = ContextVar("share", default=None)
#: The threads that running calls have taken from BLAS. A forked child gives them back.
_taken: dict[object, dict[LibController, int]] = {}


def _with_share(share: _Share, function: Callable[[], T]) -> T:
    context = copy_context()
    context.run(_share.set, share)
    return context.run(function)


@cache
def _blas() -> list[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _give_back(*calls: object) -> None:
    for call in calls:
        for library, threads in _taken.get(call, {}).items():
            library.set_num_threads(threads)
        _taken.pop(call, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _give_back(*_taken))


def with_serial_blas(function: Callable[P, T]) -> Callable[P, T]:
    """Hold BLAS to one thread during a call, which may start as many as BLAS was allowed.

    Our threads then do not compete with BLAS's. A call gives back only what it took, and never
    restores a limit of one. So calls that overlap need no lock, and leave no limit behind.
    """

    @wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        if _share.get() is not None:
            return function(*args, **kwargs)
        allowed, call = {library: library.num_threads for library in _blas()}, object()
        share = _Share(min([MAX_THREADS, *allowed.values()]))
        try:
            try:
                _taken[call] = {library: count for library, count in allowed.items() if count > 1}
                for library in _taken[call]:
                    library.set_num_threads(1)
                return _with_share(share, partial(function, *args, **kwargs))
            finally:
                _give_back(call)
        finally:
            _give_back(call)  # Ctrl-C may have cut the first attempt short.

    return limited


def in_worker() -> bool:
    return stop_flag() is not _NEVER


@with_serial_blas
def thread_count() -> int:
    """The threads that this call may use."""
    share = _share.get()
    return share.threads if share else 1


def stop_flag() -> Array:
    """A flag that long kernels poll. It is raised when nobody waits for their answer."""
    share = _share.get()
    return _NEVER if share is None or share.stop is None else share.stop


def new_stop_flag() -> Array:
    return np.zeros(1, dtype=np.bool_)


@with_serial_blas
def as_worker(stop: Array, function: Callable[..., T], *arguments: object) -> T:
    """Call a function as one of several workers: it starts no threads and shows no progress."""
    stop = stop_flag() if in_worker() else stop
    return _with_share(_Share(1, stop), partial(function, *arguments))


def thread_map(
    function: Callable[[Item], T], items: Iterable[Item], size: float, threads: int | None = None
) -> list[T]:
    """Apply a function to each item, in threads if the job is large enough.

    ``size`` is about the number of matrix entries that one item touches. The caller only
    waits, so Ctrl-C or any thread's error reaches it at once, even while compiled code runs.
    """
    items = list(items)
    threads = min(threads or thread_count(), len(items))
    if in_worker() or not items or size < (SMALL_JOB if threads > 1 else LONG_JOB):
        return [function(item) for item in items]
    stop, pool = new_stop_flag(), ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(as_worker, stop, function, item) for item in items]
        running = set(futures)
        while running:
            done, running = wait(running, timeout=0.2, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
        return [future.result() for future in futures]
    finally:
        stop[0] = True
        pool.shutdown(wait=False, cancel_futures=True)


def interruptible(function: Callable[[], T], size: float) -> T:
    """Make one long call to compiled code, and let Ctrl-C through meanwhile."""
    if size < LONG_JOB:
        return function()
    return thread_map(lambda _: function(), [None], size)[0]
