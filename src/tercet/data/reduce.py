"""The one step through which sums over rows pass, so that workers can each hold some of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

# Adds an int64 or float64 array in place across all workers. None stands for one machine.
Reduce = Callable[[np.ndarray], Any] | None


def summed(values: Any, reduce: Reduce) -> np.ndarray:
    """This worker's sums, plus those of the others."""
    total = np.array(values, np.float64, order="C", ndmin=1)
    if reduce:
        reduce(total)
    return total
