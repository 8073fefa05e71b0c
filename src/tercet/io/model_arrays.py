"""Arrays in a model file: their types as text, and their bytes in planes.

An array is stored as the first byte of every item, then the second, and so on. Bytes of one
significance are alike, so they compress better and faster side by side. Floats that take few
distinct values, as thresholds do, are stored as those values and a code for each item.
"""

import math
import re
import sys
from typing import Any

import numpy as np
from scipy import sparse

from tercet.data.stored import require, require_indices
from tercet.runtime.threads import parallel_ranges

PLAIN_TYPE = re.compile(r"\|b1|\|[iu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,5}|<[Mm]8\[\w{1,2}\]")
BYTES_PER_TASK = 1 << 19
LARGEST_PALETTE = 1 << 16
SPARSE_PARTS = ("data", "indices", "indptr")


def _dtype(text: str) -> np.dtype:
    require(PLAIN_TYPE.fullmatch(text), f"arrays of type {text!r:.80} are not supported")
    return np.dtype(text)


def _palette(array: np.ndarray) -> np.ndarray | None:
    """The distinct bit patterns of floats, sorted, if there are few."""
    if array.dtype.kind != "f" or array.size < 1024:
        return None
    patterns = np.sort(array.view(f"u{array.itemsize}"), axis=None)
    is_new = np.append(True, patterns[1:] != patterns[:-1])
    is_few = np.count_nonzero(is_new) <= min(LARGEST_PALETTE, array.size // 3)
    return patterns[is_new] if is_few else None


def _bytes_by_item(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize)


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    """Copies items by bytes, in pieces that stay in the cache while they are transposed."""

    def piece(start: int, stop: int) -> None:
        target[start:stop] = source[start:stop]

    parallel_ranges(piece, len(source), max(1, BYTES_PER_TASK // source.shape[1]))


class ArrayWriter:
    def __init__(self) -> None:
        self._arrays: list[np.ndarray] = []
        self._size = 0

    def add(self, array: np.ndarray) -> dict[str, Any]:
        """Returns what `ArrayReader.take` needs to find it again."""
        if array.dtype.names:
            return {"fields": {name: self.add(array[name]) for name in array.dtype.names}}
        if (palette := _palette(array)) is not None:
            codes = np.searchsorted(palette, array.view(palette.dtype)).astype(np.uint16)
            return {
                "palette": self._add_plain(palette.view(array.dtype)),
                "codes": self._add_plain(codes),
            }
        return self._add_plain(array)

    def _add_plain(self, array: np.ndarray) -> dict[str, Any]:
        text = array.dtype.newbyteorder("<").str
        entry = {"dtype": text, "shape": list(array.shape), "offset": self._size}
        self._arrays.append(np.ascontiguousarray(array, _dtype(text)))
        self._size += self._arrays[-1].nbytes
        return entry

    def add_sparse(self, matrix: sparse.csr_array) -> dict[str, Any]:
        parts = {part: {"array": self.add(getattr(matrix, part))} for part in SPARSE_PARTS}
        return {"shape": list(map(int, matrix.shape)), **parts}

    def finish(self) -> np.ndarray:
        stream, start = np.empty(self._size, np.uint8), 0
        for array in self._arrays:
            planes = stream[start : start + array.nbytes].reshape(array.itemsize, -1)
            _copy(planes.T, _bytes_by_item(array))
            start += array.nbytes
        return stream


class ArrayReader:
    def __init__(self, stream: np.ndarray) -> None:
        self._stream = stream
        self._unclaimed = len(stream)  # so that many entries cannot multiply the same bytes

    def take(self, entry: dict[str, Any]) -> np.ndarray:
        if "fields" not in entry:
            return self._take_flat(entry)
        fields = {name: self._take_flat(field) for name, field in entry["fields"].items()}
        (shape,) = {field.shape for field in fields.values()}
        array = np.empty(shape, [(name, field.dtype) for name, field in fields.items()])
        for name, field in fields.items():
            array[name] = field
        return array

    def _take_flat(self, entry: dict[str, Any]) -> np.ndarray:
        if "palette" not in entry:
            return self._take_plain(entry)
        palette, codes = self._take_plain(entry["palette"]), self._take_plain(entry["codes"])
        require(
            palette.dtype.kind == "f" and palette.ndim == 1 and codes.dtype == np.uint16,
            "a palette is invalid",
        )
        return palette.take(codes)

    def _take_plain(self, entry: dict[str, Any]) -> np.ndarray:
        dtype, shape, start = _dtype(entry["dtype"]), entry["shape"], entry["offset"]
        sizes_fit = len(shape) <= 8 and all(type(n) is int and n >= 0 for n in [start, *shape])
        require(sizes_fit, "an array's shape is invalid")
        size = math.prod(shape) * dtype.itemsize
        self._unclaimed -= size
        is_inside = self._unclaimed >= 0 and start + size <= len(self._stream)
        require(is_inside, "an array lies outside the file")
        array = np.empty(shape, dtype)
        planes = self._stream[start : start + size].reshape(dtype.itemsize, -1)
        _copy(_bytes_by_item(array), planes.T)
        if dtype.kind == "b":
            require((_bytes_by_item(array) <= 1).all(), "a boolean is neither true nor false")
        if dtype.kind == "U":
            require((array.reshape(-1).view("<u4") <= sys.maxunicode).all(), "text is invalid")
        return array

    def take_sparse(self, entry: dict[str, Any]) -> sparse.csr_array:
        """SciPy's compiled code checks no bounds either, and its own check passes some faults."""
        data, indices, indptr = (self.take(entry[part]["array"]) for part in SPARSE_PARTS)
        n_rows, n_columns = entry["shape"]
        types_fit = data.dtype.kind in "biuf" and indices.dtype.kind == indptr.dtype.kind == "i"
        sizes_fit = indptr.shape == (n_rows + 1,) and data.shape == indices.shape == (indptr[-1],)
        is_ordered = indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all()
        require(types_fit and sizes_fit and is_ordered, "a sparse array is invalid")
        require_indices(indices, "a sparse array's column", n_columns)
        return sparse.csr_array((data, indices, indptr), (n_rows, n_columns))
