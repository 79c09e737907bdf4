"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from regselect._kernels.cache import cache_on_disk
from regselect._kernels.linking import LinkOnly

F = TypeVar("F", bound=Callable[..., Any])

MAX_THREADS: int = numba.config.NUMBA_NUM_THREADS

# Sums may be reordered, so that they vectorize. Infinities and NaN keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER = {**_OPTIONS, "pipeline_class": LinkOnly, "no_rewrites": True}
_NO_ALLOCATION = {**_HELPER, "_nrt": False}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:8]


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # numba notices edits to a kernel's own file only. The name covers its callees' files too.
    function.__qualname__ += f"_{_VERSION}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        cache_on_disk(compiled)
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that kernels call. It cannot allocate, and so counts no references."""
    return cast(F, register_jitable(**_NO_ALLOCATION)(function))


def inner(function: F) -> F:
    """A `helper` of inner loops. It is inlined, because passing a workspace costs more than it."""
    return cast(F, register_jitable(**_NO_ALLOCATION, forceinline=True)(function))


def allocating_helper(function: F) -> F:
    """Compile a function that kernels call, and that makes new arrays."""
    return cast(F, register_jitable(**_HELPER, _nrt=True)(function))


def method(name: str) -> Callable[..., Any]:
    """Let kernels call ``function(record, ...)``, which runs the named tuple's own method.

    The choice is made at compile time, so it costs nothing and the disk cache still works.
    """

    def call(record: Any, *arguments: Any) -> Any:
        return getattr(record, name)(*arguments)

    @overload(call, jit_options=_NO_ALLOCATION, strict=False)
    def choose(record: Any, *arguments: Any) -> Any:
        return getattr(record.instance_class, name)

    return call
