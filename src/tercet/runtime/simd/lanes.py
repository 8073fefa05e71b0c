"""Making vectors, rearranging their lanes, and reducing them in a fixed order."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types

from tercet.runtime.simd.base import I32, I64, Emitter, Vector, common, constant, operation


@operation(lambda value, lanes: Vector(value, constant(lanes)))
def splat(e: Emitter, value: Any, lanes: Any) -> Any:
    """splat(value, lanes): the number in every lane."""
    return e.widen(value, e.kinds[0], e.result)


@operation(lambda model, value: types.unliteral(model))
def like(e: Emitter, model: Any, value: Any) -> Any:
    """like(model, value): the number, with the type of `model`."""
    return e.widen(value, e.kinds[1], e.result)


@operation(lambda lanes: Vector(types.int32, constant(lanes)))
def iota(e: Emitter, lanes: Any) -> Any:
    """iota(lanes): 0, 1, 2... as int32."""
    return e.llvm_type(e.result)(list(range(e.result.lanes)))


def _selected(condition: Any, first: Any, second: Any) -> Any:
    kind = common(first, second)
    needs_lanes = isinstance(condition, Vector) and not isinstance(kind, Vector)
    return Vector(kind, condition.lanes) if needs_lanes else kind


@operation(_selected)
def select(e: Emitter, condition: Any, first: Any, second: Any) -> Any:
    """select(condition, first, second): without a branch, for numbers too."""
    first, second = e.widen(first, e.kinds[1], e.result), e.widen(second, e.kinds[2], e.result)
    chosen = e.builder.select(condition, first, second)
    chosen.set_metadata("unpredictable", e.builder.module.add_metadata([]))
    return chosen


@operation(lambda vector, index: vector.dtype)
def lane(e: Emitter, vector: Any, index: Any) -> Any:
    """lane(vector, index)"""
    return e.builder.extract_element(vector, index)


@operation(lambda vector, index, value: vector)
def with_lane(e: Emitter, vector: Any, index: Any, value: Any) -> Any:
    """with_lane(vector, index, value): a copy with one lane replaced."""
    return e.builder.insert_element(vector, e.widen(value, e.kinds[2], e.result.dtype), index)


@operation(lambda vector, start, step, lanes: Vector(vector.dtype, constant(lanes)))
def take_lanes(e: Emitter, vector: Any, *_: Any) -> Any:
    """take_lanes(vector, start, step, lanes): lanes start, start + step, and so on."""
    start, step, lanes = map(constant, e.kinds[1:])
    return e.shuffle(vector, vector, [start + step * i for i in range(lanes)])


def _doubled(first: Any, second: Any) -> Any:
    return Vector(first.dtype, 2 * first.lanes) if first == second else None


@operation(_doubled)
def concatenate(e: Emitter, first: Any, second: Any) -> Any:
    """concatenate(first, second)"""
    return e.shuffle(first, second, range(e.result.lanes))


@operation(_doubled)
def interleave(e: Emitter, first: Any, second: Any) -> Any:
    """interleave(first, second): first[0], second[0], first[1], and so on."""
    lanes = first.type.count
    return e.shuffle(first, second, [i // 2 + i % 2 * lanes for i in range(2 * lanes)])


def _add(e: Emitter, left: Any, right: Any) -> Any:
    is_float = isinstance(e.kinds[0].dtype, types.Float)
    return (e.builder.fadd if is_float else e.builder.add)(left, right)


def _extreme(symbol: str) -> Callable[..., Any]:
    def combine(e: Emitter, left: Any, right: Any) -> Any:
        return e.builder.select(e.compare(symbol, e.kinds[0].dtype, left, right), left, right)

    return combine


def _reduce(e: Emitter, vector: Any, combine: Callable[..., Any]) -> Any:
    while (half := vector.type.count // 2) > 0:
        low, high = (e.shuffle(vector, vector, range(at, at + half)) for at in (0, half))
        vector = combine(e, low, high)
    return e.builder.extract_element(vector, I32(0))


def _reduced(vector: Any) -> Any:
    return vector.dtype if vector.lanes.bit_count() == 1 else None


@operation(_reduced)
def sum_lanes(e: Emitter, vector: Any) -> Any:
    """sum_lanes(vector)"""
    return _reduce(e, vector, _add)


@operation(_reduced)
def min_lanes(e: Emitter, vector: Any) -> Any:
    """min_lanes(vector)"""
    return _reduce(e, vector, _extreme("<"))


@operation(_reduced)
def max_lanes(e: Emitter, vector: Any) -> Any:
    """max_lanes(vector)"""
    return _reduce(e, vector, _extreme(">"))


@operation(lambda vector: vector)
def prefix_sum(e: Emitter, vector: Any) -> Any:
    """prefix_sum(vector): lane i becomes the sum of lanes 0 to i."""
    lanes, step = vector.type.count, 1
    while step < lanes:
        shifted = e.shuffle(vector.type(None), vector, range(lanes - step, 2 * lanes - step))
        vector, step = _add(e, vector, shifted), 2 * step
    return vector


def _bits(e: Emitter, mask: Any) -> Any:
    packed = e.builder.bitcast(mask, ir.IntType(mask.type.count))
    return packed if mask.type.count == 64 else e.builder.zext(packed, I64)


@operation(lambda mask: types.int64)
def mask_bits(e: Emitter, mask: Any) -> Any:
    """mask_bits(mask): bit i is lane i, so zero means that no lane is true."""
    return _bits(e, mask)


@operation(lambda mask: types.int64)
def count_true(e: Emitter, mask: Any) -> Any:
    """count_true(mask)"""
    return e.builder.ctpop(_bits(e, mask))
