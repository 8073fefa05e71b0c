"""Background rows from what a model stores, for when the caller gives none.

Models keep no sample of their training rows, but they keep traces of them. In order of preference:
trees' covers, which tell how the rows were spread; support vectors; and the columns' means.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from tercet.auto.estimators import AutoClassifier, AutoRegressor
from tercet.data.columns import BOOLEAN, CATEGORY
from tercet.data.design import Design
from tercet.data.schema import Schema
from tercet.data.table import Table
from tercet.ensemble.adaboost.base import AdaBoost
from tercet.ensemble.bagging import BaggingClassifier, BaggingRegressor
from tercet.ensemble.columns import narrowed_schema
from tercet.ensemble.members import Rows, is_ours
from tercet.ensemble.named import NamedEnsemble
from tercet.inspection.made_rows import MadeRows
from tercet.inspection.rows import features_of, first_features, some_of
from tercet.inspection.terms import passed_design
from tercet.trees.forest import BY_SET, FLAG_BITS, LEAF, Forest

MOST_TREES = 16  # that shape one row
WIDE = 1000  # from this many columns on, the means would fill a sparse row too much


def _members(model: Any, columns: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    if isinstance(model, BaggingClassifier | BaggingRegressor):
        seen = [columns[own] for own in model.estimators_features_]
        return list(zip(model.estimators_, seen, strict=True))
    members = []
    if isinstance(model, NamedEnsemble):
        members = [m for ms in getattr(model, "models_", [model.estimators_]) for m in ms]
    elif isinstance(model, AdaBoost) and model.forest_ is None:
        members = model.members_
    elif isinstance(model, AutoClassifier | AutoRegressor):
        members = [part.warp or part.model for member in model.members_ for part in member.parts]
    return [(member, columns) for member in members]


def _traces(model: Any, schema: Schema, columns: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """The forests, designs and kernel machines in a model, each with the features that it sees.

    None stands for a part that tells nothing, such as another library's.
    """
    features = features_of(schema, columns)
    if isinstance(design := getattr(model, "design", None), Design):
        yield design, features
    elif not is_ours(model) or model.schema_ != narrowed_schema(schema, columns):
        yield None, features
    elif (forest := getattr(model, "forest_", None)) is not None:
        yield forest, features
    elif hasattr(model, "design_"):
        yield model.design_, features
        if model.design_ is not None and len(getattr(model, "support_", ())):
            yield model, features
    else:
        if getattr(model, "passthrough", False) and hasattr(model.final_estimator_, "design_"):
            yield passed_design(model), features
        for member, seen in _members(model, columns):
            yield from _traces(member, schema, seen)


def stand_ins(model: Any, rows: Rows, count: int) -> Rows | None:
    """`count` rows, or None if the model tells nothing. They follow from the model alone, except
    that a foreign member gets values from `rows` in the columns that ours have no mean of.
    """
    schema, random = rows.schema, np.random.default_rng(0)
    traces = list(_traces(model, schema, np.arange(schema.n_columns)))
    known = [(trace, features) for trace, features in traces if trace is not None]
    if traces and not known:
        return None
    if len(known) < len(traces):
        cells = np.array(rows.take(np.linspace(0, rows.n_rows - 1, count).astype(int)).matrix())
    else:
        cells = np.zeros((count, schema.n_features))
    if not (rows.is_sparse and schema.n_columns >= WIDE):
        for trace, features in known:
            if isinstance(trace, Design):
                cells[:, features] = trace.fill
    _draw_levels(cells, schema, random)
    forests = [pair for pair in known if isinstance(pair[0], Forest)]
    machines = [pair for pair in known if hasattr(pair[0], "support_")]
    if forests:
        _follow_covers(cells, forests, schema, random)
    else:
        for machine, features in machines:
            cells[:, features] = _support_rows(machine, count, random)
    left_out = [j for j, c in enumerate(schema.described) if c.kind == CATEGORY and not c.levels]
    cells[:, first_features(schema)[left_out]] = np.nan  # as in every row that is explained
    return MadeRows(Table(schema, cells), rows.source)


def _even_draws(count: int, width: int, random: np.random.Generator) -> np.ndarray:
    """Columns that each cover (0, 1) evenly, in orders of their own."""
    return random.permuted(np.tile((np.arange(count)[:, None] + 0.5) / count, width), axis=0)


def _draw_levels(cells: np.ndarray, schema: Schema, random: np.random.Generator) -> None:
    """Gives categories all their levels alike, and turns a boolean's mean into 0s and 1s."""
    categories = np.flatnonzero(schema.n_levels)
    draws = _even_draws(len(cells), len(categories), random)
    cells[:, categories] = np.floor(draws * schema.n_levels[categories])
    flags = first_features(schema)[[j for j, c in enumerate(schema.described) if c.kind == BOOLEAN]]
    cells[:, flags] = _even_draws(len(cells), len(flags), random) < cells[:, flags]


