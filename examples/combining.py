"""Averaging, stacking and the automatic model against their members, on the diabetes table."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_diabetes
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

import tercet

X, y = load_diabetes(return_X_y=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=1)
members = [
    ("ridge", tercet.Ridge(standardize=True)),
    ("SVR", tercet.SVR(C=0.3, standardize=True, scale_target=True)),
    ("forest", tercet.RandomForestRegressor(random_state=0)),
]
models = dict(members) | {
    "average": tercet.VotingRegressor(members),
    "stack": tercet.StackingRegressor(members, random_state=0),
    "automatic": tercet.AutoRegressor(time_limit=3),
}

errors = {}
for name, model in models.items():
    errors[name] = root_mean_squared_error(y_test, model.fit(X_train, y_train).predict(X_test))
    print(f"{name}: RMSE {errors[name]:.1f}")
print(models["automatic"].leaderboard_)

# Averaging trees leaves their bias, and removes much of their variance.
for estimator in tercet.DecisionTreeRegressor(), tercet.BaggingRegressor():
    print(tercet.bias_variance(estimator, X, y))

figure, ax = plt.subplots(figsize=(6, 2.6), layout="constrained")
ax.bar_label(ax.barh(list(errors), list(errors.values())), fmt=" %.1f")
ax.set(xlabel="RMSE on held-out rows", xmargin=0.1)
ax.invert_yaxis()
figure.savefig("combining.png")
