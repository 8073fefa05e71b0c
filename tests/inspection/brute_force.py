"""Shapley values from their definition, and the two games that `explain` plays."""

import itertools
import math

import numpy as np
import pandas as pd

from tercet.trees.forest import BY_SET, LEAF, MISSING_BOTH, MISSING_LEFT


def shapley_values(worth, n_players):
    """Players by outputs, and the worth of nobody. `worth` takes a frozenset of players."""
    sizes, players = range(n_players + 1), range(n_players)
    coalitions = [frozenset(c) for size in sizes for c in itertools.combinations(players, size)]
    table = {coalition: worth(coalition) for coalition in coalitions}
    values = [
        sum(
            (table[others | {player}] - table[others]) / math.comb(n_players - 1, len(others))
            for others in coalitions
            if player not in others
        )
        for player in players
    ]
    return np.array(values) / n_players, table[frozenset()]


def by_cover(forest, schema, row, n_outputs):
    """The forest's expected answer when absent columns follow the training rows' shares."""
    left_of, feature_of = forest.left, forest.feature

    def expected(at, present):
        node, left, feature = forest.nodes[at], left_of[at], feature_of[at]
        if node["test"] & LEAF:
            return forest.values[node["child"]]
        total, value = forest.cover[left : left + 2].sum(), row[feature]
        share = forest.cover[left] / total if total else 0.5
        if schema.column_of_feature[feature] in present:
            if not np.isnan(value):
                by_set = node["test"] & BY_SET
                share = value in forest.codes_in_set(at) if by_set else value <= node["threshold"]
            elif not node["test"] & MISSING_BOTH:
                share = bool(node["test"] & MISSING_LEFT)
        return share * expected(left, present) + (1 - share) * expected(left + 1, present)

    def worth(present):
        out, width = np.zeros(n_outputs), forest.values.shape[1]
        for root, first in zip(forest.tree_start, forest.tree_output, strict=False):
            out[first : first + width] += expected(root, present)
        return out

    return worth


def by_background(function, row, background):
    """The mean output when absent columns come from each background row. For pandas frames."""
    own = row.iloc[[0] * len(background)].reset_index(drop=True)
    others = background.reset_index(drop=True)

    def worth(present):
        columns = [(own if j in present else others)[name] for j, name in enumerate(row.columns)]
        return np.mean(function(pd.concat(columns, axis=1)), axis=0)

    return worth
