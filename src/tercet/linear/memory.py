"""Limited-memory BFGS: the last steps, and the changes that they made to the gradient."""

from collections.abc import Callable

import numpy as np

from tercet.linear.vectors import add_multiple, dot
from tercet.runtime.compiler import kernel

STEP, CHANGE = range(2)


@kernel
def _take_out(
    pairs: np.ndarray, products: np.ndarray, count: int, shares: np.ndarray, rest: np.ndarray
) -> None:
    """Removes from a gradient the share that each change explains, newest first."""
    for age in range(len(shares)):
        slot = (count - 1 - age) % len(pairs)
        shares[age] = dot(pairs[slot, STEP], rest, 0, len(rest)) / products[slot]
        add_multiple(rest, -shares[age], pairs[slot, CHANGE], 0, len(rest))


@kernel
def _put_back(
    pairs: np.ndarray, products: np.ndarray, count: int, shares: np.ndarray, result: np.ndarray
) -> None:
    """Adds the steps that belong to those shares, oldest first."""
    for age in range(len(shares) - 1, -1, -1):
        slot = (count - 1 - age) % len(pairs)
        taken = dot(pairs[slot, CHANGE], result, 0, len(result)) / products[slot]
        add_multiple(result, shares[age] - taken, pairs[slot, STEP], 0, len(result))


class Memory:
    """A ring of `length` pairs. `count` is how many have been added since it was cleared."""

    def __init__(self, length: int, size: int) -> None:
        self._pairs, self._products = np.empty((length, 2, size)), np.empty(length)
        self.count = 0

    def clear(self) -> None:
        self.count = 0

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        if (product := np.vdot(step, change)) > 0:
            slot = self.count % len(self._pairs)
            self._pairs[slot, STEP], self._pairs[slot, CHANGE] = step.ravel(), change.ravel()
            self._products[slot], self.count = product, self.count + 1

    def solve(
        self, gradient: np.ndarray, first_guess: Callable[[np.ndarray], np.ndarray], rescale: bool
    ) -> np.ndarray:
        """The inverse Hessian times `gradient`: `first_guess`, corrected by the memory."""
        if not self.count:
            return first_guess(gradient)
        length, rest = len(self._pairs), gradient.flatten()
        ring = self._pairs, self._products, self.count, np.empty(min(self.count, length))
        _take_out(*ring, rest)
        result = first_guess(rest.reshape(gradient.shape)).ravel()
        if rescale:
            newest = (self.count - 1) % length
            change = self._pairs[newest, CHANGE].reshape(gradient.shape)
            result *= self._products[newest] / np.vdot(change, first_guess(change))
        _put_back(*ring, result)
        return result.reshape(gradient.shape)
