"""Solves the problem of `dual.py` by decomposition.

Each round picks a few hundred variables, optimises them by SMO on their block of K, and brings
every active residual up to date with those that moved. Variables that rest far from the margin
are set aside, and catch up with the net change when the rest have converged.

Most of the work is done in float32. Then each residual whose rounding error could hide a violation
is computed afresh in float64, and the solver goes on in float64 if the gap is not within `tol`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.runtime.structs import aligned_zeros
from tercet.svm import smo
from tercet.svm.dual import BINS, WIDE, Dual, choose_members, start_over, summarise
from tercet.svm.gram import Crew, Gram
from tercet.svm.newton import Face, new_face, newton_steps
from tercet.svm.rows import LARGEST_BLOCK
from tercet.svm.tiles import LANES

AIM = 0.8  # of tol: what is left over covers rounding errors
ROUND_GAIN = 0.15  # a round ends when its own gap is this share of the whole gap
ROUGH_DIGITS = 1e-4  # float32 reduces the first gap by no more than this
# SMO steps per member after which a round counts as stalled, in float32 and in float64.
PATIENCE = {np.float32: 30, np.float64: 4}
MOST_FREE = 512
# With no max_iter, the solver still ends: after this many steps, or this many for each row.
MOST_STEPS, MOST_STEPS_PER_ROW = 10_000_000, 2000
# No multiplier of a hard margin may pass this, over the kernel's size: float64 could not follow it.
HARD_CEILING = 1e11
TUNE = {"q": 0, "whole": 1.0}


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
    intercept: float
    kkt_gap: float
    duality_gap: float
    squared_norm: float
    steps: int
    noise: float  # of a typical decision value, were it computed in float32; infinite if unknown


class Solver:
    """Solves problems of up to `capacity` rows of one Gram matrix, one after another."""

    def __init__(self, gram: Gram, settings: Settings, capacity: int, crew: Crew) -> None:
        self.gram, self.settings, self.crew = gram, settings, crew
        beta, lower, upper, residual, rise, fall = np.zeros((6, capacity + WIDE))
        position, place, row = np.zeros((3, capacity), np.int64)
        members, member_rows = np.zeros((2, min(capacity, LARGEST_BLOCK) + LANES), np.int64)
        rank, histogram = np.zeros(capacity + WIDE, np.uint8), np.zeros(BINS + 1, np.int64)
        self.dual = Dual(
            *(beta, lower, upper, position),
            *(place, row, residual, rise, fall, rank),
            *(members, member_rows, histogram),
            epsilon=settings.epsilon,
        )
        self._largest_block = min(LARGEST_BLOCK, int(math.sqrt(settings.most_bytes / 8)))
        self._subproblems: dict[Any, smo.Subproblem] = {}
        self._face: Face | None = None
        self._steps = self._step_limit = 0
        self._ceiling = math.inf

    def solve(self, problem: Problem) -> Solution:
        tol, gram, count = self.settings.tol, self.gram, len(problem.rows)
        self._begin(problem, np.zeros(count), problem.target)
        self._descend(gram, problem, AIM * tol)
        noise = gram.noise(problem.rows, self.dual.beta[:count])
        typical = float(noise.mean()) if gram.dtype == np.float32 else math.inf
        while True:
            solution = self._solution(problem, typical)
            if not self._refresh_doubtful(problem, solution, noise):
                if not solution.kkt_gap > tol or self._steps >= self._step_limit:
                    return solution
                self._descend(gram.precise(), problem, AIM * tol)

    def solve_from(
        self, problem: Problem, near: Solution, beta: np.ndarray, tol: float
    ) -> Solution:
        """Starts at `beta`, a feasible change of another solution. Rounding is not checked."""
        residual = near.residual.copy()
        self._take_in(self.gram, problem, near.beta - beta, problem.rows, residual)
        self._begin(problem, beta, residual)
        self._descend(self.gram, problem, tol)
        solution = self._solution(problem, near.noise)
        if solution.kkt_gap > tol and self._steps < self._step_limit:
            self._descend(self.gram.precise(), problem, tol)
            solution = self._solution(problem, near.noise)
        return solution

    def _begin(self, problem: Problem, beta: np.ndarray, residual: np.ndarray) -> None:
        dual, count, max_iter = self.dual, len(beta), self.settings.max_iter
        if self.settings.is_hard:
            largest = max(float(self.gram.sizes[problem.rows].max()) ** 2, 1e-200)
            self._ceiling = HARD_CEILING * max(1, np.ptp(problem.target) / 2) / largest
        dual.beta[:count] = beta
        np.maximum(problem.lower, -self._ceiling, out=dual.lower[:count])
        np.minimum(problem.upper, self._ceiling, out=dual.upper[:count])
        start_over(dual, problem.rows, residual)
        self._steps = 0
        self._step_limit = max(MOST_STEPS, MOST_STEPS_PER_ROW * count) if max_iter < 0 else max_iter

    def _solution(self, problem: Problem, noise: float) -> Solution:
        beta, residual = self.dual.beta[: len(problem.rows)].copy(), np.empty(len(problem.rows))
        # A hard margin's duality gap is that of the least C with the same solution.
        largest = np.abs(beta).max() if self.settings.is_hard else math.inf
        kkt_gap, intercept, *others = summarise(self.dual, problem.target, largest, residual)
        return Solution(
            beta, residual, intercept, kkt_gap, others[0], others[1], self._steps, noise
        )

    def _refresh_doubtful(self, problem: Problem, solution: Solution, noise: np.ndarray) -> bool:
        """Computes in float64 each residual that may be off by enough to break `tol`, once."""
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
        exact = problem.target[doubtful]
        self._take_in(self.gram.precise(), problem, -solution.beta, problem.rows[doubtful], exact)
        residual[dual.position[doubtful]], noise[doubtful] = exact, 0
        return True

    def _take_in(
        self, gram: Gram, problem: Problem, weights: np.ndarray, rows: np.ndarray, out: np.ndarray
    ) -> None:
        """out += weights @ K[problem.rows, rows]"""
        if len(used := weights.nonzero()[0]):
            gram.add_products(problem.rows[used], weights[used], rows, out, self.crew)

    def _descend(self, gram: Gram, problem: Problem, tol: float) -> None:
        """Runs rounds until the gap is within `tol`, the steps run out, or float32 stalls."""
        dual, count = self.dual, len(problem.rows)
        if gram.dtype == np.float32:
            tol = max(tol, ROUGH_DIGITS * float(np.ptp(problem.target)))
        set_aside: list[tuple[int, np.ndarray]] = []  # the active count and beta before each shrink
        active, size, spent, stopped = count, 0, 0, False
        while True:
            limit = self._working_set_limit(gram, active, spent)
            size, kept, top, bottom = choose_members(
                dual, active, size, limit, math.inf if stopped else tol, self.settings.shrinking
            )
            if kept < active:
                set_aside.append((active, dual.beta[:count].copy()))
                active = kept
            if size:
                moved, stopped = self._round(gram, size, active, top, bottom, tol)
                self.crew.advance(0, f"KKT gap {top - bottom:.2g}")
                spent += moved * active + size * size // 2
            elif set_aside:
                end, before = set_aside.pop()
                behind = dual.row[active:end], dual.residual[active:end]
                self._take_in(gram, problem, before - dual.beta[:count], *behind)
                active, spent = end, 0
            else:
                return

    def _working_set_limit(self, gram: Gram, active: int, spent: int) -> int:
        if active <= self._largest_block and gram.cost > 1 and spent > TUNE["whole"] * active**2:
            return active
        return max(LANES, min(self._largest_block, TUNE["q"] or 256))

    def _round(
        self, gram: Gram, size: int, active: int, top: float, bottom: float, tol: float
    ) -> tuple[int, bool]:
        """Optimises the working set. Returns how many members moved, and whether to stop."""
        dual, sub, is_whole = self.dual, self._subproblem(gram.dtype, size), size == active
        gram.fill_block(dual.member_rows[: size + -size % LANES], sub.block, self.crew)
        smo.load_members(dual, sub, size, (top + bottom) / 2)
        aim = 0.95 * tol if is_whole else max(0.5 * tol, ROUND_GAIN * (top - bottom))
        before = self._steps
        stalled = not self._optimise(sub, size, aim, gram.dtype)
        self._steps += self._steps == before  # so that rounds without a step also run out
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
            side = size + -size % (2 * LANES)
            length = side + LANES  # an odd number of cache lines, so that rows do not evict others
            lines = aligned_zeros((side + 4, length), dtype)
            beta, lower, upper, moves = np.zeros((4, length))
            known = self._subproblems[dtype] = smo.Subproblem(
                *(lines[:side], *lines[side:]),
                *(beta, lower, upper, np.zeros(length, np.int64), moves),
                epsilon=self.settings.epsilon,
                rounding=float(np.finfo(dtype).eps),
            )
        return known
