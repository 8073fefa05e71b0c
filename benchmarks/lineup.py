"""Each estimator beside the peers that do the same work, at the same settings."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import lightgbm
import sklearn.ensemble
import sklearn.linear_model
import sklearn.svm
import sklearn.tree
import sklearnex.ensemble
import sklearnex.linear_model
import sklearnex.svm
import xgboost

import tercet
from benchmarks.harness import OURS

MANY_ROWS = 1_000_000  # from which ensembles are smaller, so that the peers end in minutes


@dataclass
class Entry:
    models: Callable  # of (threads, whether the input is sparse, rows): estimators by contestant
    regresses: bool
    scales: bool  # to millions of rows


def named(name, threads, modules, **settings):
    """The estimator of this name from each library."""
    models = {}
    for who, module in {OURS: tercet, **modules}.items():
        model = models[who] = getattr(module, name)(**settings)
        wanted = {"n_jobs": threads, "random_state": 0}
        model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params()})
    return models


@functools.cache
def intelex_has(package, name):
    """Its estimators subclass scikit-learn's, so one may break with a new release of that."""
    if not hasattr(getattr(sklearnex, package, None), name):
        return False
    try:
        getattr(getattr(sklearnex, package), name)()
    except TypeError:
        print(f"Left out: intelex's {name}, which fails with scikit-learn {sklearn.__version__}")
        return False
    return True


def plain(name, package, threads, is_sparse, rows, **settings):
    modules = {"scikit-learn": getattr(sklearn, package)}
    if intelex_has(package, name):
        modules["intelex"] = getattr(sklearnex, package)
    return named(name, threads, modules, **settings)


def ensemble(name, threads, is_sparse, rows, members=20):
    count = members if rows < MANY_ROWS else max(2, members // 5)
    share = {"max_features": 1 / 3} if name.endswith(("ForestRegressor", "TreesRegressor")) else {}
    return plain(name, "ensemble", threads, is_sparse, rows, n_estimators=count, **share)


def boosting(task, threads, is_sparse, rows):
    shared = {"n_estimators": 50, "learning_rate": 0.1, "reg_lambda": 1.0, "n_jobs": threads}
    models = {
        OURS: getattr(tercet, f"GradientBoosting{task}")(
            max_leaf_nodes=31, min_samples_leaf=20, **shared
        ),
        "xgboost": getattr(xgboost, f"XGB{task}")(
            max_leaves=31,
            max_depth=0,
            grow_policy="lossguide",
            min_child_weight=20 if task == "Regressor" else 5,
            **shared,
        ),
    }
    for layout in "row", "col":
        models[f"lightgbm {layout}"] = getattr(lightgbm, f"LGBM{task}")(
            verbose=-1, **{f"force_{layout}_wise": True}, **shared
        )
    return models


def multiway(name, threads, is_sparse, rows):
    """No Python peer has these, so scikit-learn's entropy tree stands in."""
    peer = sklearn.tree.DecisionTreeClassifier(criterion="entropy", random_state=0)
    return {**named(name, threads, {}), "scikit-learn": peer}


def combined(name, threads, is_sparse, rows, **our_options):
    task = name.removeprefix("Voting").removeprefix("Stacking")
    members = [
        ensemble(f"RandomForest{task}", threads, is_sparse, rows, members=10),
        plain(f"DecisionTree{task}", "tree", threads, is_sparse, rows, max_depth=6),
        plain("Ridge" if task == "Regressor" else "LogisticRegression", "linear_model", 1, 0, 0),
    ]
    settings = {"voting": "soft"} if name == "VotingClassifier" else {}
    return {
        who: getattr(tercet if who == OURS else sklearn.ensemble, name)(
            [(f"m{k}", m.get(who, m["scikit-learn"])) for k, m in enumerate(members)],
            **settings,
            # scikit-learn's members use the threads, where its own n_jobs would start processes.
            **({"n_jobs": threads, **our_options} if who == OURS else {}),
        )
        for who in (OURS, "scikit-learn", "intelex")
    }


def entry(make, name, *arguments, scales=True, **settings):
    regresses = name.endswith(("Regressor", "Ridge", "SVR"))
    return Entry(functools.partial(make, name, *arguments, **settings), regresses, scales)


LINEUP = {
    "logistic": entry(plain, "LogisticRegression", "linear_model"),
    "ridge": entry(plain, "Ridge", "linear_model"),
    "linear-svc": entry(plain, "LinearSVC", "svm"),
    "svc": entry(plain, "SVC", "svm", scales=False),
    "svr": entry(plain, "SVR", "svm", scales=False),
    "id3": entry(multiway, "ID3Classifier"),
    "c45": entry(multiway, "C45Classifier"),
}
for task, mark in ("Classifier", "c"), ("Regressor", "r"):
    LINEUP |= {
        f"cart-{mark}": entry(plain, f"DecisionTree{task}", "tree"),
        f"forest-{mark}": entry(ensemble, f"RandomForest{task}"),
        f"extra-{mark}": entry(ensemble, f"ExtraTrees{task}"),
        f"bagging-{mark}": entry(ensemble, f"Bagging{task}", members=4),
        f"adaboost-{mark}": entry(ensemble, f"AdaBoost{task}"),
        f"boosting-{mark}": entry(boosting, task),
        f"voting-{mark}": entry(combined, f"Voting{task}", scales=False),
        # Our default averages each member's five fold models. scikit-learn always refits.
        f"stacking-{mark}": entry(combined, f"Stacking{task}", scales=False),
        f"refitted-{mark}": entry(combined, f"Stacking{task}", scales=False, refit=True),
    }
