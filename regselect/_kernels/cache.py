"""Loading a kernel from numba's cache, or else compiling it."""

import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from regselect._options import options

#: A fork waits for this. A child would inherit the compiler's own lock with nobody to free it.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )
_announced = threading.Event()


def cache_on_disk(dispatcher: Any) -> None:
    """Cache a kernel, compile it again if its files are damaged, and explain a long wait."""
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher.enable_caching()
    load_or_compile: Callable[[object], object] = dispatcher.compile

    def compile_safely(signature: object) -> object:
        done = threading.Event()
        watch = threading.Thread(target=_announce, args=(dispatcher, done), daemon=True)
        with _compiling:
            try:
                watch.start()
                return load_or_compile(signature)
            except (EOFError, OSError, pickle.UnpicklingError):  # as a full disk leaves them
                for path in Path(dispatcher.stats.cache_path).glob(
                    f"*.{dispatcher.__name__}_*.nb?"
                ):
                    path.unlink(missing_ok=True)
                return load_or_compile(signature)
            finally:
                done.set()

    dispatcher.compile = compile_safely


def _announce(dispatcher: Any, done: threading.Event) -> None:
    if done.wait(options.progress_delay):
        return
    while not dispatcher.stats.cache_misses:  # It may yet be found in the cache.
        if done.wait(0.05):
            return
    if options.progress and not _announced.is_set():
        _announced.set()
        print("regselect is compiling a solver, for this first use only.", file=sys.stderr)
