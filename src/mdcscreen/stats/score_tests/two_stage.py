"""The test that a column is independent of the response, given the covariates.

The first stage (`moments`) tests every column under one null model. That model can be wrong in the
mean and in the errors' distribution, so each candidate gets a second stage:

1. `directions` finds the one direction in which it stands out, with the first stage's z².
2. `refit` regresses that direction and the response on further terms, on the complete rows.
3. `error_models` turns the refitted score into a p-value, and that into a χ²₁ quantile.
4. Q is multiplied by that quantile over z², and referred to Σ λχ²₁ (see `tails.spherical`).

Step 4 is the variance calibration of Zhao et al. (2020), and returns step 3's p-value for a linear
kernel. One direction suffices: if the scores are S = bias + noise and the refit removes the bias
along the unit vector u, then (u' noise)² ≤ ‖noise‖², which is the statistic of a correct model.
The larger of the two stages' p-values counts.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.complete_cases import residualize_complete_cases
from mdcscreen.stats.score_tests.base import ScoreTest
from mdcscreen.stats.score_tests.candidates import compute_candidate_thresholds
from mdcscreen.stats.score_tests.directions import LeadingDirections, find_leading_directions
from mdcscreen.stats.score_tests.error_models import ErrorModel, create_error_model
from mdcscreen.stats.score_tests.forms import FormBuilder, QuadraticForm
from mdcscreen.stats.score_tests.moments import (
    MAX_CORRECTED_LOG_PVALUE,
    apply_sample_size_bound,
    compute_moment_log_pvalues,
)
from mdcscreen.stats.score_tests.refit import refit_candidates
from mdcscreen.stats.tails.spherical import SphericalTail

# Rows times columns per batch, which bounds the memory for the candidates' features.
_BATCH_VALUES = 2**16


class DirectionTests(NamedTuple):
    """Steps 1 to 3 for some candidates."""

    explained_squares: Floats  # the first stage's z², times the errors' variance over all targets
    fractions: Floats | float  # of the sketch's statistic that lies along the direction
    chi_squares: Floats


class TwoStageScoreTest(ScoreTest):
    """Without covariates this approximates the permutation test, with no permutation drawn."""

    def __init__(self, form_builder: FormBuilder, log_pvalue_refinement_threshold: float) -> None:
        super().__init__(form_builder, log_pvalue_refinement_threshold)
        self.batch_size = _BATCH_VALUES // len(form_builder.null_model.targets) + 1

    def compute_first_stage_log_pvalues(self, form: QuadraticForm) -> Floats:
        return compute_moment_log_pvalues(form)

    def refine_log_pvalues(self, form: QuadraticForm, log_pvalues: Floats) -> Floats:
        null_model = self.form_builder.null_model
        apply_sample_size_bound(form, log_pvalues)
        candidates = self.select_candidates(form, log_pvalues, MAX_CORRECTED_LOG_PVALUE)
        thresholds = compute_candidate_thresholds(null_model, form, candidates)
        candidates = candidates[log_pvalues[candidates] < thresholds]
        for start in range(0, len(candidates), self.batch_size):
            raise_if_cancelled()
            batch = candidates[start : start + self.batch_size]
            log_pvalues[batch] = np.maximum(log_pvalues[batch], self._run_second_stage(form, batch))
        return np.clip(log_pvalues, null_model.min_log_pvalue, 0)

    def _run_second_stage(self, form: QuadraticForm, column_indices: Indices) -> Floats:
        """Compute the log p-values of some candidates. It is 0 where a refit leaves nothing."""
        explained_squares, fractions, chi_squares = self.test_directions(form, column_indices)
        residual_sums = form.residual_sums.take_columns(column_indices)
        tail = SphericalTail.from_moments(form.get_spectrum(column_indices), residual_sums)
        error_variances = form.variance_ratios[column_indices] * residual_sums.trace / tail.df_resid
        ratios = chi_squares * error_variances / explained_squares
        # The rest of Q has not been refitted, so it follows a decrease but not an increase.
        factors = fractions * ratios * tail.multiplicity_factors
        factors += (1 - fractions) * np.minimum(ratios, 1)
        return tail.compute_known_variance_log_sf(form.statistic[column_indices] * factors)

    def test_directions(self, form: QuadraticForm, indices: Indices) -> DirectionTests:
        """Find, refit and test the leading direction of the entries of `form` at `indices`."""
        leading = find_leading_directions(form, indices, self.form_builder.error_sums.targets)
        v = leading.target_weights[:, None]
        variance_fractions = (v @ self._error_covariance @ v.mT).ravel()
        explained_squares = leading.squared_scores / (leading.variances * variance_fractions)
        return DirectionTests(
            explained_squares, leading.fractions, self._compute_chi_squares(leading)
        )

    def _compute_chi_squares(self, leading: LeadingDirections) -> Floats:
        """Refit each direction under its residual model, and return its χ²₁ quantile."""
        null_model = self.form_builder.null_model
        residuals = (leading.target_weights[:, None] @ self.form_builder.error_sums.targets)[:, 0]
        chi_squares = np.empty(len(residuals))
        for model_index in set(leading.model_indices.tolist()):
            model = null_model.residual_models[model_index]
            has_model = leading.model_indices == model_index
            direction = leading.direction[has_model]
            score = refit_candidates(
                model,
                direction,
                residuals[has_model],
                leading.values[has_model],
                leading.is_observed[has_model],
            )
            precision_gains = np.ones(len(direction))
            if null_model.has_dependent_rows:
                whitened = (direction * model.sqrt_weights)[:, None]
                independent, _ = residualize_complete_cases(
                    model.whitened_terms, score.is_observed, whitened
                )
                precision_gains = (
                    np.square(independent).sum(axis=(1, 2)) / leading.variances[has_model]
                )
            error_model = self._error_models[model_index]
            chi_squares[has_model] = error_model.compute_chi_squares(score, precision_gains)
        return chi_squares

    @cached_property
    def _error_models(self) -> list[ErrorModel]:
        null_model = self.form_builder.null_model
        stratifier = null_model.stratifier
        return [create_error_model(model, stratifier) for model in null_model.residual_models]

    @cached_property
    def _error_covariance(self) -> Floats:
        """The covariance of the targets' errors, scaled to the trace 1."""
        errors = np.hstack([model.errors for model in self.form_builder.null_model.residual_models])
        gram = errors.T @ errors
        return np.asarray(gram / np.trace(gram))
