"""The score test of a mixed model, whose residuals r have a dense covariance P.

The kernel is replaced by its sketch FF', so Q = |F'r|², and its null distribution depends on the
eigenvalues of F'PF. The remainder of the kernel is small, and is omitted because its effect cannot
be approximated: P may weight one direction a thousand times more than another.

F'PF costs n² operations per feature. For large n, only the columns that the GRAMMAR-Gamma
approximation leaves as candidates get the exact matrix. Such Gram matrices are stored as
[tile, feature, feature, lane]. In those columns, missing values follow `imputation`.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats, Indices
from mdcscreen.numerics.block import Block
from mdcscreen.numerics.simd.lanes import LANES
from mdcscreen.stats.covariance.kinship import KinshipFit
from mdcscreen.stats.kernels.base import Kernel
from mdcscreen.stats.kernels.sketch import (
    UNWEIGHTED,
    Sketch,
    SketchProducts,
    compute_power_traces,
    subtract_projection,
)
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.score_tests.error_sums import ErrorSums
from mdcscreen.stats.score_tests.forms import FormBuilder, QuadraticForm
from mdcscreen.stats.score_tests.imputation import residualize_features
from mdcscreen.stats.score_tests.projection import (
    CompleteCaseShift,
    ProjectedKernel,
    compute_df_fraction,
    compute_linear_form,
    compute_trace_weights,
)
from mdcscreen.stats.tails.gamma_normal import GammaNormalDistribution
from mdcscreen.stats.tails.permutation import EigenvalueMoments

# A column gets the exact F'PF if its most optimistic approximate p-value is below this level. A
# higher level makes more p-values exact, at n² operations each.
_MAX_CANDIDATE_LOG_PVALUE = np.log(0.01)
# Rows times columns per batch, which bounds the memory for the imputed features.
_BATCH_VALUES = 2**16


class MixedModelFormBuilder(FormBuilder):
    """Computes forms under the precision matrices of `target_fits`."""

    def __init__(self, null_model: FittedNullModel, target_fits: tuple[KinshipFit, ...]) -> None:
        self._fits = target_fits
        models = null_model.residual_models
        self._df_fraction = compute_df_fraction(models)
        self._trace_weights = compute_trace_weights(models)
        approximations = [fit.approximation for fit in target_fits if fit.approximation]
        self._approximations = approximations if len(approximations) == len(target_fits) else []

        # The row vectors are the targets, and for the approximations their terms and weights.
        error_sums = ErrorSums(null_model)
        row_vectors = [error_sums.targets, *(item.terms for item in self._approximations)]
        self._term_offsets = np.cumsum([len(vectors) for vectors in row_vectors]).tolist()
        self._weight_indices: list[int] = []
        for model in models if self._approximations else ():
            if model.weights is None:
                self._weight_indices.append(UNWEIGHTED)
            else:
                self._weight_indices.append(sum(map(len, row_vectors)))
                row_vectors.append(model.weights[None])
        super().__init__(null_model, error_sums, np.vstack(row_vectors))

    @np.errstate(all="ignore")
    def compute_form(self, block: Block, kernel: Kernel) -> QuadraticForm:
        kernel_sums = kernel.compute_sums()
        residual_sums = self.error_sums.compute_sums(block)
        products = kernel.compute_products(self._term_offsets[-1], self._weight_indices)
        unadjusted_scores = products.terms[:, : self.target_count]
        df_resid = self._df_fraction * (kernel_sums.row_count - 1)
        standardized = _sum_squared_scores(unadjusted_scores) * df_resid / residual_sums.trace
        grams, candidates = self._select_exact_columns(block, products, standardized)

        scores = unadjusted_scores.copy()
        is_imputed = block.observed_counts.ravel()[candidates] < block.row_count
        is_imputed &= self.null_model.basis is not None
        self._write_exact_grams(block, kernel, products.sketch, candidates[~is_imputed], grams)
        self._write_imputed_forms(
            block, kernel, products.sketch, candidates[is_imputed], grams, scores
        )
        for gram, fit in zip(grams, self._fits, strict=True):
            if fit.nonlinear_inflation > 1:
                linear_part = _compute_linear_part(gram, products.sketch.linear_coefficients)
                gram += (fit.nonlinear_inflation - 1) * (gram - linear_part)

        spectrum = EigenvalueMoments.from_traces(self._average_traces(grams), df_resid)
        linear_form = compute_linear_form(products.sketch, grams[0])
        statistic = _sum_squared_scores(scores)
        shift = None
        if is_imputed.any():
            score_shifts = (scores - unadjusted_scores)[:, 0]
            coefficients = products.sketch.linear_coefficients
            shift = CompleteCaseShift(
                statistic - _sum_squared_scores(unadjusted_scores),
                0.0 if coefficients is None else (score_shifts * coefficients).sum(axis=1).ravel(),
                np.ones(len(statistic)),
            )
        return QuadraticForm(
            block=block,
            kernel=kernel,
            kernel_sums=kernel_sums,
            residual_sums=residual_sums,
            statistic=statistic,
            projected=ProjectedKernel(spectrum, linear_form, scores, tuple(grams), shift),
        )

    def _write_exact_grams(
        self, block: Block, kernel: Kernel, sketch: Sketch, column_indices: Indices, grams: Floats
    ) -> None:
        """Overwrite each target's F'PF for the columns `column_indices`."""
        if not len(column_indices):
            return
        features = sketch.evaluate_features(kernel.runs, column_indices)
        run_indices = block.compute_run_indices(kernel.runs, column_indices)
        tile_indices, lanes = np.divmod(column_indices, LANES)
        for gram, fit in zip(grams, self._fits, strict=True):
            exact_grams = fit.precision.compute_quadratic_forms(features, run_indices)
            gram[tile_indices, :, :, lanes] = exact_grams

    def _write_imputed_forms(
        self,
        block: Block,
        kernel: Kernel,
        sketch: Sketch,
        column_indices: Indices,
        grams: Floats,
        scores: Floats,
    ) -> None:
        """Overwrite each target's F'PF and F'r for columns that have missing values."""
        batch_size = max(_BATCH_VALUES // (block.row_count * LANES), 1) * LANES
        for start in range(0, len(column_indices), batch_size):
            batch = column_indices[start : start + batch_size]
            run_features = sketch.evaluate_features(kernel.runs, batch)
            run_indices = block.compute_run_indices(kernel.runs, batch)
            row_indices = np.tile(np.arange(block.row_count, dtype=np.int32), (len(batch), 1))
            tile_indices, lanes = np.divmod(batch, LANES)
            for target_index, fit in enumerate(self._fits):
                features = residualize_features(fit.residual_model, run_features, run_indices)
                exact_grams = fit.precision.compute_quadratic_forms(features, row_indices)
                grams[target_index][tile_indices, :, :, lanes] = exact_grams
                residuals = self.error_sums.targets[target_index]
                scores[tile_indices, target_index, :, lanes] = residuals @ features

    def _select_exact_columns(
        self, block: Block, products: SketchProducts, standardized_statistic: Floats
    ) -> tuple[Floats, Indices]:
        """Return each target's provisional F'PF, and the columns that need the exact one."""
        if not self._approximations:
            tile_count, _, feature_count, _ = products.terms.shape
            grams = np.ones((self.target_count, tile_count, feature_count, feature_count, LANES))
            return grams, np.arange(block.column_count)
        by_target = [self._approximate_grams(products, index) for index in range(self.target_count)]
        grams, min_grams = np.swapaxes(by_target, 0, 1)
        min_traces = self._average_traces(min_grams)
        distribution = GammaNormalDistribution.from_eigenvalue_power_sums(*min_traces)
        log_pvalues = distribution.compute_log_sf(standardized_statistic)
        return grams, np.flatnonzero(log_pvalues[: block.column_count] < _MAX_CANDIDATE_LOG_PVALUE)

    def _approximate_grams(
        self, products: SketchProducts, target_index: int
    ) -> tuple[Floats, Floats]:
        """Approximate F'PF with the median γ, and with the minimum γ."""
        approximation = self._approximations[target_index]
        start, stop = self._term_offsets[target_index : target_index + 2]
        term_products = products.terms[:, start:stop]
        weighted_products = term_products * approximation.term_precisions[:, None, None]
        low_rank_part = np.einsum("tkal,tkbl->tabl", weighted_products, term_products)
        remainder = subtract_projection(
            products.grams[target_index], np.ascontiguousarray(term_products)
        )
        linear_part = _compute_linear_part(remainder, products.sketch.linear_coefficients)
        median_gram = low_rank_part + approximation.nonlinear_gamma * remainder
        median_gram += (approximation.linear_gamma - approximation.nonlinear_gamma) * linear_part
        return median_gram, low_rank_part + approximation.min_gamma * remainder

    def _average_traces(self, grams: Floats) -> Floats:
        traces = [compute_power_traces(np.ascontiguousarray(gram)) for gram in grams]
        return np.asarray((self._trace_weights * traces).sum(axis=0))


def _sum_squared_scores(scores: Floats) -> Floats:
    """Compute Q for each column, from F'r as [tile, target, feature, lane]."""
    return np.asarray(np.einsum("tkfl,tkfl->tl", scores, scores)).ravel()


def _compute_linear_part(gram: Floats, linear_coefficients: Floats | None) -> Floats:
    """Compute the part Gcc'G / c'Gc of a Gram matrix G that the column x = Fc explains.

    It is zero if the sketch does not span the column.
    """
    if linear_coefficients is None:
        return np.zeros_like(gram)
    loadings = np.einsum("tabl,tbl->tal", gram, linear_coefficients)
    loadings /= np.sqrt(np.einsum("tal,tal->tl", loadings, linear_coefficients))[:, None]
    return np.asarray(np.nan_to_num(loadings[:, :, None] * loadings[:, None], posinf=0, neginf=0))
