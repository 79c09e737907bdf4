"""A numba pipeline for functions that only other compiled functions call.

numba optimizes each function together with all its callees, and builds machine code for it.
Down a chain of calls that repeats the work at every level. This pipeline leaves both steps to
the kernel at the top, which halves the wait for the first fit.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Unbuilt(JITCodeLibrary):
    """LLVM code that is only ever linked into a caller, and so has no address of its own."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class LinkOnly(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Unbuilt(target.codegen(), "helper"), *rest)
