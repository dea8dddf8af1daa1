"""Rows that share `subjects`, with p-values."""

from functools import partial

import numpy as np
from scipy import sparse

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time
from benchmarks.harness.timing_row import TimingRow


def iter_timing_rows(p=20_000):
    rng = np.random.default_rng(0)

    def draw_sparse_counts(n, p):
        X = sparse.random_array((n, 50), density=0.05, format="csc", dtype=np.float32, rng=rng)
        X.data = rng.geometric(0.4, X.nnz).astype(np.float32)
        return sparse.hstack([X] * (p // 50), format="csc")

    def measure_case(case, X, subject_count, is_constant_within_subjects, min_speedup=None):
        subjects = rng.permutation(X.shape[0]) % subject_count
        y = subjects % 2 == 0 if is_constant_within_subjects else rng.random(len(subjects)) < 0.5
        run_screen = partial(ms.screen, X, y, pvalues=True)
        seconds = measure_best_time(partial(run_screen, subjects=subjects))
        peer_seconds = measure_best_time(partial(run_screen, subjects=None))
        case += f" {X.shape[0]:,} x {X.shape[1]:,}, {subject_count:,} subjects, a label for each "
        case += "subject" if is_constant_within_subjects else "row"
        return TimingRow(case, seconds, "no `subjects`", peer_seconds, min_speedup)

    X = draw_sparse_counts(100_000, p)
    for is_constant_within_subjects in True, False:
        yield measure_case("Sparse", X, 20, is_constant_within_subjects, 1 / 3)
    for subject_count in 1_000, 50_000:
        yield measure_case("Sparse", X[:, : p // 40], subject_count, False)
    yield measure_case("Sparse", draw_sparse_counts(500_000, p // 40), 20, False)
    yield measure_case("Dense", rng.normal(size=(200_000, 48)), 100_000, False)
