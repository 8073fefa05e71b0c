"""Every fit must pass `check_state`, and each alteration that it guards against must fail it."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import tercet
from tercet import SVC, SVR
from tests.svm.reference import classes

X, y = classes(60, count=3)
FITS = {
    "svc": lambda: SVC(probability=True, random_state=0).fit(X, y),
    "svr": lambda: SVR().fit(X, y),
    "sparse": lambda: SVC().fit(sparse.csr_array(X), y),
    "precomputed": lambda: SVC(kernel="precomputed").fit(X @ X.T, y),
}


def with_far_index(vectors):
    vectors = copy.deepcopy(vectors)
    vectors.indices[0] = vectors.shape[1]
    return vectors


@pytest.mark.parametrize(
    ("fit", "name", "change", "message"),
    [
        ("svc", "kernel_", lambda _: "rbf", "kernel is missing"),
        ("svc", "kernel", lambda _: np.dot, "kernel's function"),
        ("svc", "design_", lambda _: None, "design is missing"),
        ("svc", "resolution_", lambda _: 0.0, "resolution_"),
        ("svc", "n_support_", lambda counts: counts + 1, "n_support_"),
        ("svc", "support_", lambda rows: -rows - 1, "support_"),
        ("svc", "at_bound_", lambda flags: flags[1:], "at_bound_"),
        ("svc", "support_vectors_", lambda vectors: vectors[:, 1:].copy(), "support_vectors_"),
        ("svc", "support_vectors_", lambda vectors: vectors + np.inf, "vectors_ is not finite"),
        ("svc", "dual_coef_", lambda values: values[1:], "dual_coef_ has the wrong shape"),
        ("svc", "dual_coef_", lambda values: values * np.nan, "dual_coef_ is not finite"),
        ("svc", "intercept_", lambda values: values * np.nan, "intercept_ is not finite"),
        ("svc", "sigmoids_", lambda values: values[1:], "sigmoids_ has the wrong"),
        ("svc", "sigmoids_", lambda values: values * np.nan, "sigmoids_ is not finite"),
        ("svr", "dual_coef_", lambda values: np.r_[values, values], "one output"),
        ("sparse", "support_vectors_", lambda vectors: vectors[1:], "support_vectors_"),
        ("sparse", "support_vectors_", with_far_index, "indices"),
        ("precomputed", "design_", lambda _: FITS["svr"]().design_, "has no design"),
        ("precomputed", "schema_", lambda schema: type(schema)(2), "support_ is out of range"),
    ],
)
def test_altered_state_is_refused(fit, name, change, message):
    model = FITS[fit]()
    model.check_state()
    setattr(model, name, change(getattr(model, name)))
    with pytest.raises(ValueError, match=message):
        model.check_state()


def test_a_pair_without_its_intercept_is_refused():
    model = FITS["svc"]()
    for name in "intercept_", "duality_gaps_", "squared_norms_", "steps_":
        setattr(model, name, getattr(model, name)[1:])
    with pytest.raises(ValueError, match="intercept_ has the wrong shape"):
        model.check_state()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "cubic"}, "unknown"),
        ({"degree": -1}, "degree"),
        ({"degree": 2.0}, "degree"),
        ({"gamma": -1.0}, "invalid"),
        ({"coef0": np.nan}, "invalid"),
    ],
)
def test_an_altered_kernel_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        replace(FITS["svr"]().kernel_, **change).check_state()


@pytest.mark.parametrize(
    "model", [SVC(probability=True), SVC(kernel="linear", C=np.inf), SVR(epsilon=9)], ids=str
)
def test_an_exact_solution_can_be_saved(model, tmp_path):
    rows = [[0.0], [1.0]]
    assert model.fit(rows, [0, 1]).duality_gap_ == pytest.approx(0, abs=1e-12)
    tercet.save(model, tmp_path / "model.tercet")
    loaded = tercet.load(tmp_path / "model.tercet")
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))
