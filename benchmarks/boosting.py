"""Boosting against LightGBM, XGBoost, scikit-learn and CatBoost.

python -m benchmarks.boosting plain|categories|options|defaults [CASE...]
"""

import warnings

import numpy as np
from scipy import sparse

import tercet
from benchmarks import tables
from benchmarks.harness import OURS, Contestant, main

SETTINGS = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_leaf_nodes": 31,
    "min_samples_leaf": 20,
    "reg_lambda": 1.0,
}
# Case: its table, and our options.
OPTIONS = {
    "sampling": ("flights", {"subsample": 0.7, "colsample_bytree": 0.7}),
    "node-sampling": ("sylva", {"subsample": 0.8, "colsample_bynode": 0.5}),
    "255-leaves": ("flights", {"max_leaf_nodes": 255}),
    "255-leaves-small": ("casp", {"max_leaf_nodes": 255}),
    "quantile": ("casp", {"loss": "quantile", "quantile": 0.9}),
    "poisson": ("diamonds", {"loss": "poisson"}),
    "l1": ("magic", {"reg_alpha": 1.0}),
    "monotonic": ("casp", {"monotonic_cst": [1, 0, 1, -1, 0, -1, 0, 0, 0]}),
    "interactions": ("casp", {"interaction_cst": [[0, 1, 2, 3], [3, 4, 5], [6, 7, 8]]}),
    "26-classes": ("letter", {}),
    "one-hot": ("one-hot", {}),
    "sparse": ("sparse", {}),
}
QUALITY_TABLES = "credit churn spam satellite magic sylva letter ames concrete diamonds casp"


def generated(name):
    """One-hot: 50,000 x 300, dense. Sparse: 100,000 x 10,000, with 50 real values to a row."""
    rng = np.random.default_rng(0)
    if name == "one-hot":
        X = np.eye(30, dtype=np.float32)[rng.integers(30, size=(62_500, 10))].reshape(-1, 300)
        signal = X @ rng.normal(size=300)
    else:
        shares = 1 / (np.arange(10_000) + 50)  # as words are spread
        columns = rng.choice(10_000, 125_000 * 50, p=shares / shares.sum())
        rows = np.repeat(np.arange(125_000), 50)
        X = sparse.csr_matrix((rng.random(len(rows), np.float32), (rows, columns)))
        signal = X @ (rng.normal(size=10_000) * (np.arange(10_000) < 500))
    return tables.split(X, (signal + rng.logistic(size=len(signal)) > 0).astype(int), 2)


