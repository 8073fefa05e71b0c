"""A five-fold stack of a forest, boosting, an SVM and logistic regression.

Both libraries also refit each member on all rows, and get the same standardised columns.
"""

import numpy as np
from sklearn import ensemble, linear_model, svm
from sklearn.preprocessing import StandardScaler

import tercet
from benchmarks import tables
from benchmarks.harness import OURS, Contestant, main


def ours(threads):
    members = [
        ("forest", tercet.RandomForestClassifier(100)),
        ("boosting", tercet.GradientBoostingClassifier(n_estimators=100)),
        ("svm", tercet.SVC()),
        ("linear", tercet.LogisticRegression()),
    ]
    return tercet.StackingClassifier(members, refit=True, n_jobs=threads)


def theirs(threads):
    members = [
        ("forest", ensemble.RandomForestClassifier(100)),
        (
            "boosting",
            ensemble.HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1),
        ),
        ("svm", svm.SVC()),
        ("linear", linear_model.LogisticRegression(max_iter=1000)),
    ]
    final = linear_model.LogisticRegression(max_iter=1000)
    return ensemble.StackingClassifier(members, final, n_jobs=threads)


def contestants(case, options):
    split = tables.load(case, options.data, dtype=np.float64)
    scaler = StandardScaler().fit(split.X)
    X, X_test = scaler.transform(split.X), scaler.transform(split.X_test)

    def contestant(make):
        return Contestant(
            lambda: make(options.threads).fit(X, split.y),
            lambda model: model.predict_proba(X_test),
            lambda model: split.loss(model.predict_proba(X_test)),
        )

    return {OURS: contestant(ours), "scikit-learn": contestant(theirs)}


if __name__ == "__main__":
    main({"stack": (["200x20", "spam", "satellite"], contestants)})
