"""The automatic model at a limit of 10 seconds, beside CatBoost with its defaults.

Quality is the test log loss, or RMSE. One round is enough: pass `--rounds 1`.
"""

import tempfile
from pathlib import Path

import tercet
from benchmarks import tables
from benchmarks.harness import OURS, Contestant, main

TIME_LIMIT = 10
QUALITY_TABLES = "credit churn spam satellite magic sylva letter ames concrete diamonds casp"


def predictions(model, split, X):
    return model.predict_proba(X) if split.n_classes else model.predict(X)


def describe(model):
    with tempfile.TemporaryDirectory() as folder:
        tercet.save(model, path := Path(folder, "model.tercet"))
        size = path.stat().st_size / 1e6
    ending = "cut" if model.cut_short_ else "finished"
    print(f"  file {size:.2f} MB, {ending}, held out {model.score_:.5g}")


def automatic(split, threads):
    kind = tercet.AutoClassifier if split.n_classes else tercet.AutoRegressor

    def quality(model):
        describe(model)
        return split.loss(predictions(model, split, split.X_test))

    return Contestant(
        lambda: kind(time_limit=TIME_LIMIT, n_jobs=threads).fit(split.X, split.y), quality=quality
    )


def catboost(split, threads):
    categories = list(split.X.select_dtypes("category"))

    def as_text(X):
        return X.assign(**{name: X[name].astype(object).fillna("").map(str) for name in categories})

    def fit():
        from catboost import CatBoostClassifier, CatBoostRegressor

        kind = CatBoostClassifier if split.n_classes else CatBoostRegressor
        model = kind(thread_count=threads, verbose=False, allow_writing_files=False)
        return model.fit(as_text(split.X), split.y, cat_features=categories)

    return Contestant(
        fit, quality=lambda model: split.loss(predictions(model, split, as_text(split.X_test)))
    )


def contestants(case, options):
    split = tables.load(case, options.data, frame=True)
    return {OURS: automatic(split, options.threads), "catboost": catboost(split, options.threads)}


if __name__ == "__main__":
    main(
        {
            "quality": (QUALITY_TABLES.split(), contestants),
            "large": (["1000000x28", "flights", "fars", "fashion"], contestants),
        }
    )
