"""Interactions: the level where a naive product test fails, and the power beside least squares.

    python -m benchmarks.calibration.interactions [interactions] [interactions-power]

The designs were written before the test. In each, no interaction exists on the scale of the
response's model, whereas main effects do. `by` designs test many columns against one variable b.
"""

import sys
from functools import partial

import numpy as np
from scipy import special, stats

import mdcscreen as ms
from benchmarks.accuracy.held_out_models import read_mouse_genotypes, read_table, standardize
from benchmarks.harness.tables import create_rng, format_mean, format_power_comparison, print_tables
from benchmarks.harness.workloads import DATA_DIRECTORY

MAX_RATIO_BY_LEVEL = {1e-3: 1.8, 1e-5: 2}
ROW_COUNT = 400
COLUMN_COUNT = 20_000
PAIRED_COLUMN_COUNT = 200  # which gives about as many pairs


def draw_skewed(rng, size=ROW_COUNT):
    return standardize(rng.lognormal(size=size))


def draw_correlated(rng, source, correlation):
    """Draw columns that are independent of each other given `source`."""
    noise = rng.standard_normal((len(source), COLUMN_COUNT))
    return correlation * source[:, None] + (1 - correlation**2) ** 0.5 * noise


def draw_by_design(rng, draw_response, correlation=0.7, transform=np.asarray):
    b = rng.standard_normal(ROW_COUNT)
    return transform(draw_correlated(rng, b, correlation)), draw_response(rng, b), {"by": b}


def draw_both_curved(rng):
    """Every column measures a hidden cause that is independent of b."""
    b, cause, errors = rng.standard_normal((3, ROW_COUNT))
    return draw_correlated(rng, cause, 0.7), np.abs(b) + cause**2 + errors, {"by": b}


def draw_logistic(rng, intercept, correlation):
    """Each column is shifted in the cases, which makes its log odds linear and additive."""
    b = rng.standard_normal(ROW_COUNT)
    is_case = rng.random(ROW_COUNT) < special.expit(intercept + 1.5 * b)
    return draw_correlated(rng, b, correlation) + is_case[:, None], is_case, {"by": b}


def draw_censored(rng):
    b = rng.standard_normal(ROW_COUNT)
    times = rng.exponential(np.exp(-b - np.abs(b) / 2))
    censoring_times = rng.exponential(1, ROW_COUNT)
    options = {"by": b, "event": times <= censoring_times}
    return draw_correlated(rng, b, 0.7), np.minimum(times, censoring_times), options


def draw_unequal_arms(rng):
    """Uncommon alleles, with missing calls, and a small treated arm whose errors are large."""
    is_treated = rng.random(1000) < 0.2
    X = (rng.random((2, 1000, COLUMN_COUNT), np.float32) < 0.05).sum(axis=0, dtype=np.float32)
    X[rng.random(X.shape, np.float32) < 0.02] = np.nan
    return X, is_treated + (1 + 2 * is_treated) * draw_skewed(rng, 1000), {"by": is_treated}


def draw_covariate_interaction(rng):
    z = rng.standard_normal(ROW_COUNT)
    group = rng.integers(4, size=ROW_COUNT)
    y = z * (group - 1) + rng.standard_normal(ROW_COUNT)
    return draw_correlated(rng, z, 0.7), y, {"by": group.astype(str), "covariates": z}


def draw_real_pairs(rng, read_columns, draw_response):
    """Plant three main effects in real columns: consecutive ones, to retain their correlation."""
    table = read_columns()
    start = rng.integers(table.shape[1] - PAIRED_COLUMN_COUNT)
    row_indices = rng.permutation(len(table))[:600]
    X = table[row_indices, start : start + PAIRED_COLUMN_COUNT].astype(float)
    a, b, c = standardize(X[:, rng.choice(PAIRED_COLUMN_COUNT, 3, replace=False)].T)
    return X, draw_response(rng, a, standardize(np.abs(b)) + c), {}


def draw_normal(rng, size=ROW_COUNT):
    return rng.standard_normal(size)


def create_by_design(draw_response, **options):
    return partial(draw_by_design, draw_response=draw_response, **options)


def create_real_design(read_columns, draw_response):
    return partial(draw_real_pairs, read_columns=read_columns, draw_response=draw_response)


read_genes = partial(read_table, DATA_DIRECTORY / "dlbcl.csv.gz", 2)
read_snps = partial(read_mouse_genotypes, DATA_DIRECTORY)

