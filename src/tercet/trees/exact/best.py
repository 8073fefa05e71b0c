"""Keeping a node's best split so far. Of tied splits, the first stays."""

import numpy as np

from tercet.runtime import simd
from tercet.runtime.compiler import inline
from tercet.trees.exact.state import NO_GAIN, Scratch


@inline
def gain_to_beat(s: Scratch) -> float:
    return simd.maximum(s.best[0].gain + s.facts[0].tolerance, NO_GAIN / 2)


@inline
def note(s: Scratch, gain: float, feature: int, cut: int, drawn: float) -> int:
    """Returns where in `best` the split went: a loser is written aside, which needs no branch."""
    place = simd.convert(gain <= gain_to_beat(s), np.int64)
    found = s.best[place]
    found.gain, found.feature, found.cut, found.drawn = gain, feature, cut, drawn
    found.has_gaps = found.gaps_left = 0
    return place
