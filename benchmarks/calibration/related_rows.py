"""The type I error rate with `subjects` and `kinship`, if the response's model is misspecified.

Rows belong to 50 families of 6, and each column is correlated with the two covariates.

    python -m benchmarks.calibration.related_rows [related-rows]
"""

import sys
from functools import partial

import numpy as np
from scipy import special

from benchmarks.calibration.subjects import (
    create_balanced_subjects,
    draw_clustered,
    tabulate_method_levels,
)
from benchmarks.harness.tables import print_tables

FAMILIES = create_balanced_subjects(50, 6)
OPTIONS = {"subjects": FAMILIES, "kinship": np.equal.outer(FAMILIES, FAMILIES) * 1.0}


def draw_count_response(rng, X, a, b, errors):
    return rng.poisson(np.exp(X / 2)) * 1.0, rng.poisson(np.exp(0.7 * a + errors / 2)) * 1.0


def draw_interaction(rng, X, a, b, errors):
    return X, a + a * b + errors


def draw_missingness_by_response(rng, X, a, b, errors):
    y = a + errors
    is_missing = rng.random(X.shape) < special.expit(1.5 * y - 1)[:, None]
    return np.where(is_missing, np.nan, X), y


NULLS = {
    "a count response": draw_count_response,
    "two covariates interact": draw_interaction,
    "missingness depends on y": draw_missingness_by_response,
}


def draw_families(rng, p, draw_null, option_name):
    a, b, errors = draw_clustered(rng, FAMILIES, 3).T
    X = 0.6 * (a + b)[:, None] + draw_clustered(rng, FAMILIES, p)
    X, y = draw_null(rng, X, a, b, errors)
    covariates = np.column_stack([a, b])
    return {"X": X, "y": y, "covariates": covariates, option_name: OPTIONS[option_name]}


def tabulate_level(run_count=200, p=100, **options):
    """Related rows and a misspecified model: rejections over nominal at 0.01 / 0.001"""
    draws_by_name = {
        f"`{option_name}`, {name}": partial(draw_families, draw_null=draw, option_name=option_name)
        for option_name in OPTIONS
        for name, draw in NULLS.items()
    }
    yield from tabulate_method_levels(draws_by_name, run_count, p, **options)


TABLES = {"related-rows": [tabulate_level]}

if __name__ == "__main__":
    sys.exit(print_tables(TABLES, sys.argv[1:]))
