"""Held-out models that evaluate the adaptive method.

They were specified before it was tuned. Do not use them to tune it: write others for that. Each
takes a generator and returns X, y and the indices of the active columns. A model's key in the
dictionaries below determines its seeds. In each model, x[k] is the k-th active column, and z[k] is
that column standardised.
"""

import csv
import gzip
from functools import cache

import numpy as np
from scipy.special import expit, ndtr, ndtri

COLUMN_COUNT = 1000


def draw_block_correlated(rng, n, block_width, rho):
    """Draw standard normal columns, with correlation `rho` within blocks of `block_width`."""
    block_factors = np.repeat(
        rng.standard_normal((n, COLUMN_COUNT // block_width)), block_width, axis=1
    )
    return np.sqrt(rho) * block_factors + np.sqrt(1 - rho) * rng.standard_normal((n, COLUMN_COUNT))


def choose_active_columns(rng, X, active_count):
    """Choose columns at random. Return their indices, and their values as [column, row]."""
    active_indices = rng.choice(X.shape[1], active_count, replace=False)
    return active_indices, X[:, active_indices].T.astype(float)


def standardize(values):
    """Standardise along the last axis."""
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / np.maximum(centred.std(axis=-1, keepdims=True), 1e-12)


def add_noise(rng, signal, r_squared):
    """Add normal noise, so that `signal` explains the fraction `r_squared` of the variance."""
    return standardize(signal) + np.sqrt(1 / r_squared - 1) * rng.standard_normal(len(signal))


def draw_skewed_columns(rng):
    X = np.exp(draw_block_correlated(rng, 150, 10, 0.3))
    active_indices, x = choose_active_columns(rng, X, 6)
    terms = standardize(
        np.array([x[0], -x[1], np.log(x[2]), -np.sqrt(x[3]), x[4] / (1 + x[4]), x[5]])
    )
    return X, add_noise(rng, terms.sum(axis=0), 0.7), active_indices


def draw_rating_scales(rng):
    X = np.digitize(draw_block_correlated(rng, 200, 20, 0.4), [-1.5, -0.7, 0.1, 1.0])
    active_indices, x = choose_active_columns(rng, X, 6)
    terms = [x[0], -x[1], x[2] == 4, np.abs(x[3] - 2), x[4] >= 2, -np.minimum(x[5], 3)]
    return X, add_noise(rng, standardize(np.array(terms, float)).sum(axis=0), 0.6), active_indices


def draw_sparse_counts(rng):
    depth = rng.lognormal(0, 0.4, (300, 1))
    X = rng.poisson(
        depth * rng.uniform(0.15, 1.5, COLUMN_COUNT) * rng.gamma(1, 1, (300, COLUMN_COUNT))
    )
    active_indices, x = choose_active_columns(rng, X, 8)
    signs = np.array([1, 1, 1, 1, 1, -1, -1, -1])
    return X, add_noise(rng, signs @ standardize(np.log1p(x)), 0.5), active_indices


def draw_genotypes(rng):
    thresholds = ndtri(rng.uniform(0.1, 0.5, COLUMN_COUNT))
    X = sum(
        (draw_block_correlated(rng, 400, 10, 0.7) < thresholds).astype(np.int8) for _ in range(2)
    )
    active_indices, x = choose_active_columns(rng, X, 8)
    terms = np.array([*x[:5], x[5] > 0, x[6] > 0, x[7] == 2], float)
    return X, add_noise(rng, rng.choice([-1, 1], 8) @ standardize(terms), 0.4), active_indices


def draw_binary_response(rng):
    X = draw_block_correlated(rng, 300, 5, 0.5)
    active_indices, x = choose_active_columns(rng, X, 6)
    log_odds = (
        1.5 * x[0] - 1.2 * x[1] + x[2] - 0.8 * x[3] + 1.5 * np.abs(x[4]) + 2 * (x[5] > 0.5) - 2.5
    )
    return X, (rng.random(300) < expit(log_odds)).astype(float), active_indices


def draw_count_response(rng):
    X = draw_block_correlated(rng, 200, 10, 0.3)
    active_indices, x = choose_active_columns(rng, X, 5)
    mean = np.exp(0.6 * x[0] - 0.5 * x[1] + 0.4 * x[2] + 0.6 * np.tanh(2 * x[3]) - 0.3 * x[4] ** 2)
    return X, rng.negative_binomial(4, 4 / (4 + mean)).astype(float), active_indices


def draw_outlying_responses(rng):
    X = draw_block_correlated(rng, 150, 10, 0.3)
    active_indices, x = choose_active_columns(rng, X, 5)
    y = add_noise(rng, np.array([1.5, -1.2, 1, -0.8, 0.7]) @ x, 0.75)
    return X, np.where(rng.random(150) < 0.1, rng.normal(5, 15, 150), y), active_indices


def draw_outlying_cells(rng):
    X = draw_block_correlated(rng, 150, 10, 0.3)
    active_indices, x = choose_active_columns(rng, X, 5)
    y = add_noise(rng, np.array([1, -1, 1, -1, 1]) @ x, 0.6)
    return np.where(rng.random(X.shape) < 0.03, rng.normal(0, 15, X.shape), X), y, active_indices


def draw_interactions_with_main_effects(rng):
    X = draw_block_correlated(rng, 200, 5, 0.3)
    active_indices, x = choose_active_columns(rng, X, 5)
    signal = x[0] + 0.5 * x[1] + x[0] * x[1] + 0.7 * x[2] + 2 * (x[3] > 0) * (x[4] > 0)
    return X, add_noise(rng, signal, 0.75), active_indices


def draw_pure_interactions(rng):
    X = draw_block_correlated(rng, 300, 5, 0.3)
    active_indices, x = choose_active_columns(rng, X, 4)
    return X, add_noise(rng, x[0] * x[1] + x[2] * x[3], 0.8), active_indices


def draw_many_weak_effects(rng):
    X = draw_block_correlated(rng, 300, 10, 0.2)
    active_indices, x = choose_active_columns(rng, X, 20)
    return X, add_noise(rng, rng.choice([-1, 1], 20) @ x, 0.7), active_indices


def draw_hidden_factors(rng):
    X = rng.standard_normal((150, 4)) @ rng.normal(0, 0.6, (4, COLUMN_COUNT)) + rng.standard_normal(
        (150, COLUMN_COUNT)
    )
    active_indices, x = choose_active_columns(rng, X, 5)
    return X, add_noise(rng, np.array([1, 1, -1, 0.8, -0.6]) @ x, 0.75), active_indices


def draw_saturating_index(rng):
    X = ndtr(draw_block_correlated(rng, 150, 10, 0.3))
    active_indices, x = choose_active_columns(rng, X, 6)
    index = standardize(np.array([3, -2.5, 2, 2, -1.5, 1.5]) @ x)
    return X, expit(2 * index) * rng.gamma(12, 1 / 12, 150), active_indices


def draw_weak_linear_small_sample(rng):
    X = draw_block_correlated(rng, 80, 10, 0.2)
    active_indices, x = choose_active_columns(rng, X, 4)
    return X, add_noise(rng, x.sum(axis=0), 0.45), active_indices


SIMULATED = {
    "skewed_columns": draw_skewed_columns,
    "rating_scales": draw_rating_scales,
    "sparse_counts": draw_sparse_counts,
    "genotypes": draw_genotypes,
    "binary_response": draw_binary_response,
    "count_response": draw_count_response,
    "outlying_responses": draw_outlying_responses,
    "outlying_cells": draw_outlying_cells,
    "interactions_with_main_effects": draw_interactions_with_main_effects,
    "pure_interactions": draw_pure_interactions,
    "many_weak_effects": draw_many_weak_effects,
    "hidden_factors": draw_hidden_factors,
    "saturating_index": draw_saturating_index,
    "weak_linear_small_sample": draw_weak_linear_small_sample,
}


@cache
def read_table(path, response_count=1):
    """Read the numbers of a CSV file, without its header and its leading responses."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        return np.array([row[response_count:] for row in csv.reader(lines)][1:], dtype=float)


@cache
def read_mouse_genotypes(data_directory):
    from bed_reader import open_bed

    bed_path = data_directory / "plink" / "mouse_hs1940.bed"
    X = open_bed(bed_path, iid_count=1940, sid_count=12226).read(dtype="float32")
    frequency = np.nanmean(X, axis=0) / 2
    return np.nan_to_num(X[:, np.abs(frequency - 0.5) < 0.4])


def sample_columns(rng, X):
    return X[:, rng.choice(X.shape[1], min(COLUMN_COUNT, X.shape[1]), replace=False)]


def draw_rat_eye_linear(rng, data_directory):
    X = sample_columns(rng, read_table(data_directory / "rat_eye_full.csv.gz"))
    active_indices, x = choose_active_columns(rng, X, 4)
    return X, add_noise(rng, np.array([1, -1, 1, -1]) @ standardize(x), 0.75), active_indices


def draw_riboflavin_linear(rng, data_directory):
    X = sample_columns(rng, read_table(data_directory / "riboflavin.csv.gz"))
    active_indices, x = choose_active_columns(rng, X, 3)
    return X, add_noise(rng, standardize(x).sum(axis=0), 0.75), active_indices


def draw_lymphoma_curved(rng, data_directory):
    X = sample_columns(rng, read_table(data_directory / "dlbcl.csv.gz", 2))
    active_indices, x = choose_active_columns(rng, X, 5)
    z = standardize(x)
    terms = np.array([z[0], np.abs(z[1]), np.tanh(2 * z[2]), np.maximum(z[3], 0), np.cos(2 * z[4])])
    return X, add_noise(rng, standardize(terms).sum(axis=0), 0.65), active_indices


def draw_lymphoma_spread(rng, data_directory):
    X = sample_columns(rng, read_table(data_directory / "dlbcl.csv.gz", 2))
    active_indices, x = choose_active_columns(rng, X, 5)
    z = standardize(x)
    error_scale = np.exp(0.8 * (np.tanh(z[3]) - np.tanh(z[4])))
    return (
        X,
        z[0] - 0.8 * z[1] + 0.6 * z[2] + error_scale * rng.standard_normal(len(X)),
        active_indices,
    )


def draw_tumours_binary(rng, data_directory):
    X = sample_columns(rng, read_table(data_directory / "srbct.csv"))
    active_indices, x = choose_active_columns(rng, X, 3)
    risk = add_noise(rng, np.array([1, 1, -1]) @ standardize(x), 0.85)
    return X, (risk > np.median(risk)).astype(float), active_indices


def draw_leukemia_heavy_tails(rng, data_directory):
    parts = [read_table(data_directory / f"leukemia_{part}.csv") for part in ("train", "test")]
    X = sample_columns(rng, np.vstack(parts))
    active_indices, x = choose_active_columns(rng, X, 3)
    return (
        X,
        np.array([1, -1, 1]) @ standardize(x) + 0.6 * rng.standard_t(3, len(X)),
        active_indices,
    )


def draw_mouse_additive(rng, data_directory):
    X = sample_columns(rng, read_mouse_genotypes(data_directory))[
        rng.choice(1940, 400, replace=False)
    ]
    active_indices, x = choose_active_columns(rng, X, 6)
    return X, add_noise(rng, rng.choice([-1, 1], 6) @ standardize(x), 0.4), active_indices


PLANTED = {
    "rat_eye_linear": draw_rat_eye_linear,
    "riboflavin_linear": draw_riboflavin_linear,
    "lymphoma_curved": draw_lymphoma_curved,
    "lymphoma_spread": draw_lymphoma_spread,
    "tumours_binary": draw_tumours_binary,
    "leukemia_heavy_tails": draw_leukemia_heavy_tails,
    "mouse_additive": draw_mouse_additive,
}


# For `kinship`: three to five effects in all of a study's columns, at a signal-to-noise ratio of 4.
MONOTONE_SHAPES = [lambda z: np.tanh(1.5 * z), lambda z: np.maximum(z, -0.3), lambda z: np.cbrt(z)]
MIXED_SHAPES = [
    np.abs,
    lambda z: np.exp(-(z**2)),
    lambda z: np.maximum(z, -z / 2),
    *MONOTONE_SHAPES,
]


def create_full_width_model(file_name, column_step, shapes):
    def draw(rng, data_directory):
        X = read_table(data_directory / file_name)[:, ::column_step]
        active_indices, x = choose_active_columns(rng, X, rng.integers(3, 6))
        terms = standardize(
            np.array([shapes[rng.integers(len(shapes))](z) for z in standardize(x)])
        )
        return X, add_noise(rng, rng.choice([-1, 1], len(x)) @ terms, 0.8), active_indices

    return draw


FULL_WIDTH = {
    f"{study}, {shape_label}": create_full_width_model(file_name, column_step, shapes)
    for study, file_name, column_step in [
        ("rat eye (every fourth)", "rat_eye_full.csv.gz", 4),
        ("riboflavin", "riboflavin.csv.gz", 1),
    ]
    for shape_label, shapes in [
        ("monotone", MONOTONE_SHAPES),
        ("half of them turning", MIXED_SHAPES),
    ]
}
