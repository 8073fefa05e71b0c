"""From raw scores to class probabilities."""

import numpy as np

from tercet.core.pointwise import log_loss_slopes, softmax_in_place
from tercet.runtime import simd
from tercet.runtime.compiler import kernel

LANES = 8


@kernel
def _fill_probabilities(raw: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    zero = simd.splat(0.0, LANES)
    for start in range(0, len(raw), LANES):
        count = min(LANES, len(raw) - start)
        if raw.shape[1] == 1:
            score = simd.load_first(raw, start, LANES, count)
            # With y = 0, the slope of the log loss is the sigmoid.
            pair = simd.interleave(
                log_loss_slopes(zero, -score)[0], log_loss_slopes(zero, score)[0]
            )
            simd.store_first(out, 2 * start, pair, 2 * count)
            continue
        for i in range(count):
            for k in range(len(block)):
                block[k, i] = raw[start + i, k]
        softmax_in_place(block, 0, zero)
        for i in range(count):
            for k in range(len(block)):
                out[start + i, k] = block[k, i]


def probabilities(raw: np.ndarray) -> np.ndarray:
    """Rows by classes: the sigmoid of one score per row, or the softmax of several."""
    scores = np.ascontiguousarray(raw, np.float64).reshape(len(raw), -1)
    out = np.empty((len(scores), max(2, scores.shape[1])))
    _fill_probabilities(scores, np.zeros((scores.shape[1], LANES)), out)
    return out
