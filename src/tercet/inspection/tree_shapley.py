"""Exact Shapley values of a forest's summed answers, by the user's columns."""

import functools
import itertools

import numpy as np

from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.inspection.rows import dense_features
from tercet.inspection.tree_integrals import LANES, Game, add_shapley_values, new_work
from tercet.inspection.tree_paths import Trees, new_path, survey
from tercet.runtime.threads import check_cancelled, parallel_ranges, thread_count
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
        # Leaves that answer for every output are mixed beforehand, which leaves fewer to sum.
        is_whole = forest.values.shape[1] == len(mix)
        values = (
            np.einsum("ik,ko->io", forest.values, mix, order="C") if is_whole else forest.values
        )
        self._mix, self._n_outputs = (None, mix.shape[1]) if is_whole else (mix, len(mix))

        used = forest.used_features
        slot_of, player_of = np.full((2, schema.n_features), -1)
        slot_of[used] = np.arange(len(used))
        self.columns, player_of[used] = np.unique(
            schema.column_of_feature[used], return_inverse=True
        )
        links = forest.tree_start, forest.tree_output, forest.set_start, forest.set_codes
        trees = Trees(forest.nodes, forest.cover, values, *links, slot_of, player_of)

        most_met = np.zeros(forest.n_trees, np.int64)
        most_splits = int(np.diff(forest.tree_start).max(initial=0)) // 2
        self._depth = survey(trees, new_path(most_splits, len(self.columns)), most_met)
        absent = (
            np.empty((0, len(used))) if background is None else dense_features(background, used)
        )
        self.width = len(self.columns) + 1  # of a row's scratch, per output
        self._game = Game(trees, absent, *_rules(most_met))

    def __call__(self, table: Table, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Rows by `columns` by outputs, and the base value of each output."""
        game, cells, n_players = self._game, table.cells, len(self.columns)
        out = np.zeros((table.n_rows, n_players + 1, self._n_outputs))
        n_tours = max(1, len(game.background))
        visits = game.trees.tree_start * n_tours
        firsts = np.unique(visits[:-1] // VISITS_PER_CALL, return_index=True)[1].tolist()
        batches = list(itertools.pairwise([*firsts, len(game.n_points)]))
        sizes = self._depth, int(game.n_points.max(initial=1)), game.background.shape[1]

        def explain_rows(start: int, stop: int) -> None:
            path, work = new_path(self._depth, n_players), new_work(*sizes, *out.shape[1:])
            for batch in batches:
                check_cancelled()
                add_shapley_values(game, path, work, cells, (start, stop), batch, out)

        per_vector = int(visits[-1]) + out[0].size
        even_share = table.n_rows // (4 * LANES * thread_count(n_jobs))
        n_vectors = np.clip(even_share, FEW_VISITS // per_vector, VISITS_PER_CALL // per_vector)
        parallel_ranges(explain_rows, table.n_rows, LANES * max(1, int(n_vectors)), n_jobs)
        if self._mix is not None:
            out = _mixed(out, self._mix)
        if n_tours > 1:
            out /= n_tours
        return out[:, :-1], out[0, -1]


def _mixed(values: np.ndarray, mix: np.ndarray) -> np.ndarray:
    is_identity = np.array_equal(mix, np.eye(len(mix)))
    return values if is_identity else np.einsum("rpk,ko->rpo", values, mix)
