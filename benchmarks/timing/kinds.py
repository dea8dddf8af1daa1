"""Kinds of data, 200 x 100,000 unless stated."""

from functools import partial

import numpy as np
import scipy.sparse

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_peak_megabytes
from benchmarks.harness.peers import compute_numpy_mdc
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import draw_normal_data, format_shape


def iter_timing_rows():
    X, y = draw_normal_data(200, 100_000)
    rng = np.random.default_rng(0)
    baseline_seconds = measure_best_time(lambda: compute_numpy_mdc(X, y))
    for name, values, response, options, min_speedup in [
        ("5% missing", np.where(rng.random(X.shape) < 0.05, np.nan, X), y, {}, 8),
        ("Ten classes", X, np.arange(200) % 10, {"classes": True}, 5),
        ("int8 genotypes", rng.integers(0, 3, X.shape, np.int8), y, {}, 25),
        ("Censored times", X, np.exp(y), {"event": rng.random(200) < 0.7}, None),
        ("Two covariates", X, y, {"covariates": rng.random((200, 2))}, None),
    ]:
        run_screen = partial(ms.screen, values, response, **options)
        yield TimingRow(
            name,
            measure_best_time(run_screen),
            "NumPy baseline",
            baseline_seconds,
            min_speedup,
            measure_peak_megabytes(run_screen),
        )
    run_screen = partial(ms.screen, X, y, feature_groups=np.arange(100_000) // 50)
    yield TimingRow(
        "2,000 groups of 50",
        measure_best_time(run_screen),
        megabytes=measure_peak_megabytes(run_screen),
        max_seconds=0.6,
    )
    yield from measure_sparse_pvalues(rng)
    yield from measure_sparse_formats(rng)


def measure_sparse_pvalues(rng):
    X = scipy.sparse.random_array((20_000, 3_000), density=0.05, format="csc", rng=rng)
    y = rng.standard_normal(20_000)
    z = rng.standard_normal((20_000, 2))
    score_seconds = measure_best_time(partial(ms.screen, X, y))
    for name, covariates, min_speedup in (
        ("p-values", None, 1 / 4),
        ("and two covariates", z, 1 / 8),
    ):
        seconds = measure_best_time(partial(ms.screen, X, y, pvalues=True, covariates=covariates))
        yield TimingRow(
            f"Sparse, {format_shape(X)}, 5% stored, {name}",
            seconds,
            "plain screen",
            score_seconds,
            min_speedup,
        )


def measure_sparse_formats(rng):
    n = 50_000
    p = 20_000
    blocks = [rng.random((1_000, n), np.float32) for _ in range(2)] * (p // 2_000)
    matrix = scipy.sparse.vstack(
        [scipy.sparse.csr_array(block * (block < 0.05)) for block in blocks]
    ).T
    y = rng.standard_normal(n)
    dense = matrix.toarray()
    dense_seconds = measure_best_time(partial(ms.screen, dense, y))
    del dense
    for X in matrix.tocsc(), matrix.tocsr():
        run_screen = partial(ms.screen, X, y)
        stored_megabytes = (X.data.nbytes + X.indices.nbytes) / 1e6
        case = f"Sparse {X.format.upper()}, {format_shape(X)}, 5% stored"
        seconds = measure_best_time(run_screen)
        conversion_seconds = measure_best_time(lambda X=X: ms.screen(X.toarray(), y))
        yield TimingRow(
            case,
            seconds,
            "`toarray` and screen",
            conversion_seconds,
            10,
            measure_peak_megabytes(run_screen),
            None,
            2 * stored_megabytes,
        )
        yield TimingRow(case, seconds, "screen, already dense", dense_seconds, 10)
