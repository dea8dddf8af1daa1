"""Calibration with independent rows: p-values, the false discovery rate and mixed column types."""

import numpy as np

import mdcscreen as ms
from benchmarks.calibration import nulls
from benchmarks.harness.tables import create_rng, format_mean
from benchmarks.harness.workloads import DATA_DIRECTORY

LEVELS = np.array([0.05, 0.01, 0.001, 0.0001])
MAX_REJECTION_RATIOS = (1.3, 1.3, 2, 2)
ROW_COUNTS = (30, 100)


def simulate_rejection_ratios(name, draw, n, max_ratios, run_count, p, tau=None, **options):
    """Format the rejection ratio at each level where at least ten rejections are expected."""
    rng = create_rng(name, n, tau, options)
    ratios_by_run = []
    for _ in range(run_count):
        data = draw(rng, n, p, tau) if tau else draw(rng, n, p)
        pvalues = ms.screen(**data, **options, pvalues=True, n_jobs=1).pvalues
        ratios_by_run.append((pvalues[:, None] <= LEVELS).mean(axis=0) / LEVELS)
    cells = zip(np.transpose(ratios_by_run), max_ratios, LEVELS * run_count * p >= 10, strict=True)
    return " / ".join(
        format_mean(ratios, max_ratio)
        for ratios, max_ratio, has_enough_tests in cells
        if has_enough_tests
    )


def tabulate_independence():
    """Rejections over nominal at 0.05 / 0.01 / 0.001 / 0.0001, with few rows"""
    yield "Data", "Method", *(f"n = {n}" for n in ROW_COUNTS)
    for method in "mdc", "sis", "dc", "sirs", "nis":
        options = {"method": method, "null": "independence"}
        for name, draw in nulls.INDEPENDENT.items():
            if method == "mdc" or "skewed" in name or name == "normal":
                cells = [
                    simulate_rejection_ratios(
                        name, draw, n, MAX_REJECTION_RATIOS, 200, 1000, **options
                    )
                    for n in ROW_COUNTS
                ]
                yield name, method, *cells


def tabulate_other_data():
    """The same for other kinds of data, at n = 100"""
    yield "Data", "mdc", "sis"
    for name, draw in nulls.OTHER_DATA.items():
        run_count = 100 if draw is nulls.draw_feature_groups else 400
        p = 100 if draw is nulls.draw_feature_groups else 250
        yield (
            name,
            *(
                simulate_rejection_ratios(
                    name, draw, 100, MAX_REJECTION_RATIOS, run_count, p, method=method
                )
                for method in ("mdc", "sis")
            ),
        )


def tabulate_cardio():
    """The top three genes of the cardiomyopathy data (n = 30)"""
    yield "Gene", "p-value x 10,000"
    if DATA_DIRECTORY.is_dir():
        result = ms.screen(ms.read(DATA_DIRECTORY / "cardio.csv"), "Ro1", pvalues=True)
        for column_index in result.ranking[:3]:
            yield (
                result.names[column_index],
                format_mean([result.pvalues[column_index] * 1e4], upper_limit=1, digits=3),
            )


def tabulate_false_discoveries():
    """`FDR(0.1)` on 1,000 columns at n = 200, five of them active"""
    yield "Columns", "Errors", "False discovery rate", "Active found", "Empty on pure noise"
    for rho in 0, 0.8:
        for name, error_distribution in ("normal", nulls.NORMAL), ("t with 3 df", nulls.T3):
            rng = create_rng(rho, name)
            outcomes = []
            for _ in range(400):
                # The active columns are independent of the others, so those are null.
                X = np.hstack(
                    [
                        draw_autoregressive_columns(rng, 5, rho),
                        draw_autoregressive_columns(rng, 995, rho),
                    ]
                )
                noise = error_distribution.rvs(200, random_state=rng)
                selected = ms.screen(X, X[:, :5].sum(axis=1) / 2 + noise, keep=ms.FDR(0.1)).selected
                is_empty = not len(ms.screen(X, noise, keep=ms.FDR(0.1)).selected)
                false_proportion = np.sum(selected >= 5) / max(len(selected), 1)
                recall = np.sum(selected < 5) / 5
                outcomes.append([false_proportion, recall, is_empty])
            false_proportions, recalls, is_empty = np.transpose(outcomes)
            cells = (
                format_mean(false_proportions, upper_limit=0.1, digits=3),
                format_mean(recalls),
                format_mean(is_empty, lower_limit=0.9),
            )
            yield f"AR({rho})" if rho else "independent", name, *cells


def draw_autoregressive_columns(rng, p, rho):
    columns = nulls.draw_normal_columns(rng, p, 200)
    for column_index in range(1, p if rho else 0):
        columns[column_index] = (
            rho * columns[column_index - 1] + (1 - rho**2) ** 0.5 * columns[column_index]
        )
    return columns.T


def tabulate_fairness():
    """Each type's fraction of the top 10% of the ranking over its fraction of all, on pure noise"""
    column_types = nulls.COLUMN_TYPES | nulls.GROUP_TYPES
    yield "Kind", "normal y", "skewed y", "five classes"
    cells = []
    for response_type in "normal", "skewed", "classes":
        rng = create_rng(response_type)
        for mixture, run_count, count_per_type in (
            (nulls.COLUMN_TYPES, 300, 100),
            (nulls.GROUP_TYPES, 150, 20),
        ):
            ratios_by_run = [
                nulls.compute_top_decile_ratios(rng, mixture, response_type, count_per_type)
                for _ in range(run_count)
            ]
            cells += [
                format_mean(ratios, upper_limit=1.2, lower_limit=0.5)
                for ratios in np.transpose(ratios_by_run)
            ]
    yield from zip(column_types, *np.reshape(cells, (3, -1)), strict=True)


TABLES = {
    "independence": [tabulate_independence],
    "data": [tabulate_other_data, tabulate_cardio],
    "fdr": [tabulate_false_discoveries],
    "fairness": [tabulate_fairness],
}
