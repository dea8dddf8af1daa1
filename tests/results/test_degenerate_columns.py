"""Degenerate columns produce finite tables and plots for every type of response."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mdcscreen as ms
from mdcscreen import plots


def create_degenerate_columns(rng, n):
    x = rng.normal(size=n)
    row_indices = np.arange(n)
    return pd.DataFrame(
        {
            "one": 1.0 * (row_indices == 0),
            "offset": 1e9 + x,
            "tiny": 1e-150 * x,
            "outlier": np.where(row_indices == 1, 1e12, x),
            "sparse": np.where(row_indices % 5, 0, x),
            "one class": np.where(row_indices % 2, x, np.nan),
            "labels": pd.Categorical([f"l{k}" if k else None for k in rng.integers(0, n // 3, n)]),
        }
    )


@pytest.mark.parametrize(
    "kind", ["numbers", "quantiles", "responses", "two classes", "classes", "times"]
)
@pytest.mark.parametrize(("n", "extra"), [(12, "plain"), (70, "covariates"), (40, "subjects")])
def test_tables_and_plots_are_finite(rng, n, kind, extra):
    row_indices = np.arange(n)
    y = rng.exponential(size=n).round(1)
    options = {
        "numbers": {"y": y},
        "quantiles": {"y": y, "tau": (0.3, 0.6)},
        "responses": {"y": np.column_stack([y, row_indices % 2])},
        "two classes": {"y": row_indices % 2 == 0},
        "classes": {"y": row_indices % max(n // 4, 3), "classes": True},
        "times": {"y": y, "event": row_indices % 2},
    }[kind]
    options |= {
        "plain": {},
        "covariates": {"covariates": rng.normal(size=n), "pvalues": True},
        "subjects": {"subjects": row_indices // 2},
    }[extra]
    result = ms.screen(create_degenerate_columns(rng, n), keep=9, **options)
    table = result.to_frame()[: len(result.selected)]
    assert table["shape"].notna().all()
    assert ((table.estimator != "") == table.effect.notna()).all()
    assert not np.isinf(table[["effect", "se"]]).any(axis=None)
    for ax in plots.effects(result, Figure().subplots(1, len(table))):
        assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
        assert all(np.isfinite(line.get_xydata()).all() for line in ax.lines)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "sis"},
        {"pvalues": True},
        {"method": "omnibus"},
        {"method": "adaptive"},
        {"method": "sirs", "covariates": np.arange(40) % 3},
        {"covariates": np.arange(40) % 3},
        {"feature_groups": np.arange(20)},
    ],
)
def test_column_that_varies_by_rounding_error_is_constant(rng, options):
    y = 1.0 * (np.arange(40) < 20)
    X = rng.normal(size=(40, 20))
    X[:, 1:4] = np.where(y, 0.1 + 0.2, 0.3)[:, None] * [1, -(2.0**100), 2.0**-100]
    result = ms.screen(X, y, keep=20, **options)
    assert result.reading.constant_columns == 3
    assert not result.scores[1:4].any()
    assert not result.is_selected[1:4].any()
    assert result.to_frame().effect.loc[[1, 2, 3]].isna().all()


@pytest.mark.parametrize("offset", [1e8, 1e15])
@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_exact_differences_at_a_large_offset_are_not_constant(offset, method):
    X = np.c_[np.arange(20.0), np.arange(20) // 10]
    actual = ms.screen(offset + X, X[:, 0], method=method).scores
    np.testing.assert_allclose(actual, ms.screen(X, X[:, 0], method=method).scores)
