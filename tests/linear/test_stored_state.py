"""Each alteration that `check_state` guards against must fail it."""

from dataclasses import replace

import numpy as np
import pytest

from tercet import LogisticRegression
from tercet.data.schema import Schema


def fitted():
    rng = np.random.default_rng(0)
    return LogisticRegression(penalty=None).fit(rng.normal(size=(60, 3)), np.arange(60) % 2)


def with_terms(inference, rows, columns):
    return replace(inference, estimate=np.zeros((rows, columns)))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("design_", lambda _: None, "design is missing"),
        ("design_", lambda design: replace(design, schema=Schema(4)), "another schema"),
        ("design_", lambda design: replace(design, scale=np.ones(3)), "never standardised"),
        ("classes_", lambda classes: classes[:1], "one class"),
        ("coef_", lambda coef: coef[:, 1:].copy(), "coef_ has the wrong"),
        ("coef_", lambda coef: coef * np.nan, "not finite"),
        ("intercept_", lambda _: np.zeros(2), "intercept_ has the wrong"),
        ("intercept_", lambda values: values + np.inf, "not finite"),
        ("inference_", lambda _: 1, "inference_ has the wrong type"),
        ("inference_", lambda inference: with_terms(inference, 1, 3), "does not fit"),
        ("inference_", lambda inference: with_terms(inference, 2, 4), "does not fit"),
    ],
)
def test_altered_state_is_refused(name, change, message):
    model = fitted()
    model.check_state()
    setattr(model, name, change(getattr(model, name)))
    with pytest.raises(ValueError, match=message):
        model.check_state()


def test_standard_errors_must_match_their_estimates():
    inference = fitted().inference_
    inference.check_state()
    with pytest.raises(ValueError, match="standard_error"):
        with_terms(inference, 1, 3).check_state()
    with pytest.raises(ValueError, match="estimate"):
        replace(inference, estimate=np.zeros(4)).check_state()
