"""The contract that every estimator keeps.

A subclass lists its parameters in `__init__` with a rule for each in `_rules`, learns in `_fit`,
and starts each prediction with `self._table(X)`. Ensembles skip the ingestion: they call
`fit_dataset` with a view of their own dataset, and pass a `Table` as X.
"""

import difflib
import functools
import inspect
import warnings
from annotationlib import Format
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from tercet.core.rules import COMMON_RULES, Rule
from tercet.data.columns import library_of
from tercet.data.dataset import Dataset, ingest
from tercet.data.encoding import encode_table
from tercet.data.schema import Schema
from tercet.data.stored import Stored, derived_attributes, require
from tercet.data.table import Table

LARGE_UNSEEN_SHARE = 0.1


class UnseenCategoryWarning(UserWarning):
    """Many rows hold a category that was not seen in `fit`."""


@functools.cache
def _parameters(constructor: Any) -> dict[str, inspect.Parameter]:
    signature = inspect.signature(constructor, annotation_format=Format.FORWARDREF)
    return dict(list(signature.parameters.items())[1:])


@functools.cache
def _sorted_names(constructor: Any) -> list[str]:
    found = _parameters(constructor).values()
    return sorted(p.name for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))


class Estimator(Stored, BaseEstimator):
    _rules: dict[str, Rule] = {}
    # For a parameter of another library that this estimator lacks: what to do instead.
    _instead: dict[str, str] = {}

    schema_: Schema

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        if options and not any(p.kind == p.VAR_KEYWORD for p in _parameters(cls.__init__).values()):
            cls._refuse_unknown(options)
        return super().__new__(cls)

    @classmethod
    def _refuse_unknown(cls, names: Any, error: type[Exception] = TypeError) -> None:
        known = list(_parameters(cls.__init__))
        for name in names:
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
                guess = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(known)}"
                advice = cls._instead.get(name, guess)
                raise error(f"Invalid parameter {name!r} for {cls.__name__}: {advice}")

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """As scikit-learn's, which reads the signature anew for each clone of each member."""
        return list(_sorted_names(cls.__init__))

    def set_params(self, **options: Any) -> Self:
        listed = self.get_params()
        unlisted = [name for name in options if name not in listed and "__" not in name]
        self._refuse_unknown(unlisted, ValueError)
        return super().set_params(**options)

    def _check_parameters(self) -> None:
        """Extend it to refuse combinations, such as an option that would have no effect."""
        for name, parameter in _parameters(type(self).__init__).items():
            value = getattr(self, name, parameter.default)
            if value is not parameter.default and (
                rule := self._rules.get(name) or COMMON_RULES.get(name)
            ):
                rule.check(name, value)

    def _refuse_changed(self, needed: str, *names: str) -> None:
        """Raises if any of these options, which would have no effect, is not at its default."""
        for name in names:
            if getattr(self, name) != _parameters(type(self).__init__)[name].default:
                raise ValueError(f"{name} has no effect without {needed}")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns from the table X, the target y and optional row weights."""
        return self.fit_dataset(self._ingest(X, y, sample_weight))

    def _ingest(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        self._check_parameters()
        return ingest(
            X,
            y,
            sample_weight,
            classify=isinstance(self, Classifier),
            categorical_features=getattr(self, "categorical_features", None),
            n_jobs=getattr(self, "n_jobs", None),
            schema=self.schema_ if self._is_warm else None,
        )

    @property
    def _is_warm(self) -> bool:
        return getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()

    def fit_dataset(self, data: Dataset, **extras: Any) -> Self:
        """`fit` for rows that are already ingested. If it fails, the estimator is as it was."""
        self._check_parameters()
        before = dict(self.__dict__)
        try:
            data = self._prepare(data)
            if not self._is_warm:
                self._forget(name for name in before if name.endswith("_"))
            elif self.schema_ != data.table.schema:
                raise ValueError("warm_start needs the columns and categories of the first fit")
            self._forget(derived_attributes(type(self)))
            self._describe(data)
            self._fit(data, **extras)
            self._forget(derived_attributes(type(self)))
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        return self

    def _forget(self, names: Any) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _prepare(self, data: Dataset) -> Dataset:
        return data

    def _describe(self, data: Dataset) -> None:
        self.schema_ = data.table.schema

    def _fit(self, data: Dataset) -> None:
        raise NotImplementedError

    def _seed(self) -> int:
        """A seed for one fit, from `random_state`. None follows NumPy's global generator."""
        state = getattr(self, "random_state", None)
        if isinstance(state, np.random.Generator):
            return int(state.integers(2**31 - 1))
        if state is None or isinstance(state, np.random.RandomState):
            return int((state or np.random).randint(2**31 - 1))
        return int(state)

    def _require_fitted(self) -> None:
        if "schema_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")

    def _table(self, X: Any, scan: bool = True) -> Table:
        """X under the fitted schema. For `scan`, see `encode_table`."""
        self._require_fitted()
        if isinstance(X, Table):
            if X.schema is not self.schema_ and X.schema != self.schema_:
                raise ValueError("This table was encoded for another model")
            return X
        name = type(self).__name__
        table = encode_table(self.schema_, X, getattr(self, "n_jobs", None), name, scan)
        if self.schema_.named and not library_of(X):
            warnings.warn(
                f"X does not have valid feature names, but {name} was fitted with feature names",
                stacklevel=3,
            )
        for column, count in table.unseen.items():
            if count >= LARGE_UNSEEN_SHARE * table.n_rows:
                warnings.warn(
                    f"Column {column!r}: {count} of {table.n_rows} rows hold a category that was "
                    "not seen in fit, and are treated as missing",
                    UnseenCategoryWarning,
                    stacklevel=3,
                )
        return table

    @property
    def n_features_in_(self) -> int:
        return self.schema_.n_columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self.schema_.named:
            raise AttributeError("feature_names_in_ needs a fit on a table with named columns")
        return np.array(self.schema_.names, object)

    def check_state(self) -> None:
        require(isinstance(self.schema_, Schema), "the schema is missing")

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, Estimator):
    """`_fit` receives weights that include `class_weight`, and y as positions in `classes_`."""

    _needs_two_classes = True

    classes_: np.ndarray

    def _prepare(self, data: Dataset) -> Dataset:
        return data.with_class_weight(getattr(self, "class_weight", None))

    def _describe(self, data: Dataset) -> None:
        assert data.classes is not None
        if self._needs_two_classes and data.n_classes < 2:
            only = data.classes.tolist()[0]
            raise ValueError(f"y has one class ({only!r}), and a classifier needs at least two")
        if "classes_" in self.__dict__ and not np.array_equal(self.classes_, data.classes):
            raise ValueError("warm_start needs the classes of the first fit")
        super()._describe(data)
        self.classes_ = data.classes

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        positions = self.predict_proba(X).argmax(axis=1)
        return self.classes_[positions]

    def check_state(self) -> None:
        super().check_state()
        is_list = isinstance(self.classes_, np.ndarray) and self.classes_.ndim == 1
        require(is_list and len(self.classes_), "the classes are missing")


class Regressor(RegressorMixin, Estimator):
    """`_fit` receives y as float64."""
