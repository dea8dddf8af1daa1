"""Credible sets.

`python -m benchmarks.timing.credible_sets COLUMN_COUNT` runs this section at a reduced size.
"""

import sys
from functools import partial

import numpy as np

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time
from benchmarks.harness.susie import start_susie
from benchmarks.harness.tables import print_row
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import draw_normal_data, format_shape


def iter_timing_rows(column_count=100_000):
    X, _ = draw_normal_data(200, column_count)
    # The effects are straight, so that both methods have all five to fit.
    y = 0.7 * X[:, :5].sum(axis=1) + np.random.default_rng(0).standard_normal(len(X))
    run_screen = partial(ms.screen, X, y, method="adaptive")
    seconds = measure_best_time(partial(run_screen, keep=ms.FDR(0.1), rng=0))
    case = f"Credible sets, {format_shape(X)}, five effects"
    yield TimingRow(case, seconds, "The adaptive ranking", measure_best_time(run_screen), 1 / 3)
    with start_susie() as fit_susie:
        _, peer_seconds = fit_susie(X, y, 0.9)
    yield TimingRow(case, seconds, "susieR", peer_seconds, 2)


if __name__ == "__main__":
    for row in iter_timing_rows(*map(int, sys.argv[1:])):
        print_row(row.format_cells())
