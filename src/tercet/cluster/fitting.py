"""Which way an estimator is spread over a cluster, and what cannot be."""

from typing import Any

from sklearn.base import clone, is_classifier

from tercet.auto.estimators import AutoClassifier, AutoRegressor
from tercet.boosting.fitting import Boosting
from tercet.cluster.members import JobRunner, fit_bagged, gather_rows
from tercet.cluster.partitions import load
from tercet.cluster.summing import fit_by_sums
from tercet.cluster.survey import Survey, survey_of
from tercet.cluster.workers import connected
from tercet.core.rules import NONE, integer
from tercet.data.stored import derived_attributes
from tercet.ensemble.jobs import jobs_run_by
from tercet.ensemble.members import is_ours
from tercet.ensemble.named import NamedEnsemble
from tercet.ensemble.resampled import Resampled
from tercet.linear.model import LinearModel

SUMMED = Boosting, LinearModel
BY_JOBS = NamedEnsemble, AutoClassifier, AutoRegressor
LINE_SEARCHED = "absolute_error", "quantile", "huber"


def fit(
    estimator: Any,
    X: Any,
    y: Any,
    client: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    max_rows: int | None = None,
) -> Any:
    """Fits the estimator on a Dask cluster, and returns it, as its own `fit` would.

    The data are Dask frames, series or arrays (or lists of their partitions), all cut alike.
    `client` is a client, a cluster or a scheduler's address. By default it is the current client,
    or else that of a local cluster that lasts for this call. `max_rows` is the most rows that an
    ensemble's member trains on; by default, what one worker has room for.

    If a worker dies and Dask cannot redo its work, this raises `WorkerLostError`.
    """
    check_distributable(estimator)
    validates = any(given is not None for given in (X_val, y_val, sample_weight_val))
    _check_arguments(estimator, groups is not None, validates, max_rows)
    if validates and (X_val is None or y_val is None):
        raise ValueError("Validation rows need both X_val and y_val")
    with connected(client) as client:
        partitions = load(client, X, y, sample_weight, groups)
        survey = survey_of(partitions, is_classifier(estimator), estimator.categorical_features)
        if isinstance(estimator, BY_JOBS):
            rows = gather_rows(estimator, partitions, survey, max_rows)
            with jobs_run_by(JobRunner(client)):
                return estimator.fit(*rows)
        template = _settled(estimator, survey)
        if isinstance(estimator, Resampled):
            model = fit_bagged(template, partitions, survey, max_rows)
        else:
            validation = load(client, X_val, y_val, sample_weight_val) if validates else None
            model = fit_by_sums(template, partitions, survey, validation)
    return _adopt(estimator, model)


def check_distributable(estimator: Any) -> None:
    if not (is_ours(estimator) and isinstance(estimator, (*SUMMED, Resampled, *BY_JOBS))):
        raise TypeError(
            f"{type(estimator).__name__} cannot be trained on a cluster: use Tercet's boosting, "
            "linear models, forests or automatic model, or make it a member of bagging, voting "
            "or stacking"
        )
    estimator._check_parameters()
    options = estimator.get_params(deep=False)
    is_local = {name: options.get(name) for name in ("warm_start", "prefit")}
    if hasattr(options.get("cv"), "__iter__"):
        raise ValueError("On a cluster, cv is a number or a splitter: rows have no fixed positions")
    if isinstance(estimator, Boosting):
        is_local |= {
            "loss": callable(options["loss"]) or options["loss"] in LINE_SEARCHED,
            "method": options["method"] == "gradient",
            "scoring": options["scoring"] != "loss",
        }
    for name in filter(is_local.get, is_local):
        raise ValueError(
            f"{name}={options[name]!r} needs all rows on one machine: leave it at its default on "
            "a cluster"
        )


def _check_arguments(estimator: Any, grouped: bool, validates: bool, max_rows: Any) -> None:
    (NONE | integer(2)).check("max_rows", max_rows)
    idle = {
        "groups": grouped and not getattr(estimator, "_takes_groups", False),
        "X_val": validates and not isinstance(estimator, Boosting),
        "max_rows": max_rows and isinstance(estimator, SUMMED),
    }
    for name in filter(idle.get, idle):
        raise ValueError(f"{name} has no effect on {type(estimator).__name__}: leave it out")


def _settled(estimator: Any, survey: Survey) -> Any:
    """A copy whose options mean the same on every worker."""
    template = clone(estimator)
    # For a linear model, None is one fixed choice already.
    if estimator.random_state is not None or not isinstance(estimator, LinearModel):
        template.random_state = estimator._seed()
    if hasattr(estimator, "class_weight"):
        template.class_weight = survey.class_weight(estimator.class_weight)
    return template


def _adopt(estimator: Any, model: Any) -> Any:
    """The estimator keeps its own parameters, and takes what the model has learned."""
    stale = [name for name in vars(estimator) if name.endswith("_")]
    estimator._forget([*stale, *derived_attributes(type(estimator))])
    vars(estimator).update({k: v for k, v in model.__getstate__().items() if k.endswith("_")})
    return estimator
