"""The type I error rate and the power with `subjects`.

The designs were specified before the method. All but `DEVELOPMENT_SIZE_NULLS` are held out from its
development.

    python -m benchmarks.calibration.subjects [subjects] [subjects-sizes] [subjects-power]
"""

import sys
from functools import cache, partial

import numpy as np
from scipy import signal, sparse, stats

import mdcscreen as ms
from benchmarks.calibration import nulls
from benchmarks.harness.tables import (
    create_rng,
    format_error_rates,
    format_power_comparison,
    format_rejection_ratios,
    print_tables,
)
from benchmarks.harness.workloads import DATA_DIRECTORY

PBMC_PATH = DATA_DIRECTORY / "pbmc_counts.h5ad"
MAX_RATIO_BY_LEVEL = {0.01: 1.3, 0.001: 1.8}


def create_balanced_subjects(subject_count, rows_per_subject):
    return np.repeat(np.arange(subject_count), rows_per_subject)


def draw_unbalanced_subjects(rng, subject_count, median_size):
    return np.repeat(
        np.arange(subject_count),
        2 + rng.lognormal(np.log(median_size), 0.8, subject_count).astype(int),
    )


def draw_subject_effects(rng, subjects, *shape):
    """Draw a normal value for each subject, and repeat it in the rows of that subject."""
    return rng.normal(size=(subjects[-1] + 1, *shape))[subjects]


def draw_clustered(rng, subjects, *shape):
    """Draw standard normal values with intraclass correlation 0.5."""
    return (
        draw_subject_effects(rng, subjects, *shape) + rng.normal(size=(len(subjects), *shape))
    ) / 2**0.5


def draw_sparse_counts(rng, log_means):
    return sparse.csc_array(rng.poisson(np.exp(log_means - 1.5)).astype(np.float32))


def draw_subject_labels(rng, p, subject_count=30):
    subjects = create_balanced_subjects(subject_count, 10)
    return {"X": draw_clustered(rng, subjects, p), "y": subjects % 2 == 0, "subjects": subjects}


def draw_labelled_counts(rng, p, subject_count):
    subjects = draw_unbalanced_subjects(rng, subject_count, 600 / subject_count)
    X = draw_sparse_counts(rng, 0.7 * draw_subject_effects(rng, subjects, p))
    return {"X": X, "y": subjects % 3 == 0, "subjects": subjects}


def draw_small_case_subjects(rng, p):
    sizes = np.where(np.arange(40) < 10, 4, 30)
    subjects = np.repeat(np.arange(40), sizes)
    X = 0.3 * draw_subject_effects(rng, subjects, p) + rng.normal(size=(len(subjects), p))
    return {"X": X, "y": subjects < 10, "subjects": subjects}


def draw_donor_by_condition(rng, p, subject_count=20, as_counts=False):
    subjects = (
        draw_unbalanced_subjects(rng, subject_count, 30)
        if as_counts
        else create_balanced_subjects(subject_count, 50)
    )
    is_treated = rng.random(len(subjects)) < 0.5
    means = (
        0.5 * draw_subject_effects(rng, subjects, p)
        + 0.3 * draw_subject_effects(rng, subjects, p) * is_treated[:, None]
    )
    if as_counts:  # so that the mean count is the same in both conditions
        means -= 0.3**2 / 2 * is_treated[:, None]
    X = draw_sparse_counts(rng, means + 1) if as_counts else means + rng.normal(size=means.shape)
    return {"X": X, "y": is_treated, "subjects": subjects}


def draw_time_series(rng, p, subject_count=25):
    values = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(subject_count, 30, p + 1)), axis=1)
    values = values[:, 10:].reshape(-1, p + 1)
    return {
        "X": values[:, 1:],
        "y": values[:, 0],
        "subjects": create_balanced_subjects(subject_count, 20),
    }


