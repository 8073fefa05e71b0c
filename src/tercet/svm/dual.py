"""The one problem that classification and regression both reduce to, and its working sets.

    minimise  b'Kb / 2 - y'b + epsilon |b|_1   subject to  lower <= b <= upper,  sum(b) = 0

A classifier has y = +-1, epsilon = 0, and b = y alpha. With the residual r = y - Kb, raising b[t]
gains r[t] + rise[t] per unit and lowering it loses r[t] + fall[t]. `rise` and `fall` are +-epsilon,
or infinite at a bound. The KKT gap is max(r + rise) - min(r + fall), as in LIBSVM.

A variable has a fixed place in the problem, and a position that shrinking changes: the active
variables come first, and only their residuals are kept up to date.
"""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline, kernel
from tercet.runtime.structs import Struct
from tercet.svm.panels import LANES

WIDE = 8  # arrays by position have this many spare cells
BINS = 255
KEPT_SHARE = 0.25  # of a working set, at most, is carried over from the last one
SHRINK_DISTANCE = 0.5  # in gaps: how far from violating a variable must be to be set aside


class Dual(Struct):
    # By place.
    beta: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    position: np.ndarray
    # By position.
    place: np.ndarray
    row: np.ndarray  # in the Gram matrix
    residual: np.ndarray
    rise: np.ndarray
    fall: np.ndarray
    rank: np.ndarray  # uint8, scratch
    # The working set, oldest first.
    members: np.ndarray  # places
    member_rows: np.ndarray
    histogram: np.ndarray
    epsilon: float


def new_dual(capacity: int, epsilon: float) -> Dual:
    beta, lower, upper, residual, rise, fall = np.zeros((6, capacity + WIDE))
    position, place, row, members, member_rows = np.zeros((5, capacity + LANES), np.int64)
    rank, histogram = np.zeros(capacity + WIDE, np.uint8), np.zeros(BINS + 1, np.int64)
    by_position = place, row, residual, rise, fall, rank
    return Dual(
        beta, lower, upper, position, *by_position, members, member_rows, histogram, epsilon
    )


