"""Keeping BLAS on the calling thread, so that `n_jobs` alone decides how many threads work."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, for the controller to find)
from threadpoolctl import ThreadpoolController


class _Holders:
    """The limit belongs to the whole process, so the last holder to leave lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.limit: Any = None


_holders = _Holders()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_holders, "lock", threading.Lock()))


@functools.cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Inside, BLAS and LAPACK use one thread, and so always round in the same way."""
    with _holders.lock:
        if not _holders.count:
            _holders.limit = _libraries().limit(limits=1)
        _holders.count += 1
    try:
        yield
    finally:
        with _holders.lock:
            _holders.count -= 1
            if not _holders.count:
                _holders.limit.restore_original_limits()