SIMULATED_DESIGNS = {
    "y = ε": create_by_design(lambda rng, b: draw_normal(rng), correlation=0),
    "y = b² + ε, correlation 0.7": create_by_design(lambda rng, b: b**2 + draw_normal(rng)),
    "y = 2 sin 3b + ε, correlation 0.7": create_by_design(
        lambda rng, b: 2 * np.sin(3 * b) + draw_normal(rng)
    ),
    "Both main effects curved": draw_both_curved,
    "y = exp(0.6b) ε, correlation 0.7": create_by_design(
        lambda rng, b: np.exp(0.6 * b) * draw_normal(rng)
    ),
    "Log-normal errors and columns, correlation 0.7": create_by_design(
        lambda rng, b: b + draw_skewed(rng), transform=np.exp
    ),
    "Log-normal errors times 1 + |b|, correlation 0.7": create_by_design(
        lambda rng, b: (1 + np.abs(b)) * draw_skewed(rng)
    ),
    "Poisson counts, correlation 0.7": create_by_design(
        lambda rng, b: rng.poisson(np.exp(0.7 * b))
    ),
    "Uncommon alleles, unequal arms, skewed errors": draw_unequal_arms,
    "Four groups that interact with a covariate": draw_covariate_interaction,
    "Logistic main effects": partial(draw_logistic, intercept=0, correlation=0),
    "The same, 13% cases, correlation 0.7": partial(draw_logistic, intercept=-2.6, correlation=0.7),
    "Censored times, correlation 0.7": draw_censored,
}
REAL_DESIGNS = {
    "All pairs of DLBCL genes, skewed errors": create_real_design(
        read_genes, lambda rng, a, rest: a + rest + draw_skewed(rng, len(a))
    ),
    "The same, errors exp(0.4a) ε": create_real_design(
        read_genes, lambda rng, a, rest: rest + np.exp(0.4 * a) * draw_normal(rng, len(a))
    ),
    "All pairs of mouse SNPs, logistic": create_real_design(
        read_snps, lambda rng, a, rest: rng.random(len(a)) < special.expit(a + rest / 2 - 1)
    ),
}


def tabulate_level(run_count=100):
    """`screen_interactions`: rejections over the nominal rate, where no pair interacts"""
    yield "Design", *(f"At {level:g}" for level in MAX_RATIO_BY_LEVEL)
    designs = SIMULATED_DESIGNS | (REAL_DESIGNS if DATA_DIRECTORY.exists() else {})
    levels = np.array(list(MAX_RATIO_BY_LEVEL))
    for name, draw in designs.items():
        rng = create_rng(name)
        ratios = []
        for _ in range(run_count):
            X, y, options = draw(rng)
            result = ms.screen_interactions(X, y, keep=ms.PValue(levels.max()), **options)
            ratios.append((result.pvalues[:, None] <= levels).sum(axis=0) / result.tests / levels)
        max_ratios = MAX_RATIO_BY_LEVEL.values()
        yield name, *map(format_mean, np.transpose(ratios), max_ratios, strict=True)


def compute_least_squares_pvalue(a, b, y):
    terms = np.column_stack([np.ones(len(y)), a, b, a * b])
    coefficients, (error_squares,), _, _ = np.linalg.lstsq(terms, y)
    variance = np.linalg.inv(terms.T @ terms)[-1, -1] * error_squares / (len(y) - 4)
    return 2 * stats.t.sf(abs(coefficients[-1]) / variance**0.5, len(y) - 4)


def tabulate_power(run_count=1000):
    """`screen_interactions`: power for y = 0.4ab + ε, with 1.3 times the rows of least squares"""
    yield "Rows, level", "Least squares", "Ours", "Ratio"
    for row_count, level in (130, 1e-4), (200, 1e-7), (300, 1e-10), (400, 1e-7):
        rng = create_rng("power", row_count)
        rejections = []
        for _ in range(run_count):
            a, b, errors = rng.standard_normal((3, int(1.3 * row_count)))
            y = 0.4 * a * b + errors
            peer_pvalue = compute_least_squares_pvalue(a[:row_count], b[:row_count], y[:row_count])
            result = ms.screen_interactions(a[:, None], y, by=b, keep=ms.PValue(level))
            rejections.append((peer_pvalue <= level, len(result)))
        yield f"{row_count}, {level:g}", *format_power_comparison(rejections, 1)


TABLES = {"interactions": [tabulate_level], "interactions-power": [tabulate_power]}

if __name__ == "__main__":
    sys.exit(print_tables(TABLES, sys.argv[1:]))
