"""The omnibus test."""

from functools import partial

import numpy as np

import mdcscreen as ms
from benchmarks.calibration import nulls
from benchmarks.harness.measurement import measure_best_time
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import draw_normal_data, format_shape


def iter_timing_rows():
    from scipy import sparse
    from sklearn.feature_selection import mutual_info_regression

    X, y = draw_normal_data(200, 100_000)
    seconds = measure_best_time(partial(ms.screen, X, y, method="omnibus"))
    case = f"Omnibus, {format_shape(X)}"
    yield TimingRow(case, seconds, "MDC-SIS", measure_best_time(partial(ms.screen, X, y)), 1 / 10)
    peer_seconds = 500 * measure_best_time(partial(mutual_info_regression, X[:, :200], y))
    yield TimingRow(case, seconds, "`mutual_info_regression`, from 200 columns", peer_seconds, 50)

    rng = np.random.default_rng(0)
    genotypes = nulls.draw_genotypes(rng, 20_000, 5_000, rng.uniform(0.01, 0.5, (20_000, 1))).T
    counts = sparse.random_array((20_000, 3_000), density=0.05, format="csc", rng=rng)
    counts.data = rng.geometric(0.5, counts.nnz).astype(np.float32)
    for name, X in ("int8 genotypes", genotypes), ("sparse counts", counts):
        y = rng.normal(size=X.shape[0])
        for response_type, response in ("numbers", y), ("two classes", y > 0.5):
            run_screen = partial(ms.screen, X, response, pvalues=True)
            seconds = measure_best_time(partial(run_screen, method="omnibus"))
            peer_seconds = measure_best_time(partial(run_screen, method="mdc"))
            case = f"Omnibus, {name}, {format_shape(X)}, {response_type}"
            yield TimingRow(case, seconds, "MDC-SIS with p-values", peer_seconds, 1 / 3)
