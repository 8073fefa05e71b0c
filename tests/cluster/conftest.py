import logging

import pytest
from distributed import Client

from tercet.cluster.workers import local_cluster


@pytest.fixture(scope="package")
def client():
    """Three worker processes: a count that is no power of two. The last tests kill some."""
    options = {"n_workers": 3, "threads_per_worker": 1, "silence_logs": logging.CRITICAL}
    with local_cluster(True, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client
