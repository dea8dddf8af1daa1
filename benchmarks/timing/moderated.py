"""The moderated F test on counts.

python -m benchmarks.timing.moderated [GENES SAMPLES]
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness.measurement import measure_process
from benchmarks.harness.tables import print_row
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import MDCSCREEN_COMMAND

# Every program reads the counts and the sample sheet, tests each gene, and writes the whole table.
R_PREAMBLE = """
paths <- commandArgs(TRUE)
counts <- as.matrix(read.csv(paths[1], row.names = 1))
samples <- read.csv(paths[2], row.names = 1, stringsAsFactors = TRUE)
"""
# By peer: its script, the number of runs, and the target speed-up.
PEERS = {
    "limma-voom": (
        """
        library(edgeR)
        design <- model.matrix(~ condition, samples)
        fit <- eBayes(lmFit(voom(calcNormFactors(DGEList(counts)), design), design))
        write.csv(topTable(fit, 2, Inf), paths[3])
        """,
        3,
        2,
    ),
    "DESeq2": (
        """
        library(DESeq2)
        fit <- DESeq(DESeqDataSetFromMatrix(counts, samples, ~ condition), quiet = TRUE)
        write.csv(as.data.frame(results(fit)), paths[3])
        """,
        1,
        20,
    ),
}


def write_study(directory, gene_count, sample_count):
    """Write negative binomial counts in which a tenth of the genes change, and a sample sheet."""
    rng = np.random.default_rng(0)
    is_treated = np.arange(sample_count) % 2
    log_changes = rng.normal(size=(gene_count, 1)) * (rng.random((gene_count, 1)) < 0.1)
    log_means = rng.normal(4, 2, (gene_count, 1)) + rng.normal(0, 0.2, sample_count)
    counts = rng.poisson(rng.gamma(10, np.exp(log_means + log_changes * is_treated) / 10))
    genes = pd.Index([f"gene{index}" for index in range(gene_count)], name="gene")
    samples = pd.Index([f"sample{index}" for index in range(sample_count)], name="sample")
    paths = Path(directory, "counts.csv"), Path(directory, "samples.csv")
    pd.DataFrame(counts, genes, samples).to_csv(paths[0])
    pd.DataFrame({"condition": np.where(is_treated, "treated", "control")}, samples).to_csv(
        paths[1]
    )
    return paths


def iter_timing_rows(gene_count=20_000, sample_count=100):
    with TemporaryDirectory() as directory:
        counts_path, samples_path = write_study(directory, gene_count, sample_count)
        output_path = Path(directory, "table.csv")
        options = ["--target", "condition", "--method", "moderated", "--fdr", "0.05"]
        paths = [
            counts_path,
            "--features-in-rows",
            "--samples",
            samples_path,
            "--output",
            output_path,
        ]
        seconds, megabytes = measure_process([*MDCSCREEN_COMMAND, "screen", *paths, *options])
        case = f"{gene_count:,} genes x {sample_count:,} samples, whole process"
        if not shutil.which("Rscript"):
            yield TimingRow(case, seconds, megabytes=megabytes)
            return
        script_path = Path(directory, "peer.R")
        for peer, (script, run_count, min_speedup) in PEERS.items():
            script_path.write_text(R_PREAMBLE + script)
            command = ["Rscript", script_path, counts_path, samples_path, output_path]
            peer_seconds, _ = measure_process(command, run_count)
            yield TimingRow(case, seconds, peer, peer_seconds, min_speedup, megabytes)


if __name__ == "__main__":
    for row in iter_timing_rows(*map(int, sys.argv[1:])):
        print_row(row.format_cells())
