"""Target statistics: a category of many levels as an ordered feature, its levels' mean targets.

A training row gets the mean over the other folds, so its own label never reaches its feature.
Other rows get the mean over all training rows. A cut on the statistic is thus a set of levels.
"""

from collections.abc import Iterator

import numpy as np

from tercet.data.dataset import Dataset
from tercet.data.edges import edges_of
from tercet.data.reduce import Reduce, summed

N_FOLDS = 8
MAX_BINS = 32


def _prior_weight(weights: np.ndarray, sums: np.ndarray, squares: float) -> float:
    """What the overall mean is worth, in rows: variance within levels over that between them."""
    total, seen = weights.sum(), weights > 0
    overall = sums.sum() ** 2 / total
    explained = (sums[seen] ** 2 / weights[seen]).sum()
    within = max(squares - explained, 0) / max(total - seen.sum(), 1)
    between = (explained - overall - (seen.sum() - 1) * within) / total
    return float(np.clip(within / between, 1, 1000)) if between > 0 else 1000.0


def level_statistics(
    data: Dataset, feature: int, max_bins: int, seed: int, reduce: Reduce
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each output: every level's bin, and every training row's."""
    n_slots = int(data.table.schema.n_levels[feature]) + 1
    slots = np.nan_to_num(data.table.feature(feature) + 1).astype(np.intp)  # 0 is a gap
    places = (
        np.random.default_rng([seed, feature]).integers(N_FOLDS, size=data.n_rows) * n_slots + slots
    )
    row_weights = data.row_weights()
    if data.repeats is None:
        weight, rows = summed([row_weights.sum(), data.n_rows], reduce)
        row_weights = row_weights * (rows / weight)

    def by_fold(values: np.ndarray) -> np.ndarray:
        return summed(np.bincount(places, values, N_FOLDS * n_slots), reduce).reshape(N_FOLDS, -1)

    weights = by_fold(row_weights)
    level_weights = weights.sum(axis=0)
    classes = range(data.n_classes == 2, data.n_classes)
    for target in (data.y == k for k in classes) if classes else [data.y]:
        centred = target - summed((row_weights * target).sum(), reduce) / level_weights.sum()
        sums = by_fold(row_weights * centred)
        level_sums, squares = sums.sum(axis=0), summed((row_weights * centred**2).sum(), reduce)[0]
        prior = _prior_weight(level_weights, level_sums, squares)
        overall = level_sums / (level_weights + prior)
        out_of_fold = (level_sums - sums) / (level_weights - weights + prior)
        seen = level_weights > 0
        edges = edges_of(overall[seen], level_weights[seen], min(max_bins, MAX_BINS))
        level_bins = (np.searchsorted(edges, overall) + 1).astype(np.uint8)
        fold_bins = (np.searchsorted(edges, out_of_fold) + 1).astype(np.uint8)
        fold_bins[:, 0] = 0
        yield level_bins[1:], fold_bins.ravel()[places]
