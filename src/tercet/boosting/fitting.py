"""From parameters to runs of boosting: validation rows, the search for rounds, warm starts."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from tercet.boosting import defaults
from tercet.boosting.losses import Loss, best_constant, check_target, typical_hessian
from tercet.boosting.model import BoostedModel, read_offset
from tercet.boosting.recipe import Recipe
from tercet.boosting.training import Run, Stopping, Task, boost
from tercet.core.metrics import get_metric
from tercet.core.progress import progress
from tercet.data.bins import Bins
from tercet.data.dataset import Dataset, ingest_like
from tercet.data.folds import assign_folds, hold_out, training_and_held
from tercet.data.reduce import Reduce, summed
from tercet.runtime.threads import parallel_map
from tercet.trees.joining import join
from tercet.trees.predict import add_scores

AUTO = "auto"
FEWEST_ROWS_TO_SEARCH = 30


@dataclasses.dataclass(frozen=True)
class _Fit:
    """What the runs of one fit have in common."""

    loss: Loss
    recipe: Recipe
    stopping: Stopping
    offsets: dict[Dataset, np.ndarray | None]  # by root dataset, for all of its source's rows
    bins: Bins | None
    reduce: Reduce

    def offset_of(self, part: Dataset) -> np.ndarray | None:
        offset = self.offsets.get(part.root)
        return offset if offset is None or part.source_rows is None else offset[part.source_rows]


class Boosting(BoostedModel):
    n_estimators: Any
    early_stopping: Any
    n_iter_no_change: Any
    validation_fraction: float
    scoring: Any
    tol: float
    warm_start: bool
    verbose: bool | int

    settings_: dict[str, Any]  # what each "auto" became, and the seed

    def _loss(self, data: Dataset) -> Loss:
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Learns from X and y. `offset` is added to each row's raw score.

        The `_val` arguments are validation rows, for the history and for early stopping.
        """
        data, validation = self._ingest(X, y, sample_weight), None
        if X_val is not None and y_val is not None:
            validation = ingest_like(data, X_val, y_val, sample_weight_val, "_val")
            if (offset is None) != (offset_val is None):
                raise ValueError("With X_val, pass both offset and offset_val, or neither")
        elif any(given is not None for given in (X_val, y_val, sample_weight_val, offset_val)):
            raise ValueError("Validation rows need both X_val and y_val")
        return self.fit_dataset(data, validation=validation, offset=offset, offset_val=offset_val)

    @property
    def _searches(self) -> bool:
        """Whether early stopping picks the number of rounds, with no limit from the user."""
        return self.n_estimators == AUTO and self.early_stopping in (AUTO, True)

    @property
    def _stops_early(self) -> bool:
        if self.early_stopping == AUTO:
            return self._searches or self.n_iter_no_change != AUTO
        return bool(self.early_stopping)

    def _fit(
        self,
        data: Dataset,
        validation: Dataset | None = None,
        deadline: float = math.inf,
        keep_best: bool = True,
        offset: Any = None,
        offset_val: Any = None,
        bins: Bins | None = None,
        reduce: Reduce = None,
    ) -> None:
        loss, n_outputs = self._loss(data), data.n_classes if data.n_classes > 2 else 1
        check_target(loss, data.y, "y")
        offsets = {data.root: read_offset(offset, data.source_length, n_outputs)}
        if validation is not None:
            check_target(loss, validation.y, "y_val")
            if offset_val is not None:
                offsets[validation.root] = read_offset(
                    offset_val, validation.source_length, n_outputs, "offset_val"
                )
            validation = self._weighted(validation, data)
        elif self.scoring != "loss" and not self._stops_early:
            raise ValueError("scoring has no effect without validation rows or early_stopping=True")
        recipe = self._recipe(data, reduce)
        fit = _Fit(
            loss, recipe, self._stopping(data, recipe, deadline, keep_best), offsets, bins, reduce
        )
        if validation is not None or not self._stops_early:
            self._train([data] if validation is None else [data, validation], fit)
        elif self._searches:
            self._search_then_train(data, fit)
        else:
            parts = _split(data, *hold_out(data, self.validation_fraction, recipe.seed))
            if not summed(parts[1].n_rows, reduce)[0]:
                raise ValueError(
                    f"validation_fraction leaves none of the {data.n_rows} rows to stop early on"
                )
            self._train(parts, fit)

    def _weighted(self, validation: Dataset, data: Dataset) -> Dataset:
        """Validation rows under the training classes, and with their class weights."""
        class_weight = getattr(self, "class_weight", None)
        if isinstance(class_weight, dict) and validation.classes is not None:
            class_weight = {
                label: class_weight.get(label, 1) for label in validation.classes.tolist()
            }
        return validation.with_class_weight(class_weight).under_classes(data.classes)

    def _recipe(self, data: Dataset, reduce: Reduce) -> Recipe:
        repeats = data.n_rows if data.repeats is None else data.repeats.sum()
        n_rows, n_repeats = map(int, summed([data.n_rows, repeats], reduce))
        chosen = defaults.plain_settings(n_repeats)
        if self._searches and n_rows >= FEWEST_ROWS_TO_SEARCH:
            chosen = defaults.tuned_settings(n_rows, data.n_classes)
        chosen |= defaults.hessian_settings(
            chosen["reg_lambda"], typical_hessian(self._loss(data), data, reduce)
        )
        given: dict[str, Any] = {
            field.name: getattr(self, field.name, None) for field in dataclasses.fields(Recipe)
        }
        if given["max_depth"] is not None:
            chosen["max_leaf_nodes"] = None
        if given["method"] == "gradient":
            chosen["reg_lambda"] = 0.0
        chosen = {name: value for name, value in chosen.items() if isinstance(given[name], str)}
        # A warm start keeps its seed, so that it holds out the same rows.
        seed = self.settings_["seed"] if hasattr(self, "settings_") else self._seed()
        self.settings_ = {**chosen, "seed": seed}
        return Recipe(**given | self.settings_)

    def _stopping(
        self, data: Dataset, recipe: Recipe, deadline: float, keep_best: bool
    ) -> Stopping:
        rounds, patience = self.n_estimators, self.n_iter_no_change
        if rounds == AUTO:
            rounds = defaults.MOST_ROUNDS if self._searches else defaults.PLAIN_ROUNDS
        if patience == AUTO:
            patience = defaults.patience(recipe.learning_rate)
        metric = None if self.scoring == "loss" else get_metric(self.scoring, data.classes)
        relative = defaults.least_gain(data.n_classes) if self._searches and not metric else 0.0
        return Stopping(
            rounds,
            patience if self._stops_early else None,
            self.tol,
            metric,
            deadline,
            keep_best,
            relative,
        )

    def _run(self, parts: list[Dataset], fit: _Fit, base: np.ndarray, advance: Any) -> Run:
        scores = []
        for part in parts:
            offset = fit.offset_of(part)
            scores.append(base[None] if offset is None else base + offset)
            if hasattr(self, "forest_"):
                scores[-1] = scores[-1] + np.zeros((part.n_rows, 1))
                add_scores(self.forest_, part.table, scores[-1], self.n_jobs)
        done = self.n_iter_ if hasattr(self, "forest_") else 0
        if fit.stopping.rounds < done:
            raise ValueError(
                f"warm_start needs n_estimators to be at least the {done} rounds fitted"
            )
        stopping = dataclasses.replace(fit.stopping, rounds=fit.stopping.rounds - done)
        return boost(
            Task(parts, scores, fit.loss, done, fit.bins, fit.reduce), fit.recipe, stopping, advance
        )

    def _train(self, parts: list[Dataset], fit: _Fit) -> None:
        is_warm = hasattr(self, "forest_")
        if is_warm and self.link_ != fit.loss.link:
            raise ValueError("warm_start needs a loss with the same link as in the first fit")
        if not is_warm:
            self.base_score_ = best_constant(
                fit.loss, parts[0], fit.offset_of(parts[0]), fit.reduce
            )
        done, total = self.n_iter_ if is_warm else 0, fit.stopping.rounds
        with progress(
            "Boosting", None if fit.stopping.patience else total - done, self.verbose
        ) as advance:
            run = self._run(parts, fit, self.base_score_, advance)
        self.link_ = fit.loss.link
        self.forest_ = join([self.forest_, run.forest]) if is_warm else run.forest
        self.gains_ = np.r_[getattr(self, "gains_", []), run.gains]
        self.train_score_ = np.r_[getattr(self, "train_score_", [])[:done], run.training[1:]]
        self.validation_score_ = np.r_[
            getattr(self, "validation_score_", [])[:done], run.validation[1:]
        ]

    def _search_then_train(self, data: Dataset, fit: _Fit) -> None:
        """Finds the best number of rounds on held-out folds, then trains that long on all rows."""
        n_rows, rounds, curve = (
            int(summed(data.n_rows, fit.reduce)[0]),
            defaults.PLAIN_ROUNDS,
            np.zeros(1),
        )
        if n_rows >= FEWEST_ROWS_TO_SEARCH:
            n_folds, n_searches = defaults.search_folds(n_rows)
            folds = assign_folds(data, n_folds, fit.recipe.seed)
            with progress("Choosing the rounds", None, self.verbose) as advance:

                def search(fold: int) -> np.ndarray:
                    parts = _split(data, *training_and_held(data, folds == fold))
                    base = best_constant(fit.loss, parts[0], fit.offset_of(parts[0]), fit.reduce)
                    return self._run(parts, fit, base, advance).validation

                curves = parallel_map(search, range(n_searches), 1 if fit.reduce else self.n_jobs)
            # Past the middle fold's end, one lucky fold would decide alone.
            length = sorted(map(len, curves))[len(curves) // 2]
            curve = np.mean([np.pad(c, (0, length), "edge")[:length] for c in curves], axis=0)
            metric = fit.stopping.metric
            best = curve.argmax() if metric and metric.higher_is_better else curve.argmin()
            rounds = max(1, round(best * n_folds / (n_folds - 1)))  # more rows bear more rounds
        self._train(
            [data],
            dataclasses.replace(fit, stopping=Stopping(rounds, deadline=fit.stopping.deadline)),
        )
        self.validation_score_ = curve[1:]


def _split(data: Dataset, training: np.ndarray, held: np.ndarray) -> list[Dataset]:
    """Views that both keep all the classes."""
    return [data.take(rows).under_classes(data.classes) for rows in (training, held)]
