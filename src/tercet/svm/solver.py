"""Solves the problem of `dual.py` by decomposition.

Each round picks a few hundred variables, optimises them by SMO on their block of K, and brings
every active residual up to date with those that moved. Variables that rest far from the margin
are set aside, and catch up with the net change when the rest have converged.

Most of the work is done in a rough precision (see `function.py`). Then each residual whose rounding
error could hide a violation is computed afresh in a finer one, and the solver goes on if the gap
is not within `tol`. A problem on which float32 stalls is finished in float64, with Newton steps.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.svm import smo
from tercet.svm.crew import Crew
from tercet.svm.dual import choose_members, new_dual, start_over, summarise
from tercet.svm.function import Precision
from tercet.svm.gram import Gram
from tercet.svm.newton import Face, new_face, newton_steps
from tercet.svm.panels import LANES
from tercet.svm.sizing import LARGEST_BLOCK

ROUND_GAIN = 0.25  # a round ends when its own gap is this share of the whole gap
ROUGH_DIGITS = 1e-5  # float32 reduces the first gap by no more than this
ROUGH_ATTEMPTS, SMALL_GAP = 3, 30  # how often, and within how many tol, float32 may try again
# SMO steps per member after which a round counts as stalled, in float32 and in float64.
PATIENCE = {np.float32: 30, np.float64: 4}
MOST_FREE = 512
# With no max_iter, the solver still ends: after this many steps, or this many for each row.
MOST_STEPS, MOST_STEPS_PER_ROW = 10_000_000, 2000
# No multiplier of a hard margin may magnify the kernel's rounding error beyond this.
HARD_NOISE = 1e-4
HARD_PATIENCE = 0.2  # of the most steps: a hard margin that is no nearer by then is given up
WIDEST_SPREAD = 32
FEW_ROWS = 256  # a problem of so few is one working set, and quick enough in float64


class NotSeparableError(ValueError):
    """C is infinite, and no function of the kernel meets every row's constraint."""


@dataclass(frozen=True)
class Settings:
    tol: float
    epsilon: float
    max_iter: int  # -1: none given
    shrinking: bool
    is_hard: bool
    most_bytes: float  # for one block of K


@dataclass(frozen=True)
class Problem:
    rows: np.ndarray  # of the Gram matrix
    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class Solution:
    beta: np.ndarray
    residual: np.ndarray  # target - K beta
    kkt_gap: float
    intercept: float
    duality_gap: float
    squared_norm: float
    steps: int


