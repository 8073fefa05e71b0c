"""Which rows each member of a forest or a bag sees. A member's sample follows from its seed."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tercet.data.dataset import Dataset
from tercet.data.stored import Stored, require, require_array, require_indices
from tercet.data.table import NO_FLOATS, NO_INTEGERS
from tercet.runtime.compiler import kernel
from tercet.runtime.random import below, scramble, uniform

MOST_DRAWS = 2**31


def member_seeds(seed: int, members: range) -> np.ndarray:
    """A member's seed depends on its position, but not on how many others there are."""
    words = np.random.SeedSequence(seed).generate_state(members.stop, np.uint64)
    return (words[members.start :] >> np.uint64(2)).astype(np.int64)


@kernel
def _draw(
    seeds: np.ndarray,
    n_draws: int,
    replace: bool,
    cumulative: np.ndarray,
    guide: np.ndarray,
    stream: np.ndarray,
    counts: np.ndarray,
) -> None:
    n_rows = counts.shape[1]
    for member in range(len(seeds)):
        stream[0] = scramble(~seeds[member])
        if not replace:
            wanted: Any = n_draws
            for row in range(n_rows):
                is_drawn = below(stream, n_rows - row) < wanted
                counts[member, row], wanted = is_drawn, wanted - is_drawn
            continue
        for _ in range(n_draws):
            drawn = below(stream, n_rows)
            if len(guide):
                point, drawn = drawn + uniform(stream), guide[drawn]
                while cumulative[drawn] <= point and drawn + 1 < n_rows:
                    drawn += 1
            counts[member, drawn] += 1


@dataclass(frozen=True, eq=False)
class Sampler(Stored):
    n_rows: int
    n_draws: int
    replace: bool
    odds: np.ndarray | None  # of each row being drawn, with replacement
    source_rows: np.ndarray | None  # where the rows are in the caller's X
    checksum: int  # tells whether a later fit has the same targets and weights

    @classmethod
    def of(cls, data: Dataset, max_samples: Any, replace: bool) -> Sampler:
        """`max_samples` is a count, a share of the rows, or None for as many as there are."""
        n_rows = data.n_rows
        is_count = isinstance(max_samples, Integral)
        n_draws = int(max_samples) if is_count else max(1, int((max_samples or 1) * n_rows))
        if n_draws > (MOST_DRAWS if replace else n_rows):
            raise ValueError(f"max_samples={max_samples} is too many for the {n_rows} rows of X")
        odds = data.weights if replace else None
        checksum = zlib.crc32(data.y.data, 0 if odds is None else zlib.crc32(odds.data))
        return cls(n_rows, n_draws, bool(replace), odds, data.source_rows, checksum)

    def draws_as(self, other: Sampler | None) -> bool:
        names = "n_rows", "n_draws", "replace", "checksum"
        return all(getattr(self, name) == getattr(other, name, None) for name in names)

    @cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray]:
        """Running odds that end at `n_rows`, and the first row past each whole number."""
        if self.odds is None:
            return NO_FLOATS, NO_INTEGERS
        cumulative = np.cumsum(self.odds / self.odds.max())
        cumulative *= self.n_rows / cumulative[-1]
        return cumulative, np.searchsorted(cumulative[:-1], np.arange(self.n_rows), "right")

    def counts(self, seeds: ArrayLike) -> np.ndarray:
        """Members by rows: how often the row is drawn."""
        seeds = np.array(seeds)
        counts, stream = np.zeros((len(seeds), self.n_rows)), np.zeros(1, np.uint64)
        _draw(seeds, self.n_draws, self.replace, *self._lookup, stream, counts)
        return counts

    def check_state(self) -> None:
        sizes_fit = all(type(n) is int and 0 < n <= MOST_DRAWS for n in (self.n_rows, self.n_draws))
        require(sizes_fit and type(self.replace) is bool, "the sample's size is invalid")
        if self.odds is not None:
            require_array(self.odds, "odds", np.float64, self.n_rows)
            require_indices(self.odds, "a row's odds", np.inf)
        if self.source_rows is not None:
            require_array(self.source_rows, "source_rows", np.int64, self.n_rows)
