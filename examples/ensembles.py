"""How bagged and boosted trees improve as members are added, on the breast cancer table."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import tercet

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
models = {
    "Bagging": tercet.BaggingClassifier(n_estimators=100, random_state=0),
    "Random forest": tercet.RandomForestClassifier(random_state=0),
    "Extra trees": tercet.ExtraTreesClassifier(bootstrap=True, random_state=0),
    "Discrete AdaBoost": tercet.AdaBoostClassifier(n_estimators=100),
    "Real AdaBoost": tercet.AdaBoostClassifier(n_estimators=100, algorithm="real"),
    "Gradient boosting": tercet.GradientBoostingClassifier(n_estimators=100, random_state=0),
}

figure, axes = plt.subplots(2, 3, figsize=(12, 6), layout="constrained")
for ax, (title, model) in zip(axes.flat, models.items(), strict=True):
    model.fit(X_train, y_train)
    tercet.plot.learning_curve(model, X_train, y_train, X_val=X_test, y_val=y_test, ax=ax)
    ax.set_title(title)
    print(f"{title}: accuracy {model.score(X_test, y_test):.3f}")
figure.savefig("ensembles.png")
