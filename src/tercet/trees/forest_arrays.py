"""A forest's arrays as kernels read them. Each kernel's own struct extends this one."""

import numpy as np

from tercet.runtime.structs import Struct
from tercet.trees.forest import Forest


class ForestArrays(Struct):
    nodes: np.ndarray
    cover: np.ndarray
    values: np.ndarray
    tree_start: np.ndarray
    tree_output: np.ndarray
    set_start: np.ndarray
    set_codes: np.ndarray


def arrays_of(forest: Forest) -> dict[str, np.ndarray]:
    return {name: getattr(forest, name) for name in ForestArrays.__annotations__}
