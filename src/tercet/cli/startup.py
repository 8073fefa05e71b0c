"""Making a command's own process start and end quickly. Imports take most of a small job's time."""

import gc
import importlib
import sys
from types import ModuleType
from typing import Any

OBJECTS_BETWEEN_COLLECTIONS = 100_000
STATISTICS = "scipy.stats"


def collect_garbage_seldom() -> None:
    """Imports make objects that all stay alive, which the collector would scan again and again."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


def spare_the_last_collection() -> None:
    """At exit, Python would scan every object in order to free memory that is about to go."""
    gc.freeze()


def import_scikit_learn_lightly() -> None:
    """Without pandas and SciPy's statistics, which it imports but its base classes never use.

    They would double the time of a small fit. Whatever needs them imports them later, as usual.
    """
    statistics = ModuleType(STATISTICS)
    statistics.__dict__["__getattr__"] = _from_real_statistics
    stand_ins: dict[str, Any] = {"pandas": None, STATISTICS: statistics}  # None: not installed
    for name, stand_in in stand_ins.items():
        sys.modules.setdefault(name, stand_in)
    try:
        importlib.import_module("sklearn")
    finally:
        for name, stand_in in stand_ins.items():
            if sys.modules[name] is stand_in:
                del sys.modules[name]


def _from_real_statistics(name: str) -> Any:
    del sys.modules[STATISTICS]
    return getattr(importlib.import_module(STATISTICS), name)
