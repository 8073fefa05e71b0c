"""The local cluster, interrupts, and workers that stall or die. The killing goes last."""

import _thread
import contextlib
import os
import threading
import time

import dask.array as da
import numpy as np
import psutil
import pytest

import tercet
from tercet import cluster
from tercet.cluster import exchange, workers
from tests.cluster.samples import mixed_table, partitioned


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never happened")


def n_training(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.state.long_running)).values())


def endless_fit(client, once_training):
    def act():
        wait_until(lambda: n_training(client) == len(client.nthreads()))
        once_training()

    threading.Thread(target=act, daemon=True).start()
    model = tercet.GradientBoostingRegressor(n_estimators=10**7)
    try:
        cluster.fit(model, *map(partitioned, mixed_table(0)), client)
    finally:
        assert not hasattr(model, "schema_")


def test_the_local_cluster_listens_on_loopback_only():
    def listening():
        found = psutil.Process().net_connections()
        return {c.laddr for c in found if c.status == psutil.CONN_LISTEN}

    before = listening()
    with workers.connected(None) as client:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        X = da.random.default_rng(0).random((500, 2), chunks=100)
        model = cluster.fit(tercet.Ridge(alpha=0), X, X @ np.array([1, 2]), client)
    assert model.coef_ == pytest.approx([1, 2])


def test_an_interrupt_stops_the_workers(client):
    with pytest.raises(KeyboardInterrupt):
        endless_fit(client, _thread.interrupt_main)
    wait_until(lambda: not n_training(client))
    assert not any(client.run(lambda: len(exchange._inboxes)).values())


def test_a_worker_that_stays_paused_is_an_error(client, monkeypatch):
    def pause_above(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share

    def n_paused():
        return sum(client.run(lambda dask_worker: dask_worker.status.name == "paused").values())

    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 1)
    client.run(pause_above, 1e-9, workers=list(client.nthreads())[:1])
    wait_until(n_paused)
    with pytest.raises(cluster.WorkerLostError, match="out of memory"):
        cluster.fit(tercet.Ridge(), *map(partitioned, mixed_table(0)), client)
    client.run(pause_above, 1)
    wait_until(lambda: not n_paused())


def test_a_killed_worker_is_an_error_and_the_next_fit_is_whole(client):
    victim = psutil.Process(next(iter(client.run(os.getpid).values())))
    with pytest.raises(cluster.WorkerLostError, match="no model was fitted"):
        endless_fit(client, victim.kill)
    X, y = mixed_table(0)
    model = tercet.GradientBoostingRegressor(n_estimators=1)
    assert cluster.fit(model, partitioned(X), partitioned(y), client).forest_.cover[0] == len(X)


def test_a_forest_outlives_a_worker(client, tmp_path):
    def mortal(part):
        with contextlib.suppress(FileExistsError):
            (tmp_path / "died").touch(exist_ok=False)
            os._exit(1)
        return part

    X, y = mixed_table(0)
    model = tercet.RandomForestRegressor(4, max_depth=3, random_state=0)
    expected = model.fit(X, y).predict(X)
    cluster.fit(model, partitioned(X).map_partitions(mortal, meta=X[:0]), partitioned(y), client)
    assert (tmp_path / "died").exists() and np.array_equal(model.predict(X), expected)
