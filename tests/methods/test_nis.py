from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_splines import (
    compute_nis,
    compute_quantile_knots,
    generate_difficult_columns,
    measure_incomplete_enrichment,
)

import mdcscreen as ms
from mdcscreen.methods.nis import NIS
from mdcscreen.numerics.block import Block
from mdcscreen.stats.null_model.independent import fit_independent_model


def compute_scores(X, y):
    return ms.screen(X, y, method="nis").scores


def compute_exact_nis(x, y, df):
    """Apply Gram-Schmidt to truncated powers, in rational numbers. The knots must be distinct."""
    knots = [Fraction(knot) for knot in compute_quantile_knots(x, df - 2)]
    x, y = (np.array([Fraction(value) for value in column]) for column in (x, y))
    y = y - y.sum() / len(y)
    orthogonal_terms = []
    for term in [x**power for power in range(4)] + [np.maximum(x - k, 0) ** 3 for k in knots]:
        for other in orthogonal_terms:
            term = term - other * (term @ other / (other @ other))
        orthogonal_terms.append(term)
    return float(sum((y @ term) ** 2 / (term @ term) for term in orthogonal_terms) / (y @ y))


def test_matches_r(reference):
    data, expected = (pd.read_csv(reference / name) for name in ("small.csv", "small_scores.csv"))
    np.testing.assert_allclose(
        compute_scores(data[expected["name"]], data["y"]), expected["nis"], rtol=1e-9
    )


def test_matches_r_on_cardio(shared):
    data = pd.read_csv(shared / "data/cardio.csv")
    expected = pd.read_csv(shared / "reference/cardio_scores.csv")["nis"]
    np.testing.assert_allclose(compute_scores(data.iloc[:, 1:], data["Ro1"]), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("n", "df"), [(6, 3), (31, 3), (32, 4), (242, 4), (243, 5), (1024, 6), (3125, 7), (7776, 8)]
)
def test_matches_the_reference_on_difficult_columns(rng, n, df):
    X = generate_difficult_columns(rng, n)
    y = rng.normal(size=n)
    np.testing.assert_allclose(
        compute_scores(X, y), [compute_nis(x, y, df) for x in X.T], rtol=1e-8, atol=1e-13
    )


@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(-9, 9)), min_size=3, max_size=60))
def test_matches_the_reference_with_ties(pairs):
    x, y = np.array([(0, 0), (1, 1), *pairs]).T + 0.5  # A lone -1 or 9 would be a sentinel.
    assert compute_scores(x[:, None], y)[0] == pytest.approx(
        compute_nis(x, y, 3 + (len(x) >= 32)), abs=1e-11
    )


@pytest.mark.parametrize(("n", "df"), [(20, 3), (40, 4)])
@pytest.mark.parametrize(
    "outliers", [[1e4], [1e8], [-1e15], [1e100], [1e300], [1e6, 2e6], [-1e3, 1e3], [1e40, 1e40]]
)
def test_outliers_do_not_reduce_accuracy(rng, n, df, outliers):
    x, y = rng.normal(size=(2, n))
    x[: len(outliers)] = outliers
    assert compute_scores(x[:, None], y)[0] == pytest.approx(compute_exact_nis(x, y, df), abs=1e-9)


@pytest.mark.parametrize(("n", "df"), [(20, 3), (40, 4)])
@pytest.mark.parametrize("magnitude", [1e6, 1e9, 1e30])
def test_error_is_small_with_an_outlier_on_each_side(rng, n, df, magnitude):
    x, y = rng.normal(size=(2, n))
    x[:2] = -magnitude, 3 * magnitude
    assert compute_scores(x[:, None], y)[0] == pytest.approx(compute_exact_nis(x, y, df), abs=1e-4)


