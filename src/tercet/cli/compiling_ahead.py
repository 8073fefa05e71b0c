"""The first automatic fit compiles on two cores.

While this process compiles the families that the search starts with, a second one fits those that
it reaches last on a few of the rows, and so leaves their kernels in the cache. Nothing waits for
it: whatever it has not compiled in time is compiled here, as usual.
"""

import contextlib
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core import event

from tercet.auto.clock import Allowance
from tercet.auto.fitting import Fit
from tercet.auto.plan import make_plan
from tercet.auto.portfolio import FOREST, KERNEL, Portfolio
from tercet.data.dataset import Dataset
from tercet.data.table import Table
from tercet.runtime.threads import thread_count

SAMPLE_ROWS = 1000
AMPLE_SECONDS = 3600
# -P keeps the user's folder, and any Python file in it, off the path.
COMMAND = [
    sys.executable,
    "-P",
    "-c",
    "from tercet.cli import startup; startup.collect_garbage_seldom(); "
    "startup.import_scikit_learn_lightly(); "
    f"from {__name__} import rehearse; rehearse()",
]


class _FirstCompile(event.Listener):
    def __init__(self, action: Callable[[], Any]) -> None:
        self._pending = [action]

    def on_start(self, _: Any) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, _: Any) -> None:
        pass


@contextlib.contextmanager
def compiling_ahead(data: Dataset, n_jobs: int | None) -> Iterator[None]:
    """The second process starts only if the block has to compile, and ends with the block."""
    with contextlib.ExitStack() as stack:

        def start() -> None:
            with contextlib.suppress(OSError), tempfile.TemporaryFile() as rows:
                pickle.dump(_sample(data), rows)
                rows.seek(0)
                quiet = subprocess.DEVNULL
                process = subprocess.Popen(COMMAND, stdin=rows, stdout=quiet, stderr=quiet)
                stack.enter_context(process)
                stack.callback(process.kill)

        if thread_count(n_jobs) > 1:
            stack.enter_context(event.install_listener("numba:compile", _FirstCompile(start)))
        yield


def _sample(data: Dataset) -> Dataset:
    """Some rows, with no reference to the others."""
    few = data.take(np.arange(0, data.n_rows, 1 + data.n_rows // SAMPLE_ROWS))
    table = few.table
    values = table.values if table.is_sparse else table.matrix()
    return Dataset(Table(table.schema, values), few.y, few.classes, source_length=few.n_rows)


def rehearse() -> None:
    """The second process: one fold of each forest and kernel model, on the rows that it is sent."""
    plan = make_plan(pickle.load(sys.stdin.buffer), None, None, AMPLE_SECONDS, 1, 0)
    candidates = list(Portfolio(plan, wants_median=False).candidates(starts_quickly=False))
    (train, test), allowance = plan.folds[0], Allowance(AMPLE_SECONDS, np.inf)
    # Forests predict with the kernels of boosting, which the first process compiles.
    for family, predicted in (FOREST, None), (KERNEL, test):
        for candidate in candidates:
            if candidate.family == family:
                Fit(candidate, train, predicted, None, 0, allowance)(plan.data)
