"""MDC-SIS and SIS on float64 arrays."""

from functools import partial

import numpy as np
from sklearn.feature_selection import r_regression

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_peak_megabytes
from benchmarks.harness.peers import compute_numpy_mdc
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import draw_normal_data, format_shape

# n, p, and the minimum speed-ups over the NumPy baseline and over `r_regression`.
SHAPES = [
    (71, 250_003, None, 2),
    (200, 100_000, 15, 2),
    (173, 111_119, 15, 2),
    (210, 60_000, 15, None),
    (1_000, 20_000, 20, 1),
    (1_039, 19_001, 20, 1),
    (6_007, 3_331, 10, 1),
    (8_645, 2_311, 10, 1),
    (100_000, 1_000, None, None),
    (1_000_000, 10, None, None),
]


def iter_timing_rows():
    for n, p, min_speedup, min_pearson_speedup in SHAPES:
        X, y = draw_normal_data(n, p)
        run_screen = partial(ms.screen, X, y)
        np.testing.assert_allclose(
            run_screen().scores[:8], compute_numpy_mdc(X[:, :8], y), rtol=1e-8
        )
        seconds = measure_best_time(run_screen)
        megabytes = measure_peak_megabytes(run_screen)
        baseline_seconds = measure_best_time(partial(compute_numpy_mdc, X, y))
        max_megabytes = 100 if n <= 10_000 else None
        yield TimingRow(
            format_shape(X),
            seconds,
            "NumPy baseline",
            baseline_seconds,
            min_speedup,
            megabytes,
            max_megabytes=max_megabytes,
        )
        pearson_seconds = measure_best_time(partial(r_regression, X, y))
        yield TimingRow(
            format_shape(X), seconds, "`r_regression`", pearson_seconds, min_pearson_speedup
        )
        sis_seconds = measure_best_time(partial(ms.screen, X, y, method="sis"))
        yield TimingRow(
            f"{format_shape(X)}, SIS", sis_seconds, "`r_regression`", pearson_seconds, 3
        )

    X, y = draw_normal_data(200, 500)
    baseline_seconds = measure_best_time(partial(ms.screen, X, draw_normal_data(200, 1_000)[0]))
    seconds = measure_best_time(partial(ms.screen, X, draw_normal_data(200, 10_000)[0]))
    yield TimingRow(
        f"{format_shape(X)}, 10,000 responses", seconds, "1,000 responses", baseline_seconds, 1 / 12
    )

    times = []
    for n in 6_000, 60_000:
        X, y = draw_normal_data(n, 10)
        run_screen = partial(ms.screen, X[:, 2:], y, tau=0.75, covariates=X[:, :2])
        times.append(measure_best_time(run_screen))
    case = f"{format_shape(X)}, `tau` and two covariates"
    yield TimingRow(
        case,
        times[1],
        "a tenth of the rows",
        times[0],
        None,
        measure_peak_megabytes(run_screen),
        3,
        400,
    )

    X, y = draw_normal_data(200, 200_000)
    seconds = measure_best_time(lambda: ms.screen(X, y))
    yield TimingRow(format_shape(X), seconds, "`X.T @ y`", measure_best_time(lambda: X.T @ y))
    X = np.tile(X, 10)
    wide_seconds = measure_best_time(lambda: ms.screen(X, y))
    megabytes = measure_peak_megabytes(lambda: ms.screen(X, y))
    yield TimingRow(
        format_shape(X),
        wide_seconds,
        "a tenth of the columns",
        seconds,
        1 / 11,
        megabytes,
        max_megabytes=100,
    )
