"""Why a boosted model predicts the weight that it does for a penguin."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

import tercet

penguins = tercet.read_table(Path(__file__).with_name("penguins.csv"), missing=["NA"])
penguins = penguins.drop_nulls("body_mass_g")
X, y = penguins.drop("body_mass_g"), penguins["body_mass_g"]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = tercet.GradientBoostingRegressor(random_state=0).fit(X_train, y_train)
print(f"Boosting: R² {model.score(X_test, y_test):.3f}")

figure, axes = plt.subplots(2, 2, figsize=(12, 6.5), layout="constrained")
tercet.plot.importances(tercet.importances(model, X_test, y_test), ax=axes[0, 0])
tercet.plot.explanation(tercet.explain(model, X_test), row=0, ax=axes[0, 1])
tercet.plot.partial_dependence(model, X_test, "species", ax=axes[1, 0])
tercet.plot.partial_dependence(model, X_test, "flipper_length_mm", individual=40, ax=axes[1, 1])
figure.savefig("explaining.png")
