"""Held-out effects that evaluate the omnibus test.

They were specified before the test. Do not use them to tune it: write others for that.
Each has a reference test: an F test on the true basis or, where the effect has a location or a
phase that would be unknown in practice, on the best number of cosines. The effect sizes give that
test a power of 0.6 to 0.95 at level 1e-6 with 500 rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit

ROW_COUNT = 500
SIGNIFICANCE_LEVEL = 1e-6


class Effect(NamedTuple):
    """`draw_cause(rng, n)` draws x and `draw_outcome(rng, x)` draws y; `is_reversed` swaps them."""

    draw_cause: Callable
    draw_outcome: Callable
    reference_test: Callable  # the p-value of (x, y)
    is_reversed: bool = False
    # "numbers", "classes", "labelled column", or "censored times" with y as [time, event].
    data_type: str = "numbers"

    def draw(self, rng, n):
        cause = self.draw_cause(rng, n)
        outcome = self.draw_outcome(rng, cause)
        return (outcome, cause) if self.is_reversed else (cause, outcome)


def compute_f_test_pvalue(response, *terms):
    design = np.column_stack([np.ones(len(response)), *terms])
    coefficients, _, rank, _ = np.linalg.lstsq(design, response)
    residual_sum_of_squares = np.sum((response - design @ coefficients) ** 2)
    df_resid = len(response) - rank
    explained_sum_of_squares = len(response) * np.var(response) - residual_sum_of_squares
    return stats.f.sf(
        explained_sum_of_squares / (rank - 1) / (residual_sum_of_squares / df_resid),
        rank - 1,
        df_resid,
    )


def create_f_test(compute_basis):
    return lambda x, y: compute_f_test_pvalue(y, compute_basis(x))


def create_cosine_basis(term_count):
    def compute_basis(x):
        return np.cos(
            np.pi * np.outer((stats.rankdata(x) - 0.5) / len(x), range(1, term_count + 1))
        )

    return compute_basis


def compute_cox_score_pvalue(x, y):
    latest_first = np.argsort(-y[:, 0])
    x = x[latest_first]
    event = y[latest_first, 1]
    at_risk_counts = np.arange(1, len(x) + 1)
    mean = np.cumsum(x) / at_risk_counts
    mean_square = np.cumsum(x * x) / at_risk_counts
    return stats.chi2.sf((event @ (x - mean)) ** 2 / (event @ (mean_square - mean**2)), 1)


def draw_normal(rng, n):
    return rng.standard_normal(n)


def draw_uniform(rng, n):
    return rng.random(n)


def create_genotype_sampler(frequency):
    return lambda rng, n: rng.binomial(2, frequency, n).astype(float)


def create_label_sampler(*probabilities):
    return lambda rng, n: rng.choice(len(probabilities), n, p=probabilities)


def create_location_model(mean):
    return lambda rng, x: mean(x) + rng.standard_normal(len(x))


def create_scale_model(scale):
    return lambda rng, x: scale(x) * rng.standard_normal(len(x))


def compute_gaussian_bump(x, center, width):
    return np.exp(-(((x - center) / width) ** 2) / 2)


def encode_indicators(codes):
    return codes[:, None] == np.unique(codes)[1:]


def create_survival_model(hazard):
    def draw(rng, x):
        event_time = rng.exponential(1 / hazard(x))
        censoring_time = rng.exponential(2, len(x))
        return np.column_stack(
            [np.minimum(event_time, censoring_time), event_time < censoring_time]
        )

    return draw


EFFECTS = {
    "line": Effect(
        draw_normal, create_location_model(lambda x: 0.27 * x), create_f_test(np.positive)
    ),
    "parabola": Effect(
        draw_normal,
        create_location_model(lambda x: 0.21 * x**2),
        create_f_test(lambda x: np.c_[x, x**2]),
    ),
    "step": Effect(
        draw_normal,
        create_location_model(lambda x: 0.8 * (x > 1)),
        create_f_test(create_cosine_basis(4)),
    ),
    "three waves": Effect(
        draw_uniform,
        create_location_model(lambda x: 0.47 * np.sin(6 * np.pi * x)),
        create_f_test(create_cosine_basis(8)),
    ),
    "recessive allele": Effect(
        create_genotype_sampler(0.2),
        create_location_model(lambda x: 1.5 * (x == 2)),
        create_f_test(lambda x: x == 2),
    ),
    "heterozygotes": Effect(
        create_genotype_sampler(0.45),
        create_location_model(lambda x: 0.58 * (x == 1)),
        create_f_test(lambda x: x == 1),
    ),
    "rising spread": Effect(
        draw_normal,
        create_scale_model(lambda x: np.exp(0.24 * x)),
        lambda x, y: compute_f_test_pvalue(np.abs(y), x),
    ),
    "line in heavy tails": Effect(
        draw_normal,
        lambda rng, x: 0.5 * x + rng.standard_t(1.5, len(x)),
        lambda x, y: stats.spearmanr(x, y).pvalue,
    ),
    "x peaks along y": Effect(
        draw_uniform,
        create_location_model(lambda y: 1.35 * compute_gaussian_bump(y, 0.5, 0.04)),
        lambda x, y: compute_f_test_pvalue(x, create_cosine_basis(14)(y)),
        is_reversed=True,
    ),
    "x waves along y": Effect(
        draw_uniform,
        create_location_model(lambda y: 0.45 * np.sin(4 * np.pi * y)),
        lambda x, y: compute_f_test_pvalue(x, create_cosine_basis(6)(y)),
        is_reversed=True,
    ),
    "marker of a 2% class": Effect(
        create_label_sampler(0.49, 0.49, 0.02),
        create_location_model(lambda y: 2.1 * (y == 2)),
        lambda x, y: compute_f_test_pvalue(x, encode_indicators(y)),
        is_reversed=True,
        data_type="classes",
    ),
    "V": Effect(
        draw_normal, create_location_model(lambda x: 0.44 * np.abs(x)), create_f_test(np.abs)
    ),
    "logarithm of a skewed x": Effect(
        lambda rng, n: rng.lognormal(0, 1.5, n),
        create_location_model(lambda x: 0.18 * np.log(x)),
        create_f_test(np.log),
    ),
    "line in a skewed x": Effect(
        lambda rng, n: rng.exponential(size=n),
        create_location_model(lambda x: 0.27 * x),
        create_f_test(np.positive),
    ),
    "bump": Effect(
        draw_uniform,
        create_location_model(lambda x: 1.1 * compute_gaussian_bump(x, 0.3, 0.06)),
        create_f_test(create_cosine_basis(8)),
    ),
    "dominant allele": Effect(
        create_genotype_sampler(0.3),
        create_location_model(lambda x: 0.53 * (x > 0)),
        create_f_test(lambda x: x > 0),
    ),
    "spread by genotype": Effect(
        create_genotype_sampler(0.3),
        create_scale_model(lambda x: np.exp(0.31 * x)),
        lambda x, y: compute_f_test_pvalue(np.abs(y), x),
    ),
    "counts": Effect(
        draw_normal, lambda rng, x: rng.poisson(np.exp(0.26 * x)) * 1.0, create_f_test(np.positive)
    ),
    "cases at both ends": Effect(
        draw_normal,
        lambda rng, x: 1 * (rng.random(len(x)) < expit(0.46 * x**2 - 1.3)),
        create_f_test(lambda x: np.c_[x, x**2]),
        data_type="classes",
    ),
    "sparse counts by class": Effect(
        create_label_sampler(0.7, 0.3),
        lambda rng, y: rng.poisson(0.1 + 0.24 * y) * 1.0,
        create_f_test(np.positive),
        is_reversed=True,
        data_type="classes",
    ),
    "six labels": Effect(
        create_label_sampler(*[1 / 6] * 6),
        create_location_model(lambda x: 0.27 * np.array([0, 1, -1, 2, -1, -1])[x]),
        create_f_test(encode_indicators),
        data_type="labelled column",
    ),
    "hazard": Effect(
        draw_normal,
        create_survival_model(lambda x: np.exp(0.33 * x)),
        compute_cox_score_pvalue,
        data_type="censored times",
    ),
}
