"""Random numbers for kernels (SplitMix64). A stream is a uint64 array whose first cell advances."""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import inline


def new_stream(seed: int) -> np.ndarray:
    # Hashed, or neighbouring seeds would give the same numbers one step apart.
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


@inline
def scramble(counter: int) -> np.uint64:
    """64 random bits as a pure function of a counter, for draws that threads share out."""
    z = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


@inline
def signed_bits(counter: int) -> int:
    """`scramble` as an int64, which mixes with other integers."""
    return simd.convert(scramble(counter), np.int64)


@inline
def _next(stream: np.ndarray) -> np.uint64:
    stream[0] += np.uint64(1)
    return scramble(stream[0])


@inline
def below(stream: np.ndarray, limit: int) -> np.int64:
    """An integer in [0, limit), for a limit under 2^32."""
    return np.int64((_next(stream) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@inline
def uniform(stream: np.ndarray) -> float:
    """A float in [0, 1)."""
    return float(np.int64(_next(stream) >> np.uint64(11))) * 2.0**-53
