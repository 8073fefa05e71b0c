"""The binned features that the trees grow on: the table's own, then its target statistics."""

from dataclasses import dataclass, replace

import numpy as np

from tercet.boosting.recipe import Recipe
from tercet.boosting.statistics import level_statistics
from tercet.data.binned import Binned, apply_bins, padded
from tercet.data.bins import Bins, learn_bins
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce
from tercet.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Inputs:
    schema: Schema
    bins: Bins  # a statistic's rule is each level's bin
    binned: Binned  # training rows, padding, validation rows
    source: np.ndarray  # per feature: the schema's feature
    output: np.ndarray  # per feature: the one output that it serves, or -1

    @property
    def is_category(self) -> np.ndarray:
        """Whether the bins have no order."""
        return self.bins.is_category & (self.output < 0)


def _bin_root(root: Dataset, recipe: Recipe, bins: Bins | None) -> tuple[Bins, Binned]:
    bins = bins or learn_bins(root.table, root.repeats, recipe.max_bins, recipe.n_jobs)
    return bins, apply_bins(root.table, bins, recipe.n_jobs)


def use_binned(data: Dataset, bins: Bins, binned: Binned) -> None:
    """For a worker that keeps only its binned rows: fits with these `bins` will use them."""
    data.shared(("bins", bins), lambda root: (bins, binned))


def prepare_inputs(
    data: Dataset, validation: Dataset | None, recipe: Recipe, bins: Bins | None, reduce: Reduce
) -> Inputs:
    """`bins` are those that a cluster has agreed on. Otherwise all views share their root's."""
    key = "bins", bins or recipe.max_bins
    learned, whole = data.shared(key, lambda root: _bin_root(root, recipe, bins))

    def binned_rows(part: Dataset) -> Binned:
        if part.root is not data.root:
            return apply_bins(part.table, learned, recipe.n_jobs, like=whole)
        return whole if part.rows is None else whole.take(part.rows)

    binned = binned_rows(data)
    if validation is not None:
        binned = binned.followed_by(binned_rows(validation))
    schema, n_features = data.table.schema, data.table.n_features
    inputs = Inputs(schema, learned, binned, np.arange(n_features), np.full(n_features, -1))
    many_levels = np.flatnonzero(schema.n_levels > recipe.max_native_levels)
    if not len(many_levels):
        return inputs
    return _with_statistics(inputs, many_levels, data, validation, recipe, reduce)


def _with_statistics(
    inputs: Inputs,
    features: np.ndarray,
    data: Dataset,
    validation: Dataset | None,
    recipe: Recipe,
    reduce: Reduce,
) -> Inputs:
    rules, columns, sources, outputs = [], [], [], []
    for feature in features:
        statistics = level_statistics(data, feature, recipe.max_bins, recipe.seed, reduce)
        for output, (level_bins, row_bins) in enumerate(statistics):
            column = np.zeros(inputs.binned.columns.shape[1], np.uint8)
            column[: data.n_rows] = row_bins
            if validation is not None:
                levels = np.nan_to_num(validation.table.feature(feature), nan=-1).astype(np.intp)
                column[padded(data.n_rows) :][: len(levels)] = np.append(level_bins, 0)[levels]
            rules.append(level_bins)
            columns.append(column)
            sources.append(feature)
            outputs.append(output)
    old, added = inputs.bins, len(rules)
    density = np.r_[old.density, np.ones(added)]
    density[features] = 0  # which retires the category itself
    bins = Bins(old.rules + rules, np.r_[old.default, np.zeros(added, int)], density)
    every_column = np.vstack([inputs.binned.columns, *columns])
    binned = replace(inputs.binned, columns=every_column, column_of=np.arange(len(every_column)))
    return Inputs(
        inputs.schema, bins, binned, np.r_[inputs.source, sources], np.r_[inputs.output, outputs]
    )