def draw_growth_curves(rng, p):
    subjects = create_balanced_subjects(40, 6)
    time = np.tile(np.arange(6.0), 40)
    values = (1 + time[:, None]) * (1 + draw_subject_effects(rng, subjects, p + 1) / 2)
    values += rng.normal(size=values.shape)
    return {"X": values[:, 1:], "y": values[:, 0], "subjects": subjects, "covariates": time}


def draw_families(rng, p):
    subjects = create_balanced_subjects(200, 5)
    is_carrier = (rng.random((200, p)) < 0.04)[subjects] & (rng.random((1000, p)) < 0.5)
    y = draw_clustered(rng, subjects) > stats.norm.isf(0.05)
    return {"X": is_carrier.astype(np.int8), "y": y, "subjects": subjects}


def draw_pairs(rng, p):
    subjects = create_balanced_subjects(200, 2)
    X = np.exp(draw_clustered(rng, subjects, p))
    return {"X": X, "y": np.exp(draw_clustered(rng, subjects)), "subjects": subjects}


def draw_subject_genotypes(rng, p):
    subjects = draw_unbalanced_subjects(rng, 100, 4)
    X = rng.binomial(2, rng.uniform(0.02, 0.5, p), (100, p)).astype(np.int8)[subjects]
    return {"X": X, "y": np.exp(draw_clustered(rng, subjects)), "subjects": subjects}


def draw_confounded(rng, p, is_constant_within_subjects):
    subjects = draw_unbalanced_subjects(rng, 30, 10)
    age = draw_subject_effects(rng, subjects)
    depth = draw_clustered(rng, subjects)
    X = (age + depth)[:, None] + draw_clustered(rng, subjects, p)
    y = age + (
        draw_subject_effects(rng, subjects)
        if is_constant_within_subjects
        else depth + draw_clustered(rng, subjects)
    )
    return {"X": X, "y": y, "subjects": subjects, "covariates": np.column_stack([age, depth])}


def draw_other_response(rng, p, response_type):
    subjects = draw_unbalanced_subjects(rng, 50, 6)
    y = draw_clustered(rng, subjects)
    censoring_time = rng.exponential(3, len(subjects))
    options_by_type = {
        "classes": {"y": np.digitize(y, [-0.5, 0.3, 1.3]), "classes": True},
        "quantile": {"y": y, "tau": 0.8},
        "censored": {
            "y": np.minimum(np.exp(y), censoring_time),
            "event": np.exp(y) <= censoring_time,
        },
    }
    return {"X": draw_clustered(rng, subjects, p), "subjects": subjects} | options_by_type[
        response_type
    ]


def draw_categorical_columns(rng, p):
    subjects = draw_unbalanced_subjects(rng, 40, 8)
    codes = np.digitize(draw_clustered(rng, subjects, p), [-1, 0, 0.5, 1.5]).astype(float)
    X = nulls.create_categorical_dataset(codes, dict.fromkeys(range(p), 5))
    return {"X": X, "y": draw_clustered(rng, subjects), "subjects": subjects}


def draw_missing_values(rng, p):
    data = draw_time_series(rng, p)
    return data | {"X": np.where(rng.random((500, p)) < 0.3, np.nan, data["X"])}


NULLS = {
    "30 subjects of 10 rows, a label each": draw_subject_labels,
    "the same, 8 subjects": partial(draw_subject_labels, subject_count=8),
    "counts, unequal sizes, a label each, 15 subjects": partial(
        draw_labelled_counts, subject_count=15
    ),
    "the same, 200 subjects": partial(draw_labelled_counts, subject_count=200),
    "10 cases of 4 rows, 30 controls of 30": draw_small_case_subjects,
    "donor-by-condition effects, 20 donors": draw_donor_by_condition,
    "the same, 8 donors": partial(draw_donor_by_condition, subject_count=8),
    "the same, counts, unequal sizes, 30 donors": partial(
        draw_donor_by_condition, subject_count=30, as_counts=True
    ),
    "AR(0.8) series, 25 subjects": draw_time_series,
    "the same, 30% missing values": draw_missing_values,
    "growth curves, time as a covariate, 40 subjects": draw_growth_curves,
    "rare alleles, 5% cases, 200 families": draw_families,
    "200 pairs, log-normal": draw_pairs,
    "genotypes of 100 subjects, repeated log-normal y": draw_subject_genotypes,
    "two covariates, y constant within 30 subjects": partial(
        draw_confounded, is_constant_within_subjects=True
    ),
    "two covariates, y varying": partial(draw_confounded, is_constant_within_subjects=False),
    "four classes, 50 subjects": partial(draw_other_response, response_type="classes"),
    "0.8 quantile": partial(draw_other_response, response_type="quantile"),
    "censored times": partial(draw_other_response, response_type="censored"),
    "categorical columns, 40 subjects": draw_categorical_columns,
}


