"""The bytes of a model file: a header, compressed blocks and a checksum.

The blocks hold a JSON description, then the bytes of the arrays that it mentions.
`docs/model-format.md` gives the layout.
"""

import hashlib
import struct
import zlib
from typing import BinaryIO

import numpy as np

from tercet.runtime.threads import parallel_map

MAGIC = b"\x89TERCET\n"
VERSION = 1
HEADER = struct.Struct("<8sIQQQ")  # magic, version; bytes of the file, the description, the arrays
BLOCK_LENGTH = struct.Struct("<I")
CHECKSUM_BYTES = 32
BLOCK_BYTES = 1 << 18
PROBE_BYTES = 1 << 12

MAX_DESCRIPTION_BYTES = 1 << 27
MAX_ARRAY_BYTES = 1 << 36
MAX_RATIO = 64  # so that a small file cannot claim much memory


class ModelFileError(ValueError):
    """A file is not a model that this release can load, or a model cannot be saved."""


def _check_sizes(description: int, arrays: int) -> None:
    if description > MAX_DESCRIPTION_BYTES:
        raise ModelFileError(f"its description is past the limit of {MAX_DESCRIPTION_BYTES} bytes")
    if arrays > MAX_ARRAY_BYTES:
        raise ModelFileError(f"its arrays are past the limit of {MAX_ARRAY_BYTES >> 30} GiB")


def _blocks(stream: np.ndarray) -> list[np.ndarray]:
    return [stream[start : start + BLOCK_BYTES] for start in range(0, len(stream), BLOCK_BYTES)]


def _threads_for(arrays: np.ndarray) -> int | None:
    return 1 if len(arrays) <= BLOCK_BYTES else None


def _pack(block: np.ndarray) -> bytes:
    # The low bytes of floats are noise, on which zlib is slow and gains nothing.
    probe = block[:: max(1, len(block) // PROBE_BYTES)].tobytes()
    shrinks = len(block) < 2 * PROBE_BYTES or len(zlib.compress(probe, 1)) < 0.95 * len(probe)
    packed = zlib.compress(block.data, 1 if shrinks else 0)
    packed = packed.ljust(len(block) // MAX_RATIO + 1, b"\0")
    return BLOCK_LENGTH.pack(len(packed)) + packed


def pack(description: bytes, arrays: np.ndarray) -> list[bytes]:
    """The pieces of a file, in order."""
    _check_sizes(len(description), len(arrays))
    unpacked = _blocks(np.frombuffer(description, np.uint8)) + _blocks(arrays)
    blocks = parallel_map(_pack, unpacked, _threads_for(arrays))
    length = HEADER.size + sum(map(len, blocks)) + CHECKSUM_BYTES
    pieces = [HEADER.pack(MAGIC, VERSION, length, len(description), len(arrays)), *blocks]
    checksum = hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
    return [*pieces, checksum.digest()]


def _read_header(header: bytes) -> tuple[int, int, int]:
    if not header.startswith(MAGIC):
        raise ModelFileError("it is not a Tercet model file" if header else "it is empty")
    if len(header) < HEADER.size:
        raise ModelFileError("it is truncated")
    _, version, length, description, arrays = HEADER.unpack(header)
    if version > VERSION:
        raise ModelFileError(
            f"it has format version {version}, and this release reads up to {VERSION}: "
            "upgrade Tercet"
        )
    if version < 1:
        raise ModelFileError("it is damaged (its format version is 0)")
    _check_sizes(description, arrays)
    if description + arrays > MAX_RATIO * length:
        raise ModelFileError(f"it is past the limit of unpacking to {MAX_RATIO} times its size")
    return length, description, arrays


def _unpack(job: tuple[memoryview, np.ndarray]) -> None:
    packed, block = job
    inflater = zlib.decompressobj()
    unpacked = inflater.decompress(packed, len(block) + 1)
    if len(unpacked) != len(block) or not inflater.eof:
        raise ModelFileError("it is damaged (a block has the wrong size)")
    block[:] = np.frombuffer(unpacked, np.uint8)


def unpack(file: BinaryIO) -> tuple[bytes, np.ndarray]:
    """The description and the arrays' bytes. Nothing is unpacked until the checksum agrees."""
    header = file.read(HEADER.size)
    length, description_bytes, array_bytes = _read_header(header)
    rest = memoryview(file.read())
    if (found := HEADER.size + len(rest)) != length:
        fault = "truncated" if found < length else "damaged"
        raise ModelFileError(f"it is {fault} ({found} bytes where {length} were written)")
    body, checksum = rest[:-CHECKSUM_BYTES], hashlib.sha256(header)
    checksum.update(body)
    if checksum.digest() != rest[-CHECKSUM_BYTES:]:
        raise ModelFileError("it is damaged or was altered (its checksum does not agree)")
    description, arrays = np.empty(description_bytes, np.uint8), np.empty(array_bytes, np.uint8)
    jobs, at = [], 0
    for block in _blocks(description) + _blocks(arrays):
        start = at + BLOCK_LENGTH.size
        at = start + BLOCK_LENGTH.unpack_from(body, at)[0]
        jobs.append((body[start:at], block))
    if at != len(body):
        raise ModelFileError("it is damaged (its blocks do not fill it)")
    parallel_map(_unpack, jobs, _threads_for(arrays))
    return description.tobytes(), arrays
