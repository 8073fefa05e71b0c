"""Ensembles on a cluster: whole members, or folds, go to the workers, along with their rows.

Where the table is too large for one worker, those rows are random samples from all partitions.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import dask
import numpy as np
from distributed import Client
from sklearn.base import clone

from tercet.cluster.partitions import Partition, Partitions, join_partitions
from tercet.cluster.relay import warned, with_warnings
from tercet.cluster.survey import Survey
from tercet.cluster.workers import Worker, results, workers_of
from tercet.core.progress import progress
from tercet.data.dataset import Dataset
from tercet.data.encoding import encode_table
from tercet.ensemble.jobs import Job

MEMORY_SHARE = 0.4  # of a worker's limit, for the rows and what a fit derives from them
BYTES_PER_FEATURE, BYTES_PER_ROW = 12, 500  # a fit's copies and ranks, and its growing trees
COVERAGE = 2  # the samples together hold about this many times the table's rows
# A job carries its fold's positions. Sent as a task, and not as data, it can be run again.
LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1TB"}


class SampledWarning(UserWarning):
    """The table is too large for one worker, so members train on samples of it."""


def rows_that_fit(survey: Survey, crew: Sequence[Worker], max_rows: int | None) -> int:
    limits = [worker.memory for worker in crew if worker.memory]
    if max_rows or not limits:
        return min(max_rows or survey.n_rows, survey.n_rows)
    given = survey.n_bytes / survey.n_rows
    derived = 2 * given if survey.is_sparse else BYTES_PER_FEATURE * survey.schema.n_features
    count = MEMORY_SHARE * min(limits) / (2 * given + derived + BYTES_PER_ROW)
    return min(max(1, int(count)), survey.n_rows)


def _warn_of_samples(who: str, size: int, survey: Survey) -> None:
    message = (
        f"One worker has room for {size:,} of the {survey.n_rows:,} rows, so {who} of that "
        "size. Boosting and linear models use every row"
    )
    warnings.warn(message, SampledWarning, stacklevel=2)


def _draw(partitions: Partitions, survey: Survey, size: int, seed: Any) -> list[Any]:
    """The futures of a uniform sample's pieces, in the table's order."""
    random, pieces = np.random.default_rng(seed), []
    # Each partition gets its share of the sample, rounded up or down by one common draw.
    ends = np.r_[0, np.cumsum(survey.counts)]
    shares = np.diff((ends * size + int(random.integers(survey.n_rows))) // survey.n_rows)
    for number in np.flatnonzero(shares).tolist():
        count, share = survey.counts[number], shares[number]
        rows = None if share == count else np.sort(random.choice(count, share, replace=False))
        pieces.append(partitions.submit(Partition._make, number, rows))
    return pieces


def _as_dataset(survey: Survey, *pieces: Partition) -> Dataset:
    rows = join_partitions(pieces)
    table = encode_table(survey.schema, rows.X)
    return replace(survey.dataset(table, survey.targets(rows), rows.weights), source=rows.X)


def _fit_part(model: Any, members: range, data: Dataset) -> Any:
    return model.fit_dataset(data, members=members)


def _batches(count: int, n_batches: int) -> Iterator[range]:
    for part in np.array_split(np.arange(count), min(count, n_batches)):
        yield range(int(part[0]), int(part[-1]) + 1)


def _for_samples(template: Any, size: int, survey: Survey) -> Any:
    if template.oob_score or template.oob_importance:
        raise ValueError(
            f"Out-of-bag estimates need all {survey.n_rows:,} rows on one worker, which has room "
            f"for {size:,}: turn them off, and score on held-out rows"
        )
    _warn_of_samples("the members train on random samples", size, survey)
    if (draws := template.max_samples) is None:
        return template
    draws = draws if isinstance(draws, Integral) else max(1, int(draws * survey.n_rows))
    return clone(template).set_params(max_samples=min(draws, size))


def fit_bagged(template: Any, partitions: Partitions, survey: Survey, max_rows: int | None) -> Any:
    """Batches of members, in waves of one batch a worker, so that each holds one sample."""
    client, crew = partitions.client, workers_of(partitions.client)
    size = rows_that_fit(survey, crew, max_rows)

    def rows(seed: int) -> Any:
        pieces = _draw(partitions, survey, size, [template.random_state, seed])
        return client.submit(partial(_as_dataset, survey), *pieces, pure=False)

    whole = rows(0) if size == survey.n_rows else None
    template = template if whole else _for_samples(template, size, survey)
    n_waves = math.ceil(COVERAGE * max(1, survey.n_rows / size / len(crew)))
    batches, parts = list(_batches(template.n_estimators, n_waves * len(crew))), []
    with progress(type(template).__name__, template.n_estimators, template.verbose) as advance:
        for first in range(0, len(batches), len(crew)):
            wave, fits = batches[first : first + len(crew)], []
            for members, worker in zip(wave, crew, strict=False):
                model = clone(template)
                model.set_params(n_jobs=template.n_jobs or worker.n_threads, verbose=0)
                task, data = partial(_fit_part, model, members), whole or rows(members.start)
                place = {"workers": [worker.address], "allow_other_workers": True}
                fits.append(client.submit(task, data, pure=False, **place))
            parts += results(client, fits)
            advance(sum(map(len, wave)))
    join = type(template).from_parts
    if template.oob_score or template.oob_importance:
        task = partial(with_warnings, join, parts)
        return warned(results(client, [client.submit(task, whole, pure=False)])[0])
    model = join(parts)
    model.sampler_ = model.sampler_ if whole else None  # its positions are those in one sample
    return model


def gather_rows(
    template: Any, partitions: Partitions, survey: Survey, max_rows: int | None
) -> Partition:
    """On the client: as many rows as each worker can be sent."""
    size = rows_that_fit(survey, workers_of(partitions.client), max_rows)
    if size < survey.n_rows:
        _warn_of_samples(f"{type(template).__name__} trains on a random sample", size, survey)
    pieces = _draw(partitions, survey, size, template._seed())
    partitions.release()
    return join_partitions(results(partitions.client, pieces))


class JobRunner:
    """For `jobs_run_by`. Each worker is sent an ensemble's dataset once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._sent: tuple[Dataset | None, Any] = None, None
        self.slots = sum(worker.n_threads for worker in workers_of(client))

    def __call__(
        self, jobs: Sequence[Job], data: Dataset, n_jobs: int | None, done: Callable[[], Any]
    ) -> list[Any]:
        client, n_done = self._client, 0
        if self._sent[0] is not data:
            self._sent = data, client.scatter(data, broadcast=True, hash=False)
        with dask.config.set(LARGE_TASKS):
            futures = [client.submit(partial(job), self._sent[1], pure=False) for job in jobs]

        def report() -> None:
            nonlocal n_done
            while n_done < sum(future.done() for future in futures):
                n_done += 1
                done()

        return results(client, futures, poll=report)
