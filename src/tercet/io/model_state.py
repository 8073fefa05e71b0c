"""A model as JSON values, and back, with no code for any one estimator.

None, booleans, numbers, text and lists stand for themselves. Anything else is an object with one
key, which names its kind. The values form a tree, so a model is never larger than its file says.
Only schemas, which all members of an ensemble share, are listed once and referred to by number.
"""

import copy
import dataclasses
import inspect
from typing import Any

import numpy as np
from scipy import sparse

import tercet
from tercet.core.estimator import Estimator
from tercet.data.schema import Schema
from tercet.data.stored import Stored, require
from tercet.io.model_arrays import ArrayReader, ArrayWriter
from tercet.io.model_container import ModelFileError

MAX_DEPTH = 100  # of values in values; an ensemble within an ensemble takes three
MAX_COLUMNS = 1 << 24  # of all schemas together
MAX_CLASSES = 1 << 17
PLAIN = {type(None), bool, int, float, str}
COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
SPLITTERS = (
    "GroupKFold",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "PredefinedSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "TimeSeriesSplit",
)


def _is_record(cls: type) -> bool:
    """A dataclass whose fields are its state. An estimator's fields would be its parameters."""
    return dataclasses.is_dataclass(cls) and not issubclass(cls, Estimator)


def _may_hold(cls: type, name: str) -> bool:
    """Whether an instance may have this attribute. It must hide nothing that its class does."""
    if _is_record(cls):
        return any(field.name == name for field in dataclasses.fields(cls))
    if name.startswith("_") or (issubclass(cls, Estimator) and not name.endswith("_")):
        return False
    hidden = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    return not (callable(hidden) or hasattr(hidden, "__get__"))


def _check(value: Stored) -> None:
    if isinstance(value, Estimator):
        value._check_parameters()
        if np.size(vars(value).get("classes_", ())) > MAX_CLASSES:
            raise ModelFileError(f"it is past the limit of {MAX_CLASSES} classes")
    value.check_state()


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ModelFileError(f"it is past the limit of {MAX_DEPTH} levels of nesting")


def _check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ModelFileError(f"it is past the limit of {MAX_COLUMNS} columns")


class Encoder:
    """It makes the loader's checks too, so that no file is written that could not be read."""

    def __init__(self) -> None:
        self.arrays = ArrayWriter()
        self.schemas: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._n_columns = 0

    def encode(self, value: Any, where: str, depth: int = 0) -> Any:
        _check_depth(depth)
        kind = type(value)
        if kind in PLAIN:
            return value
        if isinstance(value, Schema):
            return {"schema": self._schema_number(value, where)}
        if Stored.classes.get(kind.__name__) is kind:
            return {"object": self._object(value, where, depth + 1)}
        if isinstance(value, np.generic):
            return {"scalar": self.arrays.add(np.asarray(value))}
        if isinstance(value, dict):
            return {"dict": [self._items(pair, where, depth) for pair in value.items()]}
        if isinstance(value, list | range):
            return self._items(value, where, depth)
        for name, collection in COLLECTIONS.items():
            if isinstance(value, collection):
                return {name: self._items(value, where, depth)}
        if isinstance(value, sparse.csr_array):
            return {"sparse": self.arrays.add_sparse(value)}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value), where, depth)
        if isinstance(value, np.random.RandomState | np.random.Generator):
            holder = Estimator()
            holder.random_state = copy.deepcopy(value)
            return holder._seed()  # the seed that the next fit would draw
        if kind.__name__ in SPLITTERS and kind.__module__.startswith("sklearn."):
            named = {name: getattr(value, name) for name in inspect.signature(kind).parameters}
            return {"splitter": {"class": kind.__name__, **self._named(named, where, depth + 1)}}
        raise ModelFileError(_refusal(value, where))

    def _items(self, values: Any, where: str, depth: int) -> list[Any]:
        if set(map(type, values)) <= PLAIN:
            return list(values)
        return [self.encode(value, f"{where}[{k}]", depth + 1) for k, value in enumerate(values)]

    def _named(self, values: dict[str, Any], where: str, depth: int) -> dict[str, Any]:
        return {name: self.encode(v, f"{where}.{name}", depth) for name, v in values.items()}

    def _array(self, array: np.ndarray, where: str, depth: int) -> dict[str, Any]:
        if array.dtype.kind not in "OT":
            return {"array": self.arrays.add(array)}
        items = self._items(array.ravel().tolist(), where, depth)
        return {"object_array": {"shape": list(array.shape), "items": items}}

    def _schema_number(self, schema: Schema, where: str) -> int:
        if id(schema) not in self._numbers:
            self._n_columns += schema.n_columns
            _check_columns(self._n_columns)
            self._numbers[id(schema)] = len(self.schemas)
            self.schemas.append({"object": self._object(schema, where, 0)})
        return self._numbers[id(schema)]

    def _object(self, value: Stored, where: str, depth: int) -> dict[str, Any]:
        cls, state = type(value), value.__getstate__()
        entry: dict[str, Any] = {"class": cls.__name__}
        if isinstance(value, Estimator):
            entry["parameters"] = self._named(value.get_params(deep=False), where, depth)
            unsaved = getattr(cls, "_unsaved", ())
            state = {k: v for k, v in state.items() if _may_hold(cls, k) and k not in unsaved}
        for name in state:
            require(_may_hold(cls, name), f"{where}.{name} is not a name for stored state")
        entry["state"] = self._named(state, where, depth)
        if state or not isinstance(value, Estimator):
            _check(value)
        return entry


