"""From cells to typed columns: choosing between readings, or asking the user to.

A column's style (its decimal mark or its date order) is what its own cells prove. Failing that,
it is what the user says, what the file's other columns prove, or what the training file used.
"""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from tercet.data.columns import BOOLEAN, CATEGORY, DATE, NUMBER
from tercet.io.reading.candidates import ANY_STYLE, Candidate, examine
from tercet.io.reading.cells import Cells
from tercet.io.reading.dates import may_be_days, narrowed
from tercet.io.reading.messages import ReadError, counted, note, quoted
from tercet.io.reading.names import match_columns
from tercet.io.reading.options import KIND_OF_TYPE, ReadOptions
from tercet.io.reading.text import blank_out, reconcile_spellings
from tercet.runtime.threads import parallel_map

STYLE_OPTION = {NUMBER: "--decimal", DATE: "--date-order"}
NOUNS = {NUMBER: "numbers", DATE: "dates", BOOLEAN: "true and false"}
# Text among numbers is taken for a slip if it is this rare, or has this few spellings.
RARE_SHARE, FEW_SPELLINGS = 0.1, 3
FEW_LEVELS = 12
THREADED_ROWS = 50_000


@dataclass
class ColumnReader:
    """Types one file, whole or in batches. It remembers the style and unit of each column."""

    options: ReadOptions
    expected: Mapping[str, str] = field(default_factory=dict)  # kinds, as a model has them
    training_styles: Mapping[str, str] = field(default_factory=dict)
    styles: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    def read(self, cells: Cells, names: Sequence[str]) -> pl.DataFrame:
        typed = match_columns(list(self.options.types), cells.frame.columns, "--type")
        forced = dict(zip(typed, map(KIND_OF_TYPE.get, self.options.types.values()), strict=True))
        kinds = {**cells.declared, **forced, **self.expected}

        def examined(column: pl.Series) -> Candidate:
            return examine(self._prepared(column, forced), kinds.get(column.name), self.options)

        columns = [cells.frame.get_column(name) for name in names]
        threads = None if cells.frame.height > THREADED_ROWS else 1
        candidates = parallel_map(examined, columns, threads)
        proven = {style for c in candidates if len(c.by_style) == 1 for style in c.by_style}
        results = []
        for name, candidate in zip(names, candidates, strict=True):
            if candidate.text is not None and name not in kinds and _is_text(name, candidate):
                candidate = Candidate(CATEGORY, {ANY_STYLE: candidate.text})
            _handle_strays(name, candidate, cells, name in forced, name in kinds)
            values = candidate.by_style[self._style(name, candidate, proven, cells)]
            if candidate.kind == DATE and name not in kinds:
                _note_short_years(cells.frame.get_column(name), values)
            if candidate.unit:
                self.units[name] = candidate.unit
            results.append(self._finished(values, cells.frame.get_column(name)))
        return pl.DataFrame(results)

    def _prepared(self, column: pl.Series, forced: Mapping[str, str | None]) -> pl.Series:
        """A column that its file has typed goes back to text where an option is about it."""
        if column.name not in forced and not self.options.missing:
            return column
        if column.dtype == pl.String or column.dtype.is_nested() or column.dtype == pl.Binary:
            return column
        is_number = column.dtype.is_numeric()
        if column.name in forced and not (is_number and forced[column.name] == NUMBER):
            return column.cast(pl.String)
        if self.options.missing and column.dtype in (pl.Categorical, pl.Enum):
            return column.cast(pl.String)
        return column

    def _finished(self, values: pl.Series, written: pl.Series) -> pl.Series:
        if self.options.missing and values.dtype.is_numeric():
            # By value, so that -999 also stands for -999.0.
            gaps = pl.Series(list(self.options.missing)).cast(pl.Float64, strict=False)
            values = blank_out(values, values.cast(pl.Float64).is_in(gaps.drop_nulls().to_list()))
        if values.dtype.is_float():
            return values.fill_nan(None) if math.isnan(values.sum()) else values
        if values.dtype == pl.Datetime and written.dtype != pl.Datetime:
            return narrowed(values)
        if values.dtype == pl.String and values.name not in self.expected:
            return reconcile_spellings(values, self.options.ignore_case)
        return values

    def _style(self, name: str, candidate: Candidate, proven: set[str], cells: Cells) -> str:
        styles = list(candidate.by_style)
        if styles == [ANY_STYLE]:
            return ANY_STYLE
        earlier = self.styles.get(name)
        if earlier is not None and earlier not in styles:
            raise ReadError(
                f"Column {quoted(name)} changes how it writes {NOUNS[candidate.kind]} after "
                f"{cells.place(0)}: correct it, or pass {STYLE_OPTION[candidate.kind]} {styles[0]}"
            )
        siblings = proven.intersection(styles)
        preferences = [
            styles[0] if len(styles) == 1 else earlier,
            "." if name in cells.with_points else None,
            self.options.decimal if candidate.kind == NUMBER else self.options.date_order,
            siblings.pop() if len(siblings) == 1 else None,
            self.training_styles.get(name),
        ]
        style = next((choice for choice in preferences if choice in styles), None)
        self.styles[name] = style or _customary_style(name, candidate, cells)
        return self.styles[name]


