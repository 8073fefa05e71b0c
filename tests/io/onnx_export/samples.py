"""Tables for exported models, and rows that are hard to get right."""

import numpy as np
import pandas as pd

from tercet.trees.forest import BY_SET, LEAF


def mixed_frame(rows=300, seed=0, gaps=0.08):
    """Every kind of column, and a signal that depends on each."""
    rng = np.random.default_rng(seed)
    seconds = rng.integers(-(10**8), 2 * 10**9, rows)
    X = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "NA", "None", "", "蓝"], rows),
            "town": [f"town {k}" for k in rng.integers(0, 50, rows)],
            "w[kg]": rng.normal(size=rows),
            "开": pd.array(rng.random(rows) < 0.5, "boolean"),
            "when": pd.to_datetime(seconds, unit="s"),
            "grade": pd.Categorical(rng.choice([0, 10, 20.5], rows)),
        }
    )
    signal = (
        X["colour"].isin(["green", ""]) * 1.5
        + X["town"].str.endswith(("1", "4", "7"))
        + X["w[kg]"]
        + X["开"].astype(float)
        + (X["when"].dt.month > 6)
        + (X["grade"] == 10)
    )
    return X.mask(rng.random(X.shape) < gaps), signal.to_numpy(float)


def new_frame(rows=400):
    """With many gaps, a row of nothing else, and unseen categories."""
    X = mixed_frame(rows, seed=1, gaps=0.2)[0]
    X["grade"] = X["grade"].astype(float)
    X.loc[::7, "colour"], X.loc[::5, "town"], X.loc[::9, "grade"] = "pink", "nowhere", 15
    X.iloc[3] = None
    return X


def target(signal, n_classes):
    if not n_classes:
        return signal
    edges = np.quantile(signal, np.arange(1, n_classes) / n_classes)
    return np.array(["low", "mid", "high", "top"])[np.digitize(signal, edges)]


def forests_in(model):
    if getattr(model, "forest_", None) is not None:
        return [model.forest_]
    members = getattr(model, "models_", None) or getattr(model, "estimators_", [])
    flat = [m for item in members for m in (item if isinstance(item, list) else [item])]
    return [forest for member in flat for forest in forests_in(member)]


def around_thresholds(model, X, most=600):
    """Rows of X with one value moved onto a threshold of the model, or one float beside it."""
    rng, parts = np.random.default_rng(0), [X]
    for forest in forests_in(model):
        thresholds = forest.nodes["threshold"]
        nodes = np.flatnonzero(~forest.has(LEAF | BY_SET) & np.isfinite(thresholds))
        nodes = np.r_[nodes[:1], rng.choice(nodes, most if len(nodes) else 0)]
        for towards in -np.inf, thresholds[nodes], np.inf:
            rows = X[rng.integers(len(X), size=len(nodes))]
            moved = np.nextafter(thresholds[nodes], towards)
            rows[np.arange(len(nodes)), forest.feature[nodes]] = moved
            parts.append(rows)
    return np.vstack(parts)
