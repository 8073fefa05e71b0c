"""Named bundles of arrays and numbers that kernels receive as one pointer.

A tuple of thirty arrays would reach a helper as two hundred arguments, which is slow to compile
and to call. A struct packs addresses, shapes and numbers into one block when it is made.
Read-only arrays are accepted, and cause no second compile.
"""

import ctypes
import dataclasses
import functools
import math
import struct
from collections.abc import Callable
from typing import Any, dataclass_transform

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

CACHE_LINE = 64
WORD = ir.IntType(64)
NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}
NO_FIELDS: tuple[tuple[str, Any], ...] = ()

_pointer_at = ctypes.c_size_t.from_address


def data_address(array: np.ndarray) -> int:
    """`array.ctypes.data` in a tenth of the time: NumPy's C API fixes it as the first field."""
    return _pointer_at(id(array) + object.__basicsize__).value


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros on cache lines of their own, for vector access and for one thread's private use."""
    size = (math.prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -data_address(raw) % CACHE_LINE)


class StructType(types.Type):
    def __init__(self, name: str, fields: tuple[tuple[str, Any], ...]) -> None:
        self.fields, word = {}, 0
        for field, kind in fields:
            self.fields[field] = word, kind
            word += 1 + getattr(kind, "ndim", 0)
        super().__init__(f"{name}({', '.join(f'{field}: {kind}' for field, kind in fields)})")

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        return self.name.partition("(")[0], (self._code,)


@functools.cache
def _layout(cls: Any, kinds: tuple[Any, ...]) -> tuple[StructType, Callable[..., bytes]]:
    """The type and the packer, given each array's dtype and axes and each inner struct's type."""
    given, fields, codes = iter(kinds), [], ""
    for name, number in cls._fields:
        kind = NUMBERS[number] if number else next(given)
        if isinstance(kind, np.dtype):
            kind = types.Array(numba.from_dtype(kind), next(given), "C")
        fields.append((name, kind))
        codes += "d" if number is float else "q" * (1 + getattr(kind, "ndim", 0))
    return StructType(cls.__name__, tuple(fields)), struct.Struct(codes).pack


@dataclass_transform(frozen_default=True)
class Struct:
    """Subclass it and annotate the fields: `np.ndarray`, `int`, `float`, `bool` or a struct.

    Fields are fixed; the contents of arrays are not. `dataclasses.replace` makes a changed copy.
    """

    _fields = NO_FIELDS  # each name, with its type if that is a number

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, eq=False, repr=False)
        fields = vars(cls)["__dataclass_fields__"].values()
        cls._fields = tuple((f.name, f.type if f.type in NUMBERS else None) for f in fields)

    def __post_init__(self) -> None:
        values, words, kinds = self.__dict__, [], []
        for name, number in self._fields:
            value = values[name]
            if number:
                words.append(number(value))
            elif isinstance(value, Struct):
                words.append(value.__dict__["_address"])
                kinds.append(value.__dict__["_numba_type_"])
            elif value.flags.c_contiguous:
                words += data_address(value), *value.shape
                kinds += value.dtype, value.ndim
            else:
                raise ValueError(f"{type(self).__name__}.{name} must be C-contiguous")
        kind, pack = _layout(type(self), tuple(kinds))  # type: ignore[arg-type]
        block = np.frombuffer(pack(*words), np.int64)
        values.update(_block=block, _address=data_address(block), _numba_type_=kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name, _ in self._fields)


@register_model(StructType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, WORD.as_pointer())


@unbox(StructType)
def _unbox(kind: StructType, value: Any, c: Any) -> Any:
    boxed = c.pyapi.object_getattr_string(value, "_address")
    address = c.pyapi.long_as_longlong(boxed)
    c.pyapi.decref(boxed)
    return NativeValue(c.builder.inttoptr(address, WORD.as_pointer()))


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return kind.fields[name][1] if name in kind.fields else None


def c_array(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    """The IR value of a C-ordered array that lives at an integer address."""
    model = context.data_model_manager[kind]
    array = model.get_value_type()(None)
    itemsize = stride = WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    size = WORD(1)
    for axis, length in reversed(list(enumerate(shape))):
        array = builder.insert_value(array, length, [model.get_field_position("shape"), axis])
        array = builder.insert_value(array, stride, [model.get_field_position("strides"), axis])
        size, stride = builder.mul(size, length), builder.mul(stride, length)
    data = builder.inttoptr(address, context.get_data_type(kind.dtype).as_pointer())
    for name, value in ("data", data), ("itemsize", itemsize), ("nitems", size):
        array = model.set(builder, array, value, name)
    return array


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, kind: StructType, block: Any, name: str) -> Any:
    def word(index: int) -> Any:
        value = builder.load(builder.gep(block, [WORD(index)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    first, field = kind.fields[name]
    if isinstance(field, types.Array):
        shape = [word(first + 1 + axis) for axis in range(field.ndim)]
        return c_array(context, builder, field, word(first), shape)
    if isinstance(field, StructType):
        return builder.inttoptr(word(first), WORD.as_pointer())
    if field == types.float64:
        return builder.bitcast(word(first), ir.DoubleType())
    return context.cast(builder, word(first), types.int64, field)
