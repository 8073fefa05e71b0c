"""Compiling every kernel ahead of use, by fitting and predicting on small made-up tables."""

import contextlib
import io
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import joblib
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics.pairwise import rbf_kernel

import tercet
from tercet.cli.terminal import tell
from tercet.core.progress import progress
from tercet.runtime.threads import usable_cores

# Some kernels serve only small tables, and some only larger ones.
SMALL, WIDE, LARGE, PAST_CACHE = (200, 4), (200, 300), (3000, 160), (30_000, 160)
BOOSTING, TREES = "boosting", "trees, forests and AdaBoost"
# The estimators of one job share kernels, so that two processes seldom compile the same one.
# The slowest jobs come first.
JOBS: dict[str, Callable[[], list[Any]]] = {
    BOOSTING: lambda: [
        tercet.GradientBoostingClassifier(n_estimators=3),
        tercet.GradientBoostingRegressor(n_estimators=3, loss="quantile"),
    ],
    TREES: lambda: [
        tercet.DecisionTreeClassifier(max_depth=4),
        tercet.DecisionTreeRegressor(max_depth=4, ccp_alpha=0.01),
        tercet.RandomForestClassifier(n_estimators=2),
        tercet.ExtraTreesRegressor(n_estimators=2),
        tercet.BaggingClassifier(tercet.ID3Classifier(max_depth=2), n_estimators=2),
        tercet.C45Classifier(max_depth=4),
        tercet.AdaBoostClassifier(n_estimators=2),
        tercet.AdaBoostClassifier(tercet.C45Classifier(max_depth=2), n_estimators=2),
        tercet.AdaBoostRegressor(n_estimators=2),
    ],
    "kernel models": lambda: [
        tercet.SVC(standardize=True, probability=True),
        tercet.SVC(kernel="linear", C=1000),
        tercet.SVC(kernel=rbf_kernel),
        tercet.SVR(),
    ],
    "linear models": lambda: [
        tercet.LogisticRegression(standardize=True),
        tercet.LogisticRegression(l1_ratio=0.5),
        tercet.Ridge(),
        tercet.LinearSVC(),
        tercet.LinearSVC(loss="hinge"),
    ],
}


def _problems(classify: bool) -> Iterator[tuple[Any, np.ndarray]]:
    rng = np.random.default_rng(0)
    small, large = rng.normal(size=SMALL), rng.normal(size=LARGE)
    gaps = np.where(small[:, 1] > 1, np.nan, small[:, 1])
    levels = rng.choice(list("abcdef"), len(small))
    frame = pl.DataFrame({"number": small[:, 0], "gaps": gaps, "category": levels})
    amount = small[:, 0] + rng.normal(size=len(small)) / 2
    for X in small, small.astype(np.float32), sparse.csr_array(small.clip(0.5) - 0.5), frame:
        for y in [amount > 0, np.digitize(amount, [-0.5, 0.5])] if classify else [amount]:
            yield X, y
    yield sparse.csr_array(rng.normal(size=WIDE).clip(2) - 2), amount > 0 if classify else amount
    yield large, large[:, 0] > 0 if classify else large[:, 0]


def _run_job(title: str) -> str:
    # Each process would otherwise announce that it is compiling, across the progress bar.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        for model in JOBS[title]():
            for X, y in _problems(is_classifier(model)):
                model.fit(X, y)
                for method in "predict", "predict_proba", "apply", "decision_path":
                    if hasattr(model, method):
                        getattr(model, method)(X)
        if title == TREES:
            X = np.random.default_rng(0).random(PAST_CACHE, np.float32)
            tercet.ExtraTreesRegressor(n_estimators=1, max_features=1).fit(X, X[:, 0])
        if title == BOOSTING:
            X = np.random.default_rng(0).random(SMALL)
            tercet.explain(model.fit(X, X[:, 0]), X)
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
