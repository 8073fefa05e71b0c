"""Features reshaped for models that measure distances or sum columns.

Each column z of the standardised design matrix becomes scale · asinh((z − centre) / width), which
leaves a bell shape nearly as it is and pulls long tails in. The scale grows with the column's
importance to a boosted model, so that a kernel is not blinded by columns that do not matter.
"""

from dataclasses import dataclass

import numpy as np

from tercet.data.dataset import Dataset
from tercet.data.design import Design, learn_design
from tercet.data.schema import Schema
from tercet.data.stored import Stored, require, require_array, require_indices
from tercet.data.table import Table

SAMPLE_ROWS = 1000
IMPORTANCE_POWER = 0.25
STEPS = 2.0**12  # to a unit of distance. Coarse values make support vectors compress well.


@dataclass(frozen=True, eq=False)
class Warp(Stored):
    design: Design
    kept: np.ndarray  # int64: the design's outputs that are used. The rest are per kept output.
    centre: np.ndarray
    width: np.ndarray
    scale: np.ndarray
    schema: Schema  # of the result

    def apply(self, table: Table) -> Table:
        parts = [self._warped(block) for block in self.design.blocks(table, 1)]
        return Table(self.schema, parts[0] if len(parts) == 1 else np.concatenate(parts))

    def _warped(self, block: np.ndarray) -> np.ndarray:
        values = _squashed(block.take(self.kept, axis=1), self.centre, self.width)
        values *= self.scale * STEPS
        return np.rint(values, out=values).astype(np.float32) / np.float32(STEPS)

    def check_state(self) -> None:
        require(isinstance(self.design, Design) and isinstance(self.schema, Schema), "a bad warp")
        require(self.design.centre is not None and not self.design.is_wide, "a sparse warp")
        require(not self.schema.described, "a warp's result is not plain numbers")
        require_array(self.kept, "kept", np.int64, self.schema.n_columns)
        require_indices(self.kept, "a warp's column", self.design.n_outputs)
        for name in "centre", "width", "scale":
            require_array(getattr(self, name), name, np.float64, len(self.kept))
            require(np.isfinite(getattr(self, name)).all(), f"{name} is not finite")
        require((self.width > 0).all(), "a width is not positive")


def _squashed(matrix: np.ndarray, centre: np.ndarray, width: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        ratios = ((matrix - centre) / width).clip(-1e30, 1e30)
    return np.arcsinh(ratios, out=ratios)


def learn_warp(data: Dataset, importances: np.ndarray | None, spread: float) -> Warp:
    """`spread` is the width in typical deviations. The result's variances sum to about 1."""
    design = learn_design(data, standardize=True, n_jobs=1)
    features = design.feature_of_output
    relevance = np.ones(len(features))
    if importances is not None and importances.max() > 0:
        relevance = (importances.clip(0)[features] / importances.max()) ** IMPORTANCE_POWER
    kept = np.flatnonzero(relevance)
    rows = np.arange(0, data.n_rows, max(1, data.n_rows // SAMPLE_ROWS))
    sample = design.transform(data.table.take(rows), 1)[:, kept]
    centre = np.sort(sample, axis=0)[len(rows) // 2].copy()
    deviations = np.sort(np.abs(sample - centre), axis=0)
    # The median of those that are not 0, since a column may be mostly one value.
    middle = ((deviations == 0).sum(axis=0) + len(rows) - 1) // 2
    typical = deviations[middle, np.arange(len(kept))]
    width = spread * np.where(typical > 0, typical, 1)
    squashed = _squashed(sample, centre, width)
    is_gap_flag = kept >= design.first_output[-1]
    is_ordered = (data.table.schema.n_levels[features[kept]] == 0) & ~is_gap_flag
    # A 0 or 1 keeps its size, or a rare level would count for as much as a whole column.
    size = np.where(is_ordered, squashed.std(axis=0), np.arcsinh(1 / spread))
    scale = relevance[kept] / np.where(size > 0, size, np.arcsinh(1 / spread))
    scale /= np.sqrt((squashed.var(axis=0) * scale**2).sum()) or 1
    return Warp(design, kept, centre, width, scale, Schema(len(kept)))
