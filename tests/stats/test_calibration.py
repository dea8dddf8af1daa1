"""A seeded subset of benchmarks/calibration, with limits that allow for Monte Carlo error."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

import mdcscreen as ms

spec = importlib.util.spec_from_file_location(
    "nulls", Path(__file__).parents[2] / "benchmarks" / "calibration" / "nulls.py"
)
nulls = importlib.util.module_from_spec(spec)
spec.loader.exec_module(nulls)

LEVELS = np.array([0.05, 0.01, 0.001])


def compute_rejection_ratios(draw_data, run_count, **options):
    pvalues = np.concatenate(
        [
            ms.screen(**draw_data(), **options, pvalues=True, n_jobs=1).pvalues
            for _ in range(run_count)
        ]
    )
    return (pvalues[:, None] <= LEVELS).mean(axis=0) / LEVELS


@pytest.mark.parametrize("tau", [None, 0.75])
@pytest.mark.parametrize("name", nulls.INDEPENDENT)
def test_type_1_error_rate_of_independent_columns(name, tau, rng):
    ratios = compute_rejection_ratios(lambda: nulls.INDEPENDENT[name](rng, 100, 2000, tau), 10)
    assert (ratios <= [1.3, 1.3, 2]).all()
    assert ratios[0] > 0.5 or "rare" in name


@pytest.mark.parametrize("method", ["mdc", "sis", "dc", "sirs", "nis"])
@pytest.mark.parametrize("name", ["normal", "rare x, skewed y"])
def test_independence_holds_at_30_rows(name, method, rng):
    options = {"method": method, "null": "independence"}
    ratios = compute_rejection_ratios(lambda: nulls.INDEPENDENT[name](rng, 30, 1000), 40, **options)
    assert (ratios <= [1.3, 1.3, 2]).all()


@pytest.mark.parametrize("name", nulls.OTHER_DATA)
def test_type_1_error_rate_of_other_data_types(name, rng):
    run_count, p = (10, 50) if "groups" in name else (30, 160)
    assert (
        compute_rejection_ratios(lambda: nulls.OTHER_DATA[name](rng, 100, p), run_count)[0] <= 1.4
    )


@pytest.mark.parametrize(
    ("mixture_name", "run_count", "count_per_type"),
    [("COLUMN_TYPES", 30, 100), ("GROUP_TYPES", 10, 20)],
)
def test_no_column_type_is_overrepresented_in_the_top_ranks(
    mixture_name, run_count, count_per_type, rng
):
    mixture = getattr(nulls, mixture_name)
    relative_frequencies = np.mean(
        [
            nulls.compute_top_decile_ratios(rng, mixture, "normal", count_per_type)
            for _ in range(run_count)
        ],
        axis=0,
    )
    assert (np.abs(relative_frequencies - 1) < 3 * np.sqrt(10 / (run_count * count_per_type))).all()
