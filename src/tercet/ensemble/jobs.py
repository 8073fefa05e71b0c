"""The one place where an ensemble's fits are run, so that a cluster can take them over.

A job is any picklable callable that takes the ensemble's dataset. By default jobs run on threads.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from tercet.data.dataset import Dataset
from tercet.runtime.threads import parallel_map, thread_count

Job = Callable[[Dataset], Any]
# runner(jobs, data, n_jobs, done) returns [job(data) for job in jobs], calling done() after each.
Runner = Callable[[Sequence[Job], Dataset, int | None, Callable[[], Any]], list[Any]]


def _on_threads(
    jobs: Sequence[Job], data: Dataset, n_jobs: int | None, done: Callable[[], Any]
) -> list[Any]:
    def run(job: Job) -> Any:
        result = job(data)
        done()
        return result

    return parallel_map(run, jobs, n_jobs)


_runner: ContextVar[Runner] = ContextVar("runner", default=_on_threads)


def run_jobs(
    jobs: Sequence[Job], data: Dataset, n_jobs: int | None, done: Callable[[], Any] = lambda: None
) -> list[Any]:
    return _runner.get()(jobs, data, n_jobs, done)


def job_slots(n_jobs: int | None) -> int:
    """How many jobs run at once. A runner other than the threads says so in its `slots`."""
    return getattr(_runner.get(), "slots", None) or thread_count(n_jobs)


@contextlib.contextmanager
def jobs_run_by(runner: Runner) -> Iterator[None]:
    """Within the block, the ensembles that this thread fits hand their jobs to `runner`."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)
