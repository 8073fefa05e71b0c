"""A small table of every kind of column, and a model's output on an explanation's scale."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def mixed_table(n_classes=0, rows=300, seed=0):
    """With gaps in a category, a number and a date. No classes means regression."""
    rng = np.random.default_rng(seed)
    colour, size = rng.choice(list("rgbyk"), rows), rng.normal(size=rows)
    day = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D"))
    is_open = rng.random(rows) < 0.4
    signal = (
        np.isin(colour, ["r", "k"]) * (1 + size) + is_open * (day.dt.day_of_week > 3) + size / 2
    )
    signal = (signal + day.dt.month / 8 + rng.normal(size=rows) / 4).to_numpy()
    X = pd.DataFrame(
        {
            "colour": pd.Series(colour).mask(rng.random(rows) < 0.1),
            "day": day.mask(rng.random(rows) < 0.1),
            "w[kg]": np.where(rng.random(rows) < 0.1, np.nan, size),
            "开": is_open,
        }
    )
    if not n_classes:
        return X, signal
    cuts = np.quantile(signal, np.arange(1, n_classes) / n_classes)
    return X, np.array(["low", "mid", "top"])[np.digitize(signal, cuts)]


def foreign(final):
    """A pipeline that needs the table as a frame."""
    encoders = (OneHotEncoder(handle_unknown="ignore"), ["colour"]), (SimpleImputer(), ["w[kg]"])
    return make_pipeline(make_column_transformer(*encoders), final)


def output_on(scale, model, X):
    if scale in ("log odds", "decision function"):
        return model.decision_function(X)
    if scale == "prediction":
        return model.predict(X)
    if scale == "log prediction":
        return np.log(model.predict(X))
    if scale == "probability":
        shares = model.predict_proba(X)
    else:
        votes = model.transform(X)[:, :, None] == np.arange(len(model.classes_))
        shares = np.einsum("rmk,m->rk", votes, model.weights_)
    return shares[:, 1] if shares.shape[1] == 2 else shares
