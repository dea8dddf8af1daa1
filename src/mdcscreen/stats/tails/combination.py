"""Combining the dependent p-values p₁, ..., pₘ of one column into a single p-value.

Both functions take and return logarithms, and index their input as [test, column].
"""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats

# The Cauchy quantile of a p-value near 1 tends to -∞, and would cancel all other tests. Capping is
# slightly anticonservative for large combined p-values and negligible for small ones. A heuristic.
_MAX_PVALUE = 0.9
# Keeps the smallest p-value and its reciprocal within the range of float64.
_MIN_LOG_PVALUE = -600


def combine_pvalues_cauchy(log_pvalues: Floats, is_applicable: Array) -> Floats:
    """Refer the mean of cot(πpᵢ) over the applicable tests to the standard Cauchy distribution.

    The far tail is asymptotically exact under arbitrary correlation (Liu and Xie 2020).
    """
    log_pvalues = np.where(is_applicable, np.fmin(log_pvalues, np.log(_MAX_PVALUE)), 0)
    # In the far tail the result is proportional to the p-values, so they can be rescaled.
    log_scale = np.minimum(log_pvalues.min(axis=0) - _MIN_LOG_PVALUE, 0)
    pvalues = np.exp(np.minimum(log_pvalues - log_scale, np.log(_MAX_PVALUE)))
    statistic = (is_applicable / np.tan(np.pi * pvalues)).sum(axis=0) / is_applicable.sum(axis=0)
    return np.asarray(np.log(np.arctan2(1, statistic) / np.pi) + log_scale)


def combine_pvalues_simes(log_pvalues: Floats) -> Floats:
    """Compute the minimum of m p₍ᵢ₎ / i over the sorted p-values (Simes 1986)."""
    test_count = len(log_pvalues)
    ranks = np.arange(1, test_count + 1)[:, None]
    return np.asarray((np.sort(log_pvalues, axis=0) + np.log(test_count / ranks)).min(axis=0))
