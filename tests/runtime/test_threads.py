import _thread
import signal
import threading
import time

import joblib
import numpy as np
import pytest

from tercet import GradientBoostingRegressor
from tercet.runtime import threads
from tercet.runtime.compiler import kernel
from tercet.runtime.team import barrier, team_of
from tercet.runtime.threads import check_cancelled, parallel_map, thread_count


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def test_nested_jobs_finish_and_default_to_one_thread():
    def outer(i):
        return thread_count(), sum(parallel_map(lambda j: i * j, range(10), n_jobs=4))

    assert parallel_map(outer, range(8)) == [(1, 45 * i) for i in range(8)]
    assert joblib.Parallel(2, backend="threading")([joblib.delayed(thread_count)()] * 2) == [1, 1]
    assert [thread_count(n) for n in (None, 2, 99, -1, -2)] == [4, 2, 4, 4, 3]


def test_a_failure_cancels_the_other_tasks():
    def task(i):
        while i != 1:
            check_cancelled()
        raise KeyError("the cause")

    with pytest.raises(KeyError, match="the cause"):
        parallel_map(task, range(4))


@kernel
def pass_round(member, signals, cells, failing):
    for _ in range(100):
        if member == failing:
            raise ValueError("the cause")
        value = cells[(member + 1) % len(signals)]
        barrier(signals, member)
        cells[member] = value + 1
        barrier(signals, member)


def test_a_team_meets_at_barriers_and_never_waits_for_a_failed_member():
    with team_of(3) as team:
        cells = np.array([0, 1000, 2000])
        team.run(pass_round, team.signals, cells, -1)
        assert cells.tolist() == [1100, 2100, 100]
        with pytest.raises(ValueError, match="the cause"):
            team.run(pass_round, team.signals, cells, 2)


def test_ctrl_c_ends_an_endless_fit_and_leaves_the_model_as_it_was():
    X = np.random.default_rng(0).normal(size=(20_000, 10))
    model = GradientBoostingRegressor(n_estimators=2, n_jobs=2).fit(X, X[:, 0])
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=10**9).fit(X, X[:, 0])
    assert model.n_iter_ == 2


@pytest.mark.skipif(not hasattr(signal, "siginterrupt"), reason="needs POSIX signals")
def test_ctrl_c_ends_a_wait_under_a_handler_that_restarts_calls():
    main, waits, finished = threading.main_thread(), threading.Barrier(2), []

    def task(_):
        waits.wait()
        if threading.current_thread() is not main:
            time.sleep(0.1)
            signal.pthread_kill(main.ident, signal.SIGINT)
            for _ in range(500):
                check_cancelled()
                time.sleep(0.01)
            finished.append(True)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)  # as importing Polars does
    try:
        with pytest.raises(KeyboardInterrupt):
            parallel_map(task, range(2), 2)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not finished
