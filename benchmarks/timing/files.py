"""Files, as whole processes.

The files are written to a temporary directory, which needs 9 GB, and are read from the page
cache. The in-memory peer of the 8 GB arrays needs that much memory too.
"""

import shutil
import sys
from pathlib import Path
from subprocess import DEVNULL, check_output
from tempfile import TemporaryDirectory

import numpy as np
import zarr

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_process
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import MDCSCREEN_COMMAND
from mdcscreen.engine.threads import resolve_thread_count

PANDAS_SCRIPT = """
import sys, pandas
from sklearn.feature_selection import r_regression
X = pandas.read_csv(sys.argv[1])
y = X.pop("y")
print(X.columns[(-abs(r_regression(X, y))).argsort()[:20]])
"""
READ_NPY_SCRIPT = "import sys, numpy; numpy.load(sys.argv[1])"
READ_ZARR_SCRIPT = """
import sys, zarr
X = zarr.open(sys.argv[1], mode="r")
for start in range(0, X.shape[1], X.chunks[1]):
    X[:, start : start + X.chunks[1]]
"""
# The script times itself, to exclude loading X and to include importing the libraries.
SCREEN_IN_MEMORY_SCRIPT = """
import sys, time
start = time.perf_counter()
import numpy as np
paused = time.perf_counter()
X = np.load(sys.argv[1])
start += time.perf_counter() - paused
import mdcscreen as ms
print(ms.screen(X, np.random.default_rng(0).normal(size=len(X))), file=sys.stderr)
print(time.perf_counter() - start)
"""


def build_python_command(script, path):
    return [sys.executable, "-c", script, path]


def measure_screen_command(path, *options, repeat_count=2):
    return measure_process([*MDCSCREEN_COMMAND, "screen", path, *options], repeat_count)


def write_csv(path, n, p):
    rng = np.random.default_rng(0)
    header = ",".join(["y", *(f"x{j}" for j in range(p))])
    np.savetxt(path, rng.normal(size=(n, p + 1)), "%.6f", ",", header=header, comments="")


