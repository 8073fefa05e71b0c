"""Threads that run one kernel side by side and meet at barriers inside it.

A barrier costs well under a microsecond, against tens for a trip through the pool.
"""

import contextlib
import os
import queue
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core import types

from tercet.runtime import simd
from tercet.runtime.compiler import helper, inline
from tercet.runtime.simd.base import I32, Emitter, operation
from tercet.runtime.structs import aligned_zeros
from tercet.runtime.threads import check_cancelled, reserve, run_on, thread_count

TURN, BROKEN, CORE = 0, 1, 2
SHORT_WAIT = 2000  # spins
LONG_WAIT = 200_000  # longer than the shortest sleep, or one sleeper would put the others to sleep


class Team:
    """Pass `signals` to the kernel, for `barrier` and `share`. Its length is the team's size."""

    def __init__(self, workers: list[queue.SimpleQueue]) -> None:
        self._workers = workers
        self.size = len(workers) + 1
        self.signals = aligned_zeros((self.size, 16), np.int64)

    def run(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        """Calls kernel(member, *arguments) on every member. Returns member 0's result."""
        check_cancelled()
        return run_on(self._workers, lambda member: kernel(member, *arguments), self._break)

    def _break(self) -> None:
        self.signals[:, BROKEN] = 1


@contextlib.contextmanager
def team_of(n_jobs: int | None) -> Iterator[Team]:
    """A team of at most `n_jobs` threads: only those that are idle now."""
    with reserve(thread_count(n_jobs) - 1) as workers:
        yield Team(workers)


@operation(lambda: types.int32)
def _nap(e: Emitter) -> Any:
    """On Linux, a mere yield would hand a busy process the rest of this thread's time slice."""
    return e.call("SwitchToThread", I32) if os.name == "nt" else e.call("usleep", I32, I32(1))


@operation(lambda: types.int32)
def _current_core(e: Emitter) -> Any:
    """From 0, or -1 where the system does not tell."""
    return e.call("sched_getcpu", I32) if sys.platform == "linux" else I32(-1)


@helper
def barrier(signals: np.ndarray, member: int) -> None:
    """Returns once every member has arrived. Each counts turns on its own cache line."""
    turn = signals[member, TURN] + 1
    simd.store_release(signals, (member, TURN), turn)
    for other in range(len(signals)):
        spins, patience = 0, LONG_WAIT
        while simd.load_acquire(signals, (other, TURN)) < turn:
            spins += 1
            if spins == SHORT_WAIT:  # spinning is no use if the other needs this very core
                core = signals[member, CORE] = 1 + _current_core()
                patience = 0 if 0 < core == signals[other, CORE] else LONG_WAIT
            if spins > patience:
                if simd.load_acquire(signals, (other, BROKEN)):
                    raise RuntimeError("another member of the team failed")
                _nap()


@inline
def share(signals: np.ndarray, member: int, count: int) -> tuple[int, int]:
    """This member's part of range(count), as (start, stop)."""
    return count * member // len(signals), count * (member + 1) // len(signals)
