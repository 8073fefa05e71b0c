"""Helpers that compile when a kernel first reaches them."""

import numpy as np
import pytest

from tercet.runtime.compiler import kernel
from tercet.runtime.demand import on_demand


@on_demand
def scale(values, factor) -> tuple[float, int]:
    if factor < 0:
        raise ValueError("a negative factor")
    values[0] *= factor
    return values[0], factor + 1


@on_demand
def mislabelled(factor) -> int:
    return factor / 2


@kernel
def run(values, factor):
    if factor == 1:
        return 1.0
    if factor > 100:
        return mislabelled(factor)
    value, successor = scale(values, factor)
    return value + successor


def test_a_helper_compiles_when_it_is_reached_and_its_errors_come_out():
    values = np.array([2.0])
    assert run(values, 1) == 1
    assert not scale.kernel.signatures
    assert [run(values, 3), run(values, 2)] == [6 + 4, 12 + 3]
    assert len(scale.kernel.signatures) == 1
    with pytest.raises(ValueError, match="a negative factor"):
        run(values, -1)
    with pytest.raises(TypeError, match="mislabelled returns float64, not int64"):
        run(values, 101)
