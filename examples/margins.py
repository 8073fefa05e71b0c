"""Linear and kernel boundaries between penguin species, from the shape of the bill."""

from pathlib import Path

import matplotlib.pyplot as plt

import tercet

penguins = tercet.read_table(Path(__file__).with_name("penguins.csv")).drop_nulls("bill_length_mm")
two_species = penguins.filter(penguins["species"] != "Gentoo")
panels = {
    "Logistic regression": (tercet.LogisticRegression(standardize=True), penguins),
    "Linear SVM": (tercet.LinearSVC(standardize=True), two_species),
    "SVM with an RBF kernel": (tercet.SVC(C=5, standardize=True), two_species),
}

figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
for ax, (title, (model, rows)) in zip(axes, panels.items(), strict=True):
    X, y = rows["bill_length_mm", "bill_depth_mm"], rows["species"]
    tercet.plot.decision_boundary(model.fit(X, y), X, y, ax=ax).set_title(title)
    print(f"{title}: training accuracy {model.score(X, y):.3f}")
figure.savefig("margins.png")
