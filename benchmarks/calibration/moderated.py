"""The moderated F test: its level on simulated designs, and its agreement with limma."""

import numpy as np
import pandas as pd

import mdcscreen as ms
from benchmarks.harness.tables import create_rng, format_error_rates
from benchmarks.harness.workloads import DATA_DIRECTORY

COUNT_DIRECTORY = DATA_DIRECTORY / "counts"
AIRWAY_REFERENCE_PATH = DATA_DIRECTORY.parent / "reference" / "airway_limma.csv.gz"
# limma-voom's F test on the six time points of the wild type, at a false discovery rate of 0.05.
FISSION_VOOM_COUNT = 3346
OPTIONS = {"method": "moderated", "keep": ms.FDR(0.05)}

# The response, the further options, and the fraction of missing values.
NULL_DESIGNS = {
    "3 against 3": (np.repeat([0, 1], 3), {}, 0),
    "3 against 3, 10% missing": (np.repeat([0, 1], 3), {}, 0.1),
    "3 pairs": (np.tile([0, 1], 3), {"subjects": np.repeat([0, 1, 2], 2)}, 0),
    "6 donors of 4 rows": (np.repeat([0, 1], 12), {"subjects": np.repeat(np.arange(6), 4)}, 0),
    "4 classes of 2": (np.repeat(list("abcd"), 2), {}, 0),
    "6 times, 2 replicates": (np.repeat([0, 15, 30, 60, 120, 180], 2), {}, 0),
}


def tabulate_level(run_count=200, column_count=1000):
    """Moderated test under the null: rejection ratios, and the chance of any discovery"""
    yield "Design", "Ratio at 0.05 / 0.001", "Any discovery at FDR 0.05"
    for name, (y, options, missing_fraction) in NULL_DESIGNS.items():
        rng = create_rng("moderated", name)
        subjects = options.get("subjects", np.arange(len(y)))
        outcomes = []
        for _ in range(run_count):
            means = rng.uniform(2, 12, column_count)
            scales = np.sqrt(4 / rng.chisquare(4, column_count) / means)
            errors = rng.normal(size=(2, len(y), column_count))
            X = means + scales * (errors[0] + errors[1, subjects])
            X[rng.random(X.shape) < missing_fraction] = np.nan
            result = ms.screen(X, y, **OPTIONS, **options)
            outcomes.append((result.pvalues, len(result.selected) > 0))
        yield name, *format_error_rates(outcomes)


def read_study(name):
    """Return the counts with samples as rows, and the sample sheet in the same order."""
    counts = pd.read_csv(COUNT_DIRECTORY / f"{name}.csv.gz", index_col=0).T
    samples = pd.read_csv(COUNT_DIRECTORY / f"{name}_samples.csv", index_col=0)
    return counts, samples.loc[counts.index]


def format_target(description, value, min_value):
    return description, f"{value:.4f}" if value >= min_value else f"**{value:.4f}**", min_value


def tabulate_agreement():
    """Moderated test beside limma, on the airway and fission studies"""
    yield "Check", "Measured", "Target"
    if not AIRWAY_REFERENCE_PATH.exists():
        return
    reference = pd.read_csv(AIRWAY_REFERENCE_PATH, index_col=0)
    counts, samples = read_study("airway")

    def screen_airway(X, are_counts):
        result = ms.screen(
            X, samples.dex, covariates=samples.celltype, counts=are_counts, **OPTIONS
        )
        return result.to_frame().set_index("name").loc[reference.index]

    log_values = np.log2(1e6 * counts.div(counts.sum(axis=1), axis=0) + 1)[reference.index]
    table = screen_airway(log_values, False)
    correlation = np.log(table.pvalue).corr(np.log(reference.pvalue))
    yield format_target("Airway, log values: correlation of log p with limma's", correlation, 0.999)

    from scipy.stats import false_discovery_control

    is_voom_discovery = false_discovery_control(reference.voom_pvalue) <= 0.05
    for name, X in ("all genes", counts), ("voom's genes", counts[reference.index]):
        table = screen_airway(X, True)
        recall = table.selected[is_voom_discovery].mean()
        yield format_target(f"Airway, counts of {name}: voom's discoveries found", recall, 0.9)
        correlation = table.log2_fold_change.corr(reference.voom_log2_fold_change)
        yield format_target(
            f"Airway, counts of {name}: fold changes' correlation", correlation, 0.98
        )

    counts, samples = read_study("fission")
    is_wild_type = samples.strain == "wt"
    result = ms.screen(counts[is_wild_type], samples.minute[is_wild_type], counts=True, **OPTIONS)
    ratio = len(result.selected) / FISSION_VOOM_COUNT
    yield format_target("Fission, time as a number: discoveries over voom's", ratio, 0.85)


TABLES = {"moderated": [tabulate_level], "limma": [tabulate_agreement]}
