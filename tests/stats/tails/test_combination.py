"""Combined p-values, against scipy.stats and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mdcscreen.stats.tails.combination import combine_pvalues_cauchy, combine_pvalues_simes


def test_cauchy_combination_matches_scipy_on_the_applicable_tests(rng):
    pvalues = 0.9 * rng.random((4, 50)) ** 4
    is_applicable = rng.random((4, 50)) < 0.7
    is_applicable[0] = True
    expected = stats.cauchy.sf(np.mean(stats.cauchy.isf(pvalues), axis=0, where=is_applicable))
    assert_allclose(np.exp(combine_pvalues_cauchy(np.log(pvalues), is_applicable)), expected)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.95])
def test_cauchy_combination_holds_its_level_for_correlated_tests(correlation, rng):
    z = np.sqrt(correlation) * rng.normal(size=200_000)
    z = z + np.sqrt(1 - correlation) * rng.normal(size=(4, 200_000))
    log_pvalues = np.log(2 * stats.norm.sf(np.abs(z)))
    combined = combine_pvalues_cauchy(log_pvalues, np.ones(z.shape, bool))
    assert np.mean(combined < np.log(0.002)) == pytest.approx(0.002, rel=0.3)


def test_simes_combination_is_the_smallest_benjamini_hochberg_qvalue(rng):
    pvalues = rng.random((6, 50)) ** 3
    expected = stats.false_discovery_control(pvalues, axis=0).min(axis=0)
    assert_allclose(np.exp(combine_pvalues_simes(np.log(pvalues))), expected)
