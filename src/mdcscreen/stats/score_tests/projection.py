"""The eigenvalues of PA: what remains of a kernel A after the covariates are projected out.

The residuals have the covariance σ²P, with P = D - UU'. The column itself is never adjusted, as in
score tests for kernel machines (Liu, Lin and Ghosh 2007). A is approximated by its sketch FF', and
the nonzero eigenvalues of PFF' are those of the small matrix

    F'PF = F'DF - (U'F)'(U'F).

With covariates, `complete_cases` refits them for each column that has missing values. The traces of
a matrix are those of its first four powers, as a [power, column] array.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdcscreen.numerics.arrays import MIN_ROW_COUNT, Floats
from mdcscreen.numerics.block import Block
from mdcscreen.stats.kernels.base import Kernel, KernelSums
from mdcscreen.stats.kernels.sketch import (
    UNWEIGHTED,
    Sketch,
    compute_power_traces,
    evaluate_quadratic_form,
    subtract_projection,
)
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.regression.residual_model import ResidualModel
from mdcscreen.stats.score_tests.complete_cases import CompleteCaseRefit, refit_complete_cases
from mdcscreen.stats.score_tests.term_products import create_term_products
from mdcscreen.stats.tails.permutation import EigenvalueMoments

# If a column keeps less than this fraction of the trace that a column unrelated to the covariates
# would keep, the remainder A - FF' matters, and a finer sketch is projected. A heuristic that
# trades time for accuracy.
_MIN_RETAINED_TRACE_FRACTION = 0.6

TRACE_POWERS = np.arange(1, 5)


class ProjectedKernel(NamedTuple):
    """Each column's kernel under the covariance P. The second stage reads `scores` and `grams`."""

    spectrum: EigenvalueMoments  # of PA
    linear_form: Floats | None  # x'Px for the first target, if the sketch spans the column x
    scores: Floats = np.empty(0)  # F'r, as [tile, target, feature, lane]
    grams: tuple[Floats, ...] = ()  # F'PF of each residual model
    shift: CompleteCaseShift | None = None  # None unless columns are refitted on complete rows
    # The adjusted R² of the features on the covariates' terms, by column.
    explained_fractions: Floats | None = None


class CompleteCaseShift(NamedTuple):
    """How refitting the covariates on each column's non-missing rows changes its statistics."""

    statistic: Floats  # added to Q
    linear_score: Floats | float  # added to x'r, if the sketch spans x
    variance_ratios: Floats  # multiply the estimate of σ²


