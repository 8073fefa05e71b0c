"""Tercet: margins, trees and ensembles for tables.

Names load on first use, so that `import tercet` and `tercet --help` stay quick.
"""

import importlib
from typing import Any

__version__ = "0.2.0"

_NAMES_BY_MODULE = {
    "linear.logistic": ["LogisticRegression"],
    "linear.ridge": ["Ridge"],
    "linear.linear_svc": ["LinearSVC"],
    "svm.svc": ["SVC"],
    "svm.svr": ["SVR"],
    "svm.kernel_check": ["check_kernel"],
    "trees.cart": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
    "trees.multiway.estimators": ["ID3Classifier", "C45Classifier"],
    "boosting.estimators": ["GradientBoostingClassifier", "GradientBoostingRegressor"],
    "ensemble.bagging": ["BaggingClassifier", "BaggingRegressor"],
    "ensemble.forests": [
        "RandomForestClassifier",
        "RandomForestRegressor",
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
    ],
    "ensemble.adaboost.classifier": ["AdaBoostClassifier"],
    "ensemble.adaboost.regressor": ["AdaBoostRegressor"],
    "ensemble.voting": ["VotingClassifier", "VotingRegressor"],
    "ensemble.stacking": ["StackingClassifier", "StackingRegressor"],
    "auto.estimators": ["AutoClassifier", "AutoRegressor"],
    "inspection.contributions": ["explain"],
    "inspection.permutation": ["importances"],
    "inspection.dependence": ["partial_dependence"],
    "inspection.decomposition": ["bias_variance"],
    "io.model_file": ["save", "load"],
    "io.reader": ["read_table"],
    "io.onnx_export": ["to_onnx"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBPACKAGES = ["plot", "cluster"]
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"tercet.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'tercet' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"tercet.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
