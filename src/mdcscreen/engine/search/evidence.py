"""Log Bayes factors for adding terms to a least-squares fit, and for retaining terms in it.

Under the g-prior (Zellner 1986), if q terms explain the fraction R² of the residual sum of squares
of k targets that have v residual degrees of freedom, the log Bayes factor is

    -k/2 (q log(1 + g) + v log((1 + g (1 - R²)) / (1 + g))),  with g = `EFFECT_SIZE` n / q.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincc, betainccinv

from mdcscreen.engine.search.contrasts import CategoricalContrasts
from mdcscreen.engine.search.polynomials import (
    CandidateColumns,
    FitProjection,
    project_on_polynomials,
)
from mdcscreen.methods.polynomials import POLYNOMIAL_BASES
from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.basis import Basis, sum_by_group
from mdcscreen.numerics.residuals import FlatBasis
from mdcscreen.numerics.scaling import orthonormalize
from mdcscreen.stats.covariance.random_effects import LowRankRandomEffects

# The prior mean of the variance that a column explains, over the residual variance. A heuristic:
# larger values favor fewer and stronger columns.
EFFECT_SIZE = 0.15
# A relative ridge penalty, since the members' terms may be collinear.
RIDGE_PENALTY = 1e-9
# Added per row to the residual sum of squares, so that no column explains the rounding error of an
# exact fit.
MIN_RESIDUAL_VARIANCE = 1e-12
# A floor on 1 - leverage, which bounds the leave-one-out residuals.
MIN_RESIDUAL_LEVERAGE = 0.01
# A contrast lies in the span of the fit if its squared cosine with that is 1 up to this tolerance.
COLLINEARITY_TOLERANCE = 1e-6


class WeightedFit:
    """Weighted least squares of n-by-k `targets` on the n-by-q `terms`.

    With `random_effects` it is generalized least squares. `residuals` is then P times the targets,
    where P is the identity minus the outer products of `directions` and of the random effects'
    directions. A column's slope may vary between subjects, so the variance of its score is at least
    the cluster-robust estimate.

    Without random effects, the levels of a factor may be given as `level_basis`. They are absorbed
    by centering within levels, so the time does not depend on their number.
    """

    def __init__(
        self,
        terms: Floats,
        targets: Floats,
        sqrt_weights: Floats,
        random_effects: LowRankRandomEffects | None = None,
        level_basis: Basis | None = None,
    ) -> None:
        row_count, term_count = terms.shape
        self.sqrt_weights = sqrt_weights
        self.random_effects = random_effects
        self.subjects = random_effects.subjects if random_effects else None
        self.level_basis = level_basis and level_basis.scale_rows(sqrt_weights).orthonormalize()
        self.df_resid = row_count - term_count - (level_basis.rank if level_basis else 0)
        self.prior_scale = EFFECT_SIZE * row_count  # g for one term

        terms = terms * sqrt_weights[:, None]
        targets = targets * sqrt_weights[:, None]
        if random_effects:
            terms = random_effects.whiten(terms)
            targets = random_effects.whiten(targets)
        ridge = RIDGE_PENALTY * np.einsum("ik,ik->k", terms, terms)
        if self.level_basis:
            terms = self.level_basis.residualize(terms)
            targets = self.level_basis.residualize(targets)
        self.inverse_cholesky = np.linalg.inv(np.linalg.cholesky(terms.T @ terms + np.diag(ridge)))
        self.whitened_directions = self.inverse_cholesky @ terms.T
        coordinates = self.whitened_directions @ targets
        self.coefficients = self.inverse_cholesky.T @ coordinates
        self.whitened_residuals = targets - self.whitened_directions.T @ coordinates
        self.residual_sum_of_squares = np.vdot(self.whitened_residuals, self.whitened_residuals)
        self.residual_sum_of_squares += MIN_RESIDUAL_VARIANCE * row_count

        self.directions = self.whitened_directions
        self.residuals = self.whitened_residuals
        if random_effects:
            self.residuals = random_effects.whiten(self.residuals)
            directions = [random_effects.whiten(self.directions.T).T]
            if self.subjects is None:  # the directions of subjects are sparse, and applied as sums
                directions.append(random_effects.compute_directions().T)
            self.directions = np.ascontiguousarray(np.vstack(directions))

    def compute_loo_residuals(self) -> Floats:
        """Return the leave-one-out residuals of the first target."""
        residual_leverages = 1 - np.square(self.directions).sum(axis=0)
        if self.level_basis:
            residual_leverages -= self.level_basis.leverages
        if self.random_effects and self.subjects is not None:
            residual_leverages -= self.random_effects.subject_shrinkage[self.subjects]
        residual_leverages = np.maximum(residual_leverages, MIN_RESIDUAL_LEVERAGE)
        return np.asarray(self.residuals[:, 0] / self.sqrt_weights / residual_leverages)

    def compute_addition_evidence(self, columns: CandidateColumns) -> Floats:
        """Return [basis, column] log Bayes factors, for the bases whose transform `columns` has."""
        projection = self._build_projection()
        explained_sums = []
        term_counts = []
        for transform, values in enumerate(columns.transforms):
            degrees = np.array(
                [basis.degree for basis in POLYNOMIAL_BASES if basis.transform == transform]
            )
            sums, counts = project_on_polynomials(columns.values, values, projection, degrees.max())
            explained_sums.append(sums[degrees - 1])
            term_counts.append(counts[degrees - 1])
        r_squared = np.vstack(explained_sums) / self.residual_sum_of_squares
        q = np.vstack(term_counts)
        g = self.prior_scale / np.maximum(q, 1)
        return columns.flatten_tiles(self._compute_log_bayes_factor(r_squared, q, self.df_resid, g))

    def compute_categorical_evidence(self, contrasts: CategoricalContrasts) -> float:
        """Return the log Bayes factor for giving each level its own mean."""
        v = self.df_resid
        if not 0 < contrasts.term_count < min(contrasts.observed_count / 2, v):
            return -np.inf  # the column is constant, or an identifier
        r_squared, q = self._regress_on_contrasts(contrasts)
        if not q:
            return 0
        log_bayes_factor = self._compute_log_bayes_factor(r_squared, q, v, self.prior_scale / q)
        # Noise with many levels would be favored, so the evidence is capped at that of a single
        # term with the same p-value.
        half_k = self.residuals.shape[1] / 2
        pvalue = betaincc(half_k * q, half_k * (v - q), r_squared)
        single_term_r_squared = betainccinv(half_k, half_k * (v - 1), pvalue)
        cap = self._compute_log_bayes_factor(single_term_r_squared, 1, v, self.prior_scale)
        return float(min(cap, log_bayes_factor))

    def compute_retention_evidence(self, term_slice: slice) -> float:
        """Return the log Bayes factor of the terms in `term_slice`, given the other terms."""
        coefficients = self.coefficients[term_slice]
        q = len(coefficients)
        v = self.df_resid + q
        covariance_factor = self.inverse_cholesky[:, term_slice]
        scores = np.linalg.solve(covariance_factor.T @ covariance_factor, coefficients)
        ratio = np.vdot(coefficients, scores) / self.residual_sum_of_squares  # R² / (1 - R²)
        if self.subjects is not None:
            directions = self.whitened_directions
            term_basis = (orthonormalize(covariance_factor).T @ directions).T
            null_residuals = self.whitened_residuals + directions.T @ (covariance_factor @ scores)
            robust_variance = sum(
                np.square(sum_by_group(self.subjects, term_basis * residuals[:, None])).sum()
                for residuals in null_residuals.T
            )
            robust_r_squared = ratio * self.residual_sum_of_squares * q / robust_variance / v
            if robust_r_squared < 1:
                ratio = min(ratio, robust_r_squared / (1 - robust_r_squared))
        # For a strong effect g is estimated, or else each further term would lower the evidence.
        g = max(self.prior_scale, ratio * self.df_resid - q) / q
        return float(self._compute_log_bayes_factor(ratio / (1 + ratio), q, v, g))

    def _build_projection(self) -> FitProjection:
        residuals = np.ascontiguousarray(self.residuals.T)
        subjects = np.empty(0, np.intp)
        subject_shrinkage = np.empty(0)
        if self.random_effects and self.subjects is not None:
            subjects = self.subjects
            subject_shrinkage = self.random_effects.subject_shrinkage
        fitted_basis = FlatBasis.from_dense_rows(self.directions)
        if self.level_basis:
            fitted_basis = FlatBasis.from_basis(self.level_basis)
            fitted_basis = fitted_basis._replace(dense_rows=self.directions)
        return FitProjection(
            sqrt_weights=self.sqrt_weights,
            residuals=residuals,
            later_residuals=FlatBasis.from_dense_rows(residuals[1:]),
            fitted_basis=fitted_basis,
            subjects=subjects,
            subject_shrinkage=subject_shrinkage,
            residual_variance=self.residual_sum_of_squares / self.df_resid,
        )

    def _regress_on_contrasts(self, contrasts: CategoricalContrasts) -> tuple[Floats, int]:
        """Return the contrasts' partial R², and how many of them the fit does not already span."""

        def project_vectors(weighted_vectors: Any) -> Floats:
            return contrasts.project_vectors(weighted_vectors, self.sqrt_weights)

        scores, overlaps = np.split(
            project_vectors(self._weighted_vectors), [self.residuals.shape[1]], axis=1
        )
        robust_variance = 0.0
        if self.level_basis:
            overlaps = np.hstack([overlaps, project_vectors(self._weighted_levels)])
        if self.random_effects and self.subjects is not None:
            effect_directions = self.random_effects.compute_directions()
            overlaps = np.hstack([overlaps, project_vectors(effect_directions)])
            for residuals in self.residuals.T:
                subject_scores = project_vectors(
                    (self.random_effects.axes > 0) * residuals[:, None]
                )
                robust_variance += np.vdot(subject_scores, subject_scores)

        # The fit removes the fraction cos² of each principal direction of the contrasts.
        axes, cosines, _ = np.linalg.svd(overlaps, full_matrices=False)
        is_estimable = cosines**2 < 1 - COLLINEARITY_TOLERANCE
        term_count = contrasts.term_count - int(np.count_nonzero(~is_estimable))
        if not term_count:
            return np.zeros(()), 0
        squared_scores = np.square(axes.T @ scores).sum(axis=1)[is_estimable]
        overlap_correction = squared_scores @ (1 / (1 - cosines[is_estimable] ** 2) - 1)
        explained_sum = np.vdot(scores, scores) + overlap_correction
        r_squared = np.clip(explained_sum / self.residual_sum_of_squares, 0, 1)
        variance_per_term = robust_variance / (contrasts.term_count - cosines @ cosines)
        variance_inflation = variance_per_term * self.df_resid / self.residual_sum_of_squares
        return r_squared / max(variance_inflation, 1), term_count

    @cached_property
    def _weighted_vectors(self) -> Floats:
        """The residuals and then the directions, as [row, vector], times `sqrt_weights`."""
        vectors = np.hstack([self.residuals, self.directions.T])
        return np.ascontiguousarray(vectors * self.sqrt_weights[:, None])

    @cached_property
    def _weighted_levels(self) -> Any:
        """`level_basis` as a sparse [row, level] matrix, times `sqrt_weights`."""
        from scipy.sparse import csr_array

        assert self.level_basis
        indices = (np.arange(len(self.sqrt_weights)), self.level_basis.level_codes)
        return csr_array((self.level_basis.level_weights * self.sqrt_weights, indices))

    def _compute_log_bayes_factor(
        self, r_squared: Floats, q: Floats | int, v: int, g: Floats | float
    ) -> Floats:
        """Evaluate the formula in the module's docstring."""
        k = self.residuals.shape[1]
        residual_fraction = (1 + g * (1 - np.minimum(r_squared, 1))) / (1 + g)
        return np.asarray(-k / 2 * (q * np.log(1 + g) + v * np.log(residual_fraction)))


def compute_logsumexp(log_values: Floats) -> Floats:
    """Return log Σ exp along the first axis, several times faster than SciPy or `logaddexp`."""
    maxima = log_values.max(axis=0)
    sums = np.exp(log_values - np.maximum(maxima, -1e300)).sum(axis=0)
    return np.asarray(maxima + np.log(np.maximum(sums, 1)))
