"""Picking lanes by position, at compile time or at run time."""

from typing import Any

from tercet.runtime.simd.base import I32, Emitter, Vector, constant, operation


@operation(lambda vector, *positions: Vector(vector.dtype, len(positions)))
def pick(e: Emitter, vector: Any, *_: Any) -> Any:
    """pick(vector, i, j...): the lanes at these constant positions."""
    return e.shuffle(vector, vector, map(constant, e.kinds[1:]))


@operation(lambda table, positions: Vector(table.dtype, positions.lanes))
def look_up(e: Emitter, table: Any, positions: Any) -> Any:
    """look_up(table, positions): table[position] per lane. Positions must lie inside the table.

    For 16 bytes, LLVM turns this pattern into one shuffle where the CPU has one.
    """
    builder, result = e.builder, e.llvm_type(e.result)(None)
    for lane in map(I32, range(positions.type.count)):
        found = builder.extract_element(table, builder.extract_element(positions, lane))
        result = builder.insert_element(result, found, lane)
    return result
