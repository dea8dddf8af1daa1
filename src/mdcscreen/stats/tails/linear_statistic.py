"""The tail of a weighted sum T = Σ uᵢeᵢ of independent errors, whose rows belong to strata.

Row i counts as Nᵢ identically distributed trials of its stratum. Their distribution is either the
empirical one of the stratum's residuals, or Bernoulli with a fitted probability. Weights and errors
are binned, so the cost of the saddlepoint approximation (see `skovgaard`) does not depend on n.
"""

from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.simd.jit import compiled, inlined
from mdcscreen.numerics.special import compute_chi_square_quantiles
from mdcscreen.stats.tails.skovgaard import BIN_COUNT, compute_skovgaard_log_tails

# The observed tail's iteration stops at a rate of this multiple of z²; a normal tail has 1/2.
_MAX_RATE_PER_Z_SQUARED = 10
# The opposite tail's iteration stops once that tail is below exp(-this) times the observed one.
_NEGLIGIBLE_LOG_RATIO = 5


class Histograms(NamedTuple):
    """Values binned within strata. Both fields are [column, stratum, bin]."""

    counts: Floats  # of trials
    means: Floats


def bin_by_stratum(values: Floats, trial_counts: Floats, strata: Indices) -> Histograms:
    """Bin each row of the [column, row] `values`, weighted by the equally shaped `trial_counts`."""
    counts, means = _bin_values(values, trial_counts, strata, int(strata.max()) + 1)
    return Histograms(counts, means)


@np.errstate(all="ignore")
def compute_equivalent_chi_squares(
    weights: Histograms, errors: Histograms, z_scores: Floats, doubles_observed_tail: bool = False
) -> Floats:
    """Compute the χ²₁ quantiles that have the two-sided p-values of the sums T.

    Parameters
    ----------
    weights
        The bins of u, scaled so that T has the variance 1.
    errors
        The distribution of one trial, with mean 0. Its counts need not sum to 1.
    z_scores
        The observed T. Below 1 in size, where r* is unstable, the normal approximation is used.
    doubles_observed_tail
        Whether to double the tail on the observed side instead of adding the opposite one.
    """
    chi_squares = np.square(z_scores)
    in_tail = np.flatnonzero((chi_squares > 1) & (chi_squares < np.inf))
    thresholds = z_scores[in_tail]
    error_counts = errors.counts[in_tail]
    probabilities = error_counts / np.maximum(error_counts.sum(axis=2, keepdims=True), 1e-300)
    bins = weights.counts[in_tail], weights.means[in_tail], errors.means[in_tail], probabilities
    max_rates = _MAX_RATE_PER_Z_SQUARED * thresholds**2
    log_observed_tails = compute_skovgaard_log_tails(*bins, thresholds, max_rates)
    log_opposite_tails = log_observed_tails
    if not doubles_observed_tail:
        max_rates = _NEGLIGIBLE_LOG_RATIO - log_observed_tails
        log_opposite_tails = compute_skovgaard_log_tails(*bins, -thresholds, max_rates)
    log_pvalues = np.logaddexp(log_observed_tails, log_opposite_tails)
    chi_squares[in_tail] = compute_chi_square_quantiles(log_pvalues)
    return chi_squares


@inlined
def compute_bin_index(value: float) -> np.uintp:
    """Map [-1, 1] into [0, `BIN_COUNT`). Bins are narrow near zero, where most values are."""
    position = 0.4999 * BIN_COUNT * np.copysign(np.sqrt(np.abs(value)), value)
    return np.uintp(position + BIN_COUNT / 2 + 1e-6)


@compiled
def _bin_values(values: Floats, trial_counts: Floats, strata: Indices, stratum_count: int) -> Array:
    sums = np.zeros((2, len(values), stratum_count, BIN_COUNT))
    bin_indices = np.empty(len(strata), np.uintp)
    for column in range(len(values)):
        row_values = values[column]
        max_size = 1e-300
        total_size = 0.0
        for value in row_values:
            max_size = max(max_size, abs(value))
            total_size += abs(value)
        if not total_size < np.inf:
            continue
        for row in range(len(strata)):
            bin_indices[row] = compute_bin_index(row_values[row] * (1 / max_size))
        counts = sums[0, column]
        means = sums[1, column]
        for row in range(len(strata)):
            stratum = np.uintp(strata[row])
            counts[stratum, bin_indices[row]] += trial_counts[column, row]
            means[stratum, bin_indices[row]] += trial_counts[column, row] * row_values[row]
        means /= np.maximum(counts, 1e-300)
    return sums
