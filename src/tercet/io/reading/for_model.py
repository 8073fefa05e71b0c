"""Reading a file as a fitted model's input: by the model's names and kinds, not by its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from tercet.data.columns import BOOLEAN, CATEGORY, NUMBER
from tercet.data.schema import Column, Schema
from tercet.io.reading import libsvm, totals
from tercet.io.reading.cells import Cells, Request
from tercet.io.reading.columns import ColumnReader
from tercet.io.reading.messages import ReadError, note, quoted
from tercet.io.reading.names import loose, match_columns
from tercet.io.reading.options import ReadOptions


def habits_of(reader: ColumnReader, cells: Cells, typed: pl.DataFrame) -> dict[str, Any]:
    """How the training file was written, as JSON: what a later, smaller file may not show."""
    options = reader.options
    forced = match_columns(list(options.types), cells.frame.columns, "--type")
    return {
        "styles": reader.styles,
        "separator": cells.separator,
        "units": reader.units,
        "empty": [column.name for column in typed if column.null_count() == typed.height],
        "missing": list(options.missing),
        "types": dict(zip(forced, options.types.values(), strict=True)),
        "rename_duplicates": options.rename_duplicates,
        "first_index": None if cells.sparse is None else libsvm.first_index(cells.sparse),
    }


def kind_in_file(column: Column) -> str:
    """A category whose levels are numbers is written, and so is read, as numbers."""
    if column.kind != CATEGORY or not column.levels:
        return column.kind
    if all(isinstance(level, bool) for level in column.levels):
        return BOOLEAN
    return CATEGORY if any(isinstance(level, str) for level in column.levels) else NUMBER


class ModelInput:
    """Turns each batch of one file into the model's X. `extras` are other columns, by kind."""

    def __init__(
        self,
        schema: Schema,
        options: ReadOptions,
        habits: Mapping[str, Any],
        *,
        extras: Mapping[str, str] | None = None,
        as_written: Sequence[str] = (),
        unused: Sequence[str] = (),
    ) -> None:
        self._schema, self._habits, self._extras = schema, habits, dict(extras or {})
        self._unused = {*unused, *habits.get("empty", ())}  # the model learnt nothing from these
        self._first_index = habits.get("first_index")
        options = replace(
            options,
            missing=[*habits.get("missing", ()), *options.missing],
            rename_duplicates=options.rename_duplicates or bool(habits.get("rename_duplicates")),
        )
        kinds = {column.name: kind_in_file(column) for column in schema.described} | self._extras
        text = [name for name, kind in kinds.items() if kind != NUMBER]
        spelt = set(map(loose, [*text, *as_written, *options.types]))
        needed = [name for name in schema.names if name not in self._unused] if schema.named else []
        self.request = Request(options, needed, lambda name: loose(name) in spelt, not extras)
        self._reader: ColumnReader | None = None
        self._source: dict[str, str] = {}  # the file's name for each column that is read

    def read(self, cells: Cells) -> tuple[Any, pl.DataFrame]:
        """X, and the extra columns."""
        is_first = self._reader is None
        reader = self._reader = self._reader or self._make_reader(cells)
        known_units = set(reader.units)
        typed = reader.read(cells, list(self._source.values()))
        if is_first and cells.is_free_form and not reader.options.keep_totals:
            totals.refuse_subtotals(cells, typed)
        columns = {name: typed.get_column(source) for name, source in self._source.items()}
        self._compare_units({s: unit for s, unit in reader.units.items() if s not in known_units})
        self._note_bare_percentages(columns, reader.units)
        extras = pl.DataFrame({name: columns[name] for name in self._extras})
        if cells.sparse is not None and not self._schema.named:
            if self._first_index is None:
                self._first_index = libsvm.first_index(cells.sparse)
            count = self._schema.n_columns
            return libsvm.feature_columns(cells.sparse, self._first_index, count), extras
        gaps = pl.repeat(None, len(cells.lines), dtype=pl.Float64, eager=True)
        return pl.DataFrame({name: columns.get(name, gaps) for name in self._schema.names}), extras

    def _make_reader(self, cells: Cells) -> ColumnReader:
        present, kinds = cells.frame.columns, dict(self._extras)
        sources = match_columns(list(kinds), present, "Scoring")
        if cells.sparse is None or self._schema.named:
            used = [column for column in self._schema.columns if column.name not in self._unused]
            kinds |= {column.name: kind_in_file(column) for column in used}
            sources += self._feature_sources([c.name for c in used], cells, set(sources))
        self._source = dict(zip(kinds, sources, strict=True))

        def by_source(by_name: Mapping[str, str]) -> dict[str, str]:
            return {source: by_name[n] for n, source in self._source.items() if n in by_name}

        options = self.request.options
        types = by_source(self._habits.get("types", {})) | dict(options.types)
        styles = by_source(self._habits.get("styles", {}))
        if len(present) > 1 and cells.separator != self._habits.get("separator"):
            # Another program wrote this file, perhaps with another decimal mark.
            styles = {name: style for name, style in styles.items() if style not in (".", ",")}
        return ColumnReader(replace(options, types=types), by_source(kinds), styles)

    def _feature_sources(self, names: list[str], cells: Cells, taken: set[str]) -> list[str]:
        present = [name for name in cells.frame.columns if name not in taken]
        if self._schema.named or set(names) <= set(present):
            return match_columns(names, present, "The model")
        if len(present) != self._schema.n_columns:
            raise ReadError(
                f"The model was fitted on {self._schema.n_columns:,} columns without names, and "
                f"the file has {len(present):,}: give just those, in order, or name them x0, x1..."
            )
        note("The model was fitted without column names, so the file's columns are taken in order")
        by_position = dict(zip(self._schema.names, present, strict=True))
        return [by_position[name] for name in names]

    def _compare_units(self, units: Mapping[str, str]) -> None:
        for name, source in self._source.items():
            if unit := units.get(source):
                before = self._habits.get("units", {}).get(name)
                if before is None:
                    note(f"Column {quoted(source)} is read without its unit, {quoted(unit)}")
                elif unit != before:
                    raise ReadError(
                        f"Column {quoted(source)} is in {quoted(unit)}, but the model learnt it in "
                        f"{quoted(before)}: convert it"
                    )

    def _note_bare_percentages(
        self, columns: Mapping[str, pl.Series], units: Mapping[str, str]
    ) -> None:
        """A workbook stores 12% as 0.12, and its CSV export writes 12%."""
        for name, unit in self._habits.get("units", {}).items():
            is_bare = name in columns and self._source[name] not in units
            if unit == "%" and is_bare and columns[name].count():
                note(
                    f"Column {quoted(self._source[name])} has no % sign, but had one in training: "
                    "the model takes 12, not 0.12, for 12%"
                )
