"""The dual problem written plainly in float64, and small tables to pose it on."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import pairwise_kernels

KERNELS = ["linear", "poly", "rbf", "sigmoid"]


def classes(rows=400, width=8, count=2, seed=0):
    return make_classification(
        rows, width, n_informative=5, n_classes=count, flip_y=0.05, random_state=seed
    )


def numbers(rows=400, width=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=rows)


def gram(model, A, B):
    function = model.kernel_
    options = {"gamma": function.gamma, "degree": function.degree, "coef0": function.coef0}
    return pairwise_kernels(A, B, function.name, filter_params=True, **options)


def full_beta(model, rows):
    beta = np.zeros(rows)
    beta[model.support_] = model.dual_coef_[0]
    return beta


def dual_objective(beta, K, y, epsilon=0):
    return y @ beta - epsilon * np.abs(beta).sum() - beta @ K @ beta / 2


def kkt_gap(beta, K, y, lower, upper, epsilon=0):
    residual = y - K @ beta
    gains = (residual - np.where(beta >= 0, epsilon, -epsilon))[beta < upper]
    losses = (residual + np.where(beta <= 0, epsilon, -epsilon))[beta > lower]
    return gains.max() - losses.min()


def classifier_gap(model, X, y):
    signs = 2.0 * y - 1
    bounds = np.minimum(signs * model.C, 0), np.maximum(signs * model.C, 0)
    return kkt_gap(full_beta(model, len(y)), gram(model, X, X), signs, *bounds)
