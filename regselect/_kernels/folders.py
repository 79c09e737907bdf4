"""numba's cache, made to last in a container image.

numba passes over a folder that it cannot write to, and may date its files by a time that an
image does not keep.
"""

import pickle
from contextlib import suppress
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache


class _Undated(FunctionCache):
    """A kernel's name has a hash of its sources, so it needs no other stamp."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = None


def _reader(locator: Any) -> type[_Undated]:
    """The cache in a locator's folder, for when that cannot be written to."""

    class ReadOnly(locator):
        def ensure_cache_path(self) -> None:
            try:
                super().ensure_cache_path()
            except OSError:
                return
            raise FileExistsError

    reading = type("Reading", (CompileResultCacheImpl,), {"_locator_classes": [ReadOnly]})
    return type("Reader", (_Undated,), {"_impl_class": reading})


#: For ``NUMBA_CACHE_DIR``, the package's own folder, and the user's.
_READERS = [_reader(locator) for locator in CompileResultCacheImpl._locator_classes[:3]]


def enable_caching(dispatcher: Any) -> None:
    """Cache a kernel in the first folder that is writable, and look in those that are not."""
    cache = NullCache()
    with suppress(RuntimeError):  # No folder is writable.
        cache = _Undated(dispatcher.py_func)
    load = cache.load_overload

    def load_from_any(signature: Any, context: Any) -> Any:
        found = load(signature, context)
        for reader in _READERS:
            with suppress(RuntimeError, EOFError, OSError, pickle.UnpicklingError):
                found = found or reader(dispatcher.py_func).load_overload(signature, context)
        return found

    cache.load_overload, dispatcher._cache = load_from_any, cache
