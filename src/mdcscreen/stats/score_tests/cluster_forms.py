"""Quadratic forms under a random intercept, in the notation of `covariance.random_intercept`.

The kernel is replaced by its sketch FF'. The terms Z are removed from F by the same generalized
least squares that gave the residuals r. The score F'r is then a sum of independent contributions,
one per subject, and Q is its squared norm. Missing values follow `imputation`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from mdcscreen.numerics.arrays import Array, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.complete_cases import solve_complete_cases
from mdcscreen.stats.covariance.random_intercept import RandomInterceptFit
from mdcscreen.stats.kernels.base import Kernel
from mdcscreen.stats.kernels.cluster_sums import ClusterAggregator
from mdcscreen.stats.kernels.features import LinearKernel
from mdcscreen.stats.kernels.sketch import UNWEIGHTED, SketchProducts
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.error_sums import ErrorSums
from mdcscreen.stats.score_tests.forms import FormBuilder, LinearSums, QuadraticForm
from mdcscreen.stats.score_tests.imputation import add_imputed_rows
from mdcscreen.stats.score_tests.projection import TRACE_POWERS, ProjectedKernel
from mdcscreen.stats.score_tests.term_products import create_term_products
from mdcscreen.stats.tails.permutation import EigenvalueMoments

# Fractions of a column's variance that are rounding error: after the terms are removed, and within
# subjects.
_MIN_RESIDUAL_FRACTION = 1e-12
_MIN_WITHIN_FRACTION = 1e-9


class TargetScore(NamedTuple):
    """One target's score for each column. The last three fields are those of the column itself."""

    traces: Floats  # [power, column], of the score's covariance under the working model
    statistic: Floats
    is_constant_within_subjects: Array
    contribution_summary: Floats
    linear_form: Floats | None = None  # x'Px
    linear_score: Floats | None = None  # x'r
    linear_variance: Floats | None = None  # of x'r


@dataclass(frozen=True, kw_only=True)
class ClusterScoreForm(QuadraticForm):
    """A form, and the scores of its targets."""

    target_scores: list[TargetScore]


