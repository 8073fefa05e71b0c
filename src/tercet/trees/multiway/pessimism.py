"""C4.5's estimate of a leaf's errors on new rows: the upper end of a binomial confidence interval.

A leaf has weight N and E training errors. `confidence` is the chance that the true error rate lies
above the estimate, and z the normal quantile that has that chance above it.
"""

import math

from tercet.runtime.compiler import helper


@helper
def _wilson_limit(weight: float, errors: float, z: float) -> float:
    """N times the upper Wilson limit of the error rate, corrected for continuity."""
    if errors + 0.5 >= weight:
        return max(weight, errors)
    rate, z_squared = (errors + 0.5) / weight, z * z / weight
    spread = math.sqrt(z_squared * (rate * (1 - rate) + z_squared / 4))
    return weight * (rate + z_squared / 2 + spread) / (1 + z_squared)


@helper
def estimated_errors(weight: float, errors: float, confidence: float, z: float) -> float:
    if errors >= 1:
        return _wilson_limit(weight, errors, z)
    # The normal approximation fails here. The limit is exact for E = 0, and interpolated from it.
    flawless = weight * (1 - math.exp(math.log(confidence) / weight)) if weight > 0 else 0.0
    return flawless + errors * (_wilson_limit(weight, 1.0, z) - flawless)
