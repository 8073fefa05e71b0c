"""A power of two that only falls, which takes half the instructions of the general `exp`."""

import math
from typing import Any

from llvmlite import ir
from numba.core import types
from numpy.polynomial import Chebyshev, Polynomial

from tercet.runtime.simd.base import Emitter, Vector, operation

# By float width: mantissa bits, series terms, and the lowest power, whose products stay normal.
FORMATS = {32: (23, 5, -60), 64: (52, 11, -500)}


def _series(terms: int) -> list[Any]:
    """2^t for |t| <= 1/2, as 1 + t q(t), where q is Taylor's series economised to few terms."""
    taylor = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 20)])
    short = taylor.convert(domain=[-0.5, 0.5], kind=Chebyshev).truncate(terms)
    return [1.0, *short.convert(kind=Polynomial).coef.tolist()]


@operation(lambda x: x)
def decay(e: Emitter, x: Any) -> Any:
    """decay(x): 2^min(x, 0) of a vector, within 3 units in the last place. NaN gives almost 0."""
    b, dtype, lanes = e.builder, e.result.dtype, e.result.lanes
    mantissa, terms, lowest = FORMATS[dtype.bitwidth]

    def number(value: float) -> Any:
        return e.widen(ir.DoubleType()(value), types.float64, e.result)

    for symbol, limit in (">", number(lowest)), ("<", number(0)):
        x = b.select(e.compare(symbol, dtype, x, limit), x, limit)
    # Adding 1.5 * 2^mantissa rounds to a whole number, and leaves it in the lowest bits.
    shifter = number(1.5 * 2**mantissa)
    shifted = b.fadd(x, shifter)
    fraction = b.fsub(x, b.fsub(shifted, shifter))
    total, *others = map(number, reversed(_series(terms)))
    for coefficient in others:
        total = e.intrinsic("fmuladd", total, fraction, coefficient)
    bits = e.llvm_type(Vector(types.Integer.from_bitwidth(dtype.bitwidth), lanes))
    power = b.shl(b.bitcast(shifted, bits), bits([mantissa] * lanes))
    return b.bitcast(b.add(b.bitcast(total, bits), power), x.type)
