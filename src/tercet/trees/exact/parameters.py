"""The parameters that say how a CART tree grows, alone or in a forest."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from tercet.core.estimator import Estimator
from tercet.core.rules import NONE, NOT_NEGATIVE, SHARE, Rule, integer, number, one_of

CLASS_CRITERIA = one_of("gini", "entropy", "log_loss")
NUMBER_CRITERIA = one_of("squared_error", "friedman_mse", "absolute_error")
GROWTH_RULES: dict[str, Rule] = {
    "max_depth": NONE | integer(1),
    "min_samples_split": integer(2)
    | Rule(SHARE.description, lambda v: isinstance(v, float) and SHARE.accepts(v)),
    "min_samples_leaf": integer(1) | number(0, 1, "()"),
    "min_weight_fraction_leaf": number(0, 0.5, "[]"),
    "max_features": NONE | one_of("sqrt", "log2") | integer(1) | SHARE,
    "max_leaf_nodes": NONE | integer(2),
    "min_impurity_decrease": NOT_NEGATIVE,
    "ccp_alpha": NOT_NEGATIVE,
}


# A dataclass writes the `__init__` that scikit-learn reads, so all these models share one list.
@dataclass(kw_only=True, eq=False, repr=False)
class GrowthParameters(Estimator):
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    categorical_features: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    _instead = {"monotonic_cst": "gradient boosting takes monotonic constraints"}


def row_count(limit: float, total: int) -> int:
    """A limit that is a number of rows, or a share of them."""
    return min(int(limit), total + 1) if isinstance(limit, Integral) else math.ceil(limit * total)


def feature_count(max_features: Any, n_features: int) -> int:
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    return max(1, int((max_features or 1) * n_features))
