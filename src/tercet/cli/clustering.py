"""`tercet fit --cluster`: fitting on a folder's rows, and scoring on some that are held out."""

import contextlib
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from distributed import Client
from sklearn.base import clone, is_classifier

from tercet import cluster
from tercet.auto.scoring import HeldOut, best_constant, held_out_by, scores_itself
from tercet.cli import target
from tercet.cli.families import make_estimator
from tercet.cli.fitting import progress_of, summarise, without_unweighted_classes
from tercet.cli.folder import FEW_KEYS, Facts, Folder, list_files, read_folder
from tercet.cli.outputs import check_model_path
from tercet.cli.saved import SavedModel
from tercet.cli.terminal import say, table
from tercet.cli.training import Roles, Training
from tercet.cli.views import MOST_COLUMNS_SHOWN, task_text
from tercet.cluster.fitting import check_distributable
from tercet.cluster.members import JobRunner, gather_rows
from tercet.cluster.partitions import Partition, load
from tercet.cluster.survey import survey_of
from tercet.cluster.workers import connected, local_cluster, results
from tercet.ensemble.jobs import jobs_run_by
from tercet.ensemble.members import class_positions, input_rows, member_probabilities
from tercet.io.reading.messages import counted, quoted
from tercet.io.reading.options import ReadOptions

HELD_SHARE, MOST_HELD_ROWS = 0.2, 200_000


@dataclass(frozen=True)
class Request:
    address: str  # or "local"
    data: str
    roles: Roles
    classify: bool | None
    reading: ReadOptions
    family: str
    parameters: dict[str, Any]
    seed: int


def fit_on_cluster(request: Request, out: str, is_quiet: bool) -> tuple[Any, dict[str, Any]]:
    """Saves the model. Returns it, and its summary with the columns and the seconds."""
    check_distributable(make_estimator(request.family, None, request.seed, {}))
    paths = list_files(request.data)
    check_model_path(out, *paths)
    with _client(request.address) as client:
        folder = read_folder(client, paths, request.roles, request.reading, request.seed)
        facts, sketch = folder.facts, _sketch(folder.facts, request.classify)
        estimator = make_estimator(request.family, sketch.spread, request.seed, request.parameters)
        columns = _describe_columns(facts)
        if not is_quiet:
            say(
                _columns_text(facts, columns, len(paths)),
                task_text(sketch, request.classify is None),
            )
        began = time.perf_counter()
        held_out = _fit_and_score(client, estimator, _typed(client, folder, sketch), facts)
        seconds = time.perf_counter() - began
    summary = summarise(request.family, sketch, estimator, held_out) | {"rows": facts.n_rows}
    SavedModel(estimator, summary, facts.habits, facts.spellings).save(out)
    return estimator, summary | {"columns": columns, "seconds": seconds, "out": out}


@contextlib.contextmanager
def _client(address: str) -> Iterator[Client]:
    with contextlib.ExitStack() as stack:
        place = stack.enter_context(local_cluster()) if address == "local" else address
        try:
            client = stack.enter_context(connected(place))
        except (OSError, ValueError) as error:
            raise ValueError(
                f"--cluster takes 'local' or the address of a running Dask scheduler: {error}"
            ) from None
        yield client


def _sketch(facts: Facts, classify: bool | None) -> Training:
    """A training set with no features, and only enough targets to stand for them all."""
    y = facts.targets
    classify = target.looks_like_classes(y) if classify is None else classify
    if classify and y.n_unique() > target.MAX_CLASSES:
        raise ValueError(
            f"The target {quoted(y.name)} has more than {target.MAX_CLASSES:,} classes: use "
            "--task regression, or another --target"
        )
    y = target.as_classes(y) if classify else target.as_numbers(y)
    left_out, frame = facts.rows_without_target, y.to_frame()
    return Training(None, y, None, None, classify, facts.roles, frame, left_out, {}, facts.habits)


def _describe_columns(facts: Facts) -> list[dict[str, Any]]:
    part_of = facts.roles.by_column()
    return [
        {"name": n, "role": part_of.get(n, "feature"), "kind": k or "empty", "missing": gaps}
        for (n, k), gaps in zip(facts.kinds.items(), facts.gaps.values(), strict=True)
    ]


