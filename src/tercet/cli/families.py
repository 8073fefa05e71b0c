"""The models that `--model` names, and the settings that `--set` changes."""

import ast
import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import tercet


class Family(NamedTuple):
    classifier: str
    regressor: str | None
    defaults: dict[str, Any] = {}  # for those of its estimators that have the parameter


FAMILIES = {
    "auto": Family("AutoClassifier", "AutoRegressor"),
    "boosting": Family("GradientBoostingClassifier", "GradientBoostingRegressor"),
    "forest": Family("RandomForestClassifier", "RandomForestRegressor"),
    "extra-trees": Family("ExtraTreesClassifier", "ExtraTreesRegressor"),
    "bagging": Family("BaggingClassifier", "BaggingRegressor"),
    "adaboost": Family("AdaBoostClassifier", "AdaBoostRegressor"),
    "cart": Family("DecisionTreeClassifier", "DecisionTreeRegressor"),
    "id3": Family("ID3Classifier", None),
    "c45": Family("C45Classifier", None),
    "svm": Family("SVC", "SVR", {"standardize": True, "probability": True}),
    "linear": Family("LogisticRegression", "Ridge", {"standardize": True}),
}
FamilyName = enum.StrEnum("FamilyName", {name: name for name in FAMILIES})  # type: ignore[misc]
WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": float("inf")}


def parse_settings(pairs: Sequence[str]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, such as --set max_depth=4, not {pair!r}")
        settings[name.strip().replace("-", "_")] = _literal(text.strip())
    return settings


def _literal(text: str) -> Any:
    """A number, a list or a dict as Python writes it. Anything else is text."""
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text


def make_estimator(name: str, spread: float | None, seed: int, settings: dict[str, Any]) -> Any:
    """`spread` is the standard deviation of a numeric target, and None for classes."""
    family = FAMILIES[name]
    class_name = family.classifier if spread is None else family.regressor
    if class_name is None:
        raise ValueError(f"--model {name} predicts classes only: for numbers, use --model cart")
    estimator = getattr(tercet, class_name)()
    known = estimator.get_params()
    defaults = {k: v for k, v in {"random_state": seed, **family.defaults}.items() if k in known}
    if class_name == "SVR" and spread:
        # Both are in the target's units, so this is the same as standardising the target.
        defaults |= {name: known[name] * spread for name in ("C", "epsilon")}
    estimator._refuse_unknown(settings, ValueError)  # a name with __ too: none here has members
    estimator.set_params(**defaults | settings)
    estimator._check_parameters()
    return estimator
