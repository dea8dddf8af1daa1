"""Measurement of elapsed time and peak memory."""

import os
import subprocess
import time
import tracemalloc
from pathlib import Path

from mdcscreen.numerics import buffers


def measure_once(function):
    """Call `function`, and return its result and the elapsed seconds."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def measure_best_time(function, budget_seconds=0.3):
    """Return the minimum time over as many calls as fit in `budget_seconds`, and at least two.

    The first call, which may compile, therefore never determines the result.
    """
    times = []
    while len(times) < 2 or sum(times[1:]) < budget_seconds:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_peak_megabytes(function):
    """Return the peak memory that Python, NumPy and Numba allocate during a call."""
    buffers.release_idle_buffers()  # Buffers pooled by earlier calls would not be counted.
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 1e6


def measure_process(command, repeat_count=3, **environment):
    """Return a command's minimum time, and its peak private memory in MB (None except on Linux).

    Private memory excludes the pages of memory-mapped files, which the system can evict.
    """
    times = []
    peak_kilobytes = 0
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    for _ in range(repeat_count):
        start = time.perf_counter()
        with subprocess.Popen(command, env=os.environ | environment, **streams) as process:
            while process.poll() is None:
                peak_kilobytes = max(peak_kilobytes, _read_private_kilobytes(process.pid))
                time.sleep(0.01)
            times.append(time.perf_counter() - start)
            if process.returncode:
                raise RuntimeError(process.stderr.read().decode())
    return min(times), peak_kilobytes * 1.024e-3 or None


def _read_private_kilobytes(pid):
    try:
        with Path(f"/proc/{pid}/status").open() as status:
            return next(int(line.split()[1]) for line in status if line.startswith("RssAnon"))
    except OSError, StopIteration:
        return 0
