"""Named bundles of arrays and numbers that kernels receive as one pointer.

A tuple of thirty arrays would reach a helper as two hundred arguments, which is slow to compile
and to call. A struct packs addresses, shapes and numbers into one block when it is made.
Read-only arrays are accepted, and cause no second compile.
"""

import dataclasses
import functools
import math
import struct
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


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros on cache lines of their own, for vector access and for one thread's private use."""
    size = math.prod(shape if isinstance(shape, tuple) else (shape,)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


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
def _struct_type(name: str, fields: tuple[tuple[str, Any], ...]) -> StructType:
    def numba_type(kind: Any) -> Any:
        is_array = isinstance(kind, tuple)
        return types.Array(numba.from_dtype(kind[0]), kind[1], "C") if is_array else kind

    return StructType(name, tuple((field, numba_type(kind)) for field, kind in fields))


@dataclass_transform(frozen_default=True)
class Struct:
    """Subclass it and annotate the fields: `np.ndarray`, `int`, `float`, `bool` or a struct.

    Fields are fixed; the contents of arrays are not. `dataclasses.replace` makes a changed copy.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, eq=False, repr=False)

    def __post_init__(self) -> None:
        words, layout = [], ""
        kinds: list[tuple[str, Any]] = []
        for name, field in self.__dataclass_fields__.items():  # type: ignore[attr-defined]
            value = getattr(self, name)
            if field.type in NUMBERS:
                words.append(field.type(value))
                layout += "d" if field.type is float else "q"
                kinds.append((name, NUMBERS[field.type]))
            elif isinstance(value, Struct):
                words.append(value.__dict__["_address"])
                layout += "q"
                kinds.append((name, value.__dict__["_numba_type_"]))
            elif value.flags.c_contiguous:
                words += [value.ctypes.data, *value.shape]
                layout += "q" * (1 + value.ndim)
                kinds.append((name, (value.dtype, value.ndim)))
            else:
                raise ValueError(f"{type(self).__name__}.{name} must be C-contiguous")
        block = np.frombuffer(struct.pack(layout, *words), np.int64)
        kind = _struct_type(type(self).__name__, tuple(kinds))
        self.__dict__.update(_block=block, _address=block.ctypes.data, _numba_type_=kind)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return type(self), tuple(getattr(self, field.name) for field in fields)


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
