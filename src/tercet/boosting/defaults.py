"""What "auto" means. The tuned values were chosen over many tables, never for one."""

import math
from typing import Any

MOST_ROUNDS = 10_000
PLAIN_ROUNDS = 100
FEWEST_ROWS_TO_SEARCH = 30


def plain_settings(n_rows: int) -> dict[str, Any]:
    """For a given number of rounds: the values that other libraries start from."""
    return {
        "learning_rate": 0.1,
        "max_leaf_nodes": 31,
        "min_samples_leaf": max(1, min(20, n_rows // 10)),
        "reg_lambda": 1.0,
        "subsample": 1.0,
        "colsample_bytree": 1.0,
        "colsample_bynode": 1.0,
        "random_thresholds": 0.0,
        "max_native_levels": 255,
    }


def tuned_settings(n_rows: int, n_classes: int) -> dict[str, Any]:
    """For rounds found by early stopping: slow learning, with chance in every tree."""
    trees_per_round = n_classes if n_classes > 2 else 1
    # Larger problems learn faster, which keeps their time in proportion.
    rate = 0.03 * math.sqrt(n_rows * trees_per_round / 5000)
    return {
        "learning_rate": round(min(max(rate, 0.03), 0.12), 3),
        "max_leaf_nodes": max(8, min(255, round(0.4 * math.sqrt(n_rows)))),
        "min_samples_leaf": 1 if n_rows < 100 else 3,
        "reg_lambda": 1.0
        if n_rows < 100
        else max(0.5, 4 / trees_per_round),  # classes share the Hessian
        "subsample": 0.8,
        "colsample_bytree": 1.0,
        "colsample_bynode": 0.45,
        "random_thresholds": 0.5,
        "max_native_levels": 16,
    }


def hessian_settings(reg_lambda: float, typical_hessian: float) -> dict[str, float]:
    """The settings that are measured in Hessians. Tiny ones would otherwise allow no learning."""
    scale = min(1.0, 10 * typical_hessian)
    return {"reg_lambda": reg_lambda * scale, "min_child_weight": 1e-3 * scale}


def patience(learning_rate: float) -> int:
    """Slower learning makes a noisier, flatter curve, which needs a longer wait."""
    return max(10, min(300, math.ceil(2.5 / learning_rate)))


def least_gain(n_classes: int) -> float:
    """As a share of the starting loss. With no noise, the loss would creep down for ever."""
    return 2e-4 if n_classes else 1e-5


def search_folds(n_rows: int) -> tuple[int, int]:
    """How many folds the rows are cut into, and how many of those look for the number of rounds."""
    return (5, 5) if n_rows < 3000 else (5, 2) if n_rows < 10_000 else (8, 1)
