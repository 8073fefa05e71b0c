"""`fit`: which rows train and which validate, and what a warm start keeps."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from tercet.boosting.losses import check_target
from tercet.boosting.model import read_offset
from tercet.boosting.runs import Plan, search_rounds, views
from tercet.boosting.settings import BoostingSettings
from tercet.boosting.training import Run, Stopping
from tercet.core.progress import progress
from tercet.data.bins import Bins
from tercet.data.dataset import Dataset, ingest_like
from tercet.data.folds import hold_out
from tercet.data.reduce import Reduce, summed
from tercet.trees.forest import Forest
from tercet.trees.joining import join


class Boosting(BoostingSettings):
    validation_fraction: float
    verbose: bool | int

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
        stopping = self._stopping(data, recipe, deadline, keep_best)
        plan = Plan(loss, recipe, stopping, offsets, bins, reduce)
        train = self._train_further if hasattr(self, "forest_") else self._train
        if validation is not None or not self._stops_early:
            train([data] if validation is None else [data, validation], plan)
        elif self._searches:
            rounds, curve = search_rounds(data, plan, self.verbose)
            train([data], dataclasses.replace(plan, stopping=Stopping(rounds, deadline=deadline)))
            self.validation_score_ = curve
        else:
            parts = views(data, hold_out(data, self.validation_fraction, recipe.seed))
            if not summed(parts[1].n_rows, reduce)[0]:
                raise ValueError(
                    f"validation_fraction leaves none of the {data.n_rows} rows to stop early on"
                )
            train(parts, plan)

    def _weighted(self, validation: Dataset, data: Dataset) -> Dataset:
        """Validation rows under the training classes, and with their class weights."""
        class_weight = getattr(self, "class_weight", None)
        if isinstance(class_weight, dict) and validation.classes is not None:
            class_weight = {
                label: class_weight.get(label, 1) for label in validation.classes.tolist()
            }
        return validation.with_class_weight(class_weight).under_classes(data.classes)

    def _run(self, parts: list[Dataset], plan: Plan, earlier: Forest | None, done: int) -> Run:
        total = None if plan.stopping.patience else plan.stopping.rounds - done
        with progress("Boosting", total, self.verbose) as advance:
            return plan.run(parts, self.base_score_, advance, earlier)

    def _train(self, parts: list[Dataset], plan: Plan) -> None:
        self.base_score_, self.link_ = plan.base_score(parts[0]), plan.loss.link
        run = self._run(parts, plan, None, 0)
        self.forest_, self.gains_ = run.forest, run.gains
        self.train_score_, self.validation_score_ = run.training[1:], run.validation[1:]

    def _train_further(self, parts: list[Dataset], plan: Plan) -> None:
        """A warm start."""
        done = self.n_iter_
        if self.link_ != plan.loss.link:
            raise ValueError("warm_start needs a loss with the same link as in the first fit")
        if plan.stopping.rounds < done:
            raise ValueError(
                f"warm_start needs n_estimators to be at least the {done} rounds fitted"
            )
        run = self._run(parts, plan, self.forest_, done)
        self.forest_, self.gains_ = join([self.forest_, run.forest]), np.r_[self.gains_, run.gains]
        self.train_score_ = np.r_[self.train_score_[:done], run.training[1:]]
        self.validation_score_ = np.r_[self.validation_score_[:done], run.validation[1:]]
