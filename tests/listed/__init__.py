"""Every estimator, for the tests that all must pass. Each module here lists one family's."""

import importlib
import pkgutil
from dataclasses import dataclass, field
from typing import Any

import pytest
from sklearn.base import clone, is_classifier


@dataclass
class Listed:
    estimator: Any  # with settings that are quick, and that learn easy tables of 200 rows
    label: str = ""  # tells two listings of one class apart
    splits: bool = False  # it cuts on thresholds, so no scale or offset of a feature matters
    samples: bool = False  # it draws rows at random, so weights differ from repeated rows
    expected_failures: dict[str, str] = field(default_factory=dict)  # scikit-learn check: reason

    def __str__(self):
        return "-".join(filter(None, [type(self.estimator).__name__, self.label]))

    @property
    def classifies(self):
        return is_classifier(self.estimator)

    def make(self, **options):
        """A fresh, seeded estimator, with those of the options that it has."""
        model = clone(self.estimator)
        known = model.get_params()
        return model.set_params(
            **{k: v for k, v in {"random_state": 0, **options}.items() if k in known}
        )


def all_listed():
    modules = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    return [listed for module in modules for listed in module.LISTED]


def for_each(condition=lambda listed: True):
    """Runs a test once for each listed estimator that meets the condition, as `listed`."""
    return pytest.mark.parametrize("listed", list(filter(condition, all_listed())), ids=str)
