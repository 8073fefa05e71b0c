"""Additive explanations: each column's Shapley value in each row's output."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from tercet.boosting.model import BoostedModel
from tercet.core.rules import NONE, integer
from tercet.data.table import Table
from tercet.ensemble.bagging import BaggingClassifier
from tercet.ensemble.members import Rows, is_ours
from tercet.ensemble.stacking import StackingClassifier
from tercet.ensemble.voting import VotingClassifier
from tercet.inspection.answers import (
    DECISION,
    LOG_PREDICTION,
    VOTE,
    plainest_scale,
    shown_outputs,
    squeezed,
)
from tercet.inspection.explanation import Explanation
from tercet.inspection.linear_shapley import LinearShapley
from tercet.inspection.rows import check_common, generator, rows_for, some_of
from tercet.inspection.sampled_shapley import SampledShapley, usual_pairs
from tercet.inspection.stand_ins import stand_ins
from tercet.inspection.terms import ForestTerm, LinearTerm, Term, Use, tally_terms, terms_of
from tercet.inspection.tree_shapley import TreeShapley
from tercet.linear.logistic import LogisticRegression

LOG_ODDS = "log odds"
CELLS_PER_BLOCK = 1 << 21
MOST_BACKGROUND, MOST_STAND_INS = 100, 32
COUNT = NONE | integer(1)


class Explainer:
    """All that `explain` works out once, whatever the rows. `rows` are the first to explain."""

    def __init__(
        self,
        model: Any,
        rows: Rows,
        background: Rows | None = None,
        max_background: int | None = MOST_BACKGROUND,
        n_permutations: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._random_state, scale = random_state, _additive_scale(model)
        mix, self._outputs = shown_outputs(model, scale)
        self._scale = LOG_ODDS if scale == DECISION and _gives_log_odds(model) else scale
        terms = _terms(Use(model, scale, mix, np.arange(rows.schema.n_columns)))
        self._constant = sum(term for term in terms if isinstance(term, np.ndarray))
        if background is not None and background.n_rows > (max_background or background.n_rows):
            background = background.take(some_of(background.n_rows, max_background, self._random))
        self._exact = [
            (term.use, _exact_method(term, background))
            for term in terms
            if isinstance(term, ForestTerm | LinearTerm)
        ]
        self._sampled = None
        if rest := [term for term in terms if isinstance(term, Use)]:
            self._sampled = SampledShapley(
                lambda rows: np.sum([use(rows) for use in rest], axis=0),
                background or _default_background(model, rows),
                n_permutations,
                int(self._random.integers(2**62)),
            )

    @cached_property
    def _random(self) -> np.random.Generator:
        return generator(self._random_state)

    @property
    def samples(self) -> bool:
        """Whether it asks the model about many hybrids of each row, which is slow."""
        return self._sampled is not None

    def __call__(self, rows: Rows, n_jobs: int | None = None) -> Explanation:
        values, base = self._values(rows, n_jobs)
        arrays = squeezed(values), squeezed((base + self._constant)[None].repeat(rows.n_rows, 0))
        is_exact = self._sampled is None or self._sampled.is_exact
        table = Table(rows.schema, rows.values, rows.rows)
        return Explanation(*arrays, self._scale, self._outputs, is_exact, table)

    def _values(self, rows: Rows, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        shape = rows.n_rows, rows.schema.n_columns, len(self._outputs)
        widths = [len(method.columns) for _, method in self._exact] + [shape[1]] * self.samples
        if widths == [shape[1]] and not self.samples:  # one term is the whole result
            ((use, method),) = self._exact
            return method(use.table(rows), n_jobs)
        # By column, the memory of the many that no tree tests is never touched.
        values = np.zeros(shape, order="F" if rows.is_sparse else "C")
        step = max(1, CELLS_PER_BLOCK // (max([1, *widths]) * shape[2]))
        for start in range(0, rows.n_rows, step):
            stop = min(start + step, rows.n_rows)
            block = rows if step >= rows.n_rows else rows.take(np.arange(start, stop))
            base = self._add_values(block, values[start:stop], n_jobs)
        return values, base

    def _add_values(self, rows: Rows, out: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Returns the terms' base value for each output."""
        total = np.zeros(out.shape[2])
        for use, method in self._exact:
            values, base = method(use.table(rows), n_jobs)
            is_all = len(method.columns) == out.shape[1]
            out[:, slice(None) if is_all else use.columns[method.columns]] += values
            total += base
        if self._sampled is not None:
            values, base = self._sampled(rows, n_jobs)
            out += values
            total += base
        return total


def explain(
    model: Any,
    X: Any,
    *,
    background: Any = None,
    max_background: int | None = MOST_BACKGROUND,
    n_permutations: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Explanation:
    """How much each column of X adds to the model's output in each row: its Shapley value.

    Values are exact for trees and linear models, and for their shares of an average. Anything else
    is sampled from `n_permutations` orders of the columns, and adds up all the same.

    A row is compared with the training rows, as far as the model remembers them. `background`, a
    table like X, gives other rows to compare with; at most `max_background` of them are used.
    """
    COUNT.check("max_background", max_background)
    COUNT.check("n_permutations", n_permutations)
    check_common(n_jobs, random_state)
    rows, *others = rows_for(model, *([X] if background is None else [X, background]))
    given = others[0] if others else None
    return Explainer(model, rows, given, max_background, n_permutations, random_state)(rows, n_jobs)


def _additive_scale(model: Any) -> str:
    """The output that the model builds by adding, if it has one."""
    if isinstance(model, BoostedModel) and model.link_ == "log" and is_ours(model):
        return LOG_PREDICTION
    has_scores = hasattr(model, "decision_function") and not isinstance(model, BaggingClassifier)
    return DECISION if has_scores else plainest_scale(model)


def _gives_log_odds(model: Any) -> bool:
    if isinstance(model, StackingClassifier):
        return _gives_log_odds(model.final_estimator_)
    if not is_ours(model) or len(model.classes_) != 2:
        return False
    is_calibrated = getattr(model, "sigmoids_", None) is not None
    is_logit = getattr(model, "link_", "") == "logit"
    return isinstance(model, LogisticRegression) or is_calibrated or is_logit


def _terms(use: Use) -> list[Term]:
    """Asked directly, a vote gives its tally. As a member of another, it gives only its winner."""
    return (
        tally_terms(use)
        if isinstance(use.model, VotingClassifier) and use.scale == VOTE
        else terms_of(use)
    )


def _exact_method(
    term: ForestTerm | LinearTerm, background: Rows | None
) -> TreeShapley | LinearShapley:
    use, table = term.use, background and term.use.table(background)
    if isinstance(term, LinearTerm):
        return LinearShapley(term.design, term.coef, table)
    return TreeShapley(term.forest, use.mix, use.model.schema_, table)


def _default_background(model: Any, rows: Rows) -> Rows:
    count = min(MOST_STAND_INS, usual_pairs(rows.schema.n_columns))
    if (made := stand_ins(model, rows, count)) is not None:
        return made
    if rows.n_rows == 1:
        warnings.warn(
            f"This {type(model).__name__} keeps no trace of its training rows, and X has no other "
            "row to compare with, so every contribution is 0: pass background=",
            stacklevel=4,
        )
    return rows.take(some_of(rows.n_rows, count, np.random.default_rng(0)))
