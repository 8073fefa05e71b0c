"""The design matrix: a table as plain numbers, for linear and kernel models.

Outputs follow the features in order. An ordered feature x gives one, (x - centre) / scale, with
its training mean in place of a gap. A category gives a 0 or 1 for each level, and all zeros for a
gap or an unseen level. Last come the gap indicators, one for each column that had a gap in `fit`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.cells import Cells, read_feature
from tercet.data.dataset import Dataset
from tercet.data.moments import Moments, feature_moments
from tercet.data.reduce import Reduce
from tercet.data.schema import Schema
from tercet.data.stored import Stored, require, require_array, require_indices
from tercet.data.table import Table
from tercet.runtime.compiler import kernel
from tercet.runtime.structs import Struct
from tercet.runtime.threads import parallel_ranges

BLOCK = 64
CELLS_PER_TASK, CELLS_PER_BLOCK = 1 << 19, 1 << 22
# One-hot codes make the design sparse when it is this wide, and this much wider than the table.
SPARSE_WIDTH, SPARSE_WIDENING = 512, 10


class Layout(Struct):
    """A design as kernels read it, per feature."""

    first: np.ndarray
    n_levels: np.ndarray
    indicator: np.ndarray  # its output, or -1
    fill: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    is_plain: bool


@kernel
def _fill_dense(
    cells: Cells, layout: Layout, start: int, stop: int, values: np.ndarray, out: np.ndarray
) -> None:
    for row in range(start, stop, BLOCK):
        count = min(BLOCK, stop - row)
        for feature in range(len(layout.fill)):
            read_feature(cells, feature, row, count, values)
            first, indicator = layout.first[feature], layout.indicator[feature]
            if indicator >= 0:
                for i in range(count):
                    out[row + i, indicator] = values[i] != values[i]
            if layout.n_levels[feature]:
                for i in range(count):
                    if values[i] == values[i]:
                        out[row + i, first + int(values[i])] = 1.0
                continue
            fill, centre = layout.fill[feature], layout.centre[feature]
            scale = layout.scale[feature]
            for i in range(count):
                values[i] = ((values[i] if values[i] == values[i] else fill) - centre) / scale
            for i in range(count):
                out[row + i, first] = values[i]


@dataclass(frozen=True, eq=False)
class Design(Stored):
    schema: Schema
    fill: np.ndarray  # float64 per feature; 0 for a category
    flagged: np.ndarray  # int64, ascending: the features that have a gap indicator
    centre: np.ndarray | None = None  # float64 per feature; None: all 0
    scale: np.ndarray | None = None  # float64 per feature; None: all 1

    @cached_property
    def first_output(self) -> np.ndarray:
        """Where each feature's outputs start, and then where the gap indicators do."""
        return np.append(0, np.cumsum(np.maximum(self.schema.n_levels, 1)))

    @cached_property
    def n_outputs(self) -> int:
        return len(self.fill) if self.is_plain else int(self.first_output[-1]) + len(self.flagged)

    @cached_property
    def feature_of_output(self) -> np.ndarray:
        own = np.repeat(np.arange(len(self.fill)), np.diff(self.first_output))
        return np.append(own, self.flagged)

    @property
    def column_of_output(self) -> np.ndarray:
        """The position, among the user's columns, of each output's source."""
        return self.schema.column_of_feature[self.feature_of_output]

    @cached_property
    def names(self) -> list[str]:
        names = []
        for feature, name in enumerate(self.schema.feature_names):
            names += [f"{name}={level}" for level in self.schema.source_of(feature).levels] or [
                name
            ]
        return names + [f"{self.schema.source_of(f).name} (missing)" for f in self.flagged]

    @property
    def is_scaled(self) -> bool:
        return self.centre is not None or self.scale is not None

    @cached_property
    def is_plain(self) -> bool:
        """Whether a table without gaps already is its own design matrix."""
        return not (self.is_scaled or len(self.flagged) or self.schema.n_levels.any())

    @cached_property
    def is_wide(self) -> bool:
        return self.n_outputs >= max(SPARSE_WIDTH, SPARSE_WIDENING * len(self.fill))

    @cached_property
    def layout(self) -> Layout:
        count = len(self.fill)
        indicator = np.full(count, -1)
        indicator[self.flagged] = np.arange(self.first_output[-1], self.n_outputs)
        centre = np.zeros(count) if self.centre is None else self.centre
        scale = np.ones(count) if self.scale is None else self.scale
        outputs = self.first_output, self.schema.n_levels, indicator
        return Layout(*outputs, self.fill, centre, scale, self.is_plain)

    def transform(
        self,
        table: Table,
        n_jobs: int | None = None,
        *,
        training: bool = False,
        as_sparse: bool | None = None,
    ) -> Any:
        """A C-ordered array or a CSR array, perhaps the caller's own: do not write to it.

        It is float64, unless the table is a float32 array that needs no change. `training` says
        that the design was learned from these rows, which saves a search for gaps. `as_sparse`
        decides for a dense table in place of `is_wide`. Centring makes a sparse table dense, so
        predict by `blocks`.
        """
        values = table.values
        if self.is_plain and not isinstance(values, list) and not as_sparse:
            matrix = values if table.is_sparse else table.matrix(values.dtype)
            stored: Any = matrix.data if table.is_sparse else matrix
            if training or table.is_complete or not np.isnan(stored.min(initial=0)):
                return matrix
        if table.is_sparse and self.centre is None:
            return self._from_sparse(values)
        if table.is_sparse:
            table = Table(self.schema, table.matrix())
        if self.is_wide if as_sparse is None else as_sparse:
            return self._to_sparse(table)
        return self._to_dense(table, n_jobs)

    def blocks(self, table: Table, n_jobs: int | None = None) -> Iterator[Any]:
        """`transform` of consecutive runs of rows, none of which is a large new dense array."""
        stays_sparse = self.centre is None if table.is_sparse else self.is_wide
        step = table.n_rows if stays_sparse else max(1, CELLS_PER_BLOCK // self.n_outputs)
        for start in range(0, table.n_rows, step):
            if step >= table.n_rows:
                part = table
            elif table.rows is None and not isinstance(table.values, list):
                part = Table(table.schema, table.values[start : start + step])
            else:
                part = table.take(np.arange(start, min(start + step, table.n_rows)))
            part.is_complete = table.is_complete
            yield self.transform(part, n_jobs)

    def _to_dense(self, table: Table, n_jobs: int | None) -> np.ndarray:
        out, cells, layout = np.zeros((table.n_rows, self.n_outputs)), table.cells, self.layout

        def fill(start: int, stop: int) -> None:
            _fill_dense(cells, layout, start, stop, np.empty(BLOCK), out)

        parallel_ranges(fill, table.n_rows, max(BLOCK, CELLS_PER_TASK // self.n_outputs), n_jobs)
        return out

    def _to_sparse(self, table: Table) -> Any:
        layout, count = self.layout, len(self.fill)
        shape = count + len(self.flagged), table.n_rows
        index = np.int32 if shape[0] * shape[1] < 2**31 else np.int64
        data, outputs = np.empty(shape), np.empty(shape, index)
        for feature in range(count):
            values = table.feature(feature)
            gaps = np.isnan(values)
            filled = np.where(gaps, layout.fill[feature], values)
            if layout.n_levels[feature]:
                data[feature], outputs[feature] = ~gaps, layout.first[feature] + filled
            else:
                data[feature] = (filled - layout.centre[feature]) / layout.scale[feature]
                outputs[feature] = layout.first[feature]
        for slot, feature in enumerate(self.flagged, count):
            data[slot], outputs[slot] = np.isnan(table.feature(feature)), layout.indicator[feature]
        starts = np.arange(0, data.size + 1, len(data), dtype=index)
        entries = data.T.ravel(), outputs.T.ravel(), starts
        matrix = sparse.csr_array(entries, (table.n_rows, self.n_outputs))
        matrix.eliminate_zeros()
        return matrix

    def _from_sparse(self, values: Any) -> Any:
        def holding(data: np.ndarray) -> Any:
            return sparse.csr_array((data, values.indices, values.indptr), values.shape)

        gaps = np.isnan(values.data)
        data = np.where(gaps, self.fill[values.indices], values.data)
        if self.scale is not None:
            data /= self.scale[values.indices]
        if not len(self.flagged):
            return holding(data)
        indicators = holding(gaps.astype(float))[:, self.flagged]
        indicators.eliminate_zeros()
        return sparse.hstack([holding(data), indicators], "csr")

    def check_state(self) -> None:
        require(isinstance(self.schema, Schema), "the design has no schema")
        count = self.schema.n_features
        for name in "fill", "centre", "scale":
            if (values := getattr(self, name)) is not None or name == "fill":
                require_array(values, name, np.float64, count)
                require(np.isfinite(values).all(), f"{name} is not finite")
        require(self.scale is None or (self.scale > 0).all(), "a scale is not positive")
        require(not self.fill[self.schema.n_levels > 0].any(), "a category has a fill value")
        require_array(self.flagged, "flagged", np.int64, None)
        require_indices(self.flagged, "a gap indicator's feature", count)
        require((np.diff(self.flagged) > 0).all(), "the gap indicators are out of order")

    def check_against(self, schema: Schema) -> None:
        """The part of `check_state` that needs the estimator's schema."""
        require(self.schema == schema, "the design was made for another schema")


def learn_design(
    data: Dataset, standardize: bool = False, reduce: Reduce = None, n_jobs: int | None = None
) -> Design:
    return design_from(
        data.table, feature_moments(data.table, data.weights, reduce, n_jobs), standardize
    )


def design_from(table: Table, moments: Moments, standardize: bool) -> Design:
    """Codes and indicators are never standardised, and a sparse table is scaled but not centred."""
    schema = table.schema
    ordered = schema.n_levels == 0
    fill = np.where(ordered, moments.mean, 0)
    flagged = moments.has_gaps.nonzero()[0]
    if len(flagged):  # the parts of a date are missing together, so only the first has an indicator
        flagged = flagged[np.diff(schema.column_of_feature, prepend=-1)[flagged] > 0]
    if not np.isfinite(moments.variance).all():
        name = schema.source_of(int(np.argmin(np.isfinite(moments.variance)))).name
        raise ValueError(f"Column {name!r} holds values too large to square: rescale it")
    if not standardize:
        return Design(schema, fill, flagged)
    scale = np.sqrt(np.where(ordered & (moments.variance > 0), moments.variance, 1))
    return Design(schema, fill, flagged, None if table.is_sparse else fill, scale)
