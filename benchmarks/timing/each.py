"""Many responses, each screened apart.

As a script, this module runs the case whose peak memory needs a process of its own.
"""

import sys

import numpy as np

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_once, measure_process
from benchmarks.harness.timing_row import TimingRow


def measure_matrix_product(X, Y):
    """Time X'Y in float64, block by block into one array, so that allocation is not timed."""
    products = np.empty((2000, Y.shape[1]))
    block_starts = range(0, X.shape[1], len(products))
    return measure_once(
        lambda: [
            np.matmul(X[:, start : start + len(products)].T, Y, out=products)
            for start in block_starts
        ]
    )[1]


def draw_network(module_count, module_size, p=20_000):
    """Draw 200 rows. Columns in the same module have correlation 0.5."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, p))
    X[:, : module_count * module_size] += np.repeat(
        rng.normal(size=(200, module_count)), module_size, axis=1
    )
    return X[:, rng.permutation(p)]


def measure_all_pairs():
    X = draw_network(100, 10)
    warmup_X = draw_network(10, 10, 200)
    ms.screen_each(warmup_X, warmup_X, keep=ms.FDR(0.05))
    result, seconds = measure_once(lambda: ms.screen_each(X, X, keep=ms.FDR(0.05)))
    case = "200 rows, 20,000 x 20,000 pairs, FDR"
    peer_seconds = measure_matrix_product(X, X)
    yield TimingRow(f"{case}; {len(result):,} kept", seconds, "X'Y", peer_seconds, 1 / 8)
    seconds, megabytes = measure_process([sys.executable, "-m", __name__], repeat_count=1)
    limits = {"megabytes": megabytes, "max_megabytes": 1000} if megabytes else {}
    yield TimingRow(
        f"{case}; a million kept, whole process", seconds, "X'Y", peer_seconds, 1 / 8, **limits
    )


def measure_scores(p=100_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, p))
    Y = rng.normal(size=(200, 1000))
    ms.screen(X, Y[:, 0])
    loop_seconds = measure_once(lambda: [ms.screen(X, y) for y in Y.T[:100]])[1] * 10
    seconds = measure_best_time(lambda: ms.screen_each(X, Y))
    return TimingRow(
        f"200 x {p:,}, 1,000 responses", seconds, "`screen` on 100, times 10", loop_seconds, 15
    )


def draw_eqtl_data(p=200_000, response_count=2000):
    """Draw data in which a variant explains about 10% of the variance of 20% of the responses."""
    rng = np.random.default_rng(0)
    n = 500
    frequency = rng.uniform(0.05, 0.5, p).astype(np.float32)
    X = sum((rng.random((n, p), np.float32) < frequency).view(np.int8) for _ in range(2))
    z = rng.normal(size=(n, 10))
    Y = rng.normal(size=(n, response_count)) + z @ rng.normal(size=(10, response_count)) / 5
    Y[:, : response_count // 5] += (
        X[:, : response_count // 5] / X[:, : response_count // 5].std(axis=0) / 3
    )
    return X, Y, z


def measure_eqtl():
    X, Y, z = draw_eqtl_data()
    ms.screen_each(X[:, :500], Y[:, :50], covariates=z, keep=ms.FDR(0.05))
    result, seconds = measure_once(lambda: ms.screen_each(X, Y, covariates=z, keep=ms.FDR(0.05)))
    basis = np.linalg.qr(np.column_stack([np.ones(len(z)), z]))[0]

    def compute_unit_residuals(values):
        values = values - basis @ (basis.T @ values)
        return values / np.linalg.norm(values, axis=0)

    def run_matrix_eqtl():
        responses = compute_unit_residuals(Y)
        products = np.empty((2000, Y.shape[1]))
        for start in range(0, X.shape[1], len(products)):
            np.matmul(
                compute_unit_residuals(X[:, start : start + len(products)].astype(float)).T,
                responses,
                out=products,
            )

    case = f"eQTL: 500 x 200,000, 2,000 responses, ten covariates, FDR; {len(result):,} kept"
    return TimingRow(case, seconds, "X'Y on residuals", measure_once(run_matrix_eqtl)[1], 1 / 4)


def iter_timing_rows():
    yield from measure_all_pairs()
    yield measure_scores()
    yield measure_eqtl()


if __name__ == "__main__":
    X = draw_network(100, 100)
    assert len(ms.screen_each(X, X, keep=ms.FDR(0.05))) > 10**6
