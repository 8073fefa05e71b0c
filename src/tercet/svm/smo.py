"""Sequential minimal optimisation of a working set whose block of K is in memory.

Each step raises b[i] and lowers b[j] by the same amount: i gains the most per unit, and j gives
the greatest fall of the objective, gain^2 / curvature, with curvature Kii + Kjj - 2 Kij (Fan, Chen
and Lin, 2005). The step is gain / curvature, cut short at a bound or at the kink of |b|.
"""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct, aligned_zeros
from tercet.svm.dual import Dual, move_offsets
from tercet.svm.panels import LANES

LEAST_CURVATURE = 1e-30
SNAP = 1e-14  # a variable this near to its stop, relatively, has only missed it by rounding


class Subproblem(Struct):
    """The working set's variables. The first group of arrays has the block's dtype."""

    block: np.ndarray
    diagonal: np.ndarray
    residual: np.ndarray  # less the middle of the gap, which leaves the most digits for the gap
    rise: np.ndarray
    fall: np.ndarray

    beta: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    moved_rows: np.ndarray
    moves: np.ndarray  # what each moved row's kernel values are multiplied by in the residuals
    epsilon: float
    rounding: float  # of the block's dtype


def new_subproblem(size: int, dtype: Any, epsilon: float) -> Subproblem:
    side = size + -size % (2 * LANES)
    length = side + LANES  # not a power of two, or the block's rows would evict one another
    lines = aligned_zeros((side + 4, length), dtype)
    diagonal, residual, rise, fall = lines[side:]
    beta, lower, upper, moves = np.zeros((4, length))
    rough = lines[:side], diagonal, residual, rise, fall
    rounding = float(np.finfo(dtype).eps)
    return Subproblem(
        *rough, beta, lower, upper, np.zeros(length, np.int64), moves, epsilon, rounding
    )


@inline
def stop_of(sub: Subproblem, k: int, rising: bool) -> float:
    """Where a move of variable k must end: at zero if it heads there, or else at its bound."""
    bound = simd.select(rising, sub.upper[k], sub.lower[k])
    return simd.select((sub.epsilon > 0) & (sub.beta[k] * bound < 0), 0.0, bound)


@helper
def move(sub: Subproblem, k: int, step: float, stop: float) -> None:
    beta = sub.beta[k] + step
    arrived = simd.absolute(stop - beta) <= SNAP * (simd.absolute(beta) + simd.absolute(step))
    sub.beta[k] = beta = simd.select(arrived, stop, beta)
    sub.rise[k], sub.fall[k] = move_offsets(beta, sub.lower[k], sub.upper[k], sub.epsilon)


@inline
def _where_largest(best: Any, indices: Any) -> int:
    """The last index of the largest value, given each lane's largest and its index.

    LIBSVM breaks ties so too, which leads to its optimum where an indefinite kernel has several.
    """
    return int(simd.max_lanes(simd.select(best == simd.max_lanes(best), indices, 0)))


@inline
def _step_and_pick_first(sub: Subproblem, size: int, i: int, j: int, step: float) -> int:
    """Brings the residuals up to date with the last step, and finds the next i in the same pass."""
    block, residuals = sub.block, sub.residual
    index = indices = simd.convert(simd.iota(LANES), block.dtype.type)
    best = simd.like(index, -np.inf)
    for t in range(0, size, LANES):
        change = simd.load(block, (j, t), LANES) - simd.load(block, (i, t), LANES)
        residual = simd.multiply_add(step, change, simd.load(residuals, t, LANES))
        simd.store(residuals, t, residual)
        gain = residual + simd.load(sub.rise, t, LANES)
        indices = simd.select(gain >= best, index, indices)
        best = simd.maximum(gain, best)
        index += LANES
    return _where_largest(best, indices)


@inline
def _pick_second(sub: Subproblem, size: int, i: int, least: float) -> tuple[int, float]:
    """The partner of i, and the KKT gap."""
    top, own = sub.residual[i] + sub.rise[i], sub.diagonal[i]
    index = indices = simd.convert(simd.iota(LANES), sub.block.dtype.type)
    best = gap = simd.like(index, 0)
    for t in range(0, size, LANES):
        loss = simd.load(sub.residual, t, LANES) + simd.load(sub.fall, t, LANES)
        gain = simd.maximum(top - loss, 0)
        gap = simd.maximum(gain, gap)
        both = simd.load(sub.diagonal, t, LANES) + own
        curvature = simd.multiply_add(simd.load(sub.block, (i, t), LANES), -2, both)
        worth = gain * gain / simd.maximum(curvature, least)
        indices = simd.select(worth >= best, index, indices)
        best = simd.maximum(worth, best)
        index += LANES
    return _where_largest(best, indices), simd.max_lanes(gap)


@kernel
def load_members(dual: Dual, sub: Subproblem, size: int, middle: float) -> None:
    for k in range(size):
        place = dual.members[k]
        t = dual.position[place]
        sub.beta[k] = dual.beta[place]
        sub.lower[k], sub.upper[k] = dual.lower[place], dual.upper[place]
        sub.residual[k], sub.diagonal[k] = dual.residual[t] - middle, sub.block[k, k]
        sub.rise[k], sub.fall[k] = dual.rise[t], dual.fall[t]
    for k in range(size, size + LANES):
        sub.residual[k], sub.rise[k], sub.fall[k] = 0, -np.inf, np.inf


@kernel
def take_steps(sub: Subproblem, size: int, tol: float, limit: int) -> int:
    """Steps until the gap is within `tol`. Returns their number: `limit` if it is not."""
    i = j = 0
    step = 0.0
    for steps in range(limit + 1):
        i = _step_and_pick_first(sub, size, i, j, step)
        least = simd.maximum(sub.rounding * simd.absolute(sub.diagonal[i]), LEAST_CURVATURE)
        j, gap = _pick_second(sub, size, i, least)
        if steps == limit or not gap > tol:
            return steps
        gain = np.float64(sub.residual[i] + sub.rise[i]) - (sub.residual[j] + sub.fall[j])
        curvature = np.float64(sub.diagonal[i]) + sub.diagonal[j] - 2.0 * sub.block[i, j]
        ceiling, floor = stop_of(sub, i, True), stop_of(sub, j, False)
        room = simd.minimum(ceiling - sub.beta[i], sub.beta[j] - floor)
        step = simd.maximum(simd.minimum(gain / simd.maximum(curvature, least), room), 0)
        move(sub, i, step, ceiling)
        move(sub, j, -step, floor)
    return limit


@kernel
def store_members(dual: Dual, sub: Subproblem, size: int, is_whole: bool) -> int:
    """Hands the variables back. Returns how many moves the residuals have yet to take in.

    A whole working set is all the active variables, in order, so the block serves for that.
    """
    moved = 0
    for k in range(size):
        place = dual.members[k]
        change = dual.beta[place] - sub.beta[k]
        if change == 0:
            continue
        t = dual.position[place]
        dual.beta[place] = sub.beta[k]
        dual.rise[t], dual.fall[t] = move_offsets(
            sub.beta[k], sub.lower[k], sub.upper[k], sub.epsilon
        )
        if is_whole:
            for other in range(size):
                dual.residual[other] += change * sub.block[k, other]
        else:
            sub.moved_rows[moved], sub.moves[moved] = dual.row[t], change
            moved += 1
    return moved