def test_units_offsets_and_row_order_do_not_matter(rng):
    X = np.round(8 * generate_difficult_columns(rng, 300))
    y = rng.integers(0, 9, 300) * 1.0
    order = rng.permutation(300)
    expected = compute_scores(X, y)
    for arguments in [
        (X + 1e8, y + 3e9),
        (X * 1e150, y * 1e-150),
        (X * 1e-150, y * 1e150),
        (X[order], y[order]),
    ]:
        np.testing.assert_allclose(compute_scores(*arguments), expected, rtol=1e-9)


def test_a_score_depends_only_on_its_own_non_missing_rows(rng):
    X = generate_difficult_columns(rng, 250)
    y = rng.normal(size=250)
    X[rng.random(X.shape) < np.linspace(0, 0.7, X.shape[1])] = np.nan
    expected = [
        compute_nis(x[is_observed], y[is_observed], 5) * is_observed.mean()
        for x, is_observed in zip(X.T, ~np.isnan(X.T), strict=True)
    ]
    scores = compute_scores(np.c_[X, np.full(250, np.nan), np.full(250, 0.1)], y)
    np.testing.assert_allclose(scores, [*expected, 0, 0], rtol=1e-8)
    np.testing.assert_array_equal(scores[:-2], [compute_scores(x[:, None], y)[0] for x in X.T])


@pytest.mark.parametrize("missing_rate", [0.2, 0.6])
def test_missing_values_do_not_bias_the_ranking(rng, missing_rate):
    assert (
        0.7
        < measure_incomplete_enrichment(
            compute_scores, lambda n: rng.lognormal(0, 1.5, n), missing_rate, rng
        )
        < 1.2
    )


@pytest.mark.parametrize("n", [20, 300, 3125])
def test_the_kernel_projects_on_the_spline_of_the_score(rng, n):
    X = generate_difficult_columns(rng, n)
    y = rng.normal(size=n)
    perturbed = rng.integers(1, 4, n) + 4e-16 * rng.integers(0, 2, n)
    X = np.c_[X, perturbed, np.r_[1e100, X[1:, 0]], np.r_[-1e9, 1e9, X[2:, 0]]]
    X = np.c_[X, np.where(rng.random(X.shape) < 0.2, np.nan, X)]
    X = X[:, np.nanstd(X, axis=0) > 0]
    method = NIS(fit_independent_model({"y": y}))
    block = Block.from_array(X)
    kernel = method.create_kernel(block.get_runs(method.targets))
    sums_of_squares = [np.var(y[~np.isnan(x)]) * np.sum(~np.isnan(x)) / y.var() for x in X.T]
    explained = block.flatten_lanes(kernel.compute_statistic(1))
    np.testing.assert_allclose(
        explained / sums_of_squares, block.flatten_lanes(method.score_block(block)), 1e-8
    )
    traces = np.array(kernel.compute_sums()[:4])[:, : block.column_count]
    np.testing.assert_allclose(traces, np.tile(traces[0].round(), (4, 1)), rtol=1e-8)


def test_pvalues_match_the_permutation_distribution_of_a_tied_column(rng):
    x = np.maximum(rng.normal(size=300), 0)
    y = rng.normal(size=300)
    permuted_columns = rng.permuted(np.tile(x, (20_000, 1)), axis=1).T
    result = ms.screen(permuted_columns, y, method="nis", pvalues=True)
    top = result.pvalues[np.argsort(-result.scores)[:20]]
    assert 0.0005 < top.max() < 0.002
    assert 0.04 < np.mean(result.pvalues < 0.05) < 0.06


def test_covariates_are_projected_out_of_the_spline(rng):
    z = rng.normal(size=300)
    X = rng.normal(size=(300, 2000)) + z[:, None]
    y = np.sin(2 * z) + 0.3 * X[:, 0] ** 2 + rng.normal(size=300)
    pvalues = ms.screen(X, y, method="nis", covariates=z, pvalues=True).pvalues
    assert pvalues[0] < 0.05 / 2000
    assert 0.02 < np.mean(pvalues < 0.05) < 0.08
