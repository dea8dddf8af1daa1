"""The distribution of a regression's residuals under the null hypothesis that no column matters.

The residuals r of a linear or generalized linear model have the covariance σ²P, with

    P = D - UU'.

D is the diagonal matrix of the rows' weights. For the n-by-q terms Z, U = DZ (Z'DZ)^(-1/2).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.basis import Basis

Family = Literal["normal", "binomial", "poisson"]

# Keeps the weights positive for rows whose fitted mean is on the boundary.
_MIN_COUNT_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class ResidualModel:
    """Residuals and their covariance.

    Attributes
    ----------
    family
        "normal" covers independent errors of any one distribution, each scaled by `error_scale`.
    residuals
        The n-by-k matrix r. Its columns share D and U.
    effect_scale
        Converts x'r / x'Px for the first column of r into an effect in the response's units.
    weights
        The diagonal of D, or None for the identity.
    directions
        The n-by-q matrix D⁻¹U, or None if the constant is the only term.
    fitted_means
        Each row's fitted probability or expected count, if the variances follow from them.
    """

    family: Family
    residuals: Floats
    effect_scale: float
    weights: Floats | None = None
    directions: Basis | None = None
    fitted_means: Floats | None = None

    @staticmethod
    def from_counts(
        family: Family, residuals: Floats, fitted_means: Floats, basis: Basis
    ) -> ResidualModel:
        """Model observed minus fitted counts, with the weights scaled so that tr P = n - q."""
        variances = fitted_means * (1 - fitted_means) if family == "binomial" else fitted_means
        variances = np.maximum(variances, _MIN_COUNT_VARIANCE)
        sqrt_weights = np.sqrt(variances)
        weighted_basis = basis.scale_rows(sqrt_weights).orthonormalize()
        df_resid = len(fitted_means) - weighted_basis.rank
        scale = df_resid / float(variances @ (1 - weighted_basis.leverages))
        directions = weighted_basis.scale_rows(1 / (sqrt_weights * scale**0.5))
        model = ResidualModel(family, residuals, scale, scale * variances, directions, fitted_means)
        return model.project_residuals(residuals)

    @cached_property
    def errors(self) -> Floats:
        """The residuals over `error_scale`, with a sum of squares that estimates (n - q)σ²."""
        if self.error_scale is None:
            return self.residuals
        errors = self.residuals / self.error_scale[:, None]
        # E r'r = σ² tr P, and a column that is unrelated to the covariates has a score variance
        # proportional to r'r even if D is wrong, as it is where the variances were bounded. So σ²
        # is estimated by r'r / tr P, and not by the mean square of r / √D.
        trace = np.sum(self.error_scale**2) - np.sum(self.terms.leverages)
        variance_ratio = self.df_resid / trace * np.sum(self.residuals**2) / np.sum(errors**2)
        return np.asarray(errors * np.sqrt(variance_ratio))

    @property
    def error_variance(self) -> float:
        """The estimate of σ², summed over the columns of r."""
        return float(np.square(self.errors).sum() / self.df_resid)

    @property
    def known_variance(self) -> float | None:
        """σ², if it follows from the fitted means."""
        return None if self.fitted_means is None else 1 / self.effect_scale

    @property
    def error_scale(self) -> Floats | None:
        """The factor that turns each exchangeable error into a residual, for a weighted fit."""
        if self.weights is None or self.fitted_means is not None:
            return None
        return self.sqrt_weights

    @property
    def terms(self) -> Basis:
        """U."""
        if self.directions is None:
            return Basis.create_constant(len(self.residuals))
        return self.directions if self.weights is None else self.directions.scale_rows(self.weights)

    @cached_property
    def sqrt_weights(self) -> Floats:
        """The diagonal of D^(1/2)."""
        return np.ones(len(self.residuals)) if self.weights is None else np.sqrt(self.weights)

    @cached_property
    def whitened_terms(self) -> Basis:
        """The orthonormal matrix D^(-1/2) U."""
        return self.terms if self.weights is None else self.terms.scale_rows(1 / self.sqrt_weights)

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom, n - q."""
        return len(self.residuals) - (self.directions.rank if self.directions else 1)

    def project_residuals(self, residuals: Floats) -> ResidualModel:
        """Return this model with other `residuals`, from which the terms are projected out."""
        if self.directions is not None:
            coefficients = self.directions.multiply_transposed(residuals)
            residuals = residuals - self.terms.multiply(coefficients)
        return replace(self, residuals=residuals)

    def permute(self, row_indices: Indices) -> ResidualModel:
        """Permute the errors and refit the terms (Freedman and Lane 1983)."""
        residuals = self.errors[row_indices]
        if self.error_scale is not None:
            residuals = residuals * self.error_scale[:, None]
        return self.project_residuals(residuals)
