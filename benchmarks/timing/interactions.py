"""Interactions.

As a script, this module runs the case whose peak memory needs a process of its own.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_process
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import draw_normal_data
from benchmarks.timing.files import measure_screen_command, write_plink, write_sample_sheets
from mdcscreen.engine.threads import resolve_thread_count

THREAD_FLAGS = ["--threads", str(resolve_thread_count(None))]


def draw_product_data():
    X, y = draw_normal_data(200, 20_000)
    return X, y + 1.5 * X[:, 1] * X[:, 2]


def measure_all_pairs():
    X, y = draw_product_data()
    products = np.zeros((X.shape[1], X.shape[1]))
    peer_seconds = measure_best_time(lambda: np.matmul(X.T, X, out=products))
    _, megabytes = measure_process([sys.executable, "-m", __name__], repeat_count=1)
    for keep in None, ms.FDR(0.05):
        seconds = measure_best_time(lambda keep=keep: ms.screen_interactions(X, y, keep=keep))
        case = f"All pairs, 200 x 20,000, {'FDR' if keep else 'the default count'}"
        yield TimingRow(case, seconds, "X'X", peer_seconds, 1 / 4, megabytes, None, 1000)


def measure_epistasis(directory):
    prefix = directory / "pairs"
    write_plink(prefix, 2000, 10_000, 0.005)
    fifth_prefix = directory / "fifth"
    write_plink(fifth_prefix, 2000, 2000, 0.005)
    _, phenotypes = write_sample_sheets(directory, 2000)
    for response in "height", "ill":
        flags = ["--samples", phenotypes, "--target", response, "--interactions", "--fdr", "0.05"]
        seconds, megabytes = measure_screen_command(prefix, *flags)
        row = TimingRow(
            f"All pairs, PLINK 2,000 x 10,000, {response}", seconds, megabytes=megabytes
        )
        if shutil.which("plink1.9"):
            command = ["plink1.9", "--bfile", fifth_prefix]
            command += ["--pheno", phenotypes, "--pheno-name", response, "--epistasis"]
            peer_seconds, _ = measure_process([*command, *THREAD_FLAGS, "--out", prefix], 1)
            row.peer = "plink1.9 --epistasis, 25 x its time on 1/25 of the pairs"
            row.peer_seconds = 25 * peer_seconds
            row.min_speedup = 5
        yield row


def measure_one_variable(directory):
    covariates, phenotypes = write_sample_sheets(directory, 5000)
    write_plink(directory / "set", 5000, 500_000, 0)
    flags = ["--samples", covariates, "--samples", phenotypes, "--covariates", "PC1-PC10"]
    flags += ["--target", "height", "--by", "PC1", "--fdr", "0.05"]
    seconds, megabytes = measure_screen_command(directory / "set", *flags)
    row = TimingRow("`by`, PLINK 5,000 x 500,000, ten covariates", seconds, megabytes=megabytes)
    if shutil.which("plink2"):
        prefix = directory / "tenth"
        write_plink(prefix, 5000, 50_000, 0)
        # Parameter 12 is the product with PC1. Without the list, plink2 fits all ten products.
        command = ["plink2", "--bfile", prefix, "--glm", "interaction", "hide-covar"]
        command += ["--parameters", "1-12", "--covar", covariates, "--pheno", phenotypes]
        command += ["--pheno-name", "height", *THREAD_FLAGS, "--out", prefix]
        row.peer = "plink2 --glm interaction, 10 x its time on 1/10 of them"
        row.peer_seconds = 10 * measure_process(command, 1)[0]
        row.min_speedup = 2
    yield row


def iter_timing_rows():
    yield from measure_all_pairs()
    with TemporaryDirectory() as directory:
        yield from measure_epistasis(Path(directory))
        yield from measure_one_variable(Path(directory))


if __name__ == "__main__":
    assert ms.screen_interactions(*draw_product_data(), keep=1).pairs == [("x1", "x2")]
