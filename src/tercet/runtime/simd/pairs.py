"""Dot products of 16-bit integers, which most CPUs do at twice the speed of float32's."""

from typing import Any

from numba.core import types

from tercet.runtime.simd.base import Emitter, Vector, operation


@operation(lambda first, second: first if first == second and first.dtype == types.int32 else None)
def multiply_pairs(e: Emitter, first: Any, second: Any) -> Any:
    """multiply_pairs(first, second): each int32 lane holds two int16; gives their dot product."""
    b, halves = e.builder, 2 * e.result.lanes
    narrow, wide = (e.llvm_type(Vector(dtype, halves)) for dtype in (types.int16, types.int32))
    products = b.mul(*(b.sext(b.bitcast(value, narrow), wide) for value in (first, second)))
    return b.add(*(e.shuffle(products, products, range(odd, halves, 2)) for odd in (0, 1)))
