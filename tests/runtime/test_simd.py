import pickle

import numpy as np
import pytest
from numba.core import config

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.random import below, new_stream, uniform
from tercet.runtime.structs import Struct

pytestmark = pytest.mark.kernels
LANES = 8


@kernel
def exp_and_log(x, exps, logs):
    for i in range(0, len(x), LANES):
        e = simd.exp(simd.load_first(x, i, LANES, len(x) - i))
        simd.store_first(exps, i, e, len(x) - i)
        simd.store_first(logs, i, simd.log(e), len(x) - i)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_and_log_are_accurate(dtype):
    x = np.linspace(-80, 80, 10_001).astype(dtype)
    exps, logs = np.empty_like(x), np.empty_like(x)
    exp_and_log(x, exps, logs)
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(exps, np.exp(x.astype(float)), rtol=3 * eps)
    np.testing.assert_allclose(logs, np.log(exps.astype(float)), rtol=3 * eps, atol=eps)


@inline
def clipped(v, limit):
    return simd.minimum(simd.maximum(v, -limit), limit)


@kernel
def vocabulary(x, out):
    v = simd.load(x, 0, LANES)
    simd.store(out, (0, 0), 2 * v - v / 4 + 1)
    simd.store(out, (1, 0), simd.select((v > 0) & ~(v > 1), -v, 7))
    simd.store(out, (2, 0), simd.prefix_sum(clipped(v, 0.5)))
    simd.store(out, (3, 0), simd.convert(simd.iota(LANES) << 1, np.float64))
    simd.store(out, (4, 0), simd.interleave(v, simd.sqrt(simd.absolute(v))))
    simd.store(out, (6, 0), simd.with_lane(simd.take_lanes(v, 7, -1, LANES), 0, 9))
    out[-1, 0], out[-1, 1], out[-1, 2] = simd.sum_lanes(v), simd.min_lanes(v), simd.max_lanes(v)
    return simd.count_true(v > 0), simd.trailing_zeros(simd.mask_bits(v > 0))


def test_operations_match_numpy():
    x, out = np.random.default_rng(1).normal(size=LANES), np.zeros((8, LANES))
    assert vocabulary(x, out) == ((x > 0).sum(), np.argmax(x > 0))
    expected = [
        2 * x - x / 4 + 1,
        np.where((x > 0) & (x <= 1), -x, 7),
        np.clip(x, -0.5, 0.5).cumsum(),
        2 * np.arange(LANES),
        *np.c_[x, np.sqrt(abs(x))].reshape(2, -1),
        [9, *x[-2::-1]],
        [x.sum(), x.min(), x.max(), 0, 0, 0, 0, 0],
    ]
    np.testing.assert_allclose(out, expected, atol=1e-15)


class Inner(Struct):
    values: np.ndarray
    scale: float


class Outer(Struct):
    inner: Inner
    row: int
    negate: bool


@helper
def row_sum(inner, row):
    total = 0.0
    for j in range(inner.values.shape[1]):
        total += inner.values[row, j]
    return total * inner.scale


@kernel
def read_struct(outer):
    return row_sum(outer.inner, outer.row) * (-1 if outer.negate else 1)


def test_structs_reach_kernels_and_survive_pickling():
    values = np.arange(6.0).reshape(2, 3)
    outer = Outer(Inner(values, 2), 1, True)
    assert read_struct(outer) == read_struct(pickle.loads(pickle.dumps(outer))) == -24
    values.flags.writeable = False
    assert read_struct(Outer(Inner(values, 1), 0, False)) == 3
    assert len(read_struct.signatures) == 1
    with pytest.raises(ValueError, match="contiguous"):
        Inner(values.T, 1)


@pytest.mark.skipif(not config.BOUNDSCHECK, reason="bounds checks are off")
def test_bounds_checks_cover_vectors_and_helpers():
    with pytest.raises(IndexError):
        vocabulary(np.zeros(LANES - 1), np.zeros((8, LANES)))
    for row in -1, 2:
        with pytest.raises(IndexError):
            read_struct(Outer(Inner(np.zeros((2, 3)), 1), row, False))


@kernel
def draw(stream, counts, floats):
    for i in range(len(floats)):
        counts[below(stream, len(counts))] += 1
        floats[i] = uniform(stream)


def test_random_draws_are_uniform():
    counts, floats = np.zeros(10), np.zeros(100_000)
    draw(new_stream(3), counts, floats)
    np.testing.assert_allclose(counts, 10_000, rtol=0.04)
    np.testing.assert_allclose(np.histogram(floats, 10, (0, 1))[0], 10_000, rtol=0.04)
