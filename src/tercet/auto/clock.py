"""The time budget. Compiling is counted apart, so a first run searches as far as a later one."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from tercet.runtime.cache import compile_seconds

MOST_ATTEMPTS = 4


@dataclass(frozen=True)
class Allowance:
    """The time of one job, in a form that holds on another machine too."""

    seconds: float  # from the job's own start
    ends: float  # at the latest, by time.time()

    def deadline(self) -> float:
        """By time.monotonic(), for a job that starts now."""
        return time.monotonic() + min(self.seconds, self.ends - time.time())


class Clock:
    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._began = time.monotonic()
        self._compiled_before = compile_seconds()
        self._wasted = 0.0

    @property
    def compiling(self) -> float:
        return compile_seconds() - self._compiled_before + self._wasted

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began - self.compiling

    @property
    def left(self) -> float:
        return self.limit - self.spent

    def undisturbed[Result](self, step: Callable[[], Result]) -> Result:
        """Runs a step that has deadlines, and again at no charge if it had to compile."""
        for _ in range(MOST_ATTEMPTS - 1):
            spent, compiled = self.spent, compile_seconds()
            result = step()
            if compile_seconds() == compiled:
                return result
            self._wasted += self.spent - spent
        return step()
