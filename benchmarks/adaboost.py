"""AdaBoost against scikit-learn's. Quality is test accuracy, or R² in regression.

python -m benchmarks.adaboost stumps magic letter
"""

import numpy as np
from scipy import sparse
from sklearn import ensemble, tree

import tercet
from benchmarks.harness import OURS, Contestant, main
from benchmarks.tables import load

ROUNDS = 50  # both libraries' default; more rounds would only thin out our one-off sorting


def boosted(ensembles, trees, split, depth, **options):
    task = "Classifier" if split.n_classes else "Regressor"
    member = getattr(trees, f"DecisionTree{task}")(max_depth=depth)
    kind = getattr(ensembles, f"AdaBoost{task}")
    return kind(member, n_estimators=ROUNDS, random_state=0, **options)


def suite(depth, convert=np.asarray, frame=False):
    """With `frame`, we get the table as it is, and scikit-learn its categories as codes."""

    def contestant(model, split, convert):
        X, batch = convert(split.X), convert(split.batch(20_000))
        return Contestant(
            lambda: model.fit(X, split.y),
            lambda model: model.predict(batch),
            lambda model: model.score(split.X_test, split.y_test),
        )

    def contestants(case, options):
        split = load(case, options.data)
        own = load(case, options.data, frame=True) if frame else split
        ours = boosted(tercet, tercet, split, depth, n_jobs=options.threads)
        return {
            OURS: contestant(ours, own, (lambda X: X) if frame else convert),
            "scikit-learn": contestant(boosted(ensemble, tree, split, depth), split, convert),
        }

    return contestants


if __name__ == "__main__":
    main(
        {
            "stumps": (["magic", "letter", "casp", "spam", "fashion", "flights"], suite(1)),
            "frames": (["churn", "diamonds", "fars"], suite(1, frame=True)),
            "sparse": (["spam", "sylva"], suite(1, sparse.csr_array)),
            "depth3": (["200x10", "spam", "magic", "concrete"], suite(3)),
        }
    )
