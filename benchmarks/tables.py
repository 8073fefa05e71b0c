"""Benchmark inputs: a folder's Parquet tables (label in `target`), or generated ones."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss, root_mean_squared_error

TRAIN_SHARE = 0.8


@dataclass
class Split:
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    n_classes: int  # 0 in regression

    def loss(self, predictions):
        """Log loss of probabilities, or RMSE."""
        if not self.n_classes:
            return root_mean_squared_error(self.y_test, predictions)
        probabilities = np.asarray(predictions, float)
        if probabilities.ndim == 2:
            probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
        return log_loss(self.y_test, probabilities, labels=range(self.n_classes))

    def batch(self, rows=100_000):
        """Test rows drawn with replacement, for timing prediction."""
        chosen = np.random.default_rng(0).integers(len(self.y_test), size=rows)
        return getattr(self.X_test, "iloc", self.X_test)[chosen]


def split(X, y, n_classes):
    cut, rows = round(TRAIN_SHARE * len(y)), getattr(X, "iloc", X)
    return Split(rows[:cut], y[:cut], rows[cut:], y[cut:], n_classes)


def load(name, folder, frame=False, dtype=np.float32):
    """The first 80% to train on. Without `frame`, an array with categories as their codes.

    A name such as 1000000x28 generates that many training rows and features, in two classes.
    """
    if shape := re.fullmatch(r"(\d+)x(\d+)", name):
        rows, width = round(int(shape[1]) / TRAIN_SHARE), int(shape[2])
        X, y = make_classification(rows, width, n_informative=width // 2, random_state=0)
        return split(pd.DataFrame(X).add_prefix("x") if frame else X.astype(dtype), y, 2)
    X = pd.read_parquet(folder / f"{name}.parquet")
    y, classes = X.pop("target").to_numpy(), []
    if y.dtype.kind != "f":
        y, classes = pd.factorize(y, sort=True)
    if not frame:
        columns = [c.cat.codes if c.dtype == "category" else c for _, c in X.items()]
        X = np.ascontiguousarray(np.column_stack(columns), dtype)
    return split(X, y, len(classes))
