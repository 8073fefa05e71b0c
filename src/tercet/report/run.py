"""What a report is made from: one fit, and all that was noted on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tercet.auto.scoring import HeldOut
from tercet.auto.screening import without_columns
from tercet.data.dataset import Dataset
from tercet.inspection.rows import some_of
from tercet.plot.canvas import colour

MOST_COLOURED_CLASSES = 6
# The helper trees learn from a sample of this size, so that their cost is bounded.
SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 2_000_000


@dataclass(frozen=True)
class Run:
    model: Any  # fitted on all rows
    ingested: Dataset
    groups: np.ndarray | None  # a code for each row of the caller's X
    held_out: HeldOut
    seed: int
    summary: Mapping[str, Any]  # as `tercet fit --json` prints it
    spellings: Mapping[str, str]  # of classes, where the file's differs from Python's
    dropped: Sequence[str]  # columns
    warnings: Sequence[str]
    source: str  # the data file's name
    digest: str | None  # its SHA-256
    command: str

    @cached_property
    def data(self) -> Dataset:
        """The rows as the model sees them: without any ids that it left out."""
        names = self.ingested.table.schema.names
        ids = [names.index(name) for name in getattr(self.model, "id_columns_", ())]
        return without_columns(self.ingested, ids)

    def sample(self, rows: np.ndarray) -> Dataset:
        """Some of these rows, as a dataset of their own, so that no others are ranked."""
        table = self.data.table
        width = table.values.nnz / table.n_rows if table.is_sparse else table.n_features
        most = min(SAMPLE_ROWS, max(200, int(SAMPLE_CELLS / max(width, 1))))
        chosen = rows[some_of(len(rows), most, np.random.default_rng(self.seed))]
        return replace(self.data.take(chosen), parent=None, rows=None)

    @cached_property
    def class_names(self) -> list[str]:
        classes = self.held_out.classes
        return [] if classes is None else [self.spelt(label) for label in classes.tolist()]

    def spelt(self, label: Any) -> str:
        return self.spellings.get(str(label), str(label))

    @cached_property
    def colours(self) -> dict[int, str]:
        """By class position, for the commonest classes."""
        commonest = np.argsort(-self.held_out.constant, kind="stable")[:MOST_COLOURED_CLASSES]
        return {position: colour(k) for k, position in enumerate(sorted(commonest.tolist()))}

    @property
    def drawn_classes(self) -> dict[int, str]:
        """Those of `colours` that get a curve. The first of two would only mirror the second."""
        return {1: self.colours[1]} if len(self.class_names) == 2 else self.colours
