"""Exact Shapley values of a forest's summed answers, by the user's columns."""

import contextlib
import functools
import itertools
import weakref

import numpy as np

from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.inspection.rows import dense_features
from tercet.inspection.tree_integrals import LANES, Game, Work, add_shapley_values, new_work
from tercet.inspection.tree_paths import Path, Trees, new_path, survey
from tercet.runtime.threads import check_cancelled, parallel_ranges, usable_cores
from tercet.trees.forest import Forest

VISITS_PER_CALL = 1 << 17  # of a vector of rows to a node
FEW_VISITS = 1 << 11  # which do not repay a second thread
# Quadrature's error falls as exp(-2 points² / players), so for long paths this many times the
# root of the players leave only rounding.
POINTS_PER_ROOT = 4.5


@functools.cache
def _gauss_legendre(n_points: int) -> np.ndarray:
    """The points in (0, 1), and their weights."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.array([points + 1, weights]) / 2


def _rules(most_met: np.ndarray) -> tuple[np.ndarray, ...]:
    """The quadrature fields of `Game`, for trees with so many players on one path."""
    needed = np.minimum(most_met / 2, POINTS_PER_ROOT * np.sqrt(most_met))
    n_points = np.ceil(needed).clip(1).astype(np.int64)
    sizes, rule = np.unique(n_points, return_inverse=True)
    points, weights = np.hstack([np.empty((2, 0)), *map(_gauss_legendre, sizes.tolist())])
    return n_points, (np.cumsum(sizes) - sizes)[rule], points, weights


class TreeShapley:
    """Explains the forest's outputs times `mix`, a matrix. Only `columns` get a share."""

    def __init__(
        self, forest: Forest, mix: np.ndarray, schema: Schema, background: Table | None
    ) -> None:
        values, used = forest.values, forest.used_features
        if values.shape[1] == len(mix) > mix.shape[1]:  # mixing first leaves fewer outputs to sum
            values, mix = np.einsum("ik,ko->io", values, mix, order="C"), np.eye(mix.shape[1])
        slot_of, player_of = np.full((2, schema.n_features), -1)
        slot_of[used] = np.arange(len(used))
        owners = schema.column_of_feature[used]
        self.columns, player_of[used] = np.unique(owners, return_inverse=True)
        self._width = len(self.columns) + 1  # of a row's sums, for each output
        links = forest.tree_start, forest.tree_output, forest.set_start, forest.set_codes
        trees = Trees(forest.nodes, forest.cover, values, *links, slot_of, player_of)

        most_met = np.zeros(forest.n_trees, np.int64)
        most_splits = int(np.diff(forest.tree_start).max(initial=0)) // 2
        self._depth = survey(trees, new_path(most_splits, len(self.columns)), most_met)
        absent = (
            np.empty((0, len(used))) if background is None else dense_features(background, used)
        )
        self._game, n_tours = Game(trees, absent, *_rules(most_met)), max(1, len(absent))
        self._mix = mix / n_tours
        self._only_scales = np.array_equal(mix, mix[0, 0] * np.eye(len(mix)))

        visits = forest.tree_start * n_tours
        firsts = np.unique(visits[:-1] // VISITS_PER_CALL, return_index=True)[1].tolist()
        self._batches = list(itertools.pairwise([*firsts, forest.n_trees]))
        self._visits = int(visits[-1]) + self._width * len(mix)
        self._spare: list[tuple[Path, Work]] = []

    def __call__(self, table: Table, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Rows by `columns` by outputs, and the base value of each output."""
        cells, out = table.cells, np.zeros((table.n_rows, self._width, len(self._mix)))

        def explain_rows(start: int, stop: int) -> None:
            path, work = self._scratch()
            for batch in self._batches:
                check_cancelled()
                add_shapley_values(self._game, path, work, cells, (start, stop), batch, out)
            self._spare.append((path, work))

        even_share = max(table.n_rows // (4 * LANES * usable_cores()), FEW_VISITS // self._visits)
        n_vectors = max(1, min(even_share, VISITS_PER_CALL // self._visits))
        parallel_ranges(explain_rows, table.n_rows, LANES * n_vectors, n_jobs)
        if self._only_scales:
            out *= self._mix[0, 0]
        else:
            out = np.einsum("rpk,ko->rpo", out, self._mix)
        return out[:, :-1], out[0, -1]

    def _scratch(self) -> tuple[Path, Work]:
        with contextlib.suppress(IndexError):
            return self._spare.pop()
        n_points, n_slots = int(self._game.n_points.max(initial=1)), self._game.background.shape[1]
        work = new_work(self._depth, n_points, n_slots, self._width, len(self._mix))
        return new_path(self._depth, len(self.columns)), work


_latest: weakref.WeakKeyDictionary[Forest, tuple[bytes, TreeShapley]] = weakref.WeakKeyDictionary()


def by_cover(forest: Forest, mix: np.ndarray, schema: Schema) -> TreeShapley:
    """Without a background. It is kept, as setting it up takes longer than explaining one row."""
    kept = _latest.get(forest)
    if kept is None or kept[0] != mix.tobytes():
        kept = _latest[forest] = mix.tobytes(), TreeShapley(forest, mix, schema, None)
    return kept[1]
