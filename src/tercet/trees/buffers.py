"""Arrays whose final length is not known in advance."""

import numpy as np

HEADROOM = 1.25  # it costs nothing until it is written to


def _copy(source: np.ndarray, target: np.ndarray) -> None:
    target.view(np.uint8)[:] = source.view(np.uint8)  # NumPy copies records field by field


def doubled(array: np.ndarray) -> np.ndarray:
    """A copy, followed by as many zeros."""
    longer = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    _copy(array, longer[: len(array)])
    return longer


class GrowingArray:
    """An array that is filled in parts, and guesses its final length from the share done."""

    def __init__(self) -> None:
        self._array: np.ndarray = np.empty(0)
        self.size = 0

    def append(self, part: np.ndarray, share_done: float) -> np.ndarray:
        """Returns the part's new place."""
        start, self.size = self.size, self.size + len(part)
        if self.size > len(self._array) or not start:
            length = self.size if share_done == 1 else int(self.size / share_done * HEADROOM)
            larger = np.empty((length, *part.shape[1:]), part.dtype)
            if start:
                _copy(self._array[:start], larger[:start])
            self._array = larger
        _copy(part, place := self._array[start : self.size])
        return place

    def finish(self) -> np.ndarray:
        self._array.resize((self.size, *self._array.shape[1:]), refcheck=False)
        return self._array
