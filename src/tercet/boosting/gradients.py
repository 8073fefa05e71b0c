"""Each row's loss and its two derivatives, and the rows that a round trains on."""

from typing import Any

import numpy as np

from tercet.boosting.state import Member, Shared
from tercet.core.pointwise import log_loss, log_loss_slopes, softmax_in_place
from tercet.data.binned import WORD
from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.random import scramble, signed_bits

SQUARED, QUANTILE, HUBER, TWEEDIE, EXPONENTIAL, LOG_LOSS, SOFTMAX, CUSTOM = range(8)
LANES = 8
PAIRS = 2 * LANES


@inline
def _pointwise(loss: int, parameters: np.ndarray, y: Any, raw: Any) -> tuple[Any, Any, Any]:
    """The loss (less terms in y alone), the gradient and the Hessian."""
    error, one, parameter = raw - y, simd.like(raw, 1), parameters[0]
    if loss == SQUARED:
        return error * error * 0.5, error, one
    if loss == QUANTILE:
        gradient = simd.select(error > 0, one - parameter, -parameter)
        return gradient * error, gradient, one
    if loss == HUBER:
        # The gradient's delta may change between rounds. The loss keeps one, to stay comparable.
        size = simd.absolute(error)
        inner = simd.minimum(size, parameters[1])
        return (
            inner * (size - inner * 0.5),
            simd.maximum(simd.minimum(error, parameter), -parameter),
            one,
        )
    if loss == EXPONENTIAL:
        value = simd.exp((1 - 2 * y) * raw)
        return value, (1 - 2 * y) * value, value
    # Tweedie with a log link. Power 1 is Poisson and power 2 is gamma, as limits.
    low, high = 1 - parameter, 2 - parameter
    observed, expected = y * simd.exp(low * raw), simd.exp(high * raw)
    first = y * raw if low == 0 else observed * (1 / low)
    second = raw if high == 0 else expected * (1 / high)
    return second - first, expected - observed, high * expected - low * observed


@inline
def _store_slopes(fit: Shared, output: int, row: int, gradient: Any, hessian: Any) -> None:
    weight = simd.load(fit.rows.weights, row, LANES)
    simd.store(fit.slopes, (output, row, 0), simd.interleave(gradient * weight, hessian * weight))


@inline
def _weighted(fit: Shared, row: int, loss: Any) -> Any:
    weight = simd.load(fit.rows.weights, row, LANES)
    if len(fit.rows.repeats):
        weight *= simd.load(fit.rows.repeats, row, LANES)
    return simd.select(
        weight > 0, simd.convert(loss, np.float64) * simd.convert(weight, np.float64), 0
    )


@inline
def _singles(array: np.ndarray, index: Any) -> Any:
    return simd.convert(simd.load(array, index, LANES), np.float32)


@helper
def _one_output(fit: Shared, start: int, stop: int) -> float:
    total, loss = simd.splat(0.0, LANES), fit.settings.loss
    for row in range(start, stop, LANES):
        if loss == LOG_LOSS:
            label, score = simd.load(fit.rows.labels, row, LANES), _singles(fit.scores, row)
            value = simd.convert(log_loss(label, score), np.float64)
            gradient, hessian = log_loss_slopes(label, score)
        else:
            raw = simd.load(fit.scores, row, LANES)
            if loss == EXPONENTIAL:
                y = simd.convert(simd.load(fit.rows.labels, row, LANES), np.float64)
            else:
                y = simd.load(fit.rows.targets, row, LANES)
            value, first, second = _pointwise(loss, fit.settings.loss_parameters, y, raw)
            gradient, hessian = simd.convert(first, np.float32), simd.convert(second, np.float32)
        _store_slopes(fit, 0, row, gradient, hessian)
        total += _weighted(fit, row, value)
    return simd.sum_lanes(total)