def contestant(data, settings, fit, predict):
    batch = data.batch(
        min(100_000, 25_000_000 // data.X.shape[1], 300_000 // (data.n_classes or 1))
    )

    def quality(model):
        predictions = predict(model, data.X_test)
        if settings.get("loss") != "quantile":
            return data.loss(predictions)
        error = data.y_test - predictions
        return np.maximum(settings["quantile"] * error, (settings["quantile"] - 1) * error).mean()

    return Contestant(fit, lambda model: predict(model, batch), quality)


def estimator_contestant(data, settings, make):
    def predict(model, X):
        return model.predict_proba(X) if data.n_classes else model.predict(X)

    return contestant(data, settings, lambda: make().fit(data.X, data.y), predict)


def ours(data, settings, threads):
    kind = tercet.GradientBoostingClassifier if data.n_classes else tercet.GradientBoostingRegressor
    return estimator_contestant(
        data, settings, lambda: kind(**settings, n_jobs=threads, random_state=0)
    )


def lightgbm_contestant(data, settings, threads, layout):
    import lightgbm

    default = {0: "l2", 2: "binary"}.get(data.n_classes, "multiclass")
    parameters = {
        "objective": settings.get("loss", default),
        "num_class": data.n_classes if data.n_classes > 2 else 1,
        "alpha": settings.get("quantile", 0.9),
        "learning_rate": settings["learning_rate"],
        "num_leaves": settings["max_leaf_nodes"],
        "min_data_in_leaf": settings["min_samples_leaf"],
        "lambda_l2": settings["reg_lambda"],
        "lambda_l1": settings.get("reg_alpha", 0),
        "bagging_fraction": settings.get("subsample", 1),
        "bagging_freq": int("subsample" in settings),
        "feature_fraction": settings.get("colsample_bytree", 1),
        "feature_fraction_bynode": settings.get("colsample_bynode", 1),
        "monotone_constraints": settings.get("monotonic_cst"),
        "interaction_constraints": settings.get("interaction_cst"),
        f"force_{layout}_wise": True,
        "num_threads": threads,
        "verbose": -1,
    }
    return contestant(
        data,
        settings,
        lambda: lightgbm.train(
            parameters, lightgbm.Dataset(data.X, data.y), settings["n_estimators"]
        ),
        lambda model, X: model.predict(X, num_threads=threads),
    )


def xgboost_contestant(data, settings, threads):
    import xgboost

    default = {0: "reg:squarederror", 2: "binary:logistic"}.get(data.n_classes, "multi:softprob")
    named = {"quantile": "reg:quantileerror", "poisson": "count:poisson"}
    parameters = {
        "objective": named.get(settings.get("loss"), default),
        "num_class": data.n_classes if data.n_classes > 2 else None,
        "quantile_alpha": settings.get("quantile"),
        "eta": settings["learning_rate"],
        "grow_policy": "lossguide",
        "max_leaves": settings["max_leaf_nodes"],
        "max_depth": 0,
        # It has no row minimum. For squared error the Hessian counts rows.
        "min_child_weight": 1 if data.n_classes else settings["min_samples_leaf"],
        "reg_lambda": settings["reg_lambda"],
        "reg_alpha": settings.get("reg_alpha", 0),
        "subsample": settings.get("subsample", 1),
        "colsample_bytree": settings.get("colsample_bytree", 1),
        "colsample_bynode": settings.get("colsample_bynode", 1),
        "monotone_constraints": str(tuple(settings.get("monotonic_cst", ()))),
        "interaction_constraints": str(settings.get("interaction_cst", "")),
        "max_bin": 255,
        "nthread": threads,
    }
    parameters = {
        name: value for name, value in parameters.items() if value not in (None, "", "()")
    }

    def fit():
        matrix = xgboost.QuantileDMatrix(data.X, data.y, max_bin=255, nthread=threads)
        return xgboost.train(parameters, matrix, settings["n_estimators"])

    return contestant(data, settings, fit, lambda model, X: model.inplace_predict(X))


def sklearn_contestant(data, settings):
    from sklearn import ensemble

    kind = getattr(
        ensemble, f"HistGradientBoosting{'Classifier' if data.n_classes else 'Regressor'}"
    )
    names = {"n_estimators": "max_iter", "reg_lambda": "l2_regularization"}
    options = {names.get(name, name): value for name, value in settings.items()}
    return estimator_contestant(data, settings, lambda: kind(**options, early_stopping=False))


def field(data, settings, threads):
    """Everyone who has these options."""
    contestants = {
        OURS: ours(data, settings, threads),
        "lightgbm-col": lightgbm_contestant(data, settings, threads, "col"),
        "lightgbm-row": lightgbm_contestant(data, settings, threads, "row"),
    }
    if not hasattr(data.X, "columns"):
        contestants["xgboost"] = xgboost_contestant(data, settings, threads)
    if isinstance(data.X, np.ndarray) and not {"subsample", "reg_alpha"} & settings.keys():
        contestants["scikit-learn"] = sklearn_contestant(data, settings)
    return contestants


def plain(case, options):
    return field(tables.load(case, options.data), SETTINGS, options.threads)


def categories(case, options):
    return field(tables.load(case, options.data, frame=True), SETTINGS, options.threads)


def with_option(case, options):
    name, extra = OPTIONS[case]
    data = generated(name) if name == case else tables.load(name, options.data)
    return field(data, SETTINGS | extra, options.threads)


def defaults(case, options):
    import catboost

    data = tables.load(case, options.data, frame=True)
    names = data.X.select_dtypes("category").columns.tolist()
    as_text = [
        X.astype(dict.fromkeys(names, object)).fillna(dict.fromkeys(names, ""))
        for X in (data.X, data.X_test)
    ]
    text = tables.Split(as_text[0], data.y, as_text[1], data.y_test, data.n_classes)
    kind = catboost.CatBoostClassifier if data.n_classes else catboost.CatBoostRegressor
    settings = {
        "cat_features": names,
        "thread_count": options.threads,
        "verbose": 0,
        "allow_writing_files": False,
    }
    contestants = {
        OURS: ours(data, {}, options.threads),
        "catboost": estimator_contestant(text, {}, lambda: kind(**settings)),
    }
    return {name: Contestant(c.fit, None, c.quality) for name, c in contestants.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(
        {
            "plain": (["spam", "magic", "sylva", "casp", "flights", "letter", "1000000x28"], plain),
            "categories": (["flights", "fars"], categories),
            "options": (list(OPTIONS), with_option),
            "defaults": (QUALITY_TABLES.split(), defaults),
        }
    )
