"""A saved model's predictions as a table: one row for each row of the input."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from tercet.cli.saved import SavedModel
from tercet.io.reading.messages import quoted
from tercet.io.reading.names import match_columns
from tercet.io.reading.options import ReadOptions


def prediction_frames(
    saved: SavedModel, path: str, options: ReadOptions, keep: Sequence[str], as_text: bool
) -> Iterator[pl.DataFrame]:
    """The kept columns as written, `prediction`, then `p_<class>` for each class."""
    for table, _, cells in saved.batches(path, options, as_written=keep):
        predictions, probabilities = saved.predict(table)
        columns = {"prediction": _prediction_column(saved, predictions, as_text)}
        if probabilities is not None:
            names = [f"p_{saved.spelt(label)}" for label in saved.model.classes_.tolist()]
            columns |= dict(zip(names, map(pl.Series, probabilities.T), strict=True))
        kept = [match_columns([name], cells.frame.columns, "--keep")[0] for name in keep]
        if clashes := [name for name in kept if name in columns]:
            raise ValueError(f"--keep {quoted(clashes[0])} is also an output's name: rename it")
        yield pl.DataFrame({name: cells.frame.get_column(name) for name in kept} | columns)


def _prediction_column(saved: SavedModel, predictions: np.ndarray, as_text: bool) -> pl.Series:
    if saved.classes is None or (predictions.dtype != object and not as_text):
        return pl.Series(predictions)
    labels = predictions.tolist()
    spelt = {label: saved.spelt(label) for label in set(labels)}
    return pl.Series([spelt[label] for label in labels], dtype=pl.String)
