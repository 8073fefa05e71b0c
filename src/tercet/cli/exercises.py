"""Fits and predictions on small made-up tables, which between them reach every kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import is_classifier

import tercet

# Some kernels serve only small tables, and some only larger ones.
SMALL, WIDE, LARGE, PAST_CACHE = (200, 4), (200, 300), (3000, 160), (30_000, 160)


def _normal(shape: tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape)


def _problems(classify: bool) -> Iterator[tuple[Any, np.ndarray]]:
    rng = np.random.default_rng(1)
    small, large = _normal(SMALL), _normal(LARGE)
    frame = pl.DataFrame(
        {
            "number": small[:, 1],
            "gaps": np.where(small[:, 1] > 1, np.nan, small[:, 0]),
            "few levels": rng.choice(list("abcdef"), len(small)),
            "many levels": rng.integers(100, size=len(small)).astype(str),
        }
    )
    amount = small[:, 0] + rng.normal(size=len(small)) / 2
    for X in small, small.astype(np.float32), sparse.csr_array(small.clip(0.5) - 0.5), frame:
        for y in [amount > 0, np.digitize(amount, [-0.5, 0.5])] if classify else [amount]:
            yield X, y
    yield sparse.csr_array(_normal(WIDE).clip(2) - 2), amount > 0 if classify else amount
    yield large, large[:, 0] > 0 if classify else large[:, 0]


def _exercise(*models: Any) -> None:
    for model in models:
        for X, y in _problems(is_classifier(model)):
            model.fit(X, y)
            for method in "predict", "predict_proba", "apply", "decision_path":
                if hasattr(model, method):
                    getattr(model, method)(X)
            model.predict(X[:1])


def trees() -> None:
    _exercise(
        tercet.DecisionTreeClassifier(max_depth=4),
        tercet.DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=8, min_samples_leaf=5),
        tercet.DecisionTreeRegressor(max_depth=4, ccp_alpha=0.01),
        tercet.DecisionTreeRegressor(criterion="absolute_error", max_depth=2),
        tercet.RandomForestClassifier(n_estimators=2),
        tercet.RandomForestRegressor(n_estimators=2, max_bins=16, max_depth=4),
        tercet.ExtraTreesClassifier(n_estimators=2),
        tercet.ExtraTreesRegressor(n_estimators=2),
    )
    X = _normal(SMALL)
    tercet.DecisionTreeClassifier().fit(X, np.arange(len(X)) % 50)
    X = _normal(PAST_CACHE).astype(np.float32)
    tercet.RandomForestRegressor(n_estimators=1, max_features=1).fit(X, X[:, 0])


def boosting() -> None:
    _exercise(
        tercet.GradientBoostingClassifier(n_estimators=3),
        model := tercet.GradientBoostingRegressor(n_estimators=3, loss="huber"),
    )
    X = _normal(SMALL)
    model.fit(X, X[:, 0])
    for rows in X, X[:1]:
        tercet.explain(model, rows)


def kernel_models() -> None:
    _exercise(
        tercet.SVC(standardize=True, probability=True),
        tercet.SVC(kernel="linear", C=1000),
        tercet.SVC(kernel=lambda left, right: left @ right.T),
        tercet.SVR(),
    )
    X = _normal(WIDE).clip(1)  # mostly one value
    tercet.SVC().fit(X, X[:, 0] > 1).predict(X)


def linear_models() -> None:
    _exercise(
        tercet.LogisticRegression(standardize=True),
        tercet.LogisticRegression(l1_ratio=0.5),
        tercet.Ridge(),
        tercet.LinearSVC(),
        tercet.LinearSVC(loss="hinge"),
    )
    X = _normal(PAST_CACHE)[:, :8]
    tercet.LogisticRegression().fit(sparse.csr_array(X.clip(1) - 1), X[:, 0] > 0)


def multiway_and_adaboost() -> None:
    _exercise(
        tercet.BaggingClassifier(tercet.ID3Classifier(max_depth=2), n_estimators=2),
        tercet.C45Classifier(max_depth=4),
        tercet.AdaBoostClassifier(n_estimators=2),
        tercet.AdaBoostClassifier(tercet.C45Classifier(max_depth=2), n_estimators=2),
        tercet.AdaBoostRegressor(n_estimators=2),
    )
