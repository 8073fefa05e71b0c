"""Compiling every kernel ahead of use, with each family's exercises in a process of its own."""

import contextlib
import io
import sys
import warnings

import joblib

from tercet.cli import startup
from tercet.cli.terminal import tell
from tercet.core.progress import progress
from tercet.runtime.threads import usable_cores

# By title, a function of `exercises`. Two seldom compile the same kernel. The slowest come first.
JOBS = {
    "trees and forests": "trees",
    "boosting": "boosting",
    "kernel models": "kernel_models",
    "linear models": "linear_models",
    "ID3, C4.5 and AdaBoost": "multiway_and_adaboost",
}


def _run_job(title: str) -> str:
    startup.collect_garbage_seldom()
    startup.import_scikit_learn_lightly()
    from tercet.cli import exercises

    # Each process would otherwise announce that it is compiling, across the progress bar.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        getattr(exercises, JOBS[title])()
    return title


def compile_everything() -> None:
    pool = joblib.Parallel(
        min(usable_cores(), len(JOBS)), batch_size=1, return_as="generator_unordered"
    )
    is_watched = sys.stderr.isatty()
    with progress("Compiling", len(JOBS), is_watched) as advance:
        for count, title in enumerate(pool(map(joblib.delayed(_run_job), JOBS)), 1):
            advance(note=f"{title}: done")
            if not is_watched:
                tell(f"Compiled {title} ({count} of {len(JOBS)})")
