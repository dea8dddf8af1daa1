"""Markers: each class of cells against the others."""

import os
from contextlib import redirect_stderr
from functools import partial
from io import StringIO

import anndata
import numpy as np
import pandas as pd
from illico import asymptotic_wilcoxon
from loguru import logger
from scipy import sparse

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_once
from benchmarks.harness.timing_row import TimingRow

CELL_COUNT = 27_000
GENE_COUNT = 4_100


def draw_cells(class_count):
    """Draw Poisson counts, about 10% nonzero. In each class, 2% of genes have a fourfold rate."""
    rng = np.random.default_rng(0)
    class_weights = rng.uniform(0.3, 1, class_count)
    labels = rng.choice(class_count, CELL_COUNT, p=class_weights / class_weights.sum())
    is_marker = rng.random((class_count, GENE_COUNT)) < 0.02
    rates = rng.lognormal(-3, 1.5, GENE_COUNT) * np.where(is_marker, 4, 1)
    depths = rng.lognormal(0, 0.4, (CELL_COUNT, 1))
    counts = [
        sparse.csr_matrix(rng.poisson(rates[labels[row_indices]] * depths[row_indices]), dtype="f")
        for row_indices in np.array_split(np.arange(CELL_COUNT), 25)
    ]
    cells = anndata.AnnData(sparse.vstack(counts, "csr"))
    cells.obs["cluster"] = pd.Categorical(labels.astype(str))
    return cells


def normalize_cells(cells):
    normalized = cells.copy()
    normalized.X = sparse.csr_matrix(cells.X.multiply(1000 / cells.X.sum(axis=1))).log1p()
    return normalized


def iter_timing_rows():
    logger.disable("illico")
    for class_count in 12, 60, 300:
        counts = draw_cells(class_count)
        normalized = normalize_cells(counts)
        run_illico = partial(
            asymptotic_wilcoxon, is_log1p=True, group_keys="cluster", n_threads=os.cpu_count()
        )
        with redirect_stderr(StringIO()):  # its progress bar
            peer = "illico", measure_best_time(partial(run_illico, normalized), 2)
        case = f"{CELL_COUNT:,} x {GENE_COUNT:,}, {class_count} classes"
        for cutoff_name, keep in ("top 20", 20), ("FDR", ms.FDR(0.05)):
            seconds = measure_best_time(partial(ms.screen_each, normalized, "cluster", keep=keep))
            yield TimingRow(f"{case}, normalised, {cutoff_name}", seconds, *peer, 2)
        if class_count < 100:
            ms.screen_each(counts[:, :200].copy(), "cluster", keep=20)
            _, seconds = measure_once(partial(ms.screen_each, counts, "cluster", keep=20))
            yield TimingRow(f"{case}, raw counts, top 20", seconds, *peer, 1 / 2)