def _support_rows(machine: Any, count: int, random: np.random.Generator) -> np.ndarray:
    """Some support vectors, turned back from the design's outputs into features."""
    design, n_vectors = machine.design_, len(machine.support_)
    vectors = machine.support_vectors_[np.resize(some_of(n_vectors, count, random), count)]
    vectors = vectors.toarray() if sparse.issparse(vectors) else vectors
    first, n_levels, owner = (
        design.first_output,
        design.schema.n_levels,
        design.schema.column_of_feature,
    )
    cells = vectors[:, first[:-1]] * (1 if design.scale is None else design.scale)
    cells += 0 if design.centre is None else design.centre
    for feature in np.flatnonzero(n_levels):
        codes = vectors[:, first[feature] : first[feature + 1]]
        cells[:, feature] = np.where(codes.any(axis=1), codes.argmax(axis=1), np.nan)
    for feature, is_gap in zip(design.flagged, vectors[:, first[-1] :].T > 0, strict=True):
        cells[np.ix_(is_gap, owner == owner[feature])] = np.nan
    return cells


def _follow_covers(
    cells: np.ndarray,
    forests: list[tuple[Forest, np.ndarray]],
    schema: Schema,
    random: np.random.Generator,
) -> None:
    """Moves each row just enough to take, in several trees, a path that is drawn by cover."""
    trees = [(*pair, root) for pair in forests for root in pair[0].tree_start[:-1].tolist()]
    for row, quantiles in zip(
        cells, _even_draws(len(cells), schema.n_features, random), strict=True
    ):
        sketch = _Sketch(row, quantiles, schema.n_levels, random)
        # The first tree leads, because AdaBoost's later ones count reweighted rows.
        for tree in 0, *some_of(len(trees), MOST_TREES, random):
            sketch.descend(*trees[tree])


class _Sketch:
    """A row whose values are narrowed split by split. Earlier choices bind later ones.

    Each feature aims at one of its quantiles in all the trees, so that their choices agree.
    """

    def __init__(
        self,
        row: np.ndarray,
        quantiles: np.ndarray,
        n_levels: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        self.row, self.quantiles, self.n_levels, self.random = row, quantiles, n_levels, random
        self.ranges: dict[int, tuple[float, float]] = {}
        self.levels: dict[int, np.ndarray] = {}

    def descend(self, forest: Forest, features: np.ndarray, at: int) -> None:
        aims: dict[int, float] = {}  # quantiles among the rows that reach this node
        while not (test := int(forest.nodes["test"][at])) & LEAF:
            threshold, child, _ = forest.nodes[at].item()
            feature, left = int(features[test >> FLAG_BITS]), at + child
            share = forest.cover[left] / (forest.cover[left : left + 2].sum() or 1)
            if test & BY_SET:
                wants_left = self.random.random() < share
                goes_left = self._narrow_levels(feature, forest.codes_in_set(at), wants_left)
            else:
                aim = aims.get(feature, self.quantiles[feature])
                goes_left = self._narrow_range(feature, threshold, aim < share)
                low, width = (0, share) if goes_left else (share, 1 - share)
                aims[feature] = min(max((aim - low) / (width or 1), 0), 1)
            at = left + (not goes_left)

    def _narrow_range(self, feature: int, threshold: float, wants_left: bool) -> bool:
        low, high = self.ranges.get(feature, (-np.inf, np.inf))
        if not low < threshold < high:
            return threshold >= high
        low, high = self.ranges[feature] = (low, threshold) if wants_left else (threshold, high)
        self.row[feature] = np.fmin(np.fmax(self.row[feature], np.nextafter(low, np.inf)), high)
        return wants_left

    def _narrow_levels(self, feature: int, codes: np.ndarray, wants_left: bool) -> bool:
        levels = self.levels.get(feature, np.arange(self.n_levels[feature]))
        is_left = np.isin(levels, codes, kind="table")
        goes_left = bool(is_left.all() or (wants_left and is_left.any()))
        self.levels[feature] = levels = levels[is_left == goes_left]
        self.row[feature] = levels[self.random.integers(len(levels))]
        return goes_left
