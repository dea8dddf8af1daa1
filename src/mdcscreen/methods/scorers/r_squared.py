"""The adjusted R² of a categorical column or a group, from the form Q of its projection A = FF'.

The residuals r have the covariance σ²P. Covariates and censoring make the eigenvalues of G = F'PF
unequal, so Q = ‖F'r‖² understates an effect that lies in the smaller ones. Least squares corrects
that by whitening: the explained sum of squares is ‖t‖², for t = G^(-1/2) F'r.
"""

import numpy as np

from mdcscreen.methods.scorers.base import MIN_RESIDUAL_TRACE_FRACTION
from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.kernels.base import KernelSums
from mdcscreen.stats.kernels.sketch import UNWEIGHTED
from mdcscreen.stats.score_tests.forms import QuadraticForm
from mdcscreen.stats.score_tests.moments import compute_unprojected_spectrum
from mdcscreen.stats.tails.permutation import EigenvalueMoments


def estimate_unadjusted_r_squared(form: QuadraticForm) -> Floats:
    """Estimate the fraction of tr B that the projection explains, if scores ignore P."""
    statistic, null_mean, _ = _compute_relative_statistic(form)
    return np.clip((statistic - null_mean) / (1 - null_mean), 0, 1)


def estimate_r_squared(form: QuadraticForm, row_sums: KernelSums, is_whitened: Array) -> Floats:
    """Estimate the fraction of tr B that the projection in `form` explains, for each column.

    `row_sums` are the sums over A on the rows of the data. Outside the mask `is_whitened`, and
    where G is not available, the eigenvalues are taken to be equal.
    """
    r_squared = _estimate_from_mean_eigenvalue(form, row_sums)
    column_indices = np.flatnonzero(is_whitened)
    if form.projected and form.projected.grams and len(column_indices):
        whitened = _estimate_by_whitening(form, column_indices)
        unwhitened = r_squared[column_indices]
        r_squared[column_indices] = np.where(np.isnan(whitened), unwhitened, whitened)
    return np.clip(r_squared, 0, 1)


def _compute_relative_statistic(form: QuadraticForm) -> tuple[Floats, Floats, EigenvalueMoments]:
    """Return Q / tr B, its null mean tr PA / df, and the eigenvalue moments of PA."""
    spectrum = compute_unprojected_spectrum(form.kernel_sums)
    if form.projected is not None:
        spectrum = form.projected.spectrum
    return form.statistic / form.residual_sums.trace, spectrum.trace / spectrum.df_resid, spectrum


def _estimate_from_mean_eigenvalue(form: QuadraticForm, row_sums: KernelSums) -> Floats:
    """Compute (Q - E Q) / (λ tr B - E Q), where P rescales the projection's eigenvalues by λ."""
    statistic, null_mean, spectrum = _compute_relative_statistic(form)
    # The mean eigenvalue, weighted by itself, is Σ λ² / Σ λ.
    mean_eigenvalue = spectrum.centered_square_sum / spectrum.trace + null_mean
    max_statistic = mean_eigenvalue / (row_sums.square_trace / row_sums.trace)
    return np.asarray((statistic - null_mean) / (max_statistic - null_mean))


def _estimate_by_whitening(form: QuadraticForm, column_indices: Indices) -> Floats:
    """Compute the adjusted R² from t'F'Ft, or NaN if the sketch F omits part of A.

    F'F is a projection, except that it has the smaller weights of rare levels. Without covariates
    it equals G, and the statistic is Q.
    """
    assert form.projected
    tile_indices, lanes = np.divmod(column_indices, LANES)
    scores = form.projected.scores[tile_indices, :, :, lanes]  # [column, target, feature]
    products = form.kernel.compute_products(scores.shape[1], [UNWEIGHTED])
    weights = products.grams[0][tile_indices, :, :, lanes]  # F'F
    grams = form.projected.grams
    statistic = np.zeros(len(column_indices))
    model_df = np.zeros(len(column_indices))
    for gram, model_scores in zip(grams, np.split(scores, len(grams), axis=1), strict=True):
        column_grams = gram[tile_indices, :, :, lanes]
        whitener = _compute_inverse_sqrt(column_grams)
        kernel = whitener @ weights @ whitener
        statistic += np.einsum("ctf,ctf->c", model_scores @ kernel, model_scores)
        model_df += np.einsum("cfg,cgf->c", kernel, column_grams) / len(grams)

    total_squares = (form.residual_sums.trace * form.variance_ratios)[column_indices]
    null_mean = model_df / form.projected.spectrum.df_resid[column_indices]
    r_squared = (statistic / total_squares - null_mean) / (1 - null_mean)
    is_complete = np.isclose(
        weights.trace(axis1=1, axis2=2), form.kernel_sums.trace[column_indices]
    )
    return np.where(is_complete, r_squared, np.nan)


def _compute_inverse_sqrt(grams: Floats) -> Floats:
    """Compute the square root of each pseudoinverse, which omits what the covariates determine."""
    eigenvalues, eigenvectors = np.linalg.eigh(grams)
    eigenvalues[eigenvalues <= MIN_RESIDUAL_TRACE_FRACTION * eigenvalues[:, -1:]] = np.inf
    return np.asarray(eigenvectors / np.sqrt(eigenvalues[:, None]) @ eigenvectors.mT)
