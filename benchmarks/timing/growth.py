"""Ten times the rows, levels, classes or responses."""

from functools import partial

import numpy as np

import mdcscreen as ms
from benchmarks.harness.measurement import measure_best_time, measure_peak_megabytes
from benchmarks.harness.timing_row import TimingRow
from benchmarks.harness.workloads import draw_normal_data

COLUMN_COUNT = 64
# Sorting and cache misses make the time grow faster than the tenfold increase in size.
MAX_TIME_RATIO = 20


def create_labels(n, level_count):
    return np.array([f"batch {level}" for level in range(level_count)], object)[
        np.arange(n) * 7919 % level_count
    ]


def create_row_cases(n):
    X, y = draw_normal_data(n, COLUMN_COUNT)
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n, 3))
    base_options = {"X": X, "y": y, "pvalues": True}
    event = rng.random(n) < 0.7
    return {
        "three covariates": base_options | {"covariates": z},
        "`tau` and three covariates": base_options | {"tau": 0.75, "covariates": z},
        "`event` and three covariates": base_options
        | {"y": np.exp(y), "event": event, "covariates": z},
        "two classes and three covariates": base_options | {"y": y > 2, "covariates": z},
        "the mean null": base_options | {"null": "mean"},
        "subjects of 20 rows": base_options | {"subjects": np.arange(n) // 20},
        "the omnibus test": base_options | {"method": "omnibus"},
        "`NoiseFloor`": {"X": X[:, :8], "y": y, "keep": ms.NoiseFloor(), "rng": 0},
        "the adaptive method": {"X": X, "y": y, "method": "adaptive"},
        "`iterate`": {"X": X, "y": y, "iterate": True},
    }


def create_level_cases(level_count):
    X, y = draw_normal_data(60_000, COLUMN_COUNT)
    base_options = {
        "X": X,
        "y": y,
        "pvalues": True,
        "covariates": create_labels(len(y), level_count),
    }
    return {
        "a covariate's levels": base_options,
        "the same with `tau`": base_options | {"tau": 0.75},
        "the same with DC-SIS": base_options | {"method": "dc", "pvalues": False},
        "the same with the adaptive method": base_options
        | {"method": "adaptive", "pvalues": False},
        "the same with two classes": base_options | {"y": y > 2},
        "the same with `event`": base_options | {"y": np.exp(y), "event": y % 0.1 < 0.07},
    }


def create_response_cases(response_count):
    X, _ = draw_normal_data(2_000, 500)
    return {
        "classes": {"X": X, "y": create_labels(len(X), response_count), "pvalues": True},
        "responses": {"X": X, "y": draw_normal_data(len(X), response_count)[0], "pvalues": True},
    }


def iter_timing_rows():
    for create_cases, size, unit in (
        (create_row_cases, 40_000, "rows"),
        (create_level_cases, 70, "levels, 60,000 rows"),
        (create_response_cases, 10, "with p-values"),
    ):
        small_cases = create_cases(size)
        for name, options in create_cases(10 * size).items():
            run_small = partial(ms.screen, **small_cases[name])
            run_large = partial(ms.screen, **options)
            yield TimingRow(
                f"{name[0].upper()}{name[1:]}: {10 * size:,} {unit}",
                measure_best_time(run_large),
                f"{size:,}, in {measure_peak_megabytes(run_small):,.0f} MB",
                measure_best_time(run_small),
                1 / MAX_TIME_RATIO,
                measure_peak_megabytes(run_large),
            )
