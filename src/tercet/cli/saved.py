"""A model file as the commands use it, and a data file as that model's input."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tercet.cli.checks import refuse_infinity
from tercet.core.estimator import Classifier
from tercet.data.encoding import encode_table
from tercet.data.table import Table
from tercet.io.model_file import load_with_about, save
from tercet.io.reading.cells import Cells
from tercet.io.reading.for_model import ModelInput
from tercet.io.reading.messages import counted, note, quoted
from tercet.io.reading.options import ReadOptions
from tercet.io.reading.table_file import open_table

ABOUT_KEY = "command_line"
OUTPUT_CELLS = 1 << 21  # predicted at a time, so that many classes need no more memory than few


class Batch(NamedTuple):
    table: Table | None  # None if the file has no rows
    extras: pl.DataFrame
    cells: Cells


@dataclass(frozen=True)
class SavedModel:
    """A model that was saved from Python has no summary, habits or spellings."""

    model: Any
    summary: Mapping[str, Any]
    habits: Mapping[str, Any]
    spellings: Mapping[str, str]

    @classmethod
    def load(cls, path: str) -> SavedModel:
        model, about = load_with_about(path)
        if not hasattr(model, "schema_"):
            raise ValueError(f"{path} holds a model that is not fitted: fit it, and save it again")
        kept = about.get(ABOUT_KEY, {})
        return cls(model, *(kept.get(part, {}) for part in ("summary", "habits", "spellings")))

    def save(self, path: str) -> None:
        kept = {"summary": self.summary, "habits": self.habits, "spellings": self.spellings}
        save(self.model, path, about={ABOUT_KEY: kept})

    @property
    def classes(self) -> np.ndarray | None:
        return getattr(self.model, "classes_", None)

    def spelt(self, label: Any) -> str:
        """A class as the training file wrote it."""
        return self.spellings.get(str(label), str(label))

    def batches(
        self,
        path: str,
        options: ReadOptions,
        extras: Mapping[str, str] | None = None,
        as_written: Sequence[str] = (),
    ) -> Iterator[Batch]:
        """The file's rows in order, in bounded memory. `extras` are other columns, by kind."""
        schema, unused = self.model.schema_, getattr(self.model, "id_columns_", ())
        model_input = ModelInput(
            schema, options, self.habits, extras=extras, as_written=as_written, unused=unused
        )
        step = max(1, OUTPUT_CELLS // (1 if self.classes is None else len(self.classes)))
        unseen: collections.Counter[str] = collections.Counter()
        with open_table(path, options) as file:
            for whole in file.batches(model_input.request):
                X, others = model_input.read(whole)
                refuse_infinity(others, whole)
                if isinstance(X, pl.DataFrame):
                    refuse_infinity(X, whole)
                if not len(whole.lines):
                    yield Batch(None, others, whole)
                for start in range(0, len(whole.lines), step):
                    rows = slice(start, start + step)
                    table = encode_table(schema, X[rows])
                    unseen.update(table.unseen)
                    yield Batch(table, others[rows], whole.take(rows))
        for name, count in unseen.items():
            note(
                f"Column {quoted(name)}: {counted(count, 'row')} with a category unseen in "
                "training, read as missing"
            )

    def predict(self, table: Table | None) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's prediction, and its probabilities if the model has any."""
        model, classes = self.model, self.classes
        has_probabilities = classes is not None and hasattr(model, "predict_proba")
        if table is None:
            return np.empty(0), np.empty((0, len(model.classes_))) if has_probabilities else None
        if not has_probabilities:
            return model.predict(table), None
        probabilities = model.predict_proba(table)
        if type(model).predict is Classifier.predict:
            return model.classes_[probabilities.argmax(axis=1)], probabilities
        return model.predict(table), probabilities
