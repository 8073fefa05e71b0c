"""Every estimator through every kind of input, against each peer that has it.

python -m benchmarks.interfaces small|medium|wide|large|search [MODEL:INPUT...] [--threads 1]

All contestants get the same input and settings. In a case, `*` stands for any text, as in
`'ridge:*'`. Quality is test accuracy, or R² for a regressor. The suite `search` wraps each
single-threaded contestant in `GridSearchCV(n_jobs=2)`, with four folds and one setting.
"""

import functools
import warnings

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import Contestant, main
from benchmarks.lineup import LINEUP

TEST_ROWS = 2000
INPUTS = {
    "float32": lambda X: X.astype(np.float32),
    "float64": lambda X: X,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
    "sparse": lambda X: sparse.csr_matrix(
        np.where(np.abs(X) > np.quantile(np.abs(X[:999]), 0.9 if X.shape[1] < 99 else 0.98), X, 0)
    ),
}


@functools.lru_cache(1)
def generated(rows, width):
    """Correlated columns, a quarter skewed and a quarter small counts, and a noisy target."""
    rng = np.random.default_rng(2027)
    X = rng.normal(size=(rows, width)) + 0.6 * rng.normal(size=(rows, 1))
    X[:, 1::4] = np.exp(X[:, 1::4] / 2)
    X[:, 2::4] = np.round(np.abs(X[:, 2::4]) * 2)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    trend = X[:, :10] @ rng.normal(size=10) / 2
    return X, trend + X[:, 0] * X[:, 3] + 2 * np.sin(2 * X[:, 4]) + rng.normal(size=rows) / 2


def alone(name, is_sparse, rows, options):
    return LINEUP[name].models(options.threads, is_sparse, rows)


def searched(name, is_sparse, rows, options):
    models = LINEUP[name].models(1, is_sparse, rows)
    return {who: GridSearchCV(model, {}, cv=4, n_jobs=2) for who, model in models.items()}


def suite(rows, width, models, inputs, lineup=alone):
    def contestants(case, options):
        name, kind = case.split(":")
        X, y = generated(rows + TEST_ROWS, width)
        X, y = INPUTS[kind](X), y if LINEUP[name].regresses else (y > np.median(y)).astype(int)
        train, test, row = X[:rows], X[rows:], X[:1]
        # A kernel machine's prediction costs as much as its fit.
        batch = train[:200_000] if name not in ("svc", "svr") else train[:5000]
        return {
            who: Contestant(
                lambda model=model: model.fit(train, y[:rows]),
                lambda model: model.predict(batch),
                lambda model: model.score(test, y[rows:]),
                lambda model: model.predict(row),
            )
            for who, model in lineup(name, kind == "sparse", rows, options).items()
        }

    return [f"{name}:{kind}" for name in models for kind in inputs], contestants


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    scalable = [name for name, entry in LINEUP.items() if entry.scales]
    main(
        {
            "small": suite(200, 20, LINEUP, INPUTS),
            "medium": suite(20_000, 20, LINEUP, INPUTS),
            "wide": suite(2000, 1000, LINEUP, INPUTS),
            "large": suite(2_000_000, 20, scalable, INPUTS),
            "search": suite(10_000, 20, LINEUP, ["float64"], searched),
        }
    )
