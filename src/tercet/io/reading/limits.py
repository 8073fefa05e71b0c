"""Limits far above real use, which stop a damaged or hostile file before it fills memory."""

from tercet.io.reading.messages import ReadError

MAX_COLUMNS = 100_000
MAX_LINE_BYTES = 1 << 26
MAX_SPARSE_COLUMNS = 1 << 26
MAX_SHEET_CELLS = 100_000_000  # in the rectangle from A1 to the farthest cell
# A file may grow to this many bytes or cells, or by this factor if that is more.
FREE_GROWTH = 1 << 28
MAX_GROWTH_FACTOR = 250


def check_columns(count: int, limit: int = MAX_COLUMNS) -> None:
    if count > limit:
        raise ReadError(f"The table has {count:,} columns, and the limit is {limit:,}")


def check_growth(unpacked: int, packed: int, unit: str, cure: str) -> None:
    limit = max(FREE_GROWTH, MAX_GROWTH_FACTOR * packed)
    if unpacked > limit:
        raise ReadError(
            f"The file unpacks to more than {limit:,} {unit}, the limit for its size: {cure}"
        )