class Projection:
    """The matrices P of a null model's residual models.

    The runs of a kernel must hold the sums of the targets, followed by those of `row_vectors`: the
    columns of each model's U, and then the diagonal of each D.
    """

    def __init__(self, null_model: FittedNullModel) -> None:
        models = null_model.fitted_models
        self._target_count = null_model.targets.shape[1]
        bases = [model.terms for model in models]
        self.term_products = create_term_products(bases, self._target_count)
        term_vectors = [products.row_vectors for products in self.term_products]
        weights = [model.weights for model in models if model.weights is not None]
        self.row_vectors = np.vstack([*term_vectors, *weights])
        self._models = models
        self._has_covariates = null_model.basis is not None
        self._term_stop = self.term_products[-1].stop
        self._weight_indices = [UNWEIGHTED, *range(self._term_stop, self._term_stop + len(weights))]
        self._df_fraction = compute_df_fraction(models)
        self._trace_weights = compute_trace_weights(models)

    def project(
        self, block: Block, kernel: Kernel, kernel_sums: KernelSums, targets: Floats
    ) -> ProjectedKernel:
        """Project the sketch of `kernel` exactly, and its remainder approximately.

        `targets` is r as [target, row].
        """
        projected = self._project_sketch(block, kernel, kernel_sums, targets)
        min_trace = _MIN_RETAINED_TRACE_FRACTION * self._df_fraction * kernel_sums.trace
        is_confounded = projected.spectrum.trace < min_trace
        if not (is_confounded.any() and (refined_kernel := kernel.refine_sketch())):
            return projected
        refined = self._project_sketch(block, refined_kernel, kernel_sums, targets)
        moments = np.where(is_confounded, refined.spectrum, projected.spectrum)
        shift = projected.shift
        if shift and refined.shift:
            statistic = np.where(is_confounded, refined.shift.statistic, shift.statistic)
            shift = shift._replace(statistic=statistic)
        return projected._replace(spectrum=EigenvalueMoments(*moments), shift=shift)

    def _project_sketch(
        self, block: Block, kernel: Kernel, kernel_sums: KernelSums, targets: Floats
    ) -> ProjectedKernel:
        products = kernel.compute_products(self._term_stop, self._weight_indices)
        observed_counts = kernel_sums.row_count
        weighted_trace = np.zeros(len(observed_counts))  # tr F'DF
        grams = []
        refits = []
        for model_index, model in enumerate(self._models):
            gram_index = 0 if model.weights is None else model_index + 1
            gram = products.grams[gram_index]
            term_products = self.term_products[model_index].compute_products(
                products, block, kernel.runs
            )
            projected_gram = subtract_projection(gram, term_products)
            if self._has_covariates and not block.is_complete:
                residuals = np.split(targets, len(self._models))[model_index]
                refits.append(refit_complete_cases(model, residuals, block, term_products))
                projected_gram += refits[-1].gram_shifts
            scale = np.ones(len(observed_counts))
            if model.fitted_means is not None and model.weights is not None:
                # σ² is estimated on a column's non-missing rows, whose residuals already reflect
                # their mean weight.
                observed_weight = products.weight_totals[gram_index].ravel()
                scale = observed_counts * model.weights.mean() / observed_weight
                projected_gram *= scale.reshape(len(gram), 1, 1, -1)
            grams.append(projected_gram)
            gram_trace = np.einsum("taal->tl", gram).ravel()
            weighted_trace += self._trace_weights[model_index, 0] * scale * gram_trace

        scores = products.terms[:, : self._target_count]
        df_resid = self._df_fraction * (observed_counts - 1)
        shift = None
        if refits:
            score_shifts = np.hstack([refit.score_shifts for refit in refits])
            shift = _summarize_shifts(scores, score_shifts, products.sketch, refits[0])
            scores = scores + score_shifts
            refit_df = np.mean([refit.df_resid for refit in refits], axis=0)
            df_resid = np.where(observed_counts < block.row_count, refit_df, df_resid)
            # Such a column is treated as one that the covariates determine.
            for gram in grams:
                gram *= (df_resid >= MIN_ROW_COUNT - 1).reshape(len(gram), 1, 1, -1)
        sketch_traces = compute_power_traces(products.grams[0])
        projected_traces = (self._trace_weights * list(map(compute_power_traces, grams))).sum(
            axis=0
        )
        mean_eigenvalue = weighted_trace / sketch_traces[0] * df_resid / (observed_counts - 1)
        spectrum = _add_sketch_remainder(
            projected_traces, sketch_traces, kernel_sums, mean_eigenvalue, df_resid
        )
        linear_form = compute_linear_form(products.sketch, grams[0])
        explained_fractions = 1 - projected_traces[0] / (mean_eigenvalue * sketch_traces[0])
        return ProjectedKernel(
            spectrum, linear_form, scores, tuple(grams), shift, explained_fractions
        )


def _summarize_shifts(
    scores: Floats, score_shifts: Floats, sketch: Sketch, refit: CompleteCaseRefit
) -> CompleteCaseShift:
    """Sum over the features. Only least squares changes σ², and it has a single `refit`."""
    statistic = np.einsum("tkfl,tkfl->tl", 2 * scores + score_shifts, score_shifts).ravel()
    linear_score: Floats | float = 0.0
    if sketch.linear_coefficients is not None:
        linear_score = (sketch.linear_coefficients * score_shifts[:, 0]).sum(axis=1).ravel()
    return CompleteCaseShift(statistic, linear_score, refit.variance_ratios)


