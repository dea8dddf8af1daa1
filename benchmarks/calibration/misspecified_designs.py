"""Null designs in which the response does not follow the null model that `screen` fits.

Each design takes (rng, column_count) and returns the arguments of `screen`. Given the covariates,
every column is independent of the response. `DEVELOPMENT` guided the design of the second stage.
`HELD_OUT` and `REAL` were written before it, and set none of its constants.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, special, stats


def draw_correlated_columns(rng, covariates, column_count, noise_scale=1.0):
    """Draw columns that are linear in the standardized covariates, plus normal noise."""
    standardized = stats.zscore(covariates)
    slopes = rng.normal(0.6, 0.2, (covariates.shape[1], column_count))
    noise = rng.standard_normal((len(covariates), column_count))
    return standardized @ slopes + noise_scale * noise


def draw_count_columns(rng, log_rates, column_count):
    """Draw Poisson columns, each with its own multiple of the rows' rates."""
    rates = np.exp(log_rates[:, None] + rng.uniform(-1, 1, column_count))
    return rng.poisson(rates).astype(np.float64)


def draw_genotype_columns(rng, ancestry, column_count):
    """Draw allele counts whose log odds are linear in `ancestry`."""
    intercepts = rng.uniform(-3.5, 0, column_count)
    frequencies = special.expit(intercepts + np.outer(ancestry, rng.normal(0.5, 0.3, column_count)))
    return rng.binomial(2, frequencies).astype(np.int8)


def create_design(compute_response, covariate_count, row_count=500, noise_scale=1.0):
    """Create a design with normal covariates. `compute_response` takes (rng, *covariates)."""

    def draw_design(rng, column_count):
        Z = rng.standard_normal((row_count, covariate_count))
        response = compute_response(rng, *Z.T)
        response = response if isinstance(response, dict) else {"y": response}
        X = draw_correlated_columns(rng, Z, column_count, noise_scale)
        return {"X": X, "covariates": Z} | response

    return draw_design


def add_noise(rng, mean):
    return mean + rng.standard_normal(len(mean))


def draw_classes(rng, log_odds):
    return rng.random(len(log_odds)) < special.expit(log_odds)


def draw_survival_times(rng, log_time):
    event_time = np.exp(add_noise(rng, log_time))
    censoring_time = rng.exponential(3, len(log_time))
    return {"y": np.minimum(event_time, censoring_time), "event": event_time <= censoring_time}


def draw_poisson(rng, column_count):
    z = rng.standard_normal(500)
    X = rng.poisson(np.exp(z[:, None] - 1), (500, column_count)) * 1.0
    return {"X": X, "y": rng.poisson(np.exp(z - 1)) * 1.0, "covariates": z}


def draw_zero_inflated(rng, column_count):
    z = rng.standard_normal(500)
    X = rng.poisson(np.exp(z[:, None] - 1.5), (500, column_count)) * 1.0
    y = draw_classes(rng, 2 * z - 1.5) * rng.lognormal(size=500)
    return {"X": X, "y": y, "covariates": z}


def draw_missing_by_response(rng, column_count):
    data = create_design(add_noise, 1)(rng, column_count)
    missing_probability = np.where(data["y"] > 0.5, 0.5, 0.05)[:, None]
    data["X"][rng.random(data["X"].shape) < missing_probability] = np.nan
    return data


DEVELOPMENT = {
    "normal errors": create_design(add_noise, 1),
    "maximum of three covariates": create_design(
        lambda rng, *z: add_noise(rng, 1.5 * np.max(z, axis=0)), 3
    ),
    "product of two covariates": create_design(lambda rng, a, b, c: add_noise(rng, a + a * c), 3),
    "Poisson response and columns": draw_poisson,
    "zero-inflated response": draw_zero_inflated,
    "ordinal response": create_design(
        lambda rng, z: 1.0 * np.digitize(add_noise(rng, z), [-1, 0, 1, 2]), 1
    ),
    "ordinal response, columns close to the covariate": create_design(
        lambda rng, z: 1.0 * np.digitize(1.5 * z + rng.logistic(size=len(z)), [0, 1.5, 3]),
        1,
        noise_scale=0.3,
    ),
    "missingness depends on y": draw_missing_by_response,
    "response at a floor": create_design(lambda rng, z: np.maximum(add_noise(rng, 2 * z), 0), 1),
    "log-normal response": create_design(lambda rng, z: np.exp(add_noise(rng, 0.7 * z)), 1),
    "two classes": create_design(lambda rng, z: draw_classes(rng, 1.5 * z - 2), 1),
}


def draw_negative_binomial(rng, column_count):
    log_depth = rng.normal(0, 0.7, 400)
    batch = rng.integers(4, size=400)
    mean = np.exp(0.5 + log_depth + 0.4 * batch)
    return {
        "X": sparse.csc_array(draw_count_columns(rng, log_depth - 1.5, column_count)),
        "y": rng.negative_binomial(2, 2 / (2 + mean)) * 1.0,
        "covariates": pd.DataFrame({"log_depth": log_depth, "batch": batch.astype(str)}),
    }


