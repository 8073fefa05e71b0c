"""A built-in kernel function, and how exactly each precision computes it."""

import enum
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tercet.data.stored import Stored, require
from tercet.svm.tiles import LINEAR, POLY, RBF, SIGMOID, Formula

KINDS = {"linear": LINEAR, "poly": POLY, "rbf": RBF, "sigmoid": SIGMOID}
PACKED_ERROR = 2e-5  # of a dot product of packed rows, relative to their lengths


class Precision(enum.Enum):
    PACKED = enum.auto()  # rows of 16-bit integers, and float32 from the dot products on
    SINGLE = enum.auto()
    DOUBLE = enum.auto()

    @property
    def dtype(self) -> Any:
        return np.float64 if self is Precision.DOUBLE else np.float32


@dataclass(frozen=True)
class KernelFunction(Stored):
    name: str  # a key of KINDS, "precomputed" or "callable"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @cached_property
    def formula(self) -> Formula:
        return Formula(KINDS[self.name], self.degree)

    @cached_property
    def expansions(self) -> dict[str, Any]:
        """What the owning model builds for prediction. Predicting must not change the model's own
        attributes, and a new fit brings a new function.
        """
        return {}

    @property
    def factor(self) -> float:
        """What rows are multiplied by, so that the tiles need no gamma."""
        if self.name == "linear":
            return 1.0
        return math.sqrt(self.gamma * (2 / math.log(2) if self.name == "rbf" else 1))

    @property
    def offset_terms(self) -> tuple[float, float]:
        """What a scaled row adds to its dot products: a multiple of its square, or a constant."""
        if self.name == "rbf":
            return -0.5, 0.0
        return 0.0, 0.0 if self.name == "linear" else self.coef0 / 2

    def error_sizes(self, squares: np.ndarray, terms: float, precision: Precision) -> np.ndarray:
        """K(s, t) is off by about sizes[s] * sizes[t], for scaled rows of so many terms."""
        epsilon = 2.0**-52 if precision is Precision.DOUBLE else 2.0**-23
        per_square = epsilon * (0.7 + 0.15 * math.sqrt(terms))
        is_packed = precision is Precision.PACKED
        if self.name == "rbf":
            # Packing only moves a row a little, so its error grows with the length, not the square.
            moved = 0.45 * PACKED_ERROR * np.sqrt(1 + squares) if is_packed else 0
            return np.sqrt(1.5 * epsilon + per_square * squares + moved)
        per_square += is_packed * 1.5 * PACKED_ERROR
        if self.name == "sigmoid":
            return np.sqrt(2 * epsilon + per_square * (squares + abs(self.coef0)))
        degree, coef0 = (self.degree, abs(self.coef0)) if self.name == "poly" else (1, 0)
        with np.errstate(over="ignore"):
            return np.sqrt((1 + degree) * per_square * (squares + coef0) ** degree)

    def suits_float32(self, squares: np.ndarray) -> bool:
        """Whether float32 neither overflows nor loses most digits, on rows of these lengths."""
        if self.name == "linear":
            return False
        if self.name != "poly":
            return bool(1e-3 < squares.mean() < 300 and squares.max() < 1e5)
        largest = squares.max() + abs(self.coef0)
        return 0 < largest < math.inf and abs(self.degree * math.log10(largest)) < 10

    def check_state(self) -> None:
        require(self.name in (*KINDS, "precomputed", "callable"), "the kernel is unknown")
        require(type(self.degree) is int and 0 <= self.degree < 2**31, "the degree is invalid")
        require(0 <= self.gamma < math.inf and math.isfinite(self.coef0), "the kernel is invalid")


def summed_error(squared_terms: Any, absolute_terms: Any) -> Any:
    """Of a sum, from the sums of its terms' squared errors and absolute errors.

    Most errors add up like a random walk, but those of repeated rows add up in full.
    """
    return np.sqrt(squared_terms) + 0.03 * absolute_terms
