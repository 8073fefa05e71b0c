"""The runs of one fit: those on folds, which choose the number of rounds, and the final one."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tercet.boosting import defaults
from tercet.boosting.losses import Loss, best_constant
from tercet.boosting.recipe import Recipe
from tercet.boosting.training import Run, Stopping, Task, boost
from tercet.core.progress import progress
from tercet.data.bins import Bins
from tercet.data.dataset import Dataset
from tercet.data.folds import assign_folds, training_and_held
from tercet.data.reduce import Reduce, summed
from tercet.runtime.threads import parallel_map
from tercet.trees.forest import Forest
from tercet.trees.predict import add_scores

Split = tuple[np.ndarray, np.ndarray]  # training rows and held rows


@dataclass(frozen=True)
class Plan:
    """What the runs have in common."""

    loss: Loss
    recipe: Recipe
    stopping: Stopping
    offsets: dict[Dataset, np.ndarray | None]  # by root dataset, for all of its source's rows
    bins: Bins | None
    reduce: Reduce

    def _offset_of(self, part: Dataset) -> np.ndarray | None:
        offset = self.offsets.get(part.root)
        return offset if offset is None or part.source_rows is None else offset[part.source_rows]

    def base_score(self, training: Dataset) -> np.ndarray:
        return best_constant(self.loss, training, self._offset_of(training), self.reduce)

    def run(
        self,
        parts: list[Dataset],
        base: np.ndarray,
        advance: Callable[..., None],
        earlier: Forest | None = None,
    ) -> Run:
        """Boosts from the base score, or from the `earlier` trees of a warm start."""
        scores, done = [], earlier.n_trees // len(base) if earlier else 0
        for part in parts:
            offset = self._offset_of(part)
            scores.append(base[None] if offset is None else base + offset)
            if earlier:
                scores[-1] = scores[-1] + np.zeros((part.n_rows, 1))
                add_scores(earlier, part.table, scores[-1], self.recipe.n_jobs)
        task = Task(parts, scores, self.loss, done, self.bins, self.reduce)
        stopping = replace(self.stopping, rounds=self.stopping.rounds - done)
        return boost(task, self.recipe, stopping, advance)


def views(data: Dataset, split: Split) -> list[Dataset]:
    """Both keep all the classes."""
    return [data.take(rows).under_classes(data.classes) for rows in split]


def _splits(data: Dataset, plan: Plan, n_folds: int) -> Iterator[Split]:
    folds, metric = assign_folds(data, n_folds, plan.recipe.seed), plan.stopping.metric
    splits = (training_and_held(data, folds == fold) for fold in range(n_folds))
    if not metric:
        return splits
    # A fold that lacks a class has no ROC AUC. If all are such, their runs report it.
    every = list(splits)
    scored = [split for split in every if metric.is_defined_on(data.y[split[1]], data.n_classes)]
    return iter(scored or every)


def search_rounds(data: Dataset, plan: Plan, verbose: bool | int) -> tuple[int, np.ndarray]:
    """The number of rounds for all rows, and the held-out folds' mean score after each round."""
    n_rows = int(summed(data.n_rows, plan.reduce)[0])
    if n_rows < defaults.FEWEST_ROWS_TO_SEARCH:
        return defaults.PLAIN_ROUNDS, np.zeros(0)
    n_folds, n_searches = defaults.search_folds(n_rows)
    splits = itertools.islice(_splits(data, plan, n_folds), n_searches)
    with progress("Choosing the rounds", None, verbose) as advance:

        def search(split: Split) -> np.ndarray:
            parts = views(data, split)
            return plan.run(parts, plan.base_score(parts[0]), advance).validation

        curves = parallel_map(search, splits, 1 if plan.reduce else plan.recipe.n_jobs)
    # Past the middle fold's end, one lucky fold would decide alone.
    length = sorted(map(len, curves))[len(curves) // 2]
    curve = np.mean([np.pad(c, (0, length), "edge")[:length] for c in curves], axis=0)
    metric = plan.stopping.metric
    best = curve.argmax() if metric and metric.higher_is_better else curve.argmin()
    return max(1, round(best * n_folds / (n_folds - 1))), curve[1:]  # more rows bear more rounds
