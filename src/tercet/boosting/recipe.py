"""One fit's settings, with every "auto" resolved."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Recipe:
    method: str
    learning_rate: float
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    min_child_weight: float
    reg_lambda: float
    reg_alpha: float
    gamma: float
    max_delta_step: float | None
    subsample: float
    colsample_bytree: float
    colsample_bynode: float
    random_thresholds: float
    max_bins: int
    max_native_levels: int
    category_smoothing: float
    monotonic_cst: Any
    interaction_cst: Any
    n_jobs: int | None
    seed: int

    def most_leaves(self, n_rows: int) -> int:
        by_depth = 2 ** min(self.max_depth or 31, 31)
        return max(
            1, min(self.max_leaf_nodes or by_depth, by_depth, n_rows // self.min_samples_leaf)
        )
