"""Every family through every kind of input, against scikit-learn at the same settings.

python -m benchmarks.interfaces small|medium|wide|large [MODEL-INPUT...]

`predict` is one row in the small suite, and all training rows in the others.
"""

import warnings

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import ensemble, linear_model, svm, tree
from sklearn.datasets import make_classification

import tercet
from benchmarks.harness import OURS, Contestant, main

ROUNDS = {"n_estimators": 50}
FOREST = {"n_estimators": 20}
THREADED = {"n_estimators": 20, "n_jobs": 2}
# Name: our estimator, and scikit-learn's.
MODELS = {
    "boosting": lambda: (
        tercet.GradientBoostingClassifier(**ROUNDS),
        ensemble.HistGradientBoostingClassifier(
            max_iter=50, l2_regularization=1, early_stopping=False
        ),
    ),
    "cart": lambda: (tercet.DecisionTreeClassifier(), tree.DecisionTreeClassifier()),
    "forest": lambda: (
        tercet.RandomForestClassifier(**FOREST),
        ensemble.RandomForestClassifier(**THREADED),
    ),
    "extra": lambda: (
        tercet.ExtraTreesClassifier(**FOREST),
        ensemble.ExtraTreesClassifier(**THREADED),
    ),
    "bagging": lambda: (tercet.BaggingClassifier(), ensemble.BaggingClassifier()),
    "adaboost": lambda: (
        tercet.AdaBoostClassifier(**FOREST),
        ensemble.AdaBoostClassifier(**FOREST),
    ),
    "svc": lambda: (tercet.SVC(), svm.SVC()),
    "logistic": lambda: (tercet.LogisticRegression(), linear_model.LogisticRegression()),
    "linearsvc": lambda: (tercet.LinearSVC(), svm.LinearSVC()),
    "ridge": lambda: (tercet.Ridge(), linear_model.Ridge()),
}
INPUTS = {
    "float32": lambda X: X.astype(np.float32),
    "float64": lambda X: X,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
    "sparse": lambda X: sparse.csr_matrix(
        np.where(np.abs(X) > np.quantile(np.abs(X[:999]), 0.8), X, 0)
    ),
}


def suite(rows, width, models, inputs):
    def contestants(case, options):
        name, kind = case.split("-")
        X, y = make_classification(rows + 2000, width, n_informative=10, random_state=1)
        X = INPUTS[kind](X)
        train, test, batch = X[:rows], X[rows:], X[: 1 if rows < 1000 else rows]
        return {
            who: Contestant(
                lambda model=model: model.fit(train, y[:rows]),
                lambda model: model.predict(batch),
                lambda model: model.score(test, y[rows:]),
            )
            for who, model in zip((OURS, "scikit-learn"), MODELS[name](), strict=True)
        }

    cases = [f"{name}-{kind}" for name in models for kind in inputs]
    # scikit-learn's histogram boosting takes no sparse input.
    return [case for case in cases if case != "boosting-sparse"], contestants


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    quick = [name for name in MODELS if name not in ("svc", "bagging")]
    main(
        {
            "small": suite(200, 20, MODELS, INPUTS),
            "medium": suite(20_000, 20, quick, INPUTS),
            "wide": suite(2000, 1000, quick, ["float64", "polars", "sparse"]),
            "large": suite(2_000_000, 20, ["boosting", "logistic", "ridge"], ["float32", "polars"]),
        }
    )