def tabulate_level(run_count=150, p=400):
    """`subjects`: rejections over nominal at 0.05 / 0.001, and the FDR at 0.05, on pure noise"""
    yield "Design", "mdc", "FDR", "sis", "FDR"
    for name, draw in NULLS.items():
        rng = create_rng(name)
        outcomes_by_method = {"mdc": [], "sis": []}
        for _ in range(run_count):
            data = draw(rng, p)
            for method, outcomes in outcomes_by_method.items():
                result = ms.screen(**data, method=method, keep=ms.FDR(0.05), n_jobs=1)
                outcomes.append((result.pvalues, len(result.selected) > 0))
        cells = []
        for outcomes in outcomes_by_method.values():
            cells += format_error_rates(outcomes)
        yield name, *cells


@cache
def read_pbmc_counts():
    import anndata

    return sparse.csc_array(anndata.read_h5ad(PBMC_PATH).X)


def draw_pbmc_columns(rng, subjects, p, effect_sd):
    """Assign random cells to `subjects`, and thin each gene at a rate that is drawn per subject."""
    counts = read_pbmc_counts()
    cell_indices = rng.permutation(counts.shape[0])[: len(subjects)]
    X = counts[:, rng.choice(counts.shape[1], p, replace=False)].toarray()[cell_indices]
    if effect_sd:
        rates = np.exp(effect_sd * (draw_subject_effects(rng, subjects, p) - 2))
        X = rng.binomial(X.astype(int), np.minimum(rates, 1))
    return sparse.csc_array(X.astype(np.float32))


def draw_normal_columns(rng, subjects, p, effect_sd):
    return effect_sd * draw_subject_effects(rng, subjects, p) + rng.normal(size=(len(subjects), p))


def draw_poisson_columns(rng, subjects, p, effect_sd):
    log_means = rng.uniform(-3, 2, p) + effect_sd * draw_subject_effects(rng, subjects, p)
    return draw_sparse_counts(rng, log_means)


def draw_two_sizes(rng, p, draw_columns, effect_sd, cases, controls):
    """`cases` and `controls` are each the number of subjects, and the rows of each."""
    subject_counts, sizes = zip(cases, controls, strict=True)
    subjects = np.repeat(np.arange(sum(subject_counts)), np.repeat(sizes, subject_counts))
    X = draw_columns(rng, subjects, p, effect_sd)
    return {"X": X, "y": subjects < subject_counts[0], "subjects": subjects}


def draw_size_trend(rng, p, draw_columns, effect_sd, has_covariate=False, missing_fraction=0):
    """The logarithm of a subject's size increases with its numeric response."""
    age, noise = rng.normal(size=(2, 36))
    y = (age + noise) / 2**0.5
    subjects = np.repeat(np.arange(36), np.clip(18 * np.exp(y), 2, 100).astype(int))
    X = draw_columns(rng, subjects, p, effect_sd)
    if missing_fraction:
        X[rng.random(X.shape) < missing_fraction] = np.nan
    data = {"X": X, "y": y[subjects], "subjects": subjects}
    if has_covariate:
        data |= {"X": X + age[subjects, None], "covariates": age[subjects]}
    return data


def draw_with_depth(rng, p):
    data = draw_two_sizes(rng, p, draw_pbmc_columns, 0.2, (12, 120), (18, 15))
    return data | {"covariates": np.log1p(data["X"].sum(axis=1))}


