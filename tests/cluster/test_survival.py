"""Tight memory, dead workers and interrupts. These tests have clusters of their own, or go last."""

import _thread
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


def test_a_killed_worker_is_an_error_and_the_next_fit_is_whole(client):
    victim = psutil.Process(next(iter(client.run(os.getpid).values())))
    with pytest.raises(cluster.WorkerLostError, match="no model was fitted"):
        endless_fit(client, victim.kill)
    X, y = mixed_table(0)
    model = tercet.GradientBoostingRegressor(n_estimators=1)
    assert cluster.fit(model, partitioned(X), partitioned(y), client).forest_.cover[0] == len(X)
