"""The test that a column does not affect the response's mean, though it may affect the variance.

The p-value is the larger of two. That of `TwoStageScoreTest` is valid for equal variances. That
of the wild bootstrap, which gives each row's contribution fᵢrᵢ to the score a random sign, is valid
for symmetric errors. Here fᵢ holds the features of row i, and rᵢ is its residual.
"""

import numpy as np

from mdcscreen.numerics.arrays import Floats
from mdcscreen.numerics.buffers import allocate_pooled_array
from mdcscreen.numerics.cancellation import raise_if_cancelled
from mdcscreen.numerics.ranks import compute_mid_ranks
from mdcscreen.numerics.scaling import standardize
from mdcscreen.stats.kernels.cluster_sums import ClusterAggregator
from mdcscreen.stats.null_model.fitted import FittedNullModel
from mdcscreen.stats.null_model.response_models import fit_least_squares
from mdcscreen.stats.score_tests.forms import QuadraticForm, create_independent_builder
from mdcscreen.stats.score_tests.two_stage import TwoStageScoreTest
from mdcscreen.stats.tails.combination import combine_pvalues_simes
from mdcscreen.stats.tails.rademacher import adjust_for_skewness, compute_rademacher_log_pvalues

# The wild bootstrap can only raise a p-value, so it is skipped above any usual significance level.
MAX_REFINED_LOG_PVALUE = float(np.log(0.2))
# Rows times columns per batch, which bounds the memory for the candidates' features.
_BATCH_VALUES = 2**14
# The width of the Gaussian weights around a sample quantile, in standard errors of its rank. Wider
# weights give a less noisy and less local mean. A heuristic.
_QUANTILE_BANDWIDTH = 2


class WildBootstrapTest(TwoStageScoreTest):
    """Adds the wild bootstrap to the refinement of `TwoStageScoreTest`."""

    def __init__(
        self, null_model: FittedNullModel, log_pvalue_refinement_threshold: float = 0.0
    ) -> None:
        super().__init__(create_independent_builder(null_model), log_pvalue_refinement_threshold)
        row_count = len(null_model.targets)
        self._row_aggregator = ClusterAggregator(np.arange(row_count), np.ones((1, row_count)))
        self._neighbor_weights = compute_quantile_neighbor_weights(null_model)
        self._model = null_model.residual_models[0]
        # The mean of a class indicator determines its variance, so both hypotheses coincide.
        self._is_indicator = bool(null_model.response.labels) or self._model.family == "binomial"
        if self._model.error_scale is not None and null_model.basis is not None:
            # The weights are fitted to the same errors e, and w falls as e² grows. To first order
            # w = w₀ (1 - a (e² - σ²)) for some a > 0, so E we = -a w₀ E e³. With skewed errors the
            # weighted residuals are thus not centered, but the unweighted ones are.
            standardized = standardize(null_model.response.observed)
            self._model = fit_least_squares(standardized, null_model.basis)
        self._terms = self._model.terms

    def refine_log_pvalues(self, form: QuadraticForm, log_pvalues: Floats) -> Floats:
        log_pvalues = super().refine_log_pvalues(form, log_pvalues)
        candidates = self.select_candidates(form, log_pvalues, MAX_REFINED_LOG_PVALUE)
        if self._is_indicator or not len(candidates):
            return log_pvalues
        sketch = form.kernel.compute_sketch()
        batch_size = _BATCH_VALUES // form.block.row_count + 1
        for start in range(0, len(candidates), batch_size):
            batch = candidates[start : start + batch_size]
            (features,), _, _ = self._row_aggregator.sum_features(
                form.block, form.kernel.runs, sketch, batch
            )
            log_pvalues[batch] = np.maximum(log_pvalues[batch], self._test_features(features))
        return log_pvalues

    def _test_features(self, features: Floats) -> Floats:
        """Compute log p-values from [column, row, feature] `features`, which are overwritten."""
        model = self._model
        if model.directions is not None:
            features -= model.directions.multiply(self._terms.multiply_transposed(features))
        # A residual with the leverage h has E r² ≥ (1 - h)²σ², whatever the other rows' variances.
        # So (1 - h)² z² bounds the correct z², as in HC3 (MacKinnon and White 1985). All rows are
        # assumed to have the mean h. Since -log p is concave in z² and 0 at 0, scaling log p by the
        # same factor gives a p-value that is at least as large.
        leverage_factor = (model.df_resid / (len(model.residuals) - 1)) ** 2
        log_pvalues_by_target = []
        for target_index, residuals in enumerate(model.residuals.T):
            raise_if_cancelled()
            centered = features
            if self._neighbor_weights:
                side_means = self._neighbor_weights[target_index] @ features
                # With centered F, the variance Σ |fᵢ - c|² is Σ |fᵢ|² + n |c|². The side that the
                # quantile moved to is unknown, so the larger center c bounds the variance of both.
                sides = np.square(side_means).sum(axis=2).argmax(axis=1)
                centered = features - side_means[np.arange(len(features)), sides, None]
            contributions = allocate_pooled_array(centered.shape, np.float64)
            np.einsum("jif,i->jif", centered, residuals, out=contributions)
            log_pvalues, leading_direction = compute_rademacher_log_pvalues(contributions)
            leading_feature = (centered @ leading_direction[:, :, None])[:, :, 0]
            log_pvalues_by_target.append(
                adjust_for_skewness(log_pvalues * leverage_factor, leading_feature, residuals)
            )
        return combine_pvalues_simes(np.array(log_pvalues_by_target))


def compute_quantile_neighbor_weights(null_model: FittedNullModel) -> list[Floats]:
    """Compute 2-by-n weights for the rows just below and just above each target's sample quantile.

    The sampling error of the quantile moves the rows on one side across it together. So its
    influence function centers a column on those rows, and not on all rows.
    """
    observed = null_model.response.observed
    row_count = len(observed)
    weights_by_target = []
    for values in observed.T if observed.shape[1] > 1 else [null_model.values]:
        for tau in null_model.response.tau:
            bandwidth = _QUANTILE_BANDWIDTH * np.sqrt(row_count * tau * (1 - tau))
            distances = (compute_mid_ranks(values) - row_count * tau) / bandwidth
            weights = np.exp(-(distances**2) / 2) * np.array([distances <= 0, distances >= 0])
            # Inside a long run of ties the quantile cannot move, so the weights must stay small.
            min_total = bandwidth * np.sqrt(np.pi) / 2
            totals = np.maximum(weights.sum(axis=1, keepdims=True), min_total)
            weights_by_target.append(weights / totals)
    return weights_by_target
