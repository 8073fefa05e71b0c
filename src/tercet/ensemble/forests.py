"""Random forests and extra trees. They take scikit-learn's parameters; see docs/forests.md."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tercet.core.rules import COMMON_RULES, one_of
from tercet.data.dataset import Dataset
from tercet.ensemble.forest_base import TreeEnsemble
from tercet.ensemble.resampled import ResampledClassifier, ResampledRegressor
from tercet.ensemble.sampling import Sampler
from tercet.runtime.threads import parallel_ranges
from tercet.trees.exact.parameters import CLASS_CRITERIA, NUMBER_CRITERIA
from tercet.trees.walking.walk import leaves

QUANTILE_CELLS = 1 << 20


@dataclass(kw_only=True, eq=False, repr=False)
class _Forest(TreeEnsemble):
    n_estimators: int = field(default=100, kw_only=False)
    max_bins: int | None = None
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    oob_importance: bool = False
    warm_start: bool = False
    verbose: bool | int = 0


@dataclass(kw_only=True, eq=False, repr=False)
class ForestClassifier(_Forest, ResampledClassifier):
    max_features: float | str | None = "sqrt"
    class_weight: Any = None

    _rules = {
        **TreeEnsemble._rules,
        "criterion": CLASS_CRITERIA,
        "class_weight": COMMON_RULES["class_weight"] | one_of("balanced_subsample"),
    }

    def _prepare(self, data: Dataset) -> Dataset:
        if self.class_weight != "balanced_subsample":
            return super()._prepare(data)
        return data if self.bootstrap else data.with_class_weight("balanced")

    def _tree_weights(self, data: Dataset, sampler: Sampler, seeds: np.ndarray) -> np.ndarray:
        weights = super()._tree_weights(data, sampler, seeds)
        if self.bootstrap and self.class_weight == "balanced_subsample":
            for counts in weights:
                totals = np.bincount(data.y, counts)
                counts *= (totals.sum() / np.count_nonzero(totals) / totals.clip(1))[data.y]
        return weights


@dataclass(kw_only=True, eq=False, repr=False)
class ForestRegressor(_Forest, ResampledRegressor):
    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    _rules = {**TreeEnsemble._rules, "criterion": NUMBER_CRITERIA}

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Rows by quantiles of the target, or one value a row for a single number.

        Each tree gives one training target from the row's leaf (Meinshausen 2006).
        """
        table, forest, levels = self._table(X), self.forest_, np.asarray(quantiles, np.float64)
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}")
        draws = forest.values[:, 0] if self.leaf_draws_ is None else self.leaf_draws_

        def for_rows(start: int, stop: int) -> np.ndarray:
            reached = leaves(forest, table.take(np.arange(start, stop)), self.n_jobs)
            targets = np.sort(draws[forest.nodes["child"][reached]])
            # On average the k-th of n draws has k / (n + 1) of the distribution below it.
            return np.quantile(targets, levels, axis=1, method="weibull").T

        step = max(1, QUANTILE_CELLS // forest.n_trees)
        return np.concatenate(parallel_ranges(for_rows, table.n_rows, step, self.n_jobs))


class RandomForestClassifier(ForestClassifier):
    """Trees on bootstrap samples, which draw features afresh at each node. It averages shares."""


class RandomForestRegressor(ForestRegressor):
    """Trees on bootstrap samples, which draw features afresh at each node. It averages leaves."""


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesClassifier(ForestClassifier):
    """A forest for classes whose nodes try one random split of each feature that they draw."""

    bootstrap: bool = False

    _random_cuts = True


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesRegressor(ForestRegressor):
    """A forest for numbers whose nodes try one random split of each feature that they draw."""

    bootstrap: bool = False

    _random_cuts = True
