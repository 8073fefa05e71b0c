"""Each loss as a function of one row's target y and raw score, for kernels of every family.

Arguments are vectors of float32 or float64. A `_slopes` function returns the first and second
derivative with respect to the score.
"""

from typing import Any

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import inline


@inline
def log_loss(y: Any, raw: Any) -> Any:
    """Cross-entropy of sigmoid(raw), for y in {0, 1}."""
    small = simd.exp(-simd.absolute(raw))
    total = 1 + small
    log1p = simd.log(total) + (small - (total - 1)) / total  # restores what the sum rounded away
    return simd.maximum(raw, 0) - y * raw + log1p


@inline
def log_loss_slopes(y: Any, raw: Any) -> tuple[Any, Any]:
    small = simd.exp(-simd.absolute(raw))
    likelier = 1 / (1 + small)
    rarer = small * likelier  # not 1 - likelier, which would round to 0
    return simd.select(raw > 0, (1 - y) - rarer, rarer - y), likelier * rarer


@inline
def softmax_in_place(scores: np.ndarray, at: int, model: Any) -> Any:
    """Turns scores[class, at:at + lanes] into probabilities. Returns the log of the normaliser.

    A lane is a row. `model` is any vector of the wanted type.
    """
    top = simd.like(model, -np.inf)
    for k in range(len(scores)):
        top = simd.maximum(simd.load(scores, (k, at), model), top)
    total = simd.like(model, 0)
    for k in range(len(scores)):
        power = simd.exp(simd.load(scores, (k, at), model) - top)
        simd.store(scores, (k, at), power)
        total += power
    inverse = 1 / total
    for k in range(len(scores)):
        simd.store(scores, (k, at), simd.load(scores, (k, at), model) * inverse)
    return top + simd.log(total)
