"""Kinship: a mixed model for related rows.

    python -m benchmarks.timing.kinship FRACTION

runs the section with that fraction of the columns.
"""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.calibration.chromosomes import run_bolt
from benchmarks.calibration.kinship import draw_heritable_trait
from benchmarks.harness.measurement import measure_once, measure_process
from benchmarks.harness.tables import print_row
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import MDCSCREEN_COMMAND, MOUSE_PATH


def write_sibships(prefix, n, p):
    """Write a PLINK set of sibships of five, drawing the four genotypes of a byte at once."""
    rng = np.random.default_rng(0)
    family_count = n // 5
    with prefix.with_suffix(".bed").open("wb") as file:
        file.write(b"\x6c\x1b\x01")
        for start in range(0, p, 5000):
            shape = 2, min(p - start, 5000), 7, family_count // 4
            bits = np.frombuffer(rng.bytes(int(np.prod(shape))), np.uint8).reshape(shape)
            parents = bits[:, :, :1] & bits[:, :, 1:2]
            transmission_bits = bits[:, :, 2:]
            first_alleles, second_alleles = (
                parents & transmission_bits | parents >> 1 & ~transmission_bits
            ) & 0x55
            ((first_alleles | second_alleles) << 1 | first_alleles & second_alleles).tofile(file)
    y = (
        draw_heritable_trait(np.random.default_rng(1), family_count, 5)
        .reshape(family_count, 5)
        .T.ravel()
    )
    sample_lines = (f"f{i % family_count} s{i} 0 0 1 {y[i]:.5f}\n" for i in range(n))
    prefix.with_suffix(".fam").write_text("".join(sample_lines))
    write_variants(prefix, p, chromosome_count=22)
    return prefix.with_suffix(".bed")


def write_variants(prefix, p, chromosome_count):
    lines = (f"{1 + j * chromosome_count // p} v{j} 0 {j + 1} A C\n" for j in range(p))
    prefix.with_suffix(".bim").write_text("".join(lines))


def measure_screen_command(bed_path, repeat_count=1, kinship_flag="--kinship"):
    command = [*MDCSCREEN_COMMAND, "screen", bed_path, kinship_flag, "--fdr", "0.05"]
    return measure_process(command, repeat_count)


def measure_gemma(bed_path, directory):
    """Time GEMMA's two steps: the kinship matrix, then score tests."""
    command = ["gemma", "-bfile", bed_path.with_suffix(""), "-outdir", directory]
    steps = ["-gk", "1"], ["-k", Path(directory, "result.cXX.txt"), "-lmm", "3"]
    return sum(measure_process([*command, *step], 1)[0] for step in steps)


def extrapolate_gemma_time(n, p, directory):
    """Extrapolate linearly from one and two of GEMMA's batches, so that fixed costs count once."""
    one_batch_seconds, two_batch_seconds = (
        measure_gemma(write_sibships(Path(directory, "few"), n, variant_count), directory)
        for variant_count in (19_999, 39_999)
    )
    return one_batch_seconds + (two_batch_seconds - one_batch_seconds) * (p / 20_000 - 1)


def iter_dense_rows(directory, n, p):
    """Time a screen that leaves each of 22 chromosomes out."""
    prefix = Path(directory, "dense")
    bed_path = write_sibships(prefix, n, p)
    seconds, megabytes = measure_screen_command(bed_path)
    peers = []
    if shutil.which("bolt"):
        _, bolt_seconds = measure_once(lambda: run_bolt(prefix, f"--numThreads={os.cpu_count()}"))
        peers.append(("BOLT-LMM, infinitesimal", bolt_seconds, 2))
    if shutil.which("gemma"):
        peers.append(("GEMMA, extrapolated", extrapolate_gemma_time(n, p, directory), 10))
    write_variants(prefix, p, chromosome_count=1)
    peers.append(
        ("Ourselves, no chromosome left out", measure_screen_command(bed_path)[0], 1 / 1.5)
    )
    for peer in peers:
        case = f"PLINK {n:,} x {p:,}, whole process"
        yield TimingRow(case, seconds, *peer, megabytes=megabytes, max_megabytes=2000)


def iter_sparse_rows(directory, n, p):
    bed_path = write_sibships(Path(directory, "sparse"), n, p)
    seconds, megabytes = measure_screen_command(bed_path, 2)
    peer = "Ourselves, no kinship", measure_screen_command(bed_path, 2, "--no-kinship")[0], 1 / 3
    case = f"PLINK {n:,} x {p:,}, sparse, whole process"
    yield TimingRow(case, seconds, *peer, megabytes=megabytes, max_megabytes=2000)


def iter_timing_rows(column_fraction=1):
    with TemporaryDirectory() as directory:
        if MOUSE_PATH.exists():
            seconds, megabytes = measure_screen_command(MOUSE_PATH, 3)
            peer = (
                ("GEMMA", min(measure_gemma(MOUSE_PATH, directory) for _ in range(2)), 2)
                if shutil.which("gemma")
                else ()
            )
            yield TimingRow("Mouse genotypes, whole process", seconds, *peer, megabytes=megabytes)
        yield from iter_sparse_rows(directory, 100_000, int(50_000 * column_fraction))
        yield from iter_dense_rows(directory, 5000, int(500_000 * column_fraction))


if __name__ == "__main__":
    for row in iter_timing_rows(float(sys.argv[1])):
        print_row(row.format_cells())
