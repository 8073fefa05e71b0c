"""Kernel SVMs against LIBSVM (scikit-learn) and scikit-learn-intelex, on standardised columns.

A case is TABLE:C or TABLE:C:KERNEL, and TABLE@ROWS keeps only the first rows for training.
Quality is accuracy, RMSE or log loss on the test rows.
"""

import warnings

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler, normalize
from sklearnex import svm as intelex

import tercet
from benchmarks import tables
from benchmarks.harness import OURS, Contestant, main

CACHE_MB = 2000  # so that no peer computes a kernel row twice
TABLES = ["magic", "spam", "sylva", "letter", "fashion@4800"]


def documents(rows=5000, words=30_000, length=120):
    """Sparse, text-like rows: word counts with Zipf frequencies that lean by class."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    odds = np.exp(0.25 * rng.normal(size=(2, words))) / np.arange(10, words + 10)
    drawn = [rng.choice(words, (rows, length), p=p / p.sum()) for p in odds]
    cells = np.repeat(np.arange(rows), length), np.where(y[:, None], *drawn).ravel()
    counts = sparse.csr_matrix((np.ones(rows * length), cells), (rows, words))
    return tables.split(normalize(counts), y, 2)


def load(table, folder):
    name, _, rows = table.partition("@")
    if name == "documents":
        return documents()
    data = tables.load(name, folder, dtype=np.float64)
    if rows:
        data.X, data.y = data.X[: int(rows)], data.y[: int(rows)]
        data.X_test, data.y_test = data.X_test[: int(rows) // 4], data.y_test[: int(rows) // 4]
    scaler = StandardScaler().fit(data.X)
    data.X, data.X_test = scaler.transform(data.X), scaler.transform(data.X_test)
    if not data.n_classes:
        mean, spread = data.y.mean(), data.y.std()
        data.y, data.y_test = (data.y - mean) / spread, (data.y_test - mean) / spread
    return data


def contestant(model, data, dtype):
    X, X_test = data.X.astype(dtype), data.X_test.astype(dtype)
    method = "predict_proba" if model.get_params().get("probability") is True else "predict"

    def predict(fitted):
        return getattr(fitted, method)(X_test)

    def quality(fitted):
        if data.n_classes and method == "predict":
            return np.mean(predict(fitted) == data.y_test)
        return data.loss(predict(fitted))

    return Contestant(lambda: model.fit(X, data.y), predict, quality)


def contestants(case, options, **settings):
    table, C, *kernel = case.split(":")
    data = load(table, options.data)
    settings |= {"C": float(C), "kernel": kernel[0] if kernel else "rbf"}
    if settings["kernel"] == "precomputed":
        data.X, data.X_test = rbf_kernel(data.X), rbf_kernel(data.X_test, data.X)
    name = "SVC" if data.n_classes else "SVR"
    ours = getattr(tercet, name)(n_jobs=options.threads, **settings)
    return {
        OURS: contestant(ours, data, np.float64),
        "intelex float32": contestant(
            getattr(intelex, name)(cache_size=CACHE_MB, **settings), data, np.float32
        ),
        "libsvm": contestant(getattr(svm, name)(cache_size=CACHE_MB, **settings), data, np.float64),
    }


def with_probabilities(case, options):
    return contestants(case, options, probability=True, random_state=0)


SUITES = {
    "svc": ([f"{table}:{C}" for table in TABLES for C in (1, 10)], contestants),
    "svr": (["concrete:1", "concrete:10", "casp@10000:1", "diamonds@10000:10"], contestants),
    "kernels": (
        [f"{t}:1:{k}" for t in ("spam", "magic", "sylva") for k in ("linear", "poly", "sigmoid")]
        + ["spam:1:precomputed"],
        contestants,
    ),
    "probability": ([f"{table}:1" for table in TABLES], with_probabilities),
    "sparse": (["documents:1", "documents:1:linear"], contestants),
    "sizes": (["spam@200:1", "satellite:10", "shuttle:1", "fashion:10"], contestants),
    "memory": (["200000x20:1"], contestants),  # with --memory --only tercet
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)  # the peers are retiring `probability`
    warnings.filterwarnings("ignore", "random_state does not influence")
    main(SUITES)