def compute_df_fraction(models: Sequence[ResidualModel]) -> float:
    """Compute the mean of (n - q) / (n - 1), the fraction of dimensions that covariates leave."""
    return float(np.mean([model.df_resid for model in models])) / (len(models[0].residuals) - 1)


def compute_trace_weights(models: Sequence[ResidualModel]) -> Floats:
    """Compute the [model, power, 1] weights that average the traces of several models.

    A model with the error variance σ² contributes σ²ʲ tr (PA)ʲ to the j-th cumulant of Q.
    """
    sums_of_squares = np.array([np.square(model.errors).sum() for model in models])
    powers = (sums_of_squares / sums_of_squares.max())[:, None] ** TRACE_POWERS
    return np.asarray((powers / powers.sum(axis=0))[:, :, None])


def compute_linear_form(sketch: Sketch, projected_gram: Floats) -> Floats | None:
    """Compute x'Px from F'PF, or return None if the sketch does not span the column x."""
    if sketch.linear_coefficients is None:
        return None
    return evaluate_quadratic_form(projected_gram, sketch.linear_coefficients)


def _add_sketch_remainder(
    projected_traces: Floats,
    sketch_traces: Floats,
    kernel_sums: KernelSums,
    mean_eigenvalue: Floats,
    df_resid: Floats,
) -> EigenvalueMoments:
    """Approximate the eigenvalue moments of PA by adding the remainder A - FF' to those of F'PF.

    With R = A - FF', tr PA = tr F'PF + tr PR. R varies too quickly along the column to follow a
    covariate, so its eigenvectors are in general position to P, and tr PR ≈ tr R × the mean
    eigenvalue of P. In tr (PA)ʲ - tr (F'PF)ʲ the leading term is j tr (PFF')ʲ⁻¹PR, because R is
    small. It is taken to shrink by the factors of the sketch's traces of the powers j - 1 and 1.

    Parameters
    ----------
    projected_traces, sketch_traces
        The traces of F'PF and of F'F.
    kernel_sums
        The sums over A.
    mean_eigenvalue, df_resid
        Of P, on each column's non-missing rows.
    """
    remainder_trace = np.maximum(kernel_sums.trace - sketch_traces[0], 0)
    min_shrinkage = mean_eigenvalue * np.sqrt(remainder_trace / kernel_sums.trace)
    shrinkage = np.maximum(
        projected_traces[:3] / sketch_traces[:3],
        [min_shrinkage, min_shrinkage**2, min_shrinkage**2 * min_shrinkage],
    )
    shrinkage *= shrinkage[0]  # now for the second, third and fourth powers
    remainder_traces = np.array(kernel_sums[1:4]) - sketch_traces[1:]
    square_trace, cube_trace, fourth_trace = projected_traces[1:] + shrinkage * remainder_traces

    projected = EigenvalueMoments.from_traces(projected_traces, df_resid)
    exact = EigenvalueMoments.from_traces(kernel_sums, kernel_sums.row_count - 1)
    sketched = EigenvalueMoments.from_traces(sketch_traces, kernel_sums.row_count - 1)
    remainder_squares = exact.centered_square_sum - sketched.centered_square_sum
    remainder_cubes = exact.centered_cube_sum - sketched.centered_cube_sum
    trace = projected_traces[0] + mean_eigenvalue * remainder_trace
    centered_square_sum = projected.centered_square_sum + shrinkage[0] * remainder_squares
    # PA - PFF' has no negative eigenvalue, so tr (PA)² ≥ tr (F'PF)². `screen_each` relies on this.
    min_square_sum = projected_traces[1] - trace**2 / df_resid
    return EigenvalueMoments(
        df_resid=df_resid,
        trace=trace,
        centered_square_sum=np.maximum(centered_square_sum, min_square_sum),
        centered_cube_sum=projected.centered_cube_sum + shrinkage[1] * remainder_cubes,
        gamma_variance_fraction=cube_trace**2 / (square_trace * fourth_trace),
    )
