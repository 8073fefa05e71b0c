"""Random forests and extra trees. They take scikit-learn's parameters; see docs/forests.md."""

from typing import Any

from tercet.ensemble.forest_base import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """Trees on bootstrap samples, which draw features afresh at each node. It averages shares."""

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importance: bool = False,
        warm_start: bool = False,
        class_weight: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = 0,
    ) -> None:
        self._keep(locals())


class RandomForestRegressor(ForestRegressor):
    """Trees on bootstrap samples, which draw features afresh at each node. It averages leaves."""

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | None = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importance: bool = False,
        warm_start: bool = False,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = 0,
    ) -> None:
        self._keep(locals())


class ExtraTreesClassifier(ForestClassifier):
    """A forest for classes whose nodes try one random split of each feature that they draw."""

    _random_cuts = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | None = None,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importance: bool = False,
        warm_start: bool = False,
        class_weight: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = 0,
    ) -> None:
        self._keep(locals())


class ExtraTreesRegressor(ForestRegressor):
    """A forest for numbers whose nodes try one random split of each feature that they draw."""

    _random_cuts = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | None = None,
        bootstrap: bool = False,
        max_samples: float | None = None,
        oob_score: Any = False,
        oob_importance: bool = False,
        warm_start: bool = False,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = 0,
    ) -> None:
        self._keep(locals())
