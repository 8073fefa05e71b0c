"""The threads that work on one problem at a time."""

import time
from collections.abc import Callable
from typing import Any

from tercet.runtime.team import Team
from tercet.runtime.threads import check_cancelled
from tercet.svm.panels import LANES

# In nanoseconds: the least work that is worth waking threads for, and the most between two checks.
SHARED_WORK, UNCHECKED_WORK = 150e3, 40e6


class Crew:
    """A team, its buffers, and when it must stop."""

    def __init__(self, team: Team, deadline: float | None) -> None:
        self.team, self.deadline = team, deadline
        self.buffers: dict[tuple[Any, int], Any] = {}  # by matrix and member

    def check(self) -> None:
        check_cancelled()
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise TimeoutError("The support vector machine was not trained by its deadline")

    def run(self, job: Callable[[int, int], Any], work: float) -> None:
        """job(member, members) on each member, or on this thread alone if the work is slight."""
        self.check()
        if work < SHARED_WORK or self.team.size == 1:
            job(0, 1)
        else:
            self.team.run(job, self.team.size)

    def run_ranges(self, job: Callable[[int, int, int], Any], length: int, cost: float) -> None:
        """job(member, start, stop) over range(length), in whole panels. `cost` is per item."""
        if length * cost < SHARED_WORK:
            job(0, 0, length)
            return
        step = LANES * self.team.size * int(1 + UNCHECKED_WORK / (LANES * cost))
        for first in range(0, length, step):
            last = min(first + step, length)

            def part(member: int, members: int, first: int = first, last: int = last) -> None:
                share = LANES * -((first - last) // (LANES * members))
                if (start := first + member * share) < last:
                    job(member, start, min(start + share, last))

            self.run(part, (last - first) * cost)
