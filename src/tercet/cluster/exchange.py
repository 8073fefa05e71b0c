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
from distributed.comm import connect
from distributed.protocol import to_serialize

from tercet.cluster.workers import PATIENCE_SECONDS, POLL_SECONDS, lost

HANDLER = "tercet_listen"

# By fit and worker, since workers may share a process: a queue for each sender's arrays.
_inboxes: dict[tuple[str, str], list[queue.SimpleQueue]] = {}


def open_inbox(name: str, n_workers: int, dask_worker: Any) -> None:
    """Runs on every worker of a fit before any of them sends."""

    async def listen(comm: Any, name: str, sender: int) -> None:
        inbox = _inboxes.get((name, dask_worker.address))
        arrivals = inbox[sender] if inbox else queue.SimpleQueue()
        with contextlib.suppress(OSError):
            while True:
                arrivals.put(await comm.read())
        arrivals.put(None)

    dask_worker.handlers[HANDLER] = listen
    _inboxes[name, dask_worker.address] = [queue.SimpleQueue() for _ in range(n_workers)]


class _Link:
    """The way to one other worker."""

    def __init__(self, worker: Any, address: str, greeting: dict[str, Any]) -> None:
        self._worker, self._address, self._greeting = worker, address, greeting
        self._comm: Any = None
        # A connection sends from our memory, in its own time. The array before last has arrived,
        # since the peer has answered after it, so two buffers in turn are enough.
        self._buffers = [np.empty(0, np.uint8), np.empty(0, np.uint8)]

    def send(self, array: np.ndarray) -> concurrent.futures.Future:
        self._buffers.reverse()
        if len(self._buffers[0]) < array.nbytes:
            self._buffers[0] = np.empty(array.nbytes, np.uint8)
        copy = np.ndarray(array.shape, array.dtype, self._buffers[0])
        copy[...] = array
        return self._start(self._write(copy))

    def close(self, delay: float) -> None:
        self._start(self._close(delay))

    def _start(self, coroutine: Any) -> concurrent.futures.Future:
        return asyncio.run_coroutine_threadsafe(coroutine, self._worker.loop.asyncio_loop)

    async def _write(self, array: np.ndarray) -> None:
        if self._comm is None:
            self._comm = await connect(self._address, **self._worker.connection_args)
            await self._comm.write({"op": HANDLER, "reply": False, **self._greeting})
        await self._comm.write(to_serialize(array), on_error="raise")

    async def _close(self, delay: float) -> None:
        await asyncio.sleep(delay)
        if self._comm is not None:
            await self._comm.close()


class Exchange:
    """One worker's end. Calling it is the `reduce` of a fit."""

    def __init__(self, name: str, addresses: Sequence[str]) -> None:
        self._worker = worker = get_worker()
        self._task = worker.state.tasks[worker.get_current_task()]
        self._addresses, self._rank = addresses, addresses.index(worker.address)
        self._inbox = _inboxes[name, worker.address]
        self.links = [_Link(worker, to, {"name": name, "sender": self._rank}) for to in addresses]
        self.n_sums = self.n_bytes = 0

    def __call__(self, array: np.ndarray) -> None:
        self._check_wanted()
        self.n_sums += 1
        rank, count = self._rank, len(self._addresses)
        paired = 1 << count.bit_length() - 1
        if rank >= paired:
            self._send(rank - paired, array)
            array[...] = self._receive(rank - paired, array)
            return
        if rank + paired < count:
            array += self._receive(rank + paired, array)
        for bit in range(paired.bit_length() - 1):
            self._send(rank ^ 1 << bit, array)
            array += self._receive(rank ^ 1 << bit, array)
        if rank + paired < count:
            self._send(rank + paired, array)

    def _send(self, peer: int, array: np.ndarray) -> None:
        self.n_bytes += array.nbytes
        sending = self.links[peer].send(array)
        while not concurrent.futures.wait([sending], POLL_SECONDS).done:
            self._check_wanted()
        try:
            sending.result()
        except OSError as error:
            raise lost(f"The worker at {self._addresses[peer]} cannot be reached") from error

    def _receive(self, peer: int, like: np.ndarray) -> np.ndarray:
        while True:
            with contextlib.suppress(queue.Empty):
                array = self._inbox[peer].get(timeout=POLL_SECONDS)
                break
            self._check_wanted()
        if array is None:
            raise lost(f"The worker at {self._addresses[peer]} died or left")
        if (array.shape, array.dtype) != (like.shape, like.dtype):
            raise RuntimeError(
                "The workers took different steps: give them the same versions of Tercet and "
                "NumPy, and the same kind of CPU"
            )
        return array

    def _check_wanted(self) -> None:
        # Dask cannot stop a running task, but marks it once the client cancels it, or is gone.
        if self._task.state == "cancelled" or self._worker.status.name in ("closing", "closed"):
            raise lost("The fit was cancelled on a worker")


@contextlib.contextmanager
def exchange_among(name: str, addresses: Sequence[str]) -> Iterator[Exchange]:
    """For the one task of a fit on each of these workers."""
    key = name, get_worker().address
    if key not in _inboxes:
        raise lost(f"The worker at {key[1]} was restarted")
    # Off the worker's pool, or two fits could each hold a thread that the other needs to start.
    secede()
    # After a failure the links linger, so that the client hears of the cause and not of its echo.
    exchange, delay = Exchange(name, addresses), PATIENCE_SECONDS
    try:
        yield exchange
        exchange(np.zeros(1, np.uint8))  # of a type that no fit sums, so none can end early unseen
        delay = 0
    finally:
        del _inboxes[key]
        for link in exchange.links:
            link.close(delay)