def _columns_text(facts: Facts, columns: list[dict[str, Any]], n_files: int) -> str:
    rows = [list(column.values()) for column in columns[:MOST_COLUMNS_SHOWN]]
    counts = counted(facts.n_rows, "row"), counted(len(columns), "column"), counted(n_files, "file")
    title = "Read {} and {} from {}".format(*counts)
    return f"{title}\n{table(['column', 'role', 'read as', 'missing'], rows, '<<<>')}"


def _as_partition(names: list[str], dtypes: list[Any], file: tuple[Any, ...]) -> Partition:
    X, y, weights, keys = file
    for dtype in dtypes:
        y = y.cast(dtype)
    return Partition(X[names], y.to_numpy(), weights, keys)


def _typed(client: Client, folder: Folder, sketch: Training) -> list[Any]:
    """Each file with the first one's order of columns, and the target's type over all files."""
    facts, files = folder.facts, folder.files.copy()
    folder.files.clear()  # or the workers would hold both forms
    names = [name for name in facts.kinds if name not in facts.roles.by_column()]
    convert = partial(_as_partition, names, [facts.targets.dtype, sketch.y.dtype])
    return client.map(convert, files, pure=False)


def _held_below(facts: Facts) -> int:
    """Rows whose key is below this are held out."""
    share, keys = min(HELD_SHARE, MOST_HELD_ROWS / facts.n_rows), facts.least_keys
    if len(keys) < 2:
        raise ValueError("Scoring needs at least two groups of rows, so that one can be held out")
    first_kept = keys[max(1, round(share * len(keys)))]
    return max(int(first_kept), int(share * 2**64) * (len(keys) == FEW_KEYS))


def _training_weights(limit: int, rows: Partition) -> np.ndarray:
    return (rows.groups >= limit) * (1.0 if rows.weights is None else rows.weights)


def _predict_held(limit: int, classes: Any, model: Any, rows: Partition) -> Any:
    """The held rows' targets, predictions and weights, and the weighted constant of all rows."""
    if rows.weights is not None:
        rows = rows.take(np.flatnonzero(rows.weights))
    if not rows.n_rows:
        return None
    y = rows.y if classes is None else class_positions(rows.y, classes)
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    constant = best_constant(y, 0 if classes is None else len(classes), weights)
    held = np.flatnonzero(rows.groups < limit)
    if not len(held):
        predictions = np.zeros((0, *constant.shape))
    elif classes is None:
        predictions = model.predict(rows.X.iloc[held])
    else:
        predictions = member_probabilities(model, input_rows(model, rows.X.iloc[held]), classes)
    return y[held], predictions, weights[held], constant, weights.sum()


def _fit_and_score(client: Client, estimator: Any, files: list[Any], facts: Facts) -> HeldOut:
    X, y, weights, keys = (client.map(itemgetter(field), files, pure=False) for field in range(4))
    if scores_itself(estimator):
        partitions = load(client, X, y, weights, keys if facts.roles.group else None)
        survey = survey_of(partitions, is_classifier(estimator), estimator.categorical_features)
        rows = gather_rows(estimator, partitions, survey, None)
        with progress_of(estimator, True), jobs_run_by(JobRunner(client)):
            estimator.fit(*rows)
        data = without_unweighted_classes(estimator, estimator._ingest(*rows[:3]))
        return held_out_by(estimator, data)
    limit, scored = _held_below(facts), clone(estimator)
    without_held = client.map(partial(_training_weights, limit), files, pure=False)
    for model, own_weights in (estimator, weights), (scored, without_held):
        with progress_of(model, sys.stderr.isatty()):
            cluster.fit(model, X, y, client, sample_weight=own_weights)
    return _score(client, scored, files, limit, getattr(estimator, "classes_", None))


def _score(client: Client, model: Any, files: list[Any], limit: int, classes: Any) -> HeldOut:
    task, sent = partial(_predict_held, limit, classes), client.scatter([model], hash=False)[0]
    parts = results(client, [client.submit(task, sent, file, pure=False) for file in files])
    *held, constants, totals = zip(*filter(None, parts), strict=True)
    y, predictions, weights = map(np.concatenate, held)
    if not len(y):
        raise ValueError("Every held-out row has weight 0: try another --seed")
    constant = np.asarray(np.average(constants, axis=0, weights=totals))
    return HeldOut(np.arange(len(y)), y, predictions, weights, classes, constant)
