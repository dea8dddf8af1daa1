"""Groups of rare variants under "sis", with four times the rows."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from bed_reader import to_bed

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time
from benchmarks.harness.timing_row import TimingRow

GROUP_LABELS = np.arange(250) // 25
# Linear cost gives 4 and quadratic cost 16. Cache misses add to either.
MAX_TIME_RATIO = 6


def measure_groups(row_count, directory):
    rng = np.random.default_rng(0)
    frequencies = rng.uniform(0.002, 0.02, len(GROUP_LABELS))
    genotypes = rng.binomial(2, frequencies, (row_count, len(frequencies))).astype(np.int8)
    path = Path(directory, f"{row_count}.bed")
    to_bed(path, genotypes)
    y = 0.3 * genotypes[:, GROUP_LABELS == 0].sum(axis=1) + rng.normal(size=row_count)
    options = {"covariates": rng.normal(size=(row_count, 3)), "feature_groups": GROUP_LABELS}
    return measure_best_time(
        partial(ms.screen, ms.read(path), y, method="sis", pvalues=True, **options)
    )


def iter_timing_rows(row_counts=(8_000, 32_000)):
    with TemporaryDirectory() as directory:
        for row_count in row_counts:
            yield TimingRow(
                f"Ten groups of 25, PLINK, {row_count:,} rows, three covariates, p-values",
                measure_groups(row_count, directory),
                f"{row_count // 4:,} rows",
                measure_groups(row_count // 4, directory),
                1 / MAX_TIME_RATIO,
            )
