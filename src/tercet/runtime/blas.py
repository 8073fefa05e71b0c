"""Keeping BLAS on the calling thread, so that `n_jobs` alone decides how many threads work."""

import functools
import os
import threading
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, for the controller to find)
from threadpoolctl import OpenBLASController, ThreadpoolController


@functools.cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(counts: list[int]) -> None:
    # threadpoolctl obeys only the first thread that set a limit, and any thread may run a fit.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in zip(_libraries(), counts, strict=True):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


class _Limit:
    """The limit belongs to the whole process, so the last holder to leave lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.threads_before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                self.threads_before = [library.get_num_threads() for library in _libraries()]
                _set_threads([1] * len(self.threads_before))
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                _set_threads(self.threads_before)


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_limit, "lock", threading.Lock()))


def serial_blas() -> _Limit:
    """Inside this context, BLAS and LAPACK use one thread, and so always round in the same way."""
    return _limit
