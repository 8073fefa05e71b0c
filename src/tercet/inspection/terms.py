"""A model's output as a sum of terms: forests, linear scores, constants, and what is left.

Shapley values are linear, so each term is explained by the best method that it allows.
"""

import copy
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np
from scipy import sparse

from tercet.auto.estimators import AutoRegressor
from tercet.boosting.model import BoostedModel
from tercet.data.design import Design
from tercet.data.table import Table
from tercet.ensemble.adaboost.classifier import AdaBoostClassifier
from tercet.ensemble.bagging import BaggingClassifier, BaggingRegressor
from tercet.ensemble.columns import with_columns
from tercet.ensemble.forest_base import TreeEnsemble
from tercet.ensemble.members import ConstantClassifier, Rows, class_positions, is_ours, member_input
from tercet.ensemble.simplex import SimplexRegressor
from tercet.ensemble.stacking import StackingClassifier, StackingRegressor
from tercet.ensemble.voting import VotingClassifier, VotingRegressor
from tercet.inspection.answers import (
    DECISION,
    LOG_PREDICTION,
    PREDICTION,
    PROBABILITY,
    VOTE,
    answers,
)
from tercet.linear.model import LinearModel
from tercet.svm.machine import KernelMachine
from tercet.trees.base import Tree
from tercet.trees.forest import Forest

SCALE_OF_METHOD = {"predict_proba": PROBABILITY, "decision_function": DECISION, "predict": VOTE}


@dataclass(frozen=True, eq=False)
class Use:
    """A model's answers on some `columns`, times the matrix `mix`. As a term, it is sampled."""

    model: Any
    scale: str
    mix: np.ndarray
    columns: np.ndarray

    def __call__(self, rows: Rows) -> np.ndarray:
        rows = with_columns(rows, self.columns, self.model)
        return np.einsum("rk,ko->ro", answers(self.model, self.scale, rows), self.mix)

    def table(self, rows: Rows) -> Table:
        """The rows as this model, which is one of ours, encodes them."""
        narrow = with_columns(rows, self.columns, self.model)
        return self.model._table(member_input(self.model, narrow))

    def of_member(self, member: Any, scale: str, mix: np.ndarray) -> Use:
        """Where `mix` has a line for each class, the member's own classes are picked from it."""
        if scale in (PROBABILITY, VOTE):
            mix = mix[class_positions(member.classes_, self.model.classes_)]
        return Use(member, scale, mix, self.columns)


@dataclass(frozen=True, eq=False)
class ForestTerm:
    use: Use
    forest: Forest


@dataclass(frozen=True, eq=False)
class LinearTerm:
    use: Use
    design: Design
    coef: np.ndarray  # the design's outputs by the explained ones


Term = ForestTerm | LinearTerm | Use | np.ndarray


def terms_of(use: Use) -> list[Term]:
    """An array among them is a constant for each output."""
    if not np.count_nonzero(use.mix):
        return []
    terms = _split(use.model, use) if is_ours(use.model) else None
    return [use] if terms is None else terms


def _joined(uses: list[Use]) -> list[Term]:
    return [term for use in uses for term in terms_of(use)]


@singledispatch
def _split(model: Any, use: Use) -> list[Term] | None:
    """None if the answers are not a sum of anything simpler."""
    return None


@_split.register
def _constant(model: ConstantClassifier, use: Use) -> list[Term] | None:
    return [use.mix[0]]


@_split.register
def _mean_of_trees(model: Tree | TreeEnsemble, use: Use) -> list[Term] | None:
    if use.scale == VOTE:
        return None
    return [ForestTerm(replace(use, mix=use.mix / model.forest_.n_trees), model.forest_)]


@_split.register
def _boosted(model: BoostedModel, use: Use) -> list[Term] | None:
    if use.scale != {"identity": PREDICTION, "log": LOG_PREDICTION}.get(model.link_, DECISION):
        return None
    return [ForestTerm(use, model.forest_), model.base_score_.dot(use.mix)]


@_split.register
def _adaboost(model: AdaBoostClassifier, use: Use) -> list[Term] | None:
    forest = model.forest_
    return [ForestTerm(use, forest)] if use.scale == DECISION and forest is not None else None


@_split.register
def _linear(model: LinearModel, use: Use) -> list[Term] | None:
    if use.scale not in (DECISION, PREDICTION):
        return None
    coef, intercept = _coefficients(model, use.mix)
    return [LinearTerm(use, model.design_, coef), intercept]


