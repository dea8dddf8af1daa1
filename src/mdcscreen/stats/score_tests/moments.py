"""The first stage of a score test: p-values from the moments of Q, in the notation of `forms`.

Without covariates the mean, variance and skewness are those over all permutations of the rows.
Covariates change them as they would for normal errors, whose distribution is invariant to rotation.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.score_tests.forms import QuadraticForm
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution
from mdcscreen.stats.tails.permutation import (
    EigenvalueMoments,
    compute_permutation_moments,
    compute_rotation_moments,
)
from mdcscreen.stats.tails.spherical import SphericalTail

# Above the largest conventional significance level, the moments' p-value is used uncorrected.
MAX_CORRECTED_LOG_PVALUE = float(np.log(0.05))
# Above this p-value three moments determine the tail, and the bound on Q does not matter.
_MAX_BOUNDED_LOG_PVALUE = np.log(0.005)


def compute_moment_log_pvalues(form: QuadraticForm) -> Floats:
    """Compute each column's log p-value from the moments of its statistic."""
    log_pvalues = _fit_null_distribution(form).compute_log_sf(form.statistic)
    # A column with many ties has few distinct permutations, and a continuous tail falls below the
    # smallest p-value that they allow.
    column_indices = np.flatnonzero(log_pvalues < MAX_CORRECTED_LOG_PVALUE)
    lower_bounds = form.compute_min_log_pvalues(column_indices)
    log_pvalues[column_indices] = np.maximum(log_pvalues[column_indices], lower_bounds)
    return log_pvalues


def apply_sample_size_bound(form: QuadraticForm, log_pvalues: Floats) -> None:
    """Lower the small `log_pvalues` in place, by the gamma tail's bias under normal errors.

    The result may be too small for other errors, which the second stage then corrects.
    """
    column_indices = np.flatnonzero(log_pvalues < _MAX_BOUNDED_LOG_PVALUE)
    if not len(column_indices):
        return
    statistic = form.statistic[column_indices]
    spectrum = form.get_spectrum(column_indices)
    residual_sums = form.residual_sums.take_columns(column_indices)
    tail = SphericalTail.from_moments(spectrum, residual_sums)
    gamma_tail = fit_normal_error_distribution(spectrum, residual_sums).compute_log_sf(statistic)
    log_ratios = np.fmin(tail.compute_log_sf(statistic) - gamma_tail, 0) * tail.has_few_directions
    lower_bounds = form.compute_min_log_pvalues(column_indices)
    log_pvalues[column_indices] = np.maximum(log_pvalues[column_indices] + log_ratios, lower_bounds)


def fit_normal_error_distribution(
    spectrum: EigenvalueMoments, residual_sums: KernelSums
) -> GammaNormalDistribution:
    """Fit the distribution of Q for normal errors, given the `spectrum` of PA."""
    residual_spectrum = EigenvalueMoments.from_traces(residual_sums, spectrum.df_resid)
    return compute_rotation_moments(spectrum, residual_spectrum)


def compute_unprojected_spectrum(kernel_sums: KernelSums) -> EigenvalueMoments:
    """Compute the eigenvalue moments of A, in the n - 1 dimensions that centering leaves."""
    return EigenvalueMoments.from_traces(kernel_sums, kernel_sums.row_count - 1)


@np.errstate(all="ignore")
def _fit_null_distribution(form: QuadraticForm) -> GammaNormalDistribution:
    permutation = compute_permutation_moments(form.kernel_sums, form.residual_sums)
    if form.projected is None:
        return permutation
    unprojected_spectrum = compute_unprojected_spectrum(form.kernel_sums)
    unprojected = fit_normal_error_distribution(unprojected_spectrum, form.residual_sums)
    projected = fit_normal_error_distribution(form.projected.spectrum, form.residual_sums)
    # For independent errors, var Q = σ⁴ (2 tr A² + κ Σ Aᵢᵢ²) with the excess kurtosis κ. So the
    # departure from normal errors depends on the diagonal of A relative to its norm, which removing
    # q ≪ n dimensions changes little. The same holds for the skewness.
    return projected._replace(
        variance=projected.variance * permutation.variance / unprojected.variance,
        skewness=projected.skewness + permutation.skewness - unprojected.skewness,
    )
