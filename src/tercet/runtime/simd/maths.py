"""Elementwise maths. Each operation takes vectors or plain numbers."""

import math
from typing import Any

from llvmlite import ir
from numba.core import types

from tercet.runtime.simd.base import I1, Emitter, Vector, common, element, operation

# By float width: mantissa bits, exponent bias, and series terms for exp and for log.
FORMATS = {32: (23, 127, 7, 5), 64: (52, 1023, 13, 11)}
LN2_HIGH, LN2_LOW = 0.693145751953125, 1.4286068203094173e-06


def _shaped(kind: Any, dtype: Any) -> Any:
    return Vector(dtype, kind.lanes) if isinstance(kind, Vector) else dtype


def _operands(e: Emitter, values: Any) -> list[Any]:
    return [e.widen(value, kind, e.result) for value, kind in zip(values, e.kinds, strict=True)]


@operation(lambda value, dtype: _shaped(value, dtype.instance_type))
def convert(e: Emitter, value: Any, dtype: Any) -> Any:
    """convert(value, dtype): as a C cast. A mask becomes 0 and 1."""
    source, target = element(e.kinds[0]), element(e.result)
    source_bits = getattr(source, "bitwidth", 1)
    signed = getattr(source, "signed", False)
    if isinstance(source, types.Float) and isinstance(target, types.Float):
        name = "fpext" if source_bits < target.bitwidth else "fptrunc"
    elif isinstance(source, types.Float):
        name = "fptosi" if target.signed else "fptoui"
    elif isinstance(target, types.Float):
        name = "sitofp" if signed else "uitofp"
    else:
        name = "trunc" if source_bits > target.bitwidth else "sext" if signed else "zext"
    return getattr(e.builder, name)(value, e.llvm_type(e.result))


def _reinterpreted(value: Any, dtype: Any) -> Any:
    if not isinstance(value, Vector):
        return dtype.instance_type
    bits = value.lanes * value.dtype.bitwidth
    return Vector(dtype.instance_type, bits // dtype.instance_type.bitwidth)


@operation(_reinterpreted)
def reinterpret(e: Emitter, value: Any, dtype: Any) -> Any:
    """reinterpret(value, dtype): the same bits; a vector's lane count follows the new width."""
    return e.builder.bitcast(value, e.llvm_type(e.result))


def _choose(e: Emitter, symbol: str, first: Any, second: Any) -> Any:
    return e.builder.select(e.compare(symbol, element(e.result), first, second), first, second)


@operation(common)
def minimum(e: Emitter, *values: Any) -> Any:
    """minimum(first, second): the second if either is NaN."""
    return _choose(e, "<", *_operands(e, values))


@operation(common)
def maximum(e: Emitter, *values: Any) -> Any:
    """maximum(first, second): the second if either is NaN."""
    return _choose(e, ">", *_operands(e, values))


@operation(common)
def multiply_add(e: Emitter, *values: Any) -> Any:
    """multiply_add(a, b, c): a * b + c, fused where the CPU can."""
    return e.intrinsic("fmuladd", *_operands(e, values))


def _unary(name: str, *flags: Any) -> Any:
    return operation(common)(lambda e, value: e.intrinsic(name, value, *flags))


absolute, sqrt, floor, rint = map(_unary, ("fabs", "sqrt", "floor", "rint"))
popcount, trailing_zeros = _unary("ctpop"), _unary("cttz", I1(0))


def _number(e: Emitter, value: float) -> Any:
    return e.widen(ir.DoubleType()(value), types.float64, e.result)


def _integer(e: Emitter, value: int) -> Any:
    """An integer constant as wide as the result."""
    dtype = types.Integer.from_bitwidth(element(e.result).bitwidth)
    return e.widen(ir.IntType(64)(value), types.int64, _shaped(e.result, dtype))


def _polynomial(e: Emitter, x: Any, coefficients: list[float]) -> Any:
    total = _number(e, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = e.intrinsic("fmuladd", total, x, _number(e, coefficient))
    return total


@operation(common)
def exp(e: Emitter, x: Any) -> Any:
    """exp(x), within 3 units in the last place. It saturates instead of reaching 0 or infinity."""
    b = e.builder
    mantissa, bias, terms, _ = FORMATS[element(e.result).bitwidth]
    limit = (bias - 2) * math.log(2)
    x = _choose(e, ">", _number(e, -limit), _choose(e, "<", _number(e, limit), x))
    # Adding 1.5 * 2^mantissa rounds to a whole number, and leaves it in the lowest bits.
    shifter = _number(e, 1.5 * 2**mantissa + bias)
    shifted = e.intrinsic("fmuladd", x, _number(e, 1 / math.log(2)), shifter)
    power = b.fsub(shifted, shifter)
    for part in LN2_HIGH, LN2_LOW:
        x = e.intrinsic("fmuladd", power, _number(e, -part), x)
    shift = _integer(e, mantissa)
    scale = b.bitcast(b.shl(b.bitcast(shifted, shift.type), shift), x.type)
    return b.fmul(_polynomial(e, x, [1 / math.factorial(k) for k in range(terms)]), scale)


@operation(common)
def log(e: Emitter, x: Any) -> Any:
    """log(x), for positive, finite, normal x."""
    b = e.builder
    mantissa, _, _, terms = FORMATS[element(e.result).bitwidth]
    shift, one = _integer(e, mantissa), _number(e, 1)
    # x = m * 2^power with m within a factor sqrt(2) of 1, and log m = 2 atanh((m - 1) / (m + 1)).
    bits = b.bitcast(x, shift.type)
    power = b.ashr(b.sub(bits, b.bitcast(_number(e, math.sqrt(0.5)), shift.type)), shift)
    m = b.bitcast(b.sub(bits, b.shl(power, shift)), x.type)
    s = b.fdiv(b.fsub(m, one), b.fadd(m, one))
    series = b.fmul(s, _polynomial(e, b.fmul(s, s), [2 / (2 * k + 1) for k in range(terms)]))
    narrow = b.trunc(power, e.llvm_type(_shaped(e.result, types.int32)))
    return e.intrinsic("fmuladd", b.sitofp(narrow, x.type), _number(e, math.log(2)), series)
