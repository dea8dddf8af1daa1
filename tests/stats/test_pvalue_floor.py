"""The floor on the p-values of "mdc" and "sis"."""

import numpy as np
import pytest
from scipy.stats import chi2, pearsonr

import mdcscreen as ms
from mdcscreen.stats.score_tests import pvalue_floor


@pytest.mark.parametrize("method", ["mdc", "sis"])
def test_a_light_tail_is_raised_to_the_floor(method):
    """For a column with two values, both kernels have rank one and R² is Pearson's."""
    y = np.linspace(0, 1, 500)
    x = 1.0 * (np.arange(500) < 5)
    r_squared = pearsonr(x, y).statistic ** 2
    expected = chi2.sf(1 - 498 * np.log1p(-r_squared), 1)
    pvalue = ms.screen(x[:, None], y, method=method, pvalues=True).pvalues[0]
    assert pvalue == pytest.approx(expected)


@pytest.mark.parametrize("row_count", [6, 13, 200])
def test_the_floor_is_below_the_exact_pvalue_for_normal_errors(rng, row_count):
    y = rng.normal(size=row_count)
    X = y[:, None] + rng.normal(size=(row_count, 300)) * np.geomspace(0.01, 30, 300)
    correlations, exact_pvalues = pearsonr(X, y[:, None])
    log_floors = np.full(300, -np.inf)
    pvalue_floor._raise_to_floor(correlations**2, np.full(300, row_count - 1.0), log_floors)
    assert np.isfinite(log_floors).sum() > 50
    assert (np.exp(log_floors) <= exact_pvalues).all()
