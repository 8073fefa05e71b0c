"""The public functions through every kind of input, against what a user would call otherwise.

python -m benchmarks.functions small|medium|wide [FUNCTION:MODEL:INPUT...] [--threads 1]

Each library works on its own model of the same settings, from `benchmarks.lineup`. The harness
calls the whole job "fit"; for files, "fit" is saving and "predict" is loading.
"""

import functools
import pickle
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import polars as pl
import shap
import xgboost
from scipy import sparse
from sklearn import inspection
from sklearn.base import clone

import tercet
from benchmarks.harness import OURS, Contestant, main
from benchmarks.interfaces import INPUTS, generated
from benchmarks.lineup import LINEUP

BACKGROUND_ROWS, N_POINTS, N_ROUNDS = 100, 30, 5
FOLDER = tempfile.TemporaryDirectory()


@dataclass
class Task:
    models: dict[str, Any]  # by contestant
    X: Any
    y: np.ndarray
    threads: int

    @functools.cached_property
    def ours(self):
        return self.models[OURS].fit(self.X, self.y)

    @functools.cached_property
    def peers(self):
        return {who: model.fit(self.X, self.y) for who, model in self.models.items() if who != OURS}


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def explain(task, n_rows=None, with_background=False):
    """shap reads the model and the background beforehand, while Tercet's time includes both."""
    rows, background = task.X[:n_rows], task.X[:BACKGROUND_ROWS] if with_background else None
    model = task.ours
    jobs = {OURS: lambda: tercet.explain(model, rows, background=background, n_jobs=task.threads)}
    for who, peer in task.peers.items():
        if hasattr(peer, "coef_"):
            reader = shap.LinearExplainer(peer, np.asarray(dense(task.X[:BACKGROUND_ROWS])))
            jobs["shap"] = lambda reader=reader: reader.shap_values(np.asarray(dense(rows)))
        elif who == "xgboost" and not with_background:
            predict = functools.partial(peer.get_booster().predict, pred_contribs=True)
            jobs[who] = lambda predict=predict: predict(xgboost.DMatrix(rows))
        elif who == "lightgbm row" and not with_background:
            jobs["lightgbm"] = functools.partial(peer.booster_.predict, rows, pred_contrib=True)
        elif who in ("scikit-learn", "lightgbm row"):
            reader = shap.TreeExplainer(
                peer, np.asarray(dense(background)) if with_background else None
            )
            ask = functools.partial(reader.shap_values, check_additivity=False)
            jobs["shap"] = lambda ask=ask: ask(np.asarray(dense(rows)))
    # One row is timed alone, with cold caches, and as one of a run of calls.
    return {
        who: Contestant(job, row=(lambda _, job=job: job()) if n_rows == 1 else None)
        for who, job in jobs.items()
    }


def importances(task):
    """scikit-learn shuffles only dense input, so it is given that."""
    X, y = task.X[:2000], task.y[:2000]
    options = {"metric": "r2", "n_repeats": 2, "n_jobs": task.threads}
    jobs = {OURS: functools.partial(tercet.importances, task.ours, X, y, **options)}
    for who, peer in task.peers.items():
        jobs[who] = functools.partial(
            inspection.permutation_importance, peer, dense(X), y, n_repeats=2
        )
    return {who: Contestant(job) for who, job in jobs.items()}


def dependence(task):
    """Each row's curve and their mean, as Tercet gives. scikit-learn needs an array or pandas."""
    X = task.X.to_numpy() if isinstance(task.X, pl.DataFrame) else dense(task.X)
    options = {"n_points": N_POINTS, "max_rows": None, "n_jobs": task.threads}
    jobs = {OURS: functools.partial(tercet.partial_dependence, task.ours, task.X, 0, **options)}
    for who, peer in task.peers.items():
        jobs[who] = functools.partial(
            inspection.partial_dependence,
            peer,
            X,
            [0],
            grid_resolution=N_POINTS,
            percentiles=(0, 1),  # most of a sparse column is 0
            kind="both",
        )
    return {who: Contestant(job) for who, job in jobs.items()}


def bias_variance(task):
    """Against a plain loop. Quality is the variance."""
    cut = len(task.y) * 3 // 4
    X, y, X_test, y_test = task.X[:cut], task.y[:cut], task.X[cut:], task.y[cut:]

    def ours():
        options = {"X_test": X_test, "y_test": y_test, "n_rounds": N_ROUNDS, "n_jobs": task.threads}
        return tercet.bias_variance(task.models[OURS], X, y, **options).variance

    def loop(model):
        draws = np.random.default_rng(0).integers(cut, size=(N_ROUNDS, cut))
        fits = (clone(model).fit(getattr(X, "iloc", X)[rows], y[rows]) for rows in draws)
        return np.var([fit.predict(X_test) for fit in fits], axis=0, ddof=1).mean()

    return {
        who: Contestant(ours if who == OURS else functools.partial(loop, model), quality=float)
        for who, model in task.models.items()
    }


def files(task):
    """Quality is the size in kilobytes. Only Tercet compresses, checks and syncs its file."""

    def contestant(name, model, save, load):
        path = Path(FOLDER.name, name)
        return Contestant(
            lambda: save(model, path), lambda _: load(path), lambda _: path.stat().st_size / 1000
        )

    ways = {
        "pickle": (
            lambda model, path: path.write_bytes(pickle.dumps(model, 5)),
            lambda path: pickle.loads(path.read_bytes()),
        ),
        "joblib": (joblib.dump, joblib.load),
        "joblib packed": (functools.partial(joblib.dump, compress=1), joblib.load),
    }
    return {OURS: contestant(OURS, task.ours, tercet.save, tercet.load)} | {
        f"{who} {way}": contestant(who + way, peer, *ways[way])
        for who, peer in task.peers.items()
        for way in ways
    }


FAMILIES = ["ridge", "boosting-r", "forest-r"]
FUNCTIONS = {
    "explain": (functools.partial(explain, n_rows=200), ["boosting-r"]),
    "explain-all": (explain, ["ridge"]),
    "explain-row": (functools.partial(explain, n_rows=1), FAMILIES),
    "background": (functools.partial(explain, n_rows=50, with_background=True), ["boosting-r"]),
    "background-row": (functools.partial(explain, n_rows=1, with_background=True), FAMILIES[1:]),
    "importances": (importances, FAMILIES),
    "dependence": (dependence, FAMILIES),
    "bias-variance": (bias_variance, ["ridge", "cart-r", "boosting-r"]),
}


def suite(rows, width):
    @functools.lru_cache(len(FAMILIES))
    def task_for(name, kind, threads, only):
        X, y = generated(rows, width)
        models = LINEUP[name].models(threads, kind == "sparse", rows)
        models = {who: model for who, model in models.items() if who != "lightgbm col"}
        return Task({OURS: models[OURS]} if only else models, INPUTS[kind](X), y, threads)

    def contestants(case, options):
        function, name, kind = case.split(":")
        task = task_for(name, kind, options.threads, options.only == [OURS])
        return (files if function == "files" else FUNCTIONS[function][0])(task)

    cases = [f"{f}:{name}:{kind}" for kind in INPUTS for f in FUNCTIONS for name in FUNCTIONS[f][1]]
    return cases + [f"files:{name}:float64" for name in [*FAMILIES, "svr"]], contestants


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main({"small": suite(200, 20), "medium": suite(20_000, 20), "wide": suite(2000, 1000)})
