"""The table of the models that an automatic fit tried."""

from typing import Any

FIELDS = ("model", "score", "std_error", "seconds", "weight")


class Leaderboard(list[dict[str, Any]]):
    """A list of dicts, best first, that prints as a table. Any data frame can be made of it."""

    def __repr__(self) -> str:
        rows = [FIELDS, *map(_cells, self)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                [name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:], strict=True)]
            ).rstrip()
            for name, *numbers in rows
        ]
        return "\n".join(lines)


def _cells(entry: dict[str, Any]) -> tuple[str, ...]:
    name, score, error, seconds, weight = (entry[field] for field in FIELDS)
    spread = f"{error:.0f}" if 100 <= error < 1e6 else f"{error:.2g}"
    shown = f"{score:.0f}" if 1e4 <= abs(score) < 1e9 else f"{score:#.5g}"
    return name, shown, spread, f"{seconds:.2f}", f"{weight:.2f}" if weight else ""
