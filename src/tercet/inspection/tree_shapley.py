"""Exact Shapley values of a forest's summed answers, by the user's columns."""

import contextlib
import functools
import math
import weakref
from dataclasses import replace

import numpy as np

from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.inspection.rows import dense_features
from tercet.inspection.tree_integrals import LANES, Game, Work, add_shapley_values, new_work
from tercet.inspection.tree_paths import Path, Trees, new_path, survey
from tercet.inspection.tree_sweeps import POINTS, Sweep, new_sweep, sweep_rows
from tercet.runtime.threads import check_cancelled, parallel_ranges, usable_cores
from tercet.trees.forest import MISSING_BOTH, Forest

VISITS_PER_CALL = 1 << 17  # of a vector of rows to a node
FEW_VISITS = 1 << 11  # which do not repay a second thread
MOST_SWEEPS, MOST_SWEPT_NODES = 4, 1 << 18  # rows times a leaf's values; in one tree
# Quadrature's error falls as exp(-2 points² / players), so for long paths this many times the
# root of the players leave only rounding.
POINTS_PER_ROOT = 4.5


@functools.cache
def _gauss_legendre(n_points: int) -> np.ndarray:
    """The points in (0, 1), and their weights."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.array([points + 1, weights]) / 2


def _rules(most_met: np.ndarray, multiple: int) -> tuple[np.ndarray, ...]:
    """The quadrature fields of `Game`, for trees with so many players on one path."""
    needed = np.minimum(most_met / 2, POINTS_PER_ROOT * np.sqrt(most_met))
    n_points = multiple * np.ceil(needed / multiple).clip(1).astype(np.int64)
    sizes, rule = np.unique(n_points, return_inverse=True)
    points, weights = np.hstack([np.empty((2, 0)), *map(_gauss_legendre, sizes.tolist())])
    return n_points, (np.cumsum(sizes) - sizes)[rule], points, weights


class _Solver:
    """A forest made ready for the kernels, whatever the rows and the background.

    Its sums are rows by players and then the base value, by outputs before the `mix`.
    """

    def __init__(self, forest: Forest, mix: np.ndarray, schema: Schema) -> None:
        values, used = forest.values, forest.used_features
        if values.shape[1] == len(mix) > mix.shape[1]:  # mixing first leaves fewer outputs to sum
            values, mix = np.einsum("ik,ko->io", values, mix, order="C"), np.eye(mix.shape[1])
        slot_of, player_of = np.full((2, schema.n_features), -1)
        slot_of[used] = np.arange(len(used))
        owners = schema.column_of_feature[used]
        self.columns, player_of[used] = np.unique(owners, return_inverse=True)
        self.features, self._mix = used, mix
        self._only_scales = np.array_equal(mix, mix[0, 0] * np.eye(len(mix)))
        self._shape = len(self.columns) + 1, len(mix)  # of a row's sums

        links = forest.tree_start, forest.tree_output, forest.set_start, forest.set_codes
        earlier = np.zeros(len(forest.nodes), np.int32)
        trees = Trees(forest.nodes, forest.cover, values, *links, slot_of, player_of, earlier)
        most_met = np.zeros(forest.n_trees, np.int64)
        self._largest = int(np.diff(forest.tree_start).max(initial=1))
        self._depth = survey(trees, new_path(self._largest // 2, len(self.columns)), most_met)
        nobody, is_crisp = np.empty((0, len(used))), not forest.has(MISSING_BOTH).any()
        self._game = Game(trees, nobody, False, *_rules(most_met, 1))
        self._swept_game = Game(trees, nobody, False, *_rules(most_met, POINTS))
        self._background_game = Game(trees, nobody, is_crisp, *_rules(most_met * (not is_crisp), 1))
        self._spare_work: list[tuple[Path, Work]] = []
        self._spare_sweeps: list[Sweep] = []

    def mixed(self, sums: np.ndarray) -> np.ndarray:
        if not self._only_scales:
            return np.einsum("rpk,ko->rpo", sums, self._mix)
        sums *= self._mix[0, 0]
        return sums

    def by_cover(self, table: Table, n_jobs: int | None) -> np.ndarray:
        n_sweeps = table.n_rows * self._game.trees.values.shape[1]
        if n_sweeps > MOST_SWEEPS or self._largest > MOST_SWEPT_NODES:
            return self._tour(self._game, table, n_jobs)
        sums, sweep = np.zeros((table.n_rows, *self._shape)), self._sweep()
        for batch in self._batches(1):
            check_cancelled()
            sweep_rows(self._swept_game, sweep, table.cells, batch, sums)
        self._spare_sweeps.append(sweep)
        return sums

    def against(self, references: np.ndarray, table: Table, n_jobs: int | None) -> np.ndarray:
        """The mean over the `references`, which are rows by `features`."""
        sums = self._tour(replace(self._background_game, background=references), table, n_jobs)
        sums /= len(references)
        return sums

    def _tour(self, game: Game, table: Table, n_jobs: int | None) -> np.ndarray:
        cells, sums = table.cells, np.zeros((table.n_rows, *self._shape))
        n_tours = max(1, len(game.background))

        def explain_rows(start: int, stop: int) -> None:
            path, work = self._work()
            for batch in self._batches(n_tours):
                check_cancelled()
                add_shapley_values(game, path, work, cells, (start, stop), batch, sums)
            self._spare_work.append((path, work))

        visits = len(game.trees.nodes) * n_tours + math.prod(self._shape)
        even_share = max(table.n_rows // (4 * LANES * usable_cores()), FEW_VISITS // visits)
        n_vectors = max(1, min(even_share, VISITS_PER_CALL // visits))
        parallel_ranges(explain_rows, table.n_rows, LANES * n_vectors, n_jobs)
        return sums

    def _batches(self, n_tours: int) -> list[tuple[int, int]]:
        """Ranges of trees, each for one call."""
        count, step = len(self._game.n_points), 1 + VISITS_PER_CALL // (self._largest * n_tours)
        return [(first, min(first + step, count)) for first in range(0, count, step)]

    def _work(self) -> tuple[Path, Work]:
        with contextlib.suppress(IndexError):
            return self._spare_work.pop()
        n_points = int(self._game.n_points.max(initial=1))
        work = new_work(self._depth, n_points, len(self.features), *self._shape)
        return new_path(self._depth, len(self.columns)), work

    def _sweep(self) -> Sweep:
        with contextlib.suppress(IndexError):
            return self._spare_sweeps.pop()
        return new_sweep(self._largest, len(self.features), *self._shape)


# Kept, because setting one up takes longer than explaining a row.
_solvers: weakref.WeakKeyDictionary[Forest, tuple[bytes, _Solver]] = weakref.WeakKeyDictionary()


class TreeShapley:
    """Explains the forest's outputs times `mix`, a matrix. Only `columns` get a share."""

    def __init__(
        self, forest: Forest, mix: np.ndarray, schema: Schema, background: Table | None
    ) -> None:
        kept = _solvers.get(forest)
        if kept is None or kept[0] != mix.tobytes():
            kept = _solvers[forest] = mix.tobytes(), _Solver(forest, mix, schema)
        self._solver, self._background, self.columns = kept[1], background, kept[1].columns

    def __call__(self, table: Table, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Rows by `columns` by outputs, and the base value of each output."""
        solver, background = self._solver, self._background
        if background is None:
            sums = solver.by_cover(table, n_jobs)
        elif table.n_rows * math.ceil(background.n_rows / LANES) < background.n_rows:
            rows = dense_features(table, solver.features)
            sums = np.array([self._by_symmetry(row, background, n_jobs) for row in rows])
        else:
            sums = solver.against(dense_features(background, solver.features), table, n_jobs)
        sums = solver.mixed(sums)
        return np.ascontiguousarray(sums[:, :-1]), sums[0, -1]

    def _by_symmetry(self, row: np.ndarray, background: Table, n_jobs: int | None) -> np.ndarray:
        """Swapping row and reference negates the values, so the background can fill vectors."""
        swapped = self._solver.against(row[None], background, n_jobs).mean(axis=0)
        return np.vstack([-swapped[:-1], swapped.sum(axis=0)])
