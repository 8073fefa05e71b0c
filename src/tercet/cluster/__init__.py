"""Training and prediction on Dask. See docs/cluster.md."""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError('A cluster needs Dask: in Tercet\'s folder, run pip install ".[dask]"')

from tercet.cluster.fitting import fit
from tercet.cluster.prediction import predict
from tercet.cluster.workers import WorkerLostError

__all__ = ["WorkerLostError", "fit", "predict"]
