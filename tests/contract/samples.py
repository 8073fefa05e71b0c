"""Small tables that every listed estimator learns."""

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score


def target_for(listed, signal):
    """Two classes from a signal's sign, or the signal itself."""
    return (signal > 0).astype(int) if listed.classifies else np.asarray(signal, float)


def numeric_sample(listed, rows=200, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    return X, target_for(listed, X[:, 0] + 0.5 * X[:, 1])


def mixed_sample(listed, rows=240, seed=0):
    """A frame of every kind of column, with gaps. The colour matters most."""
    rng = np.random.default_rng(seed)
    colour, size = rng.choice(["red", "green", "NA"], rows), rng.normal(size=rows)
    X = pd.DataFrame(
        {
            "colour": pd.Series(colour).mask(rng.random(rows) < 0.03),
            "w[kg]": np.where(rng.random(rows) < 0.1, np.nan, size),
            "开": rng.random(rows) < 0.5,
        }
    )
    return X, target_for(listed, np.where(colour == "green", 2, -1) + 0.2 * size)


def outputs(model, X):
    """The model's most detailed answers."""
    for method in "predict_proba", "decision_function", "predict":
        if hasattr(model, method):
            return getattr(model, method)(X)


def score(listed, model, X, y):
    predictions = model.predict(X)
    return np.mean(predictions == y) if listed.classifies else r2_score(y, predictions)
