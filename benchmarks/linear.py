"""Linear models at an equal objective: python -m benchmarks.linear SUITE [CASE...]

Each solver runs at the loosest tol that brings it within 1e-4 of the least objective that any
reached; one that never gets there runs at its tightest. Quality is that relative excess. Dense
columns are standardised, which helps the peers only. The search for tol is slow, so its result is
kept in the temporary folder. A case such as text2 is TF-IDF of generated words, in two classes.
"""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from sklearn import linear_model, svm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler
from sklearnex import linear_model as intelex

import tercet
from benchmarks.harness import OURS, Contestant, main
from benchmarks.lineup import intelex_has
from benchmarks.tables import load

EXCESS = 1e-4
TOLS = [30, 10, 3, 1, 0.3, 0.1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6]


def text(n_classes, n_rows=30_000, n_words=40_000, length=100):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    words = np.empty((n_rows, length), np.int32)
    for k in range(n_classes):
        shares = np.exp(0.3 * rng.normal(size=n_words)) / np.arange(10, n_words + 10)
        words[y == k] = rng.choice(n_words, ((y == k).sum(), length), p=shares / shares.sum())
    starts = np.arange(0, words.size + 1, length)
    counts = sparse.csr_matrix((np.ones(words.size), words.ravel(), starts), (n_rows, n_words))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts), y


def table(case, options):
    if case.startswith("text"):
        return text(int(case[4:]))
    split = load(case, options.data)
    return StandardScaler().fit_transform(split.X), split.y


def scores(model, X):
    w = np.atleast_2d(model.coef_).astype(float)
    return w, X @ w.T + model.intercept_


def logistic_objective(model, X, y):
    w, z = scores(model, X)
    z = np.c_[0 * z, z] if len(w) == 1 else z
    penalty = np.abs(w).sum() if model.l1_ratio else (w**2).sum() / 2
    return (logsumexp(z, axis=1) - z[np.arange(len(y)), y]).sum() + penalty


def svc_objective(model, X, y):
    w, z = scores(model, X)
    signs = np.where(y[:, None] == model.classes_[-len(w) :], 1, -1)
    loss = np.maximum(1 - signs * z, 0) ** (1 if model.loss == "hinge" else 2)
    return loss.sum() + ((w**2).sum() + (model.intercept_**2).sum()) / 2


def ridge_objective(model, X, y):
    w, z = scores(model, X)
    return ((z[:, 0] - y) ** 2).sum() + (w**2).sum()


def at_equal_objective(title, models, objective, X, y):
    warnings.simplefilter("ignore")
    # Dense float32 is every solver's best input, except that LIBLINEAR works in float64.
    wide = X.astype(np.float64)
    inputs = {name: wide if "liblinear" in name else X for name in models}
    notes = Path(tempfile.gettempdir(), f"tercet-tolerances-{title}.json")
    if not notes.exists():
        ours = models[OURS].set_params(tol=1e-5).fit(X, y)
        least, tols = float(objective(ours, wide, y)), {}
        for name, model in models.items():
            for tols[name] in TOLS:
                value = objective(model.set_params(tol=tols[name]).fit(inputs[name], y), wide, y)
                least = min(least, float(value))
                if value <= least * (1 + EXCESS):
                    break
        notes.write_text(json.dumps([least, tols]))
    least, tols = json.loads(notes.read_text())
    for name, model in models.items():
        model.set_params(tol=tols[name])
    return {
        name: Contestant(
            lambda m=model, rows=inputs[name]: m.fit(rows, y),
            lambda m, rows=inputs[name]: m.predict(rows),
            lambda m: objective(m, wide, y) / least - 1,
        )
        for name, model in models.items()
    }


def logistic(case, options):
    X, y = table(case, options)
    models = {OURS: tercet.LogisticRegression(n_jobs=options.threads)}
    solvers = ["lbfgs", "newton-cg"]
    if y.max() == 1:
        solvers += ["liblinear", "sag"] if sparse.issparse(X) else ["newton-cholesky"]
    for solver in solvers:
        models[solver] = linear_model.LogisticRegression(solver=solver, max_iter=2000)
    if "liblinear" in models:
        models["liblinear"].set_params(dual=True)
    if not sparse.issparse(X) and intelex_has("linear_model", "LogisticRegression"):
        models["intelex"] = intelex.LogisticRegression(max_iter=2000)
    return at_equal_objective(f"logistic-{case}", models, logistic_objective, X, y)


def lasso(case, options):
    X, y = table(case, options)
    shared = {"l1_ratio": 1, "fit_intercept": False}  # LIBLINEAR would penalise an intercept
    models = {
        OURS: tercet.LogisticRegression(n_jobs=options.threads, **shared),
        "liblinear": linear_model.LogisticRegression(solver="liblinear", random_state=0, **shared),
    }
    return at_equal_objective(f"lasso-{case}", models, logistic_objective, X, y)


def svc(case, options, loss="squared_hinge"):
    X, y = table(case, options)
    models = {OURS: tercet.LinearSVC(loss=loss, n_jobs=options.threads)}
    if sparse.issparse(X) or loss == "hinge":  # on tall dense rows the dual is far slower
        models["liblinear dual"] = svm.LinearSVC(loss=loss, dual=True, random_state=0)
    if loss != "hinge":
        models["liblinear primal"] = svm.LinearSVC(dual=False)
    return at_equal_objective(f"{loss}-{case}", models, svc_objective, X, y)


def ridge(case, options):
    X, y = table(case, options)
    models = {OURS: tercet.Ridge(n_jobs=options.threads), "scikit-learn": linear_model.Ridge()}
    if not sparse.issparse(X):
        models["intelex"] = intelex.Ridge()
    return at_equal_objective(f"ridge-{case}", models, ridge_objective, X, y.astype(X.dtype))


if __name__ == "__main__":
    main(
        {
            "logistic": (["500000x28", "magic", "sylva", "letter", "satellite", "text2"], logistic),
            "lasso": (["magic", "spam", "text2"], lasso),
            "svc": (["200000x28", "sylva", "satellite", "text2"], svc),
            "hinge": (["magic", "text2"], lambda case, options: svc(case, options, "hinge")),
            "ridge": (["500000x28", "casp", "text2"], ridge),
        }
    )
