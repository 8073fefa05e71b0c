"""CART, forests and bagging against their peers: `python -m benchmarks.forests SUITE [CASE...]`.

Quality is test accuracy, or R² in regression. Peers get float32 arrays, with categories as codes.
"""

import importlib.util
import pickle

import numpy as np
import sklearn.ensemble
import sklearn.tree
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score

import tercet
from benchmarks.harness import OURS, Contestant, main
from benchmarks.tables import Split, load, split

TABLES = ["magic", "letter", "casp", "spam", "fashion", "flights"]
TREES = 50
PREDICTED_ROWS = 20_000


def contestant(make, data, quality=None):
    batch, score = data.batch(PREDICTED_ROWS), accuracy_score if data.n_classes else r2_score
    return Contestant(
        lambda: make().fit(data.X, data.y),
        lambda model: model.predict(batch),
        quality or (lambda model: score(data.y_test, model.predict(data.X_test))),
    )


def kind_of(library, family, data):
    return getattr(library, family + ("Classifier" if data.n_classes else "Regressor"))


def forest_options(data, options):
    """Breiman's share of the features."""
    share = "sqrt" if data.n_classes else 1 / 3
    return {"n_estimators": TREES, "max_features": share, "n_jobs": options.threads}


def seeded(library, family, data, quality=None, **settings):
    kind = kind_of(library, family, data)
    return contestant(lambda: kind(random_state=0, **settings), data, quality)


def available(name, module, options):
    return (not options.only or name in options.only) and importlib.util.find_spec(module)


class Ydf:
    def __init__(self, data, threads):
        import ydf

        width, self.classifies, self.threads = data.X.shape[1], bool(data.n_classes), threads
        self.learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.CLASSIFICATION if self.classifies else ydf.Task.REGRESSION,
            num_trees=TREES,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=int(width**0.5) if self.classifies else width // 3,
            compute_oob_performances=False,
            num_threads=threads,
        )

    @staticmethod
    def columns(X):
        return {f"x{j}": column for j, column in enumerate(np.ascontiguousarray(X.T))}

    def fit(self, X, y):
        self.model = self.learner.train({"y": y, **self.columns(X)}, verbose=0)
        return self

    def predict(self, X):
        method = self.model.predict_class if self.classifies else self.model.predict
        return method(self.columns(X), num_threads=self.threads).astype(float)


def ensembles(family, data, options, ours=None, **settings):
    """`ours` is the same table in another container."""
    settings = forest_options(data, options) | settings
    entries = {
        OURS: seeded(tercet, family, ours or data, **settings),
        "scikit-learn": seeded(sklearn.ensemble, family, data, **settings),
    }
    if available("intelex", "sklearnex", options) and not sparse.issparse(data.X):
        intelex = importlib.import_module("sklearnex.ensemble")
        entries["intelex"] = seeded(intelex, family, data, **settings)
    return entries


def forest(case, options):
    data = load(case, options.data)
    entries = ensembles("RandomForest", data, options)
    if available("ydf", "ydf", options):
        entries["ydf"] = contestant(lambda: Ydf(data, options.threads), data)
    return entries


def frame(case, options):
    """We take the data frame, and split its categories by subsets."""
    as_frame = load(case, options.data, frame=True)
    return ensembles("RandomForest", load(case, options.data), options, as_frame)


def doubles(case, options):
    ours = load(case, options.data, dtype=np.float64)
    return ensembles("RandomForest", load(case, options.data), options, ours)


def leaf_limit(case, options):
    return ensembles("RandomForest", load(case, options.data), options, min_samples_leaf=5)


def extra_trees(case, options):
    return ensembles("ExtraTrees", load(case, options.data), options)


class SparseSplit(Split):
    def batch(self, rows=None):
        return self.X_test


def word_counts(case):
    """Documents x words, such as 10000x20000: 50 words each, with Zipf's frequencies."""
    n_rows, n_words = map(int, case.split("x"))
    random, odds = np.random.default_rng(0), 1 / np.arange(10, n_words + 10)
    words = random.choice(n_words, 50 * n_rows, p=odds / odds.sum()).astype(np.int32)
    cells = np.ones(len(words), np.float32), (np.arange(len(words), dtype=np.int32) // 50, words)
    X = sparse.csr_array(cells, (n_rows, n_words))
    score = X @ (random.normal(size=n_words) * (random.random(n_words) < 0.05))
    return SparseSplit(**vars(split(X, (score > np.median(score)) * 1, 2)))


def sparse_forest(case, options):
    return ensembles("RandomForest", word_counts(case), options)


def one_tree(case, options):
    """A case is TABLE, TABLE:CRITERION or sparse:ROWSxWORDS."""
    name, _, detail = case.partition(":")
    data = word_counts(detail) if name == "sparse" else load(name, options.data)
    settings = {"criterion": detail} if detail and name != "sparse" else {}
    return {
        OURS: seeded(tercet, "DecisionTree", data, n_jobs=options.threads, **settings),
        "scikit-learn": seeded(sklearn.tree, "DecisionTree", data, **settings),
    }


def bagging(case, options):
    data, libraries = load(case, options.data), {OURS: tercet, "scikit-learn": sklearn.ensemble}
    return {n: seeded(m, "Bagging", data, n_jobs=options.threads) for n, m in libraries.items()}


def model_size(case, options):
    """Here the quality is the megabytes of the pickled model."""
    data, libraries = load(case, options.data), {OURS: tercet, "scikit-learn": sklearn.ensemble}
    settings = {"quality": lambda m: len(pickle.dumps(m)) / 1e6, **forest_options(data, options)}
    return {name: seeded(m, "RandomForest", data, **settings) for name, m in libraries.items()}


if __name__ == "__main__":
    main(
        {
            "forest": (TABLES, forest),
            "frame": (["flights", "diamonds", "fars", "churn", "ames"], frame),
            "float64": (TABLES, doubles),
            "leaf-limit": (TABLES, leaf_limit),
            "extra": (TABLES, extra_trees),
            "sparse": (["10000x20000"], sparse_forest),
            "tree": (TABLES, one_tree),
            "bagging": (["magic", "letter", "casp", "spam"], bagging),
            "size": (TABLES, model_size),
        }
    )
