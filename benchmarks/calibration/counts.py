"""Count tables: depth that differs between groups, and the refusal of ambiguous tables.

The Pickrell data are unrelated people, so a random split is a null with real correlations between
genes. They set none of the constants. Binomial thinning lowers the depth and plants the changes.
"""

import numpy as np
from sklearn.datasets import load_digits

import mdcscreen as ms
from benchmarks.calibration.misspecified_designs import read_reference_table
from benchmarks.harness.tables import create_rng, format_mean

METHODS = ("mdc", "omnibus", "moderated")
CHANGED_FRACTION = 0.1
FOLD_CHANGE = 2
# The samples per group, and the relative depth of one group.
DESIGNS = ((30, 0.3), (30, 0.75), (30, 1), (10, 0.3), (5, 0.3), (3, 0.3), (3, 1))


def draw_split(rng, group_size, depth, changed_fraction):
    """Draw two groups, and thin the second to `depth`. Return X, y and the changed genes' mask."""
    table = read_reference_table("counts/pickrell.csv.gz").select_dtypes("number")
    counts = table.to_numpy().T[rng.permutation(table.shape[1])[: 2 * group_size]]
    y = np.arange(2 * group_size) >= group_size
    is_changed = rng.random(len(table)) < changed_fraction
    is_lowered = is_changed & (y[:, None] == (rng.random(len(table)) < 0.5))
    probabilities = np.where(y, depth, 1)[:, None] / np.where(is_lowered, FOLD_CHANGE, 1)
    return rng.binomial(counts, probabilities), y, is_changed


def count_discoveries(rng, methods, *design):
    """Return each method's numbers of false and of true discoveries at an FDR of 0.05."""
    X, y, is_changed = draw_split(rng, *design)
    selections = (
        ms.screen(X, y, method=method, counts=True, keep=ms.FDR(0.05), n_jobs=1).selected
        for method in methods
    )
    return [np.bincount(is_changed[selected], minlength=2) for selected in selections]


def tabulate_thinned_splits(run_count=100, methods=METHODS, designs=DESIGNS):
    """Pickrell data at FDR 0.05: null runs with a discovery / FDP / true discoveries"""
    yield "Samples per group", "Depth of one group", *methods
    for design in designs:
        rng = create_rng("Pickrell", *design)
        null_runs, planted_runs = (
            np.array([count_discoveries(rng, methods, *design, fraction) for _ in range(run_count)])
            for fraction in (0, CHANGED_FRACTION)
        )
        cells = []
        for method_index in range(len(methods)):
            has_discovery = null_runs[:, method_index].any(axis=1)
            false_counts, true_counts = planted_runs[:, method_index].T
            proportions = false_counts / np.maximum(false_counts + true_counts, 1)
            cells.append(
                f"{format_mean(has_discovery, 0.1)} / {format_mean(proportions, 0.075, digits=3)}"
                f" / {format_mean(true_counts, digits=0)}"
            )
        yield *design, *cells


def draw_digits(rng):
    X, y = load_digits(return_X_y=True)
    row_indices = rng.choice(len(y), 200, replace=False)
    return X[row_indices], y[row_indices].astype(str)


def draw_likert_items(rng):
    trait = rng.normal(size=100)
    thresholds = np.arange(-1.5, 2) + rng.normal(0, 0.7, (30, 1))
    latent_values = trait[:, None] + rng.normal(size=(100, 30))
    return 1 + np.sum(latent_values[:, :, None] > thresholds, axis=2), trait


def draw_dosages(rng):
    ancestry = rng.random(100)
    frequencies = rng.uniform(0.01, 0.3, 500) * (1 + ancestry[:, None])
    return rng.binomial(rng.choice([2, 4]), frequencies), ancestry


OTHER_TABLES = {
    "Pixels of digits": (draw_digits, 0, 0.05),
    "Likert items of the response": (draw_likert_items, 0, 0.05),
    "Dosages that follow the response": (draw_dosages, 0, 0.05),
    "Pickrell, 10 against 10": (lambda rng: draw_split(rng, 10, 1, 0)[:2], 0, 0.05),
    "The same, thinned to 0.3": (lambda rng: draw_split(rng, 10, 0.3, 0)[:2], 0.95, 1),
}


def is_refused(X, y):
    try:
        ms.screen(X, y, method="sis", pvalues=True, n_jobs=1)
    except ms.InputError:
        return True
    return False


def tabulate_refusals(run_count=100):
    """Arrays of whole numbers that are refused as ambiguous"""
    yield "Data", "Fraction of runs"
    for name, (draw_table, lower_limit, upper_limit) in OTHER_TABLES.items():
        rng = create_rng(name)
        refusals = [is_refused(*draw_table(rng)) for _ in range(run_count)]
        yield name, format_mean(refusals, upper_limit, lower_limit)


TABLES = {"counts": [tabulate_thinned_splits], "ambiguous_counts": [tabulate_refusals]}
