import functools
import inspect
import pickle
import re

import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from tests.contract.samples import numeric_sample, outputs
from tests.listed import for_each

pytestmark = pytest.mark.filterwarnings("ignore")
SAMPLING = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "rows are drawn at random, so a weight of 2 is not two rows",
)


@for_each()
def test_estimator_checks(listed):
    expected = listed.expected_failures | (SAMPLING if listed.samples else {})
    results = check_estimator(listed.make(), expected_failed_checks=expected, on_fail=None)
    assert {r["check_name"]: repr(r["exception"]) for r in results if r["status"] == "failed"} == {}
    check_dataframe_column_names_consistency(str(listed), listed.make())


@for_each()
def test_works_inside_scikit_learn_tools(listed):
    X, y = numeric_sample(listed)
    assert cross_val_score(make_pipeline(StandardScaler(), listed.make()), X, y, cv=2).min() > 0.5
    model = listed.make().fit(X, y)
    assert (
        permutation_importance(model, X, y, n_repeats=1, random_state=0).importances_mean.argmax()
        == 0
    )
    np.testing.assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), outputs(model, X))
    if hasattr(model, "predict_proba") or hasattr(model, "decision_function"):
        assert CalibratedClassifierCV(listed.make(), cv=2).fit(X, y).score(X, y) > 0.8


@for_each()
def test_weights_arrive_by_metadata_routing(listed):
    X, y = numeric_sample(listed)
    weights, rows = np.arange(len(y)) % 3, np.arange(len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            listed.make().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        )
        routed = cross_validate(
            model, X, y, cv=[(rows, rows)], params={"sample_weight": weights}, return_estimator=True
        )["estimator"][0]
    np.testing.assert_array_equal(outputs(routed, X), outputs(listed.make().fit(X, y, weights), X))


@functools.cache
def scikit_learn_classes():
    return dict(all_estimators())


@for_each()
def test_each_parameter_that_we_lack_is_refused_with_advice(listed):
    ours = type(listed.estimator)
    namesakes = [scikit_learn_classes().get(start + ours.__name__) for start in ("", "Hist")]
    theirs = {
        name for kind in filter(None, namesakes) for name in inspect.signature(kind).parameters
    }
    for name in theirs - listed.estimator.get_params().keys():
        with pytest.raises(TypeError, match=re.escape(ours._instead[name])):
            ours(**{name: 1})
