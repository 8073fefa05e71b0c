"""Fitting a stack's members on folds, so that each predicts rows that it never saw."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tercet.core.progress import progress
from tercet.data.dataset import Dataset
from tercet.ensemble.jobs import run_jobs
from tercet.ensemble.members import dataset_rows
from tercet.ensemble.meta_features import member_output
from tercet.ensemble.splits import Fold

Fit = Callable[[Dataset], Any]


class MemberFits(NamedTuple):
    """The fits that one member needs, each with a seed of its own."""

    method: str  # that gives its output
    on_folds: Sequence[Fit]
    on_all_rows: Fit | None


class OutOfFold(NamedTuple):
    scored: Dataset  # the rows that some fold predicted
    outputs: list[np.ndarray]  # per member, for those rows
    models: list[list[Any]]  # per member: its model of all rows, or else its fold models


def _fit_fold(fit: Fit, method: str, fold: Fold, keep: bool, data: Dataset) -> tuple[Any, Any]:
    train, test = fold
    model = fit(data.take(train))
    output = member_output(model, method, dataset_rows(data).take(test), data.classes)
    return model if keep else None, output


def fit_out_of_fold(
    members: Sequence[MemberFits],
    folds: Sequence[Fold],
    data: Dataset,
    n_jobs: int | None,
    verbose: bool,
) -> OutOfFold:
    refits = [member.on_all_rows for member in members if member.on_all_rows]
    jobs = refits + [
        partial(_fit_fold, fit, member.method, fold, not member.on_all_rows)
        for member in members
        for fit, fold in zip(member.on_folds, folds, strict=True)
    ]
    with progress("Stacking", len(jobs), verbose) as advance:
        results = run_jobs(jobs, data, n_jobs, advance)
    refitted, by_fold = iter(results[: len(refits)]), iter(results[len(refits) :])
    tested = np.concatenate([test for _, test in folds])
    order = np.argsort(tested, kind="stable")
    outputs, models = [], []
    for member in members:
        fold_models, parts = zip(*(next(by_fold) for _ in folds), strict=True)
        outputs.append(np.concatenate(parts)[order])
        models.append([next(refitted)] if member.on_all_rows else list(fold_models))
    return OutOfFold(data.take(tested[order]), outputs, models)