@inline
def move_offsets(beta: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """`rise` and `fall` of one variable."""
    rise = simd.select(beta >= upper, -np.inf, simd.select(beta >= 0, -epsilon, epsilon))
    fall = simd.select(beta <= lower, np.inf, simd.select(beta <= 0, epsilon, -epsilon))
    return rise, fall


@kernel
def start_over(dual: Dual, rows: np.ndarray, residual: np.ndarray) -> None:
    """Makes every variable active, at the position of its place."""
    for t in range(len(rows)):
        dual.position[t] = dual.place[t] = t
        dual.row[t], dual.residual[t] = rows[t], residual[t]
        dual.rise[t], dual.fall[t] = move_offsets(
            dual.beta[t], dual.lower[t], dual.upper[t], dual.epsilon
        )


@helper
def _extremes(dual: Dual, active: int) -> tuple[float, float]:
    top, bottom = simd.splat(-np.inf, WIDE), simd.splat(np.inf, WIDE)
    for t in range(0, active, WIDE):
        residual, inside = simd.load(dual.residual, t, WIDE), simd.iota(WIDE) < active - t
        gain, loss = (
            residual + simd.load(dual.rise, t, WIDE),
            residual + simd.load(dual.fall, t, WIDE),
        )
        top = simd.maximum(simd.select(inside, gain, -np.inf), top)
        bottom = simd.minimum(simd.select(inside, loss, np.inf), bottom)
    return simd.max_lanes(top), simd.min_lanes(bottom)


@inline
def _swap(values: np.ndarray, s: int, t: int) -> None:
    values[s], values[t] = values[t], values[s]


@helper
def _shrink(dual: Dual, active: int, low: float, high: float) -> int:
    """Sets aside the variables that gain under `low` and lose over `high`, if they are many."""
    settled, kept = dual.rank, active
    for t in range(active):
        residual = dual.residual[t]
        is_settled = (residual + dual.rise[t] < low) & (residual + dual.fall[t] > high)
        settled[t] = is_settled
        kept -= is_settled
    if 4 * kept > 3 * active:
        return active
    s = kept
    for t in range(kept):
        if settled[t]:
            while settled[s]:
                s += 1
            _swap(dual.place, s, t)
            _swap(dual.row, s, t)
            _swap(dual.residual, s, t)
            _swap(dual.rise, s, t)
            _swap(dual.fall, s, t)
            dual.position[dual.place[s]], dual.position[dual.place[t]] = s, t
            s += 1
    return kept


@helper
def _keep_free(dual: Dual, size: int, most: int) -> int:
    """Cuts the working set down to its newest free members."""
    kept = 0
    for k in range(size):
        t = dual.position[dual.members[k]]
        dual.members[kept] = dual.members[k]
        kept += dual.rise[t] == dual.fall[t]
    dropped = simd.maximum(kept - most, 0)
    for k in range(kept - dropped):
        dual.members[k] = dual.members[k + dropped]
    return kept - dropped


@helper
def _add_violators(
    dual: Dual,
    offsets: np.ndarray,
    active: int,
    worst: float,
    span: float,
    size: int,
    limit: int,
    spread: int,
) -> int:
    """Fills the working set up to `limit` from a pool, `spread` times as large, of the variables
    nearest to one side's extreme.
    """
    rank, histogram, scale = dual.rank, dual.histogram, BINS / span
    for t in range(active):
        distance = (worst - dual.residual[t] - offsets[t]) * scale
        rank[t] = np.int32(simd.maximum(simd.minimum(distance, BINS), 0))
    for k in range(size):
        rank[dual.position[dual.members[k]]] = BINS
    for cut in range(BINS):
        histogram[cut] = 0
    for t in range(active):
        histogram[rank[t]] += 1
    wanted, cut, pool = limit - size, -1, 0
    while pool < spread * wanted and cut < (BINS - 1 if pool < wanted else BINS // 2):
        cut += 1
        pool += histogram[cut]
    # Evenly spaced ones of the pool, after one of the very worst, without which nothing need move.
    credit, has_worst = 0, False
    for start in range(0, active, WIDE):
        near = (simd.load(rank, start, WIDE) <= cut) & (simd.iota(WIDE) < active - start)
        bits = simd.mask_bits(near)
        while bits:
            t = start + simd.trailing_zeros(bits)
            bits &= bits - 1
            credit += wanted - 1
            is_due, is_worst = credit >= pool, rank[t] == 0
            credit -= is_due * pool
            dual.members[size] = dual.place[t]
            size += is_due | (is_worst > has_worst)
            has_worst |= is_worst
    return size


@kernel
def choose_members(
    dual: Dual, active: int, size: int, limit: int, spread: int, tol: float, shrinking: bool
) -> tuple[int, int, float, float]:
    """Picks the next working set, after one of `size`. Returns its size, the number of variables
    that stay active, and the ends of the gap. The size is 0 once the gap is within `tol`.
    """
    top, bottom = _extremes(dual, active)
    gap, middle = top - bottom, 0.5 * (top + bottom)
    if not gap > tol:
        return 0, active, top, bottom
    if shrinking and active > limit:
        reach = SHRINK_DISTANCE * gap
        active = _shrink(dual, active, middle - reach, middle + reach)
    if active <= limit:
        size = active
        for k in range(size):
            dual.members[k] = dual.place[k]
    else:
        size = _keep_free(dual, size, int(KEPT_SHARE * limit))
        size = _add_violators(dual, dual.rise, active, top, gap, size, (size + limit) >> 1, spread)
        size = _add_violators(dual, dual.fall, active, bottom, -gap, size, limit, spread)
    for k in range(size + (-size & (LANES - 1))):  # the last member pads the set to whole panels
        dual.member_rows[k] = dual.row[dual.position[dual.members[simd.minimum(k, size - 1)]]]
    return size, active, top, bottom


@kernel
def summarise(
    dual: Dual, target: np.ndarray, largest: float, residual: np.ndarray
) -> tuple[float, float, float, float]:
    """Writes the residuals by place. Returns the KKT gap, the intercept, the duality gap with no
    bound above `largest`, and b'Kb, the squared norm of the weight vector.
    """
    top, bottom = _extremes(dual, len(target))
    total, free = 0.0, 0
    for t in range(len(target)):
        residual[dual.place[t]] = dual.residual[t]
        if dual.rise[t] == dual.fall[t]:
            total += dual.residual[t] + dual.rise[t]
            free += 1
    intercept = total / free if free else 0.5 * (top + bottom)
    duality_gap = squared_norm = 0.0
    for t in range(len(target)):
        beta, error = dual.beta[t], residual[t] - intercept
        bound = simd.minimum(simd.select(error > 0, dual.upper[t], -dual.lower[t]), largest)
        loss = bound * simd.maximum(simd.absolute(error) - dual.epsilon, 0)
        duality_gap += loss - beta * error + dual.epsilon * simd.absolute(beta)
        squared_norm += beta * (target[t] - error)
    return top - bottom, intercept, duality_gap, squared_norm
