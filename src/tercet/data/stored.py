"""The base of everything that a model file may hold, and the checks that guard loading."""

import functools
from typing import Any

import numpy as np


def derived_attributes(cls: type) -> frozenset[str]:
    """Attributes that are computed on demand, and so are neither saved nor pickled."""
    return _cached_properties(cls)


@functools.cache
def _cached_properties(cls: type) -> frozenset[str]:
    members = [item for base in cls.__mro__ for item in vars(base).items()]
    return frozenset(
        name for name, value in members if isinstance(value, functools.cached_property)
    )


class Stored:
    """An object that is saved as its class name and its attributes.

    Attributes hold None, numbers, text, arrays, lists, tuples, dicts and other `Stored` objects.
    Their names are part of the file format. A `functools.cached_property` is derived, and unsaved.
    """

    classes: dict[str, type[Stored]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("tercet."):
            Stored.classes[cls.__name__] = cls

    def __getstate__(self) -> dict[str, Any]:
        derived = derived_attributes(type(self))
        return {name: value for name, value in self.__dict__.items() if name not in derived}

    def check_state(self) -> None:
        """Raises unless every size and index is safe for kernels, which check no bounds.

        Runs on load, after the same check of each `Stored` object inside this one.
        """


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def require_array(array: Any, name: str, dtype: Any, *shape: int | None) -> None:
    """Checks an array's dtype and shape. None stands for any length."""
    fits = isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == len(shape)
    fits = fits and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
    require(fits and array.flags.c_contiguous, f"{name} has the wrong type or shape")


def require_indices(indices: np.ndarray, name: str, limit: Any) -> None:
    require(((indices >= 0) & (indices < limit)).all(), f"{name} is out of range")
