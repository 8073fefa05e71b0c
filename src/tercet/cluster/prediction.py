"""Lazy prediction, partition by partition."""

from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from tercet.cluster.partitions import whole_rows
from tercet.core.rules import one_of
from tercet.data.table import Table

METHODS = one_of("predict", "predict_proba", "decision_function")


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """What `method` answers for each row, computed only on demand.

    A Dask array gives an array. A frame gives a series, or a frame with a column for each class,
    under the same index.
    """
    METHODS.check("method", method)
    if not isinstance(X, da.Array | dd.DataFrame):
        raise TypeError(f"X must be a Dask frame or array, not a {type(X).__name__}")
    model._require_fitted()
    nothing = _for_no_rows(model, method)
    shared = dask.delayed(model, traverse=False)  # one task's result, not a copy in every task
    if isinstance(X, dd.DataFrame):
        classes = getattr(model, "classes_", np.zeros(0))
        names = classes.tolist() if nothing.shape[1:] == classes.shape else None
        meta = _labelled(nothing, X._meta.index, names)
        return X.map_partitions(_answer_frame, shared, method, nothing, names, meta=meta)
    X = whole_rows(X)
    return X.map_blocks(
        _answer,
        shared,
        method,
        nothing,
        chunks=(X.chunks[0], *((width,) for width in nothing.shape[1:])),
        drop_axis=[1] if nothing.ndim == 1 else [],
        meta=nothing,
    )


def _for_no_rows(model: Any, method: str) -> np.ndarray:
    if not hasattr(model, method):
        raise ValueError(f"This {type(model).__name__} has no {method}")
    classes, schema = getattr(model, "classes_", np.zeros(0)), model.schema_
    if method == "decision_function":  # its width depends on the model
        return model.decision_function(Table(schema, np.full((1, schema.n_features), np.nan)))[:0]
    return classes[:0] if method == "predict" else np.zeros((0, len(classes)))


def _answer(X: Any, model: Any, method: str, nothing: np.ndarray) -> np.ndarray:
    return getattr(model, method)(X) if X.shape[0] else nothing


def _labelled(answers: np.ndarray, index: Any, names: Any) -> Any:
    if answers.ndim == 1:
        return pd.Series(answers, index, answers.dtype, "prediction")
    return pd.DataFrame(answers, index, names)


def _answer_frame(X: Any, model: Any, method: str, nothing: np.ndarray, names: Any) -> Any:
    return _labelled(_answer(X, model, method, nothing), X.index, names)
