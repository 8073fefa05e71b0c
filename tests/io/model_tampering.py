"""Alters a model file and gives it a right checksum again, as a careless tool might."""

import copy
import json
import warnings

import numpy as np

from tercet.io.model_arrays import ArrayReader, ArrayWriter
from tercet.io.model_container import pack, unpack
from tercet.io.model_file import ModelFileError, load

METHODS = ["predict", "predict_proba", "decision_function", "apply", "transform", "to_text"]
ODD_VALUES = [None, True, 0, 1, -1, 2, 7, 10**6, 2**40, 0.5, np.nan, np.inf, "", "x", [], [0]]


def _slots(value):
    """Every (container, key) in a JSON value, not looking inside arrays."""
    for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(item, dict | list) and key not in ("array", "scalar"):
            yield from _slots(item)


def read(path):
    """The description, with each array in the place of its entry."""
    with open(path, "rb") as file:
        description, stream = unpack(file)
    content, arrays = json.loads(description), ArrayReader(stream)
    for holder, key in _slots(content):
        if key in ("array", "scalar"):
            holder[key] = arrays.take(holder[key])
    return content


def write(content, path):
    arrays = ArrayWriter()
    description = json.dumps(content, default=arrays.add).encode()
    path.write_bytes(b"".join(pack(description, arrays.finish())))


def _altered_array(array, rng):
    array, choice = array.copy(), rng.integers(9)
    if choice < 5 and array.size and array.dtype.kind in "biufV":
        field = array[rng.choice(array.dtype.names)] if array.dtype.names else array
        odd = [0, 1, -1, 2, 33, 255, 10**6, 2**31 - 1, field.max() + 1, field.flat[0] + 32]
        odd += [np.nan, np.inf, 0.5, 1e300] if field.dtype.kind == "f" else []
        where = rng.integers(field.size) if choice else slice(None)
        field.flat[where] = np.array(odd[rng.integers(len(odd))]).astype(field.dtype)
        return array
    if choice == 5 and array.dtype.kind in "biuf":
        return array.astype(rng.choice(["i1", "i4", "i8", "f4", "f8"]))
    if not array.ndim:
        return array[None]
    axis = rng.integers(array.ndim)
    shorter = np.split(array, [max(0, array.shape[axis] - 1)], axis)[0]
    longer = np.concatenate([array, array], axis)
    return [shorter, shorter, longer, array[:0], array.T, array[None], array[::-1]][rng.integers(7)]


def altered(content, rng):
    """A copy with one random change, and what it was."""
    content = copy.deepcopy(content)
    slots = list(_slots(content["model"])) + list(_slots(content["schemas"]))
    arrays = [(holder, key) for holder, key in slots if key == "array"]
    if arrays and rng.random() < 0.6:
        holder, key = arrays[rng.integers(len(arrays))]
        name = next(k for h, k in slots if h[k] is holder)
        holder[key] = _altered_array(holder[key], rng)
        return content, f"array {name} -> {holder[key].dtype} {holder[key].shape}"
    holder, key = slots[rng.integers(len(slots))]
    choice = rng.integers(5)
    if choice == 0:
        del holder[key]
        return content, f"{key} removed"
    if choice == 1:
        other, other_key = slots[rng.integers(len(slots))]
        holder[key] = copy.deepcopy(other[other_key])
        return content, f"{key} -> a copy of {other_key}"
    holder[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    return content, f"{key} -> {holder[key]!r}"


def overruns(path, X):
    """Loads and uses a file. It may be refused or raise, but no kernel may leave its arrays."""
    try:
        model = load(path)
    except ModelFileError:
        return []
    found = []
    for method in METHODS:
        try:
            getattr(model, method)(*[X][: method != "to_text"])
        except IndexError as error:
            found += [method] * _is_from_kernel(error)
        except Exception:
            continue
    return found


def _is_from_kernel(error):
    """NumPy's own refusals name an axis or a type. Bounds checks say no more than this."""
    return "out of bounds" in str(error) and "axis" not in str(error)


def fuzz(path, X, seed, rounds):
    """The alterations of the file at `path` that made a kernel overrun."""
    content, rng, holes = read(path), np.random.default_rng(seed), []
    with warnings.catch_warnings(action="ignore"):
        for _ in range(rounds):
            changed, change = altered(content, rng)
            write(changed, path)
            holes += [f"{method} after {change}" for method in overruns(path, X)]
    return holes
