"""The kernels' state for one fit, and the calls that advance it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.boosting.constraints import interaction_sets
from tercet.boosting.crews import BY_ROWS, assign_members, choose_division, histogram_length
from tercet.boosting.inputs import Inputs
from tercet.boosting.layout import count_repeats, describe_features, lay_out_rows
from tercet.boosting.losses import Loss
from tercet.boosting.recipe import Recipe
from tercet.boosting.rounds import REDUCE_SUMS, run_trees
from tercet.boosting.state import FINISHED_NODE, SPLIT, Features, Member, Rows, Settings, Shared
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce, summed
from tercet.runtime.callback import callback_to
from tercet.runtime.structs import aligned_zeros
from tercet.runtime.team import Team, team_of

NODES_PER_CALL = 1 << 13
NODES_PER_REDUCE = 8
# Cells per worker, past which a node expanded in vain costs more than the round trips it saves.
LARGE_SHARD = 1 << 25
# Row and bin visits per split, below which a barrier costs more than it saves.
LEAST_SHARED_WORK = 6000


@dataclass(frozen=True)
class Trees:
    """Consecutive trees, with their nodes end to end."""

    sizes: np.ndarray
    nodes: np.ndarray  # FINISHED_NODE; `left` counts from the tree's root
    splits: np.ndarray  # SPLIT


@dataclass(frozen=True)
class Engine:
    fit: Shared
    members: list[Member]
    team: Team

    @property
    def trees_per_call(self) -> int:
        return len(self.fit.trees)

    def run(self, first: int, last: int, opens: bool) -> Trees:
        """See `run_trees`."""
        fit = self.fit
        self.team.run(lambda index: run_trees(index, fit, self.members[index], first, last, opens))
        if not np.isfinite(fit.sums[:-2]).all():
            raise ValueError(
                "The gradients overflowed: scale y and the weights nearer 1, or lower learning_rate"
            )
        sizes = fit.tree_sizes[: last - first].copy()
        used = (np.arange(fit.trees.shape[1]) < sizes[:, None]).ravel().nonzero()[0]
        return Trees(sizes, fit.trees.take(used), fit.splits.take(used))


def _settings(
    recipe: Recipe, loss: Loss, inputs: Inputs, features: Features, n_rows: int
) -> Settings:
    return Settings(
        loss=loss.code,
        loss_parameters=np.array([loss.parameter, loss.parameter], np.float64),
        huber_quantile=loss.huber_quantile,
        searches_leaves=loss.needs_line_search or recipe.method == "gradient",
        learning_rate=recipe.learning_rate,
        max_leaves=recipe.most_leaves(n_rows),
        max_depth=recipe.max_depth or n_rows,
        min_rows=min(recipe.min_samples_leaf, n_rows + 1),
        min_hessian=recipe.min_child_weight,
        min_gain=recipe.gamma,
        l1=recipe.reg_alpha,
        l2=recipe.reg_lambda,
        max_step=recipe.max_delta_step or loss.max_step,
        subsample=recipe.subsample,
        tree_share=recipe.colsample_bytree,
        node_share=recipe.colsample_bynode,
        random_share=recipe.random_thresholds,
        category_smoothing=recipe.category_smoothing,
        max_path_columns=interaction_sets(recipe.interaction_cst, inputs.schema)[1],
        is_constrained=recipe.reg_alpha > 0 or bool(features.monotonic.any()),
        seed=recipe.seed % 2**31 << 31,
    )


def _nodes_per_reduce(settings: Settings, n_cells: int, reduce: Reduce) -> int:
    if not reduce:
        return 1
    if n_cells > LARGE_SHARD * summed(1, reduce)[0]:
        return 2
    return min(NODES_PER_REDUCE, max(2, (settings.max_leaves + 1) // 8))


def _buffers(rows: Rows, settings: Settings, n_outputs: int, is_classic: bool) -> dict[str, Any]:
    n_rows, n_nodes = len(rows.weights), 2 * settings.max_leaves
    n_trees = n_outputs * max(1, NODES_PER_CALL // (n_nodes * n_outputs))
    return {
        "scores": aligned_zeros((n_outputs, n_rows), np.float64),
        "slopes": aligned_zeros((n_outputs, n_rows, 2), np.float32),
        "bag": rows.training.copy(),
        "block_sums": np.zeros((3 * n_outputs + 1, len(rows.block_start) - 1)),
        "losses": np.zeros((n_trees // n_outputs + 1, 2)),
        "trees": np.empty((n_trees, n_nodes), FINISHED_NODE),
        "splits": np.empty((n_trees, n_nodes), SPLIT),
        "tree_sizes": np.zeros(n_trees, np.int64),
        "leaf_of_row": np.zeros((n_outputs * settings.searches_leaves, n_rows), np.int32),
        "leaf_values": np.zeros((n_outputs, n_nodes)),
        "hessians": np.zeros((n_outputs * is_classic, n_rows), np.float32),
    }


@contextlib.contextmanager
def start_engine(
    inputs: Inputs, parts: list[Dataset], n_outputs: int, loss: Loss, recipe: Recipe, reduce: Reduce
) -> Iterator[Engine]:
    """`parts` is the training set, and perhaps a validation set."""
    features, listed = describe_features(inputs, recipe)
    counted = count_repeats(parts[0], recipe.min_samples_leaf, reduce)
    rows = lay_out_rows(inputs.binned, features, parts, counted)
    settings = _settings(recipe, loss, inputs, features, counted[1])
    if reduce and (settings.searches_leaves or loss.function):
        raise ValueError("Line-searched leaves and a user's loss need all rows on one machine")
    batch = _nodes_per_reduce(settings, counted[1] * len(features.usable), reduce)
    n_rows, length = len(rows.weights), histogram_length(features, listed)
    sums = np.zeros(3 * n_outputs + 2)
    outbox = np.zeros((2 * batch * bool(reduce), length), np.int64)

    def exchange(request: int) -> None:
        assert reduce is not None
        reduce(sums if request == REDUCE_SUMS else outbox[:request])

    work = n_rows * len(features.usable) // 10 + length
    n_jobs = recipe.n_jobs if work > LEAST_SHARED_WORK or n_outputs > 1 else 1
    reducing = callback_to(exchange) if reduce else contextlib.nullcontext(0)
    with team_of(n_jobs) as team, reducing as address:
        fit = Shared(
            features=features,
            rows=rows,
            settings=settings,
            signals=team.signals,
            sums=sums,
            batch=batch,
            outbox=outbox,
            reduce=address,
            **_buffers(rows, settings, n_outputs, recipe.method == "gradient"),
        )
        division = choose_division(n_rows, len(features.dense), length // 2, n_outputs, team.size)
        members = assign_members(fit, listed, BY_ROWS if reduce else division, team.size)
        yield Engine(fit, members, team)