class RandomInterceptFormBuilder(FormBuilder):
    """Computes forms from the subjects' contributions.

    Parameters
    ----------
    null_model, intercept_fits
        The model, and the random intercept of each of its targets.
    summarize_contributions
        Reduces [column, subject, feature] contributions to one number per column. They are too
        large to keep for every target, so the form holds only this summary.
    """

    def __init__(
        self,
        null_model: FittedNullModel,
        intercept_fits: tuple[RandomInterceptFit, ...],
        summarize_contributions: Callable[[Floats], Floats],
    ) -> None:
        self._fits = intercept_fits
        self._summarize_contributions = summarize_contributions
        self._aggregators = [
            ClusterAggregator(fit.subjects, np.array([fit.residuals, fit.sqrt_weights]))
            for fit in intercept_fits
        ]
        self._term_contributions = [
            fit.terms.scale_rows(fit.residuals).sum_by_group(fit.subjects) for fit in intercept_fits
        ]
        # The row vectors are the targets, each residual model's W²Z, and each model's W².
        models = null_model.residual_models
        bases = [fit.terms.scale_rows(fit.sqrt_weights**2) for fit in intercept_fits[: len(models)]]
        self._term_products = create_term_products(bases, len(intercept_fits))
        term_vectors = [products.row_vectors for products in self._term_products]
        weights = [model.weights for model in models if model.weights is not None]
        self._term_stop = self._term_products[-1].stop
        weight_indices = range(self._term_stop, self._term_stop + len(weights))
        self._weight_indices = list(weight_indices) or [UNWEIGHTED]

        error_sums = self.create_error_sums(null_model)
        term_widths = [products.max_block_width for products in self._term_products]
        super().__init__(
            null_model,
            error_sums,
            np.vstack([error_sums.targets, *term_vectors, *weights]),
            max_block_width=min(self._aggregators[0].max_block_width, *term_widths),
        )

    def compute_form(self, block: Block, kernel: Kernel) -> QuadraticForm:
        kernel_sums = kernel.compute_sums()
        products = kernel.compute_products(self._term_stop, self._weight_indices)
        target_scores = [
            self._score_target(target_index, block, kernel, products)
            for target_index in range(self.target_count)
        ]
        # The spectrum is relative to the targets' own variances, which the sums over B contain.
        df_resid = block.row_count - self._fits[0].terms.rank
        variances = np.square(self.error_sums.targets).sum(axis=1) / df_resid
        variance_power_sums = (variances ** TRACE_POWERS[:, None]).sum(axis=1, keepdims=True)
        traces = sum(score.traces for score in target_scores) / variance_power_sums
        traces[:, traces[0] == 0] = np.nan
        observed_df = df_resid * (kernel_sums.row_count - 1) / (block.row_count - 1)
        spectrum = EigenvalueMoments.from_traces(traces, observed_df)
        return ClusterScoreForm(
            block=block,
            kernel=kernel,
            kernel_sums=kernel_sums,
            residual_sums=self.error_sums.compute_sums(block),
            statistic=np.sum([score.statistic for score in target_scores], axis=0),
            projected=ProjectedKernel(spectrum, target_scores[0].linear_form),
            target_scores=target_scores,
        )

    def create_error_sums(self, permuted_model: FittedNullModel) -> ErrorSums:
        # The errors of `fitted_models` precede the reweighting, so the targets are summed instead.
        return ErrorSums(replace(permuted_model, fitted_models=()))

    def permute_form(self, form: QuadraticForm, error_sums: ErrorSums) -> QuadraticForm:
        kernel = form.kernel.replace_runs(form.block.get_runs(error_sums.targets))
        scores = kernel.compute_products(self.target_count, []).terms
        return replace(form, kernel=kernel, statistic=np.square(scores).sum(axis=(1, 2)).ravel())

    def compute_linear_sums(self, form: QuadraticForm) -> LinearSums:
        if cast("ClusterScoreForm", form).target_scores[0].linear_score is None:
            form = self.compute_form(form.block, LinearKernel(form.kernel.runs))
        first = cast("ClusterScoreForm", form).target_scores[0]
        assert first.linear_score is not None
        sums = super().compute_linear_sums(form)
        return replace(sums, score=first.linear_score, score_variance=first.linear_variance)

    def _score_target(
        self, target_index: int, block: Block, kernel: Kernel, products: SketchProducts
    ) -> TargetScore:
        """Compute one target's score. Arrays are [column, subject or term or feature, feature]."""
        raise_if_cancelled()
        fit = self._fits[target_index]
        aggregator = self._aggregators[target_index]
        model_index = target_index % len(self._term_products)
        term_products = self._term_products[model_index].compute_products(
            products, block, kernel.runs
        )
        term_products = _arrange_by_column(term_products, block)  # Z'W²F
        gram = _arrange_by_column(products.grams[model_index], block)  # F'W²F
        subject_sums, _, _ = aggregator.sum_features(
            block, kernel.runs, products.sketch, np.arange(block.column_count)
        )
        contributions, feature_sums = subject_sums
        total_squares = np.einsum("jff->j", gram)
        mean_weights = fit.subject_weights / aggregator.weight_totals[:, 1] ** 2
        between_squares = np.einsum("jgf,jgf->jg", feature_sums, feature_sums) @ mean_weights
        is_constant = np.abs(total_squares - between_squares) < _MIN_WITHIN_FRACTION * total_squares

        if self.null_model.basis is not None and not block.is_complete:
            # With G = Z'W²F and C = Z'W²Z on the non-missing rows, Cβ = G. The missing rows then
            # add (I - C)β to G, and β'(I - C)β to F'W²F.
            missing_rows = block.missing_rows
            beta, _ = solve_complete_cases(fit.weighted_terms, missing_rows, term_products.mT)
            codes, weights = aggregator.codes, aggregator.weights
            add_imputed_rows(fit.terms.padded, missing_rows, beta, codes, weights, subject_sums)
            gram = gram + beta @ (beta.mT - term_products)
            term_products = beta.mT

        # Replace F by its residual F - Z `coefficients`.
        intercept_products = fit.term_sums.T * fit.shrinkage @ feature_sums
        coefficients = fit.inverse_information @ (term_products - intercept_products)
        contributions -= self._term_contributions[target_index] @ coefficients
        feature_sums -= fit.term_sums @ coefficients
        gram = gram - _compute_grams(term_products) + _compute_grams(coefficients - term_products)

        covariance = fit.within_variance * gram
        covariance -= _compute_grams(feature_sums, fit.between_adjustment)
        square = covariance @ covariance
        traces = np.einsum("pjff->pj", (covariance, square, square @ covariance, square @ square))
        traces *= traces[0] > _MIN_RESIDUAL_FRACTION * fit.within_variance * total_squares
        statistic = np.square(contributions.sum(axis=1)).sum(axis=1)
        fields = [traces, statistic, is_constant, self._summarize_contributions(contributions)]

        if target_index == 0 and products.sketch.linear_coefficients is not None:
            direction = _arrange_by_column(products.sketch.linear_coefficients, block)[:, :, None]
            forms = (np.array([gram, covariance]) @ direction * direction).sum(axis=(2, 3))
            linear_form, model_variance = forms
            linear_form -= np.square(feature_sums @ direction)[:, :, 0] @ fit.shrinkage
            linear_contributions = (contributions @ direction)[:, :, 0]
            fields += [linear_form, linear_contributions.sum(axis=1)]
            fields.append(_estimate_score_variance(linear_contributions, model_variance, fit))
        # The lanes that pad the last tile repeat the last column.
        padded_indices = np.arange(block.observed_counts.size)
        return TargetScore(*(field.take(padded_indices, axis=-1, mode="clip") for field in fields))