def _customary_style(name: str, candidate: Candidate, cells: Cells) -> str:
    """Where commas separate cells, points mark decimals. Dates have no such custom."""
    (first, one), (second, other) = list(candidate.by_style.items())[:2]
    row = one.ne_missing(other).arg_max() or 0
    cell = cells.frame.get_column(name)[row]
    doubt = f"Column {quoted(name)}, {cells.place(row)}: {quoted(cell)}"
    if candidate.kind == DATE:
        raise ReadError(
            f"{doubt} could be {one[row]:%d %B %Y} or {other[row]:%d %B %Y}: "
            f"pass --date-order {first} or --date-order {second}"
        )
    has_comma = "," in cell
    if cells.separator == "," and not has_comma:
        return "."
    if cells.separator == "," or (cells.separator not in (";", None) and not has_comma):
        note(f"{doubt} is read as {one[row]}; --decimal , would make it {other[row]}")
        return "."
    raise ReadError(f"{doubt} could be {one[row]} or {other[row]}: pass --decimal . or --decimal ,")


def _note_short_years(written: pl.Series, moments: pl.Series) -> None:
    row = moments.is_not_null().arg_max() or 0
    if written.dtype == pl.String and may_be_days(written[row : row + 1]) and may_be_days(written):
        note(
            f"Column {quoted(written.name)}: {quoted(written[row])} is read as "
            f"{moments[row]:%B %Y}; if it is a day, pass --type {_typed_as(written.name, 'text')}"
        )


def _typed_as(name: str, kind: str) -> str:
    return shlex.quote(f"{name}={kind}")


def _is_text(name: str, candidate: Candidate) -> bool:
    """Whether a mixed column is plainly text, as ticket numbers are, or the levels 1, 2, 3+."""
    assert candidate.text is not None and candidate.strays is not None
    values = next(iter(candidate.by_style.values())).drop_nulls()
    strays = candidate.text.gather(candidate.strays)
    share, levels = len(strays) / (len(strays) + len(values)), values.n_unique()
    has_few_spellings = strays.n_unique() <= FEW_SPELLINGS
    if share > 0.5 and not (has_few_spellings and levels > 2 * FEW_LEVELS):
        return True
    is_level = len(strays) > 1 and share >= 0.01 and levels <= min(FEW_LEVELS, len(values) / 2)
    is_slip = (share <= RARE_SHARE or has_few_spellings) and not is_level
    if is_slip and (share <= RARE_SHARE or not candidate.unit.isalpha()):
        return False
    note(
        f"Column {quoted(name)} mixes {NOUNS[candidate.kind]} with text such as "
        f"{quoted(strays[0])}, and is read as text; --missing or --type can change that"
    )
    return True


def _handle_strays(
    name: str, candidate: Candidate, cells: Cells, is_forced: bool, is_known: bool
) -> None:
    if candidate.text is None or candidate.strays is None:
        return
    row, noun = candidate.strays[0], NOUNS[candidate.kind]
    cell, count = candidate.text[row], len(candidate.strays)
    fault = f"Column {quoted(name)} holds {noun}, but {cells.place(row)} has {quoted(cell)}"
    if is_forced:
        note(f"{fault}: {counted(count, 'such cell')} read as missing")
        return
    cures = [f"--missing {shlex.quote(cell)} if it marks a gap"] if len(cell) < 60 else []
    if cells.separator or not cells.declared:
        what = "a row of units" if row == 0 and not is_known else "not a row of data"
        cures.append(f"--skip {cells.lines[row]} if it is {what}")
    if candidate.kind != BOOLEAN:
        cures.append(f"--type {_typed_as(name, candidate.kind)} to make all such cells gaps")
    if not is_known:
        cures.append(f"--type {_typed_as(name, 'text')}")
    others = f" (one of {count:,} such cells)" if count > 1 else ""
    raise ReadError(f"{fault}{others}: correct it, or pass {', or '.join(cures)}")
