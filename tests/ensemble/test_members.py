from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tercet
from tercet.data.dataset import ingest
from tercet.ensemble.members import dataset_rows, fit_member, member_probabilities, seeded

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

X = np.arange(12.0).reshape(6, 2)
Y = np.array(list("abcabc"))


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.X_, self.y_ = X, y
        return self


CONTAINERS = [
    np.asarray,
    np.ndarray.tolist,
    sparse.coo_array,
    lambda X: pd.DataFrame(X, index=list("uvwxyz")),
    pl.DataFrame,
    lambda X: pa.table({"a": X[:, 0], "b": X[:, 1]}),
]


@pytest.mark.parametrize("contain", CONTAINERS)
def test_a_foreign_member_gets_the_callers_own_rows_and_labels(contain):
    data = ingest(contain(X), Y, [0, 1, 1, 1, 1, 1], classify=True)
    member = fit_member(Recorder(), data.take(np.array([0, 3, 4])))
    seen = member.X_.toarray() if sparse.issparse(member.X_) else np.asarray(member.X_)
    assert type(member.X_) is type(contain(X)) or sparse.issparse(member.X_)
    assert (seen == X[[1, 4, 5]]).all() and member.y_.tolist() == ["b", "b", "c"]


def test_weights_are_passed_repeated_drawn_or_refused():
    data = ingest(X, Y, classify=True)
    repeated = fit_member(Recorder(), data.with_weights(np.array([2, 0, 1, 0, 0, 0])))
    assert repeated.y_.tolist() == ["a", "a", "c"]
    uneven = data.with_weights(np.array([0.5, 0.5, 1e-9, 1e-9, 1e-9, 1e-9]))
    assert set(fit_member(Recorder(), uneven, 0, resample=True).y_) == {"a", "b"}
    with pytest.raises(TypeError, match="Recorder does not take sample_weight"):
        fit_member(Recorder(), uneven)
    pipeline = fit_member(make_pipeline(StandardScaler(), GaussianNB()), uneven)
    np.testing.assert_allclose(pipeline[-1].class_prior_, [0.5, 0.5, 0], atol=1e-8)


@pytest.mark.parametrize("template", [GaussianNB(), tercet.ID3Classifier()])
def test_columns_are_aligned_when_a_sample_lacks_classes(template):
    data = ingest(X, Y, classify=True)
    rows = dataset_rows(data).take(np.array([0, 2]))
    for sample, expected in ([0, 2], [[1, 0, 0], [0, 0, 1]]), ([1, 4], [[0, 1, 0]] * 2):
        member = fit_member(template, data.take(np.array(sample)))
        np.testing.assert_allclose(member_probabilities(member, rows, data.classes), expected)


def test_a_members_own_categorical_features_act():
    member = fit_member(tercet.ID3Classifier(categorical_features=[1]), ingest(X, Y, classify=True))
    assert member.schema_.n_levels.tolist() == [0, 6]


def test_seeding_reaches_nested_estimators_and_can_spare_set_seeds():
    template = make_pipeline(tercet.VotingClassifier([], random_state=5))
    assert seeded(template, 9)[0].random_state == 9
    assert seeded(template, 9, reseed=False)[0].random_state == 5


def test_a_member_may_name_what_only_a_type_checker_imports():
    class Annotated(GaussianNB):
        def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None):
            self.weights_ = sample_weight
            return super().fit(X, y)

    weights = np.linspace(0.5, 1.5, 6)
    model = tercet.VotingClassifier([("own", Annotated())]).fit(X, Y, weights)
    np.testing.assert_array_equal(model.estimators_[0].weights_, weights)
