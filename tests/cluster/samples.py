import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

N_ROWS = 3000
CUTS = [0, 0, 40, 1700, 1700, 1701, 2500, N_ROWS]  # uneven, with two empty partitions


def mixed_table(n_classes, n_rows=N_ROWS, seed=0):
    """Sorted by the target. One level, and all times of day, occur in the last rows only."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": random.normal(size=n_rows),
            "count": random.poisson(3, n_rows),
            "colour": random.choice(["red", "green", "blue"], n_rows),
            "flag": random.random(n_rows) < 0.3,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows) % 400, "D"),
        }
    )
    signal = X["size"] + (X["colour"] == "red") + X["flag"] * np.sin(X["count"])
    y = signal + random.normal(size=n_rows) / 2
    X.loc[random.random(n_rows) < 0.1, "size"] = np.nan
    X, y = (part.iloc[np.argsort(y)].reset_index(drop=True) for part in (X, y))
    X.loc[n_rows - 60 :, "colour"] = "violet"
    X.loc[n_rows - 60 :, "day"] += pd.Timedelta(hours=5)
    X.loc[:50, "colour"] = None
    if n_classes:
        names = np.array(["low", "mid", "high"], object)
        y = pd.Series(names[np.digitize(y, [0, 1][: n_classes - 1])])
    return X, y


def partitioned(whole, cuts=CUTS):
    spans = [slice(start, stop) for start, stop in itertools.pairwise(cuts)]
    if isinstance(whole, pd.DataFrame | pd.Series):
        parts = [dask.delayed(whole.iloc[span]) for span in spans]
        return dd.from_delayed(parts, meta=whole.iloc[:0], verify_meta=False)
    return da.from_array(whole, (tuple(np.diff(cuts).tolist()), *whole.shape[1:]), asarray=False)


def assert_same_trees(found, expected):
    assert found.schema_ == expected.schema_
    for name in "nodes", "cover", "set_codes":
        assert_array_equal(getattr(found.forest_, name), getattr(expected.forest_, name))
    assert_allclose(found.forest_.values, expected.forest_.values, rtol=1e-6, atol=1e-9)
