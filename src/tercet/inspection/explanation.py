"""What `explain` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tercet.data.table import Table
from tercet.inspection.made_rows import decoded
from tercet.inspection.rows import first_features
from tercet.inspection.text import listing, short

CELLS_PER_PART = 1 << 24


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """For each row, `base_values` plus the sum of `values` over the columns is the model's output.

    With one output, as in regression or for the second of two classes, arrays lack that axis.
    """

    values: np.ndarray  # rows by columns, by outputs
    base_values: np.ndarray  # rows, by outputs
    scale: str  # what the output is, such as "log odds"
    outputs: tuple[str, ...]  # the classes, or ("prediction",)
    exact: bool  # if not, some of the values are sampled
    table: Table  # the rows that are explained

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.table.schema.names)

    @property
    def output(self) -> np.ndarray:
        """The model's output, on its `scale`."""
        return self.base_values + self.values.sum(axis=1)

    @property
    def mean_absolute(self) -> np.ndarray:
        """Per column: the mean size of its contributions."""
        values = np.atleast_3d(self.values)
        parts = np.array_split(values, 1 + values.size // CELLS_PER_PART)
        return np.sum([np.abs(part).sum(axis=(0, 2)) for part in parts], 0) / values[:, 0].size

    def leading_output(self, index: int) -> int:
        """The position of a row's highest output."""
        return int(np.argmax(self.base_values[index] + self.values[index].sum(axis=0)))

    def row(self, index: int) -> list[Any]:
        """A row's own values as the model read them. None is a gap or an unseen category."""
        schema = self.table.schema
        row = self.table.take(np.array([range(self.table.n_rows)[index]]))
        cells = row.matrix()[0, first_features(schema), None]
        return [
            None if np.isnan(cell[0]) else decoded(column, cell).item()
            for column, cell in zip(schema.columns, cells, strict=True)
        ]

    def shown(self, index: int) -> list[str]:
        """A row's own values as short text."""
        return list(map(short, self.row(index)))

    def __repr__(self) -> str:
        names = self.table.schema.names
        if len(self.values) > 1:
            sizes = self.mean_absolute
            lines = [(names[j], f"{sizes[j]:10.4g}") for j in np.argsort(-sizes, kind="stable")]
            title = (
                f"Mean size of the contributions to the {self.scale}, in {len(self.values)} rows"
            )
            return listing(title, lines)
        k, shown = self.leading_output(0), self.shown(0)
        values, base = self.values.reshape(len(names), -1)[:, k], self.base_values.flat[k]
        order = np.argsort(-np.abs(values), kind="stable")
        subject = self.scale + ("" if self.outputs[k] in self.scale else f" of {self.outputs[k]}")
        return listing(
            f"Contributions to the {subject}: {self.output.flat[k]:.4g}, from a base of {base:.4g}",
            [(f"{names[j]} = {shown[j]}", f"{values[j]:+10.4g}") for j in order],
        )
