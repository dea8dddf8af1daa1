"""The variance of the score of subject means, if the subjects differ in size.

A test of independent rows takes the subjects' means m to share one variance s², so it expects
Q = ‖Σ rᵢmᵢ‖² to be s² Σ rᵢ². Under a random intercept, the mean of nᵢ rows has the variance

    vᵢ = τ² + σ² / nᵢ,

and Q has the mean Σ rᵢ² vᵢ. Each column is then a random-effects meta-analysis of its subjects:

- σ² is the mean square within subjects.
- τ² is the moment estimate of DerSimonian and Laird (1986). For the residuals e and leverages h of
  a fit with the weights nᵢ, E Σ nᵢeᵢ² = σ² Σ (1 - hᵢ) + τ² Σ nᵢ (1 - hᵢ).
- c = Σ eᵢ² / vᵢ over its degrees of freedom rescales v (Hartung and Knapp 2001).

Q is divided by c Σ rᵢ² vᵢ / (s² Σ rᵢ²), which is exactly 1 for equal sizes. A ratio below 1 is not
applied, since it would extrapolate the permutation tail. Variances are summed over the features.

A rare count is usually 0 in every small subject, which makes c far too small. Knapp and Hartung
(2003) truncate c at 1. Here that applies only to σ² (1 / nᵢ - 1 / max n), the part of vᵢ that equal
sizes lack. The covariates are assumed to explain as much of that part as they do of the means.
"""

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats, Indices
from mdcscreen.stats.null_model.fitted import FittedNullModel


class ClusterSizeModel:
    """Subjects with `sizes` rows each, and a `subject_model` with one row per subject."""

    def __init__(self, sizes: Indices, subject_model: FittedNullModel) -> None:
        self._squared_residuals = np.square(subject_model.targets).sum(axis=1)
        self._sqrt_sizes = np.sqrt(sizes)
        self._leverages = sizes / sizes.sum()
        self._weighted_terms = None
        if subject_model.basis is not None:
            self._weighted_terms = subject_model.basis.scale_rows(self._sqrt_sizes).orthonormalize()
            self._leverages = self._weighted_terms.leverages

    @np.errstate(all="ignore")
    def compute_inflation(self, means: Floats, sizes: Floats, sum_of_squares: Floats) -> Floats:
        """Estimate each column's null mean of Q, relative to that for equal variances.

        Parameters
        ----------
        means
            The [column, subject, feature] means of the features, which are centered over the rows.
        sizes
            The [column, subject] counts of non-missing rows.
        sum_of_squares
            Each column's tr F'F.
        """
        if sizes.min() == sizes.max():
            return np.ones(len(means))
        is_observed = 1.0 * (sizes > 0)
        between_squares = np.vecdot(sizes, _compute_squared_norms(means))
        within_squares = np.maximum(sum_of_squares - between_squares, 0)
        within_variance = within_squares / (sizes - is_observed).sum(axis=1)

        errors = self._remove_covariates(means)
        squared_errors = _compute_squared_norms(errors)
        subject_df = 1 - self._leverages
        sampling_squares = within_variance * np.vecdot(is_observed, subject_df)
        error_squares = np.vecdot(sizes, squared_errors)
        excess_squares = np.maximum(error_squares - sampling_squares, 0)
        between_variance = excess_squares / np.vecdot(sizes, subject_df)
        sampling_variances = within_variance[:, None] / np.maximum(sizes, 1)
        variances = between_variance[:, None] + sampling_variances

        df_resid = np.vecdot(is_observed, subject_df)
        s_squared = _sum_centered_squares(errors, squared_errors, is_observed) / df_resid
        c = _sum_centered_squares(errors, squared_errors, is_observed / variances) / df_resid
        truncation = np.maximum(error_squares / between_squares - c, 0)
        small_size_variances = sampling_variances - sampling_variances.min(axis=1, keepdims=True)
        variances = c[:, None] * variances + truncation[:, None] * small_size_variances

        residual_weights = is_observed * self._squared_residuals
        mean_variance = np.vecdot(residual_weights, variances) / residual_weights.sum(axis=1)
        return np.asarray(np.fmax(mean_variance / s_squared, 1))

    def _remove_covariates(self, means: Floats) -> Floats:
        """Return e. The features are centered, so the constant alone removes nothing."""
        if self._weighted_terms is None:
            return means
        sqrt_sizes = self._sqrt_sizes[:, None]
        coefficients = self._weighted_terms.multiply_transposed(means * sqrt_sizes)
        return np.asarray(means - self._weighted_terms.multiply(coefficients) / sqrt_sizes)


def _compute_squared_norms(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("jgf,jgf->jg", vectors, vectors))


def _sum_centered_squares(errors: Floats, squared_errors: Floats, weights: Array) -> Floats:
    """Compute Σ w ‖e - ē‖² for each column, where ē is the mean of `errors` under `weights`."""
    centering_term = _compute_squared_norms(weights[:, None] @ errors)[:, 0] / weights.sum(axis=1)
    return np.asarray(np.vecdot(weights, squared_errors) - centering_term)
