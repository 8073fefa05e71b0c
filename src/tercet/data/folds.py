"""Seeded, stratified splits of a dataset's rows."""

import numpy as np

from tercet.data.dataset import Dataset


def _dealing_order(data: Dataset, seed: int) -> np.ndarray:
    """A random order in which rows of one class, or with similar targets, are neighbours."""
    order = np.random.default_rng(seed).permutation(data.n_rows)
    strata = data.y[order]
    if data.classes is None:
        cuts = np.quantile(strata[:10_000], np.linspace(0, 1, 11)[1:-1])
        strata = np.searchsorted(cuts, strata)
    narrow = np.int16 if data.n_classes < 2**15 else np.int32  # NumPy radix-sorts 16-bit keys
    return order[np.argsort(strata.astype(narrow), kind="stable")]


def assign_folds(data: Dataset, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold. Every class is spread as evenly as its size allows."""
    folds = np.empty(data.n_rows, np.int64)
    folds[_dealing_order(data, seed)] = np.arange(data.n_rows) % n_folds
    return folds


def hold_out(data: Dataset, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on, and about `share` of the rows to score on. Every class is trained on."""
    order = _dealing_order(data, seed)
    held = np.diff(np.floor(np.arange(data.n_rows + 1) * share + 0.5)) > 0
    is_held = np.zeros(data.n_rows, bool)
    is_held[order[held]] = True
    return training_and_held(data, is_held)


def training_and_held(data: Dataset, is_held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows outside the mask and inside it. A class with no other rows stays in training."""
    if data.classes is not None:
        is_trained = np.bincount(data.y[~is_held], minlength=data.n_classes) > 0
        is_held = is_held & is_trained[data.y]
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)
