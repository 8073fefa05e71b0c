"""Column names: making them from a header row, and finding one however it is typed."""

import difflib
import unicodedata
from collections.abc import Sequence

from tercet.io.reading.limits import check_columns
from tercet.io.reading.messages import ReadError, listed, quoted


def loose(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def usable(name: str) -> str:
    """Polars takes ^...$ for a pattern. A space ends that, and names still match with it."""
    return f"{name} " if name.startswith("^") and name.endswith("$") else name


def placeholder(position: int) -> str:
    """The name of a column that has none."""
    return f"column_{position + 1}"


def column_names(cells: Sequence[str], rename_duplicates: bool) -> list[str]:
    check_columns(len(cells))
    given = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    given = [usable(name) or placeholder(position) for position, name in enumerate(given)]
    names, taken = [], set(given)
    first_position: dict[str, int] = {}
    for position, name in enumerate(given):
        if (first := first_position.setdefault(name, position)) != position:
            if not rename_duplicates:
                raise ReadError(
                    f"Columns {first + 1} and {position + 1} are both named {quoted(name)}: "
                    "rename one, or pass --rename-duplicates"
                )
            while name in taken:
                name += f"_{position + 1}"
            taken.add(name)
        names.append(name)
    return names


def match_columns(wanted: Sequence[str], columns: Sequence[str], asker: str) -> list[str]:
    """The column that each name means. Case, spaces and _ may differ where only one column fits."""
    exact = set(columns)
    if exact.issuperset(wanted):
        return list(wanted)
    spoken_for = exact.intersection(wanted)
    by_spelling: dict[str, list[str]] = {}
    for column in columns:
        by_spelling.setdefault(loose(column), []).append(column)
    found, absent = [], []
    for name in wanted:
        fits = [name] if name in exact else by_spelling.get(loose(name), [])
        if len(fits) > 1:
            raise ReadError(f"{asker} names {quoted(name)}, which could be any of {listed(fits)}")
        if fits and (fits[0] == name or fits[0] not in spoken_for):
            found += fits
            spoken_for.update(fits)
        else:
            absent.append(name)
    if absent:
        spare = [column for column in columns if column not in spoken_for]
        close = difflib.get_close_matches(absent[0], spare[:1000], n=1)
        advice = f"did you mean {quoted(close[0])}?" if close else f"it has {listed(columns, 12)}"
        raise ReadError(
            f"{asker} needs the column {listed(absent)}, which the file lacks: {advice}"
        )
    return found
