import inspect
import pydoc
from typing import TYPE_CHECKING

import pytest
from sklearn.base import clone

import tercet

if TYPE_CHECKING:
    from numbers import Real


def test_a_subclass_may_name_what_only_a_type_checker_imports():
    class Own(tercet.Ridge):
        def __init__(self, alpha: Real = 1.0):
            super().__init__(alpha=alpha)

    model = clone(Own(alpha=2.0)).fit([[-1.0], [1.0]], [-1.0, 1.0])
    assert model.get_params() == {"alpha": 2.0} and model.coef_ == pytest.approx([0.5])


def test_every_public_name_has_a_signature_and_help():
    for name in tercet.__all__:
        if callable(public := getattr(tercet, name)):
            inspect.signature(public)
            assert name in pydoc.render_doc(public)
