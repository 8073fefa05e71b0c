"""Newton steps on a working set's free variables, for when pairs of them only zigzag.

That happens with a large C, a kernel of low rank, or columns of very different scales. With the
other variables held, the objective is a quadratic on the plane sum(d) = 0. Each step heads for its
minimum. If a variable meets its bound first, it leaves the Cholesky factor, and the rest go on.
"""

import numpy as np

from tercet.linear.vectors import add_multiple, dot
from tercet.runtime import simd
from tercet.runtime.compiler import helper, kernel
from tercet.runtime.structs import Struct
from tercet.svm.smo import Subproblem, move, stop_of

# Added to the diagonal, relatively. A flat direction becomes a very long step, up to a bound.
RIDGE = 1e-13


class Face(Struct):
    """Buffers for as many free variables as `free` has cells."""

    free: np.ndarray
    factor: np.ndarray  # R, upper triangular, with R'R = K + ridge
    moving: np.ndarray  # 1, or 0 once a variable has met its bound
    direction: np.ndarray
    balance: np.ndarray
    product: np.ndarray  # by member of the working set: K times the direction


def new_face(most_free: int, most_members: int) -> Face:
    free, factor = np.empty(most_free, np.int64), np.empty((most_free, most_free))
    moving, direction, balance = np.empty((3, most_free))
    return Face(free, factor, moving, direction, balance, np.empty(most_members))


@helper
def _factorise(sub: Subproblem, face: Face, count: int) -> bool:
    """False if the block is not positive semi-definite there."""
    factor, free, largest = face.factor, face.free, 0.0
    for a in range(count):
        largest = simd.maximum(sub.diagonal[free[a]], largest)
    for a in range(count):
        row = factor[a]
        for b in range(a, count):
            row[b] = sub.block[free[a], free[b]]
        row[a] += RIDGE * largest
        for earlier in range(a):
            add_multiple(row, -factor[earlier, a], factor[earlier], a, count)
        if not row[a] > 0:
            return False
        scale = 1 / simd.sqrt(row[a])
        for b in range(a, count):
            row[b] *= scale
    return True


@helper
def _remove(face: Face, count: int, gone: int) -> None:
    """Rotates a variable's row of the factor into the later rows, and leaves a unit row."""
    factor, extra = face.factor, face.factor[gone]
    for a in range(gone + 1, count):
        length = simd.sqrt(factor[a, a] * factor[a, a] + extra[a] * extra[a])
        cosine, sine = factor[a, a] / length, extra[a] / length
        for b in range(a, count):
            own, other = factor[a, b], extra[b]
            factor[a, b], extra[b] = cosine * own + sine * other, cosine * other - sine * own
    for a in range(count):
        factor[a, gone] = extra[a] = 0
    extra[gone], face.moving[gone] = 1, 0


@helper
def _solve(factor: np.ndarray, count: int, x: np.ndarray) -> None:
    for a in range(count):
        x[a] /= factor[a, a]
        add_multiple(x, -x[a], factor[a], a + 1, count)
    for a in range(count - 1, -1, -1):
        x[a] = (x[a] - dot(factor[a], x, a + 1, count)) / factor[a, a]


@helper
def _aim(sub: Subproblem, face: Face, count: int) -> None:
    direction, balance, moving = face.direction, face.balance, face.moving
    for a in range(count):
        k = face.free[a]
        direction[a] = sub.residual[k] + sub.rise[k] if moving[a] else 0.0
        balance[a] = moving[a]
    _solve(face.factor, count, direction)
    _solve(face.factor, count, balance)
    # The second projection removes what rounding left of the sum after the first.
    for along in balance, moving:
        excess = dot(direction, moving, 0, count) / dot(along, moving, 0, count)
        add_multiple(direction, -excess, along, 0, count)


@helper
def _search(sub: Subproblem, face: Face, size: int, count: int) -> tuple[float, int]:
    """The best length of a step along the direction, and the variable that stops it, or -1."""
    for k in range(size):
        face.product[k] = 0
    for a in range(count):
        if face.moving[a]:
            add_multiple(face.product, face.direction[a], sub.block[face.free[a]], 0, size)
    gain = curvature = 0.0
    room, blocker = np.inf, -1
    for a in range(count):
        k, speed = face.free[a], face.direction[a]
        if face.moving[a] and speed != 0:
            gain += speed * (sub.residual[k] + sub.rise[k])
            curvature += speed * face.product[k]
            own_room = (stop_of(sub, k, speed > 0) - sub.beta[k]) / speed
            if own_room < room:
                room, blocker = own_room, a
    if not gain > 0:
        return 0.0, -1
    return (gain / curvature, -1) if gain < curvature * room else (room, blocker)


@kernel
def newton_steps(sub: Subproblem, face: Face, size: int) -> int:
    """Moves to the minimum on a face of the box. Returns the work done, in SMO steps."""
    count = 0
    for k in range(size):
        if sub.rise[k] == sub.fall[k] and sub.beta[k] != 0 and count < len(face.free):
            face.free[count], face.moving[count] = k, 1
            count += 1
    work = count
    if count < 3 or not _factorise(sub, face, count):
        return work
    for _ in range(count - 1):
        _aim(sub, face, count)
        length, blocker = _search(sub, face, size, count)
        if not 0 < length < np.inf:
            break
        work += count // 2
        add_multiple(sub.residual, -length, face.product, 0, size)
        for a in range(count):
            k, speed = face.free[a], face.direction[a]
            if face.moving[a]:
                move(sub, k, length * speed, stop_of(sub, k, speed > 0))
        if blocker < 0:
            break
        _remove(face, count, blocker)
    return work
