"""Dropping digits that do not matter from tree models, which makes their file far smaller."""

import copy
from dataclasses import replace

import numpy as np

from tercet.auto.member import Member, Part
from tercet.boosting.model import BoostedModel

GAIN_BITS = 2  # gains serve importances only
STEP_BITS = 9  # a booster's leaf is one small step of many, so its errors cancel


def _rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """To this many bits after the leading one."""
    dropped = 52 - bits
    whole = values.view(np.uint64) + np.uint64(1 << dropped - 1)
    return (whole >> np.uint64(dropped) << np.uint64(dropped)).view(np.float64)


def _slim_part(part: Part) -> Part:
    if not hasattr(part.model, "gains_"):
        return part
    model = copy.copy(part.model)
    model.gains_ = _rounded(model.gains_, GAIN_BITS)
    if isinstance(model, BoostedModel):
        model.forest_ = replace(model.forest_, values=_rounded(model.forest_.values, STEP_BITS))
    return replace(part, model=model)


def slimmed(member: Member) -> Member:
    return replace(member, parts=list(map(_slim_part, member.parts)))