def create_two_size_null(draw_columns, effect_sd, cases, controls):
    return lambda rng, p: draw_two_sizes(rng, p, draw_columns, effect_sd, cases, controls)


DEVELOPMENT_SIZE_NULLS = {
    "PBMC, 15 x 100 cells and 15 x 10": create_two_size_null(
        draw_pbmc_columns, 0, (15, 100), (15, 10)
    ),
    "PBMC, 6 x 200 cells and 24 x 20": create_two_size_null(
        draw_pbmc_columns, 0, (6, 200), (24, 20)
    ),
    "PBMC, effects of SD 0.3, 15 x 100 cells and 15 x 10": create_two_size_null(
        draw_pbmc_columns, 0.3, (15, 100), (15, 10)
    ),
    "normal, effects of SD 0.3, 8 x 3 rows and 22 x 30": create_two_size_null(
        draw_normal_columns, 0.3, (8, 3), (22, 30)
    ),
    "normal, effects of SD 0.3, size follows y, a covariate": partial(
        draw_size_trend, draw_columns=draw_normal_columns, effect_sd=0.3, has_covariate=True
    ),
}
HELD_OUT_SIZE_NULLS = {
    "PBMC, 10 x 150 cells and 40 x 8": create_two_size_null(
        draw_pbmc_columns, 0, (10, 150), (40, 8)
    ),
    "PBMC, effects of SD 0.5, 8 x 8 cells and 20 x 80": create_two_size_null(
        draw_pbmc_columns, 0.5, (8, 8), (20, 80)
    ),
    "PBMC, effects of SD 0.2, 12 x 120 cells and 18 x 15, depth as a covariate": draw_with_depth,
    "PBMC, effects of SD 0.2, size follows y": partial(
        draw_size_trend, draw_columns=draw_pbmc_columns, effect_sd=0.2
    ),
    "Poisson, effects of SD 0.5, 50 x 25 rows and 50 x 3": create_two_size_null(
        draw_poisson_columns, 0.5, (50, 25), (50, 3)
    ),
    "normal, effects of SD 0.1, 7 x 60 rows and 7 x 4": create_two_size_null(
        draw_normal_columns, 0.1, (7, 60), (7, 4)
    ),
    "normal, effects of SD 0.5, size follows y, 30% missing": partial(
        draw_size_trend, draw_columns=draw_normal_columns, effect_sd=0.5, missing_fraction=0.3
    ),
}


def tabulate_method_levels(draws_by_name, run_count, p, methods=("mdc", "sis", "omnibus")):
    """Yield a table of the rejection ratios of `methods`, for each design."""
    yield "Design", *methods
    for name, draw in draws_by_name.items():
        if name.startswith("PBMC") and not PBMC_PATH.exists():
            continue
        rng = create_rng(name)
        pvalues = np.empty((len(methods), run_count, p))
        for run_index in range(run_count):
            data = draw(rng, p)
            for method_index, method in enumerate(methods):
                result = ms.screen(**data, method=method, pvalues=True, n_jobs=1)
                pvalues[method_index, run_index] = result.pvalues
        yield name, *(format_rejection_ratios(values, MAX_RATIO_BY_LEVEL) for values in pvalues)


def tabulate_unequal_sizes(run_count=200, p=200):
    """Subjects whose size depends on the response: rejections over nominal at 0.01 / 0.001"""
    yield from tabulate_method_levels(DEVELOPMENT_SIZE_NULLS | HELD_OUT_SIZE_NULLS, run_count, p)


def compute_subject_means_pvalue(x, y, subjects):
    """Run the t test of the slope on the subjects' means."""
    means = [np.bincount(subjects, values) / np.bincount(subjects) for values in (x, y)]
    return stats.pearsonr(*means).pvalue


