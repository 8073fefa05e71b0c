"""The command line as whole processes, from start to exit.

python -m benchmarks.startup help|warm|cold|warmup|models [CASE...]

The yardstick of the first four suites is `python -c "import sklearn.ensemble"`, so 0.5x means twice
its time. `warm` and `cold` run the default fit on a table; `cold` and `warmup` start each run with
an empty cache. `models` sets `--model` beside the script that a peer's user would write, which
fits once, where the command also fits on folds for its score. Quality is the held-out accuracy.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.harness import OURS, Contestant, main
from benchmarks.interfaces import generated
from benchmarks.lineup import MANY_ROWS, intelex_has

SCRATCH = tempfile.TemporaryDirectory()
PENGUINS = Path(__file__).resolve().parents[1] / "examples" / "penguins.csv"
SCRIPT = """
import pickle
import pandas as pd
from sklearn.model_selection import train_test_split
from {module} import {name}

X = pd.read_csv({path!r}, engine="pyarrow")
y = X.pop("target")
X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
model = {name}(**{settings!r}).fit(X, y)
print(model.score(X_test, y_test))
with open("model.pickle", "wb") as file:
    pickle.dump(model, file)
"""
SKLEARN, INTELEX = "sklearn", "sklearnex"
ALL_CORES = {"n_jobs": -1}
# By `--model`: the members of an ensemble, and each peer's class with its own settings.
PEERS = {
    "boosting": (
        100,
        {
            "lightgbm.LGBMClassifier": {"verbose": -1, "force_col_wise": True},
            "xgboost.XGBClassifier": {
                "learning_rate": 0.1,
                "max_leaves": 31,
                "max_depth": 0,
                "grow_policy": "lossguide",
            },
        },
    ),
    "forest": (
        100,
        {f"{p}.ensemble.RandomForestClassifier": ALL_CORES for p in (SKLEARN, INTELEX)},
    ),
    "extra-trees": (
        100,
        {f"{p}.ensemble.ExtraTreesClassifier": ALL_CORES for p in (SKLEARN, INTELEX)},
    ),
    "bagging": (10, {"sklearn.ensemble.BaggingClassifier": {}}),
    "adaboost": (50, {"sklearn.ensemble.AdaBoostClassifier": {}}),
    "cart": (None, {"sklearn.tree.DecisionTreeClassifier": {}}),
    "id3": (None, {"sklearn.tree.DecisionTreeClassifier": {"criterion": "entropy"}}),
    "c45": (None, {"sklearn.tree.DecisionTreeClassifier": {"criterion": "entropy"}}),
    "svm": (None, {f"{p}.svm.SVC": {"probability": True} for p in (SKLEARN, INTELEX)}),
    "linear": (None, {f"{p}.linear_model.LogisticRegression": {} for p in (SKLEARN, INTELEX)}),
}


def python(*arguments, threads, is_cold=False):
    """Runs it in the scratch folder, and returns what it printed."""
    with tempfile.TemporaryDirectory() as empty:
        changes = {"OMP_NUM_THREADS": str(threads)} | (
            {"NUMBA_CACHE_DIR": empty} if is_cold else {}
        )
        command, environment = [sys.executable, *map(str, arguments)], os.environ | changes
        done = subprocess.run(command, capture_output=True, cwd=SCRATCH.name, env=environment)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return done.stdout


def beside_the_import(arguments, is_cold=False):
    def contestants(case, options):
        run = functools.partial(python, threads=options.threads)
        command = arguments(case, options)
        return {
            OURS: Contestant(lambda: run("-m", "tercet", *command, is_cold=is_cold)),
            "import": Contestant(lambda: run("-c", "import sklearn.ensemble")),
        }

    return contestants


def default_fit(table, options):
    if table == "penguins":
        return "fit", PENGUINS, "--target", "species"
    path = Path(SCRATCH.name, f"{table}.csv")
    pl.read_parquet(options.data / f"{table}.parquet").write_csv(path)
    return "fit", path, "--target", "target"


@functools.cache
def generated_file(rows):
    (X, y), path = generated(rows, 20), Path(SCRATCH.name, f"{rows}.csv")
    pl.DataFrame(X).with_columns(target=(y > 0).astype(int)).write_csv(path, float_precision=5)
    return str(path)


def beside_scripts(case, options):
    model, rows = case.split(":")
    path, (members, peers) = generated_file(int(rows)), PEERS[model]
    if members and model != "boosting" and int(rows) >= MANY_ROWS:
        members = max(2, members // 25)  # so that the peers end in minutes
    shared = {"n_estimators": members} if members else {}
    command = ["-m", "tercet", "fit", path, "--target", "target", "--model", model, "--json"]
    command += [f"--set={name}={value}" for name, value in shared.items()]

    def contestant(arguments, quality):
        return Contestant(lambda: python(*arguments, threads=options.threads), quality=quality)

    entries = {
        OURS: contestant(command, lambda out: json.loads(out)["scores"]["accuracy"]["model"])
    }
    for peer, settings in peers.items():
        module, _, name = peer.rpartition(".")
        if module.startswith(INTELEX) and not intelex_has(module.partition(".")[2], name):
            continue
        script = SCRIPT.format(module=module, name=name, path=path, settings=settings | shared)
        entries[module.partition(".")[0]] = contestant(["-c", script], float)
    return entries


if __name__ == "__main__":
    sizes = [f"{model}:{rows}" for rows in (200, 20_000, 2_000_000) for model in PEERS]
    sizes.remove("svm:2000000")
    with SCRATCH:
        main(
            {
                "help": (["help"], beside_the_import(lambda *_: ["--help"])),
                "warm": (["penguins", "vote", "labor"], beside_the_import(default_fit)),
                "cold": (["penguins"], beside_the_import(default_fit, is_cold=True)),
                "warmup": (["warmup"], beside_the_import(lambda *_: ["warmup"], is_cold=True)),
                "models": (sizes, beside_scripts),
            }
        )
