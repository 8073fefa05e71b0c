"""Which classes are taken for which, on held-out rows."""

from dataclasses import dataclass

import numpy as np

from tercet.report.run import Run

MOST_CLASSES = 12


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    counts: np.ndarray  # actual by predicted, in rows or their weights
    n_merged: int  # rare classes that share the last row and column

    @property
    def shares(self) -> np.ndarray:
        """Of each actual class. The diagonal is the recall."""
        return _ratio(self.counts, self.counts.sum(axis=1, keepdims=True))

    @property
    def precisions(self) -> np.ndarray:
        return _ratio(self.counts.diagonal(), self.counts.sum(axis=0))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


def confusion(run: Run) -> Confusion:
    held_out, names = run.held_out, run.class_names
    place, n_merged = np.arange(len(names)), 0
    if len(names) > MOST_CLASSES:
        kept = np.sort(np.argsort(-held_out.constant, kind="stable")[: MOST_CLASSES - 1])
        place[:], n_merged = len(kept), len(names) - len(kept)
        place[kept] = range(len(kept))
        names = [*(names[position] for position in kept), f"{n_merged} others"]
    size = len(names)
    cells = place[held_out.y] * size + place[held_out.predictions.argmax(axis=1)]
    counts = np.bincount(cells, held_out.weights, size * size)
    return Confusion(names, counts.reshape(size, size), n_merged)