def write_plink(prefix, n, p, missing_rate):
    """Write genotypes of allele frequency 0.3, as cyclic shifts of the same 1,000 variants."""
    rng = np.random.default_rng(0)
    code_probabilities = [0.09, missing_rate, 0.42, 0.49 - missing_rate]
    codes = (rng.choice(4, (n // 4, 4), p=code_probabilities) for _ in range(1000))
    packed = np.array(
        [(variant_codes << [0, 2, 4, 6]).sum(axis=1).astype(np.uint8) for variant_codes in codes]
    )
    with prefix.with_suffix(".bed").open("wb") as file:
        file.write(b"\x6c\x1b\x01")
        file.writelines(np.roll(packed, shift, axis=1) for shift in range(p // 1000))
    variant_lines = (f"{22 * j // p + 1}\trs{37 * j}\t0\t{400 * j + 1}\tA\tG\n" for j in range(p))
    prefix.with_suffix(".bim").write_text("".join(variant_lines))
    sample_lines = (f"f{i} s{i} 0 0 {i % 2 + 1} {y}\n" for i, y in enumerate(rng.normal(size=n)))
    prefix.with_suffix(".fam").write_text("".join(sample_lines))


def write_sample_sheets(directory, n):
    """Write ten covariates, and a numeric and a binary phenotype that depend on two of them."""
    rng = np.random.default_rng(1)
    covariates = rng.normal(size=(n, 10))
    height = 0.3 * covariates[:, :2].sum(axis=1) + rng.normal(size=n)
    sheets = {
        "covariates.txt": ([f"PC{k + 1}" for k in range(10)], covariates),
        "phenotypes.txt": (["height", "ill"], np.column_stack([height, 1 + (height > 0.9)])),
    }
    for name, (header, values) in sheets.items():
        lines = ([f"f{i}", f"s{i}", *(f"{x:g}" for x in row)] for i, row in enumerate(values))
        (directory / name).write_text("\n".join(map("\t".join, [["#FID", "IID", *header], *lines])))
    return [directory / name for name in sheets]


def iter_row_blocks(n, p, block_height):
    rng = np.random.default_rng(0)
    block = rng.normal(size=(block_height, p))
    for row_start in range(0, n, block_height):
        yield row_start, np.roll(block, row_start, axis=1)[: n - row_start]


def write_npy(path, n, p):
    with path.open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (n, p)}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(block for _, block in iter_row_blocks(n, p, 16))


def write_zarr(path, n, p):
    array = zarr.create_array(path, shape=(n, p), dtype="f8")
    for row_start, block in iter_row_blocks(n, p, array.chunks[0]):
        array[row_start : row_start + len(block)] = block


def measure_csv(directory):
    path = directory / "table.csv"
    seconds_by_width = {}
    for n, p, min_speedup, max_megabytes in ((200, 50_000, 2, 4 * 80), (100_000, 200, 1, None)):
        write_csv(path, n, p)
        seconds_by_width[p], megabytes = measure_screen_command(path, "--target", "y")
        peer_seconds, _ = measure_process(build_python_command(PANDAS_SCRIPT, path), 2)
        case = f"CSV, {n:,} x {p:,}"
        yield TimingRow(
            case,
            seconds_by_width[p],
            "pandas, r_regression",
            peer_seconds,
            min_speedup,
            megabytes,
            None,
            max_megabytes,
        )
    write_csv(path, 200, 5_000)
    small_seconds, _ = measure_screen_command(path, "--target", "y")
    yield TimingRow(
        "CSV, ten times the columns", seconds_by_width[50_000], "200 x 5,000", small_seconds, 1 / 11
    )


def measure_arrays(directory):
    n = 1_000
    p = 1_000_000
    sheet_path = directory / "y.csv"
    npy_path = directory / "X.npy"
    zarr_path = directory / "X.zarr"
    y = np.random.default_rng(0).normal(size=n)
    sheet_path.write_text("row,y\n" + "".join(f"{row},{value}\n" for row, value in enumerate(y)))
    options = ("--samples", sheet_path, "--target", "y")

    def measure_file(path, read_script):
        seconds, megabytes = measure_screen_command(path, *options)
        read_seconds, _ = measure_process(build_python_command(read_script, path), 2)
        peer_seconds, peer = max(
            (read_seconds, "reading it"), (in_memory_seconds, "screening it in memory")
        )
        case = f"{path.suffix}, 8 GB, {n:,} x {p:,}"
        return TimingRow(case, seconds, peer, peer_seconds, 1 / 1.5, megabytes, None, 1000)

    write_npy(npy_path, n, p)
    in_memory_seconds = min(
        float(check_output(build_python_command(SCREEN_IN_MEMORY_SCRIPT, npy_path), stderr=DEVNULL))
        for _ in range(2)
    )
    npy_row = measure_file(npy_path, READ_NPY_SCRIPT)
    yield npy_row
    write_npy(npy_path, n, p // 10)
    small_seconds, _ = measure_screen_command(npy_path, *options)
    yield TimingRow(
        ".npy, ten times the columns", npy_row.seconds, "1,000 x 100,000", small_seconds, 1 / 11
    )
    npy_path.unlink()
    write_zarr(zarr_path, n, p)
    yield measure_file(zarr_path, READ_ZARR_SCRIPT)
    shutil.rmtree(zarr_path)


def add_plink2_time(row, min_speedup, prefix, *options, scale_factor=1):
    """Add the time of `--glm` to `row`. `prefix` has 1 / `scale_factor` of the variants."""
    if shutil.which("plink2"):
        thread_count = resolve_thread_count(None)
        command = ["plink2", "--bfile", prefix, "--threads", str(thread_count), "--glm"]
        seconds, _ = measure_process(
            [*command, *options, "--out", prefix], 2 if scale_factor == 1 else 1
        )
        row.peer = "plink2 --glm" + (
            f", {scale_factor} x its time on 1/{scale_factor} of them" * (scale_factor > 1)
        )
        row.peer_seconds = scale_factor * seconds
        row.min_speedup = min_speedup
    return row


def measure_plink(directory):
    n = 5_000
    p = 500_000
    full_prefix = directory / "set"
    small_prefix = directory / "tenth"
    covariates, phenotypes = write_sample_sheets(directory, n)
    our_flags = ["--samples", covariates, "--samples", phenotypes, "--covariates", "PC1-PC10"]
    our_flags += ["--pvalues", "--output", directory / "all.csv", "--target"]
    plink2_flags = ["hide-covar", "--covar", covariates, "--pheno", phenotypes, "--pheno-name"]

    def measure_case(case, *options):
        seconds, megabytes = measure_screen_command(full_prefix, *options)
        return TimingRow(
            f"PLINK, {n:,} x {p:,}, {case}", seconds, megabytes=megabytes, max_megabytes=500
        )

    # plink2 is many times faster on variants that have no missing calls.
    for missing_rate, missingness_label, studies in (
        (0, "complete", [("height", 2, 1), ("ill", 5, 10)]),
        (0.005, "0.5% missing", [("height", 10, 10)]),
    ):
        write_plink(full_prefix, n, p, missing_rate)
        write_plink(small_prefix, n, p // 10, missing_rate)
        scores_row = add_plink2_time(
            measure_case(f"{missingness_label}, scores"), 1 / 3, full_prefix, "allow-no-covars"
        )
        yield scores_row
        for response, min_speedup, scale_factor in studies:
            response_label = ", case and control" * (response == "ill")
            study_row = measure_case(
                f"{missingness_label}{response_label}, ten covariates, p-values, all written",
                *our_flags,
                response,
            )
            prefix = full_prefix if scale_factor == 1 else small_prefix
            yield add_plink2_time(
                study_row, min_speedup, prefix, *plink2_flags, response, scale_factor=scale_factor
            )
    yield TimingRow(
        "PLINK, ten times the columns",
        scores_row.seconds,
        "5,000 x 50,000",
        measure_screen_command(small_prefix)[0],
        1 / 11,
    )
    read_seconds = measure_best_time(lambda: ms.read(full_prefix, samples=[covariates, phenotypes]))
    yield TimingRow(
        "PLINK, reading 500,000 variants' names and two sheets", read_seconds, max_seconds=0.15
    )


def measure_biobank(directory):
    write_plink(directory / "set", 500_000, 10_000, 0.005)
    seconds, megabytes = measure_screen_command(directory / "set", repeat_count=1)
    yield TimingRow("PLINK, 500,000 x 10,000, 0.5% missing", seconds, megabytes=megabytes)
    covariate_flags = (
        "--samples",
        write_sample_sheets(directory, 500_000)[0],
        "--covariates",
        "PC1-PC10",
    )
    seconds, megabytes = measure_screen_command(
        directory / "set", *covariate_flags, "--pvalues", repeat_count=1
    )
    yield TimingRow("The same, with ten covariates and p-values", seconds, megabytes=megabytes)


def iter_timing_rows():
    for measure_section in (measure_csv, measure_arrays, measure_plink, measure_biobank):
        with TemporaryDirectory() as directory:
            yield from measure_section(Path(directory))
