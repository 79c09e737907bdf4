"""Loading a kernel from numba's cache, or else compiling it."""

import gc
import os
import pickle
import sys
import threading
from collections.abc import Callable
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


def guard_compilation(dispatcher: Any) -> None:
    """Compile a kernel again if its cached files are damaged, and explain a long wait."""
    load_or_compile: Callable[[object], object] = dispatcher.compile

    def compile_safely(signature: object) -> object:
        done = threading.Event()
        watch = threading.Thread(target=_announce, args=(dispatcher, done), daemon=True)
        with _compiling:
            collecting = gc.isenabled()
            try:
                gc.disable()  # The compiler makes millions of objects, and keeps most of them.
                watch.start()
                return load_or_compile(signature)
            except (EOFError, OSError, pickle.UnpicklingError):  # as a full disk leaves them
                for path in Path(dispatcher.stats.cache_path).glob(
                    f"*.{dispatcher.__name__}_*.nb?"
                ):
                    path.unlink(missing_ok=True)
                return load_or_compile(signature)
            finally:
                if collecting:
                    gc.enable()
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
