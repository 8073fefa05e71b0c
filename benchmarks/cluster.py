"""Training on a Dask cluster of worker processes on loopback, one thread each.

python -m benchmarks.cluster boosting [ROWSxFEATURES...]   against xgboost.dask
python -m benchmarks.cluster memory [ROWSxFEATURES...]     a table larger than a worker's limit
"""

import atexit
import functools
import logging
import os
import resource

import dask.array as da
import numpy as np
from distributed import Client, wait

import tercet
from benchmarks import tables
from benchmarks.boosting import SETTINGS
from benchmarks.harness import OURS, Contestant, main
from tercet.cluster.workers import local_cluster

PARTITION_ROWS = 250_000
MEMORY_LIMIT = 10**9
XGBOOST = {
    "objective": "binary:logistic",
    "eta": SETTINGS["learning_rate"],
    "grow_policy": "lossguide",
    "max_leaves": SETTINGS["max_leaf_nodes"],
    "max_depth": 0,
    "lambda": SETTINGS["reg_lambda"],
    "max_bin": 255,
}


@functools.cache
def start_cluster(n_workers, memory_limit=0):
    options = {"n_workers": n_workers, "threads_per_worker": 1, "memory_limit": memory_limit}
    client = Client(local_cluster(True, silence_logs=logging.ERROR, **options))
    atexit.register(client.shutdown)
    return client


def report_traffic(record):
    n_bytes, n_sums = np.array(record.args) / SETTINGS["n_estimators"]
    print(f"  per tree, one worker sent {n_bytes / 1e6:.2f} MB in {n_sums:.1f} round trips")


def spread(client, array):
    """As a Dask array whose partitions lie on the workers in turn."""
    workers, parts = list(client.nthreads()), []
    count = len(workers) * -(-len(array) // (PARTITION_ROWS * len(workers)))
    for number, part in enumerate(np.array_split(array, count)):
        future = client.scatter(part, workers=[workers[number % len(workers)]], hash=False)
        parts.append(da.from_delayed(future, part.shape, part.dtype))
    whole = client.persist(da.concatenate(parts))
    wait(whole)
    return whole


def boosting(case, options):
    from xgboost import collective
    from xgboost import dask as xgboost

    client, data = start_cluster(options.threads), tables.load(case, options.data)
    X, y = spread(client, data.X), spread(client, data.y.astype(np.float32))

    def ours(X=X, y=y):
        return tercet.cluster.fit(tercet.GradientBoostingClassifier(**SETTINGS), X, y, client)

    def theirs(X=X, y=y):
        matrix = xgboost.DaskQuantileDMatrix(client, X, y, max_bin=XGBOOST["max_bin"])
        tracker = collective.Config(tracker_host_ip="127.0.0.1")
        rounds = SETTINGS["n_estimators"]
        return xgboost.train(client, XGBOOST, matrix, rounds, coll_cfg=tracker)["booster"]

    for fit in ours, theirs:  # so that the workers have imported both
        fit(spread(client, data.X[:200, :1]), spread(client, data.y[:200]))
    logger = logging.getLogger("tercet.cluster")
    logger.setLevel(logging.INFO)
    logger.addFilter(report_traffic)
    return {
        OURS: Contestant(ours, quality=lambda model: data.loss(model.predict_proba(data.X_test))),
        "xgboost.dask": Contestant(
            theirs, quality=lambda model: data.loss(model.inplace_predict(data.X_test))
        ),
    }


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000


def memory(case, options):
    """The rows are generated on the workers. The quality is the training loss."""
    client, shape = start_cluster(options.threads, MEMORY_LIMIT), tuple(map(int, case.split("x")))
    X = da.random.default_rng(0).random(shape, chunks=(PARTITION_ROWS // 5, -1))
    y = X[:, 0] + X[:, 1] * X[:, 2] > 0.75

    def fit():
        before = client.run(os.getpid)
        model = tercet.cluster.fit(tercet.GradientBoostingClassifier(n_estimators=20), X, y, client)
        assert model.forest_.cover[0] == len(X) and client.run(os.getpid) == before
        print(
            f"  table {X.nbytes // 10**6} MB, limit {MEMORY_LIMIT // 10**6} MB a worker; peaks: "
            f"workers {list(client.run(peak_megabytes).values())} MB, client {peak_megabytes()} MB"
        )
        return model

    return {OURS: Contestant(fit, quality=lambda model: model.train_score_[-1])}


if __name__ == "__main__":
    main({"boosting": (["5000000x28"], boosting), "memory": (["4000000x50"], memory)})
