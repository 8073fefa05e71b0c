"""A command imports and compiles no more than it must."""

import io
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numba.core import event

from tercet.cli import compiling_ahead
from tercet.data.dataset import ingest
from tercet.runtime.threads import thread_count


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from tercet.cli.main import run; run(['fit', '--help']); print(*sys.modules)"
    )
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "--date-order" in words and not {"numpy", "polars", "sklearn", "rich"} & set(words)


def test_a_fit_leaves_pandas_and_statistics_unimported_but_usable(tercet):
    code = """
import sys
from tercet.cli.main import run
assert run("fit penguins.csv --target year --task regression --set max_models=1".split()) == 0
assert not {"pandas", "scipy.stats"} & sys.modules.keys()
import pandas, scipy.stats, sklearn.metrics
assert sklearn.metrics.r2_score(pandas.Series([1, 2]), scipy.stats.rankdata([5, 7])) == 1
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def table():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    return ingest(X, X[:, 0] > 0, classify=True)


@pytest.mark.skipif(thread_count() < 2, reason="needs two cores")
@pytest.mark.parametrize(("compiles", "n_jobs", "count"), [(0, 2, 0), (2, 1, 0), (2, 2, 1)])
def test_one_second_process_lasts_while_compiling(monkeypatch, compiles, n_jobs, count):
    started, start = [], subprocess.Popen

    def sleeper(command, **streams):
        started.append(start([sys.executable, "-c", "import time; time.sleep(60)"], **streams))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", sleeper)
    with compiling_ahead.compiling_ahead(table(), n_jobs):
        for _ in range(compiles):
            with event.trigger_event("numba:compile"):
                pass
    assert len(started) == count and all(process.returncode for process in started)


def test_the_second_process_fits_forests_and_kernel_models(monkeypatch):
    sent, names = pickle.dumps(compiling_ahead._sample(table())), []
    fit = compiling_ahead.Fit.__call__

    def noted(job, data):
        names.append(type(fit(job, data).part.model).__name__)

    monkeypatch.setattr(compiling_ahead.Fit, "__call__", noted)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(sent)))
    compiling_ahead.rehearse()
    assert set(names) == {"ExtraTreesClassifier", "RandomForestClassifier", "SVC"}
    assert len(sent) < 40_000
