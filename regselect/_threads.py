"""Threads: how many to use, how to share work among them, and how to stop them."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from regselect._kernels.compiler import MAX_THREADS
from regselect._typing import Array

T = TypeVar("T")

#: Jobs on fewer matrix entries than this end too soon for a thread to pay.
SMALL_JOB = 20_000
#: Jobs on more entries than this may outlast a user's patience after Ctrl-C.
LONG_JOB = 1_000_000

_NEVER = np.zeros(1, dtype=np.bool_)
_worker = threading.local()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs, and remembers what the user allowed.

    Our own threads then do not compete with BLAS's, and no sum depends on their number.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.allowed = 1

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.users:
                limits = [library.num_threads for library in _blas().lib_controllers]
                self.allowed = min([MAX_THREADS, *limits])
                self.limiter = _blas().limit(limits=1)
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limiter.restore_original_limits()


serial_blas = _SerialBlas()


def in_worker() -> bool:
    return hasattr(_worker, "stop")


def thread_count() -> int:
    """The threads that this call may use."""
    with serial_blas():
        return 1 if in_worker() else serial_blas.allowed


def stop_flag() -> Array:
    """A flag that long kernels poll. It is raised when nobody waits for their answer."""
    return getattr(_worker, "stop", _NEVER)


@contextmanager
def as_worker(stop: Array = _NEVER) -> Iterator[None]:
    """Run a block as one of several workers: it starts no threads and shows no progress."""
    outer = vars(_worker).copy()
    vars(_worker).setdefault("stop", stop)
    try:
        yield
    finally:
        if not outer:
            del _worker.stop


def thread_map(function: Callable[[Any], T], items: Iterable[Any], size: float) -> list[T]:
    """Apply a function to each item, in threads if the job is large enough.

    ``size`` is about the number of matrix entries that one item touches. The caller only
    waits, so Ctrl-C reaches it at once, even while compiled code runs.
    """
    items = list(items)
    threads = min(thread_count(), len(items))
    if in_worker() or not items or size < (SMALL_JOB if threads > 1 else LONG_JOB):
        return [function(item) for item in items]
    stop = np.zeros(1, dtype=np.bool_)

    def work(item: Any) -> T:
        with as_worker(stop):
            return function(item)

    pool = ThreadPoolExecutor(threads)
    try:
        futures = [pool.submit(work, item) for item in items]
        while wait(futures, timeout=0.2, return_when=FIRST_EXCEPTION).not_done:
            if any(future.done() and future.exception() for future in futures):
                break
        return [future.result() for future in futures]
    finally:
        stop[0] = True
        pool.shutdown(wait=False, cancel_futures=True)


def interruptible(function: Callable[[], T], size: float) -> T:
    """Make one long call to compiled code, and let Ctrl-C through meanwhile."""
    if size < LONG_JOB:
        return function()
    return thread_map(lambda _: function(), [None], size)[0]
