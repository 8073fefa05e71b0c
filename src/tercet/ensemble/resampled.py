"""What forests and bagging share: seeded members, warm starts, and fits in parts."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tercet.core.estimator import Classifier, Regressor
from tercet.core.rules import CALLABLE, FLAG, NONE, SHARE, Rule, integer
from tercet.data.dataset import Dataset
from tercet.data.stored import require, require_array
from tercet.ensemble.out_of_bag import OutOfBag
from tercet.ensemble.sampling import Sampler, member_seeds

SAMPLING_RULES: dict[str, Rule] = {
    "n_estimators": integer(1),
    "bootstrap": FLAG,
    "max_samples": NONE | integer(1) | SHARE,
    "oob_score": FLAG | CALLABLE,
    "oob_importance": FLAG,
}


class Resampled(OutOfBag):
    """The mean of members that each see a sample of the rows."""

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    warm_start: bool
    verbose: bool | int

    def _add_members(self, data: Dataset, sampler: Sampler, seeds: np.ndarray) -> None:
        """Fits one member per seed, after any that there are. Changes no attribute in place."""
        raise NotImplementedError

    def _take_members(self, parts: Sequence[Self]) -> None:
        raise NotImplementedError

    def _mean_answers(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _fit(self, data: Dataset, members: range | None = None) -> None:
        """With `members`, it fits only those of the `n_estimators`: see `from_parts`."""
        earlier = vars(self).get("seeds_", np.empty(0, np.int64))
        if len(earlier) > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} is below the {len(earlier)} members that "
                "warm_start keeps"
            )
        sampler = Sampler.of(data, self.max_samples, self.bootstrap)
        if members is not None and not members:
            raise ValueError("members must hold at least one position")
        seeds = member_seeds(self._seed(), members or range(len(earlier), self.n_estimators))
        if len(seeds):
            self._add_members(data, sampler, seeds)
        elif not (self.oob_score or self.oob_importance):
            warnings.warn("warm_start adds no members unless n_estimators rises", stacklevel=4)
        self.seeds_ = np.concatenate([earlier, seeds])
        self.sampler_ = sampler if sampler.draws_as(vars(self).get("sampler_", sampler)) else None
        self._forget([name for name in vars(self) if name.startswith("oob_") and name[-1] == "_"])
        if members is None:
            self._estimate_out_of_bag(data)

    @classmethod
    def from_parts(cls, parts: Sequence[Self], data: Dataset | None = None) -> Self:
        """Joins the results of `fit_dataset(data, members=range(...))`, in order.

        With an integer `random_state` that is the model of a single fit. Out-of-bag estimates
        need the `data`.
        """
        model = copy.copy(parts[0])
        for part in parts:
            same_classes = np.array_equal(*(vars(m).get("classes_", ()) for m in (model, part)))
            require(
                part.schema_ == model.schema_ and same_classes, "The parts differ in their data"
            )
            if model.sampler_ and not model.sampler_.draws_as(part.sampler_):
                model.sampler_ = None
        model._take_members(parts)
        model.seeds_ = np.concatenate([part.seeds_ for part in parts])
        model.n_estimators = len(model.seeds_)
        if data is not None:
            model._estimate_out_of_bag(model._prepare(data))
        return model

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """Per member: the rows of X that it drew, with repeats."""
        if vars(self).get("sampler_") is None:
            raise AttributeError("estimators_samples_ needs members fitted on the same rows")
        sampler = self._sampler()
        rows = np.arange(sampler.n_rows) if sampler.source_rows is None else sampler.source_rows
        return [np.repeat(rows, sampler.counts([seed])[0].astype(int)) for seed in self.seeds_]

    def check_state(self) -> None:
        super().check_state()
        require_array(self.seeds_, "seeds_", np.int64, None)
        require(isinstance(self.sampler_, Sampler | None), "the sampler is missing")


class ResampledClassifier(Resampled, Classifier):
    _needs_two_classes = False

    def predict_proba(self, X: Any) -> np.ndarray:
        """The mean of the members' class probabilities."""
        return self._mean_answers(X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class ResampledRegressor(Resampled, Regressor):
    def predict(self, X: Any) -> np.ndarray:
        """The mean of the members' predictions."""
        return self._mean_answers(X)[:, 0]
