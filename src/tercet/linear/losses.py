"""The losses of linear models, and their slopes on a tile of rows.

With target y and score z:

- LOGISTIC: cross-entropy, of a sigmoid for one score and of a softmax for several.
- SQUARED: (z - y)^2 / 2.
- HINGE: with shortfall u = |y| - sign(y) z, the maximum of a (u - width a / 2) over 0 <= a <= cap.
  Width 1/2 with no cap is the squared hinge; cap 1 is the hinge with its corner rounded off.
"""

from typing import Any

import numpy as np

from tercet.core.pointwise import log_loss, log_loss_slopes, softmax_in_place
from tercet.linear.packing import TILE
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.structs import Struct

LOGISTIC, SQUARED, HINGE = range(3)
TARGET, WEIGHT, CURVATURE = range(3)
NEGLIGIBLE = 1e-25  # smaller slopes become 0, since subnormal products are slow on many CPUs


class Loss(Struct):
    kind: int
    n_outputs: int
    targets: np.ndarray
    weights: np.ndarray  # empty: all 1
    curvature: np.ndarray  # each pass writes it: the trace of each row's weighted second derivative
    width: float = 0.5
    cap: float = np.inf


@inline
def _pointwise(loss: Loss, y: Any, z: Any) -> tuple[Any, Any, Any]:
    if loss.kind == LOGISTIC:
        slope, curvature = log_loss_slopes(y, z)
        return log_loss(y, z), slope, curvature
    if loss.kind == SQUARED:
        return (z - y) * (z - y) * 0.5, z - y, simd.like(z, 1)
    sign, steepness = simd.select(y > 0, simd.like(z, 1), -1), 1 / loss.width
    shortfall = sign * (y - z)
    pull = simd.minimum(simd.maximum(shortfall * steepness, 0), loss.cap)
    curvature = simd.select((pull > 0) & (pull < loss.cap), simd.like(z, steepness), 0)
    return pull * (shortfall - pull * (loss.width / 2)), -sign * pull, curvature


@inline
def _softmax(scores: np.ndarray, at: int, y: Any) -> tuple[Any, Any]:
    """Leaves the slopes in `scores`. Returns the loss and the curvature."""
    own = curvature = simd.like(y, 0)
    for k in range(len(scores)):
        own = simd.select(y == k, simd.load(scores, (k, at), y), own)
    value = softmax_in_place(scores, at, y) - own
    for k in range(len(scores)):
        share = simd.load(scores, (k, at), y)
        curvature += share * (1 - share)
        simd.store(scores, (k, at), simd.select(y == k, share - 1, share))
    return value, curvature


@helper
def scores_to_slopes(loss: Loss, first: int, scores: np.ndarray, notes: np.ndarray) -> Any:
    """Turns the scores[output, i] of rows first + i into weighted slopes.

    Returns the sums of the loss and the curvature. Beyond the last row, slopes are 0.
    """
    count = simd.minimum(len(loss.targets) - first, TILE)
    for i in range(count):
        notes[TARGET, i] = loss.targets[first + i]
        notes[WEIGHT, i] = loss.weights[first + i] if len(loss.weights) else 1.0
    for i in range(count, TILE):
        notes[WEIGHT, i] = 0
    total = bending = simd.like(simd.load(scores, 0, 16), 0)
    for at in range(0, TILE, 16):
        y, weight = simd.load(notes, (TARGET, at), 16), simd.load(notes, (WEIGHT, at), 16)
        if len(scores) == 1:
            value, slope, curvature = _pointwise(loss, y, simd.load(scores, at, 16))
            simd.store(scores, at, slope)
        else:
            value, curvature = _softmax(scores, at, y)
        for k in range(len(scores)):
            slope = simd.load(scores, (k, at), 16) * weight
            simd.store(scores, (k, at), simd.select(simd.absolute(slope) < NEGLIGIBLE, 0, slope))
        simd.store(notes, (CURVATURE, at), curvature * weight)
        total += value * weight
        bending += curvature * weight
    for i in range(count):
        loss.curvature[first + i] = notes[CURVATURE, i]
    return simd.sum_lanes(total), simd.sum_lanes(bending)
