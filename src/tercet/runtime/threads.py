"""The one thread pool: safe under fork, nesting and concurrent callers.

A caller reserves workers that are idle, and always works itself, so nothing waits for a thread
that is busy elsewhere. With no idle worker the caller does all the work.
"""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import joblib


class _Context(threading.local):
    nested = False
    # Set when a parallel job that this thread works for has failed or was interrupted.
    stops: tuple[threading.Event, ...] = ()


class Cancelled(BaseException):
    """Ends a task whose job has already failed. It never reaches the job's caller."""


_context = _Context()
_idle: list[queue.SimpleQueue] = []
_started: list[threading.Thread] = []
_lock = threading.Lock()


def _forget_workers() -> None:
    global _lock
    _lock = threading.Lock()
    _idle.clear()
    _started.clear()
    usable_cores.cache_clear()


@functools.cache
def usable_cores() -> int:
    return joblib.cpu_count()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)


def thread_count(n_jobs: int | None = None) -> int:
    """Threads for an `n_jobs` setting. Never more than the cores: extra ones only wait."""
    cores = usable_cores()
    if n_jobs is not None:
        return max(1, min(cores, n_jobs if n_jobs > 0 else cores + 1 + n_jobs))
    if _context.nested or joblib.parallel.get_active_backend()[0].nesting_level:
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


def check_cancelled() -> None:
    """Call between kernels in a long task, so that Ctrl-C also ends the work on other threads."""
    for stop in _context.stops:
        if stop.is_set():
            raise Cancelled


def _serve(inbox: queue.SimpleQueue) -> None:
    while True:
        inbox.get()()


@contextlib.contextmanager
def reserve(count: int) -> Iterator[list[queue.SimpleQueue]]:
    """The inboxes of up to `count` workers that run nothing else until the block ends."""
    with _lock:
        while len(_idle) < count and len(_started) < usable_cores() - 1:
            _idle.append(queue.SimpleQueue())
            _started.append(threading.Thread(target=_serve, args=(_idle[-1],), daemon=True))
            _started[-1].start()
        workers = [_idle.pop() for _ in range(min(count, len(_idle)))]
    try:
        yield workers
    finally:
        with _lock:
            _idle.extend(workers)


def run_on(
    workers: list[queue.SimpleQueue], job: Callable[[int], Any], on_failure: Callable[[], Any]
) -> Any:
    """Runs job(0) here and job(1), job(2)... on the workers. Returns job(0)'s result."""
    if not workers:
        return job(0)
    stop = threading.Event()
    stops = (*_context.stops, stop)
    failures: list[BaseException] = []
    finished: queue.SimpleQueue = queue.SimpleQueue()

    def fail(error: BaseException) -> None:
        failures.append(error)
        stop.set()
        on_failure()

    def run(index: int) -> Any:
        outer = _context.nested, _context.stops
        _context.nested, _context.stops = True, stops
        try:
            return job(index)
        except BaseException as error:
            fail(error)
        finally:
            _context.nested, _context.stops = outer
            finished.put(None)

    running = 0
    try:
        for index, worker in enumerate(workers, 1):
            worker.put(functools.partial(run, index))
            running += 1
        result = run(0)
        running += 1
        while running:
            # Polars's signal handler restarts a wait without a timeout, which would ignore Ctrl-C.
            with contextlib.suppress(queue.Empty):
                finished.get(timeout=0.1)
                running -= 1
    except BaseException as error:
        fail(error)
        # A kernel that is still running holds its own buffers, so the wait may be cut short.
        with contextlib.suppress(queue.Empty):
            for _ in range(running):
                finished.get(timeout=0.5)
    if failures:
        raise next((e for e in failures if isinstance(e, KeyboardInterrupt)), failures[0])
    return result


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """`[function(item) for item in items]`, on threads. Items start in order."""
    tasks = list(enumerate(items))
    results: list[Any] = [None] * len(tasks)
    pending = iter(tasks)

    def work(_: int) -> None:
        for position, item in pending:
            check_cancelled()
            results[position] = function(item)

    with reserve(min(thread_count(n_jobs), len(tasks)) - 1 if len(tasks) > 1 else 0) as workers:
        run_on(workers, work, lambda: None)
    return results


def parallel_ranges[Result](
    function: Callable[[int, int], Result], length: int, step: int, n_jobs: int | None = None
) -> list[Result]:
    """function(start, stop) over pieces of `step`. The pieces do not depend on the threads."""
    if length <= step:
        return [function(0, length)]
    starts = range(0, length, step)
    return parallel_map(lambda start: function(start, min(start + step, length)), starts, n_jobs)
