"""The level and the power of `null="mean"`, and the level of `joint_test`.

The nulls here were specified before the method, and no constant is tuned on them.

    python -m benchmarks.calibration.mean_null [mean] [mean-data] [mean-power] [joint]
"""

import sys
from functools import cache

import numpy as np
from scipy import stats

import mdcscreen as ms
from benchmarks.calibration import nulls
from benchmarks.harness.tables import (
    create_rng,
    format_power_comparison,
    format_rejection_ratios,
    print_tables,
)

MAX_RATIO_BY_LEVEL = {0.05: np.inf, 0.001: np.inf, 0.0001: 3}
NORMAL = stats.norm()
UNIFORM = stats.uniform(-(3**0.5), 12**0.5)
EXPONENTIAL = stats.expon()


def create_heteroscedastic_null(column_distribution, error_scale, error_distribution):
    """Model y = error_scale(x) ε, where ε has mean or tau-quantile 0. Columns are drawn given y."""

    @cache
    def build_population(tau):
        """Sort a grid of 1,024² pairs (x, y) by y, and give each run of 32 its mean y."""
        x = nulls.compute_quantile_grid(column_distribution, 1024)
        epsilon = nulls.compute_quantile_grid(error_distribution, 1024)
        y = np.outer(
            error_scale(x),
            epsilon - (epsilon.mean() if tau is None else error_distribution.ppf(tau)),
        )
        order = np.lexsort([create_rng("ties").random(y.size), y.ravel()]).reshape(-1, 32)
        return x[order // len(epsilon)], y.ravel()[order].mean(axis=1)

    def draw(rng, n, p, tau=None):
        x, y = build_population(tau)
        row_indices = rng.integers(len(y), size=n)
        pair_indices = rng.integers(32, size=(n, p), dtype=np.int8)
        return {
            "X": np.take_along_axis(x[row_indices], pair_indices, axis=1),
            "y": y[row_indices],
            "tau": tau,
        }

    return draw


def draw_latent_factor(rng, n, p, tau=None):
    factor = rng.normal(size=n)
    errors = rng.exponential(size=n) - (1 if tau is None else EXPONENTIAL.ppf(tau))
    X = 0.8 * factor[:, None] + 0.6 * rng.normal(size=(n, p))
    return {"X": X, "y": np.exp(factor) * errors, "tau": tau}


NULLS = {
    "uniform x, spread 2 + x, exponential": create_heteroscedastic_null(
        UNIFORM, lambda x: 2 + x, EXPONENTIAL
    ),
    "normal x, spread abs(x), gamma(2)": create_heteroscedastic_null(
        NORMAL, np.abs, stats.gamma(2)
    ),
    "normal x, spread 4 times as large above 1, exponential": create_heteroscedastic_null(
        NORMAL, lambda x: 1 + 3 * (x > 1), EXPONENTIAL
    ),
    "normal x, spread 1 / (1 + x²), exponential": create_heteroscedastic_null(
        NORMAL, lambda x: 1 / (1 + x * x), EXPONENTIAL
    ),
    "t(5) x, spread 1 + x², Laplace": create_heteroscedastic_null(
        stats.t(5), lambda x: 1 + x * x, stats.laplace()
    ),
    "gamma(2) x, spread x, normal": create_heteroscedastic_null(
        stats.gamma(2), lambda x: x, NORMAL
    ),
    "log-normal x, spread √x, skewed left": create_heteroscedastic_null(
        stats.lognorm(1), np.sqrt, stats.gumbel_l()
    ),
    "allele of 20%, spread 2ˣ, exponential": create_heteroscedastic_null(
        stats.binom(2, 0.2), np.exp2, EXPONENTIAL
    ),
    "counts, spread 1 + x, uniform": create_heteroscedastic_null(
        stats.poisson(0.7), lambda x: 1 + x, UNIFORM
    ),
    "columns loading 0.8 on f, spread exp(f), exponential": draw_latent_factor,
}
draw_skewed = create_heteroscedastic_null(UNIFORM, np.exp, EXPONENTIAL)


def draw_multiple_responses(rng, n, p):
    data = draw_skewed(rng, n, p)
    return data | {"y": np.column_stack([data["y"], rng.normal(size=n), rng.gamma(2, size=n)])}


def draw_with_covariate(rng, n, p, tau=None):
    data = draw_skewed(rng, n, p, tau)
    z = rng.uniform(-1, 1, n)
    return data | {"y": data["y"] + 2 * z, "covariates": z}


def draw_confounded(rng, n, p):
    z = rng.normal(size=n)
    y = z + np.exp(z / 2) * (rng.exponential(size=n) - 1)
    return {"X": z[:, None] + rng.normal(size=(n, p)), "y": y, "covariates": z}


def draw_missing_values(rng, n, p):
    data = draw_skewed(rng, n, p)
    return data | {"X": np.where(rng.random((n, p)) < 0.3, np.nan, data["X"])}


def draw_categorical_columns(rng, n, p):

    data = draw_skewed(rng, n, p)
    codes = np.digitize(data["X"], [-1, 0, 0.6, 1.2]).astype(float)
    return data | {"X": nulls.create_categorical_dataset(codes, dict.fromkeys(range(p), 5))}


def draw_feature_groups(rng, n, p):
    data = draw_skewed(rng, n, p)
    X = np.stack([data["X"], *rng.normal(size=(2, n, p))], axis=2).reshape(n, -1)
    return data | {"X": X, "feature_groups": np.arange(3 * p) // 3}


OTHER_DATA = {
    "three responses": draw_multiple_responses,
    "a covariate": draw_with_covariate,
    "a covariate, 0.25 quantile": lambda rng, n, p: draw_with_covariate(rng, n, p, 0.25),
    "a covariate that moves the columns and the spread": draw_confounded,
    "30% missing values": draw_missing_values,
    "five labels": draw_categorical_columns,
    "groups of three": draw_feature_groups,
}


def simulate_rejection_ratios(name, draw, *draw_arguments, run_count=1000, method="mdc"):
    rng = create_rng(name, draw_arguments, method)
    options = {"null": "mean", "pvalues": True, "n_jobs": 1}
    pvalues = [
        ms.screen(**draw(rng, *draw_arguments), method=method, **options).pvalues
        for _ in range(run_count)
    ]
    return format_rejection_ratios(np.array(pvalues), MAX_RATIO_BY_LEVEL)


def tabulate_level():
    """The mean null: rejection rate over nominal at 0.05 / 0.001 / 0.0001, of 200,000 tests"""
    yield "Column, spread and errors", "n = 40", "n = 150", "n = 600", "sis, 150", "tau 0.25, 150"
    for name, draw in NULLS.items():
        cells = [simulate_rejection_ratios(name, draw, n, 200) for n in (40, 150, 600)]
        cells += (
            simulate_rejection_ratios(name, draw, 150, 200, method="sis"),
            simulate_rejection_ratios(name, draw, 150, 200, 0.25),
        )
        yield name, *cells


def tabulate_other_data():
    """The same for other kinds of data, with exponential errors of unequal variance, n = 150"""
    yield "Data", "mdc"
    for name, draw in OTHER_DATA.items():
        run_count = 500 if draw is draw_feature_groups else 1000  # groups are slow
        p = 40 if draw is draw_feature_groups else 200
        yield name, simulate_rejection_ratios(name, draw, 150, p, run_count=run_count)


# The column, the errors, the effect times √n, and tau. The first five were used in development.
EFFECTS = {
    "line": (NORMAL, NORMAL, lambda x: 2.2 * x, None),
    "line, 0.75 quantile": (NORMAL, NORMAL, lambda x: 3 * x, 0.75),
    "sin 2x": (NORMAL, NORMAL, lambda x: 4 * np.sin(2 * x), None),
    "step": (NORMAL, NORMAL, lambda x: 4.4 * (x > 0), None),
    "x²": (NORMAL, NORMAL, lambda x: 3.5 * x * x, None),
    "abs(x), uniform x": (UNIFORM, NORMAL, lambda x: 8 * np.abs(x), None),
    "hinge at 0": (NORMAL, NORMAL, lambda x: 4.5 * np.maximum(x, 0), None),
    "line, gamma(4) x": (stats.gamma(4), NORMAL, lambda x: 1.3 * x, None),
    "line, exponential errors": (NORMAL, EXPONENTIAL, lambda x: 2.5 * x, None),
    "tanh x, t(5) errors, median": (UNIFORM, stats.t(5), lambda x: 5 * np.tanh(x), 0.5),
}


def tabulate_power():
    """The mean null's power at 0.05, beside a permutation test of MDC"""
    yield "Effect", "n", "Permutation", "Mean null", "Ratio"
    for name, (column_distribution, error_distribution, effect, tau) in EFFECTS.items():
        for n in 100, 500:
            rng = create_rng(name, n)
            rejections = []
            columns = column_distribution.rvs((600, n), random_state=rng)
            noise_by_run = error_distribution.rvs((600, n), random_state=rng)
            for x, noise in zip(columns, noise_by_run, strict=True):
                y = effect(x) / np.sqrt(n) + noise
                our_pvalue = ms.screen(x[:, None], y, tau=tau, pvalues=True, null="mean").pvalues[0]
                transformed_y = y if tau is None else 1.0 * (y > np.quantile(y, tau))
                rejections.append(
                    [compute_permutation_pvalue(rng, x, transformed_y) <= 0.05, our_pvalue <= 0.05]
                )
            yield name, n, *format_power_comparison(rejections, lower_limit=0.8)


def compute_permutation_pvalue(rng, x, y, permutation_count=199):
    centered_y = (y - y.mean())[np.argsort(x)]
    permuted_y = np.vstack(
        [centered_y, rng.permuted(np.tile(centered_y, (permutation_count, 1)), axis=1)]
    )
    statistics = np.sum(permuted_y.cumsum(axis=1)[:, :-1] ** 2 * np.diff(np.sort(x)), axis=1)
    return np.mean(statistics >= statistics[0])


# The columns, their correlation, the error scale given the first column, and the errors.
JOINT_NULLS = {
    "one column": (1, 0, np.ones_like, NORMAL),
    "one column, spread 1 + abs(x)": (1, 0, lambda x: 1 + np.abs(x), NORMAL),
    "one column, spread exp(x/2), exponential": (1, 0, lambda x: np.exp(x / 2), EXPONENTIAL),
    "20 columns correlated 0.7": (20, 0.7, np.ones_like, NORMAL),
    "the same, spread exp(x/2), gamma(2)": (20, 0.7, lambda x: np.exp(x / 2), stats.gamma(2)),
    "100 independent columns, spread abs(x)": (100, 0, np.abs, NORMAL),
}


def tabulate_joint_test():
    """`joint_test`: rejection rate over nominal at 0.05 / 0.01 / 0.001, of 10,000 tests, n = 60"""
    yield "Data", "Rate"
    for name, (p, rho, error_scale, error_distribution) in JOINT_NULLS.items():
        rng = create_rng(name)
        pvalues = []
        for noise in (
            error_distribution.rvs((10_000, 60), random_state=rng) - error_distribution.mean()
        ):
            X = rho**0.5 * rng.normal(size=(60, 1)) + (1 - rho) ** 0.5 * rng.normal(size=(60, p))
            pvalues.append([ms.joint_test(X, error_scale(X[:, 0]) * noise).pvalue])
        yield name, format_rejection_ratios(np.array(pvalues), {0.05: 1.3, 0.01: 1.5, 0.001: 2})


TABLES = {
    "mean": [tabulate_level],
    "mean-data": [tabulate_other_data],
    "mean-power": [tabulate_power],
    "joint": [tabulate_joint_test],
}

if __name__ == "__main__":
    sys.exit(print_tables(TABLES, sys.argv[1:]))
