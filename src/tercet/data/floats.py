"""Reading a float whose width is known only at run time."""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import inline


@inline
def float_at(address: int, itemsize: int) -> float:
    if itemsize == 4:
        return np.float64(simd.array_at(address, 1, np.float32)[0])
    return simd.array_at(address, 1, np.float64)[0]
