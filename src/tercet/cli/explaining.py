"""A saved model's explanations for a data file, which is read in bounded memory."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from tercet.cli.saved import SavedModel
from tercet.core.progress import progress
from tercet.data.table import Table
from tercet.ensemble.members import Rows
from tercet.inspection.contributions import MOST_BACKGROUND, Explainer
from tercet.inspection.explanation import Explanation
from tercet.io.reading.messages import counted
from tercet.io.reading.options import ReadOptions

SUMMARY_ROWS, SAMPLED_SUMMARY_ROWS = 2000, 200
CELLS_PER_STEP, SAMPLED_ROWS_PER_STEP = 1 << 18, 16
OWN_COLUMNS = ("row", "class", "base", "output")


@dataclass(frozen=True)
class Job:
    saved: SavedModel
    path: str
    background: str | None
    options: ReadOptions

    def one_row(self, index: int) -> dict[str, Any]:
        """The contributions to a row's highest output, the largest first."""
        rows, place = self._find_row(index)
        found = self._explainer(rows)(rows)
        k, own, shown = found.leading_output(0), found.row(0), found.shown(0)
        values = found.values.reshape(len(own), -1)[:, k]
        (prediction,), _ = self.saved.predict(rows)
        if self.saved.classes is not None:
            prediction = self.saved.spelt(prediction)
        return {
            "row": index,
            "place": place,
            "prediction": prediction,
            "scale": found.scale,
            "class": self._classes(found)[k],
            "exact": found.exact,
            "base": found.base_values.flat[k],
            "output": found.output.flat[k],
            "columns": [
                {
                    "column": found.columns[j],
                    "value": own[j],
                    "text": shown[j],
                    "contribution": values[j],
                }
                for j in np.argsort(-np.abs(values), kind="stable")
            ],
        }

    def summary(self) -> dict[str, Any]:
        """The mean size of each column's contributions, in a sample of the rows."""
        rows, n_rows = self._sample(self.path, SUMMARY_ROWS)
        explainer = self._explainer(rows)
        if explainer.samples and rows.n_rows > SAMPLED_SUMMARY_ROWS:
            rows = rows.take(np.arange(SAMPLED_SUMMARY_ROWS))
        sizes = np.zeros(rows.schema.n_columns)
        for found in self._in_steps(explainer, rows):
            sizes += found.mean_absolute * len(found.values) / rows.n_rows
        return {
            "rows": n_rows,
            "rows_explained": rows.n_rows,
            "scale": found.scale,
            "classes": None if self.saved.classes is None else self._classes(found),
            "exact": found.exact,
            "columns": [
                {"column": rows.schema.names[j], "mean_absolute_contribution": sizes[j]}
                for j in np.argsort(-sizes, kind="stable")
            ],
        }

    def frames(self) -> Iterator[pl.DataFrame]:
        """A line for each row and output: `OWN_COLUMNS`, then each column's contribution."""
        explainer, first = None, 0
        for rows in self._all_rows(self.path):
            explainer = explainer or self._explainer(rows)
            for found in self._in_steps(explainer, rows):
                yield self._frame(found, first)
                first += len(found.values)

    def _frame(self, found: Explanation, first: int) -> pl.DataFrame:
        count, classes, names = len(found.values), self._classes(found), list(found.columns)
        own = np.arange(first, first + count).repeat(len(classes)), classes * count
        columns = dict(
            zip(OWN_COLUMNS, [*own, found.base_values.ravel(), found.output.ravel()], strict=True)
        )
        if self.saved.classes is None:
            del columns["class"]
        while not columns.keys().isdisjoint(names):
            columns = {f"_{name}": values for name, values in columns.items()}
        values = np.moveaxis(found.values, 1, -1).reshape(-1, len(names))
        return pl.DataFrame(columns).hstack(pl.DataFrame(values, names, orient="row"))

    def _classes(self, found: Explanation) -> list[str | None]:
        return [None if self.saved.classes is None else self.saved.spelt(o) for o in found.outputs]

    def _explainer(self, rows: Rows) -> Explainer:
        others = None
        if self.background is not None:
            others, _ = self._sample(self.background, MOST_BACKGROUND)
        return Explainer(self.saved.model, rows, others)

    def _in_steps(self, explainer: Explainer, rows: Rows) -> Iterator[Explanation]:
        step = SAMPLED_ROWS_PER_STEP if explainer.samples else 1 + CELLS_PER_STEP // rows.n_features
        is_watched = explainer.samples and sys.stderr.isatty()
        with progress("Explaining", rows.n_rows, is_watched) as advance:
            for start in range(0, rows.n_rows, step):
                yield explainer(part := rows.take(np.arange(start, min(start + step, rows.n_rows))))
                advance(part.n_rows)

    def _all_rows(self, path: str) -> Iterator[Rows]:
        is_empty = True
        for table, *_ in self.saved.batches(path, self.options):
            if table is not None:
                is_empty = False
                yield Rows(table, None)
        if is_empty:
            raise ValueError(f"{path} has no rows")

    def _find_row(self, index: int) -> tuple[Rows, str]:
        """The row, and where it is in the file."""
        passed = 0
        for table, _, cells in self.saved.batches(self.path, self.options):
            if table is not None and index < passed + table.n_rows:
                at = index - passed
                return Rows(table.take(np.array([at])), None), cells.place(at)
            passed += len(cells.lines)
        raise ValueError(
            f"There is no row {index}: {self.path} has {counted(passed, 'row')}, counted from 0"
        )

    def _sample(self, path: str, most: int) -> tuple[Rows, int]:
        """Up to `most` rows at random, in a random order, and the number that the file has."""
        random, keys, n_rows = np.random.default_rng(0), np.empty(0), 0
        kept: list[Any] = []
        for rows in self._all_rows(path):
            new_keys = random.random(rows.n_rows)
            part = rows.take(lowest := np.argsort(new_keys)[:most])
            keys, n_rows = np.append(keys, new_keys[lowest]), n_rows + rows.n_rows
            pool = (
                sparse.vstack([*kept, part.values], "csr")
                if part.is_sparse
                else np.vstack([*kept, part.matrix()])
            )
            lowest = np.argsort(keys)[:most]
            kept, keys = [pool[lowest]], keys[lowest]
        return Rows(Table(rows.schema, kept[0]), None), n_rows
