"""Whole processes."""

import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.measurement import measure_process
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import DATA_DIRECTORY, MDCSCREEN_COMMAND

FIRST_RUN_FLAGS = [
    "--fdr 0.05",
    "--method qasis --tau 0.75",
    "--method adaptive",
    "--fdr 0.05 --covariates Msa.1.0",
    "--fdr 0.05 --kinship",
    "--method omnibus --covariates Msa.1.0",
    "--method omnibus --covariates Msa.1.0 --kinship --report report.html",
]
WITHOUT_AVX512 = {
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2",
}
BASELINE_COMPARISON_SCRIPT = """
import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time
from benchmarks.harness.peers import compute_numpy_mdc
from benchmarks.harness.workloads import draw_normal_data
X, y = draw_normal_data(200, 100_000)
print(measure_best_time(lambda: ms.screen(X, y)))
print(measure_best_time(lambda: compute_numpy_mdc(X, y)))
"""


def iter_timing_rows():
    seconds, _ = measure_process([sys.executable, "-c", "import mdcscreen"])
    yield TimingRow("`import mdcscreen`", seconds, max_seconds=0.3)
    yield TimingRow(
        "`mdcscreen --help`", measure_process([*MDCSCREEN_COMMAND, "--help"])[0], max_seconds=0.3
    )

    cardio_path = DATA_DIRECTORY.resolve() / "cardio.csv"
    if cardio_path.exists():
        command = [*MDCSCREEN_COMMAND, "screen", cardio_path, "--target", "Ro1"]
        with TemporaryDirectory() as empty_directory:
            for name, repeat_count, max_seconds in (
                ("first run, which compiles", 1, 10),
                ("later runs", 3, 1.5),
            ):
                seconds, megabytes = measure_process(
                    command, repeat_count, NUMBA_CACHE_DIR=empty_directory
                )
                yield TimingRow(
                    f"Cardio CSV, 30 x 6,319, {name}",
                    seconds,
                    megabytes=megabytes,
                    max_seconds=max_seconds,
                )

        for flags in FIRST_RUN_FLAGS:
            with TemporaryDirectory() as empty_directory, chdir(empty_directory):
                seconds, _ = measure_process(
                    [*command, *flags.split()], 1, NUMBA_CACHE_DIR=empty_directory
                )
            yield TimingRow(f"The same, first run with `{flags}`", seconds, max_seconds=10)

    cpuinfo_path = Path("/proc/cpuinfo")
    if cpuinfo_path.exists() and "avx512" in cpuinfo_path.read_text():
        output = subprocess.check_output(
            [sys.executable, "-c", BASELINE_COMPARISON_SCRIPT],
            cwd=Path(__file__).parents[2],
            env=os.environ | WITHOUT_AVX512,
        )
        seconds, baseline_seconds = map(float, output.split())
        yield TimingRow(
            "200 x 100,000 array, AVX-512 off", seconds, "NumPy baseline", baseline_seconds, 8
        )
