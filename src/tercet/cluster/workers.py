"""The client's view of a cluster: who works there, and how to wait for them without hanging."""

import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from distributed import Client, KilledWorker, LocalCluster, default_client

LOOPBACK = "127.0.0.1"
POLL_SECONDS = 0.25
PATIENCE_SECONDS = 30  # for a first worker, and for one that is paused with nothing running


class WorkerLostError(ConnectionError):
    """The cluster lost a worker, or rows, that the fit cannot do without."""


def lost(cause: str) -> WorkerLostError:
    return WorkerLostError(
        f"{cause}, so no model was fitted. Fit again; if memory ran out, add workers, or use "
        "smaller partitions"
    )


@dataclass(frozen=True)
class Worker:
    address: str
    n_threads: int
    memory: int  # its limit in bytes, or 0 for none


@contextlib.contextmanager
def connected(client: Any) -> Iterator[Client]:
    """That client, one for that address or cluster, the current one, or a new local one."""
    with contextlib.ExitStack() as stack:
        if client is None:
            try:
                client = default_client()
            except ValueError:
                client = stack.enter_context(local_cluster())
        if not isinstance(client, Client):
            client = stack.enter_context(Client(client, set_as_default=False))
        yield client


def local_cluster(processes: bool = False, **options: Any) -> LocalCluster:
    """On loopback, with no dashboard.

    Kernels free the GIL, so threads use every core, and a script needs no `__main__` guard.
    """
    return LocalCluster(
        host=LOOPBACK,
        protocol="tcp",
        processes=processes,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},  # or it would claim port 8787
        **options,
    )


def _roll(client: Client) -> dict[str, Any]:
    return (client.scheduler_info(n_workers=-1) or {}).get("workers", {})


def workers_of(client: Client) -> list[Worker]:
    try:
        client.wait_for_workers(1, PATIENCE_SECONDS)
    except TimeoutError:
        raise lost(f"The cluster had no running worker for {PATIENCE_SECONDS} s") from None
    return [
        Worker(address, about["nthreads"], about["memory_limit"] or 0)
        for address, about in sorted(_roll(client).items())
        if about["status"] in ("running", "paused")
    ]


class _Watch:
    """Dask would wait for ever on a pinned task whose worker is gone, or on a paused worker."""

    def __init__(self, client: Client, needed: Sequence[Worker]) -> None:
        self._client, self._needed, self._last_well = client, needed, time.monotonic()

    def check(self) -> None:
        roll = _roll(self._client)
        for worker in self._needed:
            if worker.address not in roll:
                raise lost(f"The worker at {worker.address} died or left")
        awaited = {worker.address for worker in self._needed}
        if all(about["status"] == "paused" for about in roll.values()):
            awaited = set(roll)
        stuck = [address for address in roll if _is_stuck(roll[address], address in awaited)]
        if roll and not stuck:
            self._last_well = time.monotonic()
        elif time.monotonic() - self._last_well > PATIENCE_SECONDS:
            raise lost(
                f"The worker at {stuck[0]} is out of memory" if roll else "No worker is left"
            )


def _is_stuck(about: dict[str, Any], is_awaited: bool) -> bool:
    tasks = about["metrics"].get("task_counts", {})
    is_working = tasks.get("executing") or tasks.get("long-running")
    has_work = is_awaited or tasks.get("ready") or tasks.get("waiting")
    return about["status"] == "paused" and bool(has_work) and not is_working


def results(
    client: Client,
    futures: list[Any],
    needed: Sequence[Worker] = (),
    poll: Callable[[], Any] | None = None,
) -> list[Any]:
    """Raises at the first failure, or when a `needed` worker is lost, and cancels the rest."""
    watch, waiter = _Watch(client, needed), concurrent.futures.ThreadPoolExecutor(1)
    gathering = waiter.submit(client.gather, futures)
    try:
        while True:
            is_over = concurrent.futures.wait([gathering], POLL_SECONDS).done
            if poll:
                poll()
            if is_over:
                return gathering.result()
            watch.check()
    except BaseException as error:
        if client.status == "running":
            client.cancel(futures)
        if isinstance(error, KilledWorker | concurrent.futures.CancelledError):
            raise lost("Dask could not recover the work or the data of a dead worker") from error
        raise
    finally:
        waiter.shutdown(wait=False)