def _next_spread(spread: int, moved_share: float) -> int:
    """The worst violators tend to be neighbours, and a few moves then satisfy them all. When most
    members stay put, the next ones are drawn from a wider pool.
    """
    if moved_share < 0.4:
        return min(2 * spread, WIDEST_SPREAD)
    return max(spread // 2, 1) if moved_share > 0.6 else spread


class Solver:
    """Solves problems of up to `capacity` rows of one Gram matrix, one after another."""

    def __init__(
        self,
        gram: Gram,
        settings: Settings,
        capacity: int,
        crew: Crew,
        report: Callable[[float], None],
    ) -> None:
        self.gram, self.settings, self.crew, self._report = gram, settings, crew, report
        self.dual = new_dual(capacity, settings.epsilon)
        self._subproblems: dict[Any, smo.Subproblem] = {}
        self._face: Face | None = None
        self._steps = self._step_limit = 0
        self._ceiling = math.inf

    def solve(self, problem: Problem) -> Solution:
        tol, gram, count = self.settings.tol, self.gram, len(problem.rows)
        self._begin(problem, np.zeros(count), problem.target)
        is_rough = gram.precision is not Precision.DOUBLE
        reach = ROUGH_DIGITS * float(np.ptp(problem.target)) if is_rough else 0.0
        solution = self._improve(gram, problem, max(gram.aim * tol, reach))
        noise = gram.noise(problem.rows, solution.beta)
        for attempt in itertools.count():
            while self._refresh_doubtful(problem, solution, noise):
                solution = self._solution(problem)
                if solution.kkt_gap > tol:
                    break
            if not solution.kkt_gap > tol or self._steps >= self._step_limit:
                break
            # What is left is a small change, whose rounding errors are as small.
            is_small = attempt < ROUGH_ATTEMPTS and solution.kkt_gap < SMALL_GAP * tol
            before, gram = solution.beta, gram if is_small else gram.precise()
            solution = self._improve(gram, problem, gram.aim * tol)
            if gram.precision is not Precision.DOUBLE:
                noise += gram.noise(problem.rows, solution.beta - before)
        return solution

    def solve_from(
        self, problem: Problem, near: Solution, beta: np.ndarray, tol: float
    ) -> Solution:
        """Starts at `beta`, a feasible change of another solution. Rounding is not checked."""
        residual = near.residual.copy()
        self._take_in(self.gram, problem, near.beta - beta, problem.rows, residual)
        self._begin(problem, beta, residual)
        solution = self._improve(self.gram, problem, tol)
        if solution.kkt_gap > tol and self._steps < self._step_limit:
            solution = self._improve(self.gram.precise(), problem, tol)
        return solution

    def _begin(self, problem: Problem, beta: np.ndarray, residual: np.ndarray) -> None:
        dual, count, max_iter = self.dual, len(beta), self.settings.max_iter
        if self.settings.is_hard:
            largest = max(float(self.gram.sizes[problem.rows].max()) ** 2, 1e-200)
            self._ceiling = HARD_NOISE * max(1, np.ptp(problem.target) / 2) / largest
        dual.beta[:count] = beta
        np.maximum(problem.lower, -self._ceiling, out=dual.lower[:count])
        np.minimum(problem.upper, self._ceiling, out=dual.upper[:count])
        start_over(dual, problem.rows, residual)
        self._steps = 0
        self._step_limit = max(MOST_STEPS, MOST_STEPS_PER_ROW * count) if max_iter < 0 else max_iter

    def _solution(self, problem: Problem) -> Solution:
        beta, residual = self.dual.beta[: len(problem.rows)].copy(), np.empty(len(problem.rows))
        # A hard margin's duality gap is that of the least C with the same solution.
        largest = np.abs(beta).max() if self.settings.is_hard else math.inf
        figures = summarise(self.dual, problem.target, largest, residual)
        return Solution(beta, residual, *figures, self._steps)

    def _refresh_doubtful(self, problem: Problem, solution: Solution, noise: np.ndarray) -> bool:
        """Computes afresh each residual whose noise could hide a gap above `tol`."""
        tol, dual, count = self.settings.tol, self.dual, len(noise)
        if noise.max() <= max(0, tol - solution.kkt_gap) / 2:
            return False
        place, residual = dual.place[:count], dual.residual[:count]
        gain, loss = residual + dual.rise[:count], residual + dual.fall[:count]
        middle = (gain.max() + loss.min()) / 2
        room = tol / 2 - np.maximum(gain - middle, middle - loss)
        doubtful = place[np.maximum(room, 0) < noise[place]]
        if not len(doubtful):
            return False
        # Rows that are still in doubt although their noise is small need float64.
        enough = min(tol, noise[doubtful].mean()) / 4
        products, noise[doubtful] = self.gram.recompute(
            problem.rows, solution.beta, doubtful, enough, self.crew
        )
        residual[dual.position[doubtful]] = problem.target[doubtful] - products
        return True

    def _take_in(
        self, gram: Gram, problem: Problem, weights: np.ndarray, rows: np.ndarray, out: np.ndarray
    ) -> None:
        """out += weights @ K[problem.rows, rows]"""
        if len(used := weights.nonzero()[0]):
            gram.add_products(problem.rows[used], weights[used], rows, out, self.crew)

    def _improve(self, gram: Gram, problem: Problem, tol: float) -> Solution:
        """Runs rounds until the gap is within `tol`, the steps run out, or float32 stalls."""
        dual, count = self.dual, len(problem.rows)
        set_aside: list[tuple[int, np.ndarray]] = []  # the active count and beta before each shrink
        active, size, spent, spread, stopped = count, 0, 0, 1, False
        while True:
            limit = count if count <= FEW_ROWS else self._working_set_limit(gram, active, spent)
            size, kept, top, bottom = choose_members(
                dual,
                active,
                size,
                limit,
                spread,
                math.inf if stopped else tol,
                self.settings.shrinking,
            )
            if kept < active:
                set_aside.append((active, dual.beta[:count].copy()))
                active = kept
            if size:
                aim = 0.95 * tol if size == active else max(0.5 * tol, ROUND_GAIN * (top - bottom))
                moved, stopped = self._round(gram, size, active, (top + bottom) / 2, aim)
                spread = _next_spread(spread, moved / size)
                self._report(top - bottom)
                if self.settings.is_hard:
                    self._require_hope(problem, top - bottom)
                spent += moved * active + size * size // 2
            elif set_aside:
                end, before = set_aside.pop()
                behind = dual.row[active:end], dual.residual[active:end]
                self._take_in(gram, problem, before - dual.beta[:count], *behind)
                active, spent = end, 0
            else:
                return self._solution(problem)

    def _require_hope(self, problem: Problem, gap: float) -> None:
        is_late = self.settings.max_iter < 0 and self._steps > HARD_PATIENCE * self._step_limit
        if is_late and gap >= np.ptp(problem.target):
            raise NotSeparableError

    def _working_set_limit(self, gram: Gram, active: int, spent: int) -> int:
        """More members mean fewer passes over the active rows, but a dearer block."""
        room = int(math.sqrt(self.settings.most_bytes / np.dtype(gram.precision.dtype).itemsize))
        # An indefinite kernel has many optima, and plain SMO leads to the one that LIBSVM finds.
        if active <= room and gram.is_indefinite:
            return active
        # The rounds so far, with their overheads, cost about as much as the whole block would.
        if active <= min(room, LARGEST_BLOCK) and spent > max(0.6 / gram.cost, 0.15) * active**2:
            return active
        least, most = gram.members
        usual = min(max(least, int(6 * math.sqrt(active / gram.cost))), most)
        return max(LANES, min(room, usual - usual % LANES))

    def _round(
        self, gram: Gram, size: int, active: int, middle: float, aim: float
    ) -> tuple[int, bool]:
        """Optimises the working set. Returns how many members moved, and whether to stop."""
        dual, sub, is_whole = (
            self.dual,
            self._subproblem(gram.precision.dtype, size),
            size == active,
        )
        gram.fill_block(dual.member_rows[: size + -size % LANES], sub.block, self.crew)
        smo.load_members(dual, sub, size, middle)
        before = self._steps
        stalled = not self._optimise(sub, size, aim, gram.precision.dtype)
        if self._steps == before < self._step_limit:
            self._steps += 1  # so that rounds without a step also run out
        moved = smo.store_members(dual, sub, size, is_whole)
        if moved:
            behind = dual.row[:active], dual.residual[:active]
            gram.add_products(sub.moved_rows[:moved], sub.moves[:moved], *behind, self.crew)
        return moved, stalled

    def _optimise(self, sub: smo.Subproblem, size: int, tol: float, dtype: Any) -> bool:
        """Whether the subproblem converged."""
        while self._steps < self._step_limit:
            self.crew.check()
            allowed = min(PATIENCE[dtype] * size, self._step_limit - self._steps)
            steps = smo.take_steps(sub, size, tol, allowed)
            self._steps += steps
            if self.settings.is_hard and np.abs(sub.beta[:size]).max() >= self._ceiling:
                raise NotSeparableError
            if steps < allowed:
                return True
            if dtype == np.float32:
                break
            if self._steps < self._step_limit:
                if self._face is None or len(self._face.product) < size:
                    self._face = new_face(min(MOST_FREE, len(sub.beta)), len(sub.beta))
                work = newton_steps(sub, self._face, size)
                self._steps = min(self._steps + work, self._step_limit)
        return False

    def _subproblem(self, dtype: Any, size: int) -> smo.Subproblem:
        known = self._subproblems.get(dtype)
        if known is None or len(known.block) < size:
            known = self._subproblems[dtype] = smo.new_subproblem(
                size, dtype, self.settings.epsilon
            )
        return known
