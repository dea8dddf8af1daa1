"""A random intercept per subject, as a working covariance (Liang and Zeger 1986).

W is the diagonal matrix of the square roots of the rows' weights, e holds the standardized errors
of a fit that treats rows as independent, and Z holds that fit's terms, with WZ orthonormal. Within
a subject of m rows the working covariance of e is V = I + τ11', so that

    V⁻¹ = I - a 11',   a = τ / (1 + τm).

One generalized least-squares step gives β and the residuals r = W V⁻¹ (e - WZβ).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.basis import Basis
from mdcscreen.stats.covariance.low_rank import LowRankMixedModel
from mdcscreen.stats.covariance.reml import fit_reml
from mdcscreen.stats.regression.residual_model import ResidualModel


@dataclass(frozen=True, eq=False)
class RandomInterceptFit:
    """One target's residuals under a random intercept.

    Attributes
    ----------
    subjects
        Each row's subject code, from 0.
    sqrt_weights, terms, weighted_terms
        The diagonal of W, Z and WZ.
    shrinkage
        Each subject's a.
    term_sums
        WZ summed by subject.
    inverse_information
        (Z'W V⁻¹ WZ)⁻¹.
    residuals
        r.
    within_variance, between_adjustment
        Before Z is projected out, the covariance of W⁻¹r within a subject is
        `within_variance` I - `between_adjustment` 11'.
    intraclass_correlation
        The estimate of τ / (1 + τ).
    """

    subjects: Indices
    sqrt_weights: Floats
    terms: Basis
    weighted_terms: Basis
    shrinkage: Floats
    term_sums: Floats
    inverse_information: Floats
    residuals: Floats
    within_variance: float
    between_adjustment: Floats
    intraclass_correlation: float

    @cached_property
    def subject_weights(self) -> Floats:
        """The sum of each subject's row weights."""
        return np.bincount(self.subjects, self.sqrt_weights**2).astype(np.float64)

    def compute_standardized_totals(self) -> Floats:
        """Sum the residuals by subject, and scale the sums to equal variances."""
        variances = self.subject_weights * (1 - self.shrinkage * np.bincount(self.subjects))
        return np.asarray(np.bincount(self.subjects, self.residuals) / np.sqrt(variances))

    def flip_residuals(self, signs: Floats) -> Floats:
        """Multiply each subject's residuals by its entry of `signs`, and project Z out again."""
        residuals = self.residuals * signs[self.subjects]
        coefficients = self.inverse_information @ self.terms.multiply_transposed(residuals)
        fitted_values = self.sqrt_weights * self.terms.multiply(coefficients)
        intercepts = self.shrinkage * (self.term_sums @ coefficients)
        correction = self.sqrt_weights * (fitted_values - intercepts[self.subjects])
        return np.asarray(residuals - correction)


def fit_random_intercept(
    model: ResidualModel, target_index: int, subjects: Indices
) -> RandomInterceptFit:
    """Estimate τ for column `target_index` of `model.residuals`, and reweight those residuals."""
    sizes = np.bincount(subjects)
    sqrt_weights = np.ones(len(subjects)) if model.weights is None else np.sqrt(model.weights)
    terms = model.directions or model.terms
    weighted_terms = terms.scale_rows(sqrt_weights)
    term_sums = weighted_terms.sum_by_group(subjects)
    errors = model.residuals[:, target_index] / sqrt_weights

    # Martingale residuals have mean zero and a stable variance only without rescaling. So their τ
    # is estimated on that scale, and is reported but does not reweight them.
    is_martingale = model.family == "poisson"
    if is_martingale:
        martingale_term_sums = terms.orthonormalize().sum_by_group(subjects)
        ratio = _estimate_ratio(errors * sqrt_weights, martingale_term_sums, subjects)
    else:
        ratio = _estimate_ratio(errors, term_sums, subjects)
    working_ratio = 0.0 if is_martingale else ratio
    design_effects = 1 + working_ratio * sizes
    shrinkage = working_ratio / design_effects

    inverse_information = np.linalg.inv(np.eye(terms.rank) - term_sums.T * shrinkage @ term_sums)
    error_sums = np.bincount(subjects, errors)
    coefficients = -inverse_information @ (term_sums.T @ (shrinkage * error_sums))
    errors = errors - weighted_terms.multiply(coefficients)
    errors -= (shrinkage * np.bincount(subjects, errors))[subjects]
    residuals = errors * sqrt_weights

    # The score's variance comes from separate mean squares within and between subjects. Unlike τ,
    # they allow for rows that are negatively correlated within a subject.
    deviations = residuals if is_martingale else errors
    subject_means = np.bincount(subjects, deviations) / sizes
    between_term_df = float(np.square(term_sums).sum(axis=1) @ (1 / sizes))
    within_df = max(len(subjects) - len(sizes) - terms.rank + between_term_df, 1)
    between_df = max(len(sizes) - between_term_df, 1)
    within_variance = np.square(deviations - subject_means[subjects]).sum() / within_df
    between_variance = (design_effects * sizes) @ subject_means**2 / between_df
    return RandomInterceptFit(
        subjects=subjects,
        sqrt_weights=sqrt_weights,
        terms=terms,
        weighted_terms=weighted_terms,
        shrinkage=shrinkage,
        term_sums=term_sums,
        inverse_information=np.asarray(inverse_information, np.float64),
        residuals=residuals,
        within_variance=float(within_variance),
        between_adjustment=(within_variance - between_variance / design_effects) / sizes,
        intraclass_correlation=ratio / (1 + ratio),
    )


def _estimate_ratio(errors: Floats, term_sums: Floats, subjects: Indices) -> float:
    """Estimate τ from errors that are orthogonal to orthonormal terms with these subject sums."""
    sizes = np.bincount(subjects).astype(np.float64)
    sqrt_sizes = np.sqrt(sizes)[:, None]
    error_sums = np.bincount(subjects, errors)[:, None]
    model = LowRankMixedModel(
        sizes, term_sums / sqrt_sizes, error_sums / sqrt_sizes, errors[:, None]
    )
    return fit_reml(model).ratio