@helper
def _softmax(fit: Shared, shares: np.ndarray, start: int, stop: int) -> float:
    total, n_classes = simd.splat(0.0, LANES), len(shares)
    # One score is redundant, so K separate Newton steps overshoot by this factor (Friedman).
    damping = n_classes / (n_classes - 1)
    for row in range(start, stop, LANES):
        label = simd.load(fit.rows.labels, row, LANES)
        own_score = label
        for k in range(n_classes):
            score = _singles(fit.scores, (k, row))
            own_score = simd.select(label == k, score, own_score)
            simd.store(shares, (k, 0), score)
        total += _weighted(fit, row, softmax_in_place(shares, 0, label) - own_score)
        for k in range(n_classes):
            # The floor keeps products out of the slow subnormal range.
            p = simd.maximum(simd.load(shares, (k, 0), LANES), 1e-16)
            hessian = p * simd.maximum(1 - p, 1e-7) * damping
            _store_slopes(fit, k, row, simd.select(label == k, p - 1, p), hessian)
    return simd.sum_lanes(total)


@inline
def _doubles(pairs: Any) -> Any:
    """The first of each pair."""
    return simd.convert(simd.take_lanes(pairs, 0, 2, LANES), np.float64)


@helper
def _measure(fit: Shared, block: int, start: int, stop: int) -> None:
    """Sums of |gradient| and of the Hessian, which set the fixed-point units, and of gradient^2."""
    for output in range(len(fit.scores)):
        total, squares = simd.splat(np.float32(0), PAIRS), simd.splat(0.0, LANES)
        for row in range(start, stop, LANES):
            counted = sizes = simd.absolute(simd.load(fit.slopes, (output, row, 0), PAIRS))
            if len(fit.rows.repeats):
                repeats = simd.load(fit.rows.repeats, row, LANES)
                counted = sizes * simd.interleave(repeats, repeats)
            total += counted
            squares += _doubles(counted) * _doubles(sizes)
        fit.block_sums[3 * output, block] = simd.sum_lanes(_doubles(total))
        fit.block_sums[3 * output + 1, block] = simd.sum_lanes(simd.take_lanes(total, 1, 2, LANES))
        fit.block_sums[3 * output + 2, block] = simd.sum_lanes(squares)


@helper
def _draw_bag(fit: Shared, round_number: int, start: int, stop: int) -> None:
    """Keeps each training row with the chance `subsample`, to 16 bits."""
    key = signed_bits(fit.settings.seed + round_number)
    limit = np.int64(fit.settings.subsample * 65535)
    for word in range(start // WORD, stop // WORD):
        draws = simd.splat(np.uint64(0), 16)
        for part in range(16):
            draws = simd.with_lane(draws, part, scramble(key + 16 * word + part))
        kept = simd.mask_bits(simd.reinterpret(draws, np.uint16) <= limit)
        fit.bag[word] = fit.rows.training[word] & kept


@helper
def _flatten_hessians(fit: Shared, start: int, stop: int) -> None:
    """Classic boosting fits gradients by least squares, and keeps the Hessians for its leaves."""
    for output in range(len(fit.hessians)):
        for row in range(start, stop):
            fit.hessians[output, row] = fit.slopes[output, row, 1]
            fit.slopes[output, row, 1] = fit.rows.weights[row]


@helper
def prepare_round(fit: Shared, me: Member, round_number: int) -> None:
    """For this member's blocks. The slopes of a user's loss are in place already."""
    for block in range(me.first_block, me.last_block):
        start, stop = fit.rows.block_start[block], fit.rows.block_start[block + 1]
        if fit.settings.loss == SOFTMAX:
            fit.block_sums[-1][block] = _softmax(fit, me.class_scratch, start, stop)
        elif fit.settings.loss != CUSTOM:
            fit.block_sums[-1][block] = _one_output(fit, start, stop)
        if block < fit.rows.n_training_blocks:
            _flatten_hessians(fit, start, stop)
            _measure(fit, block, start, stop)
            if fit.settings.subsample < 1:
                _draw_bag(fit, round_number, start, stop)
