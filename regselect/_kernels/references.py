"""Named tuples, passed between compiled functions by address.

numba passes a tuple of arrays as several numbers for each array. For the solver's workspace
that is hundreds of arguments, which are slow to pass and slower to compile.
"""

from typing import Any, TypeVar

from numba import extending, types
from numba.core import cgutils, imputils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate

T = TypeVar("T")


def by_reference(record: T) -> T:
    """The same named tuple, for callees to read. It is valid until the caller returns."""
    return record


class _Reference(types.Type):
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"&{record}")


@extending.register_model(_Reference)
class _Address(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        self.layout = manager.lookup(kind.record).get_value_type()
        super().__init__(manager, kind, self.layout.as_pointer())

    def from_argument(self, builder: Any, address: Any) -> Any:
        # A tuple never changes. Told so, LLVM reads its fields before a loop and not within it.
        address.add_attribute("noalias")
        address.attributes.dereferenceable = cpu_target.target_context.get_abi_sizeof(self.layout)
        return address


@extending.type_callable(by_reference)
def _type_call(context: Any) -> Any:
    return lambda record: _Reference(record)


@extending.lower_builtin(by_reference, types.BaseNamedTuple)
def _put_on_stack(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.alloca_once_value(builder, arguments[0])


@extending.infer_getattr
class _TypeField(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return dict(zip(kind.record.fields, kind.record)).get(name)


@extending.lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, kind: _Reference, address: Any, name: str) -> Any:
    place = kind.record.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, address, 0, place))
    return imputils.impl_ret_borrowed(context, builder, kind.record[place], value)