def compute_mixed_model_pvalue(x, y, subjects):
    """Run the Wald test with a random intercept, given the true intraclass correlation of 0.5."""
    sizes = np.bincount(subjects)
    shrinkage = (1 - (1 + sizes) ** -0.5) / sizes
    intercept, x, y = (
        values - (shrinkage * np.bincount(subjects, values))[subjects]
        for values in (x * 0 + 1, x, y)
    )
    x, y = (
        values - intercept * (intercept @ values) / (intercept @ intercept) for values in (x, y)
    )
    r_squared = (x @ y) ** 2 / (x @ x) / (y @ y)
    df_resid = len(y) - len(sizes) - 1
    return stats.f.sf(r_squared / (1 - r_squared) * (len(y) - 2), 1, df_resid)


def draw_label_effect(rng, subject_count):
    subjects = draw_unbalanced_subjects(rng, subject_count, 10)
    y = subjects % 2 * 1.0
    return (
        draw_clustered(rng, subjects) + 4.4 / subject_count**0.5 * y,
        y,
        subjects,
        compute_subject_means_pvalue,
    )


def draw_trait_effect(rng, subject_count):
    subjects = create_balanced_subjects(subject_count, 10)
    y = draw_subject_effects(rng, subjects)
    return (
        draw_clustered(rng, subjects) + 2.2 / subject_count**0.5 * y,
        y,
        subjects,
        compute_subject_means_pvalue,
    )


def draw_subject_column_effect(rng, subject_count):
    subjects = create_balanced_subjects(subject_count, 5)
    x = draw_subject_effects(rng, subjects)
    return (
        x,
        draw_clustered(rng, subjects) + 2.3 / subject_count**0.5 * x,
        subjects,
        compute_subject_means_pvalue,
    )


def draw_row_effect(rng, subject_count, rows_per_subject):
    subjects = (
        create_balanced_subjects(subject_count, rows_per_subject)
        if rows_per_subject
        else draw_unbalanced_subjects(rng, subject_count, 6)
    )
    x = draw_clustered(rng, subjects)
    return (
        x,
        draw_clustered(rng, subjects) + 2.8 / len(x) ** 0.5 * x,
        subjects,
        compute_mixed_model_pvalue,
    )


def draw_paired_effect(rng, subject_count):
    subjects = create_balanced_subjects(subject_count, 2)
    y = np.tile([0.0, 1.0], subject_count)
    x = draw_clustered(rng, subjects) + 2.8 / subject_count**0.5 * y
    return x, y, subjects, lambda x, y, _: stats.ttest_rel(x[::2], x[1::2]).pvalue


EFFECTS = {
    "a label for each subject, unequal sizes (t test on means)": draw_label_effect,
    "a number for each subject (t test on means)": draw_trait_effect,
    "a column constant within subjects (t test on means)": draw_subject_column_effect,
    "both vary, 8 rows each (mixed model)": partial(draw_row_effect, rows_per_subject=8),
    "both vary, unequal sizes (mixed model)": partial(draw_row_effect, rows_per_subject=None),
    "before and after (paired t test)": draw_paired_effect,
}


def tabulate_power():
    """`subjects`: the power of "sis" for a linear effect at 0.05, beside the best valid peer"""
    yield "Design (peer)", "Subjects", "Peer", "Ours", "Ratio"
    for name, draw in EFFECTS.items():
        for subject_count in 20, 100:
            rng = create_rng(name, subject_count)
            rejections = []
            for _ in range(600):
                x, y, subjects, compute_peer_pvalue = draw(rng, subject_count)
                result = ms.screen(x[:, None], y, method="sis", subjects=subjects, pvalues=True)
                rejections.append(
                    [compute_peer_pvalue(x, y, subjects) <= 0.05, result.pvalues[0] <= 0.05]
                )
            yield name, subject_count, *format_power_comparison(rejections, lower_limit=0.9)


TABLES = {
    "subjects": [tabulate_level],
    "subjects-sizes": [tabulate_unequal_sizes],
    "subjects-power": [tabulate_power],
}

if __name__ == "__main__":
    sys.exit(print_tables(TABLES, sys.argv[1:]))
