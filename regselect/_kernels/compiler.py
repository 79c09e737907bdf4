"""How kernels are compiled and cached."""

import hashlib
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

from regselect._kernels.cache import guard_compilation

F = TypeVar("F", bound=Callable[..., Any])

MAX_THREADS: int = numba.config.NUMBA_NUM_THREADS

_NUMBA = tuple(int(part) for part in re.findall(r"\d+", numba.__version__)[:3])
#: Whether the modules and the private options below were tested on this numba.
TESTED_NUMBA = (0, 61, 2) <= _NUMBA < (0, 69)

# Sums may be reordered, so that they vectorize. Infinities and NaN keep their meaning.
_OPTIONS: dict[str, object] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
if TESTED_NUMBA:
    from regselect._kernels import boxes
    from regselect._kernels.folders import enable_caching
    from regselect._kernels.linking import LinkOnly
    from regselect._kernels.prefetching import prefetch
    from regselect._kernels.references import by_reference

    _OPTIONS["no_cfunc_wrapper"] = True
    _ALLOCATING = {**_OPTIONS, "pipeline_class": LinkOnly, "no_rewrites": True, "_nrt": True}
    _HELPER = {**_ALLOCATING, "_nrt": False}
else:
    _ALLOCATING = _HELPER = _OPTIONS
    # Inlined, because numba cannot return a tuple that holds a structured scalar.
    by_reference = numba.njit(inline="always")(lambda record: record)
    prefetch = numba.njit(lambda address: None)

    def enable_caching(dispatcher: Any) -> None:
        with suppress(RuntimeError):  # No folder is writable: compile in each process.
            dispatcher.enable_caching()


_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:8]
#: numba's dispatcher of every kernel, by name.
KERNELS: dict[str, Any] = {}


def kernel(function: F, **options: object) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # numba notices edits to a kernel's own file only. The name covers its callees' files too.
    function.__qualname__ += f"_{_VERSION}"
    compiled = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    if not numba.config.DISABLE_JIT:
        enable_caching(compiled)
        guard_compilation(compiled)
        KERNELS[f"{function.__module__}.{function.__name__}"] = compiled
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that kernels call. It may not allocate: it counts no references."""
    return cast(F, register_jitable(**_HELPER)(function))


def inner(function: F) -> F:
    """A `helper` of inner loops. It is inlined, because passing a workspace costs more than it."""
    return cast(F, register_jitable(**_HELPER, forceinline=True)(function))


def allocating_helper(function: F) -> F:
    """Compile a function that kernels call, and that makes new arrays."""
    return cast(F, register_jitable(**_ALLOCATING)(function))


def method(name: str, default: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Let kernels call ``function(record, ...)``, which runs the named tuple's own method.

    The choice is made at compile time, so it costs nothing and the disk cache still works.
    ``default`` serves the tuples that have no such method.
    """

    def call(record: object, *arguments: object) -> object:
        return getattr(type(record), name, default)(record, *arguments)  # type: ignore[misc]

    call.__name__ = name

    @overload(call, jit_options=_HELPER, strict=False)
    def choose(record: "numba.types.BaseNamedTuple", *arguments: object) -> object:
        return getattr(record.instance_class, name, default)

    return call


Boxer = Callable[[Any], Any]
if _BOXES := TESTED_NUMBA and not numba.config.DISABLE_JIT:
    _store, _enter = kernel(boxes.store), kernel(boxes.enter, no_cpython_wrapper=True, _nrt=False)


def boxer(stand_in: type, methods: Mapping[Callable[..., Any], object]) -> Boxer:
    """A function that gives named tuples one type, with some fields and some typed methods."""
    return boxes.Boxer(stand_in, methods, _store, _enter) if _BOXES else lambda record: record


def boxing(*boxers: Boxer | None, unless: type | tuple[()] = ()) -> Callable[[F], F]:
    """Box a kernel's first arguments, so that it is not compiled again for each type of them.

    A box costs some microseconds a call. ``unless`` is a type of first argument that is spared it.
    """

    def decorate(compiled: F) -> F:
        @wraps(compiled, updated=())
        def call(*arguments: object) -> object:
            if isinstance(arguments[0], unless):
                return compiled(*arguments)
            boxed = [box(value) if box else value for box, value in zip(boxers, arguments)]
            return compiled(*boxed, *arguments[len(boxed) :])

        return cast(F, call)

    return decorate
