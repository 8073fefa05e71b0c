"""How much answers vary from fit to fit, and how much of that averaging removes."""

from dataclasses import dataclass

import numpy as np

from tercet.inspection.text import listing


class Spread:
    """The running mean and variance of matrices of rows by outputs, by Welford's method."""

    def __init__(self) -> None:
        self.count, self.mean, self._squares = 0, np.zeros((1, 1)), 0.0

    def add(self, answers: np.ndarray) -> None:
        self.count += 1
        step = answers - self.mean
        self.mean = self.mean + step / self.count
        self._squares += float((step * (answers - self.mean)).sum())

    @property
    def variance(self) -> float:
        """Unbiased, summed over the outputs and averaged over the rows."""
        return self._squares / ((self.count - 1) * len(self.mean))


@dataclass(frozen=True, repr=False)
class Averaging:
    """What a bagged model gains over one of its members. For classes, it is about probabilities."""

    n_members: int
    member_variance: float  # σ²
    correlation: float  # ρ, between two members that are drawn from the same training rows
    observed_variance: float

    def variance_with(self, n_members: float) -> float:
        """ρσ² + (1 − ρ)σ² / B, for B members."""
        return self.member_variance * (self.correlation + (1 - self.correlation) / n_members)

    @property
    def predicted_variance(self) -> float:
        return self.variance_with(self.n_members)

    @property
    def predicted_fall(self) -> float:
        """As a share of one member's variance."""
        return (1 - self.correlation) * (1 - 1 / self.n_members)

    @property
    def observed_fall(self) -> float:
        return 1 - self.observed_variance / self.member_variance if self.member_variance else 0.0

    def __repr__(self) -> str:
        return listing(
            f"Averaging {self.n_members} members",
            [
                ("variance of one", f"{self.member_variance:.4g}"),
                ("correlation", f"{self.correlation:.3f}"),
                (
                    "predicted variance",
                    f"{self.predicted_variance:.4g} ({-self.predicted_fall:+.1%})",
                ),
                ("observed variance", f"{self.observed_variance:.4g} ({-self.observed_fall:+.1%})"),
            ],
        )