def _refusal(value: Any, where: str) -> str:
    kind = type(value)
    if hasattr(value, "fit"):
        return (
            f"{where} is {kind.__module__}.{kind.__name__}, and a model file holds Tercet's own "
            "estimators only: use pickle for this model"
        )
    if callable(value):
        return (
            f"{where} is the function {getattr(value, '__name__', value)}, and a model file holds "
            "no code: choose a built-in option by name, or use pickle for this model"
        )
    return f"{where} is a {kind.__name__}, which a model file cannot hold"


def _stored_class(name: str) -> type[Stored]:
    """Families load on first use. A file can only choose among them, never name a module."""
    estimators = [public for public in tercet.__all__ if public[0].isupper()]
    for public in [name] if name in estimators else estimators:
        if name not in Stored.classes:
            getattr(tercet, public)
    if name not in Stored.classes:
        raise ModelFileError(f"it holds a {name!r:.80}, unknown to this release: upgrade Tercet")
    return Stored.classes[name]


class Decoder:
    def __init__(self, arrays: np.ndarray, schemas: list[Any]) -> None:
        self._arrays = ArrayReader(arrays)
        self._schemas: list[Schema] = []
        self._n_columns = 0
        self._schemas = [self.decode(schema) for schema in schemas]
        require(all(isinstance(schema, Schema) for schema in self._schemas), "a schema is invalid")

    def decode(self, value: Any, depth: int = 0) -> Any:
        _check_depth(depth)
        if isinstance(value, list):
            return self._items(value, depth)
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        match kind:
            case "object":
                return self._object(content, depth + 1)
            case "schema":
                return self._schemas[content]
            case "array":
                return self._arrays.take(content)
            case "sparse":
                return self._arrays.take_sparse(content)
            case "scalar":
                return self._arrays.take(content).reshape(())[()]
            case "object_array":
                items = self._items(content["items"], depth)
                return np.fromiter(items, object, len(items)).reshape(content["shape"])
            case "dict":
                return dict(self._items(pair, depth) for pair in content)
            case "splitter":
                return self._splitter(content, depth + 1)
        require(kind in COLLECTIONS, f"a value is of the unknown kind {kind!r:.80}")
        return COLLECTIONS[kind](self._items(content, depth))

    def _items(self, values: list[Any], depth: int) -> list[Any]:
        require(isinstance(values, list), "a list is missing")
        if set(map(type, values)) <= PLAIN:
            return values
        return [self.decode(value, depth + 1) for value in values]

    def _named(self, values: dict[str, Any], depth: int) -> dict[str, Any]:
        return {name: self.decode(value, depth) for name, value in values.items()}

    def _splitter(self, content: dict[str, Any], depth: int) -> Any:
        from sklearn import model_selection

        parameters = self._named(content, depth)
        name = parameters.pop("class")
        require(name in SPLITTERS, "a splitter is unknown")
        return getattr(model_selection, name)(**parameters)

    def _object(self, content: dict[str, Any], depth: int) -> Stored:
        cls = _stored_class(content["class"])
        parameters, state = content.get("parameters", {}), content["state"]
        known = cls._get_param_names() if parameters and issubclass(cls, Estimator) else []
        if unknown := [name for name in parameters if name not in known]:
            raise ModelFileError(
                f"its {cls.__name__} has the parameter {unknown[0]!r:.80}, unknown to this "
                "release: upgrade Tercet"
            )
        for name in state:
            require(_may_hold(cls, name), f"{cls.__name__} cannot have the attribute {name!r:.80}")
        value = _construct(cls, self._named(parameters, depth), self._named(state, depth))
        if state or not isinstance(value, Estimator):
            _check(value)
        if isinstance(value, Schema):
            self._n_columns += value.n_columns
            _check_columns(self._n_columns)
        return value


def _construct(cls: type[Stored], parameters: dict[str, Any], state: dict[str, Any]) -> Stored:
    """A parameter or field that an older file lacks takes its default."""
    if _is_record(cls):
        return cls(**state)
    value = cls(**parameters) if issubclass(cls, Estimator) else object.__new__(cls)
    vars(value).update(state)
    return value
