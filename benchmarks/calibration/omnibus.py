"""The type I error rate and the power of the omnibus test.

    python -m benchmarks.calibration.omnibus [TABLE ...]

The tables are power, omnibus_level, omnibus_covariates and omnibus_related.
"""

import sys
from contextlib import suppress
from functools import partial

import numpy as np

import mdcscreen as ms
from benchmarks.calibration import covariates, nulls
from benchmarks.calibration.omnibus_effects import EFFECTS, ROW_COUNT, SIGNIFICANCE_LEVEL
from benchmarks.harness.tables import create_rng, format_mean, format_rejection_ratios, print_tables

MAX_RATIO_BY_LEVEL = {0.01: 1.3, 1e-5: 2}


def compute_pvalue(x, y, data_type, method):
    X = (
        nulls.create_categorical_dataset(x[:, None], {0: x.max() + 1})
        if data_type == "labelled column"
        else x[:, None]
    )
    response = {"y": y[:, 0], "event": y[:, 1]} if data_type == "censored times" else {"y": y}
    options = {"method": method, "classes": data_type == "classes", "pvalues": True, "n_jobs": 1}
    return ms.screen(X, **response, **options).pvalues[0]


def tabulate_power(run_count=400):
    """Power at 1e-6: the special test with 500 rows, and the omnibus test and MDC with 650"""
    yield "Effect", "Special test", "Omnibus", "MDC", "Omnibus less special"
    for name, effect in EFFECTS.items():
        rng = create_rng(name)
        pvalues = []
        for _ in range(run_count):
            x, y = effect.draw(rng, int(1.3 * ROW_COUNT))
            our_pvalues = [
                compute_pvalue(x, y, effect.data_type, method) for method in ("omnibus", "mdc")
            ]
            pvalues.append([effect.reference_test(x[:ROW_COUNT], y[:ROW_COUNT]), *our_pvalues])
        rejected = 1.0 * (np.transpose(pvalues) <= SIGNIFICANCE_LEVEL)
        yield (
            name,
            *map(format_mean, rejected),
            format_mean(rejected[1] - rejected[0], lower_limit=-0.05),
        )


def simulate_rejection_ratios(name, draw, run_count, max_ratio_by_level=MAX_RATIO_BY_LEVEL):
    rng = create_rng("omnibus", name)
    pvalues = []
    for _ in range(10 * run_count):
        with suppress(ms.InputError):  # in 30 rows, a covariate may separate the classes
            pvalues.append(ms.screen(**draw(rng), method="omnibus", n_jobs=1).pvalues)
        if len(pvalues) == run_count:
            return format_rejection_ratios(np.array(pvalues), max_ratio_by_level)
    raise RuntimeError(f"{name}: `screen` raised InputError for over 90% of the draws")


def tabulate_level(run_count=100, p=10_000):
    """The omnibus test: rejections over nominal at 0.01 / 1e-5 (1,000,000 tests)"""
    yield "Data", "n = 30", "n = 100"
    for name, draw in (nulls.INDEPENDENT | nulls.OTHER_DATA).items():
        if (
            draw is not nulls.draw_feature_groups and "quantile" not in name
        ):  # the omnibus test supports neither
            yield (
                name,
                *(
                    simulate_rejection_ratios(name, partial(draw, n=n, p=p), run_count)
                    for n in (30, 100)
                ),
            )


def tabulate_covariates(run_count=125, p=8000):
    """The same on the nulls of the covariates' table"""
    roles = "none", "irrelevant", "tied"
    yield "Columns", "Response", *(f"Covariates: {role}" for role in roles)
    for column_type, column_design in covariates.COLUMNS.items():
        for name, draw_response in covariates.RESPONSES.items():
            pvalues_by_role = (
                covariates.iter_pvalues(
                    create_rng(column_type, name, role),
                    column_design,
                    draw_response,
                    role,
                    run_count,
                    p,
                    "omnibus",
                )
                for role in roles
            )
            yield (
                column_type,
                name,
                *(
                    format_rejection_ratios(np.array(list(pvalues_by_run)), MAX_RATIO_BY_LEVEL)
                    for pvalues_by_run in pvalues_by_role
                ),
            )


def draw_related_rows(rng, option, response_type, subject_count=40, rows_per_subject=6, p=500):
    """Subjects differ in the mean and the variance of the response and of every column."""
    subjects = np.repeat(np.arange(subject_count), rows_per_subject)
    X, y = (
        rng.normal(size=(subject_count, width))[subjects]
        + rng.lognormal(0, 0.3, (subject_count, width))[subjects]
        * rng.normal(size=(len(subjects), width))
        for width in (p, 1)
    )
    responses = {
        "numbers": y[:, 0],
        "classes": y[:, 0] > 0.5,
        "one a subject": y[::rows_per_subject, 0][subjects],
    }
    option_values = {"subjects": subjects, "kinship": 1.0 * (subjects[:, None] == subjects)}
    return {"X": X, "y": responses[response_type], option: option_values[option]}


def tabulate_related_rows(run_count=100):
    """The same for 40 subjects of 6 rows, at 0.01 / 0.001 (50,000 tests)"""
    yield "Option", "Response", "Over nominal"
    for option in "subjects", "kinship":
        for response_type in "numbers", "classes", "one a subject":
            if (option, response_type) != ("kinship", "one a subject"):
                draw = partial(draw_related_rows, option=option, response_type=response_type)
                cell = simulate_rejection_ratios(
                    (option, response_type), draw, run_count, {0.01: 2, 0.001: 2}
                )
                yield option, response_type, cell


TABLES = {
    "omnibus_level": [tabulate_level],
    "omnibus_covariates": [tabulate_covariates],
    "omnibus_related": [tabulate_related_rows],
}

if __name__ == "__main__":
    sys.exit(print_tables({"power": [tabulate_power]} | TABLES, sys.argv[1:]))
