"""Adding up an array across workers, over Dask's connections between them.

It is recursive doubling: in step k, workers whose ranks differ in bit k swap their totals. Both
add the same two arrays, and a + b is b + a, so even float sums end bit-identical everywhere.
Ranks past the last power of two hand their array to a lower rank first, and get the total last.
"""

import asyncio
import concurrent.futures
import contextlib
import queue
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from distributed import get_worker, secede
from distributed.protocol import to_serialize

from tercet.cluster.workers import POLL_SECONDS, lost

HANDLER = "tercet_deliver"

# By fit and worker, since several workers may share a process.
_inboxes: dict[tuple[str, str], queue.SimpleQueue] = {}


def open_inbox(name: str, dask_worker: Any) -> None:
    """Runs on every worker of a fit before any of them sends."""

    def deliver(name: str, sender: int, number: int, array: np.ndarray) -> None:
        if inbox := _inboxes.get((name, dask_worker.address)):
            inbox.put(((sender, number), array))

    dask_worker.handlers[HANDLER] = deliver
    _inboxes[name, dask_worker.address] = queue.SimpleQueue()


class Exchange:
    """One worker's end. Calling it is the `reduce` of a fit."""

    def __init__(self, name: str, addresses: Sequence[str], inbox: queue.SimpleQueue) -> None:
        self._name, self._addresses, self._inbox = name, addresses, inbox
        self._worker = get_worker()
        self._task = self._worker.state.tasks[self._worker.get_current_task()]
        self._rank = addresses.index(self._worker.address)
        self._early: dict[tuple[int, int], np.ndarray] = {}
        self._sending: list[concurrent.futures.Future] = []
        self.n_sums = self.n_bytes = 0

    def __call__(self, array: np.ndarray) -> None:
        self._check()
        self.n_sums += 1
        rank, count = self._rank, len(self._addresses)
        paired = 1 << count.bit_length() - 1
        total = array.copy()  # what is sent must not change while it waits on the connection
        if rank >= paired:
            self._send(rank - paired, total)
            array[...] = self._receive(rank - paired, total)
            return
        if rank + paired < count:
            total += self._receive(rank + paired, total)
        for bit in range(paired.bit_length() - 1):
            self._send(rank ^ 1 << bit, total)
            total = total + self._receive(rank ^ 1 << bit, total)
        if rank + paired < count:
            self._send(rank + paired, total)
        array[...] = total

    def finish(self) -> None:
        """A last sum, of a type that no fit uses: a worker that expects another will know."""
        self(np.zeros(1, np.uint8))
        while self._sending:
            concurrent.futures.wait(self._sending, POLL_SECONDS)
            self._check()

    def _send(self, peer: int, array: np.ndarray) -> None:
        deliver = getattr(self._worker.rpc(self._addresses[peer]), HANDLER)
        message = deliver(
            name=self._name, sender=self._rank, number=self.n_sums, array=to_serialize(array)
        )
        loop = self._worker.loop.asyncio_loop
        self._sending.append(asyncio.run_coroutine_threadsafe(message, loop))
        self.n_bytes += array.nbytes

    def _receive(self, peer: int, like: np.ndarray) -> np.ndarray:
        while (peer, self.n_sums) not in self._early:
            try:
                key, array = self._inbox.get(timeout=POLL_SECONDS)
                self._early[key] = array
            except queue.Empty:
                self._check()
        array = self._early.pop((peer, self.n_sums))
        if (array.shape, array.dtype) != (like.shape, like.dtype):
            raise RuntimeError(
                "The workers took different steps: give them the same versions of Tercet and "
                "NumPy, and the same kind of CPU"
            )
        return array

    def _check(self) -> None:
        # Dask cannot stop a running task, but marks it once the client cancels it, or is gone.
        if self._task.state == "cancelled" or self._worker.status.name.startswith("clos"):
            raise lost("The fit was cancelled on a worker")
        for message in [message for message in self._sending if message.done()]:
            self._sending.remove(message)
            if message.cancelled() or message.exception():
                raise lost(f"The worker at {self._worker.address} could not reach another")


@contextlib.contextmanager
def exchange_among(name: str, addresses: Sequence[str]) -> Iterator[Exchange]:
    """For the one task of a fit on each of these workers."""
    key = name, get_worker().address
    if key not in _inboxes:
        raise lost(f"The worker at {key[1]} was restarted")
    # Off the worker's pool, or two fits could each hold a thread that the other needs to start.
    secede()
    try:
        exchange = Exchange(name, addresses, _inboxes[key])
        yield exchange
        exchange.finish()
    finally:
        del _inboxes[key]
