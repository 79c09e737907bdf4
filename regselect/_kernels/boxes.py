"""Named tuples in boxes that hide their types, so that one compiled solver serves them all.

numba compiles a kernel again for each type of argument, and each loss or matrix is a type. A box
is an array of words that acts as an object with a table of virtual methods::

    [ the addresses of its methods: SLOTS words | the tuple itself: the other words ]

1. Python calls a `Boxer`. It has `store` copy the tuple into a box, and compiles `enter` once for
   each method of that type of tuple. The addresses of those versions go in the slots.
2. The kernel gets a *stand-in*: a named tuple of one fixed type, whose first field is the box.
3. There `_call_by_address` turns a call of a method into a jump to the address in its slot.
4. That is a version of `enter`, which loads the tuple and runs its own method.

So a new loss or matrix compiles its methods alone. The addresses are data, so the disk cache still
works. In this module, each ``build`` writes the LLVM code of a call.
"""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core.typing.templates import AbstractTemplate, infer_global

#: The words of a box that hold addresses, and all its words.
SLOTS, WORDS = 16, 128
_BOX_TYPE = types.intp[::1]
#: Every method that a box may hold, by name.
_methods: dict[str, Callable[..., Any]] = {}


class Boxer:
    """Turns any named tuple with some methods into a ``stand_in``.

    ``methods`` gives the signature of each, without the tuple. ``store`` and ``enter`` are this
    module's functions, as kernels. The stand-in's fields after the box are copied from the tuple.
    The box borrows the tuple's arrays, so the caller has to keep the tuple.
    """

    def __init__(
        self, stand_in: Any, methods: Mapping[Callable[..., Any], Any], store: Any, enter: Any
    ) -> None:
        self.stand_in, self.methods, self.store, self.enter = stand_in, methods, store, enter
        self.addresses: dict[int, np.ndarray] = {}  # by the type of tuple
        for slot, (method, signature) in enumerate(methods.items()):
            _methods[method.__name__] = method
            setattr(stand_in, method.__name__, None)  # It does not take the method's default.
            _call_by_address(method, signature, stand_in, slot)

    def __call__(self, record: Any) -> Any:
        box = np.empty(WORDS, np.intp)
        key = self.store(record, box)
        if key not in self.addresses:
            self.addresses[key] = self._compile(numba.typeof(record))
        box[:SLOTS] = self.addresses[key]
        fields = [getattr(record, name) for name in self.stand_in._fields[1:]]
        return self.stand_in(box, *map(_writable_contiguous, fields))

    def _compile(self, kind: Any) -> np.ndarray:
        """The address of `enter` for each method of one type of tuple."""
        addresses = np.zeros(SLOTS, np.intp)
        for slot, (method, signature) in enumerate(self.methods.items()):
            arguments = _Bound(kind, method.__name__), types.Tuple(signature.args)
            self.enter.compile(signature.return_type(*arguments))
            compiled = self.enter.overloads[arguments]
            name = compiled.fndesc.llvm_func_name
            addresses[slot] = compiled.library.get_pointer_to_function(name)
        return addresses


def _writable_contiguous(array: np.ndarray) -> np.ndarray:
    """To numba, an array that is strided or read-only has another type."""
    return array if array.flags.carray else array.copy()


class _Bound(types.Type):
    """The type of a named tuple's address. It names a method too, so each has its own `enter`."""

    def __init__(self, record: Any, method: str) -> None:
        self.record, self.method = record, method
        super().__init__(f"{record}.{method}")


extending.register_model(_Bound)(extending.models.OpaqueModel)


def store(record: Any, box: Any) -> int:
    """Copy a named tuple into a box. Returns a number for its type."""
    return _store(record, box)


def enter(bound: Any, arguments: Any) -> Any:
    """Run the method that ``bound`` names, on the tuple that it points to."""
    return _call_method(bound, arguments)


@extending.intrinsic
def _store(typing: Any, record: Any, box: Any) -> Any:
    # Unlike numba's own number for a type, a hash is the same in every process.
    key = int.from_bytes(hashlib.sha256(str(record).encode()).digest()[:7])

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = _borrowed(context, builder, record, values[0])
        if context.get_abi_sizeof(value.type) > (WORDS - SLOTS) * np.intp().itemsize:
            raise TypeError(f"{record} is too large for a box.")
        place = _word_address(context, builder, values[1], SLOTS)
        builder.store(value, builder.bitcast(place, value.type.as_pointer()))
        return context.get_constant(types.int64, key)

    return types.int64(record, box), build


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A value whose arrays count no references: their counters are freed when `store` returns."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    for place, field in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        part = _borrowed(context, builder, field, builder.extract_value(value, place))
        value = builder.insert_value(value, part, place)
    return value


def _word_address(context: Any, builder: Any, box: Any, place: int) -> Any:
    words = context.make_array(_BOX_TYPE)(context, builder, box).data
    return builder.gep(words, [context.get_constant(types.intp, place)])


@extending.intrinsic
def _call_method(typing: Any, bound: Any, arguments: Any) -> Any:
    method = typing.resolve_value_type(_methods[bound.method])
    own = method.get_call_type(typing, (bound.record, *arguments), {})

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.bitcast(values[0], context.get_value_type(bound.record).as_pointer())
        rest = [builder.extract_value(values[1], k) for k in range(len(arguments))]
        return context.get_function(method, own)(builder, [builder.load(place), *rest])

    return own.return_type(bound, arguments), build


def _call_by_address(method: Callable[..., Any], own: Any, stand_in: Any, slot: int) -> None:
    """Let kernels call a method of a stand-in, through its slot. ``own`` is its signature."""

    class Typing(AbstractTemplate):
        key = method

        def generic(self, arguments: Any, keywords: Any) -> Any:
            boxed = getattr(arguments[0], "instance_class", None) is stand_in
            return own.return_type(arguments[0], *own.args) if boxed else None

    infer_global(method, types.Function(Typing))

    @extending.lower_builtin(method, types.BaseNamedTuple, *own.args)
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        box, convention = builder.extract_value(values[0], 0), context.call_conv
        kinds = types.voidptr, *own.args  # as `enter` takes them, once its tuple is flattened
        function = convention.get_function_type(own.return_type, kinds).as_pointer()
        address = builder.inttoptr(
            builder.load(_word_address(context, builder, box, slot)), function
        )
        record = _word_address(context, builder, box, SLOTS)
        record = builder.bitcast(record, context.get_value_type(types.voidptr))
        status, result = convention.call_function(
            builder, address, own.return_type, kinds, [record, *values[1:]]
        )
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result
