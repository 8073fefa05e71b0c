"""Monotonic and interaction constraints, from the user's columns to arrays."""

from typing import Any

import numpy as np

from tercet.data.columns import CATEGORY
from tercet.data.schema import Schema

PATH_LIMITS = {"no_interactions": 1, "pairwise": 2}


def monotonic_signs(constraints: Any, schema: Schema) -> np.ndarray:
    """-1, 0 or 1 for each column."""
    signs = np.zeros(schema.n_columns, np.int64)
    if constraints is None:
        return signs
    if not isinstance(constraints, dict):
        if len(constraints) != schema.n_columns:
            raise ValueError(
                f"monotonic_cst has {len(constraints)} values, but X has {schema.n_columns} columns"
            )
        constraints = dict(enumerate(constraints))
    for position, sign in zip(
        schema.positions(constraints, "monotonic_cst"), constraints.values(), strict=True
    ):
        if sign not in (-1, 0, 1):
            raise ValueError(f"monotonic_cst must hold -1, 0 or 1, not {sign!r}")
        if sign and (column := schema.columns[position]).kind == CATEGORY:
            raise ValueError(
                f"monotonic_cst cannot apply to {column.name!r}: a category has no order"
            )
        signs[position] = sign
    return signs


def interaction_sets(constraints: Any, schema: Schema) -> tuple[np.ndarray, int]:
    """Sets by columns, and the most columns on a path (0: any). Unlisted columns form one set."""
    if constraints is None or isinstance(constraints, str):
        return np.zeros((0, schema.n_columns), bool), PATH_LIMITS.get(constraints or "", 0)
    sets = np.zeros((len(constraints) + 1, schema.n_columns), bool)
    for members, listed in zip(sets, constraints, strict=False):
        if not isinstance(listed, list | tuple | set | frozenset | np.ndarray):
            raise ValueError(
                f"interaction_cst must be a list of lists of columns, not of {listed!r}"
            )
        members[schema.positions(listed, "interaction_cst")] = True
    sets[-1] = ~sets.any(axis=0)
    return sets, 0
