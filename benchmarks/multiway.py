"""C4.5 against Weka's J48, by the build time that Weka itself reports, and against an entropy CART.

python -m benchmarks.multiway weka fars letter      # needs Debian's weka
python -m benchmarks.multiway c45
"""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import OURS, Contestant, main, race
from benchmarks.tables import load
from tercet import C45Classifier, ID3Classifier

WEKA = ["java", "-cp", "/usr/share/java/weka.jar", "weka.classifiers.trees.J48"]


def write_arff(X, y, levels, path):
    """`levels` has, for each category and the target, the number of its codes."""
    columns = {n: c.cat.codes.where(c.notna()) if n in levels else c * 1.0 for n, c in X.items()}
    table = pd.DataFrame(columns).assign(target=y)
    with path.open("w") as file:
        file.write("@relation table\n")
        for j, name in enumerate(table):
            codes = ",".join(map(str, range(levels.get(name, 0))))
            file.write(f"@attribute x{j} {f'{{{codes}}}' if codes else 'numeric'}\n")
        file.write("@data\n")
        table.to_csv(file, header=False, index=False, na_rep="?", float_format="%.17g")


def run_weka(split, rounds):
    """Its least build time, which leaves out starting Java and reading, and its test accuracy."""
    levels = {n: len(c.cat.categories) for n, c in split.X.items() if c.dtype == "category"}
    levels["target"] = split.n_classes
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.arff"), Path(folder, "test.arff")
        write_arff(split.X, split.y, levels, train)
        write_arff(split.X_test, split.y_test, levels, test)
        command = [*WEKA, "-t", train, "-T", test, "-o"]
        reports = [subprocess.check_output(command, text=True) for _ in range(rounds)]
    seconds = min(float(re.search(r"build model: ([\d.]+)", text)[1]) for text in reports)
    return seconds, int(re.findall(r"\nCorrectly Classified \w+ +(\d+)", reports[0])[-1])


def weka(case, options):
    split = load(case, options.data, frame=True)
    ours = Contestant(
        lambda: C45Classifier(n_jobs=options.threads).fit(split.X, split.y),
        quality=lambda model: model.score(split.X_test, split.y_test),
    )
    if not options.only:
        seconds, correct = run_weka(split, options.rounds)
        our_seconds = race({OURS: ours.fit}, options.rounds)[0][OURS]
        print(
            f"{case}: Weka builds in {seconds * 1e3:.0f} ms, {seconds / our_seconds:.1f}x ours, "
            f"with quality {correct / len(split.y_test):.5g}"
        )
    return {OURS: ours}


def against_cart(kind, convert=np.asarray):
    def contestants(case, options):
        split = load(case, options.data)
        X, batch = convert(split.X), convert(split.batch(20_000))
        models = {
            OURS: kind(n_jobs=options.threads),
            "scikit-learn": DecisionTreeClassifier(criterion="entropy", random_state=0),
        }
        return {
            name: Contestant(
                lambda model=model: model.fit(X, split.y),
                lambda model: model.predict_proba(batch),
                lambda model: model.score(split.X_test, split.y_test),
            )
            for name, model in models.items()
        }

    return contestants


if __name__ == "__main__":
    tables = ["200x10", "spam", "magic", "letter", "flights"]
    main(
        {
            "weka": (["fars", "letter"], weka),
            "c45": (tables, against_cart(C45Classifier)),
            "id3": (tables, against_cart(ID3Classifier)),
            "sparse": (["spam", "sylva"], against_cart(C45Classifier, sparse.csr_array)),
        }
    )
