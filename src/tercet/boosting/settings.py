"""From an estimator's parameters to one fit's recipe and stopping rule."""

import dataclasses
from typing import Any

from tercet.boosting import defaults
from tercet.boosting.losses import Loss, typical_hessian
from tercet.boosting.model import BoostedModel
from tercet.boosting.recipe import Recipe
from tercet.boosting.training import Stopping
from tercet.core.metrics import get_metric
from tercet.data.dataset import Dataset
from tercet.data.reduce import Reduce, summed

AUTO = "auto"


class BoostingSettings(BoostedModel):
    n_estimators: Any
    early_stopping: Any
    n_iter_no_change: Any
    scoring: Any
    tol: float

    settings_: dict[str, Any]  # what each "auto" became, and the seed

    def _loss(self, data: Dataset) -> Loss:
        raise NotImplementedError

    @property
    def _searches(self) -> bool:
        """Whether early stopping picks the number of rounds, with no limit from the user."""
        return self.n_estimators == AUTO and self.early_stopping in (AUTO, True)

    @property
    def _stops_early(self) -> bool:
        if self.early_stopping == AUTO:
            return self._searches or self.n_iter_no_change != AUTO
        return bool(self.early_stopping)

    def _recipe(self, data: Dataset, reduce: Reduce) -> Recipe:
        repeats = data.n_rows if data.repeats is None else data.repeats.sum()
        n_rows, n_repeats = map(int, summed([data.n_rows, repeats], reduce))
        chosen = defaults.plain_settings(n_repeats)
        if self._searches and n_rows >= defaults.FEWEST_ROWS_TO_SEARCH:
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
