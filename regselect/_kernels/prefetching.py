"""A hint that lets the processor fetch memory before it is read."""

from typing import Any, SupportsInt

from numba import extending, types
from numba.core.cgutils import int32_t, ir, voidptr_t


def prefetch(address: SupportsInt) -> None:
    """Start to load the cache line at an address. It changes nothing, and cannot fault."""


@extending.type_callable(prefetch)
def _type_call(context: Any) -> Any:
    return lambda address: types.none


@extending.lower_builtin(prefetch, types.Integer)
def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = ir.FunctionType(ir.VoidType(), [voidptr_t, int32_t, int32_t, int32_t])
    hint = builder.module.declare_intrinsic("llvm.prefetch", [voidptr_t], kind)
    for_reading, every_cache, data = int32_t(0), int32_t(3), int32_t(1)
    builder.call(hint, [builder.inttoptr(arguments[0], voidptr_t), for_reading, every_cache, data])
    return context.get_dummy_value()