def _coefficients(model: Any, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return model.coef_.reshape(len(mix), -1).T.dot(mix), np.ravel(model.intercept_).dot(mix)


@_split.register
def _kernel_machine(model: KernelMachine, use: Use) -> list[Term] | None:
    by_pair = len(model.intercept_) == 1 or model.decision_function_shape == "ovo"
    is_linear = model.kernel_.name in ("linear", "precomputed")
    if use.scale not in (DECISION, PREDICTION) or not (by_pair and is_linear):
        return None
    mix, offset, width = use.mix, 0, model.n_features_in_
    if (sigmoids := getattr(model, "sigmoids_", None)) is not None:
        mix, offset = sigmoids[:, :1] * mix, sigmoids[:, 1] @ mix
    design, coef = model.design_, None
    if design is None:
        design = Design(model.schema_, np.zeros(width), np.empty(0, np.int64))
        coef = sparse.eye_array(width, format="csr")[model.support_].T @ model.coefficients().T
    coef = (model.coef_.T if coef is None else coef) @ mix
    return [LinearTerm(use, design, coef), model.intercept_ @ mix + offset]


@_split.register
def _bagging(model: BaggingClassifier | BaggingRegressor, use: Use) -> list[Term] | None:
    if use.scale not in (PROBABILITY, PREDICTION):
        return None
    mix, members = use.mix / len(model.estimators_), model.estimators_
    return _joined(
        [
            replace(use.of_member(member, use.scale, mix), columns=use.columns[seen])
            for member, seen in zip(members, model.estimators_features_, strict=True)
        ]
    )


@_split.register
def _voting(model: VotingClassifier | VotingRegressor, use: Use) -> list[Term] | None:
    return None if use.scale == VOTE else tally_terms(use)


def tally_terms(use: Use) -> list[Term]:
    """Of the weighted mean of a vote's members, each asked on the scale of `use`."""
    voters = zip(use.model.estimators_, use.model.weights_, strict=True)
    return _joined([use.of_member(member, use.scale, share * use.mix) for member, share in voters])


@_split.register
def _stacking(model: StackingClassifier | StackingRegressor, use: Use) -> list[Term] | None:
    final, width = model.final_estimator_, sum(model.output_widths_)
    members = [member for models in model.models_ for member in models]
    n_classes = {len(getattr(part, "classes_", ())) for part in (model, final, *members)}
    is_linear = is_ours(final) and isinstance(final, LinearModel | SimplexRegressor)
    if use.scale not in (DECISION, PREDICTION) or not is_linear or len(n_classes) > 1:
        return None
    if isinstance(final, SimplexRegressor):
        return None if model.passthrough else _stacked_terms(use, final.coef_[:, None] * use.mix)
    coef, intercept = _coefficients(final, use.mix)
    terms = [*_stacked_terms(use, coef[:width]), intercept]
    if model.passthrough:
        terms.append(LinearTerm(use, passed_design(model), coef[width:]))
    return terms


def passed_design(stack: Any) -> Design:
    """The part of its final estimator's design that is for the columns passed through, unscaled."""
    design, width = stack.final_estimator_.design_, sum(stack.output_widths_)
    return Design(stack.schema_, design.fill[width:], design.flagged - width)


def _stacked_terms(use: Use, coef: np.ndarray) -> list[Term]:
    """Of the members' outputs side by side, times `coef`."""
    stack, uses = use.model, []
    mixes = np.split(coef, np.cumsum(stack.output_widths_)[:-1])
    for models, method, mix in zip(stack.models_, stack.stack_method_, mixes, strict=True):
        scale = PREDICTION if use.scale == PREDICTION else SCALE_OF_METHOD[method]
        if scale in (PROBABILITY, VOTE) and len(mix) == 1:  # of two classes, the second
            mix = np.vstack([np.zeros_like(mix), mix])
        uses += [use.of_member(member, scale, mix / len(models)) for member in models]
    return _joined(uses)


@_split.register
def _blend(model: AutoRegressor, use: Use) -> list[Term] | None:
    """Parts that transform their input or their output stay together, in a blend of their own."""
    plain, others, weights = [], [], []
    for weight, member in zip(model.weights_, model.members_, strict=True):
        for part in member.parts:
            share = weight / len(member.parts)
            if part.warp is None and part.log_ceiling is None:
                plain.append(use.of_member(part.model, PREDICTION, share * use.mix))
            else:
                others.append(replace(member, parts=[part]))
                weights.append(share)
    rest = copy.copy(model)
    rest.members_, rest.weights_ = others, np.array(weights)
    return [*_joined(plain), replace(use, model=rest) if others else model.bias_ @ use.mix]
