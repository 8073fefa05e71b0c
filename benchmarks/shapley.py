"""TreeSHAP against shap, XGBoost and LightGBM, on trees of the same number and size.

The "fit" column is the time to explain test rows, with every set-up but shap's reading of the
model. Quality is the mean number of leaves per tree, which shows that the sizes match.

python -m benchmarks.shapley boosting magic letter
"""

import functools

import lightgbm
import numpy as np
import shap
import xgboost
from scipy import sparse
from sklearn import ensemble, inspection

import tercet
from benchmarks.harness import OURS, Contestant, main
from benchmarks.tables import load
from tercet.trees.forest import LEAF

N_TREES, N_LEAVES, BACKGROUND_ROWS = 100, 31, 100


def task_of(split):
    return "Classifier" if split.n_classes else "Regressor"


def ours(model, X, options, background=None):
    return Contestant(
        lambda: tercet.explain(model, X, background=background, n_jobs=options.threads),
        quality=lambda _: model.forest_.has(LEAF).sum() / model.forest_.n_trees,
    )


def by_shap(model, X, background=None):
    explainer = shap.TreeExplainer(model, background)
    explainer.model.model_type = "internal"  # shap's own code: the libraries' run under their names
    leaves = np.mean([(tree.children_left < 0).sum() for tree in explainer.model.trees])
    return Contestant(
        lambda: explainer.shap_values(X, check_additivity=False), quality=lambda _: leaves
    )


def boosting(n_rows, convert=lambda X: X, frame=False):
    """100 trees of 31 leaves. With several classes, as many rounds as make about 100 trees."""

    def contestants(case, options):
        split = load(case, options.data, frame)
        task, X, rows = task_of(split), convert(split.X), convert(split.batch(n_rows))
        rounds = N_TREES // split.n_classes if split.n_classes > 2 else N_TREES
        shared = {"n_estimators": rounds, "learning_rate": 0.1, "n_jobs": options.threads}
        model = getattr(tercet, f"GradientBoosting{task}")(max_leaf_nodes=N_LEAVES, **shared)
        found = {OURS: ours(model.fit(X, split.y), rows, options)}
        if options.only == [OURS]:
            return found
        light = getattr(lightgbm, f"LGBM{task}")(num_leaves=N_LEAVES, verbose=-1, **shared)
        light = light.fit(X, split.y).booster_
        by_leaves = {"max_leaves": N_LEAVES, "max_depth": 0, "grow_policy": "lossguide"}
        extreme = getattr(xgboost, f"XGB{task}")(enable_categorical=frame, **by_leaves, **shared)
        extreme = extreme.fit(X, split.y).get_booster()
        matrix = functools.partial(xgboost.DMatrix, rows, enable_categorical=frame)
        found["lightgbm"] = Contestant(
            lambda: light.predict(rows, pred_contrib=True, num_threads=options.threads),
            quality=lambda _: np.mean([t["num_leaves"] for t in light.dump_model()["tree_info"]]),
        )
        found["xgboost"] = Contestant(
            lambda: extreme.predict(matrix(), pred_contribs=True),
            quality=lambda _: np.mean([tree.count("leaf") for tree in extreme.get_dump()]),
        )
        if isinstance(rows, np.ndarray):
            found["shap"] = by_shap(light, rows)
        return found

    return contestants


def forests(n_rows, n_trees, with_background=False, **settings):
    """Random forests, fully grown unless `settings` say otherwise."""

    def contestants(case, options):
        split = load(case, options.data)
        name, rows = f"RandomForest{task_of(split)}", split.batch(n_rows)
        background = split.X[:BACKGROUND_ROWS] if with_background else None
        model, peer = (
            getattr(library, name)(n_trees, n_jobs=options.threads, random_state=0, **settings)
            for library in (tercet, ensemble)
        )
        return {
            OURS: ours(model.fit(split.X, split.y), rows, options, background),
            "shap": by_shap(peer.fit(split.X, split.y), rows, background),
        }

    return contestants


def linear(case, options):
    split = load(case, options.data, dtype=np.float64)
    model, rows = tercet.Ridge().fit(split.X, split.y), split.batch()
    peer = shap.LinearExplainer((model.coef_, model.intercept_), split.X[:BACKGROUND_ROWS])
    return {
        OURS: Contestant(lambda: tercet.explain(model, rows, n_jobs=options.threads)),
        "shap": Contestant(lambda: peer.shap_values(rows)),
    }


def shuffles(case, options):
    """Permutation importance, with both libraries asking the same model."""
    split = load(case, options.data, frame=True)
    model = getattr(tercet, f"GradientBoosting{task_of(split)}")(n_estimators=N_TREES)
    given = model.fit(split.X, split.y), split.X_test, split.y_test
    metric = "accuracy" if split.n_classes else "r2"
    return {
        OURS: Contestant(lambda: tercet.importances(*given, metric=metric, max_rows=None)),
        "scikit-learn": Contestant(lambda: inspection.permutation_importance(*given)),
    }


if __name__ == "__main__":
    main(
        {
            "boosting": (["magic", "casp", "spam", "letter", "sylva"], boosting(1000)),
            "many-rows": (["magic"], boosting(20_000)),
            "one-row": (["magic", "spam"], boosting(1)),
            "frames": (["churn", "diamonds", "ames"], boosting(1000, frame=True)),
            "sparse": (["spam", "sylva"], boosting(1000, sparse.csr_matrix)),
            "forests": (["magic", "letter", "concrete", "spam"], forests(200, 10)),
            "background": (["magic", "concrete"], forests(200, 10, True)),
            "shallow-background": (
                ["magic", "concrete"],
                forests(200, 50, True, max_leaf_nodes=31),
            ),
            "linear": (["casp", "spam"], linear),
            "importances": (["churn", "magic", "diamonds"], shuffles),
        }
    )
