"""The design matrix of linear and kernel models. A category of many levels is never spelt out."""

import numpy as np

from tercet.data.design import Design
from tercet.io.onnx_graph.features import Features
from tercet.io.onnx_graph.values import Value, look_up, op, side_by_side, total, where

MOST_SPELT_LEVELS = 32


def wide_categories(design: Design) -> dict[int, slice]:
    """The outputs of each feature that `spelt_outputs` leaves out by default."""
    wide = np.flatnonzero(design.schema.n_levels > MOST_SPELT_LEVELS).tolist()
    return {feature: slice(*design.first_output[feature : feature + 2]) for feature in wide}


def spelt_outputs(
    design: Design, features: Features, most_levels: int = MOST_SPELT_LEVELS
) -> tuple[Value | None, np.ndarray]:
    """A matrix of all other outputs, if there are any, and which output each column is."""
    n_levels, first = design.schema.n_levels, design.first_output
    ordered, parts = np.flatnonzero(n_levels == 0), []
    if len(ordered):
        is_all = len(ordered) == len(n_levels)
        values = features.matrix if is_all else features.matrix.columns(ordered)
        values = where(op("IsNaN", values), design.fill[ordered], values)
        values = values if design.centre is None else values - design.centre[ordered]
        parts.append(values if design.scale is None else values / design.scale[ordered])
    feature = design.feature_of_output[: first[-1]]
    levels = np.flatnonzero((n_levels[feature] > 0) & (n_levels[feature] <= most_levels))
    if len(levels):
        codes = (levels - first[feature[levels]]).astype(np.float64)
        parts.append(features.matrix.columns(feature[levels]).equals(codes).cast(np.float64))
    if len(design.flagged):
        parts.append(op("IsNaN", features.matrix.columns(design.flagged)).cast(np.float64))
    outputs = np.r_[first[ordered], levels, np.arange(first[-1], design.n_outputs)]
    return side_by_side(parts) if parts else None, outputs


def linear_scores(design: Design, features: Features, coef: np.ndarray) -> Value:
    """The design matrix times `coef`, which is outputs of the design by scores."""
    matrix, outputs = spelt_outputs(design, features)
    parts = [matrix @ coef[outputs]] if matrix else []
    for feature, levels in wide_categories(design).items():
        with_gap = np.vstack([coef[levels], np.zeros(coef.shape[1])])
        parts.append(look_up(with_gap, features.codes([feature]).reshape(-1)))
    return total(parts)
