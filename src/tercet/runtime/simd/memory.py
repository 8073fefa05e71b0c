"""Moving vectors to and from C-ordered arrays. An index is flat, or a tuple with every axis."""

import functools
from typing import Any

from llvmlite import ir
from numba.core import cgutils, config, types

from tercet.runtime.simd.base import I8, I32, I64, Emitter, Vector, constant, operation, suffix
from tercet.runtime.structs import c_array


def address(e: Emitter, array: Any, index: Any, kind: Any, count: Any = None) -> Any:
    """Pointer to `kind` at `array[index]`, the call's first two arguments.

    With bounds checks on, `count` elements from there must lie inside the array.
    """
    builder, (array_kind, index_kind) = e.builder, e.kinds[:2]
    if array_kind.layout != "C":
        raise TypeError("vector access needs a C-ordered array")
    field = functools.partial(e.context.data_model_manager[array_kind].get, builder, array)
    if isinstance(index_kind, types.BaseTuple):
        flat = I64(0)
        shape = cgutils.unpack_tuple(builder, field("shape"))
        for axis, (part, length) in enumerate(zip(index_kind, shape, strict=True)):
            step = e.widen(builder.extract_value(index, axis), part, types.int64)
            flat = builder.add(builder.mul(flat, length), step)
    else:
        flat = e.widen(index, index_kind, types.int64)
    if config.BOUNDSCHECK and count is not None:
        with builder.if_then(builder.icmp_signed(">", count, I64(0))):
            for reached in flat, builder.add(flat, builder.sub(count, I64(1))):
                cgutils.do_boundscheck(e.context, builder, reached, field("nitems"))
    return builder.bitcast(builder.gep(field("data"), [flat]), kind.as_pointer())


def _storable(array: Any, vector: Any) -> Any:
    return types.void if array.dtype == vector.dtype else None


def _loaded(array: Any, lanes: Any) -> Vector:
    return Vector(array.dtype, lanes.lanes if isinstance(lanes, Vector) else constant(lanes))


@operation(lambda array, index, lanes: _loaded(array, lanes))
def load(e: Emitter, array: Any, index: Any, lanes: Any) -> Any:
    """load(array, index, lanes): at any alignment. `lanes` may be a vector of that many lanes."""
    pointer = address(e, array, index, e.llvm_type(e.result), I64(e.result.lanes))
    return e.builder.load(pointer, align=1)


@operation(lambda array, index, vector: _storable(array, vector))
def store(e: Emitter, array: Any, index: Any, vector: Any) -> None:
    """store(array, index, vector)"""
    e.builder.store(vector, address(e, array, index, vector.type, I64(vector.type.count)), align=1)


def _first_lanes(e: Emitter, count: Any, lanes: int) -> tuple[Any, Any]:
    """The count (the call's last argument) capped at `lanes`, and the mask of those lanes."""
    count = e.intrinsic("smin", e.widen(count, e.kinds[-1], types.int64), I64(lanes))
    limit = e.splat(e.builder.trunc(count, I32), lanes)
    return count, e.builder.icmp_signed("<", limit.type(list(range(lanes))), limit)


@operation(lambda array, index, lanes, count: _loaded(array, lanes))
def load_first(e: Emitter, array: Any, index: Any, lanes: Any, count: Any) -> Any:
    """load_first(array, index, lanes, count): reads at most `count` elements; the rest are 0."""
    kind = e.llvm_type(e.result)
    count, mask = _first_lanes(e, count, kind.count)
    pointer = address(e, array, index, kind, count)
    return e.call(f"llvm.masked.load.{suffix(kind)}.p0", kind, pointer, I32(1), mask, kind(None))


@operation(lambda array, index, vector, count: _storable(array, vector))
def store_first(e: Emitter, array: Any, index: Any, vector: Any, count: Any) -> None:
    """store_first(array, index, vector, count): writes at most `count` lanes."""
    builder = e.builder
    count, mask = _first_lanes(e, count, vector.type.count)
    pointer = address(e, array, index, vector.type, count)
    # Masked stores are slow on some CPUs, so whole vectors avoid them.
    with builder.if_else(builder.icmp_signed("==", count, I64(vector.type.count))) as (whole, part):
        with whole:
            builder.store(vector, pointer, align=1)
        with part:
            name = f"llvm.masked.store.{suffix(vector.type)}.p0"
            e.call(name, ir.VoidType(), vector, pointer, I32(1), mask)


@operation(lambda array, index, dtype: dtype.instance_type)
def load_as(e: Emitter, array: Any, index: Any, dtype: Any) -> Any:
    """load_as(array, index, dtype): the bytes from that element on, as one unaligned number."""
    elements = -(-e.result.bitwidth // e.kinds[0].dtype.bitwidth)
    return e.builder.load(address(e, array, index, e.llvm_type(e.result), I64(elements)), align=1)


@operation(lambda array, index: types.void)
def prefetch(e: Emitter, array: Any, index: Any) -> None:
    """prefetch(array, index): starts loading that cache line. Any index is safe."""
    e.call("llvm.prefetch.p0", ir.VoidType(), address(e, array, index, I8), I32(0), I32(3), I32(1))


@operation(lambda start, length, dtype: types.Array(dtype.instance_type, 1, "C"))
def array_at(e: Emitter, start: Any, length: Any, dtype: Any) -> Any:
    """array_at(address, length, dtype): an array over memory that the caller keeps alive."""
    return c_array(e.context, e.builder, e.result, start, [length])


@operation(lambda array, index: types.int64)
def load_acquire(e: Emitter, array: Any, index: Any) -> Any:
    """load_acquire(array, index): an int64 written by `store_release`, and all writes before it."""
    return e.builder.load_atomic(address(e, array, index, I64, I64(1)), "acquire", 8)


@operation(lambda array, index, value: types.void)
def store_release(e: Emitter, array: Any, index: Any, value: Any) -> None:
    """store_release(array, index, value)"""
    e.builder.store_atomic(value, address(e, array, index, I64, I64(1)), "release", 8)
