"""Threads: the speed-up over one thread, and the fraction of time that holds the GIL.

As a script, this module repeats the case of that name on one thread, for py-spy to sample.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import draw_normal_data

ROW_COUNT = 200
COLUMN_COUNT = 400_000
MAX_GIL_FRACTION = 0.04
MIN_TWO_THREAD_SPEEDUP = 1.85
COVARIATES = np.random.default_rng(1).normal(size=(ROW_COUNT, 4))
OPTIONS_BY_CASE = {
    "scores": {},
    "p-values": {"pvalues": True},
    "p-values and four covariates": {"pvalues": True, "covariates": COVARIATES},
    "omnibus": {"method": "omnibus"},
}


def repeat_screen(X, y, options):
    for _ in range(2):
        ms.screen(X, y, n_jobs=1, **options)


def count_samples(case, *flags):
    """Count py-spy's samples of the main thread inside `repeat_screen`."""
    with TemporaryDirectory() as directory:
        output_path = Path(directory, "stacks.txt")
        command = [Path(sys.executable).with_name("py-spy"), "record", "--format=raw", "--rate=200"]
        command += ["--output", output_path, *flags, "--", sys.executable, "-m", __name__, case]
        subprocess.run(command, capture_output=True, check=False)  # It fails if the child is first.
        lines = output_path.read_text().splitlines()
    return sum(int(line.split()[-1]) for line in lines if repeat_screen.__name__ in line)


def iter_timing_rows(samples_gil=True):
    X, y = draw_normal_data(ROW_COUNT, COLUMN_COUNT)
    core_count = os.cpu_count()
    for case, options in OPTIONS_BY_CASE.items():
        run_screen = partial(ms.screen, X, y, **options)
        serial_seconds = measure_best_time(partial(run_screen, n_jobs=1), 2)
        title = f"{ROW_COUNT} x {COLUMN_COUNT:,}, {case}"
        for thread_count in sorted({2, min(4, core_count), core_count}):
            seconds = measure_best_time(partial(run_screen, n_jobs=thread_count), 2)
            min_speedup = MIN_TWO_THREAD_SPEEDUP if thread_count == 2 else None
            peer = "one thread", serial_seconds, min_speedup
            yield TimingRow(f"{title}, {thread_count} threads", seconds, *peer)
        if samples_gil:
            gil_fraction = count_samples(case, "--gil") / count_samples(case)
            yield TimingRow(
                f"{title}: {gil_fraction:.0%} of the time holds the GIL",
                gil_fraction * serial_seconds,
                max_seconds=MAX_GIL_FRACTION * serial_seconds,
            )


if __name__ == "__main__":
    X, y = draw_normal_data(ROW_COUNT, COLUMN_COUNT)
    ms.screen(X[:, :50_000], y, n_jobs=1, **OPTIONS_BY_CASE[sys.argv[1]])
    repeat_screen(X, y, OPTIONS_BY_CASE[sys.argv[1]])