def _estimate_score_variance(
    contributions: Floats, model_variance: Floats, fit: RandomInterceptFit
) -> Floats:
    """Estimate the variance of the sum of the [column, subject] `contributions`.

    It is the larger of two estimates, as Angrist and Pischke (2009, section 8.1) suggest. The
    cluster-robust one is too small where few subjects dominate the score and miss the errors' long
    tail. The working model's `model_variance` is too small under random slopes.

    Both have the column's fitted effect removed. Subject i is assumed to hold the fraction hᵢ of
    the score S and of its variance, so that E Σ (cᵢ - hᵢS)² = (1 - Σ hᵢ²) var S. `model_variance`
    is σ² x'Px, and the fit lowers the estimate of σ² by S² / (n x'Px).
    """
    score = contributions.sum(axis=1)
    information = fit.subject_weights * (1 - fit.shrinkage)
    leverages = information / information.sum()
    deviations = contributions - score[:, None] * leverages
    robust_variance = np.square(deviations).sum(axis=1) / (1 - np.square(leverages).sum())
    return np.asarray(np.maximum(robust_variance, model_variance - score**2 / len(fit.subjects)))


def _compute_grams(matrices: Floats, weights: Floats | None = None) -> Floats:
    """Compute M' diag(`weights`) M for each matrix M of a stack."""
    weighted = matrices if weights is None else matrices * weights[:, None]
    return np.asarray(weighted.mT @ matrices)


def _arrange_by_column(tiled: Floats, block: Block) -> Floats:
    """Convert [tile, ..., lane] to [column, ...], with zeros for a column that is all missing."""
    by_column = np.moveaxis(tiled, -1, 1).reshape(-1, *tiled.shape[1:-1])
    return np.nan_to_num(by_column[: block.column_count])
