"""The one benchmark method: same process, threads and input, runs in turn, best time, with quality.

A family's module defines cases and calls `main`. Each case yields contestants; the one called
"tercet" is compared with the fastest of the others.
"""

import argparse
import contextlib
import ctypes
import fnmatch
import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

OURS = "tercet"
STEPS = "fit", "predict", "row"
ROW_CALLS = 10  # in one turn, as a service makes them
SLOW_SECONDS = 4  # a peer this slow, and far behind the fastest peer, is not run again


@dataclass
class Contestant:
    fit: Callable[[], Any]  # returns the model; conversion and binning belong inside
    predict: Callable[[Any], Any] | None = None  # timed too, if given
    quality: Callable[[Any], float] | None = None  # of the model, on test rows
    row: Callable[[Any], Any] | None = None  # a prediction of one row


def settle():
    """Waits for the last contestant's threads to stop spinning, which would take a core."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.01:
            return


def race(jobs, rounds):
    """Each job's best time and last result."""
    best, results = dict.fromkeys(jobs, np.inf), {}
    for _ in range(rounds):
        fastest_peer = min((t for name, t in best.items() if name != OURS), default=np.inf)
        for name, job in jobs.items():
            if name != OURS and max(SLOW_SECONDS, 1.5 * fastest_peer) < best[name] < np.inf:
                continue
            settle()
            began = time.perf_counter()
            results[name] = job()
            best[name] = min(best[name], time.perf_counter() - began)
    return best, results


def peak_extra_memory(job):
    """Megabytes of resident memory that the job adds at its peak, sampled every 2 ms."""
    gc.collect()
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # or freed memory would be reused unseen
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = job()
        samples.append(process.memory_info().rss)
        del result
    finally:
        done.set()
        watcher.join()
    return (max(samples) - samples[0]) / 1e6


@contextlib.contextmanager
def busy_cores(count):
    """Other processes that never stop computing."""
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def speed_up(times):
    peers = [seconds for name, seconds in times.items() if name != OURS]
    return min(peers) / times[OURS] if peers and OURS in times else None


def run_case(title, contestants, options):
    """Prints one case, and returns our speed-up in each step."""
    if options.only:
        contestants = {name: c for name, c in contestants.items() if name in options.only}
    fits, models = race({name: c.fit for name, c in contestants.items()}, options.rounds)

    def time_calls(step, count):
        calls = {name: call for name, c in contestants.items() if (call := getattr(c, step))}
        jobs = {n: lambda n=n: [calls[n](models[n]) for _ in range(count)] for n in calls}
        return {name: seconds / count for name, seconds in race(jobs, options.rounds)[0].items()}

    times = {"fit": fits, "predict": time_calls("predict", 1), "row": time_calls("row", ROW_CALLS)}
    ratios = {step: speed_up(times[step]) for step in STEPS}
    print(f"{title}:", ", ".join(f"{step} {r:.1f}x" for step, r in ratios.items() if r))
    for name, contestant in contestants.items():
        line = f"  {name:22}"
        line += "".join(f"  {s} {times[s][name] * 1e3:9.3f} ms" for s in STEPS if name in times[s])
        if contestant.quality:
            line += f"  quality {contestant.quality(models[name]):.5g}"
        if options.memory:
            line += f"  peak {peak_extra_memory(contestant.fit):.0f} MB"
        print(line, flush=True)
    return ratios


def chosen_cases(patterns, defaults):
    """A pattern with `*` picks among the suite's own cases. Any other is a case as it stands."""
    picks = [fnmatch.filter(defaults, each) if "*" in each else [each] for each in patterns]
    return [case for pick in picks for case in pick] if patterns else defaults


def main(suites):
    """`suites` maps a name to (default cases, function(case, options) -> contestants by name)."""
    parser = argparse.ArgumentParser()
    parser.add_argument("suite", choices=suites)
    parser.add_argument("cases", nargs="*", help="default: the suite's own list")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="Parquet tables")
    parser.add_argument("--threads", type=int, default=min(2, os.cpu_count()))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", help="run these contestants only")
    parser.add_argument("--memory", action="store_true", help="also measure peak memory in fit")
    parser.add_argument("--busy", type=int, default=0, help="competing processes")
    options = parser.parse_args()
    default_cases, contestants_for = suites[options.suite]
    results = []
    for case in chosen_cases(options.cases, default_cases):
        contestants = contestants_for(case, options)
        with threadpool_limits(options.threads), busy_cores(options.busy):
            results.append(run_case(case, contestants, options))
    for step in STEPS:
        if ratios := [result[step] for result in results if result[step]]:
            mean = np.exp(np.mean(np.log(ratios)))
            print(f"{step}: geometric mean {mean:.1f}x, least {min(ratios):.1f}x")
