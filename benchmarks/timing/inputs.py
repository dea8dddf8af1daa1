"""Containers, types and distributions, 200 x 100,000."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_peak_megabytes
from benchmarks.harness.peers import compute_numpy_mdc
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import DISTRIBUTIONS, draw_normal_data
from mdcscreen.sklearn import RegressionScreener

# Each container's conversion function, and its maximum slowdown from a C-ordered float64 array.
CONTAINERS = {
    "Fortran order": (np.asfortranarray, 1.3),
    "float32": (lambda X: X.astype(np.float32), 1.1),
    "int64": (lambda X: (X * 1000).astype(np.int64), None),
    "int16": (lambda X: (X * 1000).astype(np.int16), None),
    "bool": (lambda X: X > 0, None),
    "pandas": (lambda X: pd.DataFrame(X).add_prefix("g"), 2),
}


def iter_timing_rows():
    X, y = draw_normal_data(200, 100_000)
    array_seconds = measure_best_time(lambda: ms.screen(X, y))
    for name, (convert, max_slowdown) in CONTAINERS.items():
        run_screen = partial(ms.screen, convert(X), y)
        yield TimingRow(
            name,
            measure_best_time(run_screen),
            "C float64",
            array_seconds,
            max_slowdown and 1 / max_slowdown,
            measure_peak_megabytes(run_screen),
        )
    wide_frame = pl.DataFrame(X)
    run_screen = partial(ms.screen, wide_frame, y)
    conversion_seconds = measure_best_time(lambda: ms.screen(wide_frame.to_numpy(), y))
    peer = "its `to_numpy`, then a screen"
    yield TimingRow(
        "Polars",
        measure_best_time(run_screen),
        peer,
        conversion_seconds,
        1 / 1.5,
        measure_peak_megabytes(run_screen),
    )
    selector_seconds = measure_best_time(lambda: RegressionScreener(n_jobs=-1).fit(X, y))
    yield TimingRow(
        "`RegressionScreener.fit`", selector_seconds, "`screen`", array_seconds, 1 / 1.1
    )
    tall_X, tall_y = draw_normal_data(10_000, 2_000)
    tall_frame = pl.DataFrame(tall_X)
    tall_array_seconds = measure_best_time(lambda: ms.screen(tall_X, tall_y))
    seconds = measure_best_time(lambda: ms.screen(tall_frame, tall_y))
    yield TimingRow("Polars, 10,000 x 2,000", seconds, "C float64", tall_array_seconds, 1 / 2)
    for name, convert in DISTRIBUTIONS.items():
        values = convert(X)
        seconds = measure_best_time(partial(ms.screen, values, y))
        yield TimingRow(name, seconds, "normal values", array_seconds, 1 / 2)
        if name in ("skewed", "offset by 1e8", "rounded"):
            yield TimingRow(
                name,
                seconds,
                "NumPy baseline",
                measure_best_time(partial(compute_numpy_mdc, values, y)),
                15,
            )
