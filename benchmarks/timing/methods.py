"""Methods and tests."""

from functools import partial

import numpy as np
from sklearn.feature_selection import f_regression, r_regression

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_peak_megabytes
from benchmarks.harness.peers import (
    compute_bootstrap_pvalue,
    compute_dcor_sis,
    compute_numpy_mdc,
    compute_scipy_nis,
)
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import draw_normal_data, format_shape


def iter_timing_rows():
    X, y = draw_normal_data(200, 100_000)
    z = np.random.default_rng(1).normal(size=(200, 4))
    seconds_by_peer = {
        "NumPy baseline": measure_best_time(lambda: compute_numpy_mdc(X, y)),
        "`r_regression`": measure_best_time(lambda: r_regression(X, y)),
        "`f_regression`": measure_best_time(lambda: f_regression(X, y)),
        "one level": measure_best_time(lambda: ms.screen(X, y, tau=0.5)),
    }
    for name, options, peer, min_speedup in [
        ("MDC-SISQ", {"tau": 0.75}, "NumPy baseline", 15),
        ("MDC-SISQ, nine levels", {"tau": np.arange(1, 10) / 10}, "one level", 1 / 3),
        ("SIS", {"method": "sis"}, "`r_regression`", 3),
        ("SISQ", {"method": "sis", "tau": 0.75}, "`r_regression`", 2),
        ("SIRS", {"method": "sirs"}, "`r_regression`", 1),
        ("NIS", {"method": "nis"}, "NumPy baseline", 2),
        ("QaSIS", {"method": "qasis", "tau": 0.75}, "NumPy baseline", 1 / 2),
        ("Adaptive", {"method": "adaptive"}, "NumPy baseline", 1 / 2),
        ("Iterated MDC-SIS", {"iterate": True}, "NumPy baseline", None),
        ("MDC-SIS with p-values", {"pvalues": True}, "`f_regression`", 1),
        ("The same, four covariates", {"pvalues": True, "covariates": z}, "`f_regression`", 1 / 3),
        ("MDC-SIS, the mean null", {"pvalues": True, "null": "mean"}, "NumPy baseline", 1.5),
        ("SIS with p-values", {"method": "sis", "pvalues": True}, "`f_regression`", None),
        ("NIS with p-values", {"method": "nis", "pvalues": True}, "NumPy baseline", None),
        ("MDC-SIS with `NoiseFloor`", {"keep": ms.NoiseFloor()}, "NumPy baseline", None),
    ]:
        run_screen = partial(ms.screen, X, y, **options)
        yield TimingRow(
            f"{name}, {format_shape(X)}",
            measure_best_time(run_screen),
            peer,
            seconds_by_peer[peer],
            min_speedup,
            measure_peak_megabytes(run_screen),
        )
    yield TimingRow(
        f"`joint_test`, {format_shape(X)}", measure_best_time(lambda: ms.joint_test(X, y))
    )

    for method, name, peer, peer_name, min_speedup, shapes in [
        (
            "dc",
            "DC-SIS",
            compute_dcor_sis,
            "`dcor`",
            25,
            [(200, 10_000), (1_000, 2_000), (10_000, 200)],
        ),
        ("nis", "NIS", compute_scipy_nis, "SciPy loop", 20, [(200, 5_000), (10_000, 200)]),
    ]:
        for X, y in (draw_normal_data(*dimensions) for dimensions in shapes):
            run_screen = partial(ms.screen, X, y, method=method)
            np.testing.assert_allclose(run_screen().scores[:8], peer(X[:, :8], y), rtol=1e-6)
            yield TimingRow(
                f"{name}, {format_shape(X)}",
                measure_best_time(run_screen),
                peer_name,
                measure_best_time(partial(peer, X, y)),
                min_speedup,
            )

    # A p-value below 0.2 is refined, so the time depends on the effect size.
    X, y = draw_normal_data(1_000, 21)
    for columns, effect in (X.T[:1], "a strong effect"), (X.T[1:], "mean of 20 null columns"):
        seconds = np.mean(
            [measure_best_time(partial(ms.mdd_test, x, y, rng=0), 0.05) for x in columns]
        )
        peer_seconds = measure_best_time(partial(compute_bootstrap_pvalue, columns[0], y))
        yield TimingRow(
            f"`mdd_test`, n = 1,000, {effect}", seconds, "NumPy bootstrap", peer_seconds, 20
        )
