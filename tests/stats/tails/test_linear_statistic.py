"""The tail of a column's leading direction, against exact distributions and permutations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mdcscreen as ms
from mdcscreen.stats.tails.linear_statistic import bin_by_stratum, compute_equivalent_chi_squares


def approximate_pvalues(weights, errors, strata, totals):
    """Approximate P(|Σ uᵢeᵢ| ≥ total) for `weights` and `errors` that are centered by stratum."""
    variance = sum(np.sum(weights[strata == k] ** 2) * errors[strata == k].var() for k in {*strata})
    ones = np.ones((len(totals), len(strata)))
    weight_bins = bin_by_stratum(ones * weights / np.sqrt(variance), ones, strata)
    error_bins = bin_by_stratum(ones * errors, ones, strata)
    z_scores = totals / np.sqrt(variance)
    return stats.chi2.sf(compute_equivalent_chi_squares(weight_bins, error_bins, z_scores), 1)


@pytest.mark.parametrize("stratum_count", [1, 2])
def test_tail_for_skewed_data_matches_stratified_permutations(stratum_count, rng):
    strata = np.arange(200) % stratum_count
    weights = rng.exponential(size=200)
    errors = np.where(strata, rng.normal(size=200) / 3, rng.exponential(size=200))
    sums = np.zeros(50_000)
    for stratum in range(stratum_count):
        rows = strata == stratum
        weights[rows] -= weights[rows].mean()
        errors[rows] -= errors[rows].mean()
        sums += rng.permuted(np.tile(errors[rows], (len(sums), 1)), axis=1) @ weights[rows]
    levels = np.array([0.002, 0.01])
    totals = np.quantile(np.abs(sums), 1 - levels)
    assert_allclose(approximate_pvalues(weights, errors, strata, totals), levels, rtol=0.3)


def test_z_below_1_gets_the_normal_tail():
    values = np.arange(-10.0, 11)
    totals = np.array([0.5]) * np.sqrt(values @ values * values.var())
    pvalues = approximate_pvalues(values, values, np.zeros(21, np.intp), totals)
    assert_allclose(pvalues, 2 * stats.norm.sf(0.5))


def test_few_carriers_get_the_tail_of_the_convolved_errors(rng):
    y = stats.expon.ppf((np.arange(20_000) + 0.5) / 20_000)
    sums = np.array([20, 25, 30])
    X = np.zeros((20_000, 3))
    for x, total in zip(X.T, sums, strict=True):
        x[np.searchsorted(y, total / 6 + np.linspace(-1, 1, 6))] = 1
    actual = ms.screen(X, y, pvalues=True).pvalues
    probabilities = sum_of_six = np.bincount(np.rint(100 * y).astype(int)) / len(y)
    for _ in range(5):
        sum_of_six = np.convolve(sum_of_six, probabilities)
    exact = [sum_of_six[round(100 * total) :].sum() for total in y @ X]
    assert_allclose(actual, exact, rtol=0.3)
