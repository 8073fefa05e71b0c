"""Arithmetic on runs of float64 vectors, inside kernels."""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper

LANES = 16


@helper
def add_multiple(out: np.ndarray, scale: float, x: np.ndarray, start: int, stop: int) -> None:
    for t in range(start, stop):
        out[t] = simd.multiply_add(scale, x[t], out[t])


@helper
def dot(x: np.ndarray, y: np.ndarray, start: int, stop: int) -> float:
    rest = stop - (stop - start) % LANES
    total = simd.load_first(x, rest, LANES, stop - rest)
    total *= simd.load_first(y, rest, LANES, stop - rest)
    for t in range(start, rest, LANES):
        total = simd.multiply_add(simd.load(x, t, LANES), simd.load(y, t, LANES), total)
    return simd.sum_lanes(total)