def draw_sex_by_age(rng, column_count):
    """Both the response and the columns have a slope in age that differs by sex."""
    age = rng.uniform(-1.7, 1.7, 300)
    is_male = rng.random(300) < 0.45
    Z = np.column_stack([age, is_male, age * is_male])
    return {
        "X": draw_correlated_columns(rng, Z, column_count),
        "y": add_noise(rng, 0.3 * age + 1.2 * age * is_male),
        "covariates": pd.DataFrame({"age": age, "sex": np.where(is_male, "male", "female")}),
    }


def draw_stratified_genotypes(rng, column_count):
    Z = rng.standard_normal((1500, 3))
    y = rng.gamma(2, np.exp(0.5 * Z[:, 0] + 0.4 * Z[:, 1]))
    return {"X": draw_genotype_columns(rng, Z[:, 0], column_count), "y": y, "covariates": Z}


def draw_missing_by_class(rng, column_count):
    data = create_design(lambda rng, a, b: draw_classes(rng, a - b), 2, 400)(rng, column_count)
    missing_probability = special.expit(data["covariates"][:, 0] + 1.5 * data["y"] - 2)[:, None]
    data["X"][rng.random(data["X"].shape) < missing_probability] = np.nan
    return data


HELD_OUT = {
    "negative binomial response, sparse counts": draw_negative_binomial,
    "slope in age differs by sex, in columns too": draw_sex_by_age,
    "gamma response, stratified genotypes": draw_stratified_genotypes,
    "distance from the origin": create_design(
        lambda rng, a, b: add_noise(rng, 2 * np.hypot(a, b)), 2, 1000
    ),
    "threshold in two covariates": create_design(
        lambda rng, a, b: add_noise(rng, 2.0 * ((a > 0) & (b > 0))), 2, 300
    ),
    "proportion near its bounds": create_design(
        lambda rng, a, b: rng.binomial(6, special.expit(2 * a + b + 1)) / 6, 2, 300
    ),
    "product, 80 rows": create_design(lambda rng, a, b: add_noise(rng, a + a * b), 2, 80),
    "classes with a product": create_design(
        lambda rng, a, b: draw_classes(rng, a + 1.5 * a * b - 1), 2
    ),
    "three ordered classes": create_design(
        lambda rng, a, b: np.digitize(add_noise(rng, a + b), [-0.7, 0.9]).astype(str), 2
    ),
    "log-normal survival times with a product": create_design(
        lambda rng, a, b: draw_survival_times(rng, 0.7 * a + 0.6 * a * b), 2
    ),
    "missingness depends on the class and a covariate": draw_missing_by_class,
}


@cache
def read_reference_table(name):
    return pd.read_csv(Path(os.environ["MDCSCREEN_REFERENCE_DATA"], "data", name))


@cache
def read_cell_counts():
    """Return each cell's log depth, and the counts of the genes that are detected in 10% to 90%."""
    import anndata

    path = Path(os.environ["MDCSCREEN_REFERENCE_DATA"], "data", "pbmc_counts.h5ad")
    counts = anndata.read_h5ad(path).X.toarray()
    detection_rates = (counts > 0).mean(axis=0)
    return np.log(counts.sum(axis=1)), counts[:, np.abs(detection_rates - 0.5) < 0.4]


def create_table_design(name, response_name, covariate_names, row_count):
    """Create a design from a random sample of a real table's rows, with simulated columns."""

    def draw_design(rng, column_count):
        table = read_reference_table(name).sample(row_count, random_state=rng)
        covariates = table[covariate_names].reset_index(drop=True)
        numbers = pd.get_dummies(covariates, drop_first=True).to_numpy(np.float64)
        X = draw_correlated_columns(rng, numbers[:, np.ptp(numbers, axis=0) > 0], column_count)
        return {"X": X, "y": table[response_name].to_numpy(), "covariates": covariates}

    return draw_design


def draw_real_gene(rng, column_count):
    log_depth, counts = read_cell_counts()
    rows = rng.choice(len(counts), 1000, replace=False)
    X = draw_count_columns(rng, log_depth[rows] - log_depth.mean() - 1, column_count)
    y = counts[rows, rng.integers(counts.shape[1])].astype(np.float64)
    return {"X": sparse.csc_array(X), "y": y, "covariates": log_depth[rows]}


REAL = {
    "Ames: price given area, quality and year": create_table_design(
        "ames.csv.gz", "SalePrice", ["Gr Liv Area", "Overall Qual", "Year Built"], 1000
    ),
    "bikeshare: riders given hour, temperature and working day": create_table_design(
        "bikeshare.csv", "bikers", ["hr", "temp", "workingday"], 1000
    ),
    "credit: balance given income, limit and student": create_table_design(
        "credit.csv", "Balance", ["Income", "Limit", "Student"], 300
    ),
    "PBMC: one gene given depth": draw_real_gene,
}
