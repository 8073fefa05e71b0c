"""Compiling every kernel ahead of use, by fitting and predicting on small made-up tables."""

import contextlib
import io
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics.pairwise import linear_kernel

import tercet
from tercet.cli.terminal import tell
from tercet.core.progress import progress
from tercet.runtime.threads import usable_cores

ROWS = 300
FEW = {"n_estimators": 4}
# The estimators of one job share kernels, so that two processes seldom compile the same one.
# The slowest jobs come first.
JOBS: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "boosting": [
        ("GradientBoostingClassifier", {}),
        ("GradientBoostingRegressor", {}),
        ("GradientBoostingRegressor", {"loss": "quantile", **FEW}),
    ],
    "trees and forests": [
        ("DecisionTreeClassifier", {}),
        ("DecisionTreeRegressor", {"ccp_alpha": 0.01}),
        ("RandomForestClassifier", FEW),
        ("RandomForestRegressor", FEW),
        ("ExtraTreesClassifier", FEW),
        ("ExtraTreesRegressor", FEW),
        ("BaggingClassifier", FEW),
    ],
    "kernel models": [
        ("SVC", {"standardize": True, "probability": True}),
        ("SVR", {}),
        ("SVC", {"kernel": "linear"}),
        ("SVC", {"kernel": linear_kernel}),
    ],
    "linear models": [
        ("LogisticRegression", {"standardize": True}),
        ("LogisticRegression", {"l1_ratio": 0.5}),
        ("Ridge", {}),
        ("LinearSVC", {}),
    ],
    "ID3, C4.5 and AdaBoost": [
        ("ID3Classifier", {}),
        ("C45Classifier", {}),
        ("AdaBoostClassifier", FEW),
        ("AdaBoostClassifier", {"algorithm": "real", **FEW}),
        ("AdaBoostRegressor", FEW),
    ],
}


def _problems(classify: bool) -> Iterator[tuple[Any, np.ndarray]]:
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(ROWS, 4))
    gaps = np.where(numbers[:, 1] > 1, np.nan, numbers[:, 1])
    levels = rng.choice(list("abcdef"), ROWS)
    frame = pl.DataFrame({"number": numbers[:, 0], "gaps": gaps, "category": levels})
    amount = numbers[:, 0] + rng.normal(size=ROWS) / 2
    for X in numbers, numbers.astype(np.float32), sparse.csr_array(numbers.clip(0.5) - 0.5), frame:
        for y in [amount > 0, np.digitize(amount, [-0.5, 0.5])] if classify else [amount]:
            yield X, y


def _run_job(title: str) -> str:
    # Each process would otherwise announce that it is compiling, across the progress bar.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        for name, settings in JOBS[title]:
            model = getattr(tercet, name)(**settings)
            for X, y in _problems(is_classifier(model)):
                model.fit(X, y).predict(X)
                model.predict(X[:1])
                for method in "apply", "decision_path":
                    if hasattr(model, method):
                        getattr(model, method)(X)
    return title


def compile_everything() -> None:
    pool = joblib.Parallel(
        min(usable_cores(), len(JOBS)), batch_size=1, return_as="generator_unordered"
    )
    is_watched = sys.stderr.isatty()
    with progress("Compiling", len(JOBS), is_watched) as advance:
        for count, title in enumerate(pool(map(joblib.delayed(_run_job), JOBS)), 1):
            advance(note=f"{title}: done")
            if not is_watched:
                tell(f"Compiled {title} ({count} of {len(JOBS)})")
